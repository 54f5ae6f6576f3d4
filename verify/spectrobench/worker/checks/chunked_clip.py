"""Feeding a clip to a new stream in chunks of given sizes, and comparing the frames with those of the whole clip."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np
import torch

from spectrobench.results import Check
from spectrobench.stages import Frame
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.probes import Findings, refusable_probe
from spectrobench.worker.checks.shrinking import Sizes
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.stream_subject import StreamSubject

CHECK = "chunking"
ASSUMED_FRAME = 400  # samples, for a transform that is not known to cut its audio into frames


def in_chunks_of(size: int, samples: int) -> Sizes:
    """Cut a clip into chunks of one size. The last is shorter if they do not fit."""
    count, rest = divmod(samples, size)
    return (size,) * count + ((rest,) if rest else ())


@dataclass
class Attempt:
    """What one new stream made of one chunking."""

    sizes: Sizes
    result: Check = field(init=False)
    counts: list[int] = field(default_factory=list)  # the frames from each call that returned; `flush` is the last
    frames: np.ndarray | None = None  # all of them, unless a call raised or gave something else
    has_flush: bool = True


class ChunkedClip:
    """Audio of (rows, samples). A chunking is applied to as much of its beginning as the sizes add up to."""

    def __init__(self, trial: Trial, audio: np.ndarray) -> None:
        assert isinstance(trial.subject, StreamSubject)
        self.trial = trial
        self.subject = trial.subject
        self.audio = audio
        self.expected = lru_cache(maxsize=4)(self._expected)  # by the clip's length

    @cached_property
    def frame_length(self) -> int:
        transform = self.trial.transform
        lengths = (stage.length for stage in transform.every_stage if isinstance(stage, Frame))
        return next(lengths, transform.n_fft or ASSUMED_FRAME)

    @cached_property
    def hop(self) -> int:
        """The transform's hop. That of a reference is estimated from the lengths that give two frame counts."""
        transform = self.trial.transform
        if transform.chains:
            return transform.hop
        few, many = transform.lengths_with(16), transform.lengths_with(144)
        return max(1, round((many[-1] - few[-1]) / 128)) if few and many else 1

    def is_timed_chunking(self, sizes: Sizes) -> bool:
        """Whether all chunks have the timed size. The last may be shorter only if that of the timed clip is too."""
        case = self.trial.case
        may_end_short = case.samples % case.chunk != 0
        return sizes == in_chunks_of(case.chunk, sum(sizes)) and (may_end_short or sizes[-1] == case.chunk)

    def can_ask(self, sizes: Sizes) -> bool:
        """Whether the oracle has an answer for a clip of this length, and the suite does not rule the chunks out."""
        trial, case = self.trial, self.trial.case
        samples = sum(sizes)
        if not trial.transform.shortest() <= samples <= self.audio.shape[-1]:
            return False
        if trial.lacks("other_shapes") and samples != case.samples:
            return False
        return trial.has("other_chunks") or self.is_timed_chunking(sizes)

    def attempt(self, sizes: Sizes, label: str) -> Attempt:
        """Run one probe. Only a deliberate exception is a refusal."""
        attempt = Attempt(sizes)
        feature = "other_shapes" if self.is_timed_chunking(sizes) else "other_chunks"
        (attempt.result,) = refusable_probe(label, self._compared(attempt, label), self.subject, feature)
        return attempt

    def _expected(self, samples: int) -> Expected:
        return self.trial.expected(self.audio[:, :samples])

    def _compared(self, attempt: Attempt, label: str) -> Findings:
        samples = sum(attempt.sizes)
        expected = self.expected(samples)
        y = self._streamed(attempt)
        found, wanted = y.shape[-1], expected.rows[0]["value"].shape[-1]
        if found == wanted:
            attempt.frames = self.trial.workload.read_output(y, self.audio[:, :samples])
            yield expected.compare(CHECK, "value", attempt.frames, f"value on {label}")
        else:
            attempt.frames = y.to("cpu", torch.complex128 if y.is_complex() else torch.float64).numpy(force=True)
            probe = f"the frame count is {found:,}, expected {wanted:,}, on {label}"
            yield Check("fail", probe=probe, kind="malformed", quantity="value")

    def _streamed(self, attempt: Attempt) -> torch.Tensor:
        """Give each chunk memory of its own, and copy each delivery at once, so that only the cuts are on trial."""
        subject, rows = self.subject, len(self.audio)
        x = self.trial.workload.tensor(self.audio[:, : sum(attempt.sizes)])
        parts = []
        with torch.no_grad():
            stream = subject.open(rows)
            attempt.has_flush = stream.can_flush
            for piece in x.split(list(attempt.sizes), -1):
                chunk = subject.chunk_of(piece.clone(memory_format=torch.contiguous_format))
                parts.append(subject.frames_in(stream.feed(chunk), rows))
                attempt.counts.append(parts[-1].shape[-1])
            parts.append(subject.frames_in(stream.flush(), rows))
            attempt.counts.append(parts[-1].shape[-1])
            return subject.in_sequence(parts)
