"""A built case. Checks and timers both call it through `forward`, `record` and `backward`."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Transform
from spectrobench.worker.workload import devices, factory, flags, twins
from spectrobench.worker.workload.process_state import watched
from spectrobench.worker.workload.reference import transform_of
from spectrobench.worker.workload.subject import Subject


@cache
def changed_by_importing(name: str) -> frozenset[str]:
    """Import a factory, once in a process, and return what that changed of the process's state."""
    changes: set[str] = set()
    with watched(changes):
        factory.find(name)
    return frozenset(changes)


class Workload:
    """The implementation, then the twin of each stage that it leaves to us."""

    learned: Sequence[Tensor] = ()
    is_reentrant: bool | None = None  # known after the first backward

    def __init__(self, case: Case, transform: Transform | None = None) -> None:
        """`transform` saves measuring a reference again."""
        self.case, self.device = case, devices.get(case.device)
        self.transform: Transform = transform or transform_of(case).probed
        self.probed = self  # the workload of `transform.probed`
        flags.require_support(case, self.device)
        changed_by_importing(case.implementation.factory)  # importing may set flags, so it comes first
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

    @property
    def other_operands(self) -> list[Tensor]:
        """What a timed call reads besides its input."""
        return [self.subject.targets.tensor(self.case.signals.shape)] if self.subject.targets else []

    @cached_property
    def originals(self) -> list[Tensor]:
        """Of `other_operands`, which timing changes."""
        return [operand.clone() for operand in self.other_operands]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.tensor(array, device=self.device.torch)

    def forward(self, x: Tensor) -> Tensor:
        with torch.no_grad():
            return self.function(x)

    def record(self, x: Tensor) -> Tensor:
        """Forward with a graph for `backward`."""
        with torch.enable_grad():
            return self.function(x.requires_grad_())

    def backward(self, x: Tensor, y: Tensor, g: Tensor, create_graph: bool = False) -> Tensor:
        """Where the suite asks for the parameters' gradients, they are made too, and kept in `learned`."""
        trainable = self.probed.subject.parameters if self.case.parameter_gradients else {}
        gradient, *self.learned = self.gradients(y, [x, *trainable.values()], g, create_graph)
        return gradient

    def gradients(
        self, y: Any, leaves: list[Tensor], g: Any, create_graph: bool = False, retain: bool = False
    ) -> Sequence[Any]:
        """Of one output or a list of them. None for a leaf that gets no gradient."""
        if self.is_reentrant is None:
            self.is_reentrant = _has_reentrant_checkpoint(y[0] if isinstance(y, list) else y)
        if not self.is_reentrant:
            return torch.autograd.grad(y, leaves, g, retain or create_graph, create_graph, allow_unused=True)
        for leaf in leaves:
            leaf.grad = None
        torch.autograd.backward(y, g, retain)
        return [leaf.grad for leaf in leaves]

    def _in_a_row(self, x: Tensor) -> Tensor:
        for part in self.parts.values():
            x = part(x)
        return x


def _has_reentrant_checkpoint(y: Tensor) -> bool:
    """Such a graph works only with `backward`, and refuses `autograd.grad`."""
    waiting, seen = [y.grad_fn], set()
    while waiting:
        if (node := waiting.pop()) and node not in seen:
            seen.add(node)
            waiting += [source for source, _ in node.next_functions]
    return any(node.name() == "CheckpointFunctionBackward" for node in seen)
