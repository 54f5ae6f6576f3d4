"""Simple ways in which a wrong array can follow from the right one. Time is the last axis."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spectrobench.stages import Array, Port

MOST_LOST = 3  # frames, or hops of samples
FEW = 4  # bands that are named one by one


class Relation(NamedTuple):
    text: str  # follows "the value" or "the gradient"
    undo: Callable[[Array, Array], Array]  # makes what was found right, taking from the right one only what is missing


def candidates(found: Array, right: Array, port: Port, hop: int) -> Iterator[Relation]:
    """The simplest first. One holds only if what it undoes then passes."""
    unit = "frame" if port.is_framed else "sample"
    if found.shape[:-1] != right.shape[:-1]:
        return
    if lost := right.shape[-1] - found.shape[-1]:
        if abs(lost) <= MOST_LOST * (1 if port.is_framed else hop):
            yield from _of_another_length(lost, unit)
        return
    if np.iscomplexobj(right):
        yield Relation("is the conjugate of the right one", lambda found, _: found.conj())
    if found.any() and np.isfinite(found).all():
        yield from _scaled(found, right)
    if not port.axes:
        return
    for steps in sorted({1, 2, 3} if port.is_framed else {1, 2, hop}):
        yield from (_shifted(steps, way, unit) for way in ("late", "early") if 4 * steps < right.shape[-1])
    if port.is_framed and right.shape[-1] > 2:
        yield Relation("is wrong in its last frame alone", lambda a, b: np.concatenate([a[..., :-1], b[..., -1:]], -1))
        yield Relation(f"has its {port.axes[0]}s in reverse order", lambda found, _: found[..., ::-1, :])
        yield from _scaled_bands(found, right, port.axes[0])


def counted(count: int, unit: str) -> str:
    return unit if count == 1 else f"{count:,} {unit}s"


def _of_another_length(lost: int, unit: str) -> Iterator[Relation]:
    some = counted(abs(lost), unit)
    if lost > 0:
        yield Relation(f"lacks its last {some}", lambda a, b: np.concatenate([a, b[..., -lost:]], -1))
        yield Relation(f"lacks its first {some}", lambda a, b: np.concatenate([b[..., :lost], a], -1))
    else:
        yield Relation(f"is right but for its last {some}, which should not be there", lambda a, _: a[..., :lost])


def _scaled(found: Array, right: Array) -> Iterator[Relation]:
    """The usual ratio comes first: a few cells that rounding leaves undecided can pull the fitted one away."""
    usual = np.median((found[right != 0] / right[right != 0]).real)
    fitted = np.vdot(right, found).real / np.vdot(right, right).real
    for short in dict.fromkeys([_roundings(usual)[0], *_roundings(fitted)]):
        yield Relation(f"is {short:.10g} times the right one", lambda found, _, by=short: found / by)  # type: ignore[misc]
    if np.iscomplexobj(right) or right.size < 3:
        return
    for short in _roundings((found - right).mean()):
        yield Relation(f"is the right one {_plus(short)}", lambda found, _, by=short: found - by)  # type: ignore[misc]
    slope, offset = np.polyfit(right.ravel()[:10_000], found.ravel()[:10_000], 1)
    yield Relation(f"is {slope:.5g} times the right one, {_plus(offset)}", lambda found, _: (found - offset) / slope)


def _plus(offset: float) -> str:
    return f"{'plus' if offset > 0 else 'minus'} {abs(offset):.7g}"


def _roundings(value: float) -> list[float]:
    return list(dict.fromkeys(float(f"{value:.{digits}g}") for digits in (3, 5, 7, 15)))


def _shifted(steps: int, way: str, unit: str) -> Relation:
    def undo(found: Array, right: Array) -> Array:
        if way == "late":
            return np.concatenate([found[..., steps:], right[..., -steps:]], -1)
        return np.concatenate([right[..., :steps], found[..., :-steps]], -1)

    return Relation(f"is shifted: it comes {counted(steps, unit) if steps > 1 else f'1 {unit}'} {way}", undo)


def _scaled_bands(found: Array, right: Array, axis: str) -> Iterator[Relation]:
    """As where all bins but the first and last are doubled."""
    others = (*range(right.ndim - 2), right.ndim - 1)
    factors = np.nan_to_num((right.conj() * found).real.sum(others) / (np.abs(right) ** 2).sum(others), nan=1)
    usual = np.median(factors)
    odd = np.flatnonzero(np.abs(factors - usual) > 1e-4 * abs(usual))
    if 0 < len(odd) <= FEW:
        rest = "right" if abs(usual - 1) < 1e-5 else f"{usual:.4g} times the right one"
        named = ", ".join(f"{axis} {index} is {factors[index]:.4g} times it" for index in odd)
        by = np.where(np.isin(np.arange(len(factors)), odd), factors, usual)[:, None]
        yield Relation(f"is {rest}, except that {named}", lambda found, right: np.where(by == 0, right, found / by))
