"""Do importing, building and calling leave the process as it was?"""

import torch

from spectrobench.results import Check
from spectrobench.worker.checks.trial import Answers, Trial
from spectrobench.worker.subjects.process_state import (
    GENERATORS,
    PRECISION_FLAGS,
    STRICT_MODE,
    TORCHS_GENERATOR,
    watched,
)
from spectrobench.worker.subjects.workload import changed_by_importing

REMEDY = "that changes the rest of a user's program. Restore it, or use a generator or a context of your own"
# Common libraries draw random numbers or set these flags as they load. Each case sets its own flags afterwards.
ALLOWED_AT_IMPORT = GENERATORS | PRECISION_FLAGS | {STRICT_MODE}


def process(trial: Trial) -> Answers:
    """The first calls were watched when they were made. These see grad mode too, which the workload restores."""
    workload, by_calling = trial.workload, set(trial.changed_by_calling)
    for recorded in (False, True)[: 1 + trial.case.supports("backward")]:
        x = workload.tensor(trial.probed.short.x).requires_grad_(recorded)
        with torch.set_grad_enabled(recorded), watched(by_calling):
            workload.probed.function(x)
    subject = workload.probed.subject
    by_building = subject.changed_by_building - {STRICT_MODE}  # like the thread count, it is set again afterwards
    if subject.module is not None and list(subject.module.parameters()):  # torch's layers draw their first weights
        by_building.discard(TORCHS_GENERATOR)
    by_importing = changed_by_importing(trial.case.implementation.factory) - ALLOWED_AT_IMPORT
    yield Check("pass")
    for action, changes in (("importing", by_importing), ("building", by_building), ("a call", by_calling)):
        if changes:
            yield Check("fail", probe=f"{action} changed {', '.join(sorted(changes))}", detail=REMEDY)
    workload.set_flags()
