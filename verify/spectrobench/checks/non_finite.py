"""In which stage does a NaN first appear?"""

import numpy as np
import torch

from spectrobench.workload import modes
from spectrobench.workload.transform import Workload


def first_non_finite_stage(workload: Workload, x: np.ndarray, g: np.ndarray) -> str | None:
    case = workload.case
    values = [workload.tensor(x).requires_grad_(case.supports("backward"))]
    for name, stage in workload.stages.items():
        autocast = case.mode in modes.AUTOCAST and name in workload.front_end.stages
        values.append((modes.wrap(stage, case) if autocast else stage)(values[-1]))
        if not values[-1].isfinite().all():
            return f"first non-finite in the {name} stage, forward"
    if not values[-1].requires_grad:
        return None
    gradients = torch.autograd.grad(values[-1], values[:-1], workload.tensor(g))
    for name, gradient in reversed(list(zip(workload.stages, gradients))):
        if not gradient.isfinite().all():
            return f"first non-finite in the {name} stage, backward"
    return None
