"""The base class of every kind of implementation."""

import contextlib
import functools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from spectrobench.errors import Malformed
from spectrobench.stages import Log, Reach, Stage
from spectrobench.suite.case import Case
from spectrobench.suite.kinds import ARRAYS
from spectrobench.transforms.transform import Shape, Transform
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.devices import Device
from spectrobench.worker.subjects.process_state import watched
from spectrobench.worker.subjects.targets import Targets

Function = Callable[..., Tensor]
Change = Callable[[Any], Callable[..., Any]]  # does something to a module, and returns what to call in its place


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
        self.convention = case.implementation.convention  # `build` may refine it, as a model with fixed shapes does
        self.call_keywords = case.call_keywords
        self.added_stages = () if case.implementation.takes_log else case.definition.added
        self.remarks: list[str] = []  # what every report should say, such as that `threads` could not be bound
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
        self._output_shape((1 if self.convention.one_clip else rows, *rest))
        self.targets = Targets(case, device.torch) if transform.has_target else None
        self.returned_lengths: list[Any] = []  # what the last call returned beside its output, for a ragged batch
        self.set_lengths(case.signals.lengths or ())

    # What a kind of implementation defines.

    result_type = "a tensor"  # what a message calls the result that it should give
    # A version of `function` that finds garbage in newly allocated memory, if the kind can arrange that.
    on_dirty_memory: Callable[..., Any] | None = None

    @classmethod
    def load(cls, case: Case) -> None:
        """Import the implementation and its runtime, but build nothing yet."""
        factory.find(case.implementation.source)

    @classmethod  # noqa: B027
    def set_flags(cls, case: Case) -> None:
        """Set what the case decides for the whole of this kind's runtime. This is also called before `load`."""

    def build(self) -> Callable[..., Any]:
        """Return the implementation's own callable, which is kept as `function`."""
        return self.call_factory()

    def call_factory(self) -> Any:
        """Make one more instance of the implementation."""
        return factory.build(self.case, self.device.torch)

    def to_array(self, tensor: Tensor) -> Any:
        """Return a tensor's values as the implementation takes them, on the case's device."""
        return tensor

    def as_array(self, result: Any) -> Any:
        """Read the `selected` part of a result as one of the runtime's arrays, or return None if it is none."""
        return result if isinstance(result, Tensor) else None

    def to_tensor(self, result: Any) -> Any:
        """Convert one of the runtime's arrays. Anything else is returned as it is."""
        return result

    def wait(self, arrays: Sequence[Any]) -> None:  # noqa: B027
        """Wait until these arrays, or lists of them, have been computed. torch's work is waited for by its device."""

    def added_step(self, stage: Stage, x: Any) -> Any:
        """Apply a stage that the implementation leaves to spectrobench to one of the runtime's arrays."""
        if self.case.mode.autocasts:  # an offset of 1e-8 is zero in float16
            x = x.float()
        return added_log(stage, x, torch)

    @abstractmethod
    def invoke(self, arguments: list[Tensor]) -> Any:
        """Call `function` once on these tensors, and return the `selected` part of its result as a tensor.

        A result that cannot be made a tensor is returned as it is, so that a check can say what it is.
        """

    def in_mode(self, function: Function) -> Function:
        """Return a function that makes the calls of this one in the case's mode."""
        return function

    def steps(self) -> dict[str, Function]:
        """Return the steps that make up the transform. Each goes by the name of the last stage that it computes."""
        last_own_stage = "whole"
        if self.transform.chains:
            last_own_stage = self.transform.every_stage[-1 - len(self.added_stages)].word()
        added = {stage.word(): functools.partial(self.added_step, stage) for stage in self.added_stages}
        return {last_own_stage: self.call, **added}

    def gradients(self, y: Any, leaves: list[Tensor], g: Any, create_graph: bool, retain: bool) -> Sequence[Any]:
        """Backpropagate g from one output or a list of them. A leaf that no gradient reaches gets None."""
        return torch.autograd.grad(y, leaves, g, retain or create_graph, create_graph, allow_unused=True)

    def wrong_gradient_rule(self, is_gradient_right: Callable[[], bool]) -> str | None:
        """Name a handwritten derivative without which the gradient is right, if the runtime can leave one out."""
        return None

    def raising_on_non_finite(self) -> contextlib.AbstractContextManager[object] | None:
        """Return a block in which the runtime raises `FloatingPointError` where it makes a NaN, if it has one."""
        return None

    def bytes_held(self) -> int:
        """Count the memory of the runtime's live arrays, if neither torch nor Python's `tracemalloc` sees it."""
        return 0

    def usable_length(self, samples: int) -> int:
        """Round the length of a probe's clip up to one that the implementation takes."""
        return samples

    def module_changed(self, change: Change) -> contextlib.AbstractContextManager[None]:
        """Within the block, call what the change makes of the implementation's module."""
        return self.replaced_by(change(self.module))

    def compiling_quickly(self) -> contextlib.AbstractContextManager[None]:
        """Within the block, spend little time on what the implementation compiles by itself. It will not be timed."""
        return contextlib.nullcontext()

    def lacks(self, feature: str) -> str | None:
        """Say why the subject does not have a feature, or return None if it has it.

        This is the one place that checks ask. The reason may lie in the kind, the suite, the device or the mode.
        """
        if feature in self.case.implementation.lacks:
            return self.case.implementation.lacks[feature]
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
        return self.joined([self.invoke(arguments) for arguments in self.arguments_for(x)], x)

    def arguments_for(self, x: Tensor) -> list[list[Tensor]]:
        """Return the arguments of each call that this input takes: one call, or with `one_clip` one for each row."""
        arguments = [x, self.targets.tensor(x.shape)] if self.targets else [x]
        if self.lengths:
            self.returned_lengths = []
            if self.lengths_for(x.shape):
                arguments.append(self.given_lengths)
            else:
                arguments.append(x.new_full(x.shape[:1], x.shape[1], dtype=torch.long))
        if self.convention.channel_axis:
            axis = -1 if self.convention.channel_axis == "last" else 1
            arguments = [each.unsqueeze(axis) if each.ndim > 1 else each for each in arguments]
        if not self.convention.one_clip:
            return [arguments]
        is_flat = self.convention.one_clip == "flat"
        rows = [each.unbind() if is_flat else each.split(1) for each in arguments]
        return [list(row) for row in zip(*rows)]

    def joined(self, outputs: list[Any], x: Tensor) -> Any:
        """Make one output, with bands before frames, of what the calls for x returned."""
        if not self.convention.one_clip:
            return self._in_our_layout(outputs[0], tuple(x.shape))
        rows = [self._in_our_layout(y, (1, *x.shape[1:])) for y in outputs]
        return torch.cat(rows) if isinstance(rows[0], Tensor) else rows[0]

    def upstream_gradients_for(self, g: Tensor) -> Sequence[Tensor]:
        """Split an upstream gradient into that of each call, in the implementation's own layout."""
        if self.convention.layout == "frames_bands":
            g = g.mT
        return g.split(1) if self.convention.one_clip else [g]

    def selected(self, result: Any) -> Any:
        """Pick the output from what the implementation returned, as the suite's `select` says."""
        select = self.convention.select
        if self.lengths and select in (None, 0) and isinstance(result, tuple | list) and len(result) == 2:
            self.returned_lengths.append(result[1])
            return result[0]
        if select is None:
            return result
        if not hasattr(result, "__array__"):  # indexing an array would pick a row
            if select in getattr(result, "_fields", ()):
                return getattr(result, str(select))
            try:
                return result[select]
            except (TypeError, LookupError):
                pass
        raise Malformed(f"the output is a {type(result).__name__}, with no element {select!r} to select")

    def how_to_read(self, result: Any) -> str:
        """Say what a result should have been, and which key of the suite would read it."""
        wanted = f"not {self.result_type}"
        if isinstance(result, tuple | list | Mapping):
            return f"{wanted}. Name its element under `select`"
        if hasattr(result, "__array_namespace__"):
            library = result.__array_namespace__().__name__.partition(".")[0]
            if library in ARRAYS:
                return f"{wanted}. If it takes such arrays too, declare `arrays: {library}`"
        return wanted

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

    def _in_our_layout(self, y: Any, input_shape: Shape) -> Any:
        if not isinstance(y, Tensor):
            return y
        convention = self.convention
        shape = self._output_shape(input_shape)
        if y.ndim > len(shape) or convention.one_clip or self._is_scalar:
            y = without_extra_axes(y, shape)
        if convention.one_clip and y.ndim == len(shape) - 1:  # its shape is wrong, and a check will say how
            y = y[None]
        return y.mT if convention.layout == "frames_bands" and y.ndim > 1 else y

    def _output_shape(self, input_shape: Shape) -> Shape:
        """Return the shape that the output should have, in the implementation's own layout."""
        if input_shape not in self._output_shapes:
            shape = self.transform.output_shape(input_shape)
            if self.convention.layout == "frames_bands":
                shape = (*shape[:-2], *shape[:-3:-1])
            self._output_shapes[input_shape] = shape
        return self._output_shapes[input_shape]

    def _why_only_batches(self) -> str | None:
        """Say why an input of another rank than (batch, samples) means nothing to the subject, if that is so."""
        reasons = {
            "it is called with one clip at a time": self.convention.one_clip,
            "it is called with an axis for the channel": self.convention.channel_axis,
            "a ragged batch has one length a row": self.case.ragged,
            "its peak spans one batch": self.case.has_coupled_clips,
            "a loss is taken over one batch": self.transform.has_target,
            "the reference's result spans one batch": self.transform.reach == Reach.BATCH,
        }
        return next((reason for reason, holds in reasons.items() if holds), None)


def without_extra_axes(y: Tensor, shape: Shape) -> Tensor:
    """Reshape y if it differs from the shape only by axes of size 1."""
    fits = [size for size in y.shape if size != 1] == [size for size in shape if size != 1]
    return y.reshape(shape) if fits else y


def added_log(stage: Stage, x: Any, library: Any) -> Any:
    """Apply the stage that a transform adds after the implementation, with torch, NumPy or JAX. It is always a log.

    It is not taken from `builtin`. The fork server imports this file, and would so fix the built-in implementation at
    one version for every commit.
    """
    assert isinstance(stage, Log)
    if stage.offset:
        x = x + stage.offset
    y = library.log(library.clip(x, stage.floor, None) if stage.floor else x)
    return y if stage.base == math.e else y / math.log(stage.base)
