"""A reference's values, and its derivatives by autograd."""

import contextlib
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d
from torch.overrides import TorchFunctionMode

from spectrobench.stages import Rounding
from spectrobench.stages.rounding import PERIOD
from spectrobench.transforms.transform import BY_TARGET, Derivatives, Oracle, Row

NEARBY = 512  # samples on each side whose loudness sets the rounding of an FFT that reads them


@dataclass(frozen=True)
class ReferenceOracle(Oracle):
    running: Callable[[torch.dtype], contextlib.AbstractContextManager[Callable[..., Tensor]]]
    differentiates: bool
    dtype: torch.dtype = torch.float64
    rounding: Rounding | None = None

    def of_batch(self, rows: Sequence[Row]) -> list[Derivatives]:
        with self.running(self.dtype) as function:
            found = {name: each.detach().resolve_conj().numpy() for name, each in self._answers(function, rows).items()}
        whole = {name: a if a.ndim > 1 else np.resize(a, (len(rows), 1)) for name, a in found.items()}
        return [{name: array[row] for name, array in whole.items()} for row in range(len(rows))]

    def _answers(self, function: Callable[..., Tensor], rows: Sequence[Row]) -> dict[str, Tensor]:
        x = self._operand([row.x for row in rows], 1).requires_grad_(self.differentiates)
        targets = [] if rows[0].target is None else [self._operand([row.target for row in rows], -1)]
        leaves = [x, *(target.requires_grad_() for target in targets if rows[0].by_target)]
        with _Jitter(self.rounding) if self.rounding else contextlib.nullcontext():
            y = function(*(each.clone() for each in (x, *targets)))  # it may work in place
        if rows[0].g is None or not self.differentiates:
            return {"value": y}
        g = torch.tensor(np.array([row.g for row in rows]), dtype=y.dtype).flatten()[: y.numel()].reshape(y.shape)
        twice = rows[0].v is not None
        found = dict(zip(("gradient", BY_TARGET), _gradients(y, leaves, g.requires_grad_(twice), twice)))
        if twice:
            v = torch.tensor(np.array([row.v for row in rows]), dtype=self.dtype)
            found["curvature"], found["tangent"] = _gradients(found["gradient"], [x, g], v)
        return found | {"value": y}

    def _operand(self, rows: list[Any], sign: int) -> Tensor:
        """An FFT's rounding is like white noise in its input."""
        x = torch.tensor(np.array(rows), dtype=self.dtype)
        if not self.rounding:
            return x
        samples = x.shape[1]
        power = avg_pool1d(torch.nn.functional.pad(x * x, (NEARBY, 2 * NEARBY)), 3 * NEARBY, NEARBY)
        loudness = power.sqrt().repeat_interleave(NEARBY, dim=1)[:, :samples]
        return x + sign * self.rounding.spectrum * loudness * torch.tensor(
            np.resize(self.rounding.phases(PERIOD).real, samples)
        )


def _gradients(y: Tensor, leaves: list[Tensor], g: Tensor, create_graph: bool = False) -> Sequence[Tensor]:
    if not y.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(y, leaves, g, create_graph=create_graph, materialize_grads=True)


class _Jitter(TorchFunctionMode):
    """Rounds each new tensor that depends on the input, so that a difference shows how much it cancels."""

    def __init__(self, rounding: Rounding) -> None:
        self._factors, self._calls = rounding.jitter(np.ones(PERIOD)), itertools.count()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        y = func(*args, **kwargs or {})
        if not isinstance(y, Tensor) or not y.grad_fn or y._is_view() or any(y is given for given in args):
            return y
        return y * torch.from_numpy(np.resize(np.roll(self._factors, 997 * next(self._calls)), y.shape))
