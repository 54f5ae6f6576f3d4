"""The second argument of a loss."""

import contextlib
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor

from spectrobench.suite.case import Case

KEPT = 4  # shapes, besides the timed one


class Targets:
    """Noise for each shape, unless a probe gives its own. The oracle gets the array, which no call can change."""

    def __init__(self, case: Case, device: torch.device) -> None:
        self._transform, self._signals, self._device = case.transform, case.signals, device
        self._by_shape: dict[tuple[int, ...], tuple[np.ndarray, Tensor]] = {}
        self.tensor(self._signals.shape)  # now, so that neither a timer nor a compiler sees it made

    def array(self, shape: Sequence[int]) -> np.ndarray:
        return self._pair(tuple(shape))[0]

    def tensor(self, shape: Sequence[int]) -> Tensor:
        return self._pair(tuple(shape))[1]

    @contextlib.contextmanager
    def given(self, array: np.ndarray, tensor: Tensor) -> Iterator[None]:
        usual, self._by_shape[array.shape] = self._pair(array.shape), (array, tensor)
        try:
            yield
        finally:
            self._by_shape[array.shape] = usual

    def _pair(self, shape: tuple[int, ...]) -> tuple[np.ndarray, Tensor]:
        if shape not in self._by_shape:
            for old in list(self._by_shape)[1:-KEPT]:
                del self._by_shape[old]
            array = self._transform.target(self._signals, shape)
            with torch.inference_mode(False):
                self._by_shape[shape] = array, torch.tensor(array, device=self._device)
        return self._by_shape[shape]
