"""Saying where in a row an error lies."""

import math

import numpy as np

from spectrobench.oracle.training import weight_shapes
from spectrobench.suite.case import Case

NOTICEABLE = 0.02  # of the worst error; smaller ones are not counted into the affected range


def locate(case: Case, distance: np.ndarray, row: int, expected: np.ndarray | None = None) -> str:
    if distance.size == 1:
        return "in the loss"
    index = tuple(int(i) for i in np.unravel_index(distance.argmax(), distance.shape))
    text = f"worst at {_position(case, row, index)}{_extent(case, distance >= NOTICEABLE * distance.max())}"
    if expected is not None and not expected.any():
        return f"{text}; off by {distance.max():.1e} where exactly 0 is right"
    return text


def locate_non_finite(case: Case, found: np.ndarray, row: int) -> str:
    bad = ~np.isfinite(found)
    if bad.size == 1:
        return "in the loss"
    first = _position(case, row, tuple(np.argwhere(bad)[0].tolist()))
    return f"{bad.sum():,} of {bad.size:,} values are NaN or infinite, the first at {first}{_extent(case, bad)}"


def _position(case: Case, row: int, index: tuple[int, ...]) -> str:
    if len(index) == 2:
        return f"row {row}, {'band' if case.has_mel else 'bin'} {index[0]:,}, frame {index[1]:,}"
    if not case.layers:
        return f"row {row}, sample {index[0]:,}"
    starts = np.cumsum([0, *map(math.prod, weight_shapes(case.layers))])
    part = int(np.searchsorted(starts, index[0], "right")) - 1
    return f"layer {part // 2 + 1}, {'bias' if part % 2 else 'weight'} {index[0] - starts[part]:,}"


def _extent(case: Case, bad: np.ndarray) -> str:
    if case.layers:
        return ""
    if bad.ndim == 2:
        axes = {"band" if case.has_mel else "bin": np.any(bad, axis=1), "frame": np.any(bad, axis=0)}
        spans = [span for name, hits in axes.items() if (span := _span(name, hits))]
        return f"; all errors lie in {' and '.join(spans)}" if spans else "; errors are spread over the row"
    hits, edge = np.flatnonzero(bad), case.params.n_fft
    if len(hits) > 1 and len(bad) > 3 * edge and not bad[edge:-edge].any():
        ends = [end for end, part in (("first", bad[:edge]), ("last", bad[-edge:])) if part.any()]
        return f"; all errors lie in the {' and '.join(ends)} {edge:,} samples (padding?)"
    span = _span("sample", bad)
    return f"; all errors lie in {span}" if span else "; errors are spread over the row"


def _span(name: str, hits: np.ndarray) -> str | None:
    low, high = np.flatnonzero(hits)[[0, -1]]
    if high - low >= 0.8 * len(hits):
        return None
    return f"{name} {low:,}" if low == high else f"{name}s {low:,} to {high:,}"
