"""The targets of a loss."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Shape

KEPT_TARGETS = 4  # the targets of this many recent shapes are kept, besides that of the timed shape


class Targets:
    """The second argument of a loss: noise of the input's shape, unless a probe gives its own.

    The implementation gets a tensor. The oracle gets a separate array, which no call can change.
    """

    def __init__(self, case: Case, device: torch.device) -> None:
        self._transform = case.transform
        self._signals = case.signals
        self._device = device
        self._by_shape: dict[Shape, tuple[np.ndarray, Tensor]] = {}
        self.tensor(self._signals.shape)

    def array(self, shape: Sequence[int]) -> np.ndarray:
        return self._pair(tuple(shape))[0]

    def tensor(self, shape: Sequence[int]) -> Tensor:
        return self._pair(tuple(shape))[1]

    @contextlib.contextmanager
    def given(self, array: np.ndarray, tensor: Tensor) -> Iterator[None]:
        """Within the block, use this target for inputs of its shape."""
        usual = self._pair(array.shape)
        self._by_shape[array.shape] = array, tensor
        try:
            yield
        finally:
            self._by_shape[array.shape] = usual

    def _pair(self, shape: Shape) -> tuple[np.ndarray, Tensor]:
        if shape not in self._by_shape:
            for old in list(self._by_shape)[1:-KEPT_TARGETS]:
                del self._by_shape[old]
            array = self._transform.target(self._signals, shape)
            with torch.inference_mode(False):
                self._by_shape[shape] = array, torch.tensor(array, device=self._device)
        return self._by_shape[shape]
