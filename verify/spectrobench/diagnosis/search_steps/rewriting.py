"""The steps that try other ways to write the same function."""

import math

from spectrobench.diagnosis.recipe import Recipe
from spectrobench.diagnosis.search_steps.candidates import Candidates
from spectrobench.diagnosis.search_steps.floors import all_numbers
from spectrobench.diagnosis.search_steps.gains import logarithms, with_the_clamp_of


def without_offsets(recipe: Recipe) -> Candidates:
    """Remove all that shifts a logarithm, since two such things may cancel."""
    plain = recipe.with_keys("window", normalized=False).without("input_scale")
    return all_numbers(plain.with_keys("affine", shift=0.0))


def moved_gains(recipe: Recipe) -> Candidates:
    """Trade the log's gain for a later scale or normalisation, and the input's scale for a later shift."""
    if "log" not in recipe:
        return
    for other_log in logarithms(recipe):
        other_log = with_the_clamp_of(recipe, other_log)
        ratio = recipe["log"].factor / other_log["log"].factor
        yield from all_numbers(other_log.with_keys("affine", scale=ratio * recipe["affine"].scale))
        normalize = recipe["normalize"]
        if normalize.std:
            epsilons = {"eps_outside": normalize.eps_outside / ratio, "eps_inside": normalize.eps_inside / ratio**2}
            yield from all_numbers(other_log.with_keys("normalize", **epsilons))
    input_scale = abs(recipe["input_scale"].scale)
    if "power" in recipe and recipe["affine"].scale and input_scale:
        for factor in (_factor_of_the_shift(recipe), 2.0**15 / input_scale, 1 / input_scale):
            yield from all_numbers(_with_scaled_input(recipe, factor))


def scale_of_the_power(origin: Recipe, recipe: Recipe) -> Candidates:
    """Trade the input's scale and an added shift for a scale of the power, which may be a plain number such as 2."""
    if "power" not in recipe or "log" not in recipe or not recipe["affine"].scale:
        return
    factor = _factor_of_the_shift(recipe, down_to=origin["affine"].shift)
    for start in dict.fromkeys([recipe, _with_scaled_input(recipe, factor)]):
        yield from _with_scaled_power(start)


def _with_scaled_power(recipe: Recipe) -> Candidates:
    factor = abs(recipe["input_scale"].scale)
    power = recipe["power"]
    unscaled = recipe.without("input_scale").with_keys(
        "power", add=power.add / factor**2, floor=power.floor / factor**2
    )
    scale = recipe["power_scale"].scale * factor**power.exponent
    yield from all_numbers(unscaled.with_keys("power_scale", scale=scale))


def _factor_of_the_shift(recipe: Recipe, down_to: float = 0.0) -> float:
    """Return the scale of the input that would make up for lowering the result's shift."""
    return math.exp(min(max((recipe["affine"].shift - down_to) / _shift_per_neper(recipe), -40), 40))


def _shift_per_neper(recipe: Recipe) -> float:
    """Tell by how much the result rises when the input is multiplied by e."""
    return recipe["affine"].scale * recipe["log"].factor * recipe["power"].exponent


def _with_scaled_input(recipe: Recipe, factor: float) -> Recipe:
    """Multiply the input by the factor, and change the floors and the shift so that the result stays the same."""
    log = recipe["log"]
    power = recipe["power"]
    level = factor**power.exponent
    shift = recipe["affine"].shift - _shift_per_neper(recipe) * math.log(factor)
    recipe = recipe.with_keys("input_scale", scale=factor * recipe["input_scale"].scale).with_keys(
        "affine", shift=shift
    )
    recipe = recipe.with_keys("log", floor=log.floor * level, offset=log.offset * level)
    return recipe.with_keys("power", add=power.add * factor**2, floor=power.floor * factor**2)
