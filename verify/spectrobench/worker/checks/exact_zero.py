"""Gradients that must be zero to the last bit."""

import numpy as np

from spectrobench.results import Check
from spectrobench.worker.checks.locate import locate, locate_non_finite
from spectrobench.worker.checks.trial import Trial


def exactly_zero(trial: Trial, gradient: np.ndarray, probe: str) -> Check:
    """The error is absolute: the largest gradient."""
    sizes = np.abs(gradient)
    row = int(sizes.reshape(len(sizes), -1).max(axis=1).argmax())  # the first NaN, if any
    if not np.isfinite(sizes[row]).all():
        detail = locate_non_finite(trial.transform.input, gradient[row], row)
        return Check("fail", probe=f"non-finite gradient {probe}", detail=detail)
    return Check.measured(sizes.max(), 0.0, f"gradient {probe}", locate(trial.transform.input, sizes[row], row))
