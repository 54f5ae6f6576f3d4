"""The part of `chunking` that is about a stream's state: whose memory it keeps, what it shares, and how it ages."""

import bisect
import gc
import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from spectrobench.results import Check
from spectrobench.results.check import probe_id_for
from spectrobench.worker import heap
from spectrobench.worker.checks.blame import stops_the_case
from spectrobench.worker.checks.chunked_clip import in_chunks_of
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.feeding import Feeding, feed, pieces, stream_subject_of, with_feeding
from spectrobench.worker.checks.levels import INTEGER_SCALE
from spectrobench.worker.checks.many_calls import BOOKKEEPING, HELD
from spectrobench.worker.checks.probes import Findings, named, refusable_probe, required_probe
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.stream_subject import MOST_CALLS, Stream, StreamSubject

CHECK = "chunking"
MOST_SAMPLES = 2**16  # of a clip for the short probes, unless three chunks are more
MOST_CHUNKS = 500  # of such a clip, at any other size than the timed one

LONG = "a long stream"
MEMORY = "the memory of a long stream"
LONG_STREAM = 2**20  # samples, which is over a minute at 16 kHz
LONG_STREAM_BUDGET = 2**23  # framed samples. With a tiny hop the stream would have more, and a shorter one is used
LONG_STREAM_CHUNK = 1000  # samples, at most, which makes over a thousand calls
READINGS = 64  # of the memory in use, over one long stream

KEEPS_THE_CHUNK = "the stream keeps a view of its chunk. Copy the samples that it carries to the next call"
CHANGES_THE_CHUNK = "the chunk belongs to the caller. Work on a copy"
REUSES_ITS_OUTPUT = "the stream returns memory that it uses again. Return new frames from each call"
SHARES_STATE = "streams share state. Look for an attribute of the class, a global, or a default argument"
INCOMPLETE_RESET = "`reset()` leaves some state behind, since a new stream is right on the same chunks"
GROWS = "it keeps something of each chunk or frame. Drop what no later frame needs, in any native object too"

Probe = Callable[[Feeding], Check]


def stream_state(trial: Trial) -> Findings:
    """Each probe changes one thing about a feeding that the stream gets right, so that a failure has one cause."""
    for result in _Prober(trial, stream_subject_of(trial)).all_probes():
        yield replace(result, name=CHECK)


class _Prober:
    def __init__(self, trial: Trial, subject: StreamSubject) -> None:
        self.trial = trial
        self.subject = subject
        self.transform = trial.transform
        self.rows = trial.probe_shape(1 if subject.convention.one_clip else len(trial.short.x))[0]
        self._last_expected: tuple[np.ndarray, Expected] | None = None

    def all_probes(self) -> Findings:
        failed: set[str] = set()
        for size in self._sizes():
            feeding = self._noise_in_chunks(size)
            undisturbed = self._smallest("equal chunks", self._compare, feeding)
            if undisturbed.kind == "refusal":  # the probes of other chunkings report it
                continue
            yield undisturbed
            if undisturbed.passed is False:
                return
            for label, probe, disturbed, cause in self._disturbances(feeding):
                if label not in failed:  # more of it would only show the same fault again
                    result = self._smallest(label, probe, disturbed, cause)
                    if result.passed is False:
                        failed.add(label)
                    yield result
        yield from self._long()

    # Which feedings are tried.

    def _sizes(self) -> list[int]:
        """A stream may take another path for a chunk that completes no frame, and for one that holds whole frames."""
        timed = self.trial.case.chunk
        if self.trial.lacks("other_chunks") or self.trial.lacks("many_lengths"):
            return [timed]
        hop, n_fft = self.transform.hop, self.transform.n_fft
        others = max(1, hop // 2 - 1, n_fft // 16), (n_fft // hop + 2) * hop
        return list(dict.fromkeys([timed, *(size for size in others if self._samples(size) <= MOST_CHUNKS * size)]))

    def _samples(self, size: int) -> int:
        """Return a length in whole chunks, for which more calls return frames than a pool of outputs has buffers."""
        if self.trial.lacks("other_shapes"):
            return self.trial.case.samples
        for_a_pool = self.transform.shortest() + (HELD + 1) * max(size, self.transform.hop)
        samples = max(min(for_a_pool, MOST_SAMPLES), self.transform.shortest(4), 3 * size)
        lengths = [(math.ceil(samples / size) + more) * size for more in range(4)]
        last_samples = self.transform.last_samples(2 * lengths[-1])
        if last_samples is None:
            return lengths[0]
        # Take the one that leaves the most frames to `flush`.
        return max(lengths, key=lambda n: self.transform.output_shape((1, n))[-1] - int((last_samples < n).sum()))

    def _noise_in_chunks(self, size: int) -> Feeding:
        samples = self._samples(size)
        return Feeding(self.trial.noise_input("stream state", (self.rows, samples)), in_chunks_of(size, samples))

    def _disturbances(self, feeding: Feeding) -> Iterator[tuple[str, Probe, Feeding, str]]:
        """Yield each probe's label, what it asks, its feeding, and the cause that a failure shows."""
        other = 10 * self.trial.noise_input("other stream", feeding.x.shape)
        yield "the chunk", self._chunks_are_unchanged, feeding, CHANGES_THE_CHUNK
        yield "an overwritten buffer", self._compare, replace(feeding, overwrites=True), KEEPS_THE_CHUNK
        yield "frames that are kept", self._frames_are_unchanged, replace(feeding, keeps_frames=True), REUSES_ITS_OUTPUT
        yield "two streams", self._compare, replace(feeding, other=other), SHARES_STATE
        if feeding.sizes[0] == self.trial.case.chunk and self.subject.open(self.rows).can_reset:
            for audio, is_flushed in self._before_reset(feeding.x.shape):
                after_reset = replace(feeding, before_reset=audio, flushed_before_reset=is_flushed)
                yield "after reset", self._compare, after_reset, INCOMPLETE_RESET

    def _before_reset(self, shape: tuple[int, ...]) -> list[tuple[np.ndarray, bool]]:
        """Return the audio that a stream gets before it is reset, and whether it is flushed. The least comes first."""
        transform = self.transform
        noise = self.trial.noise_input("before reset", shape)
        within_a_frame = self._beginning(noise, max(1, transform.n_fft // 4))
        some_frames = self._beginning(noise, transform.shortest(3) + transform.hop // 2)
        whole_clip = some_frames if self.trial.has("other_shapes") else noise
        loud = noise if self.trial.case.mode.smallest else INTEGER_SCALE / 4 * noise
        return [
            (noise[:, :0], False),
            (within_a_frame, False),
            (some_frames, False),
            (whole_clip, True),
            (loud, False),
            (loud, True),
        ]

    @torch.no_grad()
    def _beginning(self, x: np.ndarray, samples: int) -> np.ndarray:
        """Return this many samples of x, or whole timed chunks if the stream refuses the shorter one at their end."""
        subject, chunk = self.subject, self.trial.case.chunk
        audio = x[:, : subject.usable_length(samples)]
        stream = subject.open(len(x))
        try:
            for piece in pieces(subject, audio, in_chunks_of(chunk, audio.shape[1])):
                stream.feed(subject.chunk_of(piece))
        except Exception as error:
            if stops_the_case(error):
                raise
            return x[:, : math.ceil(samples / chunk) * chunk]
        return audio

    def _long(self) -> Findings:
        if reason := self.trial.lacks("other_shapes"):
            yield named(LONG, Check.not_run(LONG, reason))
            return
        hop, timed = self.transform.hop, self.trial.case.chunk
        whole_hops = max(1, LONG_STREAM_CHUNK // hop) * hop
        sizes = (whole_hops, timed) if self.trial.has("other_chunks") else (timed,)
        for size in sizes:
            feeding = self._long_feeding(size)
            result = self._smallest(LONG, self._compare, feeding)
            if result.kind != "refusal":
                break
        yield result
        if result.passed is not False and not self.transform.why_no_stream:
            growth = required_probe(MEMORY, self._growth(feeding))
            yield from (with_feeding(result, feeding) for result in growth)

    def _long_feeding(self, size: int) -> Feeding:
        hop = self.transform.hop
        affordable = LONG_STREAM_BUDGET * hop // max(hop, self.transform.n_fft)
        calls = min(MOST_CALLS, math.ceil(min(LONG_STREAM, affordable) / size))
        calls = max(calls, math.ceil(self.transform.shortest() / size), 4)
        return Feeding(self.trial.noise_input("long stream", (1, calls * size)), (size,) * calls)

    def _smallest(self, label: str, probe: Probe, feeding: Feeding, cause: str = "") -> Check:
        """Run a probe. If it fails, return its failure on the fewest chunks that bisection finds.

        Only an undisturbed feeding, whose failure has no known cause, may be refused for the size of its chunks.
        """

        def on_first(count: int) -> Check:
            shorter = _first_chunks(feeding, count)
            findings = _lazily(probe, shorter)
            if feeding.sizes[0] == self.trial.case.chunk or cause:
                (result,) = required_probe(_described(shorter), findings)
            else:
                (result,) = refusable_probe(_described(shorter), findings, self.subject, "other_chunks")
            return with_feeding(replace(result, probe_id=probe_id_for(label)), shorter)

        count = len(feeding.sizes)
        result = on_first(count)
        if result.passed is not False:
            return result
        if self.trial.has("other_shapes"):
            counts = range(math.ceil(self.transform.shortest() / feeding.sizes[0]), count)
            index = bisect.bisect_left(counts, True, key=lambda count: on_first(count).passed is False)
            smaller = on_first(counts[index]) if index < len(counts) else result
            result = smaller if smaller.passed is False else result
        return replace(result, cause=cause) if cause else result

    # What is asked of one feeding.

    def _compare(self, feeding: Feeding) -> Check:
        subject, rows = self.subject, len(feeding.x)
        expected = self._expected(feeding.x)
        stream = subject.open(rows)
        y = subject.in_sequence([subject.frames_in(delivery, rows) for delivery in feed(subject, stream, feeding)])
        right = self.transform.output_shape(feeding.x.shape)[-1]
        if y.shape[-1] != right:
            probe = f"{y.shape[-1]:,} frames where {right:,} is right, on {_described(feeding)}"
            return Check("fail", probe=probe, kind="malformed")
        found = self.trial.workload.read_output(y, feeding.x)
        (result,) = self.trial.compare(CHECK, {"value": found}, expected, _described(feeding))
        return result

    def _expected(self, x: np.ndarray) -> Expected:
        """Most probes feed the same audio as the one before."""
        if self._last_expected is None or not np.array_equal(self._last_expected[0], x):
            self._last_expected = x, self.trial.expected(x)
        return self._last_expected[1]

    def _chunks_are_unchanged(self, feeding: Feeding) -> Check:
        stream = self.subject.open(len(feeding.x))
        for number, audio in enumerate(pieces(self.subject, feeding.x, feeding.sizes), 1):
            given = audio.clone()
            stream.feed(self.subject.chunk_of(given))
            if not torch.equal(given, audio):
                probe = f"call {number} changed the chunk that it was given, on {_described(feeding)}"
                return Check("fail", probe=probe, kind="side_effect")
        return Check("pass")

    def _frames_are_unchanged(self, feeding: Feeding) -> Check:
        subject, rows = self.subject, len(feeding.x)
        stream = subject.open(rows, as_returned=True)
        kept = [(delivery, subject.frames_in(delivery, rows)) for delivery in feed(subject, stream, feeding)]
        if stream.can_reset:
            stream.reset()
        for number, (delivery, copy) in enumerate(kept, 1):
            now = subject.frames_in(delivery, rows)
            if now.shape != copy.shape or not now.isclose(copy, rtol=0, atol=0, equal_nan=True).all():
                call = f"call {number}" if number < len(kept) else "`flush()`"
                probe = f"the frames from {call} were overwritten later, on {_described(feeding)}"
                return Check("fail", probe=probe, kind="side_effect")
        return Check("pass")

    def _growth(self, feeding: Feeding) -> Findings:
        """Compare the most memory in use in the stream's first quarter with the most in the rest.

        If that has grown, the stream runs as long again and must stop growing, as a bounded history or cache does.
        """
        if heap.bytes_in_use() is None:
            yield Check.not_run(MEMORY, "only glibc says how much memory is in use")
            return
        gc.collect()  # or the garbage of earlier checks would be freed meanwhile, and hide as much growth
        stream = self.subject.open(1)
        chunks = pieces(self.subject, feeding.x, feeding.sizes)
        quarter = len(chunks) // 4
        calls_between_readings = max(1, len(chunks) // READINGS)
        at_first = self._most_memory(stream, chunks[:quarter], calls_between_readings)
        at_last = later = self._most_memory(stream, chunks[quarter:], calls_between_readings)
        if later - at_first > BOOKKEEPING:
            self._most_memory(stream, chunks, calls_between_readings)
            gc.collect()
            at_last = self._memory()

        if at_last - later <= max(BOOKKEEPING, (later - at_first) / 4):
            yield Check("pass", probe=MEMORY)
        elif self.transform.reference and self.subject.frames_in(stream.flush(), 1).shape[-1] > len(chunks):
            yield Check.not_run(MEMORY, "it holds its frames until the end, which the reference may require")
        else:
            samples = (2 * len(chunks) - quarter) * feeding.sizes[0]
            probe = f"memory grew by {(at_last - at_first) // 1024:,} KB over {samples:,} samples of {LONG}"
            yield Check("fail", probe=probe, cause=GROWS, kind="side_effect")

    @torch.no_grad()
    def _most_memory(self, stream: Stream, chunks: list[Tensor], calls_between_readings: int) -> int:
        most = 0
        for number, audio in enumerate(chunks, 1):
            stream.feed(self.subject.chunk_of(audio.clone()))
            if number % calls_between_readings == 0 or number == len(chunks):
                gc.collect(1)  # a full collection can take longer than the whole stream
                most = max(most, self._memory())
        return most

    def _memory(self) -> int:
        """Count the heap, which holds a native library's memory too, and any memory on the device."""
        device = self.subject.device
        on_the_device = 0 if device.is_host else device.bytes_allocated() + self.subject.bytes_held()
        return (heap.bytes_in_use() or 0) + on_the_device


def _lazily(probe: Probe, feeding: Feeding) -> Findings:
    with torch.no_grad():
        result = probe(feeding)
    yield result


def _first_chunks(feeding: Feeding, count: int) -> Feeding:
    sizes = feeding.sizes[:count]
    other = None if feeding.other is None else feeding.other[:, : sum(sizes)]
    return replace(feeding, x=feeding.x[:, : sum(sizes)], sizes=sizes, other=other)


def _described(feeding: Feeding) -> str:
    count = len(feeding.sizes)
    chunks = f"{count:,} chunk{'s' if count > 1 else ''} of {feeding.sizes[0]:,} samples"
    if feeding.overwrites:
        return f"{chunks} in one buffer, which the caller overwrites after each call"
    if feeding.keeps_frames:
        return f"{chunks}, whose frames the caller keeps"
    if feeding.other is not None:
        return f"{chunks}, interleaved with those of a second stream"
    if feeding.before_reset is None:
        return chunks
    before = feeding.before_reset
    loud = "loud " if np.abs(before).max(initial=0) > INTEGER_SCALE / 100 else ""
    history = f"{before.shape[1]:,} {loud}samples" + (", `flush()`" if feeding.flushed_before_reset else "")
    return f"{chunks} after {history} and `reset()`" if before.size else f"{chunks} after `reset()` on a new stream"
