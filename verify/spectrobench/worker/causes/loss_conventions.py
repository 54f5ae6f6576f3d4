"""Naming the conventions in which a loss or an inverse differs from its suite.

They are measured on short clips, since a loss's limits at the timed shape take long to work out.
"""

import time
from collections.abc import Sequence

import numpy as np

from spectrobench.diagnosis import loss_search
from spectrobench.diagnosis.loss_search import Observed
from spectrobench.diagnosis.recipe import changed, changes_between, reweighted
from spectrobench.diagnosis.suite_text import suite_keys, terms_named
from spectrobench.errors import Malformed
from spectrobench.results.messages import Diagnose, Diagnosis
from spectrobench.suite.checks import CHECK_OF_QUANTITY, CHECKS
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss import Loss
from spectrobench.worker.causes.black_box import (
    FLOOR_CHECKS,
    GRADIENT_CHECK,
    VALUE_CHECK,
    failed_by_the_chain,
    output_of,
    passed_checks,
)
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload

QUIET_GAINS = (1e-2, 1e-4, 1e-6)  # of a loss's rows, so that one of them lies near any usual floor


def lost_terms(task: Diagnose) -> Diagnosis | None:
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


def conventions_without_frames(task: Diagnose) -> Diagnosis | None:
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
    others = [name for name in failed_by_the_chain(task) if not CHECKS[name].timed_quantity]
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
