"""Measuring a window that no formula gives, by Gauss-Newton on all of its samples."""

import time

import numpy as np

from spectrobench.diagnosis.band_levels import BandLevels, linked_stage
from spectrobench.diagnosis.conventions import PLAIN_WINDOW, variants
from spectrobench.diagnosis.observations import Box, Observations, OutOfTime
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.stages import Array, ArrayFile

BANDS = 16  # that are fitted: the widest, since those depend least on the details of a bank
ITERATIONS = 12
SECONDS = 25.0  # of CPU time for all fits of one window. An iteration grows with the cube of the frame's length
SETTLED = 1e-7  # an update below this fraction of the window's peak ends the fit
NEGLIGIBLE = 1e-6  # of the peak. A smaller sample is zero


class WindowFit:
    def __init__(self, box: Box, seen: Observations, recipe: Recipe) -> None:
        self._levels = BandLevels(box, seen, recipe, 100 + 8 * recipe.framing.frame.length // BANDS)
        self._deadline = time.process_time() + SECONDS

    def applied_to(self, recipe: Recipe) -> Recipe:
        """Put the window that fits best in place of the recipe's. It fills the frame, and holds any overall gain."""
        recipe = self._levels.with_plain_gains(recipe)
        frames = self._levels.through(recipe, "window")
        fourier, power = linked_stage(recipe, "fourier"), linked_stage(recipe, "power")
        bank, bands = self._widest_bands(recipe)
        window = linked_stage(recipe, "window").table.copy()
        for _ in range(ITERATIONS):
            if time.process_time() > self._deadline:
                raise OutOfTime
            spectrum = fourier.forward(frames * window)
            model = power.forward(spectrum) @ bank
            slopes = np.array(
                [
                    frames * fourier.adjoint(frames, power.adjoint(spectrum, weights / column[:, None]))
                    for weights, column in zip(bank.T, model.T)
                ]
            )
            errors = np.log(bands / model).T
            # Each band may have a gain of its own, which a later step explains.
            slopes = (slopes - slopes.mean(axis=1, keepdims=True)).reshape(-1, len(window))
            errors = (errors - errors.mean(axis=1, keepdims=True)).ravel()
            gram = slopes.T @ slopes
            update = np.linalg.solve(gram + 1e-9 * gram.diagonal().mean() * np.eye(len(gram)), slopes.T @ errors)
            window += update
            if np.abs(update).max() < SETTLED * np.abs(window).max():
                break
        window[np.abs(window) < NEGLIGIBLE * np.abs(window).max()] = 0
        return min((self._with_gain(each, window) for each in variants(recipe, "mel norm")), key=lambda pair: pair[0])[
            1
        ]

    def _widest_bands(self, recipe: Recipe) -> tuple[Array, Array]:
        """Return a matrix of (bins, bands), and what it must give. Without a bank, neighbouring bins are added up."""
        bands = self._levels.bands(recipe)
        role = next((role for role in ("mel", "bank") if role in recipe), None)
        if role:
            return linked_stage(recipe, role).table[:, self._levels.is_live][:, -BANDS:], bands[:, -BANDS:]
        bins = len(self._levels.is_live)
        groups = np.eye(BANDS)[np.arange(bins) * BANDS // bins] * self._levels.is_live[:, None]
        groups[[0, -1]] = 0  # in a one-sided density these two have half the gain of their neighbours
        return groups, bands @ groups[self._levels.is_live]

    def _with_gain(self, recipe: Recipe, window: Array) -> tuple[float, Recipe]:
        """Scale the window so that the bands have the right level. Also return how much their gains still differ."""
        bank, bands = self._widest_bands(recipe)
        spectrum = linked_stage(recipe, "fourier").forward(self._levels.through(recipe, "window") * window)
        gains = np.median(bands / (linked_stage(recipe, "power").forward(spectrum) @ bank), axis=0)
        gain = np.median(gains) ** (1 / recipe["power"].exponent)
        scaled = window / np.abs(window).max() if self._levels.is_normalised else gain * window
        keys = PLAIN_WINDOW | {"name": "hann", "periodic": True, "length": None, "file": ArrayFile.of("", scaled)}
        return float(np.log(gains).std()), recipe.with_keys("window", **keys)
