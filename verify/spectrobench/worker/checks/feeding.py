"""How a stream was fed when it failed, so that `explain` can write a script that feeds it in the same way."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from spectrobench.results import Check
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


@dataclass(frozen=True)
class CheckWithFeeding(CheckWithData):
    feeding: Feeding | None = None


def with_feeding(result: Check, feeding: Feeding) -> Check:
    """Attach the feeding to a result if it is a failure. Its arrays or its exception stay with it."""
    return replace(CheckWithFeeding(**vars(result)), feeding=feeding) if result.passed is False else result


def timed_sizes(samples: int, chunk: int) -> tuple[int, ...]:
    """Return the sizes of the chunks in which a clip is timed. The last one may be shorter."""
    return tuple(min(chunk, samples - start) for start in range(0, samples, chunk))


def stream_subject_of(trial: Trial) -> StreamSubject:
    assert isinstance(trial.subject, StreamSubject)
    return trial.subject


@torch.no_grad()
def deliveries(subject: StreamSubject, feeding: Feeding) -> list[np.ndarray]:
    """Feed a new stream. Return the frames of each call, and last those of `flush`, as (rows, bands, frames)."""
    rows = len(feeding.x)
    buffer = torch.tensor(feeding.x[:, : max(feeding.sizes, default=0)], device=subject.device.torch)

    def feed(stream: Stream, audio: np.ndarray, is_in_the_buffer: bool = False) -> Delivery:
        chunk = torch.tensor(np.ascontiguousarray(audio), device=subject.device.torch)
        if is_in_the_buffer:
            chunk = buffer[:, : audio.shape[-1]].copy_(chunk)
        return stream.feed(subject.chunk_of(chunk))

    def read(delivery: Delivery) -> np.ndarray:
        frames = subject.frames_in(delivery, rows).cpu().resolve_conj()
        return frames.to(torch.promote_types(frames.dtype, torch.float32)).numpy()

    stream = subject.open(rows)
    if feeding.before_reset is not None:
        for start in range(0, feeding.before_reset.shape[-1], subject.case.chunk):
            feed(stream, feeding.before_reset[:, start : start + subject.case.chunk])
        if feeding.flushed_before_reset:
            stream.flush()
        stream.reset()
    second = None if feeding.other is None else subject.open(len(feeding.other))

    kept: list[Delivery] = []
    copied: list[np.ndarray] = []
    for end, size in zip(np.cumsum(feeding.sizes), feeding.sizes):
        delivery = feed(stream, feeding.x[:, end - size : end], feeding.overwrites)
        if feeding.keeps_frames:
            kept.append(delivery)
        else:
            copied.append(read(delivery))
        if feeding.overwrites:
            buffer.fill_(torch.nan)
        if second and feeding.other is not None:
            feed(second, feeding.other[:, end - size : end])
    kept.append(stream.flush())
    return copied + [read(delivery) for delivery in kept]
