"""Does the implementation's gradient match its own forward, in float64?"""

from collections.abc import Callable, Iterator

import numpy as np

from spectrobench.checks import limits
from spectrobench.checks.locate import locate
from spectrobench.checks.reference import ILL_CONDITIONED
from spectrobench.checks.trial import Trial
from spectrobench.verdict import Check
from spectrobench.workload import signals

STEP = 1e-6
DIRECTIONS = 3
WEIGHTS = 3


def finite_differences(trial: Trial) -> Iterator[Check]:
    trial.require("backward", "float64")
    with trial.variant(dtype="float64", mode="eager") as double:
        yield from _along_directions(double.front_end)
        if double.case.layers:
            yield from _first_layer_weights(double)


def _slope(function: Callable[[np.ndarray], np.ndarray], x: np.ndarray, v: np.ndarray, g: np.ndarray) -> float:
    return float(np.vdot(g, function(x + STEP * v) - function(x - STEP * v)).real) / (2 * STEP)


def _along_directions(trial: Trial) -> Iterator[Check]:
    x = signals.noise(trial.case, "differences", trial.probe_shape(1))
    g, oracle = signals.cotangent(trial.case, x.shape), trial.oracles.exact
    gradient, exact = trial.run(x, g)["gradient"], oracle.evaluate(x[0], g[0])["gradient"]
    declared, probe = trial.limits.declared("finite_differences"), "central differences in float64"
    size = float(np.linalg.norm(exact)) or 1.0  # the typical slope along a random direction
    for index in range(DIRECTIONS):
        v = signals.noise(trial.case, f"direction {index}", x.shape)
        # The same differences on the oracle show what the step itself costs near a kink or a pole.
        cost = abs(_slope(lambda a: oracle.evaluate(a[0])["value"], x, v, g) - np.vdot(exact, v)) / size
        if 10 * cost > trial.limits.ceiling:
            yield Check("undecided", probe=probe, detail=ILL_CONDITIONED)
            continue
        error = abs(_slope(trial.infer, x, v, g) - np.vdot(gradient, v)) / size
        limit = declared.limit if declared else limits.FINITE_DIFFERENCES + 10 * cost
        yield Check.measured(error, limit, probe, "backward is not the derivative of forward in float64")


def _first_layer_weights(trial: Trial) -> Iterator[Check]:
    """Weights from the larger half: the ratio means nothing where the gradient is close to zero."""
    gradient = trial.run(trial.x, trial.g)["gradient"][0]
    by_size = np.argsort(-np.abs(gradient[: trial.case.layers[0] * trial.case.layers[1]]))
    for index in by_size[np.linspace(0, len(by_size) // 2, WEIGHTS, dtype=int)]:
        v = np.zeros_like(trial.x)
        v[0, index] = 1
        a, b = gradient[index], _slope(trial.infer, trial.x, v, trial.g)
        error = abs(a - b) / (abs(a) + abs(b) or 1.0)
        probe = "a first-layer weight against central differences"
        yield Check.measured(error, limits.WEIGHT_DIFFERENCES, probe, locate(trial.case, v[0], 0).split(";")[0])
