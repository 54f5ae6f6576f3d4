"""Is the transform finite and right at every loudness, from silence to the scale of 16-bit integers?"""

import itertools
from dataclasses import replace

import numpy as np

from spectrobench.results import Check
from spectrobench.stages import Array
from spectrobench.transforms.chain import Chain
from spectrobench.worker.checks.probes import Findings, named, named_probe
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.checks.zero_gradient import exactly_zero

HALF_SILENT = "half-silent clips"
VERY_QUIET = "very quiet audio"
INTEGERS = "16-bit integer scale"
QUIET = 1e-5  # -100 dB, below the last bit of 16-bit audio
INTEGER_SCALE = 32767
UPSTREAM_GAINS = (2.0**16, 1e-8)  # torch's first loss scale, and a mean over a large batch

# Noise at an ordinary level reaches no floor, clamp or epsilon, so `around_guard` searches for a gain that does.
LEAST_GAIN, MOST_GAIN = 1e-16, 1e5  # float32 still holds their squares
HALVINGS = 7  # of that range in decibels, which leaves 3 dB
# The gains at which the first half of the clip is held while the second half's is varied. With None, both halves vary
# together, which reaches a fixed floor. A floor below the peak needs a first half that stays loud: at an ordinary
# level, or at one so high that this floor is clear of any fixed one.
FIRST_HALVES = (None, 1.0, 1e4)


def levels(trial: Trial) -> Findings:
    mode = trial.case.mode
    has_narrow_range = bool(mode.smallest)
    if has_narrow_range:
        yield named(VERY_QUIET, Check.not_run(VERY_QUIET, f"outside {mode.name}'s range"))
    for label, audio in _audio(trial, has_narrow_range).items():
        x = trial.input_for(audio)
        if has_narrow_range and label == INTEGERS and not _fits_the_mode(trial, x):
            yield named(label, Check.not_run(label, f"its input or its right answer is outside {mode.name}'s range"))
            continue
        for result in trial.probe("levels", label, x):
            yield _with_kink(trial, result)
    if not has_narrow_range:
        yield from _at_each_guard(trial)
    if trial.has("backward"):
        noise = trial.noise_input("levels", trial.probe_shape(2))
        yield from named_probe("a zero upstream gradient on silence", _nothing_on_silence(trial, np.zeros_like(noise)))
        if not has_narrow_range:
            yield from named_probe("scaled upstream gradients", _scaled_upstream_gradients(trial, noise))


def _audio(trial: Trial, has_narrow_range: bool) -> dict[str, np.ndarray]:
    """Return a batch at each level, by its label."""
    shape = rows, samples = trial.probe_shape(2)
    noise = trial.signals.noise("levels", shape)
    time = np.arange(samples)
    is_audible = (time < samples // 2) ^ (
        np.arange(rows)[:, None] % 2 == 1
    )  # the first half, or in odd rows the second
    audio = {
        "a full-scale tone": np.broadcast_to(np.sin(2 * np.pi * time / 16), shape),  # 1 kHz at 16 kHz
        "digital silence": np.zeros(shape),
        HALF_SILENT: np.where(is_audible, noise, 0),
    }
    if has_narrow_range:
        gains = [1.0, 0.0, 0.1, 2.0]
    else:
        gains = [INTEGER_SCALE / 4, QUIET, 0.0, 1.0]
        audio[VERY_QUIET] = QUIET * noise
    audio[INTEGERS] = np.round(INTEGER_SCALE * np.clip(noise / 3, -1, 1))
    if trial.lacks("batches"):  # no row can affect another, and only the half-silent ones differ in kind
        return {label: batch if label == HALF_SILENT else batch[:1] for label, batch in audio.items()}
    mixed = trial.signals.noise("mixed", trial.probe_shape(len(gains)))
    audio["rows of very different loudness"] = mixed * np.resize(gains, len(mixed))[:, None]
    return audio


def _fits_the_mode(trial: Trial, x: np.ndarray) -> bool:
    """Whether the mode's dtype holds the input, and what the implementation itself should return for it."""
    added = len(trial.subject.added_stages)
    own = Chain(trial.transform.chains[0].stages[:-added]).oracle() if added else trial.oracles.exact
    answers = own.of_batch(trial.expected(x).inputs)
    largest = max(np.abs(x).max(), *(np.abs(answer["value"]).max() for answer in answers))
    return bool(largest <= np.finfo(trial.case.mode.name).max)


def _with_kink(trial: Trial, result: Check) -> Check:
    """If a gradient is not finite and the transform has a kink at silence, say so."""
    if result.kind != "non_finite" or result.quantity != "gradient":
        return result
    kink = trial.transform.kink(order=1)
    return replace(result, detail=f"{result.detail}; {kink}") if kink else result


def _at_each_guard(trial: Trial) -> Findings:
    """Probe each floor, clamp and epsilon with noise at the level where it starts to act."""
    noise = trial.signals.noise("guards", trial.probe_shape(2))
    guarded = {}  # by the stages up to the guarded one, since the chains of a loss often share those
    for chain in trial.transform.chains:
        for index, stage in enumerate(chain.stages):
            if stage.guard:
                guarded[chain.stages[: index + 1]] = chain, index
    for chain, index in guarded.values():
        guard = chain.stages[index].guard
        label = f"noise around {guard}"
        audio = around_guard(chain, index, noise)
        if audio is None:
            yield named(label, Check.not_run(str(guard), "no level of noise reaches it"))
        else:
            yield from trial.probe("levels", label, chain.as_input(audio.astype(noise.dtype)))


def _nothing_on_silence(trial: Trial, silence: np.ndarray) -> Findings:
    g = 0 * trial.upstream_gradient(silence.shape)
    if trial.expected(silence, g).is_finite:
        yield exactly_zero(trial, trial.run(silence, g)["gradient"], "on digital silence for a zero cotangent")


def _scaled_upstream_gradients(trial: Trial, x: np.ndarray) -> Findings:
    g = trial.upstream_gradient(x.shape)
    # The rows of one call get different gains. A loss has one upstream gradient for all rows, so it gets a call each.
    gains_by_call = [UPSTREAM_GAINS] if len(g) > 1 else [(gain,) for gain in UPSTREAM_GAINS]
    label = "a very large and a very small cotangent"
    for gains in gains_by_call:
        scaled = g * np.resize(gains, (len(g), *[1] * (g.ndim - 1))).astype(trial.case.dtype)
        yield from trial.compare("levels", trial.run(x, scaled), trial.expected(x, scaled), label)


def subnormals(trial: Trial) -> Findings:
    """Probe with a tone that decays through the dtype's subnormal range, as a reverb tail does."""
    rows, samples = trial.probe_shape(1, at_least=16000)
    time = np.arange(samples)
    depth = {"float32": 100, "float64": 740}[trial.case.dtype]  # exp(-depth) is near the smallest subnormal number
    tail = np.sin(2 * np.pi * 440 * time / 16000) * np.exp(-depth * time / samples)
    x = trial.transform.as_input(np.tile(tail, (rows, 1)).astype(trial.case.dtype))
    return trial.probe("subnormals", "a subnormal tail", x)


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
