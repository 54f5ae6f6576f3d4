"""Simple ways in which a wrong array can follow from the right one. Time is the last axis."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spectrobench.stages import Array, Port

MOST_LOST_FRAMES = 3  # of a waveform, this many hops
MOST_NAMED_BANDS = 4


class Relation(NamedTuple):
    text: str  # it follows "the value" or "the gradient"
    # Given the found and the right array, it corrects the first. It takes from the second only what is missing.
    undo: Callable[[Array, Array], Array]
    says_only_where: bool = False  # and not what the wrong part holds


def candidates(found: Array, right: Array, port: Port, hop: int) -> Iterator[Relation]:
    """Yield the relations that may hold, the simplest first. One does hold if the result passes once it is undone."""
    unit = "frame" if port.is_framed else "sample"
    if found.shape[:-1] != right.shape[:-1]:
        return
    length = right.shape[-1]
    lost = length - found.shape[-1]
    if lost:
        if abs(lost) <= MOST_LOST_FRAMES * (1 if port.is_framed else hop):
            yield from _of_another_length(lost, unit)
        return
    if np.iscomplexobj(right):
        yield Relation("is the conjugate of the right one", lambda found, _: found.conj())
    if found.any() and np.isfinite(found).all():
        yield from _scaled_or_offset(found, right)
    if not port.axes:
        return
    for steps in sorted({1, 2, 3 if port.is_framed else hop}):
        if 4 * steps < length:
            yield from _shifted(steps, unit)
    if port.is_framed and length > 2:
        yield Relation("is wrong in its last frame alone", _with_the_right_last_frame, says_only_where=True)
        yield Relation(f"has its {port.axes[0]}s in reverse order", lambda found, _: found[..., ::-1, :])
        yield from _scaled_bands(found, right, port.axes[0])
        yield from _reshaped(port.axes[0])


def counted(count: int, unit: str) -> str:
    """Write "frame" or "2 frames", to follow "the first" or "the last"."""
    return unit if count == 1 else f"{count:,} {unit}s"


def _join(earlier: Array, later: Array) -> Array:
    return np.concatenate([earlier, later], -1)


def _with_the_right_last_frame(found: Array, right: Array) -> Array:
    return _join(found[..., :-1], right[..., -1:])


def _of_another_length(lost: int, unit: str) -> Iterator[Relation]:
    some = counted(abs(lost), unit)
    if lost > 0:
        yield Relation(f"lacks its last {some}", lambda found, right: _join(found, right[..., -lost:]))
        yield Relation(f"lacks its first {some}", lambda found, right: _join(right[..., :lost], found))
    else:
        yield Relation(
            f"is right but for its last {some}, which should not be there", lambda found, _: found[..., :lost]
        )


def _scaled_or_offset(found: Array, right: Array) -> Iterator[Relation]:
    """The median ratio comes first, since a few cells that rounding leaves undecided can pull the fitted one away."""
    median = np.median((found[right != 0] / right[right != 0]).real)
    fitted = np.vdot(right, found).real / np.vdot(right, right).real
    yield from map(_times, dict.fromkeys([_roundings(median)[0], *_roundings(fitted)]))
    if np.iscomplexobj(right) or right.size < 3:
        return
    yield from map(_plus, _roundings((found - right).mean()))
    slope, offset = np.polyfit(right.ravel()[:10_000], found.ravel()[:10_000], 1)
    yield Relation(f"is {slope:.5g} times the right one, {_signed(offset)}", lambda found, _: (found - offset) / slope)


def _times(factor: float) -> Relation:
    return Relation(f"is {factor:.10g} times the right one", lambda found, _: found / factor)


def _plus(offset: float) -> Relation:
    return Relation(f"is the right one {_signed(offset)}", lambda found, _: found - offset)


def _signed(offset: float) -> str:
    return f"{'plus' if offset > 0 else 'minus'} {abs(offset):.7g}"


def _roundings(value: float) -> list[float]:
    return list(dict.fromkeys(float(f"{value:.{digits}g}") for digits in (3, 5, 7, 15)))


def _shifted(steps: int, unit: str) -> Iterator[Relation]:
    text = f"is shifted: it comes {counted(steps, unit) if steps > 1 else f'1 {unit}'}"
    yield Relation(f"{text} late", lambda found, right: _join(found[..., steps:], right[..., -steps:]))
    yield Relation(f"{text} early", lambda found, right: _join(right[..., :steps], found[..., :-steps]))


def _reshaped(axis: str) -> Iterator[Relation]:
    """A reshape in place of a transpose keeps all numbers, and their order in memory."""

    def by_frame(found: Array, _: Array) -> Array:
        return found.reshape(*found.shape[:-2], found.shape[-1], -1).swapaxes(-1, -2)

    def by_band(found: Array, _: Array) -> Array:
        return found.swapaxes(-1, -2).reshape(found.shape)

    text = "has the right numbers in the wrong order: they were laid out {0} by {0}, and then reshaped, not transposed"
    yield Relation(text.format("frame"), by_frame)
    yield Relation(text.format(axis), by_band)


def _scaled_bands(found: Array, right: Array, axis: str) -> Iterator[Relation]:
    """Look for one factor on all bands but a few, as where every bin but the first and last is doubled."""
    other_axes = (*range(right.ndim - 2), right.ndim - 1)
    factors = np.nan_to_num((right.conj() * found).real.sum(other_axes) / (np.abs(right) ** 2).sum(other_axes), nan=1)
    usual = np.median(factors)
    is_odd = np.abs(factors - usual) > 1e-4 * abs(usual)
    if not 0 < is_odd.sum() <= MOST_NAMED_BANDS:
        return
    rest = "right" if abs(usual - 1) < 1e-5 else f"{usual:.4g} times the right one"
    named = ", ".join(f"{axis} {index} is {factors[index]:.4g} times it" for index in np.flatnonzero(is_odd))
    divisors = np.where(is_odd, factors, usual)[:, None]
    text = f"is {rest}, except that {named}"
    yield Relation(text, lambda found, right: np.where(divisors == 0, right, found / divisors))
