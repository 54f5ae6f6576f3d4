"""Telling whether an error behaves like rounding, and what it grows with."""

import contextlib
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.stages import Array
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS, Tier
from spectrobench.worker.causes.black_box import own_trial
from spectrobench.worker.causes.simple_causes import NUDGE, half_precision, is_scrambled
from spectrobench.worker.causes.variations import without_network
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.failure_data import CheckWithData
from spectrobench.worker.checks.quiet_cells import ROUNDING_SHRINKS_BY
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

STEP = 4  # each size is changed by this factor
GROWTH = 1.7  # an error that changes by this factor with one step follows that size. A random walk changes by 2
MOST_GROWTH = STEP**3  # an error that grows more has another cause at that size
LONGEST = 2**18  # a longer clip is shortened, and not lengthened
# A float32 phase or running sum over n terms is off by at most about this many times n times the machine epsilon.
WORST_ACCUMULATION = 4


class _Growth(NamedTuple):
    text: str
    terms: int = 0  # that may have been accumulated, if it is a size that the error grows with


class _Errors:
    """Measures the relative error of one quantity, for any input and variant of a case."""

    def __init__(self, quantity: str) -> None:
        self._quantity = quantity

    def of_each_cell(self, trial: Trial, x: Array) -> Array:
        x = x.astype(np.result_type(trial.case.dtype, np.complex64) if np.iscomplexobj(x) else trial.case.dtype)
        g = trial.upstream_gradient(x.shape) if self._quantity == "gradient" else None
        found = trial.infer(x) if g is None else trial.run(x, g)["gradient"]
        right = trial.expected(x, g).stacked(self._quantity)[: len(found)]
        return (found - right) / np.linalg.norm(right)

    def size(self, trial: Trial, x: Array) -> float:
        return float(np.linalg.norm(self.of_each_cell(trial, x)))


def rounding(task: Diagnose) -> Diagnosis | None:
    """An error is rounding if a tiny change of gain scrambles it, or if it accumulates as rounding does."""
    case = without_network(task.case)
    compared = [CHECKS[name] for name in task.failed if CHECKS[name].fails_under_another_chain]
    checks = [check for check in compared if check.tier in (Tier.CORE, Tier.DEFAULT) and not check.compares_each_cell]
    is_unsteady = any(CHECKS[name].shows_randomness for name in task.failed)
    if not checks or is_unsteady or case.mode.eps or case.transform.has_target:  # a loss's one value shows no pattern
        return None
    trial = Trial(Workload(case))
    result = ask(checks[0], trial)
    if not isinstance(result, CheckWithData) or not result.data or result.error is None:
        return None
    if result.quantity not in ("value", "gradient"):
        return None
    x = np.array([row.x for row in result.data.inputs])
    if trial.has("other_shapes") and not (case.ragged or trial.transform.takes_whole_batches):
        x = x[None, result.data.row % len(x)]

    errors = _Errors(result.quantity)
    first, nudged = (errors.of_each_cell(trial, gain * x).real.ravel() for gain in (1, NUDGE))
    error = float(np.linalg.norm(first))
    if not result.error / 30 < error < trial.case.mode.ceiling * 10:  # it is not the check's failure, or far too large
        return None
    growths = list(_growths(errors, trial, x, error))
    terms = max((each.terms for each in growths), default=0)
    in_float64 = _error_in_float64(errors, case, x)
    shrinks = in_float64 * ROUNDING_SHRINKS_BY < error
    accumulates = terms > 0 and (shrinks or error < WORST_ACCUMULATION * terms * np.finfo(np.float32).eps)
    if not (is_scrambled(first, nudged) or accumulates):
        return None

    cause = "the error behaves like rounding" + (f" (it is {in_float64:.0e} in float64)" if shrinks else "")
    how = f"grows with {', and with '.join(each.text for each in growths)}"
    cause += f", and {how}" if growths else ", and did not grow with the clip's length or level"
    if checks[0].timed_quantity and not accumulates:
        cause = half_precision(own_trial(case), result.quantity) or cause
    explains = [check.name for check in checks if check is checks[0] or check.timed_quantity]
    return Diagnosis(cause, tuple(explains))


def _error_in_float64(errors: _Errors, case: Case, x: Array) -> float:
    if case.dtype != "float64" and case.supports("float64"):
        with contextlib.suppress(Exception):
            return errors.size(Trial(Workload(case.in_float64)), x)
    return np.inf


def _growths(errors: _Errors, trial: Trial, x: Array, error: float) -> Iterator[_Growth]:
    """Change one thing at a time. A change that the implementation or the transform does not take says nothing."""
    length = x.shape[-1]
    unit = f"{trial.transform.input.axes[-1]}s"
    with contextlib.suppress(Exception):
        is_long = length * STEP > LONGEST or trial.case.ragged
        clips = (x[..., : length // STEP], x) if is_long else (x, np.tile(x, STEP))
        short, long = (errors.size(trial, clip) for clip in clips)
        if GROWTH * short < long < MOST_GROWTH * short:
            sizes = f"{short:.1e} at {clips[0].shape[-1]:,} {unit} to {long:.1e} at {clips[1].shape[-1]:,}"
            yield _Growth(f"the clip's length, from {sizes}", length)

    n_fft = trial.case.keywords.get("n_fft")
    if isinstance(n_fft, int) and not trial.transform.input.is_complex:
        with contextlib.suppress(Exception):
            larger = replace(trial.case, keywords=trial.case.keywords | {"n_fft": STEP * n_fft})
            clip = np.tile(x, STEP) if length < 4 * STEP * n_fft else x
            at_larger = errors.size(Trial(Workload(larger)), clip)
            if GROWTH * error < at_larger < MOST_GROWTH * error:
                yield _Growth(f"`n_fft`, from {error:.1e} at {n_fft:,} to {at_larger:.1e} at {STEP * n_fft:,}", n_fft)

    changes = {
        "the audio's level, to {:.1e} when it is 48 dB louder": STEP**4 * x,
        "quiet audio, to {:.1e} when it is 48 dB quieter": x / STEP**4,
        "a constant offset of the audio, to {:.1e} at one of 16 times its spread": x + STEP**2 * x.std(),
    }
    for text, other in changes.items():
        with contextlib.suppress(Exception):
            if (changed := errors.size(trial, other)) > STEP * error:
                yield _Growth(text.format(changed))
