"""A user's reference as a transform and its oracle. It runs on the CPU, and its derivatives come from autograd.

A chain knows its own shapes and reach. Those of a reference are measured, by calling it on noise.
"""

import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import avg_pool1d, pad
from torch.overrides import TorchFunctionMode

from spectrobench.errors import BadReference, FactoryNotFound, describe, is_out_of_memory
from spectrobench.stages import Array, Port, Reach, Rounding
from spectrobench.stages.rounding import PERIOD
from spectrobench.suite.case import Case, Implementation
from spectrobench.transforms.reference import Reference
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import BY_TARGET, Derivatives, Disturbed, Oracle, Row, Shape, Transform
from spectrobench.worker.subjects import factory

SHORT = 4000  # the samples of a short clip, doubled until the reference takes them
LONGEST = 2**21  # no longer clip is tried while measuring
ROWS = 2  # in each batch that a reference is measured on
NEARBY = 512  # samples on each side whose loudness sets the rounding of an FFT that reads them


def transform_of(case: Case) -> Transform:
    """Return the case's transform. A reference comes in the form that can be run and measured."""
    transform = case.transform
    if not isinstance(transform, Reference):
        return transform
    return MeasuredReference(transform.factory, transform.has_target, transform.n_fft, case=case)


@dataclass(frozen=True, eq=False)
class MeasuredReference(Reference):
    case: Case = field(kw_only=True)

    @cached_property
    def output(self) -> Port:
        y = self._short_output
        if y.ndim < 2:
            return Port("scalar")
        kind: Any = {2: "waveform", 3: "bands"}.get(y.ndim, "array")
        return Port(kind, y.shape[1], y.is_complex())

    @cached_property
    def reach(self) -> Reach:
        """The reach is the whole batch if a louder second row moves the first by more than rounding."""
        x = self._noise(self.shortest())
        y = self._short_output
        x[1] *= 1e6
        is_apart = y.ndim > 0 and (self._values(x)[0] - y[0]).norm() <= 1e-6 * y[0].norm()
        return Reach.CLIP if is_apart else Reach.BATCH

    def shortest(self, frames: int = 1) -> int:
        """Return a short length that the reference is seen to take. It need not be the very shortest."""
        return self._short_length

    def probe_length(self, at_least: int) -> int:
        return self._short_length

    def lengths_with(self, frames: int) -> list[int]:
        """Estimate the hop from two lengths, and step towards this many frames. Without frames, count samples."""
        if not self.output.is_framed:
            return [frames] if self._takes(frames) else []
        samples = self._short_length
        if not self._takes(4 * samples):
            return []
        hop = 3 * samples / max(1, self._output_for(4 * samples).shape[2] - self._short_output.shape[2])
        for _ in range(3):
            samples += round(hop * (frames - self._output_for(samples).shape[2]))
            if samples > LONGEST or not self._takes(samples):
                return []
        return [samples]

    def output_shape(self, input_shape: Shape) -> Shape:
        if self._short_output.ndim == 0:
            return 1, 1
        return *input_shape[:-1], *(self._output_for(input_shape[-1]).shape[1:] or (1,))

    def oracle(self, signals: Signals, rounding: Rounding | None = None) -> Oracle:
        return ReferenceOracle(self.running, self.case.supports("backward"), rounding=rounding)

    def disturbed(self, signals: Signals, roundings: Sequence[Rounding]) -> Disturbed:
        """For a float32 case, the reference's own run in float32 counts as one more disturbance."""
        oracles = [self.oracle(signals, rounding) for rounding in roundings]
        if self.case.dtype == "float32" and not self.why_no_float32:
            oracles.append(ReferenceOracle(self.running, self.case.supports("backward"), torch.float32))
        return lambda rows: (oracle.of_batch(rows) for oracle in oracles)

    @cached_property
    def why_no_float32(self) -> str | None:
        try:
            self._values(self._noise(self.shortest()), torch.float32)
        except BadReference as error:
            return str(error)
        return None

    @contextlib.contextmanager
    def running(self, dtype: torch.dtype) -> Iterator[Callable[..., Tensor]]:
        """Give the reference as built for this default dtype. Whatever is raised in the block is blamed on it."""
        before = torch.get_default_dtype()
        torch.set_default_dtype(dtype)
        try:
            with torch.autocast("cpu", enabled=False), torch.inference_mode(False):
                yield self._built(dtype)
        except Exception as error:
            if isinstance(error, FactoryNotFound) or is_out_of_memory(error):
                raise
            raise BadReference(f"the reference {self.factory} raised {describe(error)}") from None
        finally:
            torch.set_default_dtype(before)

    @cached_property
    def _built(self) -> Callable[[torch.dtype], Callable[..., Tensor]]:
        def build(dtype: torch.dtype) -> Callable[..., Tensor]:
            own = Implementation("", self.factory)
            case = replace(self.case, implementation=own, dtype=str(dtype).removeprefix("torch."))
            return factory.build(case, torch.device("cpu"))

        return functools.cache(build)

    @cached_property
    def _output_for(self) -> Callable[[int], Tensor]:
        return functools.lru_cache(16)(lambda samples: self._values(self._noise(samples)))

    @property
    def _short_output(self) -> Tensor:
        return self._output_for(self._short_length)

    @cached_property
    def _short_length(self) -> int:
        """A short clip has an even number of frames, so that an FFT that takes them in pairs keeps the rows apart."""
        samples = min(max(SHORT, 2 * self.n_fft), self.case.samples)
        while samples < self.case.samples and not self._takes(samples):
            samples = min(2 * samples, self.case.samples)
        for length in range(samples, 2 * samples, 1 + samples // 11):
            if self._takes(length):
                y = self._output_for(length)
                if y.ndim != 3 or y.shape[2] % 2 == 0:
                    return length
        return samples

    def _takes(self, samples: int) -> bool:
        try:
            return samples > 0 and bool(self._output_for(samples).isfinite().all())
        except BadReference:
            return False

    def _noise(self, samples: int) -> Array:
        return self.case.signals.noise("measuring", (ROWS, samples))

    def _values(self, x: Array, dtype: torch.dtype = torch.float64) -> Tensor:
        operands = [x, self.target(self.case.signals, x.shape)] if self.has_target else [x]
        with self.running(dtype) as function, torch.no_grad():
            y = function(*(torch.tensor(each, dtype=dtype) for each in operands))
        if not isinstance(y, Tensor):
            problem = f"a {type(y).__name__}, not a tensor"
        elif not y.numel() or y.shape[:1] not in [(), (ROWS,)]:
            problem = f"shape {tuple(y.shape)} for {x.shape}. It must keep the batch axis, or return a scalar"
        elif y.real.dtype != dtype:
            problem = f"{y.dtype} for {dtype}. Let it follow torch's default dtype"
        else:
            return y
        raise BadReference(f"the reference {self.factory} returns {problem}")


@dataclass(frozen=True)
class ReferenceOracle(Oracle):
    running: Callable[[torch.dtype], contextlib.AbstractContextManager[Callable[..., Tensor]]]
    differentiates: bool
    dtype: torch.dtype = torch.float64
    rounding: Rounding | None = None

    def of_batch(self, rows: Sequence[Row]) -> list[Derivatives]:
        with self.running(self.dtype) as function:
            found = {name: each.detach().resolve_conj().numpy() for name, each in self._answers(function, rows).items()}
        # A scalar is repeated for each row.
        whole = {name: a if a.ndim > 1 else np.resize(a, (len(rows), 1)) for name, a in found.items()}
        return [{name: array[row] for name, array in whole.items()} for row in range(len(rows))]

    def _answers(self, function: Callable[..., Tensor], rows: Sequence[Row]) -> dict[str, Tensor]:
        x = self._operand([row.x for row in rows], sign=1).requires_grad_(self.differentiates)
        targets = [] if rows[0].target is None else [self._operand([row.target for row in rows], sign=-1)]
        leaves = [x, *(target.requires_grad_() for target in targets if rows[0].by_target)]
        with _Jitter(self.rounding) if self.rounding else contextlib.nullcontext():
            y = function(*(each.clone() for each in (x, *targets)))  # it may work in place
        if rows[0].g is None or not self.differentiates:
            return {"value": y}
        g = torch.tensor(np.array([row.g for row in rows]), dtype=y.dtype).flatten()[: y.numel()].reshape(y.shape)
        is_second_order = rows[0].v is not None
        gradients = _gradients(y, leaves, g.requires_grad_(is_second_order), create_graph=is_second_order)
        found = dict(zip(("gradient", BY_TARGET), gradients))
        if is_second_order:
            v = torch.tensor(np.array([row.v for row in rows]), dtype=self.dtype)
            found["curvature"], found["tangent"] = _gradients(found["gradient"], [x, g], v)
        return found | {"value": y}

    def _operand(self, rows: list[Any], sign: int) -> Tensor:
        """Stack the rows. A disturbed oracle adds faint white noise, which acts like the rounding of an FFT."""
        x = torch.tensor(np.array(rows), dtype=self.dtype)
        if not self.rounding:
            return x
        samples = x.shape[1]
        power = avg_pool1d(pad(x * x, (NEARBY, 2 * NEARBY)), 3 * NEARBY, NEARBY)
        loudness = power.sqrt().repeat_interleave(NEARBY, dim=1)[:, :samples]
        noise = torch.tensor(np.resize(self.rounding.phases(PERIOD).real, samples))
        return x + sign * self.rounding.spectrum * loudness * noise


def _gradients(y: Tensor, leaves: list[Tensor], g: Tensor, create_graph: bool = False) -> Sequence[Tensor]:
    if not y.requires_grad:
        return [torch.zeros_like(leaf) for leaf in leaves]
    return torch.autograd.grad(y, leaves, g, create_graph=create_graph, materialize_grads=True)


class _Jitter(TorchFunctionMode):
    """Rounds each new tensor that depends on the input, so that a difference shows how much it cancels."""

    def __init__(self, rounding: Rounding) -> None:
        self._factors = rounding.jitter(np.ones(PERIOD))
        self._calls = itertools.count()

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        y = func(*args, **kwargs or {})
        if not isinstance(y, Tensor) or not y.grad_fn or y._is_view() or any(y is given for given in args):
            return y
        return y * torch.from_numpy(np.resize(np.roll(self._factors, 997 * next(self._calls)), y.shape))
