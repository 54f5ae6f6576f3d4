"""An implementation that is a stream: each call takes the next chunk, and returns the frames that it completes."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from spectrobench.errors import Malformed
from spectrobench.worker.subjects.array_subject import ArraySubject
from spectrobench.worker.subjects.subject import Change, Function, Subject, without_extra_axes

# With `one_clip` each row has a stream of its own, and each of these lists has one element for each row.
Chunk = list[Any]  # the audio for one call, in the implementation's own arrays
Delivery = list[Any]  # what one call returned, not yet copied or converted

MOST_CALLS = 4096  # for the clip of one probe


class Stream:
    """One new stream for a batch of clips. It converts nothing, so that a timer can use it as the checks do."""

    def __init__(self, subject: Subject, objects: list[Any], as_returned: bool) -> None:
        self._subject = subject
        self._objects = objects
        self._as_returned = as_returned
        self.can_flush = callable(getattr(objects[0], "flush", None))
        self.can_reset = callable(getattr(objects[0], "reset", None))
        # All that can be settled beforehand is settled here, since `feed` and `flush` are timed.
        keywords = subject.call_keywords
        self._calls = [self._wrapped(functools.partial(each, **keywords) if keywords else each) for each in objects]
        self._flushes = [self._wrapped(each.flush) if self.can_flush else lambda: None for each in objects]

    def feed(self, chunk: Chunk) -> Delivery:
        if len(chunk) == 1:
            return [self._calls[0](chunk[0])]
        return [call(audio) for call, audio in zip(self._calls, chunk)]

    def flush(self) -> Delivery:
        """Return the frames that are left at the end of the clip. A stream without `flush` has none."""
        return [flush() for flush in self._flushes]

    def reset(self) -> None:
        for each in self._objects:
            each.reset()

    def _wrapped(self, method: Callable[..., Any]) -> Callable[..., Any]:
        """Return a function that calls the method in the case's mode, and gives the features of its result.

        Any stage that the implementation leaves to spectrobench is applied. The result of another runtime than torch is
        read as an array, since a lazy one does its work only then.
        """
        subject = self._subject
        call = subject.in_mode(method)
        selects = subject.convention.select is not None
        stages = () if self._as_returned else subject.added_stages
        reads = bool(stages) or (isinstance(subject, ArraySubject) and not self._as_returned)

        def features(*chunk: Any) -> Any:
            result = call(*chunk)
            if selects and not _is_nothing(result):
                result = subject.selected(result)
            y = subject.as_array(result) if reads and result is not None else None
            if y is None:
                return result
            for stage in stages:
                y = subject.added_step(stage, y)
            return y

        return features if selects or reads else call


class StreamSubject(Subject):
    """A stream, as a function of a whole clip. Each call feeds the clip to a new stream, in chunks of the timed size.

    It wraps the subject of the stream's own kind, which knows how to build one and to convert its arrays.
    """

    def __init__(self, of_its_kind: Subject) -> None:
        self._own = of_its_kind
        super().__init__(of_its_kind.case, of_its_kind.transform, of_its_kind.device)
        self.module = of_its_kind.module
        self.changed_by_building = of_its_kind.changed_by_building
        self.remarks = of_its_kind.remarks
        self.result_type = of_its_kind.result_type
        self.wait = of_its_kind.wait  # type: ignore[method-assign]
        self.bytes_held = of_its_kind.bytes_held  # type: ignore[method-assign]
        self._frame_shape = self.transform.output_shape(self.case.signals.shape)[1:-1]
        self._draws_weights = self.module is not None and bool(list(self.module.parameters()))
        self._change: Change | None = None

    # As a function of a whole clip.

    def build(self) -> Callable[..., Any]:
        return self.whole_clip

    def invoke(self, arguments: list[Tensor]) -> Any:
        return self.function(*arguments)

    def arguments_for(self, x: Tensor) -> list[list[Tensor]]:
        return [[x]]  # the calling convention applies to each chunk

    def call(self, x: Tensor) -> Tensor:
        return self.invoke([x])

    def steps(self) -> dict[str, Function]:
        return {"whole": self.call}  # a `Stream` applies the added stages to each delivery

    def lacks(self, feature: str) -> str | None:
        if feature == "joint_rows" and self.convention.one_clip:
            return "each row has a stream of its own"
        return self._own.lacks(feature)

    def compiling_quickly(self) -> contextlib.AbstractContextManager[None]:
        return self._own.compiling_quickly()

    def raising_on_non_finite(self) -> contextlib.AbstractContextManager[object] | None:
        return self._own.raising_on_non_finite()

    def usable_length(self, samples: int) -> int:
        chunk = self.case.chunk
        return math.ceil(samples / chunk) * chunk if self.lacks("other_chunks") else samples

    @contextlib.contextmanager
    def module_changed(self, change: Change) -> Iterator[None]:
        self._change = change
        try:
            yield
        finally:
            self._change = None

    def whole_clip(self, x: Tensor, sizes: Sequence[int] = ()) -> Tensor:
        """Feed x to a new stream in chunks of these sizes, or else of the timed size, and return all of its frames.

        With `one_clip` the rows run one after another, so that only `chunking` finds what streams do to each other.
        """
        outputs = []
        for rows in x.split(1 if self.convention.one_clip else len(x)):
            stream = self.open(len(rows))
            chunks = self._chunks(rows, list(sizes) or self._chunk_for(x), has_own_memory=_is_plain(x))
            parts = [self.frames_in(stream.feed(chunk), len(rows)) for chunk in chunks]
            outputs.append(self.in_sequence([*parts, self.frames_in(stream.flush(), len(rows))]))
        return outputs[0] if len(outputs) == 1 else _rows_together(outputs)

    # Chunk by chunk.

    def open(self, rows: int, as_returned: bool = False) -> Stream:
        """Make a new stream. With `as_returned` it delivers the very objects that it returned, without added stages."""
        with self._building():
            objects = [self._own.call_factory() for _ in range(rows if self.convention.one_clip else 1)]
            if self._change:
                objects = [self._change(each) for each in objects]
        return Stream(self._own, objects, as_returned)

    def chunk_of(self, audio: Tensor) -> Chunk:
        """Convert audio of (rows, samples). The result shares its memory, unless the runtime's arrays are immutable."""
        return [self._own.to_array(argument) for (argument,) in self._own.arguments_for(audio)]

    def timed_chunks(self, x: Tensor) -> list[Chunk]:
        """Cut a clip into chunks of the timed size. Each has memory of its own, unless the clip is itself a view."""
        return list(self._chunks(x, self.case.chunk, has_own_memory=_is_plain(x)))

    def frames_in(self, delivery: Delivery, rows: int) -> Tensor:
        """Copy what one call returned into a tensor of (rows, bands, frames), which may have no frames."""
        return _rows_together([self._frames_of_one(result, rows // len(delivery)) for result in delivery])

    def in_sequence(self, parts: Sequence[Tensor]) -> Tensor:
        """Join the results of `frames_in` along time."""
        return torch.cat([part for part in parts if part.shape[-1]] or [parts[0]], -1)

    def _chunk_for(self, x: Tensor) -> int:
        """Return the timed size, or a multiple of it if that is tiny and x is another clip than the timed one."""
        chunk, samples = self.case.chunk, x.shape[-1]
        if samples == self.case.samples or self.lacks("other_chunks"):
            return chunk
        return chunk * math.ceil(samples / chunk / MOST_CALLS)

    def _chunks(self, x: Tensor, sizes: int | list[int], has_own_memory: bool) -> Iterator[Chunk]:
        for piece in x.split(sizes, -1):
            yield self.chunk_of(piece.clone(memory_format=torch.contiguous_format) if has_own_memory else piece)

    @contextlib.contextmanager
    def _building(self) -> Iterator[None]:
        """Build as the first instance was built, whatever a check has set, and undo what building is allowed to change.

        A new stream is made inside each call of a check, but that check asks about calling and not about building.
        """
        dtype, threads, strictness = (
            torch.get_default_dtype(),
            torch.get_num_threads(),
            torch.get_deterministic_debug_mode(),
        )
        torch.set_default_dtype(getattr(torch, self.case.dtype))
        try:
            with torch.inference_mode(False), torch.random.fork_rng(devices=[], enabled=self._draws_weights):
                yield
        finally:
            torch.set_default_dtype(dtype)
            if torch.get_num_threads() != threads:  # setting it restarts the pool
                torch.set_num_threads(threads)
            torch.set_deterministic_debug_mode(strictness)

    def _frames_of_one(self, result: Any, rows: int) -> Tensor:
        """Read one stream's result. None, an empty list and an empty array of any shape all mean no frames."""
        is_nothing = _is_nothing(result)
        array = None if is_nothing else self._own.as_array(result)
        if is_nothing or (array is not None and 0 in array.shape):
            dtype = getattr(torch, self.case.dtype)
            return torch.empty((rows, *self._frame_shape, 0), dtype=dtype, device=self.device.torch)
        if array is None:
            raise Malformed(f"the output for a chunk is a {type(result).__name__}, {self._how_to_read_frames(result)}")

        y = self._own.to_tensor(array)
        count = y.numel() // (rows * math.prod(self._frame_shape))
        is_frames_first = self.convention.layout == "frames_bands"
        shape = (rows, count, *self._frame_shape) if is_frames_first else (rows, *self._frame_shape, count)
        if y.shape != shape:
            y = without_extra_axes(y, shape)
        if y.shape != shape:
            sizes = ["frames", *self._frame_shape] if is_frames_first else [*self._frame_shape, "frames"]
            wanted = ", ".join(map(str, sizes if self.convention.one_clip == "flat" else [rows, *sizes]))
            raise Malformed(f"the output for a chunk has shape {tuple(y.shape)}, expected ({wanted})")
        return y.mT if is_frames_first else y

    def _how_to_read_frames(self, result: Any) -> str:
        if isinstance(result, list):
            return f"not {self.result_type}. Stack its frames, or name its element under `select`"
        return self.how_to_read(result)


def _is_nothing(result: Any) -> bool:
    return result is None or (isinstance(result, list | tuple) and not result)


def _is_plain(x: Tensor) -> bool:
    return x.is_contiguous() and not x.storage_offset()


def _rows_together(parts: list[Tensor]) -> Tensor:
    counts = [part.shape[-1] for part in parts]
    if len(set(counts)) > 1:
        raise Malformed(f"for chunks of one size, the streams of the rows returned {counts} frames")
    return torch.cat(parts)
