"""From one recipe to the simplest that fits, a convention at a time."""

import contextlib
import math
from collections.abc import Iterable, Sequence

import numpy as np

from spectrobench.diagnosis import moves, numbers
from spectrobench.diagnosis.moves.gains import normalisation
from spectrobench.diagnosis.moves.offers import Convention, Move
from spectrobench.diagnosis.observations import Observations, OutOfTime, View
from spectrobench.diagnosis.recipe import ROLES, Change, Recipe

ROUNDS = 3
# What a change must gain in misfit, and each digit of its number. A rare one could stand in for several others.
PER_CHANGE, PER_DIGIT, UNUSUAL, RARE = 0.02, 0.01, 0.1, 0.5
HOPELESS = 13.0  # a misfit of a few percent. Floors that are fitted to that mean nothing


class Search:
    """Changes are counted from `origin`. `best` is whole at every moment, since time may run out."""

    def __init__(self, seen: Observations, origin: Recipe, more: Sequence[Convention] = ()) -> None:
        """`more` conventions bear on the shape."""
        self.seen, self.origin, self.more, self.best = seen, origin, list(more), origin
        self.reached: View | None = None  # the strictest view in which it has found a fit
        self.at_one_level: Recipe | None = None  # the fit before any floor was changed
        self.nearness = math.inf  # the misfit of `best` in shape
        self._tried: dict[tuple[object, ...], Recipe] = {}

    def run(self, starts: Iterable[Recipe]) -> "Search":
        with contextlib.suppress(OutOfTime), np.errstate(all="ignore"):
            self.best = min(starts, key=lambda start: self._cost(start, View.SHAPE))
            for _ in range(ROUNDS):
                before = self.best
                self._one_round()
                if self.reached is View.LEVELS or self.best == before:
                    break
            for convention in [*self.more, *moves.REWRITINGS] if self.reached else ():
                self._improve(View.LEVELS, convention)
                self._simplify(View.LEVELS)
        return self

    def _one_round(self) -> None:
        for view in View:
            tiers = moves.CONVENTIONS[view]
            if view is View.SHAPE:
                tiers = [*tiers[:2], self.more, *tiers[2:]]
            while self.seen.misfit(self.best, view) and any(self._improves(view, tier) for tier in tiers):
                self.nearness = self.seen.misfit(self.best, View.SHAPE)  # time may run out before the loop ends
            self.nearness = self.seen.misfit(self.best, View.SHAPE)
            if view >= View.WHOLE or self.reached is None:  # a stricter view may need what this one cannot see
                self._simplify(view)
            if not self.seen.misfit(self.best, view):
                self.reached = max(view, self.reached or view)
                self.at_one_level = self.best if view is View.WHOLE else self.at_one_level
            elif view is View.WHOLE and self.seen.misfit(self.best, view) > HOPELESS:
                return

    def _improves(self, view: View, tier: Sequence[Convention]) -> bool:
        before = self.best
        for convention in tier:
            if self.seen.misfit(self.best, view) and (convention is not normalisation or self.seen.ignores_level):
                self._improve(view, convention)
        return self.best != before

    def _improve(self, view: View, convention: Convention) -> None:
        offers = [self._carried_out(view, each) if isinstance(each, Move) else each for each in convention(self.best)]
        for offer in dict.fromkeys(map(_without_neutral, offers)):
            self._consider(offer, view)

    def _simplify(self, view: View) -> None:
        """Takes back each change that is no longer needed."""
        for change in self.best.changes_from(self.origin):
            self._consider(self.best.undone(change, self.origin), view)

    def _consider(self, recipe: Recipe, view: View) -> None:
        to_beat = self._cost(self.best, view) - PER_DIGIT / 2
        if self.seen.misfit(recipe, min(view, View.WHOLE)) < to_beat and self._cost(recipe, view) < to_beat:
            self.best = recipe

    def _carried_out(self, view: View, move: Move) -> Recipe:
        if (key := (view, *move.starts, move.free)) not in self._tried:
            start = min(move.starts, key=lambda each: self.seen.misfit(each, view))
            found = numbers.fitted(self.seen, view, start, move.free)
            is_worth_it = self.seen.misfit(found, view) < self._cost(self.best, view)
            self._tried[key] = numbers.rounded(self.seen, view, found, move.free) if is_worth_it else found
        return self._tried[key]

    def _cost(self, recipe: Recipe, view: View) -> float:
        """The shape counts in every view, so that none gives it up for its own ends."""
        misfit = sum(self.seen.misfit(recipe, each) for each in {view, View.SHAPE})
        return misfit + sum(_price(change, recipe) for change in recipe.changes_from(self.origin))


def _price(change: Change, recipe: Recipe) -> float:
    role, key, value = change
    if key is None:
        keys = value.keys.items() if value else ()
        given = (Change(role, *each) for each in keys if each not in ROLES[role].keys.items())
        return PER_CHANGE + sum(_price(each, recipe) for each in given)
    digits = numbers.digits(value) if isinstance(value, float) else 0
    if key in ("sample_rate", "beta") or (key == "exponent" and digits > 2):
        return RARE + PER_DIGIT * digits
    is_unusual = {
        "win_length": lambda: value % 10 and value % 16 and value % recipe.geometry.hop_length,
        "center": lambda: isinstance(value, tuple),
        "gain": lambda: value not in (1, 10, 20),
        "scale": lambda: value not in (1, 2**15, 2**15 - 1) and (role == "scale" or value > 1),
    }.get(key, bool)
    return (UNUSUAL if is_unusual() else PER_CHANGE) + PER_DIGIT * digits


def _without_neutral(recipe: Recipe) -> Recipe:
    for role, neutral in moves.NEUTRAL.items():
        if role in recipe and recipe[role] == neutral:
            recipe = recipe.put(role, None)
    return recipe
