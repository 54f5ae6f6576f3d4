"""An implementation that is a stream: each call takes the next chunk, and returns the frames that it completes."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from spectrobench.errors import Malformed
from spectrobench.worker.subjects.subject import Function, Subject, without_extra_axes

# With `one_clip` each row has a stream of its own, and each of these lists has one element for each row.
Chunk = list[Any]  # the audio for one call, in the implementation's own arrays
Delivery = list[Any]  # what one call returned, not yet copied or converted


class Stream:
    """One new stream for a batch of clips. It converts nothing, so that a timer can use it as the checks do."""

    def __init__(self, subject: Subject, rows: int) -> None:
        self._subject = subject
        self._objects = [subject.call_factory() for _ in range(rows if subject.convention.one_clip else 1)]
        self._calls = [subject.in_mode(each) for each in self._objects]
        self.can_flush = callable(getattr(self._objects[0], "flush", None))
        self.can_reset = callable(getattr(self._objects[0], "reset", None))

    def feed(self, chunk: Chunk) -> Delivery:
        keywords = self._subject.call_keywords
        return [self._features(call(audio, **keywords)) for call, audio in zip(self._calls, chunk)]

    def flush(self) -> Delivery:
        """Return the frames that are left at the end of the clip. A stream without `flush` has none."""
        if not self.can_flush:
            return [None] * len(self._objects)
        return [self._features(self._subject.in_mode(each.flush)()) for each in self._objects]

    def reset(self) -> None:
        for each in self._objects:
            each.reset()

    def _features(self, result: Any) -> Any:
        """Select the features from a result, and apply any stage that the implementation leaves to spectrobench."""
        subject = self._subject
        if result is None:
            return None
        result = subject.selected(result)
        y = subject.as_array(result) if subject.added_stages else None
        if y is None:
            return result
        for stage in subject.added_stages:
            y = subject.added_step(stage, y)
        return y


class StreamSubject(Subject):
    """A stream, as a function of a whole clip. Each call feeds the clip to a new stream, in chunks of the timed size.

    It wraps the subject of the stream's own kind, which knows how to build one and to convert its arrays.
    """

    def __init__(self, of_its_kind: Subject) -> None:
        self._own = of_its_kind
        super().__init__(of_its_kind.case, of_its_kind.transform, of_its_kind.device)
        self.changed_by_building = of_its_kind.changed_by_building
        self.remarks = of_its_kind.remarks
        self.result_type = of_its_kind.result_type
        self.wait = of_its_kind.wait  # type: ignore[method-assign]
        self.bytes_held = of_its_kind.bytes_held  # type: ignore[method-assign]
        self._frame_shape = self.transform.output_shape(self.case.signals.shape)[1:-1]

    def build(self) -> Callable[..., Any]:
        return self._whole_clip

    def invoke(self, arguments: list[Tensor]) -> Any:
        return self.function(*arguments)

    def call(self, x: Tensor) -> Tensor:
        return self.invoke([x])

    def steps(self) -> dict[str, Function]:
        return {"whole": self.call}  # a `Stream` applies the added stages to each delivery

    def open(self, rows: int) -> Stream:
        return Stream(self._own, rows)

    def chunk_of(self, audio: Tensor) -> Chunk:
        """Convert audio of (rows, samples). The result shares its memory, where the runtime allows that."""
        return [self._own.to_array(argument) for (argument,) in self.arguments_for(audio)]

    def timed_chunks(self, x: Tensor) -> list[Chunk]:
        """Cut a clip into chunks of the timed size. Each has memory of its own, unless the clip is itself a view."""
        is_plain = x.is_contiguous() and not x.storage_offset()
        pieces = x.split(self.case.chunk, -1)
        return [
            self.chunk_of(each.clone(memory_format=torch.contiguous_format) if is_plain else each) for each in pieces
        ]

    def frames_in(self, delivery: Delivery, rows: int) -> Tensor:
        """Copy what one call returned into a tensor of (rows, bands, frames), which may have no frames."""
        parts = [self._frames_of_one(result, rows // len(delivery)) for result in delivery]
        counts = [part.shape[-1] for part in parts]
        if len(set(counts)) > 1:
            raise Malformed(f"for chunks of one size, the streams of the rows returned {counts} frames")
        return torch.cat(parts)

    def in_sequence(self, parts: Sequence[Tensor]) -> Tensor:
        """Join the results of `frames_in` along time."""
        return torch.cat([part for part in parts if part.shape[-1]] or [parts[0]], -1)

    def _whole_clip(self, x: Tensor) -> Tensor:
        stream = self.open(len(x))
        parts = [self.frames_in(stream.feed(chunk), len(x)) for chunk in self.timed_chunks(x)]
        return self.in_sequence([*parts, self.frames_in(stream.flush(), len(x))])

    def _frames_of_one(self, result: Any, rows: int) -> Tensor:
        """Read one stream's result. None, an empty list and an empty array of any shape all mean no frames."""
        array = None if result is None else self._own.as_array(result)
        is_empty_list = isinstance(result, list | tuple) and not result
        if result is None or is_empty_list or (array is not None and 0 in array.shape):
            dtype = getattr(torch, self.case.dtype)
            return torch.empty((rows, *self._frame_shape, 0), dtype=dtype, device=self.device.torch)
        if array is None:
            raise Malformed(f"the output for a chunk is a {type(result).__name__}, {self.how_to_read(result)}")

        y = self._own.to_tensor(array)
        count = y.numel() // (rows * math.prod(self._frame_shape))
        is_frames_first = self.convention.layout == "frames_bands"
        shape = (rows, count, *self._frame_shape) if is_frames_first else (rows, *self._frame_shape, count)
        y = without_extra_axes(y, shape)
        if y.shape != shape:
            sizes = ["frames", *self._frame_shape] if is_frames_first else [*self._frame_shape, "frames"]
            wanted = ", ".join(map(str, sizes if self.convention.one_clip == "flat" else [rows, *sizes]))
            raise Malformed(f"the output for a chunk has shape {tuple(y.shape)}, expected ({wanted})")
        return y.mT if is_frames_first else y
