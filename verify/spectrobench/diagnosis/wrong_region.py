"""Saying what the wrong part of a result holds: zeros, a constant, a copy of its neighbour, or a multiple."""

from collections.abc import Iterator

import numpy as np

from spectrobench.stages import Array, Port

NOTICEABLE = 0.02  # an error below this fraction of the worst one does not count as part of the wrong region
MOST_OF_THE_ERROR = 0.6  # a description must cover this fraction of the squared error
LEFT_OVER = 0.01  # a description holds where it leaves at most this fraction of the error
SAME_VALUE = 1e-5  # relative
MOST_RUNS = 3  # of neighbouring positions that are listed


def what_it_holds(found: Array, right: Array, row: int, port: Port) -> str | None:
    """Describe the wrong part of one row of a batch, given that row's right answer."""
    ours, theirs = found[row], right
    if port.parts or not 1 <= len(port.axes) == ours.ndim <= 2 or not np.isfinite(ours - theirs).all():
        return None
    if said := _whole_row(found, theirs, row):
        return said
    # Each view has the axis that it speaks of first.
    views = [(port.axes[-1], np.atleast_2d(ours).T, np.atleast_2d(theirs).T)]
    if ours.ndim == 2:
        views.append((port.axes[0], ours, theirs))
    descriptions = [said for view in views for said in _along_one_axis(*view)]
    return descriptions[0] if descriptions else _away_from_the_ends(*views[0][1:]) or _one_band(views[-1])


def _whole_row(found: Array, right: Array, row: int) -> str | None:
    ours = found[row]
    if ours.size > 1 and (ours == ours.flat[0]).all():
        return f"row {row} {_holding(ours.flat[0], 'is', 'holds')}"
    neighbours = [other for other in (row - 1, row + 1) if 0 <= other < len(found) and right.any()]
    copies = [f"row {row} is a copy of row {other}" for other in neighbours if np.array_equal(found[other], ours)]
    all_rows_are_alike = (found == ours).all()  # as they should be where all clips are
    return copies[0] if copies and not all_rows_are_alike else None


def _holding(value: complex, verb_to_be: str, verb_to_hold: str) -> str:
    return f"{verb_to_be} all zero" if value == 0 else f"{verb_to_hold} the constant {value:.6g}"


def _along_one_axis(name: str, found: Array, right: Array) -> Iterator[str]:
    """Yield each description that holds for the positions along the first axis which have most of the error."""
    errors = np.linalg.norm(found - right, axis=1)
    is_wrong = errors >= NOTICEABLE * errors.max()
    worst = int(errors.argmax())
    sizes = np.linalg.norm(right, axis=1)  # beside a huge error, any description would leave little

    def where(model: Array) -> Array | None:
        """Return the wrong positions at which the model gives what was found, if they have most of the error."""
        holds = is_wrong & (np.linalg.norm(found - model, axis=1) <= LEFT_OVER * np.minimum(errors, sizes))
        return holds if np.square(errors[holds]).sum() >= MOST_OF_THE_ERROR * np.square(errors).sum() else None

    if is_wrong.all():
        return
    value = found[worst, 0]
    # Values that merely vary little, such as an energy in place of a bin, are no constant.
    is_constant = np.isclose(found, value, rtol=SAME_VALUE, atol=0).all(axis=1, keepdims=True)
    holds = where(np.where(is_constant, found, right) if value else np.zeros(found.shape))
    if holds is not None and (value == 0 or found[holds].size > 1):
        verbs = ("is", "holds") if holds.sum() == 1 else ("are", "hold")
        yield f"{_listed(name, holds)} {_holding(value, *verbs)}"
    if found.shape[1] == 1 and is_wrong.sum() == 1:  # one number is a multiple of any other
        return
    for step, side in ((1, "before"), (-1, "after")):
        if (holds := where(np.roll(found, step, axis=0))) is not None:
            verb = "is a copy of" if holds.sum() == 1 else "are copies of"
            yield f"{_listed(name, holds)} {verb} the {name} {side}"
        if (holds := where(np.roll(right, step, axis=0))) is not None:
            yield f"in {_listed(name, holds)} stands what belongs one {name} {'earlier' if step > 0 else 'later'}"
    if is_wrong.mean() < 0.5:
        for text, model in _scaled_or_offset(found[is_wrong], right[is_wrong], right):
            if (holds := where(model)) is not None:
                yield f"in {_listed(name, holds)} it is {text}"


def _scaled_or_offset(found: Array, right: Array, whole: Array) -> Iterator[tuple[str, Array]]:
    """Fit a factor and then an offset to a part, and apply each to the whole of the right answer."""
    if right.any():
        factor = np.median((found[right != 0] / right[right != 0]).real)
        yield f"{factor:.4g} times the right value", factor * whole
    offset = np.median((found - right).real)
    yield f"the right value {'plus' if offset > 0 else 'minus'} {abs(offset):.4g}", whole + offset


def _away_from_the_ends(found: Array, right: Array) -> str | None:
    """Time is the first axis."""
    middle = slice(len(found) // 4, -(len(found) // 4))
    error = np.linalg.norm((found - right)[middle])
    if len(found) < 8 or error < NOTICEABLE * np.linalg.norm(found - right):
        return None
    for text, model in _scaled_or_offset(found[middle], right[middle], right):
        if np.linalg.norm((found - model)[middle]) <= LEFT_OVER * min(error, np.linalg.norm(found[middle])):
            holds_at_the_ends = np.linalg.norm(found - model) <= LEFT_OVER * error
            return f"it is {text}" if holds_at_the_ends else f"away from the clip's ends it is {text}"
    return None


def _one_band(view: tuple[str, Array, Array]) -> str | None:
    name, found, right = view
    errors = np.linalg.norm(found - right, axis=1)
    is_wrong = errors >= NOTICEABLE * errors.max()
    is_throughout = (np.abs(found - right)[is_wrong] >= NOTICEABLE * np.abs(found - right).max()).mean() > 0.5
    return (
        f"only {_listed(name, is_wrong)} is wrong" if is_wrong.sum() == 1 < found.shape[1] and is_throughout else None
    )


def _listed(name: str, chosen: Array) -> str:
    """Write "frame 3", "frames 3 to 9 and 12" or, of many runs, "40 frames from 3 to 90"."""
    indices = np.flatnonzero(chosen)
    if len(indices) == 1:
        return f"{name} {indices[0]:,}"
    runs = np.split(indices, np.flatnonzero(np.diff(indices) > 1) + 1)
    if len(runs) > MOST_RUNS:
        return f"{len(indices):,} {name}s from {indices[0]:,} to {indices[-1]:,}"
    return f"{name}s " + " and ".join(f"{run[0]:,} to {run[-1]:,}" if len(run) > 1 else f"{run[0]:,}" for run in runs)
