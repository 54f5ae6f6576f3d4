"""One observation of a gate: a fresh process for each side, timed in interleaved blocks of calls."""

import contextlib
import math
import statistics
import time
from collections.abc import Collection, Sequence

from spectrobench.measure.intervals import PairRatio
from spectrobench.measure.turns import Running, Side, opened
from spectrobench.results.measurements import ON_DEVICE
from spectrobench.results.sampling_tasks import Reading
from spectrobench.verification.client import WorkerError

BLOCK_SECONDS = 0.001  # one call, mostly: the closer in time, the more alike the load on both sides
PASS_SECONDS = 0.12
WARM_UP_BLOCKS = 2  # left out of the mean, since TorchScript and others do work once, a few calls in
MIN_BLOCKS = WARM_UP_BLOCKS + 10  # so that even of slow calls, one in ten that is slower still is met
# A long pass looks for rarer slow calls. It ends after this many calls, or this many seconds.
LONG_CALLS, LONG_SECONDS = 100, 1.0


def run_pair(
    baseline: Side, candidate: Side, names: Sequence[str], index: int, long: Collection[str]
) -> dict[str, PairRatio] | None:
    """The ratio of each pass that both sides can measure, or None if either lost its verdict.

    The passes in `long` get more calls.
    """
    sides = [baseline, candidate] if index % 2 else [candidate, baseline]
    passes, ratios = list(dict.fromkeys(name.removesuffix(ON_DEVICE) for name in names)), {}
    with contextlib.suppress(WorkerError), opened(sides, passes, index) as running:
        for name in names:
            if blocks := _interleaved(running, name, name in long):
                ratios[name] = _ratio(blocks[sides.index(baseline)], blocks[sides.index(candidate)])
            candidate.read_gpu_state(own_processes=2)
    return ratios if all(side.verified.verdict.counts for side in sides) else None


def _interleaved(running: Running, name: str, is_long: bool) -> list[list[list[Reading]]] | None:
    """Each side's blocks, taken in the order ABBA, or None if either cannot measure the pass.

    Both sides make the same number of calls, so that work which recurs every so many calls meets both alike.
    """
    start, blocks = time.monotonic(), [list[list[Reading]]() for _ in running]
    block_size, calls = 1, 0
    while True:
        for position in (1, 0) if len(blocks[0]) % 2 else (0, 1):
            side, worker = running[position]
            if (block := side.time_block(worker, name, block_size)) is None:
                return None
            blocks[position].append(block)
        calls += block_size
        block_size = max(1, round(BLOCK_SECONDS / max(_median(each[-1]) for each in blocks)))
        seconds = LONG_SECONDS if is_long and calls < LONG_CALLS + WARM_UP_BLOCKS else PASS_SECONDS
        if len(blocks[0]) >= MIN_BLOCKS and len(blocks[0]) % 2 == 0 and time.monotonic() >= start + seconds:
            return blocks


def _ratio(baseline: list[list[Reading]], candidate: list[list[Reading]]) -> PairRatio:
    neighbours = [math.log(_median(new) / _median(old)) for old, new in zip(baseline, candidate)]
    return PairRatio(statistics.median(neighbours), math.log(_total(candidate) / _total(baseline)))


def _median(block: list[Reading]) -> float:
    return statistics.median(reading.wall for reading in block)


def _total(blocks: list[list[Reading]]) -> float:
    """A mean would feel every moment that other work held the core, so those are left out."""
    return sum(reading.own for block in blocks[WARM_UP_BLOCKS:] for reading in block)
