"""A built case. Checks and timers both call it through `forward`, `record` and `backward`."""

from collections.abc import Sequence
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.suite.case import Case
from spectrobench.transforms.training import TrainingStep
from spectrobench.transforms.transform import Transform
from spectrobench.worker.subjects import added_stages, devices, factory, flags
from spectrobench.worker.subjects.process_state import watched
from spectrobench.worker.subjects.reference import transform_of
from spectrobench.worker.subjects.subject import Subject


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
        self.parts |= {stage.word(): added_stages.of(stage, case.mode) for stage in added}
        self.set_flags()
        self.function = flags.wrap(self._in_a_row, case)

    def set_flags(self) -> None:
        flags.set_flags(self.case, self.device)

    def sample(self, draw: int) -> np.ndarray:
        return self.transform.sample(self.case.signals, draw)

    def upstream_gradient(self, input_shape: tuple[int, ...], draw: int = 0) -> np.ndarray:
        g = self.transform.upstream_gradient(self.case.signals, input_shape, draw)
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


class TrainingCall(Workload):
    """The mode applies to the chain. The network always runs plainly, in the case's dtype."""

    def __init__(self, case: Case) -> None:
        step = case.transform
        assert isinstance(step, TrainingStep)
        self.probed = chain = Workload(case)
        self.case, self.device, self.transform, self._network = case, chain.device, step, step.network
        self._blocks = self.tensor(step.network.blocks(case.signals.audio(0)))
        self._target = self.tensor(step.target(case.signals, case.signals.shape))
        self.parts = {"network": self._predict, **chain.parts, "loss": self._loss}
        self.function = lambda weights: self._loss(chain.function(self._predict(weights)))

    @property
    def other_operands(self) -> list[Tensor]:
        return [self._blocks, self._target]

    def _predict(self, weights: Tensor) -> Tensor:
        h, shapes, pieces = self._blocks, self._network.shapes, weights.flatten().split(self._network.sizes)
        for index in range(0, len(shapes), 2):
            h = torch.addmm(pieces[index + 1], h.relu() if index else h, pieces[index].view(shapes[index]))
        return h.view(self.case.batch, -1)[:, : self.case.samples]

    def _loss(self, spectra: Tensor) -> Tensor:
        distance = (spectra - self.probed.function(self._target)).to(self._target.dtype)
        return distance.square().mean().view(1, 1)


def workload_for(case: Case) -> Workload:
    return TrainingCall(case) if isinstance(case.transform, TrainingStep) else Workload(case)
