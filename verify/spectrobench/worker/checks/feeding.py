"""One way to feed a stream, as data. A failure keeps its own, so that `explain` can write a script that repeats it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import Malformed
from spectrobench.results import Check
from spectrobench.worker.checks.chunked_clip import in_chunks_of
from spectrobench.worker.checks.failure_data import CheckWithData
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.stream_subject import Delivery, Stream, StreamSubject


@dataclass(frozen=True)
class Feeding:
    """A new stream gets `x` in chunks of these sizes, and is then flushed. Audio has the shape (rows, samples)."""

    x: np.ndarray
    sizes: tuple[int, ...]  # they add up to the length of x
    overwrites: bool = False  # all chunks lie in one buffer, which the caller overwrites after each call
    keeps_frames: bool = False  # the caller does not copy what it is given, and reads it all at the end
    other: np.ndarray | None = None  # a second stream gets a chunk of this, of the same size, after each call
    before_reset: np.ndarray | None = None  # the stream first gets this in timed chunks, and is then reset
    flushed_before_reset: bool = False

    def of_row(self, row: int) -> "Feeding":
        other, before = (None if each is None else each[row : row + 1] for each in (self.other, self.before_reset))
        return replace(self, x=self.x[row : row + 1], other=other, before_reset=before)


@dataclass(frozen=True)
class CheckWithFeeding(CheckWithData):
    feeding: Feeding | None = None


def with_feeding(result: Check, feeding: Feeding) -> Check:
    """Attach the feeding to a result if it is a failure. Its arrays or its exception stay with it."""
    return replace(CheckWithFeeding(**vars(result)), feeding=feeding) if result.passed is False else result


def stream_subject_of(trial: Trial) -> StreamSubject:
    assert isinstance(trial.subject, StreamSubject)
    return trial.subject


def pieces(subject: StreamSubject, x: np.ndarray, sizes: Sequence[int]) -> list[Tensor]:
    """Copy audio to the device, and cut it into chunks of these sizes."""
    if not sizes:
        return []
    whole = torch.tensor(np.ascontiguousarray(x), device=subject.device.torch)
    return [piece.contiguous() for piece in whole.split(list(sizes), -1)]


def feed(subject: StreamSubject, stream: Stream, feeding: Feeding) -> Iterator[Delivery]:
    """Yield what each call returns, and then what `flush` does."""
    if feeding.before_reset is not None:
        sizes = in_chunks_of(subject.case.chunk, feeding.before_reset.shape[-1])
        for audio in pieces(subject, feeding.before_reset, sizes):
            stream.feed(subject.chunk_of(audio))
        if feeding.flushed_before_reset:
            stream.flush()
        stream.reset()

    chunks = pieces(subject, feeding.x, feeding.sizes)
    others = [] if feeding.other is None else pieces(subject, feeding.other, feeding.sizes)
    second = subject.open(len(feeding.x)) if others else None
    buffer = chunks[0].new_empty(max(chunk.numel() for chunk in chunks))
    for index, audio in enumerate(chunks):
        given = buffer[: audio.numel()].view(audio.shape).copy_(audio) if feeding.overwrites else audio.clone()
        yield stream.feed(subject.chunk_of(given))
        if second:
            second.feed(subject.chunk_of(others[index]))
    buffer.zero_()
    yield stream.flush()


@torch.no_grad()
def deliveries(subject: StreamSubject, feeding: Feeding) -> list[np.ndarray]:
    """Feed a new stream. Return the frames of each call, and last those of `flush`, as (rows, bands, frames)."""
    rows = len(feeding.x)
    if subject.convention.one_clip and rows > 1:  # one after another, as `StreamSubject.whole_clip` runs them
        by_row = [deliveries(subject, feeding.of_row(row)) for row in range(rows)]
        if any(len({frames.shape for frames in of_one_call}) > 1 for of_one_call in zip(*by_row)):
            raise Malformed("for chunks of one size, the streams of the rows returned different numbers of frames")
        return [np.concatenate(of_one_call) for of_one_call in zip(*by_row)]
    returned = feed(subject, subject.open(rows), feeding)
    if feeding.keeps_frames:  # make every call before any frames are copied
        returned = iter(list(returned))
    copies = [subject.frames_in(each, rows) for each in returned]
    return [each.to("cpu", torch.promote_types(each.dtype, torch.float32)).resolve_conj().numpy() for each in copies]
