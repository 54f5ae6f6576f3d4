"""Does the implementation's gradient match central differences of its own forward, in float64?"""

from collections.abc import Callable

import numpy as np

from spectrobench.results import Check
from spectrobench.worker.checks.expected import ILL_CONDITIONED
from spectrobench.worker.checks.limits import FINITE_DIFFERENCES, WEIGHT_DIFFERENCES
from spectrobench.worker.checks.probes import Findings, named_probe
from spectrobench.worker.checks.trial import Trial

STEP = 1e-6
DIRECTIONS = 3
WEIGHTS = 3  # of a training step's network, each of which is moved alone


def finite_differences(timed: Trial, front_end: Trial) -> Findings:
    yield from named_probe("random directions", _in_float64(front_end, _along_directions))
    if timed is not front_end:
        yield from named_probe("single weights", _in_float64(timed, _single_weights))


def _in_float64(trial: Trial, compare: Callable[[Trial], Findings]) -> Findings:
    with trial.variant(trial.case.in_float64) as double:
        yield from compare(double)


def _slope(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, v: np.ndarray, g: np.ndarray) -> float:
    """Return the central difference of <g, function(x)> along v."""
    return float(np.vdot(g, function(x + STEP * v) - function(x - STEP * v)).real) / (2 * STEP)


def _along_directions(trial: Trial) -> Findings:
    x = trial.noise_input("differences", trial.probe_shape(1))
    g = trial.upstream_gradient(x.shape)
    gradient = trial.run(x, g)["gradient"]
    exact = trial.expected(x, g).stacked("gradient")
    typical_slope = float(np.linalg.norm(exact)) or 1.0
    declared = trial.limits.declared("finite_differences")
    probe = "central differences in float64"

    def oracle(at: np.ndarray) -> np.ndarray:
        return trial.expected(at).stacked("value")[: len(g)]

    for index in range(DIRECTIONS):
        v = trial.noise_like(f"direction {index}", x.shape)
        # The same differences on the oracle show what error the step itself makes near a kink or a pole.
        step_error = abs(_slope(oracle, x, v, g) - np.vdot(exact, v).real) / typical_slope
        if not 10 * step_error <= trial.case.mode.ceiling:
            yield Check("undecided", probe=probe, detail=ILL_CONDITIONED, quantity="gradient")
            continue
        error = abs(_slope(trial.infer, x, v, g) - np.vdot(gradient, v).real) / typical_slope
        limit = declared.limit if declared else FINITE_DIFFERENCES + 10 * step_error
        yield Check.measured(error, limit, probe, "backward is not the derivative of forward in float64", "gradient")


def _single_weights(trial: Trial) -> Findings:
    """Take weights from the half with the larger gradients, since the ratio means nothing close to zero."""
    gradient = trial.run(trial.x, trial.g)["gradient"][0]
    port = trial.transform.input
    _, size_of_first_part = port.parts[0]
    by_size = np.argsort(-np.abs(gradient[:size_of_first_part]))
    probe = "a first-layer weight against central differences"
    for index in by_size[np.linspace(0, len(by_size) // 2, WEIGHTS, dtype=int)]:
        v = np.zeros_like(trial.x)
        v[0, index] = 1
        slope = _slope(trial.infer, trial.x, v, trial.g)
        error = abs(gradient[index] - slope) / (abs(gradient[index]) + abs(slope) or 1.0)
        yield Check.measured(error, WEIGHT_DIFFERENCES, probe, f"worst at {port.position(0, (index,))}", "gradient")
