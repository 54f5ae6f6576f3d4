"""Measuring a bank that no formula gives, by regression of the bands on the power spectrum."""

import functools
import time

import numpy as np

from spectrobench.diagnosis.band_levels import BandLevels, linked_stage, stages_before
from spectrobench.diagnosis.conventions import Aspect
from spectrobench.diagnosis.observations import Box, Observations, OutOfTime, Residuals, misfit_of
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.stages import Array, ArrayFile, Bank, Stage

MOST_BINS = 257  # that a search regresses on. Of a larger spectrum it takes the lowest, and the bands well inside them
SEARCH_FRAMES = 400
GAIN_FRAMES = 100
LEAST_EXPONENT = 0.25  # of the power. Under a smaller one all bins are near 1, and any bank fits
SIGNIFICANT = 6  # a weight counts as zero unless it is this many times its standard error
CLEARLY_WORSE = 4  # a fit that leaves this many times the variance of another


class AnyBank:
    """Stands in for `Observations`, and gives each recipe the best of all banks. So a search finds what precedes it."""

    ignores_level = False

    def __init__(self, box: Box, seen: Observations, recipe: Recipe, seconds: float) -> None:
        self._deadline = time.process_time() + seconds
        self._levels = BandLevels(box, seen, recipe, SEARCH_FRAMES)
        table = linked_stage(recipe, "mel").table[:, self._levels.is_live]
        self._fraction = min(1.0, MOST_BINS / len(table))  # of the spectrum that is used
        is_inside = ~table[int(0.6 * MOST_BINS) :].any(axis=0) | (self._fraction == 1)
        nepers = self._levels.nepers[:, is_inside]
        self._nepers = nepers - nepers.mean(axis=0)
        self._residuals = functools.lru_cache(4096)(self._of_spectrum)

    def misfit(self, recipe: Recipe, aspect: Aspect) -> float:
        return misfit_of(self.residuals(recipe, aspect))

    def residuals(self, recipe: Recipe, aspect: Aspect) -> Residuals:
        if time.process_time() > self._deadline:
            raise OutOfTime
        if recipe["power"].exponent < LEAST_EXPONENT:
            return []
        return self._residuals(stages_before(recipe, "mel"), recipe["power"].exponent)

    def _of_spectrum(self, stages: tuple[Stage, ...], exponent: float) -> Residuals:
        try:
            (power,) = self._levels.clips.through(stages)
            power = power[self._levels.rows, : round(self._fraction * power.shape[1])]
        except (ValueError, IndexError):
            return []
        if power.shape[1] > 0.8 * len(power):  # so many weights would fit anything
            return []
        bands = np.exp(exponent * self._nepers)
        weights, _ = _regression(power, bands)
        return [(1.0, (bands - power @ weights) / (bands + bands.mean(axis=0)))]


def with_measured_bank(box: Box, seen: Observations, recipe: Recipe) -> Recipe:
    """Put a measured bank in place of the recipe's formula. All that precedes it must be right."""
    formula = linked_stage(recipe, "mel").table
    bins = len(formula)
    levels = BandLevels(box, seen, recipe, of_noise=bins + 60, of_sweep=3 * bins // 2)
    recipe = levels.with_plain_gains(recipe)
    power = levels.through(recipe, "mel")
    bands = levels.bands(recipe)
    rough, errors = _regression(power, bands)
    table = np.zeros(formula.shape)
    for column, band in enumerate(np.flatnonzero(levels.is_live)):
        is_used = np.convolve(np.abs(rough[:, column]) > SIGNIFICANT * errors[:, column], np.ones(5), "same") > 0
        table[:, band] = _weights_of_one_band(power, bands[:, column], is_used)
    if levels.hides_gains:  # any gain of a band gives the same result, so it takes that of the formula
        table *= np.nan_to_num(formula.sum(axis=0) / table.sum(axis=0), posinf=0) + (formula.sum(axis=0) == 0)
    elif levels.is_normalised:  # it was measured in units of the floor, which is most likely a power of ten
        table /= 10 ** np.round(np.log10(table.max()))
    return recipe.without("mel").with_stage("bank", Bank(ArrayFile.of("", table)))


def with_measured_gains(box: Box, seen: Observations, recipe: Recipe) -> Recipe:
    """Add a bank that only gives each bin a gain. All that precedes it must be right."""
    levels = BandLevels(box, seen, recipe, of_noise=GAIN_FRAMES)
    recipe = levels.with_plain_gains(recipe).with_stage("bank", Bank())
    gains = np.zeros(len(levels.is_live))
    gains[levels.is_live] = np.median(levels.bands(recipe) / levels.through(recipe, "bank")[:, levels.is_live], axis=0)
    return recipe.with_keys("bank", file=ArrayFile.of("", np.diag(gains)))


def _weights_of_one_band(power: Array, band: Array, is_used: Array) -> Array:
    """Fit relative errors, as a logarithm has them. Weights that are not significant become exactly zero.

    A band whose tails never end, such as a gammatone's, keeps them all, since together they count.
    """
    relative, ones = power / band[:, None], np.ones((len(band), 1))
    weights = np.zeros(len(is_used))
    for _ in range(3):
        if not is_used.any():
            break
        fitted, errors = _regression(relative[:, is_used], ones)
        weights[:] = 0
        weights[is_used] = fitted[:, 0]
        is_significant = np.abs(fitted[:, 0]) > SIGNIFICANT * errors[:, 0]
        if is_significant.all():
            break
        is_used[is_used] = is_significant
    with_tails = _regression(relative, ones)[0][:, 0]

    def variance_left(each: Array) -> float:
        return float(np.square(relative @ each - 1).sum() / max(1, len(band) - np.count_nonzero(each)))

    return with_tails if variance_left(weights) > CLEARLY_WORSE * variance_left(with_tails) else weights


def _regression(inputs: Array, outputs: Array) -> tuple[Array, Array]:
    """Return the least-squares weights of (inputs, outputs), and their standard errors."""
    sizes = np.linalg.norm(inputs, axis=0) + 1e-300
    scaled = inputs / sizes
    inverse = np.linalg.inv(scaled.T @ scaled + 1e-13 * np.eye(len(sizes)))
    weights = inverse @ (scaled.T @ outputs)
    spread = np.linalg.norm(outputs - scaled @ weights, axis=0) / np.sqrt(max(1, len(inputs) - len(sizes)))
    return weights / sizes[:, None], np.outer(np.sqrt(np.abs(inverse.diagonal())) / sizes, spread)
