"""Is the transform finite and right at every loudness, from silence to the scale of 16-bit integers?"""

from dataclasses import replace

import numpy as np

from spectrobench.results import Check
from spectrobench.transforms.guards import around_guard
from spectrobench.worker.checks.probes import Findings, named, named_probe
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.checks.zero_gradient import exactly_zero

QUIET = 1e-5  # -100 dB, below the last bit of 16-bit audio
INTEGER_SCALE = 32767
UPSTREAM_GAINS = (2.0**16, 1e-8)  # torch's first loss scale, and a mean over a large batch


def levels(trial: Trial) -> Findings:
    mode = trial.case.mode
    has_narrow_range = bool(mode.smallest)
    if has_narrow_range:
        label = "very quiet and integer-scale audio"
        yield named(label, Check.not_run(label, f"outside {mode.name}'s range"))
    for label, audio in _audio(trial, has_narrow_range).items():
        x = trial.transform.as_input(audio.astype(trial.case.dtype, "C"))
        for result in trial.probe("levels", label, x):
            yield _with_kink(trial, result)
    if not has_narrow_range:
        yield from _at_each_guard(trial)
    if trial.has("backward"):
        noise = trial.noise("levels", trial.probe_shape(2))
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
        "half-silent clips": np.where(is_audible, noise, 0),
    }
    if has_narrow_range:
        gains = [1.0, 0.0, 0.1, 2.0]
    else:
        gains = [INTEGER_SCALE / 4, QUIET, 0.0, 1.0]
        audio["very quiet audio"] = QUIET * noise
        audio["16-bit integer scale"] = np.round(INTEGER_SCALE * np.clip(noise / 3, -1, 1))
    mixed = trial.signals.noise("mixed", trial.probe_shape(len(gains)))
    audio["rows of very different loudness"] = mixed * np.resize(gains, len(mixed))[:, None]
    return audio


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
