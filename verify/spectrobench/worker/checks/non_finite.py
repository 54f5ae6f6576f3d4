"""Do NaN and infinity stay in their row, and does an infinite cotangent show in the gradient?"""

import numpy as np

from spectrobench.results import Check
from spectrobench.stages import Reach
from spectrobench.transforms.transform import Derivatives
from spectrobench.worker.checks.failure_data import CheckWithData
from spectrobench.worker.checks.refusals import optional_probe
from spectrobench.worker.checks.trial import Answers, Trial

SWALLOWED = "loss scaling finds an overflow by it, and would go on with a wrong gradient"


def non_finite(trial: Trial) -> Answers:
    trial = trial.probed
    for name, value in (("a NaN", np.nan), ("an infinite", np.inf)):
        if trial.transform.reach < Reach.BATCH and len(trial.short.x) > 1:
            label = f"{name} sample"
            yield from optional_probe(label, _in_a_clip(trial, value, f"the rows beside one with {label}"))
        if trial.case.supports("backward"):
            yield from optional_probe(f"{name} cotangent", _in_a_cotangent(trial, value, f"{name} cotangent"))


def _in_a_clip(trial: Trial, value: float, label: str) -> Answers:
    x, row = _with(trial.short.x, value)
    yield from _other_rows(trial, trial.run(x, trial.short.g), row, label, x=x)
    yield from _other_rows(trial, {"value": trial.infer(x)}, row, label, x=x)


def _in_a_cotangent(trial: Trial, value: float, label: str) -> Answers:
    g, row = _with(trial.short.g, value)
    gradient = trial.run(trial.short.x, g)["gradient"]
    if not np.isfinite(gradient).all():
        yield Check("pass", probe=f"the gradient for {label} is not finite")
    elif trial.expected(trial.short.x, np.where(np.isfinite(g), 0, trial.short.g)).stacked("gradient").any():
        yield Check("fail", probe=f"{label} is swallowed: the gradient is finite", detail=SWALLOWED)
    if trial.transform.reach < Reach.BATCH:
        yield from _other_rows(trial, {"gradient": gradient}, row, f"the rows beside one with {label}", g=g)


def _with(array: np.ndarray, value: float) -> tuple[np.ndarray, int]:
    """In the middle of the middle row."""
    changed, row = array.copy(), len(array) // 2
    changed[row, ..., array.shape[-1] // 2] = value
    return changed, row


def _other_rows(trial: Trial, results: Derivatives, row: int, label: str, **given: np.ndarray) -> Answers:
    """`given` is what the call got in place of the clean arrays."""
    for quantity, found in results.items():
        found[row] = trial.short.expected.rows[row][quantity]
    for check in trial.compare("non_finite", results, trial.short.expected, label):
        yield check.given(**given) if isinstance(check, CheckWithData) else check
