"""Fitting the numbers of a recipe, and rounding them to those that someone would have typed."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from spectrobench.diagnosis.observations import EXACT, Observations, View, total
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.stages import Array

Number = tuple[str, str]  # a role and a key

ITERATIONS = 12
FINE = EXACT / 8  # numbers are fitted, and judged when rounded, down to this misfit
# Keys that may have any order of magnitude. They move by factors.
_BY_FACTORS = {"offset", "floor", "add", "eps_inside", "eps_outside", "range", "scale"}
_SIGNED = {"shift", "gain"}
# A band's noise makes the misfit rough on a small scale. So these start with a wide step, which sees past that.
_FIRST_STEPS = {"f_min": 30.0, "f_max": -150.0}
_SMALLEST_STEP = 1e-5


def fitted(seen: Observations, view: View, recipe: Recipe, free: Sequence[Number]) -> Recipe:
    """By Gauss and Newton, with weights that make it minimise the misfit."""
    steps = np.array([_FIRST_STEPS.get(key, _SMALLEST_STEP) for _, key in free])
    damping = [1e-2 if key in _BY_FACTORS else 0 for _, key in free]  # a guard that hardly acts would leap away
    groups = seen.residuals(recipe, view)
    for _ in range(ITERATIONS if free and groups else 0):
        weights, here, before = _weights(groups), _flat(groups), total(groups, FINE)
        nudged = [seen.residuals(_moved(recipe, [number], [step]), view) for number, step in zip(free, steps)]
        if not all(nudged):
            break
        slopes = np.array([(_flat(each) - here) * weights for each in nudged])
        slopes /= steps[:, None]
        update = -np.linalg.lstsq(slopes @ slopes.T + np.diag(damping), slopes @ (here * weights), rcond=1e-14)[0]
        trials = [_moved(recipe, free, share * update) for share in (1, 2.5, 0.3)]
        for trial in trials:
            if total(found := seen.residuals(trial, view), FINE) < total(groups, FINE):
                recipe, groups = trial, found
                if total(groups, FINE) < before - 0.5:
                    break
        if total(groups, FINE) > before - 0.003 and (not total(groups) or np.abs(steps).max() < 1):
            break
        steps = np.sign(steps) * np.clip(np.abs(update) / 2, _SMALLEST_STEP, np.maximum(np.abs(steps) / 2, 1e-5))
    return recipe


def rounded(seen: Observations, view: View, recipe: Recipe, free: Sequence[Number]) -> Recipe:
    """Each number in turn takes its shortest form that fits about as well."""
    for role, key in free:
        allowed = total(seen.residuals(recipe, view), FINE) + min(0.3, 0.003 + 3 / (1 + seen.misfit(recipe, view)) ** 3)
        for value in _short_forms(getattr(recipe[role], key), key):
            if total(seen.residuals(trial := _with(recipe, role, key, value), view), FINE) <= allowed:
                recipe = trial
                break
    return recipe


def digits(value: float) -> int:
    """How many it takes to write. A power of two counts as short."""
    if value and math.frexp(value)[0] == 0.5 or value == math.e:
        return 1
    return len(f"{abs(value):.8e}".partition("e")[0].replace(".", "").rstrip("0"))


def _short_forms(value: float, key: str) -> Iterator[float]:
    if key not in _BY_FACTORS:
        yield 0.0
    for count in range(1, 9):
        yield float(f"{value:.{count}g}")
        if count == 1 and value > 0 and key in _BY_FACTORS:
            yield 2.0 ** round(math.log2(value))


def _moved(recipe: Recipe, free: Sequence[Number], steps: Sequence[float] | Array) -> Recipe:
    for (role, key), step in zip(free, steps):
        value = getattr(recipe[role], key)
        value = value * math.exp(min(max(step, -30), 30)) if key in _BY_FACTORS else value + step
        recipe = _with(recipe, role, key, float(value))
    return recipe


def _with(recipe: Recipe, role: str, key: str, value: float) -> Recipe:
    if key == "f_max":
        value = min(value, recipe[role].sample_rate / 2)
    return recipe.set(role, **{key: value if key in _SIGNED | _BY_FACTORS else max(value, 0.0)})


def _flat(groups: list[tuple[float, Array]]) -> Array:
    return np.concatenate([r.ravel() for _, r in groups])


def _weights(groups: list[tuple[float, Array]]) -> Array:
    sizes = [(weight, np.abs(r).ravel(), np.abs(r).mean() + FINE) for weight, r in groups]
    return np.concatenate([np.sqrt(weight / (r.size * mean * (r + mean))) for weight, r, mean in sizes])
