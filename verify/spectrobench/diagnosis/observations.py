"""What a front end made of the probes, and how far a recipe lies from that."""

import functools
import math
import time
from dataclasses import replace
from enum import IntEnum, auto

import numpy as np

from spectrobench.diagnosis import probes
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.stages import WAVEFORM, Array, Port, Stage, branch_refusal, open_branch

# Misfits are relative to how much a band varies. float32 leaves up to 1e-5, and the finest conventions 3e-4.
EXACT = 3e-5
UNLIKE = 10.0  # the misfit of a cell that is finite on one side alone
EDGES = 0.4  # the weight of the first frames, and of the last


class View(IntEnum):
    """Each forgives less than the one before, so the conventions that it adds can be found on their own."""

    SHAPE = auto()  # each band may have any gain and offset
    GAIN = auto()  # any offset
    WHOLE = auto()
    LEVELS = auto()  # and at every loudness


class OutOfTime(Exception):
    pass


class Clips:
    """Runs stages on some clips. Recipes that begin alike share that work."""

    def __init__(self, audio: list[Array]) -> None:
        self.audio = [clip.astype(np.float32).astype(float) for clip in audio]
        self.through = functools.lru_cache(40)(self._through)

    def _through(self, stages: tuple[Stage, ...]) -> tuple[Port, list[Array]]:
        """Raises ValueError if they make no chain, or none for these clips."""
        if not stages:
            return WAVEFORM, self.audio
        port, given = self.through(stages[:-1])
        stage = _linked(stages[-1], port)
        if min(map(len, given)) < stage.shortest(1):
            raise ValueError("too short")
        if refusal := branch_refusal(stages[:-1], stage):
            raise ValueError(refusal)
        if stage.joins_branch and (start := open_branch(stages[:-1])) is not None:
            _, branches = self.through(stages[:start] + stages[start].branch)
            given = [np.hstack(pair) for pair in zip(given, branches)]
        return stage.output, [stage.for_clip(len(clip)).forward(x) for clip, x in zip(self.audio, given)]


@functools.lru_cache(64)  # so that its table is made once
def _linked(stage: Stage, port: Port) -> Stage:
    linked = replace(stage, given=port)
    if problem := stage.refusal(port) or next(linked.problems(), None):
        raise ValueError(problem)
    return linked


class Observations:
    def __init__(self, box: probes.Box, samples: int, short: int, seconds: float) -> None:
        """`short` is the length of the clips at each level. After `seconds` of CPU time, it raises `OutOfTime`."""
        self._deadline = time.process_time() + seconds
        self.texture, self.levels = Clips([probes.texture(samples)]), Clips(probes.levels(short, samples))
        (x,) = self.texture.audio
        raw, louder = box(x), box(4 * x)
        self.frames, self.bands = raw.shape
        self.is_complex, self.is_linear = np.iscomplexobj(raw), _grows_in_proportion(raw, louder)
        self._found = _in_logs(raw) if self.is_linear else raw
        spread = np.nan_to_num(self._found.std(axis=0))
        self.misfit = functools.lru_cache(4096)(self._misfit)
        self._spread = np.maximum(spread, np.median(spread) / 2 or 1.0)
        self.ignores_level = bool(np.median(np.abs(louder - raw).max(axis=1)) < 0.01 * np.abs(raw - raw[0]).mean())
        self._at_levels = [self._observed(box, clip) for clip in self.levels.audio]

    def residuals(self, recipe: Recipe, view: View) -> list[tuple[float, Array]]:
        """By groups of cells, each with its weight. Empty if the recipe cannot be compared."""
        if time.process_time() > self._deadline:
            raise OutOfTime
        try:
            (model,) = self._outputs(self.texture, recipe)
            at_levels = self._outputs(self.levels, recipe) if view is View.LEVELS else []
        except ValueError:
            return []
        count = min(len(model), self.frames)
        if model.shape[1] != self.bands or count < 8:
            return []
        edge = max(2, count // 7)
        r = self._distance(self._found[:count], model[:count], view, slice(edge, -edge))
        groups = [(1.0, r[edge:-edge]), (EDGES, r[:edge]), (EDGES, r[-edge:])]
        groups.append((0.1, np.array([float(len(model) != self.frames)])))
        for (found, trust), ours in zip(self._at_levels, at_levels):
            groups.append((1.0, trust * self._distance(found[: len(ours)], ours[: len(found)], view, slice(None))))
        return groups

    def _misfit(self, recipe: Recipe, view: View) -> float:
        """0 for a fit within rounding. It is a sum of logarithms, so that getting any one group right counts."""
        return total(self.residuals(recipe, view))

    def _observed(self, box: probes.Box, clip: Array) -> tuple[Array, float]:
        """The result, and how far to trust it. A normalised band that hardly varies is mostly rounding."""
        softer, found, louder = (box(gain * clip) for gain in (1 / 1.01, 1, 1.01))
        if self.is_linear:
            return _in_logs(found), 1.0
        rounding = np.nan_to_num((softer - 2 * found + louder) / self._spread, posinf=0, neginf=0)
        return found, EXACT / max(EXACT, 2 * np.abs(rounding).mean())

    def _outputs(self, clips: Clips, recipe: Recipe) -> list[Array]:
        if open_branch(recipe.stages) is not None:
            raise ValueError("an energy is never joined")
        outputs = clips.through(recipe.stages)[1]
        return list(map(_in_logs, outputs)) if self.is_linear else [each.real for each in outputs]

    def _distance(self, found: Array, model: Array, view: View, inner: slice) -> Array:
        if view < View.WHOLE:
            found, model = (np.where(np.isfinite(each), each, 0) for each in (found, model))
            found, model = found - found[inner].mean(axis=0), model - model[inner].mean(axis=0)
        if view is View.SHAPE:
            energy = np.square(model[inner]).sum(axis=0)
            model = model * ((model[inner] * found[inner]).sum(axis=0) / (energy + 1e-12))
        r = (found - model) / self._spread
        if np.isfinite(r).all():
            return r
        return np.where(np.isfinite(r), r, np.where(np.isfinite(found) | np.isfinite(model), UNLIKE, 0))


def total(groups: list[tuple[float, Array]], exact: float = EXACT) -> float:
    if not groups:
        return math.inf
    return sum(weight * math.log(max(np.abs(r).mean() / exact, 1)) for weight, r in groups)


def _in_logs(y: Array) -> Array:
    return np.log(np.abs(y) + 1e-30)


def _grows_in_proportion(y: Array, louder: Array) -> bool:
    ratios = np.abs(louder[y != 0] / y[y != 0])
    low, high = np.quantile(ratios, [0.25, 0.75]) if ratios.size else (0, 0)
    return bool(low > 1.1 and high < 1.001 * low)
