"""An implementation that takes and returns torch tensors."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from spectrobench.errors import CannotRun
from spectrobench.suite.modes import PLAIN
from spectrobench.worker.subjects.subject import Function, Subject


class TorchSubject(Subject):
    # A graph with a reentrant checkpoint refuses `autograd.grad`. Whether it has one is known after the first backward.
    _is_reentrant: bool | None = None

    def invoke(self, arguments: list[Tensor]) -> Any:
        return self.selected(self.function(*arguments, **self.call_keywords))

    def in_mode(self, function: Function) -> Function:
        mode = self.case.mode
        if mode.autocasts:
            return torch.autocast(self.case.device_type, getattr(torch, mode.name))(function)
        return _compiled(function) if mode.compiles else function

    def gradients(self, y: Any, leaves: list[Tensor], g: Any, create_graph: bool, retain: bool) -> Sequence[Any]:
        if self._is_reentrant is None:
            self._is_reentrant = _has_reentrant_checkpoint(y[0] if isinstance(y, list) else y)
        if not self._is_reentrant:
            return super().gradients(y, leaves, g, create_graph, retain)
        for leaf in leaves:
            leaf.grad = None
        torch.autograd.backward(y, g, retain)
        return [leaf.grad for leaf in leaves]

    def lacks(self, feature: str) -> str | None:
        reason = super().lacks(feature)
        if not reason and self._is_reentrant and feature in ("second_order", "autograd.grad"):
            return "a reentrant checkpoint refuses autograd.grad"
        return reason


def _compiled(function: Function) -> Function:
    """Compile the function into one graph. torch falls back silently, so each call checks that the kernel ran."""
    kernel_calls = 0

    def counting_inductor(graph: Any, inputs: Any) -> Callable[..., Any]:
        kernel = torch._dynamo.lookup_backend("inductor")(graph, inputs)

        def counted(*arguments: Any) -> Any:
            nonlocal kernel_calls
            kernel_calls += 1
            return kernel(*arguments)

        return counted

    compiled = torch.compile(lambda x: function(x), backend=counting_inductor, fullgraph=True, dynamic=False)

    def checked(x: Tensor) -> Tensor:
        before = kernel_calls
        y = compiled(x)
        if kernel_calls == before:
            raise CannotRun(f"torch.compile fell back to {PLAIN.name}")
        return y

    return checked


def _has_reentrant_checkpoint(y: Tensor) -> bool:
    waiting = [y.grad_fn]
    seen = set()
    while waiting:
        node = waiting.pop()
        if node and node not in seen:
            seen.add(node)
            waiting += [source for source, _ in node.next_functions]
    return any(node.name() == "CheckpointFunctionBackward" for node in seen)
