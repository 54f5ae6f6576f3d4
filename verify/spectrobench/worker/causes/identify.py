"""Identifying an implementation: how it is called, which chain it computes, and which features it lacks."""

import hashlib
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from spectrobench.diagnosis.frame_measurement import falling_silent, longest_run_of_equal_frames
from spectrobench.diagnosis.identification import from_nothing
from spectrobench.diagnosis.observations import noise
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.diagnosis.search_steps.frames import frame_masks
from spectrobench.diagnosis.suite_text import written_front_end
from spectrobench.errors import ProgramCrashed, Unsupported
from spectrobench.results.messages import Calling, Identify, Identity, MeasuredStage, Message, Started
from spectrobench.stages import Frame, Valid
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECK_OF_QUANTITY
from spectrobench.transforms.chain import Chain
from spectrobench.worker.causes.black_box import (
    FLOOR_CHECKS,
    MASKING_CHECKS,
    RANDOM,
    CaseBox,
    passed_checks,
    passes_all,
    trial_against,
)
from spectrobench.worker.causes.calling import with_a_way_to_call, with_its_missing_features
from spectrobench.worker.causes.stream_declaration import (
    behaves_as_a_stream,
    could_be_declared_a_stream,
    unless_it_fails,
)
from spectrobench.worker.causes.variations import as_stream, called_with, declaring, without_backward
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

STEP_SECONDS = 100.0  # for the calls of one step
WHOLE_CLIP = 2**40  # as the size of a chunk


def identify(task: Identify, send: Callable[[Message], None]) -> Identity:
    crashed_clips = []

    def before_call(digest: str) -> None:
        if digest in task.crashing_clips:
            raise ProgramCrashed("it crashes on this input")
        send(Calling(digest))

    send(Started("finding how to call it"))
    case, remarks = with_a_way_to_call(task.case, before_call)
    send(Calling(None))
    case, stand_in = _as_a_stream(case) or (_with_its_layout(case), None)
    box = CaseBox(case, 3 * STEP_SECONDS, stand_in)
    clip = noise(case.samples)
    if not np.array_equal(box(clip), box(clip), equal_nan=True):
        raise Unsupported(RANDOM)

    def call(clip: np.ndarray) -> np.ndarray:
        digest = hashlib.sha256(clip.tobytes()).hexdigest()
        if digest in task.crashing_clips:
            crashed_clips.append(digest)
        before_call(digest)
        return box(clip)

    with np.errstate(all="ignore"):
        found = from_nothing(call, case.sample_rate, box.only_length, lambda step: send(Started(step)))
    send(Calling(None))
    if not found.recipe:
        return Identity((), case, found.facts, remarks=remarks)

    recipe = found.recipe
    measured = []
    for role, difference in found.differences.items():
        recipe = recipe.with_keys(role, file=replace(recipe[role].file, name=task.file_names[role]))
        measured.append(MeasuredStage(role, recipe[role].file, difference))
    if not crashed_clips:  # the checks would meet the same crash
        case, recipe = _told_from_its_lookalikes(case, recipe, box.takes_one_clip)
        case = with_its_missing_features(case, recipe)
    if recipe["below_peak"].over == "batch":  # a suite declares this on the implementation
        case = declaring(case, peak_over="batch")
        recipe = recipe.with_keys("below_peak", over="clip")
    return Identity(written_front_end(recipe), case, found.facts, tuple(measured), remarks)


def _as_a_stream(case: Case) -> tuple[Case, Chain] | None:
    """If it is a stream, return a case that feeds each clip whole, and a chain with as many bands, to read it by."""
    if not could_be_declared_a_stream(case):
        return None
    box = CaseBox(case, STEP_SECONDS)
    first, second = (box(noise(case.samples)) for _ in range(2))
    if np.array_equal(first, second, equal_nan=True):
        return None
    longer = CaseBox(case, STEP_SECONDS)(noise(2 * case.samples))
    is_swapped = longer.shape[1] > first.shape[1]
    case = called_with(case, layout="frames_bands") if is_swapped else case
    stand_in = Chain.of([Frame(length=first.shape[0 if is_swapped else 1], hop=case.samples // 8)])
    with unless_it_fails():
        if behaves_as_a_stream(Trial(Workload(as_stream(case, case.samples // 10 + 1), stand_in))):
            return declaring(as_stream(case, WHOLE_CLIP), unsupported=()), stand_in
    return None


def _with_its_layout(case: Case) -> Case:
    """Take the axis that grows with the clip for the frames. If neither does, take that along which silence repeats."""
    box = CaseBox(case, STEP_SECONDS)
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
    if not case.ragged:  # code that pads a clip itself may mask the frames that read that padding
        return case, _best_of(case, _with_masked_frames(recipes) if recipe["clip_padding"].multiple else recipes)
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
    return _with_masked_frames(recipes + [each.with_stage("valid", Valid()) for each in recipes])


def _with_masked_frames(recipes: list[Recipe]) -> list[Recipe]:
    return recipes + [masked for each in recipes for masked in frame_masks(each)]
