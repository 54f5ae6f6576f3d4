"""An implementation that takes NumPy arrays, and returns anything that NumPy can read as one."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.worker.subjects.array_subject import ArraySubject

NO_THREADPOOLCTL = "`threads` could not bind NumPy's thread pools, because threadpoolctl is not installed"


class NumpySubject(ArraySubject):
    library = np

    def build(self) -> Callable[..., Any]:
        function = super().build()
        try:
            import threadpoolctl
        except ImportError:  # a baseline's environment need not have it
            self.remarks.append(NO_THREADPOOLCTL)
        else:  # this comes last, since building may load further libraries
            threadpoolctl.threadpool_limits(self.case.threads)
        return function

    def raising_on_non_finite(self) -> np.errstate:
        return np.errstate(all="raise", under="ignore")

    def to_array(self, tensor: Tensor) -> np.ndarray:
        return tensor.detach().numpy()

    def as_array(self, result: Any) -> np.ndarray | None:
        try:
            array = np.asarray(result)
        except ValueError:  # its elements differ in shape
            return None
        is_several_outputs = isinstance(result, tuple) and array.ndim > self._rank_of_one_output
        return array if array.dtype.kind in "biufc" and not is_several_outputs else None

    def to_tensor(self, result: Any) -> Any:
        if not isinstance(result, np.ndarray | np.number) or result.dtype.kind not in "biufc":
            return result
        # NumPy widens at any float64 constant, so a wider result is rounded to the case's precision.
        dtype = result.dtype.newbyteorder("=")
        if dtype.kind in "fc" and result.real.itemsize > np.dtype(self.case.dtype).itemsize:
            dtype = np.result_type(self.case.dtype, np.complex64 if dtype.kind == "c" else np.float32)
        array = np.require(result, dtype, "W")
        has_negative_strides = min(array.strides, default=0) < 0  # torch cannot share such an array's memory
        return torch.from_numpy(array.copy() if has_negative_strides else array)

    @property
    def _rank_of_one_output(self) -> int:
        return len(self.transform.output.axes) + (0 if self.convention.one_clip else 1)
