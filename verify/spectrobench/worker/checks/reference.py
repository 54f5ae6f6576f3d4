"""Can the user's reference stand in for the oracle?"""

import numpy as np

from spectrobench.errors import BadReference
from spectrobench.results import Check
from spectrobench.stages import Array
from spectrobench.worker.checks.probes import Findings, named
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.reference import MeasuredReference

CULPRIT = "the fault is the reference's, and the implementation was not judged"
# The best of these steps counts: a long one may cross a kink, and a short one cancels.
STEPS = (1e-6, 1e-7, 1e-5, 1e-8, 1e-4)
DIRECTIONS = 3
# Smooth code comes within 1e-8, and a gradient that is wrong by the plain limit of float32 does not.
REFERENCE_DIFFERENCES = 2e-6


def reference(trial: Trial) -> Findings:
    transform = trial.transform
    if not isinstance(transform, MeasuredReference):
        return
    x = trial.noise_input("reference", trial.probe_shape(2))
    try:
        result = _on_noise(trial, f"the reference {transform.factory}", x)
    except BadReference as error:
        result = Check("fail", probe=str(error), detail=CULPRIT, kind="exception")
    yield named("noise", result)
    if trial.case.dtype == "float32" and transform.why_no_float32:
        yield named("float32", Check.not_run("conditioning does without its float32 run", transform.why_no_float32))


def _on_noise(trial: Trial, name: str, x: Array) -> Check:
    """The reference must be finite, repeat itself, and have a gradient that matches its own values."""
    first = trial.expected(x).stacked("value")
    again = trial.expected(x).stacked("value")
    if not (np.isfinite(first).all() and trial.drawn(trial.first_noise_draw).is_finite):
        return Check("fail", probe=f"{name} or its gradient is not finite on noise", detail=CULPRIT, kind="non_finite")
    if np.linalg.norm(first - again) > trial.limits.underflow + 1e-14 * np.linalg.norm(first):
        return Check("fail", probe=f"{name} gives another result each time", detail=CULPRIT, quantity="value")
    if trial.lacks("backward"):
        return Check("pass", probe=f"{name} is finite and repeats", quantity="value")
    probe = f"the gradient of {name} against its own differences"
    detail = f"it is wrong, or rounds to float32 inside; {CULPRIT}"
    return Check.measured(against_own_differences(trial, order=1), REFERENCE_DIFFERENCES, probe, detail, "gradient")


def against_own_differences(trial: Trial, order: int) -> float:
    """Compare the reference's derivative of this order with central differences of the order below.

    Return the worst error along a few random directions, relative to the typical slope.
    """
    x = trial.noise_input("reference", trial.probe_shape(2)).astype(float)
    g = trial.upstream_gradient(x.shape)
    error_at = _first_order_error if order == 1 else _second_order_error
    errors = []
    for index in range(DIRECTIONS if order == 1 else 1):
        v = trial.noise_like(f"direction {index}", x.shape).astype(float)
        exact = trial.expected(x, g).stacked("gradient") if order == 1 else trial.expected(x, g, v).stacked("curvature")
        by_step = []
        for step in STEPS:
            by_step.append(error_at(trial, exact, x, g, v, step))
            if by_step[-1] <= REFERENCE_DIFFERENCES / 10:
                break
        errors.append(min(by_step))
    return float(np.max(errors))


def _first_order_error(trial: Trial, gradient: Array, x: Array, g: Array, v: Array, step: float) -> float:
    change = trial.expected(x + step * v).stacked("value") - trial.expected(x - step * v).stacked("value")
    slope = np.vdot(g, change[: len(g)]).real / (2 * step)
    return float(np.abs(slope - np.vdot(gradient, v)) / (np.linalg.norm(gradient) or 1.0))


def _second_order_error(trial: Trial, curvature: Array, x: Array, g: Array, v: Array, step: float) -> float:
    above = trial.expected(x + step * v, g).stacked("gradient")
    below = trial.expected(x - step * v, g).stacked("gradient")
    size = np.linalg.norm(np.abs(curvature) + np.abs(above)) or 1.0
    return float(np.linalg.norm((above - below) / (2 * step) - curvature) / size)
