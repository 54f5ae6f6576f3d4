"""Is it right at other shapes than the timed one: where tiles end and plans change, at other ranks, on a huge clip?"""

import contextlib
import functools
from collections.abc import Iterator

import numpy as np

from spectrobench.errors import Unsupported, describe, is_out_of_memory
from spectrobench.results import Check
from spectrobench.worker.checks.probes import Findings, refusable_probe
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.stream_subject import StreamSubject

# Tile sizes, and one past them. The further ones are tried only where frames are cheap.
BATCHES = (9, 33)
FURTHER_BATCHES = (8, 16, 17, 32, 64, 65)
FRAME_COUNTS = (32, 33, 64, 65, 128)
FURTHER_FRAME_COUNTS = (16, 17, 129, 256, 257)
CHEAP_FRAME = 600  # samples
MANY_FRAMES = 2100
# These bound the cost of that many frames: the largest frame that gets a backward too, and the largest that is tried.
LARGEST_WITH_BACKWARD = 1100
LARGEST_FRAME = 2200
DISTINCT_ROWS = 7  # a batch repeats these, which spares the oracle. No tile is a multiple of it

# By rank, the sizes of the leading axes. They are distinct, so that swapped axes cannot go unnoticed.
LEADING_SIZES = {1: [2, 3], 2: [2, 3, 5], 3: [2, 3], 4: [1, 2, 3]}

HUGE_CLIP = 2**24 + 2**16 + 1  # past 2^24, float32 can no longer count the samples
# A stream gets the huge clip in large chunks. Odd ones follow past 2^24, since float32 holds larger even numbers.
LARGE_CHUNK, ODD_CHUNK = 2**14, 4097
BYTES_PER_FRAMED_SAMPLE = 64  # in the implementation and the oracle together


def shapes(trial: Trial) -> Findings:
    transform = trial.transform
    usable = trial.subject.usable_length
    three_frames = transform.shortest(3)
    is_cheap = transform.footprint(three_frames + 100 * transform.hop).inner <= 105 * CHEAP_FRAME
    if trial.has("batches") and trial.has("joint_rows"):
        yield from _batches(trial, BATCHES + FURTHER_BATCHES if is_cheap else BATCHES, usable(three_frames))
    for label, samples in _lengths(trial, FRAME_COUNTS + FURTHER_FRAME_COUNTS if is_cheap else FRAME_COUNTS):
        yield from _shape_probe(
            trial, label, trial.compare_on("shapes", label, trial.noise_input("shapes", (1, samples)))
        )
    for samples in transform.lengths_with(MANY_FRAMES)[:1]:
        label = f"{MANY_FRAMES:,} frames"
        yield from _shape_probe(trial, label, _many_frames(trial, label, usable(samples)))


def _shape_probe(trial: Trial, label: str, findings: Findings) -> Findings:
    return refusable_probe(label, findings, trial.subject, "other_shapes")


def _batches(trial: Trial, sizes: tuple[int, ...], samples: int) -> Findings:
    x = trial.noise_input("rows", (DISTINCT_ROWS, samples))
    g = trial.upstream_gradient(x.shape)
    of_distinct_rows = functools.cache(lambda: trial.expected(x, g))

    def compare(size: int, label: str) -> Findings:
        rows = np.arange(size) % DISTINCT_ROWS
        if trial.transform.takes_whole_batches:
            yield from trial.compare_on("shapes", label, x[rows])
        else:
            yield from trial.compare_calls("shapes", label, of_distinct_rows().repeated(size), x[rows], g[rows])

    for size in sizes:
        label = f"a batch of {size}"
        yield from _shape_probe(trial, label, compare(size, label))


def _lengths(trial: Trial, frame_counts: tuple[int, ...]) -> Iterator[tuple[str, int]]:
    """Yield the label and length of the shortest clips, and then of those with each count of frames."""
    transform = trial.transform
    usable = trial.subject.usable_length
    shortest = transform.shortest()
    short = shortest, shortest + 1, max(shortest, transform.n_fft - 1), max(shortest, transform.n_fft)
    for samples in sorted(set(map(usable, short))):
        yield f"a clip of {samples:,} samples", samples
    for count in frame_counts:
        for samples in transform.lengths_with(count):
            if usable(samples) == samples:
                yield f"{count} frames", samples


def _many_frames(trial: Trial, label: str, samples: int) -> Findings:
    frame = trial.transform.footprint(samples).inner / MANY_FRAMES
    if frame > LARGEST_FRAME:
        yield Check.not_run(label, "left to `huge_clip` at this size")
        return
    x = trial.noise_input("shapes", (1, samples))
    if frame > LARGEST_WITH_BACKWARD:
        yield from trial.compare("shapes", {"value": trial.infer(x)}, trial.expected(x), label)
    else:
        yield from trial.compare_on("shapes", label, x)


def ranks(trial: Trial) -> Findings:
    rng = trial.signals.generator("ranks")
    samples = trial.probe_shape(1, at_least=1000)[1]
    for rank, sizes in LEADING_SIZES.items():
        leading = rng.permutation(sizes)[: rank - 1]
        x = trial.noise_input("rank", (*leading.tolist(), samples))
        yield from trial.probe("ranks", f"shape {x.shape}", x, feature="ranks")


def huge_clip(trial: Trial) -> Findings:
    samples = trial.subject.usable_length(HUGE_CLIP)
    label = f"a clip of {samples:,} samples"
    needed = BYTES_PER_FRAMED_SAMPLE * trial.transform.footprint(samples).inner
    if needed > trial.case.memory_limit / 2:
        raise Unsupported(f"{label} would take about {needed / 1e9:.0f} GB, over half of the memory limit")
    findings = trial.compare_on("huge_clip", label, trial.noise_input("huge", (1, samples)))
    try:
        with _in_large_chunks(trial):
            yield from _shape_probe(trial, label, findings)
    except Exception as error:
        if is_out_of_memory(error):
            raise Unsupported(f"{label} does not fit the device: {describe(error)}") from None
        raise


def _in_large_chunks(trial: Trial) -> contextlib.AbstractContextManager[None]:
    """Within the block, a stream that takes any chunk gets the huge clip in those that try its count of samples."""
    subject = trial.subject
    if not isinstance(subject, StreamSubject) or trial.lacks("other_chunks"):
        return contextlib.nullcontext()
    hop = trial.transform.hop
    large = max(1, LARGE_CHUNK // hop) * hop  # whole hops leave the same rest each time, so JAX compiles only once
    sizes = [large] * (2**24 // large)
    odd, rest = divmod(HUGE_CLIP - sum(sizes), ODD_CHUNK)
    sizes += [ODD_CHUNK] * odd + ([rest] if rest else [])
    return subject.replaced_by(functools.partial(subject.whole_clip, sizes=sizes))
