"""Saying where in a row an error lies."""

import numpy as np

from spectrobench.stages import Port

NOTICEABLE = 0.02  # of the worst error; smaller ones are not counted into the affected range


def locate(port: Port, distance: np.ndarray, row: int, expected: np.ndarray | None = None) -> str:
    if not port.axes:
        return "in the loss"
    index = tuple(int(i) for i in np.unravel_index(distance.argmax(), distance.shape))
    text = f"worst at {port.position(row, index)}{_extent(port, distance >= NOTICEABLE * distance.max())}"
    if expected is not None and not expected.any():
        return f"{text}; off by {distance.max():.1e} where exactly 0 is right"
    return text


def locate_non_finite(port: Port, found: np.ndarray, row: int) -> str:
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
        spans = [span for name, hits in axes if (span := _span(name, hits))]
        return f"; all errors lie in {' and '.join(spans)}" if spans else "; errors are spread over the row"
    hits, edge = np.flatnonzero(bad), port.n_fft
    if len(hits) > 1 and 0 < 3 * edge < len(bad) and not bad[edge:-edge].any():
        ends = [end for end, part in (("first", bad[:edge]), ("last", bad[-edge:])) if part.any()]
        return f"; all errors lie in the {' and '.join(ends)} {edge:,} samples"
    span = _span(port.axes[0], bad)
    return f"; all errors lie in {span}" if span else "; errors are spread over the row"


def _span(name: str, hits: np.ndarray) -> str | None:
    low, high = np.flatnonzero(hits)[[0, -1]]
    if high - low >= 0.8 * len(hits):
        return None
    return f"{name} {low:,}" if low == high else f"{name}s {low:,} to {high:,}"
