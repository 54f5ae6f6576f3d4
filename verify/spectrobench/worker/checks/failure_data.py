"""What a failure shows: where its error lies, and the arrays or the exception behind it.

The arrays and the exception stay in the worker's process, where a picture or a debugger uses them.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from spectrobench.diagnosis.drawing import draw
from spectrobench.errors import describe
from spectrobench.results import Check
from spectrobench.results.check import Picture
from spectrobench.stages import Port
from spectrobench.transforms.transform import Derivatives, Row
from spectrobench.worker.checks.blame import frames_of

NOTICEABLE = 0.02  # an error below this fraction of the worst one does not count into the affected range


@dataclass(frozen=True)
class FailureData:
    """The arrays of a failed comparison. Its error is the norm, of this order, of (found - right) * weight in `row`."""

    inputs: list[Row]  # a batch with more rows than these repeats them
    right: list[Derivatives]
    quantity: str
    port: Port
    found: np.ndarray
    row: int
    weight: np.ndarray | float = 1.0
    order: float = np.inf

    def picture(self, title: str) -> Picture | None:
        right = self.right[self.row][self.quantity]
        rows = self.found.reshape(-1, *self.found.shape[-right.ndim :])
        return draw(f"{title}, row {self.row}", self.port, right, rows[self.row % len(rows)])

    def with_inputs(self, **batches: Any) -> "FailureData":
        """Replace some of the inputs, such as `x` or `g`, with these batches."""
        inputs = [
            row._replace(**{name: batch[index % len(batch)] for name, batch in batches.items()})
            for index, row in enumerate(self.inputs)
        ]
        return replace(self, inputs=inputs)


@dataclass(frozen=True)
class CheckWithData(Check):
    data: FailureData | None = None
    exception: BaseException | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle this as a plain `Check`, which is all that another process gets."""
        return Check, tuple(getattr(self, field.name) for field in fields(Check))


def with_data(result: Check, data: FailureData) -> Check:
    """Attach the arrays to a result if it is a failure."""
    return CheckWithData(**vars(result), data=data) if result.passed is False else result


def raised(error: BaseException, where: str = "", detail: str = "") -> Check:
    """Make the failure for an exception of the implementation."""
    probe = f"raised {describe(error)}{where}"
    return CheckWithData("fail", probe=probe, detail=detail, frames=frames_of(error), kind="exception", exception=error)


def picture_of(result: Check) -> Picture | None:
    if isinstance(result, CheckWithData) and result.data:
        return result.data.picture(f"{result.name}: {result.probe}")
    return None


def locate(port: Port, distance: np.ndarray, row: int, expected: np.ndarray | None = None) -> str:
    """Say where in a row the largest distance lies, and how far the noticeable ones extend."""
    if not port.axes:
        return "in the loss"
    index = tuple(int(i) for i in np.unravel_index(distance.argmax(), distance.shape))
    text = f"worst at {port.position(row, index)}{_extent(port, distance >= NOTICEABLE * distance.max())}"
    if expected is not None and not expected.any():
        return f"{text}; off by {distance.max():.1e} where exactly 0 is right"
    return text


def locate_non_finite(port: Port, found: np.ndarray, row: int) -> str:
    """Say how many of a row's values are not finite, and where they lie."""
    if not port.axes:
        return "in the loss"
    bad = ~np.isfinite(found)
    first = port.position(row, tuple(np.argwhere(bad)[0].tolist()))
    return f"{bad.sum():,} of {bad.size:,} values are NaN or infinite, the first at {first}{_extent(port, bad)}"


def _extent(port: Port, bad: np.ndarray) -> str:
    if port.parts or bad.ndim > 2:
        return ""
    if bad.ndim == 2:
        axes = zip(port.axes, (np.any(bad, axis=1), np.any(bad, axis=0)))
        spans = list(filter(None, (_span(name, hits) for name, hits in axes)))
        return f"; all errors lie in {' and '.join(spans)}" if spans else "; errors are spread over the row"
    edge = port.n_fft
    if np.count_nonzero(bad) > 1 and 0 < 3 * edge < len(bad) and not bad[edge:-edge].any():
        ends = [end for end, part in (("first", bad[:edge]), ("last", bad[-edge:])) if part.any()]
        return f"; all errors lie in the {' and '.join(ends)} {edge:,} samples"
    span = _span(port.axes[0], bad)
    return f"; all errors lie in {span}" if span else "; errors are spread over the row"


def _span(name: str, hits: np.ndarray) -> str | None:
    """Name the range of an axis that holds all hits, or its two ends. Return None if they lie all over it."""
    indices = np.flatnonzero(hits)
    low, high = indices[[0, -1]]
    if high - low >= 0.8 * len(hits):
        reach = 1 + np.minimum(indices, len(hits) - 1 - indices).max()
        ends = name if reach == 1 else f"{reach:,} {name}s"
        return f"the first and last {ends}" if reach <= len(hits) // 10 else None
    return f"{name} {low:,}" if low == high else f"{name}s {low:,} to {high:,}"
