"""Fitting the numbers of a recipe, and rounding them to those that someone would have typed."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from spectrobench.diagnosis.conventions import Aspect
from spectrobench.diagnosis.observations import EXACT, Comparer, Residuals, misfit_of
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.stages import Array

Number = tuple[str, str]  # a role, and a key of its stage

ITERATIONS = 12
FINE = EXACT / 8  # numbers are fitted, and judged when rounded, down to this error
LARGE_GAIN = 0.5  # an update that lowers the misfit by this much is taken without trying other lengths
NEGLIGIBLE_GAIN = 0.003
# These keys may have any order of magnitude, so they are fitted on a log scale.
_ON_A_LOG_SCALE = {"offset", "floor", "add", "eps_inside", "eps_outside", "range", "scale"}
_SIGNED = {"shift", "gain"}
# A band's noise makes the misfit rough on a small scale. So these start with a wide finite difference, in Hz.
_FIRST_STEPS = {"f_min": 30.0, "f_max": -150.0}
_SMALLEST_STEP = 1e-5


def fitted(seen: Comparer, aspect: Aspect, recipe: Recipe, free: Sequence[Number]) -> Recipe:
    """Minimise the misfit over the free numbers, by reweighted Gauss-Newton with finite differences."""
    residuals = seen.residuals(recipe, aspect)
    if not free or not residuals:
        return recipe
    steps = np.array([_FIRST_STEPS.get(key, _SMALLEST_STEP) for _, key in free])
    for _ in range(ITERATIONS):
        before = misfit_of(residuals, FINE)
        nudged = [seen.residuals(_moved(recipe, [number], [step]), aspect) for number, step in zip(free, steps)]
        if not all(nudged):
            break
        update = _gauss_newton_update(free, residuals, nudged, steps)
        for candidate in [_moved(recipe, free, length * update) for length in (1, 2.5, 0.3)]:
            candidate_residuals = seen.residuals(candidate, aspect)
            if misfit_of(candidate_residuals, FINE) < misfit_of(residuals, FINE):
                recipe = candidate
                residuals = candidate_residuals
                if misfit_of(residuals, FINE) < before - LARGE_GAIN:
                    break
        has_stalled = misfit_of(residuals, FINE) > before - NEGLIGIBLE_GAIN
        if has_stalled and (misfit_of(residuals) == 0 or np.abs(steps).max() < 1):
            break
        largest_steps = np.maximum(np.abs(steps) / 2, _SMALLEST_STEP)
        steps = np.sign(steps) * np.clip(np.abs(update) / 2, _SMALLEST_STEP, largest_steps)
    return recipe


def rounded(seen: Comparer, aspect: Aspect, recipe: Recipe, free: Sequence[Number]) -> Recipe:
    """Give each free number its shortest form that fits about as well. Near a fit, the misfit is noisier."""
    for role, key in free:
        slack = min(0.3, NEGLIGIBLE_GAIN + 3 / (1 + seen.misfit(recipe, aspect)) ** 3)
        allowed = misfit_of(seen.residuals(recipe, aspect), FINE) + slack
        for value in _short_forms(getattr(recipe[role], key), key):
            candidate = _with_number(recipe, role, key, value)
            if misfit_of(seen.residuals(candidate, aspect), FINE) <= allowed:
                break
        recipe = candidate  # if none fits as well, the longest: further digits only follow the rounding errors
    return recipe


def digits(value: float) -> int:
    """Count the significant digits of a number. A power of two, or e, counts as one."""
    is_a_power_of_two = math.frexp(value)[0] == 0.5
    if is_a_power_of_two or value == math.e:
        return 1
    mantissa = f"{abs(value):.8e}".partition("e")[0]
    return len(mantissa.replace(".", "").rstrip("0"))


def _gauss_newton_update(free: Sequence[Number], residuals: Residuals, nudged: list[Residuals], steps: Array) -> Array:
    weights = _weights(residuals)
    errors = _flat(residuals)
    slopes = np.array([(_flat(each) - errors) * weights for each in nudged]) / steps[:, None]
    damping = [1e-2 if key in _ON_A_LOG_SCALE else 0 for _, key in free]  # an epsilon that hardly acts would leap away
    return -np.linalg.lstsq(slopes @ slopes.T + np.diag(damping), slopes @ (errors * weights), rcond=1e-14)[0]


def _short_forms(value: float, key: str) -> Iterator[float]:
    if key not in _ON_A_LOG_SCALE:
        yield 0.0
    for count in range(1, 9):
        yield float(f"{value:.{count}g}")
        if count == 1 and value > 0 and key in _ON_A_LOG_SCALE:
            yield 2.0 ** round(math.log2(value))


def _moved(recipe: Recipe, free: Sequence[Number], steps: Sequence[float] | Array) -> Recipe:
    for (role, key), step in zip(free, steps):
        value = getattr(recipe[role], key)
        if key in _ON_A_LOG_SCALE:
            value *= math.exp(min(max(step, -30), 30))
        else:
            value += step
        recipe = _with_number(recipe, role, key, float(value))
    return recipe


def _with_number(recipe: Recipe, role: str, key: str, value: float) -> Recipe:
    """Set the key to the nearest value that it can have."""
    if key == "f_max":
        value = min(value, recipe[role].sample_rate / 2)
    if key == "coefficient":  # a huge pre-emphasis is a delay, and would hide frames that start a sample too early
        value = min(value, 1.0)
    if key not in _SIGNED and key not in _ON_A_LOG_SCALE:
        value = max(value, 0.0)
    return recipe.with_keys(role, **{key: value})


def _flat(residuals: Residuals) -> Array:
    return np.concatenate([errors.ravel() for _, errors in residuals])


def _weights(residuals: Residuals) -> Array:
    """Weigh each cell so that least squares minimises the misfit, which is a sum of logs of mean absolute errors."""
    weights = []
    for weight, errors in residuals:
        sizes = np.abs(errors).ravel()
        mean = sizes.mean() + FINE
        weights.append(np.sqrt(weight / (sizes.size * mean * (sizes + mean))))
    return np.concatenate(weights)
