"""Finding why a case failed. Whatever is named here has been measured; a guess that does not hold is left out."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

import numpy as np

from spectrobench.diagnosis.first_wrong_stage import first_wrong_stage
from spectrobench.diagnosis.observations import OutOfTime
from spectrobench.diagnosis.recipe import recipe_of
from spectrobench.errors import InternalError
from spectrobench.results.check import Picture
from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.suite.modes import PLAIN
from spectrobench.transforms.loss import Loss
from spectrobench.worker.causes import simple_causes, stream_causes
from spectrobench.worker.causes.black_box import (
    CALL_SECONDS,
    GRADIENT_CHECK,
    RANDOM,
    VALUE_CHECK,
    CaseBox,
    output_of,
    own_trial,
)
from spectrobench.worker.causes.front_end_conventions import (
    beside_other_conventions,
    conventions_of_a_front_end,
    mistake_of_a_front_end,
    swapped_axes,
)
from spectrobench.worker.causes.integer_audio import integer_audio
from spectrobench.worker.causes.loss_conventions import conventions_without_frames, lost_terms
from spectrobench.worker.causes.ragged_rows import padding_that_counts
from spectrobench.worker.causes.rounding import rounding
from spectrobench.worker.causes.stream_declaration import offline_function, shared_object, undeclared_stream
from spectrobench.worker.causes.triggers import triggers
from spectrobench.worker.causes.unsteady_program import unsteady_program
from spectrobench.worker.causes.variations import in_the_other_layout, own_part
from spectrobench.worker.checks.blame import is_our_fault
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.command_subject import remembering_outputs
from spectrobench.worker.subjects.workload import Workload

T = TypeVar("T")


def diagnose(task: Diagnose) -> Diagnosis:
    """Try each kind of cause until one holds.

    A step may meet something that the implementation cannot do, or a fault of spectrobench. Then the next one is tried.
    """
    our_errors: list[str] = []

    def attempt(step: Callable[[Diagnose], T | None]) -> T | None:
        try:
            return step(task)
        except OutOfTime:
            return None
        except (Exception, SystemExit) as error:
            if is_our_fault(error):
                our_errors.append(str(InternalError.of(error)))
            return None

    def first_of(*steps: Callable[[Diagnose], Diagnosis | None]) -> Diagnosis | None:
        return next(filter(None, map(attempt, steps)), None)

    def convention_or_mistake(task: Diagnose) -> Diagnosis | None:
        """A convention may mend one check by chance. A mistake that explains the others too is then the cause."""
        convention = attempt(conventions_of_a_front_end)
        explained = set(convention.explains) if convention else set()
        if VALUE_CHECK in explained or explained.issuperset(name for name in task.failed if CHECKS[name].is_diagnosed):
            return convention
        return attempt(mistake_of_a_front_end) or convention

    with np.errstate(all="ignore"):
        found = first_of(undeclared_stream, offline_function, shared_object)
        if found:
            return replace(found, error=our_errors[0] if our_errors else None)
        picture = None
        if any(CHECKS[name].is_diagnosed for name in task.failed):
            found = first_of(unsteady_program, _changing_shape, _randomness)
            with remembering_outputs():
                found = found or first_of(
                    stream_causes.right_when_fed_whole,
                    stream_causes.lost_end,
                    integer_audio,
                    padding_that_counts,
                    convention_or_mistake,
                    stream_causes.wrong_end,
                    lost_terms,
                    conventions_without_frames,
                    rounding,
                    _other_causes,
                    beside_other_conventions,
                )
                picture = attempt(_picture) if VALUE_CHECK in task.failed else None
            found = stream_causes.joined(found, attempt(stream_causes.frames_too_early))
        else:
            found = first_of(rounding) or Diagnosis()
        found = replace(found, triggers=attempt(triggers) or ())
    return replace(found, picture=picture, error=our_errors[0] if our_errors else None)


def _picture(task: Diagnose) -> Picture | None:
    trial = own_trial(task.case)
    if not trial.transform.output.axes:
        return None
    found = output_of(trial.workload, trial.x)
    return trial.drawn(0).failure_data("value", found, 0).picture(f"value: on {trial.label(0)}")


def _changing_shape(task: Diagnose) -> Diagnosis | None:
    """No convention can be fitted to a result whose shape does not repeat."""
    telling = [name for name in task.failed if CHECKS[name].shows_randomness]
    if not (telling or VALUE_CHECK in task.failed) or not task.case.supports("shared_process"):
        return None
    trial = own_trial(task.case)
    first, second = (output_of(trial.workload, trial.x).shape for _ in range(2))
    if first == second:
        return None
    where = "that its streams share" if task.case.chunk else "that outlives a call"
    cause = f"one input gives shape {first} and then {second}. Look for state {where}"
    return Diagnosis(cause, (VALUE_CHECK, GRADIENT_CHECK, *telling))


def _randomness(task: Diagnose) -> Diagnosis | None:
    telling = [name for name in task.failed if CHECKS[name].shows_randomness]
    if telling and simple_causes.is_random(own_trial(task.case)):
        return Diagnosis(RANDOM, (VALUE_CHECK, GRADIENT_CHECK, *telling))
    return None


def _other_causes(task: Diagnose) -> Diagnosis | None:
    explains: tuple[str, ...]
    if VALUE_CHECK in task.failed:
        explains = (VALUE_CHECK, GRADIENT_CHECK)  # another function has another gradient
    elif GRADIENT_CHECK in task.failed:
        explains = (GRADIENT_CHECK,)
    else:
        return None
    quantity = CHECKS[explains[0]].timed_quantity
    case = own_part(task.case)
    if isinstance(case.transform, Loss):
        cause = _simple_cause_of_a_loss(case, quantity)
    elif quantity == "value":
        cause = _cause_of_a_wrong_value(case)
    else:
        cause = simple_causes.first_that_holds(Trial(Workload(case)), quantity)
    return Diagnosis(cause, explains) if cause else None


def _cause_of_a_wrong_value(case: Case) -> str | None:
    trial = Trial(Workload(case))
    if simple_causes.is_transposed(trial):
        return swapped_axes(in_the_other_layout(case))
    if cause := simple_causes.first_that_holds(trial, "value") or simple_causes.coupled_rows(trial):
        return cause
    if expected := recipe_of(case.transform):
        return first_wrong_stage(CaseBox(replace(case, mode=PLAIN), CALL_SECONDS), expected)
    return None


def _simple_cause_of_a_loss(case: Case, quantity: str) -> str | None:
    """Shorten the clips, but keep the batch, since a factor may follow it. A fault of long clips gets no cause."""
    trial = Trial(Workload(case))
    samples = trial.probe_shape(1)[1] * 5 // 4  # unlike a probe's, so that a value's factor must hold at two lengths
    if samples >= case.samples:
        return simple_causes.first_that_holds(trial, quantity)
    trial = Trial(Workload(replace(case, samples=samples, recording=None)))
    if simple_causes.is_right(trial, quantity):
        return None
    cause = simple_causes.first_that_holds(trial, quantity)
    return f"on short clips {cause}" if cause else None
