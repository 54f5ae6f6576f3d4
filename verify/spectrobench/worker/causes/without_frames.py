"""Causes for a loss or an inverse, measured on short clips."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from spectrobench.diagnosis.descent import Seen, descend, weighted
from spectrobench.diagnosis.edit_keys import edit_keys, terms_named
from spectrobench.diagnosis.edits import OF_LEVEL, OF_SHAPE, Edit, edited, edited_loss
from spectrobench.errors import Malformed
from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.worker.causes import simple_causes
from spectrobench.worker.causes.black_box import CORE, as_array, passed_by
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

QUIET = (1e-2, 1e-4, 1e-6)  # gains of rows, one of which lies near any usual floor


def conventions(task: Diagnose) -> Diagnosis | None:
    """On long noise, a loss with another window may have the right value, and fail by its gradient alone."""
    origin, first = task.case.transform, next((name for name in (*CORE, "levels") if name in task.failed), None)
    if not first or not isinstance(origin, Loss | Chain) or origin.output.is_framed:
        return None
    trial, deadline = Trial(Workload(task.case)), time.process_time() + task.seconds
    factors: Sequence[float] = ()
    if isinstance(origin, Loss):
        edits, factors = _of_a_loss(trial, origin, task.changes, deadline)
        origin = weighted(origin, factors)
    else:
        edits = descend(origin, OF_SHAPE, _seen(trial, "value").cost, task.changes, deadline)
    if not edits and len({*factors}) < 2:  # one factor on the whole is a simple relation
        return None
    explains = _mended(task, Trial(Workload(task.case, edited(origin, edits))))
    if first not in explains:
        return None
    keys = ", ".join(edit_keys(task.case, edits, factors))
    return Diagnosis(f"on short clips it matches with {keys}", explains, tuple(edits))


def _of_a_loss(trial: Trial, loss: Loss, known: Sequence[Edit], deadline: float) -> tuple[list[Edit], list[float]]:
    """Its one value says little, so the gradient leads the way. Floors show only on quiet input."""
    loud, quiet = _seen(trial, "gradient"), _seen(trial, "value", QUIET)
    edits = descend(loss, OF_SHAPE, loud.cost_at_any_weights, known, deadline)
    factors = loud.factors(edited_loss(loss, edits))[0]
    loss = weighted(loss, factors)
    with_floors = descend(loss, OF_LEVEL, quiet.cost, edits, deadline)
    return edits if quiet.cost(edited(loss, with_floors)) else with_floors, factors


def _mended(task: Diagnose, other: Trial) -> tuple[str, ...]:
    """The failed checks that pass against the other transform. No check, unless its value and gradient are right."""
    if _wrong_on_short_clips(other):
        return ()
    again = {name for name in task.failed if CHECKS[name].is_about_the_chain} - {*CORE}
    return *_wrong_on_short_clips(Trial(Workload(task.case))), *passed_by(other, again)


def lost_terms(task: Diagnose) -> Diagnosis | None:
    if not isinstance(loss := task.case.transform, Loss) or "gradient" not in task.failed or "value" in task.failed:
        return None
    trial = Trial(Workload(task.case))
    factors = _seen(trial, "gradient").factors(loss)[0]
    lost = [index for index, factor in enumerate(factors) if not factor]
    if not lost or "gradient" not in _wrong_on_short_clips(trial):
        return None
    without = weighted(loss, [1 if factor else 0 for factor in factors])
    if "gradient" in _wrong_on_short_clips(Trial(Workload(task.case, without))):
        return None
    return Diagnosis(f"the gradient lacks {terms_named(loss, lost)}: on short clips it matches without", ("gradient",))


def simple_cause(case: Case, quantity: str) -> str | None:
    """Of a loss. The batch stays, since a factor may follow it. A fault that needs long clips gets no cause."""
    trial = Trial(Workload(case))
    samples = trial.probe_shape(1)[1] * 5 // 4  # a value's factor must then hold at two lengths
    if samples >= case.samples:
        return simple_causes.first_that_holds(trial, quantity)
    trial = Trial(Workload(replace(case, samples=samples, recording=None)))
    cause = None if simple_causes.is_right(trial, quantity) else simple_causes.first_that_holds(trial, quantity)
    return cause and f"on short clips {cause}"


def _wrong_on_short_clips(trial: Trial) -> Sequence[str]:
    """The limits of a loss at the timed shape would take longer to work out than all the rest."""
    x, g, expected = trial.short
    try:
        return [name for name, found in trial.run(x, g).items() if not expected.compare(name, name, found, "").passed]
    except Malformed:
        return CORE


def _seen(trial: Trial, quantity: str, gains: Sequence[float] = (1,)) -> Seen:
    noise = trial.noise("conventions", trial.probe_shape(len(gains), 0))
    x = np.array([row * gain for row, gain in zip(noise, np.resize(gains, len(noise)))], noise.dtype)
    if quantity == "value":
        found = as_array(trial.workload.forward(trial.workload.tensor(x)))
        return Seen(trial.expected(x).inputs, trial.signals, quantity, found)
    g = trial.upstream_gradient(x.shape)
    return Seen(trial.expected(x, g).inputs, trial.signals, quantity, trial.run(x, g)[quantity])
