"""An implementation that takes NumPy arrays, and returns an array, a list of rows or a number."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.worker.subjects.subject import Subject

_NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}


class NumpySubject(Subject):
    def invoke(self, arguments: list[Tensor]) -> Any:
        result = self.selected(self.function(*(each.numpy() for each in arguments)))
        if isinstance(result, list) and all(isinstance(row, np.ndarray) for row in result):
            result = np.stack(result)
        if isinstance(result, float | np.floating):
            result = np.array(result)
        if not isinstance(result, np.ndarray):
            return result
        has_negative_strides = min(result.strides, default=0) < 0  # torch cannot share such an array's memory
        y = torch.from_numpy(result.copy() if has_negative_strides else result)
        # NumPy widens at any float64 constant, so a wider result is rounded to the input's precision.
        return y.to(_NARROWER.get(y.dtype, y.dtype)) if arguments[0].real.dtype == torch.float32 else y
