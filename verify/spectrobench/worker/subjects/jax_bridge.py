"""A JAX function as a function of torch tensors, whose derivatives all come from JAX's own autodiff."""

import contextlib
from collections.abc import Sequence
from typing import Any

import jax
import torch
from torch import Tensor
from torch.autograd import forward_ad

from spectrobench.errors import Malformed
from spectrobench.worker.subjects import jax_runtime
from spectrobench.worker.subjects.jax_programs import Program, TimedPasses, conjugate


class Bridge:
    """Calls a program on tensors. Given the timed passes, it takes the value and the gradient from those."""

    def __init__(self, program: Program, device: Any, timed: TimedPasses | None = None) -> None:
        self.program = program
        self.device = device
        self.timed = timed
        self._last_outputs: tuple[Any, ...] = ()

    def __call__(self, *tensors: Tensor) -> tuple[Sequence[Any], Any]:
        """Return the outputs as tensors, and the further results as they are."""
        directions = [forward_ad.unpack_dual(each).tangent for each in tensors]
        if any(each is not None for each in directions):
            return self._in_forward_mode(tensors, directions)
        if torch.is_grad_enabled() and any(each.requires_grad for each in tensors):
            # Code that passes through NumPy has values and no gradient, like torch code that detaches.
            with contextlib.suppress(jax.errors.TracerArrayConversionError):
                *recorded, further = _Recorded.apply(self, *tensors)
                return recorded, further
        outputs, further = (self.timed.forward if self.timed else self.program)(*self.arrays(tensors))
        return self.tensors(outputs), further

    def arrays(self, tensors: Sequence[Tensor]) -> list[jax.Array]:
        return [jax_runtime.to_array(each, self.device) for each in tensors]

    def tensors(self, outputs: tuple[Any, ...]) -> list[Any]:
        """Copy a call's outputs. The copies would hide that the call has used up those of the one before."""
        earlier, self._last_outputs = self._last_outputs, outputs
        if any(isinstance(each, jax.Array) and each.is_deleted() for each in earlier):
            raise Malformed("an earlier output was deleted by a later call, as it is when its buffer is donated")
        return [jax_runtime.to_tensor(each) for each in outputs]

    def _in_forward_mode(self, tensors: Sequence[Tensor], directions: list[Tensor | None]) -> tuple[list[Tensor], Any]:
        program = self.program.with_tangents(tuple(each is not None for each in directions))
        point = [forward_ad.unpack_dual(each).primal for each in tensors]
        results, further = program(*self.arrays([*point, *(each for each in directions if each is not None)]))
        y, tangent = self.tensors(results)
        return [forward_ad.make_dual(y, tangent)], further


class _Recorded(torch.autograd.Function):
    """One call in torch's graph. Its backward is such a call too, which gives the second order."""

    @staticmethod
    def forward(ctx: Any, bridge: Bridge, *tensors: Tensor) -> tuple[Any, ...]:
        ctx.bridge = bridge
        ctx.pullback = None
        ctx.save_for_backward(*tensors)
        if bridge.timed and not any(each.requires_grad for each in tensors[1:]):
            outputs, ctx.pullback, further = bridge.timed.record(*bridge.arrays(tensors))
        else:
            outputs, further = bridge.program(*bridge.arrays(tensors))
        return *bridge.tensors(outputs), further

    @staticmethod
    def backward(ctx: Any, *upstream: Any) -> tuple[Tensor | None, ...]:
        bridge: Bridge = ctx.bridge
        upstream = upstream[:-1]  # the last belongs to the further results
        wanted = ctx.needs_input_grad[1:]
        if bridge.timed and ctx.pullback is not None and not torch.is_grad_enabled():
            (g,) = bridge.arrays([each.conj() for each in upstream])
            gradients: Sequence[Any] = [jax_runtime.to_tensor(conjugate(bridge.timed.pull_back(ctx.pullback, g)))]
        else:
            gradients, _ = Bridge(bridge.program.gradient(wanted), bridge.device)(*ctx.saved_tensors, *upstream)
        remaining = iter(gradients)
        return None, *(next(remaining) if is_wanted else None for is_wanted in wanted)
