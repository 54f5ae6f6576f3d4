"""Can the user's reference stand in for the oracle?"""

import numpy as np

from spectrobench.errors import BadReference
from spectrobench.results import Check
from spectrobench.worker.checks.own_differences import REFERENCE_DIFFERENCES, against_own_differences
from spectrobench.worker.checks.trial import Answers, Trial
from spectrobench.worker.subjects.reference import MeasuredReference

CULPRIT = "the fault is the reference's, and the implementation was not judged"


def reference(trial: Trial) -> Answers:
    if not isinstance(transform := trial.transform, MeasuredReference):
        return
    name, x = f"the reference {transform.factory}", trial.noise("reference", trial.probe_shape(2))
    try:
        first, again = (trial.expected(x).stacked("value") for _ in range(2))
        if not (np.isfinite(first).all() and trial.drawn(1 if trial.case.recording else 0).is_finite):
            yield Check("fail", probe=f"{name} or its gradient is not finite on noise", detail=CULPRIT)
        elif np.linalg.norm(first - again) > trial.limits.underflow + 1e-14 * np.linalg.norm(first):
            yield Check("fail", probe=f"{name} gives another result each time", detail=CULPRIT)
        elif trial.case.supports("backward"):
            error, probe = (
                against_own_differences(trial, order=1),
                f"the gradient of {name} against its own differences",
            )
            yield Check.measured(
                error, REFERENCE_DIFFERENCES, probe, f"it is wrong, or rounds to float32 inside; {CULPRIT}"
            )
        else:
            yield Check("pass", probe=f"{name} is finite and repeats")
    except BadReference as error:
        yield Check("fail", probe=str(error), detail=CULPRIT)
    if trial.case.dtype == "float32" and (why := transform.why_no_float32):
        yield Check("unsupported", probe="conditioning does without its float32 run", detail=why)
