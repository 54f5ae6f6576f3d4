"""Inputs on which a chain's floors, clamps and epsilons are active. Noise at an ordinary level reaches none."""

import itertools
from dataclasses import replace

import numpy as np

from spectrobench.stages import Array
from spectrobench.transforms.chain import Chain

GAINS = (1e-16, 1e5)  # whose squares float32 still holds
HALVINGS = 7  # of that range in decibels, which leaves 3 dB
# A fixed floor is reached by making the whole clip quiet. One that hangs from the peak needs a first half that stays
# at this level, or at one so high that the floor is clear of any fixed one.
FIRST_HALVES = (None, 1.0, 1e4)


def around_guard(chain: Chain, index: int, noise: Array) -> Array | None:
    """The rows of audio noise at levels around the guard of that stage. None if no level changes what it does."""
    stage, before = replace(chain.stages[index], clip_length=noise.shape[1]), Chain(chain.stages[:index])
    oracle = before.oracle()

    def active(first_half: float | None, gain: float) -> float:
        x = _at_level(noise[0], first_half, gain)
        with np.errstate(all="ignore"):
            return stage.guarded(oracle.evaluate(chain.as_input(x[None])[0])["value"].T if before.stages else x).mean()

    for first_half in FIRST_HALVES:
        quiet, loud = GAINS[0], first_half or GAINS[1]
        most, least = active(first_half, quiet), active(first_half, loud)
        if most > least:
            for _ in range(HALVINGS):
                gain = (quiet * loud) ** 0.5
                quiet, loud = (gain, loud) if active(first_half, gain) > (most + least) / 2 else (quiet, gain)
            # Active on half of one row, and on most of the next. Any free cell of a quiet half would have so steep a
            # slope as to hide what flows to the peak, so there it is active on all.
            rows = zip(noise, itertools.cycle([1, 1 / 100 if first_half else 1 / 3]))
            return np.stack([_at_level(row, first_half, share * (quiet * loud) ** 0.5) for row, share in rows])
    return None


def _at_level(noise: Array, first_half: float | None, gain: float) -> Array:
    return noise * np.where(np.arange(len(noise)) < len(noise) // 2, first_half or gain, gain)
