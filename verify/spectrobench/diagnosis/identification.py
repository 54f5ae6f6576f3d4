"""Finding a front end's chain from nothing: by formulas where they fit, and else with a measured bank or window."""

import bisect
import contextlib
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from spectrobench.diagnosis.chain_search import Search, observed
from spectrobench.diagnosis.conventions import Aspect
from spectrobench.diagnosis.first_guesses import first_guesses
from spectrobench.diagnosis.frame_measurement import hop_near, measure_frames, measure_frames_at
from spectrobench.diagnosis.measured_bank import AnyBank, with_measured_bank, with_measured_gains
from spectrobench.diagnosis.measured_frames import MeasuredFrames
from spectrobench.diagnosis.measured_in_words import (
    bank_in_words,
    gains_in_words,
    guessed_bank_in_words,
    window_in_words,
)
from spectrobench.diagnosis.measured_window import WindowFit
from spectrobench.diagnosis.observations import Box, OutOfTime, noise
from spectrobench.diagnosis.recipe import FRAMING, Recipe
from spectrobench.diagnosis.search_steps.bank import fft_sizes
from spectrobench.diagnosis.search_steps.energy import with_any_energy
from spectrobench.errors import Unsupported
from spectrobench.stages import Array, Pad

SHORT_SAMPLES = 16_000
EXTRA_SAMPLES = 64_000  # a multiple of the usual hops
# CPU seconds. A search that has found the shape gets as long again for the rest.
FIRST_SEARCH_SECONDS = 8.0
LATER_SEARCH_SECONDS = 4.0
FAR_OFF_MISFIT = 10.0  # errors of about 1% of how much a band varies. A chain that is further off says nothing
WINDOW_ROUNDS = 3
NO_PADDING = (
    "its result does not grow with the clip: it has {:,} frames, and they do not end in padding. "
    "If it repeats, cuts or stretches a clip to one length, turn that off with --keyword"
)

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Identified:
    recipe: Recipe | None  # None if the nearest one is far off
    facts: tuple[str, ...]  # what was measured, whatever the chain is
    differences: dict[str, str] = field(default_factory=dict)  # of each measured stage from its formula, by role


def from_nothing(box: Box, rate: int, only_length: int | None, progress: Progress) -> Identified:
    """Find the recipe that lies nearest to the box. Raise `Unsupported` if its result has no frames."""
    progress("measuring the frames")
    if only_length:
        return _Identifier(box, rate, measure_frames_at(box, only_length), progress, only_length).run()
    short = box(noise(SHORT_SAMPLES))
    long = box(noise(SHORT_SAMPLES + EXTRA_SAMPLES))
    if len(long) > len(short):
        return _Identifier(box, rate, measure_frames(box), progress).run()

    frames = len(short)
    count_of_short, count_of_long = map(_frames_before_the_padding, (short, long))
    if not count_of_short < count_of_long < frames - 1:
        raise Unsupported(NO_PADDING.format(frames))
    silence = box(np.zeros(SHORT_SAMPLES))
    if (short[-1] == short[-1, 0]).all() and not np.array_equal(silence[0], silence[-1]):
        found = _with_padded_features(box, rate, Pad(value=float(f"{short[-1, 0]:.8g}"), to=frames), progress)
    else:
        estimate = EXTRA_SAMPLES / (count_of_long - count_of_short)
        hop = hop_near(lambda x: box(x)[:count_of_long], SHORT_SAMPLES + EXTRA_SAMPLES, estimate)
        found = _with_padded_audio(box, rate, frames, hop, progress)
    return replace(found, facts=(*found.facts, f"every clip gives {frames:,} frames"))


def _frames_before_the_padding(y: Array) -> int:
    return 1 + int(np.flatnonzero((y != y[-1]).any(axis=1)).max(initial=0))


def _with_padded_features(box: Box, rate: int, padding: Pad, progress: Progress) -> Identified:
    def unpadded(x: Array) -> Array:
        y = box(x)
        return y[: _frames_before_the_padding(y)]

    found = _Identifier(unpadded, rate, measure_frames(unpadded), progress).run()
    return replace(found, recipe=found.recipe and found.recipe.with_stage("frame_padding", padding))


def _with_padded_audio(box: Box, rate: int, frames: int, hop: int, progress: Progress) -> Identified:
    """Whisper pads each clip to 30 s. Frames well inside the clip are not affected."""

    def inside(x: Array) -> Array:
        return box(x)[: len(x) // hop - 3]

    found = _Identifier(inside, rate, measure_frames(inside), progress).run()
    if not found.recipe:
        return found
    margin = found.recipe.framing.margins[0]
    recipe = found.recipe.with_keys(FRAMING, center=(margin, margin))
    samples = _where_a_clip_is_cut(box, frames, hop)
    dropped = recipe.framing.frames(samples) - frames
    recipe = recipe.with_stage("clip_padding", Pad(to=samples))
    return replace(found, recipe=recipe.with_stage("dropped_frames", Pad(right=-dropped) if dropped else None))


def _where_a_clip_is_cut(box: Box, frames: int, hop: int) -> int:
    """Find the shortest beginning of a long clip that gives all its result. It lies within the last hop."""
    clip = noise(frames * hop)
    whole = box(clip)
    lengths = range(len(clip) - hop, len(clip))
    if any(not np.array_equal(box(clip), whole) for _ in range(3)):  # it cuts at random, most likely to whole hops
        return lengths.start
    return lengths.start + bisect.bisect_left(lengths, True, key=lambda each: np.array_equal(box(clip[:each]), whole))


class _Identifier:
    def __init__(
        self, box: Box, rate: int, measured: MeasuredFrames, progress: Progress, only_length: int | None = None
    ) -> None:
        self.box = box
        self.rate = rate
        self.measured = measured
        self.progress = progress
        self.only_length = only_length
        self.seen = observed(box, measured, FIRST_SEARCH_SECONDS, only_length)

    def run(self) -> Identified:
        self.progress("searching for the chain")
        searches: list[Search] = []
        guesses = first_guesses(self.seen, self.measured, self.rate)[:3]
        # A measured bank could stand in for no bank at all, so the guesses without one come first.
        for origin, starts in sorted(guesses, key=lambda guess: "mel" in guess[0]):
            is_likeliest = origin is guesses[0][0]
            search = self._search(origin, starts, FIRST_SEARCH_SECONDS if is_likeliest else LATER_SEARCH_SECONDS)
            if search.fitted_aspect and (search.fitted_aspect >= Aspect.OFFSET or "mel" not in search.best):
                return self._with_gains_of_the_bins(search, guessed_bank_in_words(search.best))
            start = search.best if _is_plausible(search.best) else _plainest(origin, starts)
            if (is_likeliest or "mel" in origin) and (found := self._by_measuring(origin, start)):
                return found
            searches.append(search)
            if search.fitted_aspect:
                break
        if (self.measured.stack or self.seen.is_complex) and (found := self._through_a_plainer_result()):
            return found
        nearest = min(searches, key=lambda search: search.shape_misfit, default=None)
        if nearest is None or not nearest.shape_misfit < FAR_OFF_MISFIT:
            return Identified(None, self._facts())
        return Identified(nearest.best, self._facts(), guessed_bank_in_words(nearest.best))

    def _search(self, origin: Recipe, starts: list[Recipe], seconds: float) -> Search:
        """A measured bank or window belongs to one framing, so then no other is tried."""
        is_measured = "bank" in origin or origin["window"].file
        search = Search(self.seen, origin, [] if is_measured else [self.measured.candidates, with_any_energy])
        self.seen.allow(seconds)
        search.run(starts)
        if search.is_out_of_time and search.fitted_aspect:
            self.seen.allow(seconds)
            search.run([search.best])
        return search

    def _by_measuring(self, origin: Recipe, nearest: Recipe) -> Identified | None:
        """A DCT, an energy or a stack hides the bands, and a box of one length may have too few frames."""
        if "power" not in nearest or self.only_length or {"dct", "join_energy", "stack"} & set(nearest.roles):
            return None
        for measure in (self._with_a_measured_bank, self._with_a_measured_window):
            with contextlib.suppress(OutOfTime, Unsupported, ValueError):
                if found := measure(origin, nearest):
                    return found
        return None

    def _through_a_plainer_result(self) -> Identified | None:
        """Measure a bank or a window on the first frame of each stack, or on the magnitudes of a complex result."""
        stack, is_complex = self.measured.stack, self.seen.is_complex
        if self.only_length:
            return None

        def plainer(x: Array) -> Array:
            y = self.box(x)[:, : self.measured.width_of_one_frame(self.seen.bands)]
            return np.abs(y) if is_complex else y

        with contextlib.suppress(Unsupported):
            found = _Identifier(plainer, self.rate, measure_frames(plainer), self.progress).run()
            if found.recipe and found.differences:
                recipe = found.recipe.without("power") if is_complex else found.recipe
                recipe = recipe.with_keys(FRAMING, hop_length=self.measured.hop).with_stage("stack", stack)
                search = self._search(recipe, [recipe, *self.measured.framed(recipe)], LATER_SEARCH_SECONDS)
                return Identified(search.best, self._facts(), found.differences) if search.fitted_aspect else None
        return None

    def _with_a_measured_bank(self, origin: Recipe, nearest: Recipe) -> Identified | None:
        if "mel" not in nearest:
            return None
        self.progress("no formula fits yet, so measuring the bank")
        any_bank = AnyBank(self.box, self.seen, nearest, 2 * LATER_SEARCH_SECONDS)
        steps = [self.measured.candidates, fft_sizes]
        before_the_bank = Search(any_bank, origin, steps).run([nearest], last=Aspect.SHAPE)
        if before_the_bank.fitted_aspect is None:
            return None
        # The formula may have been missed only because an earlier stage was wrong.
        formula = self._search(origin, [before_the_bank.best, nearest], LATER_SEARCH_SECONDS / 2)
        if formula.fitted_aspect and formula.fitted_aspect >= Aspect.OFFSET:
            return Identified(formula.best, self._facts())
        with_formula = before_the_bank.best.with_stage("mel", formula.best["mel"])
        return self._finished(with_measured_bank(self.box, self.seen, with_formula), with_formula)

    def _with_a_measured_window(self, origin: Recipe, nearest: Recipe) -> Identified | None:
        """The formula of the bank was chosen under a wrong window, so the two are fitted in turn."""
        self.progress("no formula fits yet, so measuring the window")
        fit = WindowFit(self.box, self.seen, nearest)
        recipe = nearest
        misfit = math.inf
        for _ in range(WINDOW_ROUNDS):
            recipe = fit.applied_to(recipe)
            search = self._search(origin.with_stage("window", recipe["window"]), [recipe], LATER_SEARCH_SECONDS / 2)
            recipe = search.best
            if search.fitted_aspect:
                return self._finished(fit.applied_to(recipe), nearest)
            if search.shape_misfit > misfit - 1:
                break
            misfit = search.shape_misfit
        if "mel" not in recipe or search.shape_misfit > 2 * FAR_OFF_MISFIT:
            return None
        formula = recipe["mel"]
        for _ in range(2 * WINDOW_ROUNDS):
            with_both = with_measured_bank(self.box, self.seen, recipe)
            recipe = recipe.with_stage("window", fit.applied_to(with_both)["window"])
        return self._finished(with_measured_bank(self.box, self.seen, recipe), nearest.with_stage("mel", formula))

    def _finished(self, measured: Recipe, with_formulas: Recipe) -> Identified | None:
        """Find the ends and floors of a recipe that has measured stages."""
        search = self._search(measured, [measured, *self.measured.framed(measured)], LATER_SEARCH_SECONDS)
        if search.fitted_aspect is None:
            return None
        recipe = search.best
        differences = {}
        if "bank" in recipe:
            differences["bank"] = bank_in_words(recipe, with_formulas["mel"])
        if recipe["window"].file:
            differences["window"] = window_in_words(recipe, with_formulas)
        return self._with_gains_of_the_bins(search, differences)

    def _with_gains_of_the_bins(self, search: Search, differences: dict[str, str]) -> Identified:
        """If each bin of a spectrum has the right shape but a level of its own, a measured bank holds those gains."""
        recipe = search.best
        is_a_spectrum = "power" in recipe and not {"mel", "bank", "stack"} & set(recipe.roles)
        if is_a_spectrum and search.fitted_aspect is Aspect.GAIN and not self.only_length:
            with contextlib.suppress(Unsupported):
                weighted = with_measured_gains(self.box, self.seen, recipe)
                search = self._search(weighted, [weighted], LATER_SEARCH_SECONDS)
                if search.fitted_aspect and search.fitted_aspect >= Aspect.OFFSET:
                    recipe = search.best
                    differences = differences | {"bank": gains_in_words(recipe["bank"].file.values.diagonal())}
        return Identified(recipe, self._facts(), differences)

    def _facts(self) -> tuple[str, ...]:
        measured, seen = self.measured, self.seen
        bands = measured.width_of_one_frame(seen.bands)
        facts = [
            f"the hop is {measured.hop:,} samples",
            f"a frame reads about {measured.extent:,} samples, the first from sample {measured.first:,}",
            f"a frame has {bands:,} {'complex ' if seen.is_complex else ''}bands",
        ]
        if measured.stack:
            facts.append(f"{measured.stack.count} frames are stacked, with a stride of {measured.stack.in_time.hop}")
        if seen.ignores_level:
            facts.append("the result does not change with the clip's level")
        elif seen.is_linear:
            facts.append("the result grows as a power of the clip's level, so it takes no logarithm")
        return tuple(facts)


def _is_plausible(recipe: Recipe) -> bool:
    """A search that no formula can satisfy may end anywhere, as at a power of 66."""
    return recipe["power"].exponent in (1, 2)


def _plainest(origin: Recipe, starts: list[Recipe]) -> Recipe:
    return min(starts, key=lambda start: len(start.changes_from(origin)))
