"""Searching for the simplest recipe that gives a front end's result: from any start, and near an expected one.

The search is greedy. It takes one aspect at a time, and keeps each candidate that lowers the cost, which is the misfit
plus a price for every change.
"""

import contextlib
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from functools import partial

import numpy as np

from spectrobench.diagnosis import number_fitting
from spectrobench.diagnosis.conventions import Aspect
from spectrobench.diagnosis.frame_measurement import measure_frames
from spectrobench.diagnosis.measured_frames import MeasuredFrames
from spectrobench.diagnosis.observations import LOUD, Box, Comparer, Observations, OutOfTime, ignores_level, noise
from spectrobench.diagnosis.recipe import FRAMING, ROLES, Change, Recipe
from spectrobench.diagnosis.search_steps.bank import bank_for_another_rate
from spectrobench.diagnosis.search_steps.candidates import Step, ToFit
from spectrobench.diagnosis.search_steps.energy import with_any_energy, with_width
from spectrobench.diagnosis.search_steps.order import HIDING_THE_LEVEL, SIMPLIFYING_STEPS, STEPS
from spectrobench.diagnosis.search_steps.rewriting import scale_of_the_power
from spectrobench.errors import Unsupported
from spectrobench.stages import Array, Pad

SWEEPS = 3  # over all aspects, at most
# A change must lower the misfit by its price. A rare one is dear, since it could stand in for several others.
USUAL_PRICE = 0.02
UNUSUAL_PRICE = 0.1
RARE_PRICE = 0.5
DIGIT_PRICE = 0.01  # for each digit of a number
HOPELESS_MISFIT = 13.0  # errors of a few percent. Floors that are fitted to those mean nothing
CLEAR_GAIN = 1.0  # in the misfit, which is an error that is about a third as large
USUAL_FLOOR = 1e-10  # of a log that has to be added


class Search:
    """One search. Its attributes are valid at every moment, since time may run out."""

    def __init__(self, seen: Comparer, origin: Recipe, extra_steps: Sequence[Step] = ()) -> None:
        """Changes are counted from `origin`. The extra steps bear on the shape, and follow the usual conventions."""
        self.best = origin
        self.fitted_aspect: Aspect | None = None  # the last aspect in which a fit was found
        self.fit_when_loud: Recipe | None = None  # the fit before any floor was changed
        self.shape_misfit = math.inf  # of `best`
        self.is_out_of_time = False
        self._seen = seen
        self._origin = origin
        self._extra_steps = list(extra_steps)
        self._fitted: dict[tuple[object, ...], Recipe] = {}
        self._prices: dict[Recipe, float] = {}

    def run(self, starts: Iterable[Recipe], last: Aspect = Aspect.QUIET_CELLS) -> "Search":
        """Search all aspects up to the last."""
        self.is_out_of_time = True
        with contextlib.suppress(OutOfTime), np.errstate(all="ignore"):
            self.best = min(starts, key=lambda start: self._cost(start, Aspect.SHAPE))
            for _ in range(SWEEPS):
                before = self.best
                self._sweep(last)
                if self.fitted_aspect is last or self.best == before:
                    break
            if self.fitted_aspect and last is Aspect.QUIET_CELLS:
                of_the_power: Step = partial(scale_of_the_power, self._origin)
                for step in [*self._extra_steps, of_the_power, *SIMPLIFYING_STEPS, of_the_power]:
                    self._take(step, Aspect.QUIET_CELLS)
                    self._undo_needless_changes(Aspect.QUIET_CELLS)
            self.is_out_of_time = False
        return self

    def _sweep(self, last: Aspect) -> None:
        for aspect in (each for each in Aspect if each <= last):
            groups = STEPS[aspect]
            if aspect is Aspect.SHAPE:
                groups = [*groups[:2], self._extra_steps, *groups[2:]]
            while not self._fits(aspect) and any(self._improves(group, aspect) for group in groups):
                self.shape_misfit = self._seen.misfit(self.best, Aspect.SHAPE)  # time may run out within this loop
            self.shape_misfit = self._seen.misfit(self.best, Aspect.SHAPE)
            # In a later sweep, a change that an early aspect cannot see may have been made for a later one.
            if aspect >= Aspect.OFFSET or self.fitted_aspect is None:
                self._undo_needless_changes(aspect)
            if self._fits(aspect):
                self.fitted_aspect = max(aspect, self.fitted_aspect or aspect)
                if aspect is Aspect.OFFSET:
                    self.fit_when_loud = self.best
            elif aspect is Aspect.OFFSET and self._seen.misfit(self.best, aspect) > HOPELESS_MISFIT:
                return

    def _fits(self, aspect: Aspect) -> bool:
        return self._seen.misfit(self.best, aspect) == 0

    def _improves(self, group: Sequence[Step], aspect: Aspect) -> bool:
        """Take the steps until the recipe fits, and tell whether any of them helped."""
        before = self.best
        for step in group:
            if self._fits(aspect):
                break
            if step not in HIDING_THE_LEVEL or self._seen.ignores_level:
                self._take(step, aspect)
        return self.best != before

    def _take(self, step: Step, aspect: Aspect) -> None:
        candidates = [self._worked_out(each, aspect) if isinstance(each, ToFit) else each for each in step(self.best)]
        for candidate in dict.fromkeys(map(_without_identities, candidates)):
            self._keep_if_better(candidate, aspect)

    def _undo_needless_changes(self, aspect: Aspect) -> None:
        for change in self.best.changes_from(self._origin):
            self._keep_if_better(self.best.undone(change, self._origin), aspect)

    def _keep_if_better(self, candidate: Recipe, aspect: Aspect) -> None:
        if candidate == self.best:
            return
        to_beat = self._cost(self.best, aspect) - DIGIT_PRICE / 2
        cheap_lower_bound = self._seen.misfit(candidate, min(aspect, Aspect.OFFSET))
        if aspect is Aspect.QUIET_CELLS and self.fit_when_loud and cheap_lower_bound > HOPELESS_MISFIT:
            return  # a constant would match all the quiet clips, which are many
        if cheap_lower_bound < to_beat and self._cost(candidate, aspect) < to_beat:
            self.best = candidate

    def _worked_out(self, to_fit: ToFit, aspect: Aspect) -> Recipe:
        key = (aspect, *to_fit.starts, to_fit.free)
        if key not in self._fitted:
            start = self._best_start(to_fit.starts, aspect)
            recipe = number_fitting.fitted(self._seen, aspect, start, to_fit.free)
            if self._seen.misfit(recipe, aspect) < self._cost(self.best, aspect):  # else rounding is wasted
                recipe = number_fitting.rounded(self._seen, aspect, recipe, to_fit.free)
            self._fitted[key] = recipe
        return self._fitted[key]

    def _best_start(self, starts: list[Recipe], aspect: Aspect) -> Recipe:
        """Return the start with the least misfit. Once one fits, the others are not computed."""
        for start in starts:
            if self._seen.misfit(start, aspect) == 0:
                return start
        return min(starts, key=lambda start: self._seen.misfit(start, aspect))

    def _cost(self, recipe: Recipe, aspect: Aspect) -> float:
        """Add the price of the changes to the misfit. The shape always counts, so that no later aspect gives it up."""
        misfit = sum(self._seen.misfit(recipe, each) for each in {aspect, Aspect.SHAPE})
        if recipe not in self._prices:
            self._prices[recipe] = sum(_price(change, recipe) for change in recipe.changes_from(self._origin))
        return misfit + self._prices[recipe]


def _price(change: Change, recipe: Recipe) -> float:
    role, key, value = change
    if key is None and value is None:
        return USUAL_PRICE
    if key is None:  # an added stage also pays for each key that is not the role's usual one
        usual = ROLES[role].keys
        own = [Change(role, name, each) for name, each in value.keys.items() if each != usual[name]]
        return USUAL_PRICE + sum(_price(each, recipe) for each in own)
    digits = number_fitting.digits(value) if isinstance(value, float) else 0
    if key in ("sample_rate", "beta") or (key == "exponent" and digits > 2):
        return RARE_PRICE + DIGIT_PRICE * digits
    return (UNUSUAL_PRICE if _is_unusual(change, recipe) else USUAL_PRICE) + DIGIT_PRICE * digits


def _is_unusual(change: Change, recipe: Recipe) -> bool:
    role, key, value = change
    match key:
        case "win_length":
            return not any(value % unit == 0 for unit in (10, 16, recipe.framing.hop_length))
        case "center":
            return isinstance(value, tuple)
        case "gain":
            return value not in (1, 10, 20)
        case "scale" if role == "power_scale":
            return number_fitting.digits(value) > 1
        case "scale":
            return value not in (1, 2**15, 2**15 - 1) and (role != "affine" or value > 1)
    return False


def _without_identities(recipe: Recipe) -> Recipe:
    """Leave out a scale or an exponent that changes nothing."""
    for role in ("input_scale", "compression", "power_scale", "affine"):
        if role in recipe and recipe[role] == ROLES[role]:
            recipe = recipe.without(role)
    return recipe


def _clip_lengths(window: int, hop: int) -> tuple[int, int]:
    """Choose the lengths of the wandering noise and of the clip at each level. Neither ends where a frame does."""
    return max(40 * hop, 10 * window) + hop // 3, max(8 * hop, 2 * window) + hop // 3


def observed(box: Box, measured: MeasuredFrames, seconds: float, only_length: int | None = None) -> Observations:
    """Observe the box on clips that suit its frames."""
    hop = measured.hop * measured.stack.in_time.hop if measured.stack else measured.hop
    if only_length:
        return _observed_at_one_length(box, only_length, measured.extent, hop, seconds)
    samples, per_level = map(measured.with_most_padding, _clip_lengths(measured.extent, hop))
    return Observations(box, samples, per_level, seconds, measured.counts)


def _observed_at_one_length(box: Box, samples: int, window: int, hop: int, seconds: float) -> Observations:
    """Observe a box that takes clips of just one length.

    A search on a long clip is slow. So a short clip is put at each end of a long one, and the frames between them are
    left out. That needs frames which ignore the rest of the clip, and a result whose length follows the clip's.
    """
    short, short_per_level = (each + (samples - each) % hop for each in _clip_lengths(window, hop))

    def shortened(x: Array) -> Array:
        clip = np.zeros(samples)
        clip[: len(x)] = x
        tail = x[len(x) // 5 :]  # an abrupt start as loud as the clip's own could raise its peak
        clip[-len(tail) :] = tail
        y = box(clip)
        middle = len(x) // hop // 2
        return np.delete(y, slice(middle, middle + (samples - len(x)) // hop), axis=0)

    if samples > 3 * short:
        x = LOUD * noise(samples)
        y = box(x)
        if abs(len(y) - samples // hop) <= 1 + window // hop and not ignores_level(y, box(4 * x)):
            return Observations(shortened, short, short_per_level, seconds)
    return Observations(box, samples, samples, seconds)


def observed_as_expected(box: Box, expected: Recipe, seconds: float, only_length: int | None = None) -> Observations:
    """Observe the box on clips that suit the expected frames."""
    window = expected.framing.frame.length
    hop = expected.framing.hop_length
    if not only_length:
        return Observations(box, *_clip_lengths(window, hop), seconds)
    if expected["clip_padding"].to:  # a shorter clip would be padded again
        return Observations(box, only_length, only_length, seconds)
    return _observed_at_one_length(box, only_length, window, hop, seconds)


def near(box: Box, expected: Recipe, seconds: float, only_length: int | None = None) -> Search:
    """Search from the expected recipe. `only_length` is for a box that takes clips of just one length."""
    deadline = time.process_time() + seconds
    window, hop = expected.framing.frame.length, expected.framing.hop_length
    seen = observed_as_expected(box, expected, seconds, only_length)
    start = _of_the_observed_kind(expected, seen)
    other_rates = partial(bank_for_another_rate, expected)

    hop_may_be_right = abs(seen.frames - expected.chain.frames(seen.samples)) <= 1 + window // hop
    if hop_may_be_right:
        search = Search(seen, expected, [other_rates]).run([start, *with_any_energy(start)])
        if search.fitted_aspect:
            return search

    nothing_found = Search(seen, expected)
    if only_length or time.process_time() >= deadline:
        return nothing_found
    try:
        measured = measure_frames(box)
    except Unsupported:
        return nothing_found
    seen = observed(box, measured, deadline - time.process_time())
    return Search(seen, expected, [measured.candidates, other_rates]).run([start, *measured.framed(start)])


def padded_to_one_length(box: Box, expected: Recipe) -> Recipe | None:
    """If the box gives every clip the same number of frames, return the recipe with a padding that does so too."""
    hop = expected.framing.hop_length
    samples, _ = _clip_lengths(expected.framing.frame.length, hop)
    frames = len(box(noise(samples)))
    if frames == expected.chain.frames(samples) or frames != len(box(noise(2 * samples))):
        return None
    unpadded = expected.without("clip_padding").chain
    shortest = unpadded.shortest(frames)
    whole_hops = -(-shortest // hop) * hop  # of the lengths that give as many frames, this is the likeliest
    return expected.with_stage("clip_padding", Pad(to=whole_hops))


def in_another_order(box: Box, expected: Recipe) -> Iterator[Recipe]:
    """Yield the recipe with its padding or its dropped frame moved to the end, where that can make a difference."""
    if "dropped_frames" in expected and ("below_peak" in expected or "normalize" in expected):
        yield expected.without("dropped_frames").with_stage("late_dropped_frames", expected["dropped_frames"])
    if length := expected["clip_padding"].to:
        with contextlib.suppress(Exception):  # it may take only whole clips
            y = box(noise(length // 2))
            if (y[-1] == y[-1, 0]).all():
                padding = Pad(value=float(f"{y[-1, 0].real:.8g}"), to=len(y))
                yield expected.without("clip_padding").with_stage("frame_padding", padding)


def with_measured_frames(box: Box, expected: Recipe, measured: MeasuredFrames, seconds: float) -> list[Recipe]:
    """Return the recipes that come much nearer than the expected one: with other frames alone, and with all changes."""
    seen = observed(box, measured, seconds)
    with np.errstate(all="ignore"):
        starts = [expected, *measured.framed(expected)]
        best = Search(seen, expected, [measured.candidates]).run(starts, last=Aspect.SHAPE).best
        seen.allow(math.inf)
        to_beat = seen.misfit(expected, Aspect.SHAPE) - CLEAR_GAIN
        simpler = [expected.with_framing(best.framing).with_stage("window", best["window"]), best]
        candidates = dict.fromkeys([expected.with_framing(best.framing), *simpler])
        return [each for each in candidates if seen.misfit(each, Aspect.SHAPE) < to_beat]


def _of_the_observed_kind(recipe: Recipe, seen: Observations) -> Recipe:
    """Give the recipe the observed number of bands, and a power, log or normalisation only where there can be one."""
    if seen.is_complex:
        recipe = recipe.without("power")
    elif "power" not in recipe:
        recipe = recipe.with_keys("power")
    if seen.is_linear:
        recipe = recipe.without("log", "below_peak", "affine")
    elif "log" not in recipe:
        recipe = recipe.with_keys("log", floor=USUAL_FLOOR)
    if not seen.ignores_level:
        recipe = recipe.without("normalize")
    if "bank" in recipe or "stack" in recipe:
        return recipe
    if "dct" in recipe or "mel" in recipe:
        return with_width(recipe, seen.bands)
    framing = recipe.framing
    if seen.bands in (framing.n_fft, framing.n_fft // 2 + 1):
        return recipe.with_keys("fourier", onesided=seen.bands < framing.n_fft)
    n_fft = 2 * (seen.bands - 1)
    return recipe.with_keys(FRAMING, n_fft=n_fft, win_length=min(framing.win_length, n_fft), frame_length=None)
