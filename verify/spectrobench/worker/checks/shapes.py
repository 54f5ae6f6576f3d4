"""Is it right at other shapes than the timed one: where tiles end and plans change, at other ranks, on a huge clip?"""

import functools
from collections.abc import Iterator

import numpy as np

from spectrobench.errors import Unsupported, describe, is_out_of_memory
from spectrobench.results import Check
from spectrobench.transforms.transform import Transform
from spectrobench.worker.checks.probes import Findings, refusable_probe
from spectrobench.worker.checks.trial import Trial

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
BYTES_PER_FRAMED_SAMPLE = 64  # in the implementation and the oracle together


def shapes(trial: Trial) -> Findings:
    transform = trial.transform
    three_frames = transform.shortest(3)
    is_cheap = transform.footprint(three_frames + 100 * transform.hop).inner <= 105 * CHEAP_FRAME
    if trial.has("batches"):
        yield from _batches(trial, BATCHES + FURTHER_BATCHES if is_cheap else BATCHES, three_frames)
    for label, samples in _lengths(transform, FRAME_COUNTS + FURTHER_FRAME_COUNTS if is_cheap else FRAME_COUNTS):
        yield from _shape_probe(
            trial, label, trial.compare_on("shapes", label, trial.noise_input("shapes", (1, samples)))
        )
    for samples in transform.lengths_with(MANY_FRAMES)[:1]:
        label = f"{MANY_FRAMES:,} frames"
        yield from _shape_probe(trial, label, _many_frames(trial, label, samples))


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


def _lengths(transform: Transform, frame_counts: tuple[int, ...]) -> Iterator[tuple[str, int]]:
    """Yield the label and length of the shortest clips, and then of those with each count of frames."""
    shortest = transform.shortest()
    for samples in sorted({shortest, shortest + 1, max(shortest, transform.n_fft - 1), max(shortest, transform.n_fft)}):
        yield f"a clip of {samples:,} samples", samples
    for count in frame_counts:
        for samples in transform.lengths_with(count):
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
    label = f"a clip of {HUGE_CLIP:,} samples"
    needed = BYTES_PER_FRAMED_SAMPLE * trial.transform.footprint(HUGE_CLIP).inner
    if needed > trial.case.memory_limit / 2:
        raise Unsupported(f"{label} would take about {needed / 1e9:.0f} GB, over half of the memory limit")
    findings = trial.compare_on("huge_clip", label, trial.noise_input("huge", (1, HUGE_CLIP)))
    try:
        yield from _shape_probe(trial, label, findings)
    except Exception as error:
        if is_out_of_memory(error):
            raise Unsupported(f"{label} does not fit the device: {describe(error)}") from None
        raise
