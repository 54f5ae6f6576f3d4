"""Does the same input give the same result, in this process and in another?"""

import contextlib
from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from spectrobench.errors import Malformed, Unsupported
from spectrobench.results import Check, Evidence
from spectrobench.results.messages import Repeat
from spectrobench.stages import Array
from spectrobench.suite.checks import CHECKS
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.evidence import checksum, evidence
from spectrobench.worker.checks.failure_data import locate
from spectrobench.worker.checks.probes import Findings, named_probe, required_probe
from spectrobench.worker.checks.trial import LEARNED, Trial
from spectrobench.worker.subjects.workload import workload_for

INFERRED = "value without grad mode"
MOST_STARTS = 20  # repeats of a subject that is started once for each clip
DIRTY_MEMORY = "garbage in new memory"


def determinism(trial: Trial, first_process: Evidence | None = None) -> Findings:
    """Repeat the timed call. A second process is given the evidence of the one that verified the case."""
    if first_process:
        return named_probe("a second process", _across_processes(trial, first_process))
    try:
        _ = trial.first_inference, trial.first_run
    except Malformed as error:  # `value` or `gradient` has failed for it
        raise Unsupported(f"there is no result to repeat, since {error}") from None
    if trial.lacks("shared_process"):
        return _in_processes_of_its_own(trial)
    repeat = _in_this_process if trial.has("joint_rows") else _repeat_the_first_clip
    return named_probe("repeated runs", repeat(trial))


def repeat_in_a_fresh_process(task: Repeat) -> Check | None:
    trial = Trial(workload_for(task.case))
    if task.after_inference:
        x = trial.workload.tensor(trial.x if trial.lacks("other_shapes") else trial.x[:1])
        with contextlib.suppress(Exception), torch.inference_mode():  # `life` reports a refusal
            trial.workload.function(x)
    return ask(CHECKS["determinism"], trial, task.first_run)


def repeat_limit(trial: Trial, terms: float) -> float:
    """Return how far a sum of this many terms may move between runs, relative to the peak of its row."""
    declared = trial.limits.declared("determinism")
    return declared.limit if declared else trial.limits.repeat(trial.workload.device.repeats_bitwise, terms)


def _in_this_process(trial: Trial) -> Findings:
    """The error is the spread: the largest change of an element, relative to the peak of its row."""
    workload = trial.workload
    first = trial.first_run | {INFERRED: trial.first_inference}
    on_the_device = {quantity: torch.from_numpy(array).to(workload.device.torch) for quantity, array in first.items()}
    operands = [torch.from_numpy(array).to(workload.device.torch) for array in (trial.x, trial.g)]
    runs = f"over {trial.case.repeats + 1} runs"
    yield Check.measured(0.0, repeat_limit(trial, 1), runs)
    for _ in range(trial.case.repeats):
        for quantity, again in _timed_calls(trial, *operands):
            if not torch.equal(again, on_the_device[quantity]):
                terms = _terms(trial, quantity)
                row = _row_that_moved_most(trial, on_the_device[quantity], again, terms)
                a, b = first[quantity][row], again[row].cpu().numpy(force=True)
                if not np.array_equal(a, b, equal_nan=True):
                    yield _spread(trial, quantity, a, b, terms, row, f"{quantity} {runs}")


def _timed_calls(trial: Trial, x: Tensor, g: Tensor) -> Iterator[tuple[str, Tensor]]:
    """Call on copies of the operands, and yield each result before the next call. They stay on the device."""
    workload = trial.workload
    if trial.has("backward"):
        leaf = x.clone()
        y = workload.record(leaf)
        yield "value", workload.well_formed_output(y, x)
        gradient = workload.backward(leaf, y, g.clone()) if y.requires_grad else None
        yield "gradient", workload.well_formed_gradient(gradient, x)
        yield from ((quantity, torch.from_numpy(array).to(x.device)) for quantity, array in trial.learned().items())
    yield INFERRED if trial.has("backward") else "value", workload.well_formed_output(workload.forward(x.clone()), x)


def _row_that_moved_most(trial: Trial, first: Tensor, again: Tensor, terms: Array) -> int:
    """Choose on the device the row that `_spread` would judge worst, so that only this one is copied to the host."""
    is_same = (first == again) | (first.isnan() & again.isnan())
    distance = (first - again).abs().nan_to_num(nan=torch.inf, posinf=torch.inf).masked_fill(is_same, 0)
    if repeat_limit(trial, terms.max()) > repeat_limit(trial, 1):
        distance = distance / torch.from_numpy(np.sqrt(terms).astype(np.float32)).to(distance.device)
    largest, peak = (each.reshape(len(first), -1).amax(1) for each in (distance, first.abs()))
    return int((largest / peak).nan_to_num(nan=torch.inf).masked_fill(largest == 0, -1).argmax())


def _in_processes_of_its_own(trial: Trial) -> Findings:
    """Repeat the first clip, and then run it on dirty memory, since that of a new process is mostly zero."""
    repeated = list(named_probe("repeated runs", _repeat_the_first_clip(trial)))
    yield from repeated
    if trial.subject.on_dirty_memory and all(result.passed for result in repeated):
        with trial.subject.replaced_by(trial.subject.on_dirty_memory):
            yield from required_probe(DIRTY_MEMORY, _on_dirty_memory(trial))


def _repeat_the_first_clip(trial: Trial) -> Findings:
    """Repeat the first clip alone, for a subject that starts anew for each row of a batch."""
    first = trial.first_inference[0]
    repeats = trial.case.repeats if trial.has("shared_process") else min(trial.case.repeats, MOST_STARTS)
    runs = f"over {repeats + 1} runs"
    yield Check.measured(0.0, repeat_limit(trial, 1), runs)
    for _ in range(repeats):
        (again,) = trial.infer(trial.x[:1])
        if not np.array_equal(first, again, equal_nan=True):
            yield _spread(trial, "value", first, again, _terms(trial, "value"), 0, f"value {runs}")


def _on_dirty_memory(trial: Trial) -> Findings:
    """Rounding may differ, since blocks may lie at other addresses, and vectorised code depends on their alignment."""
    first = trial.first_inference[0]
    (again,) = trial.infer(trial.x[:1])
    if differs_beyond_rounding(trial, first, again):
        yield _spread(trial, "value", first, again, _terms(trial, "value"), 0, f"value with {DIRTY_MEMORY}")


def differs_beyond_rounding(trial: Trial, a: Array, b: Array) -> bool:
    """Whether two results for one clip lie further apart than the limit in the maximum norm."""
    peak = np.abs(a[np.isfinite(a)]).max(initial=0)
    return not np.allclose(a, b, rtol=0, atol=trial.limits.derived[1] * peak, equal_nan=True)


def _spread(trial: Trial, quantity: str, a: Array, b: Array, terms: Array, row: int, probe: str) -> Check:
    """Judge the element that uses most of its own limit, so that the long sum at a padded edge excuses no other."""
    with np.errstate(all="ignore"):
        distance = np.nan_to_num(np.abs(a - b), nan=np.inf, posinf=np.inf)
        terms = np.broadcast_to(terms, distance.shape)
        limit_grows_with_terms = repeat_limit(trial, terms.max()) > repeat_limit(trial, 1)
        index = (distance / np.sqrt(terms) if limit_grows_with_terms else distance).argmax()
        spread = distance.flat[index] / np.abs(a).max()
    limit = repeat_limit(trial, terms.flat[index])
    detail = "" if spread <= limit else locate(trial.port(quantity), distance, row)
    return Check.measured(spread, limit, probe, detail, quantity)


def _terms(trial: Trial, quantity: str) -> np.ndarray:
    """Return how many terms can be added into each element of a row."""
    if quantity == "gradient":
        return trial.transform.summands(trial.case.samples).clip(min=1)
    return np.full(1, trial.x.size if quantity == LEARNED else trial.transform.value_summands(trial.signals.shape))


def _across_processes(trial: Trial, first: Evidence) -> Findings:
    limit = repeat_limit(trial, max(_terms(trial, quantity).max() for quantity in trial.first_run))
    spread = 0.0
    if any(checksum(0, quantity, array) not in first.checksums for quantity, array in trial.first_run.items()):
        # The bits differ, even if the sketches round that difference away.
        spread = max(2.0**-53, *evidence(trial.first_run).distances(first).values())
    detail = "the result depends on the process: look for an unseeded generator or uninitialised memory"
    yield Check.measured(spread, limit, "across two fresh processes", detail)
