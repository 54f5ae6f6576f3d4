"""Taking a result to the host, if it is what it should be in type, shape, dtype and device."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import Malformed
from spectrobench.worker.workload.devices import Device


def read(what: str, tensor: Any, shape: tuple[int, ...], dtypes: list[torch.dtype], device: Device) -> np.ndarray:
    """A copy in the first of the dtypes, so that no later call can change it."""
    if not isinstance(tensor, Tensor):
        hint = ". Name its element under `select`" if isinstance(tensor, Sequence | Mapping) else ""
        raise Malformed(f"the {what} is a {type(tensor).__name__}, not a tensor{hint}")
    if tuple(tensor.shape) != shape:
        hint = ". Is its `layout` the other one?" if tensor.ndim > 2 and tensor.mT.shape == shape else ""
        wanted = "a scalar" if what == "output" and shape == (1, 1) else shape
        raise Malformed(f"the {what} has shape {tuple(tensor.shape)}, expected {wanted}{hint}")
    if tensor.dtype not in dtypes:
        raise Malformed(f"the {what} has dtype {tensor.dtype}, expected {dtypes[0]}")
    if (tensor.device.type, tensor.device.index or 0) != (device.torch.type, device.torch.index or 0):
        raise Malformed(f"the {what} is on {tensor.device}, expected {device.torch}")
    device.synchronize()
    return tensor.detach().to("cpu", dtypes[0], copy=True).resolve_conj().resolve_neg().numpy()
