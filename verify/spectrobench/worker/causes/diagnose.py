"""Finding why a case failed. Whatever is named here has been measured; a guess that does not hold is left out."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from spectrobench.diagnosis import chain_search, loss_search
from spectrobench.diagnosis.conventions import Aspect
from spectrobench.diagnosis.first_wrong_stage import first_wrong_stage
from spectrobench.diagnosis.loss_search import Observed
from spectrobench.diagnosis.observations import OutOfTime
from spectrobench.diagnosis.recipe import Recipe, changed, changes_between, recipe_of, reweighted
from spectrobench.diagnosis.suite_text import suite_keys, terms_named
from spectrobench.errors import InternalError, Malformed
from spectrobench.results.check import Picture
from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.suite.modes import PLAIN
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.worker.causes import simple_causes, stream_causes
from spectrobench.worker.causes.black_box import (
    CHECK_OF_QUANTITY,
    FLOOR_CHECKS,
    RANDOM,
    CaseBox,
    output_of,
    passed_checks,
    passes_all,
    trial_against,
)
from spectrobench.worker.causes.integer_audio import integer_audio
from spectrobench.worker.causes.stream_declaration import offline_function, shared_object, undeclared_stream
from spectrobench.worker.causes.unsteady_program import unsteady_program
from spectrobench.worker.causes.variations import in_the_other_layout, own_part, without_backward
from spectrobench.worker.checks.blame import is_our_fault
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.command_subject import remembering_outputs
from spectrobench.worker.subjects.workload import Workload

CALL_SECONDS = 4.0  # allowed besides the search, for an implementation that is slow to answer
QUIET_GAINS = (1e-2, 1e-4, 1e-6)  # of a loss's rows, so that one of them lies near any usual floor
VALUE_CHECK = CHECK_OF_QUANTITY["value"]
GRADIENT_CHECK = CHECK_OF_QUANTITY["gradient"]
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

    with np.errstate(all="ignore"):
        found = first_of(undeclared_stream, offline_function, shared_object)
        if found or not any(CHECKS[name].is_diagnosed for name in task.failed):
            return replace(found or Diagnosis(), error=our_errors[0] if our_errors else None)
        found = first_of(unsteady_program, _changing_shape, _randomness)
        with remembering_outputs():
            found = found or first_of(
                stream_causes.right_when_fed_whole,
                stream_causes.lost_end,
                integer_audio,
                _conventions_of_a_front_end,
                stream_causes.wrong_end,
                _lost_terms,
                _conventions_without_frames,
                _other_causes,
            )
            picture = attempt(_picture) if VALUE_CHECK in task.failed else None
        found = stream_causes.joined(found, attempt(stream_causes.frames_too_early))
    return replace(found, picture=picture, error=our_errors[0] if our_errors else None)


def _own_trial(case: Case) -> Trial:
    return Trial(Workload(own_part(case)))


def _picture(task: Diagnose) -> Picture | None:
    trial = _own_trial(task.case)
    if not trial.transform.output.axes:
        return None
    found = output_of(trial.workload, trial.x)
    return trial.drawn(0).failure_data("value", found, 0).picture(f"value: on {trial.label(0)}")


def _changing_shape(task: Diagnose) -> Diagnosis | None:
    """No convention can be fitted to a result whose shape does not repeat."""
    telling = [name for name in task.failed if CHECKS[name].shows_randomness]
    if not telling or not task.case.supports("shared_process"):
        return None
    trial = _own_trial(task.case)
    first, second = (output_of(trial.workload, trial.x).shape for _ in range(2))
    if first == second:
        return None
    where = "that its streams share" if task.case.chunk else "that outlives a call"
    cause = f"one input gives shape {first} and then {second}. Look for state {where}"
    return Diagnosis(cause, (VALUE_CHECK, GRADIENT_CHECK, *telling))


def _randomness(task: Diagnose) -> Diagnosis | None:
    telling = [name for name in task.failed if CHECKS[name].shows_randomness]
    if telling and simple_causes.is_random(_own_trial(task.case)):
        return Diagnosis(RANDOM, (VALUE_CHECK, GRADIENT_CHECK, *telling))
    return None


def _failed_by_the_chain(task: Diagnose) -> list[str]:
    """List the failed checks that another transform might pass."""
    return [name for name in task.failed if CHECKS[name].fails_under_another_chain]


# Conventions of a front end


class _Candidate(NamedTuple):
    recipe: Recipe
    claims_right_floors: bool = True  # otherwise it is only said to fit a loud clip


def _conventions_of_a_front_end(task: Diagnose) -> Diagnosis | None:
    expected = recipe_of(own_part(task.case).transform)
    failed = _failed_by_the_chain(task)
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
    if not keys:
        return _swapped_axes(case)
    layout = [f"`layout: {case.implementation.convention.layout}`"] if is_swapped else []
    text = f"it matches with {', '.join(layout + keys)}"
    rate = recipe["mel"].sample_rate
    if rate != expected["mel"].sample_rate:
        remark = ", which is f_max" if rate == 2 * expected["mel"].f_max else ""
        return f"{text}: its mel bank takes the highest bin to lie at {rate / 2:,g} Hz{remark}"
    relation = simple_causes.relation(_own_trial(case), "value") if len(keys) == 1 else None
    return f"{relation}: {text}" if relation else text


def _has_swapped_axes(case: Case) -> bool:
    """Tell by the output's shape, on a clip whose frames and bands differ in number if the code takes one."""
    own = own_part(case)
    if case.chunk:
        return stream_causes.has_swapped_axes(own)
    bands = own.transform.output.width
    box = CaseBox(replace(own, mode=PLAIN), CALL_SECONDS)
    samples = box.only_length or own.transform.shortest(frames=bands + 20 if bands < 100 else 20)
    frames = own.transform.output_shape((1, samples))[-1]
    found_frames, found_bands = box(np.ones(samples)).shape
    as_declared = abs(found_frames - frames) + abs(found_bands - bands)
    as_swapped = abs(found_frames - bands) + abs(found_bands - frames)
    return as_swapped < as_declared


def _swapped_axes(corrected: Case) -> str:
    return f"its last two axes are swapped: declare `layout: {corrected.implementation.convention.layout}`"


# Losses and inverses. They are measured on short clips, since a loss's limits at the timed shape take long to work out.


def _lost_terms(task: Diagnose) -> Diagnosis | None:
    loss = task.case.transform
    if not isinstance(loss, Loss) or GRADIENT_CHECK not in task.failed or VALUE_CHECK in task.failed:
        return None
    trial = Trial(Workload(task.case))
    factors, _ = _observed(trial, "gradient").fitted_weights(loss)
    lost = [index for index, factor in enumerate(factors) if factor == 0]
    if not lost or GRADIENT_CHECK not in _failed_on_short_clips(trial):
        return None
    without = reweighted(loss, [1 if factor else 0 for factor in factors])
    if GRADIENT_CHECK in _failed_on_short_clips(Trial(Workload(task.case, without))):
        return None
    cause = f"the gradient lacks {terms_named(loss, lost)}: on short clips it matches without"
    return Diagnosis(cause, (GRADIENT_CHECK,))


def _conventions_without_frames(task: Diagnose) -> Diagnosis | None:
    """A failed gradient starts this search too: on long noise, a loss with another window may have the right value."""
    origin = task.case.transform
    first_failed = next((name for name in (VALUE_CHECK, GRADIENT_CHECK, *FLOOR_CHECKS) if name in task.failed), None)
    if not first_failed or not isinstance(origin, Loss | Chain) or origin.output.is_framed:
        return None
    trial = Trial(Workload(task.case))
    deadline = time.process_time() + task.seconds
    factors: list[float] = []
    if isinstance(origin, Loss):
        gradient = _observed(trial, "gradient")
        quiet_value = _observed(trial, "value", QUIET_GAINS)
        changes, factors = loss_search.of_loss(origin, gradient, quiet_value, task.changes, deadline)
        found = changed(reweighted(origin, factors), changes)
    else:
        changes = loss_search.of_inverse(origin, _observed(trial, "value"), task.changes, deadline)
        found = changed(origin, changes)
    if not changes_between(found, origin) and len(set(factors)) < 2:  # one factor on the whole is a simple relation
        return None

    against_found = Trial(Workload(task.case, found))
    if _failed_on_short_clips(against_found):
        return None
    others = [name for name in _failed_by_the_chain(task) if not CHECKS[name].timed_quantity]
    explains = (*_failed_on_short_clips(Trial(Workload(task.case))), *passed_checks(against_found, others))
    if first_failed not in explains:
        return None
    keys = ", ".join(suite_keys(task.case, found))
    return Diagnosis(f"on short clips it matches with {keys}", explains, tuple(changes))


def _failed_on_short_clips(trial: Trial) -> list[str]:
    """Compare value and gradient on short clips, and name the checks of those that are wrong."""
    x, g, expected = trial.short
    try:
        return [
            CHECK_OF_QUANTITY[quantity]
            for quantity, found in trial.run(x, g).items()
            if not expected.compare(CHECK_OF_QUANTITY[quantity], quantity, found, "").passed
        ]
    except Malformed:
        return [VALUE_CHECK, GRADIENT_CHECK]


def _observed(trial: Trial, quantity: str, gains: Sequence[float] = (1,)) -> Observed:
    """Call the implementation on short noise, whose rows have these gains."""
    noise = trial.noise_input("conventions", trial.probe_shape(len(gains), 0))
    x = np.array([row * gain for row, gain in zip(noise, np.resize(gains, len(noise)))], noise.dtype)
    if quantity == "value":
        return Observed(trial.expected(x).inputs, trial.signals, quantity, output_of(trial.workload, x))
    g = trial.upstream_gradient(x.shape)
    return Observed(trial.expected(x, g).inputs, trial.signals, quantity, trial.run(x, g)[quantity])


# Causes that are not conventions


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
        return _swapped_axes(in_the_other_layout(case))
    if cause := simple_causes.first_that_holds(trial, "value"):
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
