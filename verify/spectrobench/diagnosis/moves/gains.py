"""Conventions that scale or shift the result: norms, the log, the lifter and normalisation."""

import math
from dataclasses import replace

from spectrobench.diagnosis.moves.offers import Move, Offers, either, varied
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.stages import Normalize, Valid

LOGARITHMS = ((math.e, 1.0), (10.0, 1.0), (10.0, 10.0), (10.0, 20.0), (2.0, 1.0))  # base and gain
NORMALISATIONS = (False, True, "frame_length")  # of a window


def norms(recipe: Recipe) -> list[Recipe]:
    return varied(recipe, "mel", "norm", (None, "slaney")) if "mel" in recipe else [recipe]


def with_logarithm(recipe: Recipe, base: float, gain: float) -> list[Recipe]:
    """With the peak's range as it is written, and as it acts."""
    changed = recipe.set("log", base=base, gain=gain)
    if "below_peak" not in recipe:
        return [changed]
    factor = abs(changed["log"].factor / recipe["log"].factor)
    return [changed, changed.set("below_peak", range=float(f"{factor * recipe['below_peak'].range:.12g}"))]


def gain(recipe: Recipe) -> Offers:
    if "log" not in recipe:
        if "power" in recipe:
            role = "compression" if "mel" in recipe else "power"
            yield from (recipe.put("compression", None), Move([recipe.set(role)], ((role, "exponent"),)))
        return
    unscaled = recipe.set("affine", scale=1.0) if "affine" in recipe else recipe
    for start in dict.fromkeys([recipe, unscaled]):
        for cosines in varied(start, "dct", "norm", ("ortho", None)) if "dct" in recipe else [start]:
            for powered in [cosines] if "mel" in recipe else varied(cosines, "power", "exponent", (1.0, 2.0)):
                yield from (each for form in LOGARITHMS for each in with_logarithm(powered, *form))


def gain_numbers(recipe: Recipe) -> Offers:
    if "dct" in recipe:
        for cosines in varied(recipe, "dct", "norm", ("ortho", None)):
            yield Move(varied(cosines, "dct", "lifter", range(0, 61, 2)))
            for lifted in varied(cosines.set("affine"), "dct", "lifter", (0.0, 22.0)):
                yield Move(varied(lifted, "affine", "scale", (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)), (("affine", "scale"),))
    for form in LOGARITHMS[:4] if "log" in recipe else ():
        yield from (Move([each], (("affine", "scale"),)) for each in with_logarithm(recipe.set("affine"), *form))
    if "log" in recipe and "below_peak" not in recipe:
        yield Move([recipe], (("log", "gain"),))


def lifter(recipe: Recipe) -> Offers:
    """It bends the gains that `gain` would fit."""
    if "dct" in recipe:
        for lifted in varied(recipe, "dct", "lifter", (0.0, 22.0)):
            yield from gain(lifted)


def normalisation(recipe: Recipe) -> Offers:
    now, hop = recipe["normalize"], recipe.geometry.hop_length
    now = now if now.std else replace(now, eps_outside=1e-5)
    zeroed = recipe.put("cut", None).put("valid_frames", Valid(per=hop))
    for masked in dict.fromkeys([recipe, recipe.put("valid_frames", None), zeroed]):
        yield masked.put("normalize", None)
        for over in ("time", "clip", "frame"):
            yield masked.put("normalize", Normalize(over))
            yield from (masked.put("normalize", replace(now, over=over, std=True, ddof=ddof)) for ddof in (0, 1))


def offset(recipe: Recipe) -> Offers:
    for normed in norms(recipe):
        for scaled in dict.fromkeys([normed, normed.put("scale", None)]):
            yield from varied(scaled, "window", "normalized", NORMALISATIONS)
    if "below_peak" in recipe:
        yield from varied(recipe, "below_peak", "subtract", (True, False))
    yield from either(recipe, "clip_mean")


def offset_numbers(recipe: Recipe) -> Offers:
    for normed in norms(recipe):
        plain = normed.set("window", normalized=False)
        unshifted = plain.set("affine", shift=0.0) if "affine" in recipe else plain
        for start in dict.fromkeys([normed, unshifted, unshifted.set("window", normalized=True)]):
            yield Move([start.set("scale")], (("scale", "scale"),))
        key = "shift" if "log" in recipe else "scale"
        for start in dict.fromkeys([normed, plain.put("scale", None)]):
            yield Move([start.set("affine")], (("affine", key),))
        if "below_peak" in recipe:
            yield Move([plain.set("below_peak", subtract=True).set("affine")], (("affine", "shift"),))
