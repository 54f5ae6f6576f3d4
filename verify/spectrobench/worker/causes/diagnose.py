"""Why a case failed. Whatever is named here has been measured; a guess that does not hold is left out."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np

from spectrobench.diagnosis import fitting
from spectrobench.diagnosis.first_wrong_stage import first_wrong_stage
from spectrobench.diagnosis.observations import OutOfTime, View
from spectrobench.diagnosis.parameters import suite_keys
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.errors import InternalError
from spectrobench.results.check import Picture
from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.suite.modes import PLAIN
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.worker.causes import simple_causes, without_frames
from spectrobench.worker.causes.black_box import CORE, as_array, box_of, called, lacking, own_part, passing
from spectrobench.worker.checks.blame import is_our_fault
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

RANDOM = "the result is random. If it dithers, turn that off: dither has no oracle"
CALLS = 4.0  # seconds, besides the search, for an implementation that is slow to answer
T = TypeVar("T")


def diagnose(task: Diagnose) -> Diagnosis:
    """Any step may meet what the implementation cannot do, or a fault of ours. Then the next one is tried."""
    found, our_errors = Diagnosis(), []

    def attempt(step: Callable[[Diagnose], T | None]) -> T | None:
        try:
            return step(task)
        except OutOfTime:
            return None
        except Exception as error:
            if is_our_fault(error):
                our_errors.append(str(InternalError.of(error)))
            return None

    with np.errstate(all="ignore"):
        for step in (_random, _conventions, without_frames.lost_terms, without_frames.conventions, _beyond_conventions):
            found = attempt(step) or found
            if found.cause:
                break
        picture = attempt(_picture) if "value" in task.failed else None
    return replace(found, picture=picture, error=next(iter(our_errors), None))


def _picture(task: Diagnose) -> Picture | None:
    trial = Trial(Workload(own_part(task.case)))
    if not trial.transform.output.axes:
        return None
    found = as_array(trial.workload.forward(trial.workload.tensor(trial.x)))
    return trial.drawn(0).failure_data("value", found, 0).picture(f"value: on {trial.label(0)}")


def _random(task: Diagnose) -> Diagnosis | None:
    if "determinism" in task.failed and simple_causes.is_random(Trial(Workload(own_part(task.case)))):
        return Diagnosis(RANDOM, (*CORE, "determinism"))
    return None


def _expected(case: Case) -> Recipe | None:
    return Recipe.of(chain) if isinstance(chain := own_part(case).transform, Chain) else None


def _conventions(task: Diagnose) -> Diagnosis | None:
    if not (expected := _expected(task.case)) or not {"value", "levels", "quiet_cells"} & {*task.failed}:
        return None
    case = _with_its_layout(task.case)
    layout = [f"`layout: {case.implementation.convention.layout}`"] if case is not task.case else []
    again = [name for name in task.failed if CHECKS[name].is_about_the_chain]
    for recipe, at_every_level in _candidates(case, expected, task):
        needed = ["value", *(["levels"] if at_every_level else [])]
        changes = recipe.changes_from(expected)
        if not (changes or layout) or list(passing(lacking(case, "backward"), recipe, needed)) != needed:
            continue
        explains = [*({*again} & {"value"}), *passing(case, recipe, {*again} - {"value"})]
        if explains:
            return Diagnosis(_matches(case, expected, recipe, layout), tuple(explains), tuple(changes))
    return None


def _matches(case: Case, expected: Recipe, recipe: Recipe, layout: list[str]) -> str:
    is_coupled = recipe["below_peak"].over != expected["below_peak"].over
    recipe = recipe.set("below_peak", over=expected["below_peak"].over) if is_coupled else recipe
    keys = suite_keys(own_part(case), recipe) + (["`peak_over: batch`"] if is_coupled else [])
    if not keys:
        return _swapped(case)
    text = f"it matches with {', '.join(layout + keys)}"
    if (rate := recipe["mel"].sample_rate) != expected["mel"].sample_rate:
        whence = ", which is f_max" if rate == 2 * expected["mel"].f_max else ""
        text += f": its mel bank takes the highest bin to lie at {rate / 2:,g} Hz{whence}"
    elif len(keys) == 1 and (relation := simple_causes.relation(Trial(Workload(own_part(case))), "value")):
        text = f"{relation}: {text}"
    return text


def _with_its_layout(case: Case) -> Case:
    """On a length at which the two axes differ, if it takes one."""
    own = own_part(case)
    width, other_shapes = own.transform.output.width, case.supports("other_shapes")
    unlike_its_width = width + 20 if width < 100 else 20
    samples = own.transform.shortest(unlike_its_width) if other_shapes else case.samples
    frames, bands = box_of(replace(own, mode=PLAIN), CALLS)(np.ones(samples)).shape
    count = own.transform.output_shape((1, samples))[-1]
    if abs(frames - count) + abs(bands - width) <= abs(frames - width) + abs(bands - count):
        return case
    return _in_the_other_layout(case)


def _swapped(case: Case) -> str:
    return f"its last two axes are swapped: declare `layout: {case.implementation.convention.layout}`"


def _in_the_other_layout(case: Case) -> Case:
    is_usual = case.implementation.convention.layout == "bands_frames"
    return called(case, layout="frames_bands" if is_usual else "bands_frames")


def _candidates(case: Case, expected: Recipe, task: Diagnose) -> Iterator[tuple[Recipe, bool]]:
    """Each with whether it claims to fit at every level."""
    if task.changes:
        known = expected
        for role, key, value in task.changes:
            known = known.set(role, **{key: value}) if key else known.put(role, value)
        yield known, True
    if not task.seconds:
        return
    box = box_of(replace(own_part(case), mode=PLAIN), task.seconds + CALLS)
    search = fitting.near(box, expected, task.seconds, None if case.supports("other_shapes") else case.samples)
    if search.reached and search.reached >= View.WHOLE:
        yield search.best, True
        if search.best["log"].floor:  # an offset far below a floor shows only in the few cells around that
            yield search.best.set("log", offset=0.0), True
        if "below_peak" in search.best:
            yield search.best.set("below_peak", over="batch"), True
    if search.at_one_level:
        yield search.at_one_level, False


def _beyond_conventions(task: Diagnose) -> Diagnosis | None:
    if not (quantity := next((name for name in CORE if name in task.failed), None)):
        return None
    own, explains = own_part(task.case), CORE[CORE.index(quantity) :]  # another function has another gradient
    if isinstance(own.transform, Loss):
        return Diagnosis(cause, explains) if (cause := without_frames.simple_cause(own, quantity)) else None
    trial = Trial(Workload(own))
    if quantity == "value" and simple_causes.is_transposed(trial):
        return Diagnosis(_swapped(_in_the_other_layout(own)), explains)
    cause = simple_causes.first_that_holds(trial, quantity)
    if not cause and quantity == "value" and (expected := _expected(own)):
        cause = first_wrong_stage(box_of(replace(own, mode=PLAIN), CALLS), expected)
    return Diagnosis(cause, explains) if cause else None
