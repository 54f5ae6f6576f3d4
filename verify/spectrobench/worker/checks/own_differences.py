"""Holding a reference's derivatives against central differences of itself."""

from typing import Any

import numpy as np

from spectrobench.worker.checks.trial import Trial

# The best of these steps counts: a long one may cross a kink, and a short one cancels.
STEPS = (1e-6, 1e-7, 1e-5, 1e-8, 1e-4)
DIRECTIONS = 3
# Smooth code comes within 1e-8, and a gradient that is wrong by the plain limit of float32 does not.
REFERENCE_DIFFERENCES = 2e-6


def against_own_differences(trial: Trial, order: int) -> float:
    """The worst error along a few random directions, relative to the typical slope."""
    x = trial.noise("reference", trial.probe_shape(2)).astype(float)
    g, errors = trial.upstream_gradient(x.shape), []

    def answers(name: str, *arrays: Any) -> np.ndarray:
        return trial.expected(*arrays).stacked(name)

    for index in range(DIRECTIONS if order == 1 else 1):
        v, by_step = trial.like(f"direction {index}", x.shape).astype(float), []
        exact = answers("gradient", x, g) if order == 1 else answers("curvature", x, g, v)
        for step in STEPS:
            if order == 1:
                change = answers("value", x + step * v) - answers("value", x - step * v)
                found, expected, size = np.vdot(g, change[: len(g)]).real / (2 * step), np.vdot(exact, v), exact
            else:
                above, below = (answers("gradient", x + side * v, g) for side in (step, -step))
                found, expected, size = (above - below) / (2 * step), exact, np.abs(exact) + np.abs(above)
            by_step.append(np.linalg.norm(found - expected) / (np.linalg.norm(size) or 1.0))
            if by_step[-1] <= REFERENCE_DIFFERENCES / 10:
                break
        errors.append(min(by_step))
    return float(np.max(errors))
