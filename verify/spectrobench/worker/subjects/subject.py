"""The base class of every kind of implementation."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import Malformed
from spectrobench.stages import Reach
from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Shape, Transform
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.devices import Device
from spectrobench.worker.subjects.process_state import watched

KEPT_TARGETS = 4  # the targets of this many recent shapes are kept, besides that of the timed shape


class Subject(ABC):
    """One built implementation, as a function from a torch tensor to a torch tensor.

    This class applies the calling convention that the suite declares, and passes a loss its target and a ragged batch
    its lengths. A kind of implementation is a subclass that overrides `invoke`, and the other methods of the first
    group where its runtime differs.
    """

    def __init__(self, case: Case, transform: Transform, device: Device) -> None:
        self.case = case
        self.transform = transform
        self.device = device
        self._convention = case.implementation.convention
        self._timed_shape = case.signals.shape
        self._is_scalar = not transform.output.axes

        self.changed_by_building: set[str] = set()  # the names of process-wide state
        with watched(self.changed_by_building):
            self.function = self.build()
        self.module = self.function if isinstance(self.function, torch.nn.Module) else None
        named = self.module.named_parameters() if self.module is not None else ()
        self.parameters = {name: each for name, each in named if each.requires_grad and each.numel()}

        # What the timed call needs is made now, so that neither a timer nor a compiler sees it made.
        self._output_shapes: dict[Shape, Shape] = {}
        rows, *rest = transform.input_shape(self._timed_shape)
        self._output_shape((1 if self._convention.one_clip else rows, *rest))
        self.targets = Targets(case, device.torch) if transform.has_target else None
        self.returned_lengths: list[Any] = []  # what the last call returned beside its output, for a ragged batch
        self.set_lengths(case.signals.lengths or ())

    # What a kind of implementation defines.

    @classmethod
    def load(cls, source: str) -> None:
        """Import the implementation and its runtime, but build nothing yet."""
        factory.find(source)

    def build(self) -> Callable[..., Any]:
        """Return the implementation's own callable, which is kept as `function`."""
        return factory.build(self.case, self.device.torch)

    @abstractmethod
    def invoke(self, arguments: list[Tensor]) -> Any:
        """Call `function` once on these tensors, and return the `selected` part of its result as a tensor.

        A result that cannot be made a tensor is returned as it is, so that a check can say what it is.
        """

    def gradients(self, y: Any, leaves: list[Tensor], g: Any, create_graph: bool, retain: bool) -> Sequence[Any]:
        """Backpropagate g from one output or a list of them. A leaf that no gradient reaches gets None."""
        return torch.autograd.grad(y, leaves, g, retain or create_graph, create_graph, allow_unused=True)

    def lacks(self, feature: str) -> str | None:
        """Say why the subject does not have a feature, or return None if it has it.

        This is the one place that checks ask. The reason may lie in the kind, the suite, the device or the mode.
        """
        kind = self.case.implementation.kind
        if feature in kind.lacks:
            return kind.lacks[feature]
        if not self.case.supports(feature):
            return f"the implementation declares {feature} unsupported"
        if feature == "float64" and not self.device.has_float64:
            return f"torch has no float64 on {self.case.device}"
        if feature == "ranks":
            return self.lacks("other_shapes") or self._why_only_batches() or self.case.mode.lacks.get(feature)
        return self.case.mode.lacks.get(feature)

    # What all kinds share.

    def call(self, x: Tensor) -> Tensor:
        """Map (..., samples) to (..., bands, frames), whatever the implementation's own convention is."""
        arguments = [x, self.targets.tensor(x.shape)] if self.targets else [x]
        if self.lengths:
            self.returned_lengths = []
            if self.lengths_for(x.shape):
                arguments.append(self.given_lengths)
            else:
                arguments.append(x.new_full(x.shape[:1], x.shape[1], dtype=torch.long))
        if not self._convention.one_clip:
            return self._call_once(*arguments)
        rows = [self._call_once(*row) for row in zip(*(argument.split(1) for argument in arguments))]
        return torch.cat(rows) if isinstance(rows[0], Tensor) else rows[0]

    def selected(self, result: Any) -> Any:
        """Pick the output from what the implementation returned, as the suite's `select` says."""
        select = self._convention.select
        if self.lengths and select in (None, 0) and isinstance(result, tuple | list) and len(result) == 2:
            self.returned_lengths.append(result[1])
            return result[0]
        if select is None:
            return result
        if not isinstance(result, Tensor | np.ndarray):  # indexing one of these would pick a row
            if select in getattr(result, "_fields", ()):
                return getattr(result, str(select))
            try:
                return result[select]
            except (TypeError, LookupError):
                pass
        raise Malformed(f"the output is a {type(result).__name__}, with no element {select!r} to select")

    def set_lengths(self, lengths: tuple[int, ...]) -> None:
        """Set the length of each row of a ragged batch of the timed shape."""
        self.lengths = lengths
        if lengths:
            self.given_lengths = torch.tensor(lengths, device=self.device.torch)

    def lengths_for(self, shape: Sequence[int]) -> tuple[int, ...]:
        """Return the lengths of a batch of this shape. There are none off the timed shape, where every row is full."""
        return self.lengths if tuple(shape) == self._timed_shape else ()

    @contextlib.contextmanager
    def replaced_by(self, function: Callable[..., Any]) -> Iterator[None]:
        """Within the block, call this function in place of the implementation's own."""
        own = self.function
        self.function = function
        try:
            yield
        finally:
            self.function = own

    def _call_once(self, x: Tensor, *others: Tensor) -> Any:
        convention = self._convention
        arguments = [x, *others]
        if convention.channel_axis:
            arguments = [each[:, None] if each.ndim > 1 else each for each in arguments]
        y = self.invoke(arguments)
        if not isinstance(y, Tensor):
            return y
        shape = self._output_shape(tuple(x.shape))
        if y.ndim > len(shape) or convention.one_clip or self._is_scalar:
            y = _without_extra_axes(y, shape)
        return y.mT if convention.layout == "frames_bands" and y.ndim > 1 else y

    def _output_shape(self, input_shape: Shape) -> Shape:
        """Return the shape that the output should have, in the implementation's own layout."""
        if input_shape not in self._output_shapes:
            shape = self.transform.output_shape(input_shape)
            if self._convention.layout == "frames_bands":
                shape = (*shape[:-2], *shape[:-3:-1])
            self._output_shapes[input_shape] = shape
        return self._output_shapes[input_shape]

    def _why_only_batches(self) -> str | None:
        """Say why an input of another rank than (batch, samples) means nothing to the subject, if that is so."""
        reasons = {
            "it is called with one clip at a time": self._convention.one_clip,
            "it is called with (batch, 1, samples)": self._convention.channel_axis,
            "a ragged batch has one length a row": self.case.ragged,
            "its peak spans one batch": self.case.has_coupled_clips,
            "a loss is taken over one batch": self.transform.has_target,
            "the reference's result spans one batch": self.transform.reach == Reach.BATCH,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)


def _without_extra_axes(y: Tensor, shape: Shape) -> Tensor:
    """Reshape y if it differs from the shape only by axes of size 1."""
    fits = [size for size in y.shape if size != 1] == [size for size in shape if size != 1]
    return y.reshape(shape) if fits else y


class Targets:
    """The second argument of a loss: noise of the input's shape, unless a probe gives its own.

    The implementation gets a tensor. The oracle gets a separate array, which no call can change.
    """

    def __init__(self, case: Case, device: torch.device) -> None:
        self._transform = case.transform
        self._signals = case.signals
        self._device = device
        self._by_shape: dict[Shape, tuple[np.ndarray, Tensor]] = {}
        self.tensor(self._signals.shape)

    def array(self, shape: Sequence[int]) -> np.ndarray:
        return self._pair(tuple(shape))[0]

    def tensor(self, shape: Sequence[int]) -> Tensor:
        return self._pair(tuple(shape))[1]

    @contextlib.contextmanager
    def given(self, array: np.ndarray, tensor: Tensor) -> Iterator[None]:
        """Within the block, use this target for inputs of its shape."""
        usual = self._pair(array.shape)
        self._by_shape[array.shape] = array, tensor
        try:
            yield
        finally:
            self._by_shape[array.shape] = usual

    def _pair(self, shape: Shape) -> tuple[np.ndarray, Tensor]:
        if shape not in self._by_shape:
            for old in list(self._by_shape)[1:-KEPT_TARGETS]:
                del self._by_shape[old]
            array = self._transform.target(self._signals, shape)
            with torch.inference_mode(False):
                self._by_shape[shape] = array, torch.tensor(array, device=self._device)
        return self._by_shape[shape]
