"""Conventions that show only in quiet cells: floors, epsilons and the clamp below the peak."""

import itertools
import math

from spectrobench.diagnosis.moves.gains import norms, offset
from spectrobench.diagnosis.moves.offers import Move, Offers, present, varied
from spectrobench.diagnosis.numbers import Number
from spectrobench.diagnosis.recipe import Recipe

GUARDS: tuple[Number, ...] = (
    ("power", "add"), ("power", "floor"), ("log", "offset"), ("log", "floor"), ("below_peak", "range"),
    ("normalize", "eps_inside"), ("normalize", "eps_outside"),
)  # fmt: skip
EPSILONS = (1e-1, 1e-3, 1e-5, 1e-7, 1e-10, 1e-13, 1e-16, 1e-19)


def peak(recipe: Recipe) -> Offers:
    """What is floored depends on the bank's norm too."""
    if "log" not in recipe:
        return
    yield recipe.put("below_peak", None)
    decibel = abs(recipe["log"].factor) * math.log(10) / 20 * recipe["power"].exponent
    for normed in norms(recipe):
        starts = varied(normed, "below_peak", "range", [decibel * each for each in (30, 45, 60, 80, 100, 130, 160)])
        yield Move(starts, (("below_peak", "range"),))


def loud_guards(recipe: Recipe) -> Offers:
    """Empty bands have the value of the log's guard, and a DCT spreads that over all its results."""
    if "dct" in recipe and "log" in recipe:
        yield Move(varied(recipe.set("log", offset=0.0), "log", "floor", EPSILONS), (("log", "floor"),))


def _guarded(recipe: Recipe, role: str, *keys: str) -> Offers:
    """With neither of its two guards, one, or both. The others are fitted along with it."""
    if role not in recipe:
        return
    bare = recipe.set(role, **dict.fromkeys(keys, 0.0))
    yield Move([bare], present(bare, *GUARDS))
    for key in keys:
        for start in dict.fromkeys([bare, recipe]):
            starts = varied(start, role, key, EPSILONS)
            yield Move(starts, present(starts[0], *GUARDS))


def log_guard(recipe: Recipe) -> Offers:
    return _guarded(recipe, "log", "floor", "offset")


def power_guard(recipe: Recipe) -> Offers:
    return _guarded(recipe, "power", "add", "floor")


def both_guards(recipe: Recipe) -> Offers:
    """Those of the power and of the log each hide a part of the other."""
    if "log" not in recipe or "power" not in recipe:
        return
    bare = recipe.set("log", floor=0.0, offset=0.0).set("power", floor=0.0, add=0.0)
    yield from (*log_guard(bare), *power_guard(bare))
    for inner, size, outer in itertools.product(("add", "floor"), (1e-6, 1e-9, 1e-12), ("floor", "offset")):
        starts = varied(bare.set("power", **{inner: size}), "log", outer, EPSILONS)
        yield Move(starts, present(starts[0], *GUARDS))


def spread_guard(recipe: Recipe) -> Offers:
    if recipe["normalize"].std:
        yield from _guarded(recipe, "normalize", "eps_outside", "eps_inside")


def hidden_gains(recipe: Recipe) -> Offers:
    """Behind a normalisation, these show only in where the guards act."""
    if "normalize" in recipe or recipe["below_peak"].subtract:
        yield from offset(recipe)
        yield from (Move([normed], present(normed, *GUARDS)) for normed in norms(recipe))
