"""An implementation, called as its suite says, behind the one convention of checks and timers."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import Malformed
from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Shape, Transform
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.process_state import watched
from spectrobench.worker.subjects.targets import Targets

_NARROWER = {torch.float64: torch.float32, torch.complex128: torch.complex64}


class Subject:
    """`call` maps (..., samples) to (..., bands, frames). What is no tensor passes through, for a check to name."""

    def __init__(self, case: Case, transform: Transform, device: torch.device) -> None:
        self._convention, self._transform = case.implementation.convention, transform
        self._device, self._timed_shape, self.changed_by_building = device, case.signals.shape, set[str]()
        with watched(self.changed_by_building):
            self.function = factory.build(case, device)
        self.module = self.function if isinstance(self.function, torch.nn.Module) else None
        self._is_scalar, self._shapes = not transform.output.axes, dict[Shape, Shape]()
        rows, *rest = transform.input_shape(self._timed_shape)
        self._expected_shape((1 if self._convention.one_clip else rows, *rest))  # now, so that it is not timed
        named = self.module.named_parameters() if self.module is not None else ()
        self.parameters = {name: each for name, each in named if each.requires_grad and each.numel()}
        self.targets = Targets(case, device) if transform.has_target else None
        self.returned_lengths: list[Any] = []  # by the last call
        self.set_lengths(case.signals.lengths or ())

    def set_lengths(self, lengths: tuple[int, ...]) -> None:
        """Of the rows of the timed shape. In a probe of another shape, every row is full."""
        self.lengths = lengths
        if lengths:
            self.given_lengths = torch.tensor(lengths, device=self._device)

    @contextlib.contextmanager
    def replaced_by(self, function: Callable[..., Any]) -> Iterator[None]:
        own, self.function = self.function, function
        try:
            yield
        finally:
            self.function = own

    def lengths_for(self, shape: Sequence[int]) -> tuple[int, ...]:
        return self.lengths if tuple(shape) == self._timed_shape else ()

    def call(self, x: Tensor) -> Tensor:
        arguments = [x, self.targets.tensor(x.shape)] if self.targets else [x]
        if self.lengths:
            self.returned_lengths = []
            is_ragged = self.lengths_for(x.shape)
            arguments.append(self.given_lengths if is_ragged else x.new_full(x.shape[:1], x.shape[1], dtype=torch.long))
        if not self._convention.one_clip:
            return self._once(*arguments)
        rows = [self._once(*row) for row in zip(*(argument.split(1) for argument in arguments))]
        return torch.cat(rows) if isinstance(rows[0], Tensor) else rows[0]

    def _once(self, x: Tensor, *others: Tensor) -> Any:
        convention, arguments = self._convention, [x, *others]
        if convention.channel_axis:
            arguments = [each[:, None] if each.ndim > 1 else each for each in arguments]
        if convention.arrays == "numpy":
            y = _from_numpy(self._chosen(self.function(*(each.numpy() for each in arguments))), x.real.dtype)
        else:
            y = self._chosen(self.function(*arguments))
        if not isinstance(y, Tensor):
            return y
        shape = self._expected_shape(tuple(x.shape))
        if y.ndim > len(shape) or convention.one_clip or self._is_scalar:
            y = _without_extra_axes(y, shape)
        return y.mT if convention.layout == "frames_bands" and y.ndim > 1 else y

    def _expected_shape(self, input_shape: Shape) -> Shape:
        """In its own layout."""
        if input_shape not in self._shapes:
            shape = self._transform.output_shape(input_shape)
            frames_first = self._convention.layout == "frames_bands"
            self._shapes[input_shape] = (*shape[:-2], *shape[:-3:-1]) if frames_first else shape
        return self._shapes[input_shape]

    def _chosen(self, result: Any) -> Any:
        select = self._convention.select
        if self.lengths and select in (None, 0) and isinstance(result, tuple | list) and len(result) == 2:
            self.returned_lengths.append(result[1])
            return result[0]
        if select is None:
            return result
        try:
            if isinstance(result, Tensor | np.ndarray):  # indexing would pick a row
                raise TypeError
            return getattr(result, select) if select in getattr(result, "_fields", ()) else result[select]  # type: ignore[arg-type]
        except (TypeError, LookupError):
            raise Malformed(f"the output is a {type(result).__name__}, with no element {select!r} to select") from None


def _from_numpy(array: Any, dtype: torch.dtype) -> Any:
    """NumPy widens at any float64 constant, so a wider result is rounded to the case's precision."""
    if isinstance(array, list) and all(isinstance(row, np.ndarray) for row in array):
        array = np.stack(array)
    if isinstance(array, float | np.floating):
        array = np.array(array)
    if not isinstance(array, np.ndarray):
        return array
    y = torch.from_numpy(array if min(array.strides, default=0) >= 0 else array.copy())
    return y.to(_NARROWER.get(y.dtype, y.dtype)) if dtype == torch.float32 else y


def _without_extra_axes(y: Tensor, shape: tuple[int, ...]) -> Tensor:
    fits = [size for size in y.shape if size != 1] == [size for size in shape if size != 1]
    return y.reshape(shape) if fits else y
