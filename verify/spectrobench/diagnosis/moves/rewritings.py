"""Other ways to write a chain that fits, and refitting all its numbers at once."""

import math

from spectrobench.diagnosis.moves.gains import LOGARITHMS, with_logarithm
from spectrobench.diagnosis.moves.guards import GUARDS
from spectrobench.diagnosis.moves.offers import Move, Offers, present
from spectrobench.diagnosis.recipe import Recipe


def all_numbers(recipe: Recipe) -> Offers:
    others = ("scale", "scale"), ("affine", "scale"), ("affine", "shift")
    yield Move([recipe], present(recipe, *GUARDS, *others))


def without_gains(recipe: Recipe) -> Offers:
    """Two of them may cancel."""
    plain = recipe.set("window", normalized=False).put("scale", None)
    yield from all_numbers(plain.set("affine", shift=0.0))


def same_function(recipe: Recipe) -> Offers:
    """Other ways to write it: the log's gain may lie in a later scale, and the input's scale in a later shift."""
    if "log" not in recipe:
        return
    for base, gain in LOGARITHMS:
        changed = with_logarithm(recipe, base, gain)[-1]
        ratio = recipe["log"].factor / changed["log"].factor
        ways = [changed.set("affine", scale=ratio * recipe["affine"].scale)]
        if (spread := recipe["normalize"]).std:
            epsilons = {"eps_outside": spread.eps_outside / ratio, "eps_inside": spread.eps_inside / ratio**2}
            ways.append(changed.set("normalize", **epsilons))
        for way in ways:
            yield from all_numbers(way)
    if "power" in recipe and recipe["affine"].scale and recipe["scale"].scale:
        log, power, affine = recipe["log"], recipe["power"], recipe["affine"]
        per_neper = affine.scale * log.factor * power.exponent  # of the input
        now = abs(recipe["scale"].scale)
        for scale in (math.exp(min(max(affine.shift / per_neper, -40), 40)), 2.0**15 / now, 1 / now):
            level, shift = scale**power.exponent, affine.shift - per_neper * math.log(scale)
            moved = recipe.set("scale", scale=scale * recipe["scale"].scale).set("affine", shift=shift)
            moved = moved.set("log", floor=log.floor * level, offset=log.offset * level)
            yield from all_numbers(moved.set("power", add=power.add * scale**2, floor=power.floor * scale**2))
