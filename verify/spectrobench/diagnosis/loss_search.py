"""Searching for the conventions of a loss or an inverse.

Their results have no frames, so no aspect can be compared alone, and no number but a term's weight can be fitted. This
search tries the table's alternatives one convention at a time, against the whole oracle on short clips.
"""

import itertools
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spectrobench.diagnosis.conventions import CONVENTIONS, Aspect, combinations
from spectrobench.diagnosis.recipe import TERM, Change, Recipe, changed, changed_loss, changes_between, reweighted
from spectrobench.diagnosis.suite_text import described
from spectrobench.stages import Array, Istft
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Row, Transform

# float32 leaves a loss's value up to 1e-6 off, and the gradient of an L1 of logs 3e-4. A symmetric window is 1e-3 off.
EXACT = {"value": 2e-6, "gradient": 5e-4}
WEIGHT_PRECISION = 0.015  # how well such a gradient fixes the weight of a lesser term beside it
CHANGE_PRICE = 0.01  # a change must lower the misfit by this much

_CENTRINGS: tuple[Any, ...] = (True, False, "same")

Step = list[list[Change]]  # alternatives, of which at most one is kept


def _from_the_table(*aspects: Aspect) -> list[Step]:
    return [each.changes for each in CONVENTIONS.values() if each.is_for_losses and each.shows_in in aspects]


_LOUD_STEPS = [
    combinations("centring"),
    combinations("mel scale", "lower edge", "upper edge"),  # while one is wrong, getting another right gains nothing
    *_from_the_table(Aspect.SHAPE, Aspect.GAIN, Aspect.OFFSET),
]
# A norm moves the floor after it, and one floor can pass for the other. So the best single change is sought first.
_OF_BINS = combinations("window norm") + combinations("epsilon of the power")
_OF_BANDS = combinations("mel norm") + combinations("epsilon of the log")
_QUIET_STEPS = [_OF_BINS + _OF_BANDS, _OF_BINS, _OF_BANDS, *_from_the_table(Aspect.QUIET_CELLS)]


class Observed(NamedTuple):
    """The value or gradient that the implementation gave for some rows."""

    rows: Sequence[Row]
    signals: Signals
    quantity: str
    found: Array

    def misfit(self, transform: Transform) -> float:
        return self._misfit_of(self._model(transform))

    def fitted_weights(self, loss: Loss) -> tuple[list[float], float]:
        """Fit a factor to the weight of each term. Return the factors, and the misfit that is then left."""
        parts = np.array([self._model(Loss((term,))) if term.weight else 0 * self.found for term in loss.terms])
        if not np.isfinite(parts).all():
            return [1.0] * len(parts), math.inf
        exact = np.linalg.lstsq(parts.reshape(len(parts), -1).T, self.found.ravel(), rcond=None)[0]
        largest = np.abs(exact).max()
        factors = [_rounded(factor, largest) if term.weight else 1.0 for factor, term in zip(exact, loss.terms)]
        return factors, self._misfit_of(np.tensordot(factors, parts, 1))

    def misfit_at_any_weights(self, loss: Transform) -> float:
        """Each other weight is priced above a change that does the same, such as the base of a log."""
        assert isinstance(loss, Loss)
        factors, misfit = self.fitted_weights(loss)
        return misfit + 2 * CHANGE_PRICE * len(set(factors) - {1})

    def _model(self, transform: Transform) -> Array:
        answers = transform.oracle(self.signals).of_batch(self.rows)
        return np.array([answer[self.quantity] for answer in answers[: len(self.found)]])

    def _misfit_of(self, model: Array) -> float:
        """Take the log of the mean relative error, so that a few huge elements do not decide it."""
        if model.shape != self.found.shape:
            return math.inf
        errors = np.abs(self.found - model) / (np.abs(self.found) + np.abs(model) + 1e-300)
        return math.log(max(np.nan_to_num(errors, nan=1).mean() / EXACT[self.quantity], 1))


def _rounded(factor: float, largest: float) -> float:
    """Round a factor to zero, to one digit or to one over a whole number, if that is near. Else keep two digits."""
    if abs(factor) <= WEIGHT_PRECISION * min(1, largest):
        return 0.0
    for short in (float(f"{factor:.1g}"), 1 / (round(1 / factor) or 1)):
        if math.isclose(short, factor, rel_tol=WEIGHT_PRECISION):
            return short
    return float(f"{factor:.2g}")


def of_inverse(inverse: Transform, value: Observed, known: Sequence[Change], deadline: float) -> list[Change]:
    """Find the changes under which the inverse gives the observed value, starting from those that are known."""
    return _search(inverse, [_framings_that_give(inverse, value), *_LOUD_STEPS], value.misfit, known, deadline)


def _framings_that_give(inverse: Transform, value: Observed) -> Step:
    """List each hop and centring with which the inverse's waveform has the observed length."""
    frames, samples = value.rows[0].x.shape[-1], value.found.shape[-1]
    istft = inverse.chains[0].stages[0]
    if not isinstance(istft, Istft) or istft.output_length(frames) == samples:
        return []
    return [
        [Change("istft", "hop_length", hop), Change("istft", "center", center)]
        for hop, center in itertools.product(range(1, istft.size + 1), _CENTRINGS)
        if replace(istft, hop_length=hop, center=center).output_length(frames) == samples
    ]


def of_loss(
    loss: Loss, gradient: Observed, quiet_value: Observed, known: Sequence[Change], deadline: float
) -> tuple[list[Change], list[float]]:
    """Find the changes, and a factor for each term's weight, under which the loss gives what was observed.

    A loss's one value says little, so its gradient leads the way. Floors show only in the value on quiet input.
    """
    changes = _search(loss, _LOUD_STEPS, gradient.misfit_at_any_weights, known, deadline)
    factors, _ = gradient.fitted_weights(changed_loss(loss, changes))
    loss = reweighted(loss, factors)
    with_floors = _search(loss, _QUIET_STEPS, quiet_value.misfit, changes, deadline)
    if quiet_value.misfit(changed(loss, with_floors)) == 0:
        return with_floors, factors
    return changes, factors


def _search(
    origin: Transform,
    steps: Sequence[Step],
    misfit: Callable[[Transform], float],
    start: Sequence[Change],
    deadline: float,
) -> list[Change]:
    """Sweep over the steps until the transform fits, a sweep gains nothing, or the CPU time passes the deadline."""
    misfits: dict[tuple[str, ...], float] = {}

    def misfit_and_cost(changes: list[Change]) -> tuple[float, float]:
        transform = changed(origin, changes)
        description = described(transform)
        if description not in misfits:
            misfits[description] = misfit(transform)
        changed_keys = {(role, key) for role, key, _ in changes_between(transform, origin)}
        return misfits[description], misfits[description] + CHANGE_PRICE * len(changed_keys)

    best = list(start)
    best_misfit, best_cost = misfit_and_cost(best)
    while True:
        before = best
        for step in _that_apply(steps, origin):
            keys = {(role, key) for alternative in step for role, key, _ in alternative}
            others = [change for change in best if (change.role, change.key) not in keys]
            for alternative in [[], *step]:  # taking a change back is always tried
                if alternative and (best_misfit == 0 or time.process_time() >= deadline):
                    break
                if others + alternative == best:
                    continue
                new_misfit, new_cost = misfit_and_cost(others + alternative)
                if new_cost < best_cost:
                    best, best_misfit, best_cost = others + alternative, new_misfit, new_cost
        if best == before:
            return best


def _that_apply(steps: Sequence[Step], transform: Transform) -> list[Step]:
    """Leave out the alternatives that concern a stage which the transform lacks."""
    recipes = [Recipe.of(chain) for chain in transform.chains]

    def applies(role: str) -> bool:
        return isinstance(transform, Loss) if role == TERM else any(recipe.has_keys_of(role) for recipe in recipes)

    return [[alternative for alternative in step if applies(alternative[0].role)] for step in steps]
