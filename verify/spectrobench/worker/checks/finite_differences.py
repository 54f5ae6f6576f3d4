"""Does the implementation's gradient match its own forward, in float64?"""

from collections.abc import Callable

import numpy as np

from spectrobench.results import Check
from spectrobench.worker.checks.expected import ILL_CONDITIONED
from spectrobench.worker.checks.limits import FINITE_DIFFERENCES, WEIGHT_DIFFERENCES
from spectrobench.worker.checks.trial import Answers, Trial

STEP = 1e-6
DIRECTIONS = 3
WEIGHTS = 3


def finite_differences(trial: Trial) -> Answers:
    with trial.variant(trial.case.in_float64) as double:
        yield from _along_directions(double.probed)
        if double.transform.input.parts:
            yield from _single_weights(double)


def _slope(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, v: np.ndarray, g: np.ndarray) -> float:
    return float(np.vdot(g, function(x + STEP * v) - function(x - STEP * v)).real) / (2 * STEP)


def _along_directions(trial: Trial) -> Answers:
    x = trial.noise("differences", trial.probe_shape(1))
    g = trial.upstream_gradient(x.shape)
    gradient, exact = trial.run(x, g)["gradient"], trial.expected(x, g).stacked("gradient")
    declared, probe = trial.limits.declared("finite_differences"), "central differences in float64"
    size = float(np.linalg.norm(exact)) or 1.0  # the typical slope along a random direction
    for index in range(DIRECTIONS):
        v = trial.like(f"direction {index}", x.shape)
        # The same differences on the oracle show what the step itself costs near a kink or a pole.
        cost = (
            abs(_slope(lambda a: trial.expected(a).stacked("value")[: len(g)], x, v, g) - np.vdot(exact, v).real) / size
        )
        if not 10 * cost <= trial.case.mode.ceiling:
            yield Check("undecided", probe=probe, detail=ILL_CONDITIONED)
            continue
        error = abs(_slope(trial.infer, x, v, g) - np.vdot(gradient, v).real) / size
        limit = declared.limit if declared else FINITE_DIFFERENCES + 10 * cost
        yield Check.measured(error, limit, probe, "backward is not the derivative of forward in float64")


def _single_weights(trial: Trial) -> Answers:
    """Weights from the larger half: the ratio means nothing where the gradient is close to zero."""
    gradient = trial.run(trial.x, trial.g)["gradient"][0]
    port = trial.transform.input
    _, size_of_first_part = port.parts[0]
    by_size = np.argsort(-np.abs(gradient[:size_of_first_part]))
    for index in by_size[np.linspace(0, len(by_size) // 2, WEIGHTS, dtype=int)]:
        v = np.zeros_like(trial.x)
        v[0, index] = 1
        a, b = gradient[index], _slope(trial.infer, trial.x, v, trial.g)
        error = abs(a - b) / (abs(a) + abs(b) or 1.0)
        probe = "a first-layer weight against central differences"
        yield Check.measured(error, WEIGHT_DIFFERENCES, probe, f"worst at {port.position(0, (index,))}")
