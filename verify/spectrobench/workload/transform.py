"""A built case. Checks and timers both call it through `forward`, `record` and `backward`."""

import math

import numpy as np
import torch
from torch import Tensor

from spectrobench.oracle.rounding import Rounding
from spectrobench.oracle.transform import Oracle, Transform
from spectrobench.suite.case import Case
from spectrobench.workload import devices, factory, modes, signals


class Workload:
    """Audio to spectrogram."""

    def __init__(self, case: Case) -> None:
        self.case, self.device = case, devices.get(case.device)
        modes.require_support(case, self.device)
        factory.find(case.implementation.factory)  # importing may set flags, so it comes first
        self.set_flags()
        self.stages = {"mel" if case.has_mel else "spectrogram": factory.build(case, self.device.torch)}
        self.set_flags()
        if case.log and not case.implementation.takes_log:
            self.stages["log"] = self._log
        self.function = modes.wrap(self._chain, case)
        self.front_end = self

    def set_flags(self) -> None:
        modes.set_flags(self.case, self.device)

    def sample(self, draw: int) -> np.ndarray:
        """An input of the timed shape. Draw 0 is the one that is timed."""
        return signals.audio(self.case, draw)

    def oracle(self, rounding: Rounding | None = None) -> Oracle:
        return Transform(self.case, rounding)

    def operands(self, x: Tensor) -> list[Tensor]:
        """All that a call reads."""
        return [x]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device.torch)

    def forward(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            return self.function(x)

    def record(self, x: Tensor) -> Tensor:
        """Forward with a graph for `backward`."""
        return self.function(x.requires_grad_())

    def backward(self, x: Tensor, y: Tensor, g: Tensor, create_graph: bool = False) -> Tensor:
        return torch.autograd.grad(y, x, g, create_graph=create_graph, allow_unused=True)[0]

    def _chain(self, x: Tensor) -> Tensor:
        for stage in self.stages.values():
            x = stage(x)
        return x

    def _log(self, mel: Tensor) -> Tensor:
        log = self.case.log
        assert log
        if self.case.mode in modes.AUTOCAST:  # 1e-8 is zero in float16
            mel = mel.float()
        if log.offset:
            mel = mel + log.offset
        y = (mel.clamp(min=log.floor) if log.floor else mel).log()
        return y if log.base == math.e else y / math.log(log.base)
