"""Finding the edits under which a loss or an inverse gives what was seen, a convention at a time."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spectrobench.diagnosis.edits import Edit, edited
from spectrobench.diagnosis.spelling import described
from spectrobench.stages import Array
from spectrobench.transforms.loss import Loss
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Row, Transform

# float32 leaves a loss's value up to 1e-6 off, and the gradient of an L1 of logs 3e-4. A symmetric window is 1e-3 off.
EXACT = {"value": 2e-6, "gradient": 5e-4}
SAME_WEIGHT = 0.015  # how well such a gradient fixes the weight of a lesser term beside it
PER_CHANGE = 0.01  # what each must gain in misfit

Cost = Callable[[Transform], float]  # 0 for a fit


class Seen(NamedTuple):
    """What the implementation made of some rows."""

    rows: Sequence[Row]
    signals: Signals
    quantity: str
    found: Array

    def of(self, transform: Transform) -> Array:
        answers = transform.oracle(self.signals).of_batch(self.rows)
        return np.array([answer[self.quantity] for answer in answers[: len(self.found)]])

    def misfit(self, model: Array) -> float:
        """The log of the mean relative error, so that a few huge cells do not decide it."""
        if model.shape != self.found.shape:
            return math.inf
        errors = np.abs(self.found - model) / (np.abs(self.found) + np.abs(model) + 1e-300)
        return math.log(max(np.nan_to_num(errors, nan=1).mean() / EXACT[self.quantity], 1))

    def cost(self, transform: Transform) -> float:
        return self.misfit(self.of(transform))

    def factors(self, loss: Loss) -> tuple[list[float], float]:
        """By how much each term is weighted beyond its weight, and the misfit that is then left."""
        parts = np.array([self.of(Loss((term,))) if term.weight else 0 * self.found for term in loss.terms])
        if not np.isfinite(parts).all():
            return [1.0] * len(parts), math.inf
        factors = np.linalg.lstsq(parts.reshape(len(parts), -1).T, self.found.ravel(), rcond=None)[0]
        plain = [_plain(each, np.abs(factors).max()) if term.weight else 1.0 for each, term in zip(factors, loss.terms)]
        return plain, self.misfit(np.tensordot(plain, parts, 1))

    def cost_at_any_weights(self, loss: Transform) -> float:
        """Each other weight costs more than an edit that does the same, such as the base of a log."""
        assert isinstance(loss, Loss)
        factors, misfit = self.factors(loss)
        return misfit + 2 * PER_CHANGE * len({*factors} - {1})


def _plain(factor: float, largest: float) -> float:
    """One digit, or one over a whole number, if that is near. Else two digits."""
    if abs(factor) <= SAME_WEIGHT * min(1, largest):
        return 0.0
    short = float(f"{factor:.1g}"), 1 / (round(1 / factor) or 1)
    return next((each for each in short if math.isclose(each, factor, rel_tol=SAME_WEIGHT)), float(f"{factor:.2g}"))


def weighted(loss: Loss, factors: Sequence[float]) -> Loss:
    return Loss(tuple(replace(term, weight=term.weight * factor) for term, factor in zip(loss.terms, factors)))


def descend(
    origin: Transform, conventions: Sequence[Sequence[Edit]], cost: Cost, start: Sequence[Edit], deadline: float
) -> list[Edit]:
    """Until it fits, a round gains nothing, or the CPU time passes `deadline`."""
    costs: dict[tuple[str, ...], float] = {}

    def cost_of(edits: list[Edit]) -> float:
        transform = edited(origin, edits)
        if (key := described(transform)) not in costs:
            costs[key] = cost(transform)
        return costs[key]

    best, before = list(start), None
    while best != before:
        before = best
        for alternatives in conventions:
            others = [edit for edit in best if edit not in alternatives]
            for offer in (others, *([*others, edit] for edit in alternatives)):
                if offer is others or (cost_of(best) and time.process_time() < deadline):
                    best = min(best, offer, key=lambda edits: cost_of(edits) + PER_CHANGE * len(edits))
    return best
