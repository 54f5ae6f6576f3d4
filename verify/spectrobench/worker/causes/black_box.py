"""An implementation as a black box: calling it on one clip, holding it to another chain, and identifying its chain."""

import time
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from spectrobench.diagnosis import chain_search
from spectrobench.diagnosis.frame_measurement import falling_silent, longest_run_of_equal_frames
from spectrobench.diagnosis.observations import OutOfTime, noise
from spectrobench.diagnosis.raw_output import measure_raw_shape
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.diagnosis.suite_text import written_front_end
from spectrobench.errors import Malformed, Unsupported
from spectrobench.results.messages import Identity
from spectrobench.stages import Frame, Valid
from spectrobench.suite import command
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.transforms.chain import Chain
from spectrobench.worker.causes.calling import with_a_way_to_call
from spectrobench.worker.causes.stream_declaration import (
    behaves_as_a_stream,
    could_be_declared_a_stream,
    unless_it_fails,
)
from spectrobench.worker.causes.variations import as_stream, called_with, declaring, without_backward, without_network
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.command_subject import CommandSubject
from spectrobench.worker.subjects.workload import Workload

# For "value" and "gradient", the check that compares that result of the timed call.
CHECK_OF_QUANTITY = {check.timed_quantity: check.name for check in CHECKS.values() if check.timed_quantity}
FLOOR_CHECKS = [check.name for check in CHECKS.values() if check.shows_floors]
MASKING_CHECKS = [check.name for check in CHECKS.values() if check.shows_masking]
RANDOM = "the result is random. If it dithers, turn that off: dither has no oracle"
IDENTIFY_SECONDS = 25.0
WHOLE_CLIP = 2**40  # as the size of a chunk


# Calling and checking


def output_of(workload: Workload, x: np.ndarray) -> np.ndarray:
    """Call the implementation, and return its output in double precision, whatever its shape is."""
    return _as_array(workload.forward(workload.tensor(x)))


def _as_array(y: Any) -> np.ndarray:
    if not isinstance(y, torch.Tensor):
        raise Malformed(f"the output is a {type(y).__name__}, not a tensor")
    return y.detach().to("cpu", torch.complex128 if y.is_complex() else torch.float64, copy=True).resolve_conj().numpy()


class CaseBox:
    """A case as a function from one clip to (frames, bands). After `seconds`, calling it raises `OutOfTime`."""

    def __init__(self, case: Case, seconds: float, transform: Chain | None = None) -> None:
        self._case = case
        self._workload = Workload(case, transform)
        subject = self._workload.subject
        self.only_length = case.samples if subject.lacks("other_shapes") else None  # if it takes no other
        self.takes_one_clip = bool(subject.convention.one_clip)
        self._rows = case.batch if self.only_length and not self.takes_one_clip else 1
        if case.ragged:
            subject.set_lengths((case.samples,) * case.batch)
        self._raw_shape = None
        self._clock = time.monotonic
        if isinstance(subject, CommandSubject):
            self._clock = time.process_time  # each start has a time limit of its own, and there are not many
            if "output.raw" in command.placeholders(case.implementation.source):
                self._raw_shape = measure_raw_shape(self._as_written, self.only_length)
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        """Let it be called for this long from now."""
        self._deadline = self._clock() + seconds

    def __call__(self, clip: np.ndarray) -> np.ndarray:
        if self._clock() > self._deadline:
            raise OutOfTime
        if self._raw_shape:
            y = self._raw_shape.given_to(self._as_written(clip))
            return y if self._case.implementation.convention.layout == "frames_bands" else y.T
        y = output_of(self._workload, np.tile(clip, (self._rows, 1)).astype(self._case.dtype))
        if y.ndim > 2 and len(y) == self._rows:
            y = y[0]
        if y.ndim > 2:
            y = y.squeeze()
        if y.ndim != 2:
            raise Malformed(f"one clip gives shape {y.shape}, which is not bands and frames")
        return y.T

    def _as_written(self, clip: np.ndarray) -> np.ndarray:
        """Run a command, whose subject would give a raw output the shape that the suite expects."""
        subject = self._workload.subject
        assert isinstance(subject, CommandSubject)
        return subject.as_written(clip).astype(float)


def trial_against(case: Case, recipe: Recipe) -> Trial:
    """Build the implementation as its own case says, but take the recipe for what it should compute."""
    added = () if case.implementation.takes_log else case.definition.added
    return Trial(Workload(without_network(case), Chain.of([*recipe.stages, *added])))


def passed_checks(trial: Trial, names: Iterable[str]) -> list[str]:
    answers = {name: ask(CHECKS[name], trial) for name in names}
    return [name for name, answer in answers.items() if answer and answer.passed]


def passes_all(trial: Trial, names: Iterable[str]) -> bool:
    """Ask the checks only until one does not pass."""
    return all(passed_checks(trial, [name]) for name in names)


# Identifying


def identify(case: Case) -> Identity:
    """Find how to call a front end, and the chain that it computes."""
    case = with_a_way_to_call(case)
    case, stand_in = _as_a_stream(case) or (_with_its_layout(case), None)
    box = CaseBox(case, 4 * IDENTIFY_SECONDS, stand_in)
    clip = noise(case.samples)
    if not np.array_equal(box(clip), box(clip), equal_nan=True):
        raise Unsupported(RANDOM)
    with np.errstate(all="ignore"):
        recipe = chain_search.from_nothing(box, case.sample_rate, IDENTIFY_SECONDS, box.only_length)

    case, recipe = _told_from_its_lookalikes(case, recipe, box.takes_one_clip)
    if recipe["below_peak"].over == "batch":  # a suite declares this on the implementation
        case = declaring(case, peak_over="batch")
        recipe = recipe.with_keys("below_peak", over="clip")
    return Identity(written_front_end(recipe), case)


def _as_a_stream(case: Case) -> tuple[Case, Chain] | None:
    """If it is a stream, return a case that feeds each clip whole, and a chain with as many bands, to read it by."""
    if not could_be_declared_a_stream(case):
        return None
    box = CaseBox(case, IDENTIFY_SECONDS)
    first, second = (box(noise(case.samples)) for _ in range(2))
    if np.array_equal(first, second, equal_nan=True):
        return None
    longer = CaseBox(case, IDENTIFY_SECONDS)(noise(2 * case.samples))
    is_swapped = longer.shape[1] > first.shape[1]
    case = called_with(case, layout="frames_bands") if is_swapped else case
    stand_in = Chain.of([Frame(length=first.shape[0 if is_swapped else 1], hop=case.samples // 8)])
    with unless_it_fails():
        if behaves_as_a_stream(Trial(Workload(as_stream(case, case.samples // 10 + 1), stand_in))):
            return declaring(as_stream(case, WHOLE_CLIP), unsupported=()), stand_in
    return None


def _with_its_layout(case: Case) -> Case:
    """Take the axis that grows with the clip for the frames. If neither does, take that along which silence repeats."""
    box = CaseBox(case, IDENTIFY_SECONDS)
    y = np.nan_to_num(box(falling_silent(case.samples)))
    longer = y if box.only_length else box(noise(2 * case.samples))
    if longer.shape == y.shape:
        is_swapped = longest_run_of_equal_frames(y.T) > longest_run_of_equal_frames(y)
    else:
        is_swapped = longer.shape[1] > y.shape[1]
    return called_with(case, layout="frames_bands") if is_swapped else case


def _told_from_its_lookalikes(case: Case, recipe: Recipe, takes_one_clip: bool) -> tuple[Case, Recipe]:
    """Choose by the checks among the recipes that give the same magnitudes for one whole clip.

    A model that takes lengths also runs on full clips. Its batch stays ragged only if a chain states how it masks.
    """
    recipes = [recipe]
    if "below_peak" in recipe and not takes_one_clip:
        recipes += [each.with_keys("below_peak", over="batch") for each in recipes]
    if "power" not in recipe and recipe.framing.frame_length:
        recipes += [each.with_keys("fourier", align="left") for each in recipes]
    if not case.ragged:
        return case, _best_of(case, recipes)
    if case.implementation.kind.is_python or "valid_frames" in recipe:
        return case, _best_of(case, _with_each_mask(recipes))

    equal = replace(case, ragged=False)
    recipe = _best_of(equal, recipes)
    for masked in _with_each_mask([recipe]):
        if passes_all(trial_against(case, masked), [CHECK_OF_QUANTITY["value"], *MASKING_CHECKS]):
            return case, masked
    return equal, recipe


def _best_of(case: Case, recipes: list[Recipe]) -> Recipe:
    """Return the first of the recipes against which the most checks pass."""
    if len(recipes) == 1:
        return recipes[0]
    checks = [CHECK_OF_QUANTITY["value"], *FLOOR_CHECKS, *MASKING_CHECKS]
    return max(recipes, key=lambda each: len(passed_checks(trial_against(without_backward(case), each), checks)))


def _with_each_mask(recipes: list[Recipe]) -> list[Recipe]:
    """List the recipes, and then those that also mask the samples or the frames past a clip's length."""
    framing = recipes[0].framing
    recipes = recipes + [each.with_stage("valid", Valid()) for each in recipes]
    if "valid_frames" not in recipes[0]:
        hop = framing.hop_length
        masks = dict.fromkeys([Valid(hop, hop), Valid(hop + sum(framing.margins) - framing.frame.length, hop)])
        recipes += [each.with_stage("valid_frames", mask) for each in recipes for mask in masks]
    return recipes
