"""A user's reference, built and run on the CPU. What a chain knows about itself is measured on it."""

import contextlib
import functools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from spectrobench.errors import BadReference, FactoryNotFound, describe, is_out_of_memory
from spectrobench.stages import Array, Port, Reach, Rounding
from spectrobench.suite.case import Case, Implementation
from spectrobench.transforms.reference import Reference
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Disturbed, Oracle, Shape, Transform
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.reference_oracle import ReferenceOracle

SHORT = 4000  # samples, doubled until the reference takes them
LONGEST = 2**21
ROWS = 2


def transform_of(case: Case) -> Transform:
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
        """The batch, if a louder second row moves the first by more than rounding."""
        x, y = self._noise(self.shortest()), self._short_output
        x[1] *= 1e6
        is_apart = y.ndim > 0 and (self._values(x)[0] - y[0]).norm() <= 1e-6 * y[0].norm()
        return Reach.CLIP if is_apart else Reach.BATCH

    def shortest(self, frames: int = 1) -> int:
        """Not the very shortest: one that it is seen to take."""
        return self._short_length

    def probe_length(self, at_least: int) -> int:
        return self._short_length

    def lengths_with(self, frames: int) -> list[int]:
        """Found by a few steps along the line through two lengths. Without frames, samples count."""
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
        """Besides the usual disturbances, its own run in float32 where the case is in that."""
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
        """The reference for that default dtype. Whatever is raised in the block is blamed on it."""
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
        """With an even number of frames, so that an FFT that takes them in pairs keeps the rows apart."""
        samples = min(max(SHORT, 2 * self.n_fft), self.case.samples)
        while samples < self.case.samples and not self._takes(samples):
            samples = min(2 * samples, self.case.samples)
        lengths = (n for n in range(samples, 2 * samples, 1 + samples // 11) if self._takes(n))
        return next((n for n in lengths if (y := self._output_for(n)).ndim != 3 or y.shape[2] % 2 == 0), samples)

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
