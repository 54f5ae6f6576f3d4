"""A built case. Checks and timers both call it through `forward`, `record` and `backward`."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Transform
from spectrobench.worker.workload import devices, factory, flags, twins
from spectrobench.worker.workload.reference import transform_of
from spectrobench.worker.workload.subject import Subject


class Workload:
    """The implementation, then the twin of each stage that it leaves to us."""

    learned: Sequence[Tensor] = ()

    def __init__(self, case: Case) -> None:
        self.case, self.device = case, devices.get(case.device)
        self.transform: Transform = transform_of(case).probed
        self.probed = self  # the workload of `transform.probed`
        flags.require_support(case, self.device)
        factory.find(case.implementation.factory)  # importing may set flags, so it comes first
        self.set_flags()
        added = () if case.implementation.takes_log else case.definition.added
        last_supplied = self.transform.every_stage[-1 - len(added)].word() if self.transform.chains else "whole"
        self.subject = Subject(case, self.transform, self.device.torch)
        self.parts: dict[str, flags.Function] = {last_supplied: self.subject.call}
        self.parts |= {stage.word(): twins.of(stage, case.mode) for stage in added}
        self.set_flags()
        self.function = flags.wrap(self._in_a_row, case)

    def set_flags(self) -> None:
        flags.set_flags(self.case, self.device)

    def sample(self, draw: int) -> np.ndarray:
        return self.transform.sample(self.case.signals, draw)

    def cotangent(self, input_shape: tuple[int, ...], draw: int = 0) -> np.ndarray:
        g = self.transform.cotangent(self.case.signals, input_shape, draw)
        if self.case.implementation.convention.layout == "frames_bands" and self.transform.output.is_framed:
            return np.ascontiguousarray(g.swapaxes(-1, -2)).swapaxes(-1, -2)  # contiguous as it gets it
        return g

    def operands(self, x: Tensor) -> list[Tensor]:
        """All that a call reads."""
        return [x, self.subject.targets.tensor(x.shape)] if self.subject.targets else [x]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device.torch)

    def forward(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            return self.function(x)

    def record(self, x: Tensor) -> Tensor:
        """Forward with a graph for `backward`."""
        return self.function(x.requires_grad_())

    def backward(self, x: Tensor, y: Tensor, g: Tensor, create_graph: bool = False) -> Tensor:
        """Where the suite asks for the parameters' gradients, they are made too, and kept in `learned`."""
        trainable = self.probed.subject.parameters if self.case.parameter_gradients else {}
        gradient, *self.learned = self.gradients(y, [x, *trainable.values()], g, create_graph)
        return gradient

    def gradients(self, y: Tensor, leaves: list[Tensor], g: Tensor, create_graph: bool = False) -> Sequence[Tensor]:
        return torch.autograd.grad(y, leaves, g, create_graph=create_graph, allow_unused=True)

    def _in_a_row(self, x: Tensor) -> Tensor:
        for part in self.parts.values():
            x = part(x)
        return x
