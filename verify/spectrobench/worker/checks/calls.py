"""Calling a workload, and taking its results to the host if they are right in type, shape, dtype and device."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import Malformed
from spectrobench.stages import Reach
from spectrobench.transforms.transform import Derivatives
from spectrobench.worker.subjects.workload import Workload

LEARNED = "gradient of the parameters"
Operand = np.ndarray | Tensor  # an array is copied to the device, and a tensor is used as it is


class Calls:
    def __init__(self, workload: Workload) -> None:
        self.workload, self.case, self.transform = workload, workload.case, workload.transform

    def lacks(self, feature: str) -> str | None:
        """Why the implementation, the device or the mode does not have it."""
        if not self.case.supports(feature):
            return f"the implementation declares {feature} unsupported"
        if feature == "float64" and not self.workload.device.has_float64:
            return f"torch has no float64 on {self.case.device}"
        if feature in ("second_order", "autograd.grad") and self.workload.is_reentrant:
            return "a reentrant checkpoint refuses autograd.grad"
        if feature == "ranks" and (reason := self.lacks("other_shapes")):
            return reason
        if feature == "ranks" and (reason := self.case.only_batches):
            return reason
        if feature == "ranks" and self.transform.probed.reach == Reach.BATCH:
            return "the reference's result spans one batch"
        return self.case.mode.lacks.get(feature)

    def output(self, y: Any, x: Tensor | np.ndarray) -> np.ndarray:
        dtypes = [getattr(torch, self.case.dtype)]
        if self.transform.output.is_complex:
            dtypes = [dtypes[0].to_complex()]
        elif self.case.mode.autocasts:
            dtypes.append(getattr(torch, self.case.mode.name))
        return self._read("output", y, self.transform.output_shape(tuple(x.shape)), dtypes)

    def gradient(self, x: Tensor, y: Tensor, g: Tensor) -> np.ndarray:
        return self.like_input(self.workload.backward(x, y, g) if y.requires_grad else None, x)

    def like_input(self, gradient: Tensor | None, x: Tensor) -> np.ndarray:
        if gradient is None:
            raise Malformed("no gradient reaches the input. If that is meant, declare `unsupported: [backward]`")
        return self._read("gradient", gradient, tuple(x.shape), [x.dtype])

    def infer(self, x: Operand) -> np.ndarray:
        on_device = x if isinstance(x, Tensor) else self.workload.tensor(x)
        return self.output(self.workload.forward(on_device.requires_grad_(False)), x)

    def run(self, x: Operand, g: Operand) -> Derivatives:
        """A fresh forward and backward."""
        if not self.case.supports("backward"):
            return {"value": self.infer(x)}
        on_device, cotangent = (a if isinstance(a, Tensor) else self.workload.tensor(a) for a in (x, g))
        y = self.workload.record(on_device)
        return {"value": self.output(y, x), "gradient": self.gradient(on_device, y, cotangent)}

    def learned(self) -> Derivatives:
        """What the last backward gave the parameters, as one row, if the suite times that."""
        parts = [each.detach().to_dense().flatten().cpu() for each in self.workload.learned if each is not None]
        return {LEARNED: torch.cat(parts).resolve_conj().numpy()[None]} if parts else {}

    def _read(self, what: str, tensor: Any, shape: tuple[int, ...], dtypes: list[torch.dtype]) -> np.ndarray:
        """A copy in the first of the dtypes, so that no later call can change it."""
        device = self.workload.device
        if not isinstance(tensor, Tensor):
            hint = ". Name its element under `select`" if isinstance(tensor, Sequence | Mapping) else ""
            raise Malformed(f"the {what} is a {type(tensor).__name__}, not a tensor{hint}")
        if tuple(tensor.shape) != shape:
            wanted = "a scalar" if what == "output" and shape == (1, 1) else shape
            raise Malformed(f"the {what} has shape {tuple(tensor.shape)}, expected {wanted}")
        if tensor.dtype not in dtypes:
            raise Malformed(f"the {what} has dtype {tensor.dtype}, expected {dtypes[0]}")
        if (tensor.device.type, tensor.device.index or 0) != (device.torch.type, device.torch.index or 0):
            raise Malformed(f"the {what} is on {tensor.device}, expected {device.torch}")
        device.synchronize()
        return tensor.detach().to("cpu", dtypes[0], copy=True).resolve_conj().resolve_neg().numpy()
