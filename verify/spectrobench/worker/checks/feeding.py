"""How a stream was fed when it failed, so that `explain` can write a script that feeds it in the same way."""

from dataclasses import dataclass, replace

import numpy as np

from spectrobench.results import Check
from spectrobench.worker.checks.failure_data import CheckWithData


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
