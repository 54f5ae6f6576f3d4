"""Inputs on which a chain's floors, clamps and epsilons are active. Noise at an ordinary level reaches none of them."""

import itertools
from dataclasses import replace

import numpy as np

from spectrobench.stages import Array
from spectrobench.transforms.chain import Chain

LEAST_GAIN, MOST_GAIN = 1e-16, 1e5  # float32 still holds their squares
HALVINGS = 7  # of that range in decibels, which leaves 3 dB
# The gains at which the first half of the clip is held while the second half's is varied. With None, both halves vary
# together, which reaches a fixed floor. A floor below the peak needs a first half that stays loud: at an ordinary
# level, or at one so high that this floor is clear of any fixed one.
FIRST_HALVES = (None, 1.0, 1e4)


def around_guard(chain: Chain, index: int, noise: Array) -> Array | None:
    """Scale rows of audio noise to levels around the guard of the stage at `index`.

    Return None if the level makes no difference to where the guard is active.
    """
    stage = replace(chain.stages[index], clip_length=noise.shape[1])
    before = Chain(chain.stages[:index])
    oracle = before.oracle()

    def active_fraction(first_half: float | None, gain: float) -> float:
        x = _at_level(noise[0], first_half, gain)
        with np.errstate(all="ignore"):
            if before.stages:
                x = oracle.evaluate(chain.as_input(x[None])[0])["value"].T
            return stage.guarded(x).mean()

    for first_half in FIRST_HALVES:
        quiet = LEAST_GAIN
        loud = first_half or MOST_GAIN
        most = active_fraction(first_half, quiet)
        least = active_fraction(first_half, loud)
        if most > least:
            break
    else:
        return None

    for _ in range(HALVINGS):
        gain = (quiet * loud) ** 0.5
        if active_fraction(first_half, gain) > (most + least) / 2:
            quiet = gain
        else:
            loud = gain
    gain = (quiet * loud) ** 0.5
    # The guard is active on half of one row, and on most of the next. Below a peak it must be active on all of the next
    # row's quiet half, since any unclamped cell there would have so steep a slope as to hide what flows to the peak.
    factors = itertools.cycle([1, 1 / 100 if first_half else 1 / 3])
    return np.stack([_at_level(row, first_half, factor * gain) for row, factor in zip(noise, factors)])


def _at_level(noise: Array, first_half: float | None, gain: float) -> Array:
    return noise * np.where(np.arange(len(noise)) < len(noise) // 2, first_half or gain, gain)
