"""In which stage does a NaN first appear?"""

import numpy as np

from spectrobench.worker.subjects import flags
from spectrobench.worker.subjects.workload import Workload


def first_non_finite_stage(workload: Workload, x: np.ndarray, g: np.ndarray) -> str | None:
    case = workload.case
    values = [workload.tensor(x).requires_grad_(case.supports("backward"))]
    for name, part in workload.parts.items():
        autocast = case.mode.autocasts and name in workload.probed.parts
        values.append((flags.wrap(part, case) if autocast else part)(values[-1]))
        if not values[-1].isfinite().all():
            return f"first non-finite in the {name} stage, forward"
    if not values[-1].requires_grad:
        return None
    gradients = workload.gradients(values[-1], values[:-1], workload.tensor(g))
    for name, gradient in reversed(list(zip(workload.parts, gradients))):
        if gradient is not None and not gradient.isfinite().all():
            return f"first non-finite in the {name} stage, backward"
    return None
