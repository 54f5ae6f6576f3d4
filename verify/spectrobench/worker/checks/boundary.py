"""Explaining a failed chunking: the smallest one that fails too, and what happened to its frames."""

import functools
from dataclasses import replace

import numpy as np

from spectrobench.errors import BadReference
from spectrobench.results import Check
from spectrobench.results.boundary import Boundary
from spectrobench.worker.checks.chunked_clip import CHECK, Attempt, ChunkedClip
from spectrobench.worker.checks.feeding import Feeding, with_feeding
from spectrobench.worker.checks.shrinking import Sizes, shrunk
from spectrobench.worker.checks.trial import Trial

# Work is counted in the framed samples that the oracle goes through, so that it does not depend on the machine.
WORK_OF_A_CALL = 2_000  # feeding one chunk takes about as long as this many
WORK_OF_A_COMPILED_CALL = 500_000  # is counted instead, where each new length is compiled
WORK_OF_AN_ATTEMPT = 100_000  # for building a stream and judging its frames
MOST_WORK = 20_000_000  # for shrinking one failure, and again for finding its shift. It is about half a second
LEAST_MATCH = 1e-6  # relative. Frames that agree as well as this are the same frame, even in float64


def failure_at_boundary(trial: Trial, x: np.ndarray, sizes: Sizes, label: str = "the timed chunks") -> Check:
    """Feed x to a new stream in chunks of these sizes. If that fails, say where, as `explained` does."""
    clip = ChunkedClip(trial, x)
    return explained(clip, clip.attempt(tuple(sizes), label), label)


def explained(clip: ChunkedClip, attempt: Attempt, label: str) -> Check:
    """Return the attempt's result. A failure is replaced by that of the smallest chunking, with its cause."""
    if attempt.result.passed is not False:
        return attempt.result
    smallest = _smallest(clip, attempt, label)
    with np.errstate(all="ignore"):
        boundary = _what_happened(clip, smallest)
    probe = f"{smallest.result.probe}; at its smallest, {boundary.chunking}"
    result = replace(smallest.result, probe=probe, cause=boundary.cause, boundary=boundary)
    return with_feeding(result, Feeding(clip.audio[:, : sum(smallest.sizes)], smallest.sizes))


def _smallest(clip: ChunkedClip, failed: Attempt, label: str) -> Attempt:
    """Shrink a failure as far as the work allows. An exception must stay one, and so must wrong frames."""
    failures = {failed.sizes: failed}
    work = 0
    work_of_a_call = WORK_OF_A_CALL if clip.trial.has("many_lengths") else WORK_OF_A_COMPILED_CALL

    @functools.cache
    def fails(sizes: Sizes) -> bool:
        nonlocal work
        if work > MOST_WORK or not clip.can_ask(sizes):
            return False
        framed_samples = len(clip.audio) * clip.trial.transform.footprint(sum(sizes)).inner
        work += WORK_OF_AN_ATTEMPT + work_of_a_call * len(sizes) + framed_samples
        attempt = clip.attempt(sizes, label)
        if attempt.result.passed is False and (attempt.frames is None) == (failed.frames is None):
            failures[sizes] = attempt
        return sizes in failures

    return failures[shrunk(failed.sizes, fails)]


def _what_happened(clip: ChunkedClip, attempt: Attempt) -> Boundary:
    sizes = attempt.sizes
    if attempt.frames is None:
        returned = len(attempt.counts)
        return Boundary(sizes, "raised", chunk=returned if returned < len(sizes) else None)

    found, right = _found_and_right(clip, attempt)
    tolerance = _tolerance(clip, right)
    wrong = _wrong_frames(found, right, tolerance)
    missing = len(right) - len(found)
    first = int(wrong[0]) if len(wrong) else min(len(found), len(right))
    chunk = int(np.searchsorted(np.cumsum(attempt.counts), first, side="right"))
    uncut = (sum(sizes),)
    is_right_uncut = len(sizes) > 1 and clip.can_ask(uncut) and clip.attempt(uncut, "the uncut clip").result.passed
    boundary = Boundary(
        sizes,
        "carried" if is_right_uncut else "wrong",
        chunk=chunk if chunk < len(sizes) else None,
        frame=first,
        count=int(wrong[-1]) - first + 1 if len(wrong) else 0,
        cut=_cut_before(clip, sizes, first) if is_right_uncut else None,
        found_frames=len(found),
        expected_frames=len(right),
        has_flush=attempt.has_flush,
    )

    if first < len(found):  # is it the right answer for another frame?
        distances = np.linalg.norm(right - found[first], axis=1)
        same = int(distances.argmin())
        if distances[same] <= tolerance and same > first and missing > 0:
            return replace(boundary, event="lost", count=same - first)
        if distances[same] <= tolerance and same < first and missing < 0:
            return replace(boundary, event="repeated", frame=same, count=first - same)
    why_no_stream = clip.trial.transform.why_no_stream
    if why_no_stream and len(wrong) and not missing and boundary.chunk is not None:
        return replace(boundary, event="early", why_no_stream=why_no_stream)
    if shift := _shift(clip, sizes):
        return replace(boundary, event="shifted", shift=shift)
    if not len(wrong):
        return replace(boundary, event="lost" if missing > 0 else "extra", count=abs(missing))
    return boundary


def _found_and_right(clip: ChunkedClip, attempt: Attempt) -> tuple[np.ndarray, np.ndarray]:
    """Return the frames that were found and the right ones, each as (frames, the values of all rows)."""
    assert attempt.frames is not None
    return _time_first(attempt.frames), _time_first(clip.expected(sum(attempt.sizes)).stacked("value"))


def _time_first(y: np.ndarray) -> np.ndarray:
    columns = y.reshape(np.prod(y.shape[:-1]), y.shape[-1]).T
    return columns.astype(np.result_type(y, np.float64))


def _tolerance(clip: ChunkedClip, right: np.ndarray) -> float:
    """Return the distance within which two frames count as the same. It bears on the cause, and never on a verdict."""
    limit = clip.trial.limits.against_oracle(CHECK, "value", np.zeros(2))[1]
    return float(max(limit, LEAST_MATCH) * np.linalg.norm(right) / np.sqrt(len(right)))


def _wrong_frames(found: np.ndarray, right: np.ndarray, tolerance: float) -> np.ndarray:
    """List the wrong ones among the frames that both have. If the counts agree, at least one is listed."""
    both = min(len(found), len(right))
    distances = np.nan_to_num(np.linalg.norm(found[:both] - right[:both], axis=1), nan=np.inf)
    if len(found) == len(right):
        tolerance = min(tolerance, distances.max() / 2)
    return np.flatnonzero(distances >= tolerance)


def _cut_before(clip: ChunkedClip, sizes: Sizes, frame: int) -> int | None:
    """Return the last cut before the frame's last sample, or else the first cut. Return None if that is not known."""
    cuts = np.cumsum(sizes[:-1])
    last_samples = clip.trial.transform.last_samples(sum(sizes))
    if last_samples is None:
        return int(cuts[0]) if len(cuts) == 1 else None
    last_sample = last_samples[min(frame, len(last_samples) - 1)]
    return int(cuts[cuts <= last_sample].max(initial=cuts[0]))


def _shift(clip: ChunkedClip, sizes: Sizes) -> int:
    """Return by how many samples the frames after the last cut start too late, or 0 if they are not shifted.

    The clip is lengthened, so that it holds a frame which reads neither a cut nor the padding. That frame is
    looked for among the oracle's frames of the audio without its first 0, 1, 2 and so on samples.
    """
    trial, hop = clip.trial, clip.hop
    margin = clip.frame_length + 4 * hop
    longer = (*sizes[:-1], sizes[-1] + 2 * margin) if len(sizes) > 1 else (*sizes, 2 * margin)
    samples = sum(longer)
    if not trial.transform.output.is_framed or hop * trial.transform.footprint(samples).inner > MOST_WORK:
        return 0
    clip = ChunkedClip(trial, trial.noise_input("shift", (len(clip.audio), samples)))
    frames = clip.attempt(longer, "a longer clip").frames if clip.can_ask(longer) else None
    if frames is None or frames.shape[-1] <= margin // hop:
        return 0
    index = frames.shape[-1] - 1 - margin // hop
    frame = _time_first(frames[:1])[index]
    matches = []
    try:
        for offset in range(hop):
            right = _time_first(trial.expected(clip.audio[:1, offset:]).stacked("value"))
            distances = np.linalg.norm(right - frame, axis=1)
            same = int(distances.argmin())
            if distances[same] <= _tolerance(clip, right):
                matches.append((distances[same], offset + (same - index) * hop))
    except BadReference:
        return 0
    shift = min(matches)[1] if matches else 0
    return shift if shift % hop else 0  # whole hops are frames that were lost or repeated
