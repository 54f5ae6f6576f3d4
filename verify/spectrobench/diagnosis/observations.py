"""Audio that tells conventions apart, what a front end made of it, and how far a recipe lies from that."""

import functools
import math
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Protocol

import numpy as np

from spectrobench.diagnosis.conventions import Aspect
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.stages import (
    WAVEFORM,
    Array,
    Frame,
    Pad,
    Port,
    Stack,
    Stage,
    branch_refusal,
    lengths_through,
    open_branch,
)

Box = Callable[[Array], Array]  # the code under test: from one clip to (frames, bands)
Counts = tuple[tuple[int, int], ...]  # clip lengths, each with the number of frames of its result
Residuals = list[tuple[float, Array]]  # for each group of cells, its weight and its errors

# Errors are relative to how much a band varies. float32 leaves up to 1e-5, and the finest conventions 3e-4.
EXACT = 3e-5
NON_FINITE_ERROR = 10.0  # the error of a cell that is finite on one side alone
EDGE_WEIGHT = 0.4  # the weight of the first frames, and of the last
FRAME_COUNT_WEIGHT = 0.1
ENERGY_PRECISION = 10  # the mean of an energy is known this many times as well as one cell

LOUD = 300.0  # about the RMS of 16-bit integers, at which no floor or epsilon matters
COLOURS = 10  # the wandering noise passes through this many spectra
DC_OFFSET = 0.15  # of the wandering noise, so that a removed mean shows
GAINS = (1.0, 1e-2, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10, 1e-12, 0.0)
FADE = 4.5, -6.5  # the powers of ten at its ends. It starts at the peak of 16-bit integers


def noise(samples: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal(samples)


def wandering_noise(samples: int) -> Array:
    """Make loud noise whose level and colour wander, both slowly and quickly.

    Under a logarithm, the level shows where the frames lie whatever the bank is, and the colour shows the bank
    wherever the frames lie. So each right guess lowers the misfit, even while others are wrong.
    """
    rng = np.random.default_rng(1)
    position = np.linspace(0, 1, samples)
    spectrum = np.fft.rfft(rng.standard_normal(samples))
    pitch = np.sqrt(np.linspace(0, 1, len(spectrum)))

    def random_gain(axis: Array, knots: tuple[int, ...], decibels: float) -> Array:
        parts = [np.interp(axis, np.linspace(0, 1, count), rng.uniform(-decibels, decibels, count)) for count in knots]
        return 10 ** (np.sum(parts, axis=0) / 20)

    coloured = np.zeros(samples)
    for index in range(COLOURS):
        crossfade = np.maximum(0, 1 - np.abs((COLOURS - 1) * position - index))
        coloured += crossfade * np.fft.irfft(spectrum * random_gain(pitch, (4, 9, 19, 40), 8), samples)
    x = (coloured / np.std(coloured) + DC_OFFSET) * random_gain(position, (11, 37), 6)
    return LOUD * x / x.std()


def noise_at_every_level(samples: int, fade_samples: int) -> list[Array]:
    """Make a fade, which shows a clamp below the peak, and noise from full scale to silence, which shows floors."""
    fade = noise(fade_samples) * np.logspace(*FADE, fade_samples)
    return [fade, *(gain * noise(samples) for gain in GAINS)]


class OutOfTime(Exception):
    """The time for a search, or for calling the implementation, is used up."""


class Clips:
    """Runs stages on some clips. Results are cached, so recipes that begin alike share that work."""

    def __init__(self, audio: list[Array]) -> None:
        self.audio = [clip.astype(np.float32).astype(float) for clip in audio]
        self._run = functools.lru_cache(40)(self._run_uncached)

    def through(self, stages: tuple[Stage, ...]) -> list[Array]:
        """Return the result for each clip. Raise ValueError if the stages make no chain, or none for these clips."""
        _, results = self._run(stages)
        return results

    def _run_uncached(self, stages: tuple[Stage, ...]) -> tuple[Port, list[Array]]:
        if not stages:
            return WAVEFORM, self.audio
        earlier = stages[:-1]
        port, inputs = self._run(earlier)
        stage = _linked(stages[-1], port)
        if min(map(len, inputs)) < stage.shortest(1):
            raise ValueError("too short")
        if refusal := branch_refusal(earlier, stage):
            raise ValueError(refusal)
        branch_start = open_branch(earlier) if stage.joins_branch else None
        if branch_start is not None:
            before = stages[:branch_start]
            branches = self.through(before + _linked(stages[branch_start], self._run(before)[0]).branch)
            inputs = [np.hstack(pair) for pair in zip(inputs, branches)]
        return stage.output, [stage.for_clip(len(clip)).forward(x) for clip, x in zip(self.audio, inputs)]


@functools.lru_cache(64)  # so that a stage's table is made once
def _linked(stage: Stage, port: Port) -> Stage:
    linked = replace(stage, given=port)
    if problem := stage.refusal(port) or next(linked.problems(), None):
        raise ValueError(problem)
    return linked


class Comparer(Protocol):
    """What a search needs of its observations."""

    ignores_level: bool

    def residuals(self, recipe: Recipe, aspect: Aspect) -> Residuals: ...

    def misfit(self, recipe: Recipe, aspect: Aspect) -> float: ...


class Observations:
    """What a box made of the wandering noise and of noise at every level. A linear result is compared in logs."""

    def __init__(self, box: Box, samples: int, samples_per_level: int, seconds: float, counts: Counts = ()) -> None:
        """Call the box. After `seconds` of CPU time, every further comparison raises `OutOfTime`."""
        self.allow(seconds)
        self._counts = counts
        self.samples = samples
        self._misfits = functools.lru_cache(4096)(lambda recipe, aspect: misfit_of(self.residuals(recipe, aspect)))
        self._loud_clip = Clips([wandering_noise(samples)])
        self._level_clips = Clips(noise_at_every_level(samples_per_level, samples))

        (x,) = self._loud_clip.audio
        result = box(x)
        louder = box(4 * x)
        self.frames, self.bands = result.shape
        self.is_complex = np.iscomplexobj(result)
        self.is_linear = _grows_in_proportion(result, louder)  # it takes no logarithm
        self.ignores_level = ignores_level(result, louder)

        self._loud_result = _in_logs(result) if self.is_linear else result
        deviation = np.nan_to_num(self._loud_result.std(axis=0))
        self._deviation = np.maximum(deviation, np.median(deviation) / 2 or 1.0)
        self._level_results = [self._result_and_trust(box, clip) for clip in self._level_clips.audio]

    def residuals(self, recipe: Recipe, aspect: Aspect) -> Residuals:
        """Compare the recipe with what was observed. The list is empty if the two cannot be compared."""
        if time.process_time() > self._deadline:
            raise OutOfTime
        try:
            (model,) = self._outputs(self._loud_clip, recipe)
            level_models = self._outputs(self._level_clips, recipe) if aspect is Aspect.QUIET_CELLS else []
        except ValueError:
            return []
        frames = min(len(model), self.frames)
        if model.shape[1] != self.bands or frames < 8:
            return []
        edge = max(2, frames // 7)
        inner = slice(edge, -edge)
        errors = self._errors(self._loud_result[:frames], model[:frames], aspect, inner)
        errors[self._loud_result[:frames] == model[:frames]] = 0  # padded frames have no gain or offset to fit
        groups = [(1.0, errors[inner]), (EDGE_WEIGHT, errors[:edge]), (EDGE_WEIGHT, errors[-edge:])]
        has_right_counts = len(model) == self.frames and _gives_the_counts(_moving_in_time(recipe), self._counts)
        groups.append((FRAME_COUNT_WEIGHT, np.array([float(not has_right_counts)])))
        if "join_energy" in recipe and aspect >= Aspect.OFFSET:  # behind a DCT, nothing else shows the clip's level
            column = 0 if recipe["join_energy"].place == "first" else -1
            groups.append((1.0, ENERGY_PRECISION * errors[inner, column].mean(keepdims=True)))
        for (found, trust), model in zip(self._level_results, level_models):
            errors = self._errors(found[: len(model)], model[: len(found)], aspect, slice(None))
            groups.append((1.0, trust * errors))
        return groups

    def misfit(self, recipe: Recipe, aspect: Aspect) -> float:
        return self._misfits(recipe, aspect)

    def allow(self, seconds: float) -> None:
        """Compare recipes for this much CPU time from now."""
        self._deadline = time.process_time() + seconds

    def _result_and_trust(self, box: Box, clip: Array) -> tuple[Array, float]:
        """Return the result, and how far to trust it. A normalised band that hardly varies is mostly rounding."""
        try:
            softer, found, louder = (box(gain * clip) for gain in (1 / 1.01, 1, 1.01))
        except OutOfTime:
            raise
        except Exception:  # a defect at one level says nothing about the chain, and the checks will report it
            return np.zeros((1, self.bands)), 0.0
        if np.isnan(found).any():  # so is this, since even a log without a floor gives an infinity
            return found, 0.0
        if self.is_linear:
            return _in_logs(found), 1.0
        rounding = np.nan_to_num((softer - 2 * found + louder) / self._deviation, posinf=0, neginf=0)
        return found, EXACT / max(EXACT, 2 * np.abs(rounding).mean())

    def _outputs(self, clips: Clips, recipe: Recipe) -> list[Array]:
        if open_branch(recipe.stages) is not None:
            raise ValueError("an energy is never joined")
        outputs = clips.through(recipe.stages)
        return list(map(_in_logs, outputs)) if self.is_linear else [each.real for each in outputs]

    def _errors(self, found: Array, model: Array, aspect: Aspect, inner: slice) -> Array:
        """Return each cell's error. An offset or gain that the aspect ignores is fitted to the `inner` frames."""
        if aspect < Aspect.OFFSET:
            found = _without_mean(found, inner)
            model = _without_mean(model, inner)
        if aspect is Aspect.SHAPE:
            energy = np.square(model[inner]).sum(axis=0)
            model = model * ((model[inner] * found[inner]).sum(axis=0) / (energy + 1e-12))
        errors = (found - model) / self._deviation
        if np.isfinite(errors).all():
            return errors
        either_is_finite = np.isfinite(found) | np.isfinite(model)
        return np.where(np.isfinite(errors), errors, np.where(either_is_finite, NON_FINITE_ERROR, 0))


def _moving_in_time(recipe: Recipe) -> tuple[Stage, ...]:
    return tuple(stage for stage in recipe.stages if isinstance(stage, Pad | Frame | Stack))


@functools.lru_cache(256)
def _gives_the_counts(stages: tuple[Stage, ...], counts: Counts) -> bool:
    return all(lengths_through(stages, samples)[-1] == frames for samples, frames in counts)


def misfit_of(residuals: Residuals, exact: float = EXACT) -> float:
    """Add up the logarithms of the groups' mean errors, so that getting any one group right counts."""
    if not residuals:
        return math.inf
    return sum(weight * math.log(max(np.abs(errors).mean() / exact, 1)) for weight, errors in residuals)


def ignores_level(y: Array, louder: Array) -> bool:
    """Tell from the results for a clip and for a louder copy whether they are normalised."""
    change_with_level = np.median(np.abs(louder - y).max(axis=1))
    return bool(change_with_level < 0.01 * np.abs(y - y[0]).mean())


def _without_mean(y: Array, frames: slice) -> Array:
    y = np.where(np.isfinite(y), y, 0)
    return y - y[frames].mean(axis=0)


def _in_logs(y: Array) -> Array:
    return np.log(np.abs(y) + 1e-30)


def _grows_in_proportion(y: Array, louder: Array) -> bool:
    ratios = np.abs(louder[y != 0] / y[y != 0])
    if not ratios.size:
        return False
    low, high = np.quantile(ratios, [0.25, 0.75])
    return bool(low > 1.1 and high < 1.001 * low)
