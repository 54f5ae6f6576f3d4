"""Do NaN and infinity stay in their row, and does one in the upstream gradient show in the gradient?"""

from dataclasses import replace

import numpy as np

from spectrobench.results import Check
from spectrobench.stages import Reach
from spectrobench.transforms.transform import Derivatives
from spectrobench.worker.checks.conditioning import largest_nearby
from spectrobench.worker.checks.failure_data import CheckWithData
from spectrobench.worker.checks.probes import Findings, optional_probe
from spectrobench.worker.checks.trial import Trial

SWALLOWED = "loss scaling finds an overflow by it, and would go on with a wrong gradient"
OWN_ROW = "gradient of its own row"  # as a quantity, apart from the gradient of the rows beside it


def non_finite(trial: Trial) -> Findings:
    for name, value in (("a NaN", np.nan), ("an infinite", np.inf)):
        label = f"{name} sample"
        if trial.lacks("batches"):
            yield from optional_probe(label, _in_one_clip(trial, value, label))
        elif trial.transform.reach < Reach.BATCH and len(trial.short.x) > 1:
            yield from optional_probe(label, _in_a_clip(trial, value, label))
        if trial.has("backward"):
            label = f"{name} cotangent"
            yield from optional_probe(label, _in_an_upstream_gradient(trial, value, label))


def _in_a_clip(trial: Trial, value: float, label: str) -> Findings:
    x, row = _planted(trial.short.x, value)
    if trial.has("backward"):
        yield from _other_rows(trial, trial.run(x, trial.short.g), row, label, x=x)
    yield from _other_rows(trial, {"value": trial.infer(x)}, row, label, x=x)


def _in_one_clip(trial: Trial, value: float, label: str) -> Findings:
    """With no row beside it, the clip must get a result of the right shape, in which the distant frames are right."""
    x, _ = _planted(trial.short.x, value)
    found = trial.infer(x)
    if trial.transform.reach >= Reach.CLIP or not trial.transform.output.is_framed:
        yield Check("pass", probe=f"it finishes on {label}", quantity="value")
        return
    with_nan, _ = _planted(trial.short.x, np.nan)
    is_reached = np.isnan(trial.expected(with_nan).stacked("value")).any(axis=-2, keepdims=True)
    is_near = largest_nearby(is_reached, 1)  # an FFT may take two frames at once
    distant = {"value": np.where(is_near, trial.short.expected.stacked("value"), found)}
    for result in trial.compare("non_finite", distant, trial.short.expected, f"the frames away from {label}"):
        yield _with_inputs(result, x=x)


def _in_an_upstream_gradient(trial: Trial, value: float, label: str) -> Findings:
    g, row = _planted(trial.short.g, value)
    gradient = trial.run(trial.short.x, g)["gradient"]
    if not np.isfinite(gradient).all():
        yield Check("pass", probe=f"the gradient for {label} is not finite", quantity=OWN_ROW)
    else:
        on_those_cells = np.where(np.isfinite(g), 0, trial.short.g)
        should_flow = trial.expected(trial.short.x, on_those_cells).stacked("gradient").any()
        if should_flow:
            probe = f"{label} is swallowed: the gradient is finite"
            yield Check("fail", probe=probe, detail=SWALLOWED, quantity=OWN_ROW)
    if trial.transform.reach < Reach.BATCH:
        yield from _other_rows(trial, {"gradient": gradient}, row, label, g=g)


def _planted(array: np.ndarray, value: float) -> tuple[np.ndarray, int]:
    """Return a copy with the value in the middle of its middle row, and the number of that row."""
    row = len(array) // 2
    changed = array.copy()
    changed[row, ..., array.shape[-1] // 2] = value
    return changed, row


def _other_rows(trial: Trial, results: Derivatives, row: int, label: str, **given: np.ndarray) -> Findings:
    """Compare all rows but the spoiled one. `given` holds the x or g that the call got in place of the clean one."""
    for quantity, found in results.items():
        found[row] = trial.short.expected.rows[row][quantity]
    for result in trial.compare("non_finite", results, trial.short.expected, f"the rows beside one with {label}"):
        yield _with_inputs(result, **given)


def _with_inputs(result: Check, **given: np.ndarray) -> Check:
    if isinstance(result, CheckWithData) and result.data:
        return replace(result, data=result.data.with_inputs(**given))
    return result
