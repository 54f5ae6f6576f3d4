"""Naming the conventions in which a front end differs from its suite, in the suite's own keys."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from spectrobench.diagnosis import chain_search
from spectrobench.diagnosis.conventions import Aspect
from spectrobench.diagnosis.first_wrong_stage import first_wrong_stage
from spectrobench.diagnosis.frame_measurement import measure_frames
from spectrobench.diagnosis.mistakes import matching_mistake
from spectrobench.diagnosis.plain_words import differences_in_words, measured_differences
from spectrobench.diagnosis.recipe import Recipe, recipe_of
from spectrobench.diagnosis.suite_text import suite_keys
from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.suite.modes import PLAIN
from spectrobench.worker.causes import simple_causes, stream_causes
from spectrobench.worker.causes.black_box import (
    CALL_SECONDS,
    FLOOR_CHECKS,
    GRADIENT_CHECK,
    VALUE_CHECK,
    CaseBox,
    failed_by_the_chain,
    own_trial,
    passed_checks,
    passes_all,
    trial_against,
)
from spectrobench.worker.causes.variations import in_the_other_layout, own_part, without_backward

MOST_COMPARED_SAMPLES = 2**18  # of the timed clip, which is framed whole to see whether a mistake changes its result


class _Candidate(NamedTuple):
    recipe: Recipe
    claims_right_floors: bool = True  # otherwise it is only said to fit a loud clip


def conventions_of_a_front_end(task: Diagnose) -> Diagnosis | None:
    expected = recipe_of(own_part(task.case).transform)
    failed = failed_by_the_chain(task)
    values_may_differ = any(CHECKS[name].is_diagnosed and name != GRADIENT_CHECK for name in failed)
    if not expected or not values_may_differ:
        return None
    is_swapped = _has_swapped_axes(task.case)
    case = in_the_other_layout(task.case) if is_swapped else task.case
    for recipe, claims_right_floors in _candidates(case, expected, task):
        changes = recipe.changes_from(expected)
        if not changes and not is_swapped:
            continue
        required = [VALUE_CHECK, *FLOOR_CHECKS] if claims_right_floors else [VALUE_CHECK]
        if not passes_all(trial_against(without_backward(case), recipe), required):
            continue
        explains = [VALUE_CHECK] if VALUE_CHECK in failed else []
        explains += passed_checks(trial_against(case, recipe), [name for name in failed if name != VALUE_CHECK])
        if explains:
            return Diagnosis(_what_it_matches(case, expected, recipe, is_swapped), tuple(explains), tuple(changes))
    return None


def _candidates(case: Case, expected: Recipe, task: Diagnose) -> Iterator[_Candidate]:
    """Yield what an earlier case of the implementation found, and only then search."""
    if task.changes:
        yield _Candidate(expected.with_changes(task.changes))
    if not task.seconds:
        return
    box = CaseBox(replace(own_part(case), mode=PLAIN), CALL_SECONDS)
    # The search would be slow to find these two, since it sees one clip at a time, and only short ones.
    padded = None if box.only_length else chain_search.padded_to_one_length(box, expected)
    if padded:
        yield _Candidate(padded)
    yield from map(_Candidate, chain_search.in_another_order(box, expected))
    if "below_peak" in expected and expected["below_peak"].over == "clip" and not box.takes_one_clip:
        yield _Candidate((padded or expected).with_keys("below_peak", over="batch"))
    box.allow(task.seconds + CALL_SECONDS)
    search = chain_search.near(box, expected, task.seconds, box.only_length)
    if search.fitted_aspect and search.fitted_aspect >= Aspect.OFFSET:
        yield _Candidate(search.best)
        if search.best["log"].floor:  # an offset far below a floor shows only in the few cells around that
            yield _Candidate(search.best.with_keys("log", offset=0.0))
        if "below_peak" in search.best and not box.takes_one_clip:  # the search sees one clip at a time
            yield _Candidate(search.best.with_keys("below_peak", over="batch"))
    if search.fit_when_loud:
        yield _Candidate(search.fit_when_loud, claims_right_floors=False)


def _what_it_matches(case: Case, expected: Recipe, recipe: Recipe, is_swapped: bool) -> str:
    declarations = []
    if recipe["below_peak"].over != expected["below_peak"].over:
        recipe = recipe.with_keys("below_peak", over=expected["below_peak"].over)
        declarations.append("`peak_over: batch`")
    keys = suite_keys(own_part(case), recipe.chain) + declarations
    if is_swapped and not keys:
        return swapped_axes(case)
    layout = [f"`layout: {case.implementation.convention.layout}`"] if is_swapped else []
    text = f"it matches with {', '.join(layout + keys)}"
    rate = recipe["mel"].sample_rate
    if rate != expected["mel"].sample_rate:
        remark = ", which is f_max" if rate == 2 * expected["mel"].f_max else ""
        return f"{text}: its mel bank takes the highest bin to lie at {rate / 2:,g} Hz{remark}"
    words = differences_in_words(recipe, expected)
    symptom = simple_causes.relation(own_trial(case), "value") if len(keys) == 1 else None
    if words and not symptom:
        symptom = simple_causes.wrong_region(own_trial(case))
    findings = "; ".join(filter(None, [symptom, ", and ".join(words)]))
    return f"{findings}: {text}" if findings else text


def _has_swapped_axes(case: Case) -> bool:
    """Tell by the output's shape, on a clip whose frames and bands differ in number if the code takes one."""
    own = own_part(case)
    if case.chunk:
        return stream_causes.has_swapped_axes(own)
    bands = own.transform.output.width
    box = CaseBox(replace(own, mode=PLAIN), CALL_SECONDS)
    unequal = own.transform.shortest(frames=bands + 20 if bands < 100 else 20)
    samples = box.only_length or max(unequal, 2 * own.transform.n_fft)  # code that pads to one length may need more
    frames = own.transform.output_shape((1, samples))[-1]
    found_frames, found_bands = box(np.ones(samples)).shape
    as_declared = abs(found_frames - frames) + abs(found_bands - bands)
    as_swapped = abs(found_frames - bands) + abs(found_bands - frames)
    return as_swapped < as_declared


def swapped_axes(corrected: Case) -> str:
    return f"its last two axes are swapped: declare `layout: {corrected.implementation.convention.layout}`"


def mistake_of_a_front_end(task: Diagnose) -> Diagnosis | None:
    case = replace(own_part(task.case), mode=PLAIN)
    expected = recipe_of(case.transform)
    explains = tuple(name for name in failed_by_the_chain(task) if CHECKS[name].is_diagnosed)
    if not expected or not set(explains) - {GRADIENT_CHECK}:
        return None
    box = CaseBox(case, CALL_SECONDS)
    seen = chain_search.observed_as_expected(box, expected, CALL_SECONDS, box.only_length)
    failing_clip = case.signals.audio(0)[0, :MOST_COMPARED_SAMPLES] if VALUE_CHECK in explains else None
    cause = matching_mistake(box, seen, expected, failing_clip)
    return Diagnosis(cause, explains) if cause else None


def beside_other_conventions(task: Diagnose) -> Diagnosis | None:
    """Where no conventions explain all, name those that leave a measurable rest, or else what the frames measure."""
    case = replace(own_part(task.case), mode=PLAIN)
    expected = recipe_of(case.transform)
    if not expected or VALUE_CHECK not in task.failed or not task.seconds or case.chunk:
        return None
    box = CaseBox(case, task.seconds + CALL_SECONDS)
    explains = (VALUE_CHECK, GRADIENT_CHECK)
    if box.only_length:
        return None
    measured = measure_frames(box)
    for recipe in chain_search.with_measured_frames(box, expected, measured, task.seconds):
        trial = trial_against(without_backward(case), recipe)
        rest = simple_causes.first_that_holds(trial, "value") or first_wrong_stage(box, recipe)
        if rest:
            words = "".join(f"{each}, and " for each in differences_in_words(recipe, expected))
            keys = ", ".join(suite_keys(case, recipe.chain))
            return Diagnosis(f"{words}it comes nearer with {keys}. Besides that, {rest}", explains)
    differences = measured_differences(measured, expected)
    return Diagnosis(f"{', and '.join(differences)}. That is not all that differs", explains) if differences else None
