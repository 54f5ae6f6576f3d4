"""Is the transform finite and right from silence to 16-bit integer scale?"""

from dataclasses import replace

import numpy as np

from spectrobench.results import Check
from spectrobench.transforms.guards import around_guard
from spectrobench.worker.checks.exact_zero import exactly_zero
from spectrobench.worker.checks.trial import Answers, Trial

QUIET = 1e-5  # -100 dB, below the last bit of 16-bit audio
INTEGER_SCALE = 32767
COTANGENT_GAINS = (2.0**16, 1e-8)  # torch's first loss scale, and a mean over a large batch


def levels(trial: Trial) -> Answers:
    trial = trial.probed
    case, shape = trial.case, trial.probe_shape(2)
    noise, time = trial.signals.noise("levels", shape), np.arange(shape[1])
    first_half = (time < shape[1] // 2) ^ (np.arange(shape[0])[:, None] % 2 == 1)
    inputs = {
        "a full-scale tone": np.broadcast_to(np.sin(2 * np.pi * time / 16), shape),  # 1 kHz at 16 kHz
        "digital silence": np.zeros(shape),
        "half-silent clips": np.where(first_half, noise, 0),
    }
    gains = [1.0, 0.0, 0.1, 2.0]
    if case.mode.smallest:
        yield Check(
            "unsupported", probe="very quiet and integer-scale audio", detail=f"outside {case.mode.name}'s range"
        )
    else:
        inputs["very quiet audio"] = QUIET * noise
        inputs["16-bit integer scale"] = np.round(INTEGER_SCALE * np.clip(noise / 3, -1, 1))
        gains = [INTEGER_SCALE / 4, QUIET, 0.0, 1.0]
    mixed = trial.signals.noise("mixed", trial.probe_shape(len(gains)))
    inputs["rows of very different loudness"] = mixed * np.resize(gains, len(mixed))[:, None]
    for label, x in inputs.items():
        yield from (
            _explained(trial, each)
            for each in trial.probe("levels", label, trial.transform.as_input(x.astype(case.dtype, "C")))
        )
    if not case.mode.smallest:
        yield from _at_each_guard(trial)
    if case.supports("backward"):
        yield from _cotangent_levels(trial, trial.noise("levels", shape))


def _at_each_guard(trial: Trial) -> Answers:
    noise, chains = trial.signals.noise("guards", trial.probe_shape(2)), trial.transform.chains
    guarded = {c.stages[: index + 1]: (c, index) for c in chains for index, stage in enumerate(c.stages) if stage.guard}
    for (*_, stage), (chain, index) in guarded.items():
        if (x := around_guard(chain, index, noise)) is None:
            yield Check("unsupported", probe=str(stage.guard), detail="no level of noise reaches it")
        else:
            yield from trial.probe("levels", f"noise around {stage.guard}", chain.as_input(x.astype(noise.dtype)))


def _cotangent_levels(trial: Trial, noise: np.ndarray) -> Answers:
    silence, g = np.zeros_like(noise), trial.upstream_gradient(noise.shape)
    if trial.expected(silence, 0 * g).is_finite:
        yield exactly_zero(trial, trial.run(silence, 0 * g)["gradient"], "on digital silence for a zero cotangent")
    if trial.case.mode.smallest:
        return
    for gains in [COTANGENT_GAINS] if len(g) > 1 else COTANGENT_GAINS:  # a loss has one cotangent for all rows
        scaled = g * np.resize(gains, (len(g), *[1] * (g.ndim - 1))).astype(trial.case.dtype)
        label = "a very large and a very small cotangent"
        yield from trial.compare("levels", trial.run(noise, scaled), trial.expected(noise, scaled), label)


def _explained(trial: Trial, result: Check) -> Check:
    if result.probe.startswith("non-finite gradient") and (kink := trial.transform.kink(order=1)):
        return replace(result, detail=f"{result.detail}; {kink}")
    return result
