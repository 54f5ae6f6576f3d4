"""Does the implementation leave the process's state alone, and does it depend on torch's default dtype?"""

import random
import sys

import numpy as np
import torch

from spectrobench.results import Check
from spectrobench.worker.checks.probes import Findings, named, named_probe, required_probe
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.process_state import (
    GENERATORS,
    PRECISION_FLAGS,
    READERS,
    STRICT_MODE,
    TORCHS_GENERATOR,
    watched,
)

REMEDY = "that changes the rest of a user's program. Restore it, or use a generator or a context of your own"
# Common libraries draw random numbers or set these flags as they load. Each case sets its own flags afterwards.
ALLOWED_AT_IMPORT = GENERATORS | PRECISION_FLAGS | {STRICT_MODE, "jax_default_matmul_precision"}
# An import inside a factory or a call is no fault. It is watched because of the random numbers that it may draw.
IMPORTED = "the number of imported modules"
READERS[IMPORTED] = lambda: len(sys.modules)


def process(timed: Trial, front_end: Trial) -> Findings:
    """Importing, building and calling must each leave the process as it was."""
    subject = timed.subject
    by_building = subject.changed_by_building - {STRICT_MODE}  # like the thread count, it is set again afterwards
    if IMPORTED in by_building and by_building & GENERATORS:
        by_building = by_building - GENERATORS | _drawn_by_another_build(front_end)
    if subject.module is not None and list(subject.module.parameters()):  # torch's layers draw their first weights
        by_building.discard(TORCHS_GENERATOR)
    yield named("importing", _no_changes("importing", timed.workload.changed_by_importing - ALLOWED_AT_IMPORT))
    yield named("building", _no_changes("building", by_building))
    by_calling = set(timed.changed_by_calling)
    if IMPORTED in by_calling:  # the next calls show whether it draws by itself
        by_calling -= GENERATORS
        _advance_generators()
    yield from named_probe("calling", _calls(front_end, by_calling))
    timed.workload.set_flags()


def _drawn_by_another_build(trial: Trial) -> set[str]:
    """Name the generators that building changes by itself, now that all its imports are done."""
    _advance_generators()
    return trial.rebuilt().subject.changed_by_building & GENERATORS


def _advance_generators() -> None:
    """Draw from each generator, so that seeding it once more shows as a change."""
    random.random()
    np.random.random()
    torch.rand(1)


def _calls(trial: Trial, changes: set[str]) -> Findings:
    """Add two more calls to what the first ones changed. The workload restores grad mode, so these go around it."""
    grad_modes = [False, True] if trial.has("backward") else [False]
    for in_grad_mode in grad_modes:
        x = trial.workload.tensor(trial.short.x).requires_grad_(in_grad_mode)
        with torch.set_grad_enabled(in_grad_mode), watched(changes):
            trial.workload.function(x)
    yield _no_changes("a call", changes)


def _no_changes(action: str, changes: set[str] | frozenset[str]) -> Check:
    changes = changes - {IMPORTED}
    if not changes:
        return Check("pass")
    return Check("fail", probe=f"{action} changed {', '.join(sorted(changes))}", detail=REMEDY, kind="side_effect")


def default_dtype(trial: Trial) -> Findings:
    """A call must follow its input's dtype, whatever torch's default is.

    A constant that is made in the default dtype costs precision only in float64, so float64 is tried too.
    """
    yield from _under_the_other_default(trial.rebuilt())
    if trial.case.dtype == "float32" and trial.has("float64"):
        with trial.variant(trial.case.in_float64) as double:
            yield from _under_the_other_default(double)


def _under_the_other_default(trial: Trial) -> list[Check]:
    other = "float32" if trial.case.dtype == "float64" else "float64"
    label = f"{trial.case.dtype} input under a default dtype of {other}"
    torch.set_default_dtype(getattr(torch, other))
    found = list(required_probe(label, trial.compare_on_short("default_dtype", label)))
    trial.workload.set_flags()
    return found
