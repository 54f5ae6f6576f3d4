"""Is it right where tiles end and plans change?"""

import functools
from collections.abc import Iterator

import numpy as np

from spectrobench.results import Check
from spectrobench.transforms.transform import Transform
from spectrobench.worker.checks.refusals import refusable_probe
from spectrobench.worker.checks.trial import Answers, Trial

# Tile sizes, and one past them. The second of each pair of lists is tried where frames are cheap.
BATCHES = (9, 33), (8, 16, 17, 32, 64, 65)
FRAME_COUNTS = (32, 33, 64, 65, 128), (16, 17, 129, 256, 257)
CHEAP_FRAME = 600  # samples
THOUSANDS = 2100  # frames
# Samples in a frame up to which that many are tried both ways, and forward only. They bound this check's cost.
BOTH_WAYS, FORWARD_ONLY = 1100, 2200
DISTINCT_ROWS = 7  # a batch goes round these, which spares the oracle. No tile is a multiple of it


def shapes(trial: Trial) -> Answers:
    trial = trial.probed
    transform, few = trial.transform, trial.transform.shortest(3)
    lists = 2 if transform.footprint(few + 100 * transform.hop).inner <= 105 * CHEAP_FRAME else 1
    yield from _batches(trial, sum(BATCHES[:lists], ()), few)
    for label, samples in _lengths(transform, sum(FRAME_COUNTS[:lists], ())):
        yield from _one_clip(trial, label, samples)
    for samples in transform.lengths_with(THOUSANDS)[:1]:
        yield from _refusable(trial, label := f"{THOUSANDS:,} frames", _thousands(trial, label, samples))


def _refusable(trial: Trial, label: str, answers: Answers) -> Answers:
    return refusable_probe(label, answers, trial.case, "other_shapes")


def _thousands(trial: Trial, label: str, samples: int) -> Answers:
    frame = trial.transform.footprint(samples).inner / THOUSANDS
    if frame > FORWARD_ONLY:
        yield Check("unsupported", probe=label, detail="left to `huge_clip` at this size")
        return
    x = trial.noise("shapes", (1, samples))
    if frame > BOTH_WAYS:
        yield from trial.compare("shapes", {"value": trial.infer(x)}, trial.expected(x), label)
    else:
        yield from trial.both_ways("shapes", label, x)


def _one_clip(trial: Trial, label: str, samples: int) -> Answers:
    return _refusable(trial, label, trial.both_ways("shapes", label, trial.noise("shapes", (1, samples))))


def _batches(trial: Trial, sizes: tuple[int, ...], samples: int) -> Answers:
    x = trial.noise("rows", (DISTINCT_ROWS, samples))
    g = trial.upstream_gradient(x.shape)
    distinct = functools.cache(lambda: trial.expected(x, g))

    def batch(size: int, label: str) -> Answers:
        rows = np.arange(size) % DISTINCT_ROWS
        if trial.transform.takes_whole_batches:
            yield from trial.both_ways("shapes", label, x[rows])
        else:
            yield from trial.against("shapes", label, distinct().repeated(size), x[rows], g[rows])

    for size in sizes:
        yield from _refusable(trial, label := f"a batch of {size}", batch(size, label))


def _lengths(transform: Transform, frame_counts: tuple[int, ...]) -> Iterator[tuple[str, int]]:
    shortest = transform.shortest()
    for samples in sorted({shortest, shortest + 1, max(shortest, transform.n_fft - 1), max(shortest, transform.n_fft)}):
        yield f"a clip of {samples:,} samples", samples
    for count in frame_counts:
        yield from ((f"{count} frames", samples) for samples in transform.lengths_with(count))
