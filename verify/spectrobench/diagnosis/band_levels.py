"""A front end's bands with its logarithm and gains undone, so that a bank or a window can be fitted to them."""

import math
from typing import Any

import numpy as np

from spectrobench.diagnosis.conventions import variants
from spectrobench.diagnosis.number_fitting import digits
from spectrobench.diagnosis.observations import LOUD, Box, Clips, Observations, noise
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.errors import Unsupported
from spectrobench.stages import Array, Stage

TONE = 3.0  # the amplitude of a sweep over the noise's RMS. It shows small weights, which noise alone would hide
REPEATED_FRAMES = 16  # that are played again twice as loud, to measure each band's slope
LOUDER = 8  # a gain that is large enough to measure a slope well, and too small to meet a clamp below the peak
SAME_SLOPE = 1e-3


class BandLevels:
    """`nepers` is the natural logarithm of each band's amplitude, up to one constant for each band.

    Its rows are the frames in `rows`: first some of plain noise, and then some with a sweep over all frequencies.
    """

    def __init__(self, box: Box, seen: Observations, recipe: Recipe, of_noise: int, of_sweep: int = 0) -> None:
        hop = recipe.framing.hop_length
        edge = 2 + recipe.framing.n_fft // hop
        frames = edge + of_noise + of_sweep + edge
        x = noise(frames * hop, seed=2)
        time = np.arange(of_sweep * hop)
        x[(edge + of_noise) * hop :][: len(time)] += TONE * np.sin(np.pi / 2 * time**2 / max(1, len(time)))
        again = x[: (REPEATED_FRAMES + 2 * edge) * hop]
        self.clips = Clips([LOUD * np.concatenate([x, 2 * again])])

        y = box(self.clips.audio[0])
        if len(y) < frames + edge + REPEATED_FRAMES or np.iscomplexobj(y):
            raise Unsupported("its clips are too short to measure it on")
        y = np.log(y) if seen.is_linear else y
        repeated = slice(edge, edge + REPEATED_FRAMES)
        slopes = np.median(y[frames:][repeated] - y[repeated], axis=0) / math.log(2)
        self.is_live = np.abs(slopes) > SAME_SLOPE * np.nanmax(np.abs(slopes))  # an empty band stays at the floor
        self.slope = float(np.median(slopes[self.is_live]))  # of the result, for each neper of the input
        self.is_normalised = seen.ignores_level
        if not self.is_normalised:
            slopes = np.full(len(slopes), self.slope)

        live = y[edge : frames - edge, self.is_live]
        is_clamped = (live == y[:, self.is_live].min()).any(axis=1)
        self.rows = edge + np.flatnonzero(~is_clamped & np.isfinite(live).all(axis=1))
        self.rows_of_noise = int((self.rows < of_noise).sum())
        self._y = y[self.rows][:, self.is_live]
        self.nepers = self._y / slopes[self.is_live]
        self._is_linear = seen.is_linear
        self.hides_gains = False
        if self.is_normalised:  # that hides the gain of each band, but its height above the floor still shows it
            heights = _heights_above_silence(box, LOUD * again, repeated, hop)[self.is_live]
            self.hides_gains = not np.isfinite(heights).all()
            in_silence = (y[repeated] / slopes).mean(axis=0)[self.is_live] - heights
            self._zero = self.nepers.mean(axis=0) if self.hides_gains else in_silence

    def through(self, recipe: Recipe, up_to: str) -> Array:
        """Return the input of the stage in this role, for the frames that were kept."""
        (result,) = self.clips.through(stages_before(recipe, up_to))
        return result[self.rows]

    def with_plain_gains(self, recipe: Recipe) -> Recipe:
        """Give the recipe the measured slope, and remove the gains that a measured bank or window holds itself."""
        recipe = recipe.without("power_scale", "compression").with_keys("window", normalized=False)
        if digits(recipe["input_scale"].scale) > 1:
            recipe = recipe.without("input_scale")
        factor = self.slope / recipe["power"].exponent
        if self.is_normalised:
            return recipe
        if self._is_linear:
            is_plain = abs(factor - 1) < SAME_SLOPE
            return (
                recipe.without("affine")
                if is_plain
                else recipe.without("affine").with_keys("compression", exponent=_short(factor))
            )
        logs = variants(recipe, "base of the log") + variants(recipe, "decibels")
        scales = {each: _short(factor / each["log"].factor) for each in logs}
        best = min(logs, key=lambda each: (scales[each] != 1, digits(scales[each])))
        if scales[best] == 1:
            return best.without("affine")
        return best.with_keys("affine", scale=scales[best], shift=float(f"{recipe['affine'].shift:.1g}"))

    def bands(self, recipe: Recipe) -> Array:
        """Return what the recipe's bank must give, if its gains are plain. A normalised result leaves a factor open."""
        exponent = recipe["power"].exponent
        if self.is_normalised:
            return np.exp(exponent * (self.nepers - self._zero))
        if self._is_linear:
            return np.exp(self._y / recipe["compression"].exponent)
        affine = recipe["affine"]
        return np.exp((self._y - affine.shift) / affine.scale / recipe["log"].factor)


def _heights_above_silence(box: Box, clip: Array, frames: slice, hop: int) -> Array:
    """Return by how many nepers each band lies above its value in silence, on average over these frames of the clip."""
    y = box(np.concatenate([clip, LOUDER * clip, 0 * clip]))
    plain, louder, silent = (y[part * len(clip) // hop :][frames].mean(axis=0) for part in range(3))
    return math.log(LOUDER) * (plain - silent) / (louder - plain)


def stages_before(recipe: Recipe, role: str) -> tuple[Stage, ...]:
    return recipe.stages[: recipe.roles.index(role)]


def linked_stage(recipe: Recipe, role: str) -> Any:
    """Return the stage as the chain has it, where it knows the size of its input."""
    return recipe.chain.stages[recipe.roles.index(role)]


def _short(value: float) -> float:
    """Round a measured number to as few digits as it allows."""
    forms = (float(f"{value:.{count}g}") for count in range(1, 8))
    return next((form for form in forms if abs(form - value) < 1e-5 * abs(value)), value)
