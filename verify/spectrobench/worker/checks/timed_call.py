"""The checks of the very call that is timed.

Are its value and gradient right? Would a small error have been caught? Is it still right once it has been timed?
"""

import math
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from spectrobench.errors import BadReference
from spectrobench.results import Check, Evidence
from spectrobench.suite.checks import CHECKS
from spectrobench.worker.checks.evidence import checksum, evidence
from spectrobench.worker.checks.probes import Findings, named, named_probe
from spectrobench.worker.checks.trial import TIMED_INPUT, Trial
from spectrobench.worker.sampling.timed_pass import Pass

DRAWS = 4  # an input that decides nothing, such as a recorded tone, is followed by noise of the same shape
MOSTLY_DECIDED = 0.9  # if a smaller fraction of the cells is decided, a report gives that fraction even for noise


def value(trial: Trial) -> Findings:
    """Compare the values without grad mode and in it, on one input after another until one can decide them."""
    grad_modes = [False, True] if trial.has("backward") else [False]
    for draw in range(DRAWS):
        for in_grad_mode in grad_modes:
            label = _input_label(draw) + (" in grad mode" if in_grad_mode else "")
            (result,) = named_probe(label, _value_of_one_call(trial, draw, in_grad_mode))
            yield result
            if result.status == "fail":
                return
        if "value" in trial.sensitivity:
            return


def _value_of_one_call(trial: Trial, draw: int, in_grad_mode: bool) -> Findings:
    workload = trial.workload
    x = trial.sample(draw)
    if in_grad_mode:
        found = workload.read_output(workload.record(workload.tensor(x)), x) if draw else trial.first_recorded_value
    else:
        found = trial.infer(x) if draw else trial.first_inference
    label = trial.label(draw) + (" in grad mode" if in_grad_mode else "")
    (result,) = trial.compare_drawn("value", {"value": found}, draw, label)
    is_last_call = in_grad_mode == trial.has("backward")
    if is_last_call and result.status != "fail":
        _note_sensitivity(trial, "value", draw, found)
    result = _with_fraction_decided(trial, draw, result)
    if trial.lacks("batches") and len(x) < trial.case.batch:
        note = f"{result.probe}: it ran {len(x)} of {trial.case.batch} clips, since {trial.lacks('batches')}"
        result = replace(result, notes=(*result.notes, note))
    yield result


def gradient(trial: Trial) -> Findings:
    """Compare the gradient on one input after another, until one can decide it."""
    for draw in range(DRAWS):
        (result,) = named_probe(_input_label(draw), _gradient_of_one_call(trial, draw))
        yield result
        if result.status == "fail" or "gradient" in trial.sensitivity:
            return


def _gradient_of_one_call(trial: Trial, draw: int) -> Findings:
    found = (trial.run(trial.sample(draw), trial.g) if draw else trial.first_run)["gradient"]
    (result,) = trial.compare_drawn("gradient", {"gradient": found}, draw, trial.label(draw))
    decides_little = result.status != "fail" and (result.decided or 0) < MOSTLY_DECIDED
    if draw == 0 and decides_little and trial.transform.output.axes:
        result = max(result, _on_steady_cells(trial), key=lambda each: (each.status == "fail", each.decided))
    if result.status != "fail":
        _note_sensitivity(trial, "gradient", draw, found)
    yield _with_fraction_decided(trial, draw, result)


def _on_steady_cells(trial: Trial) -> Check:
    """Compare the gradient again, with an upstream gradient of zero on the ill-conditioned cells.

    A few bands that hold only rounding can swamp a logarithm's gradient at every sample.
    """
    v = trial.noise_like("direction", trial.x.shape)
    try:
        steady = trial.expected(trial.x, trial.g, v).conditioning.steady_cells()
    except BadReference as error:  # it has no second order
        return Check("undecided", detail=str(error), decided=0.0, quantity="gradient")
    g = np.where(steady, trial.g, 0)
    found = {"gradient": trial.run(trial.x, g)["gradient"]}
    (result,) = trial.compare("gradient", found, trial.expected(trial.x, g), trial.label(0))
    decided_of_steady = result.decided or 0.0
    return replace(result, decided=decided_of_steady * float(steady.mean()))


def _input_label(draw: int) -> str:
    return f"noise {draw}" if draw else TIMED_INPUT


def _note_sensitivity(trial: Trial, quantity: str, draw: int, found: np.ndarray) -> None:
    """If this input can decide the quantity, keep the smallest error that it would have caught."""
    smallest = trial.drawn(draw).sensitivity(quantity, found)
    if smallest is not None:
        trial.sensitivity[quantity] = smallest


def _with_fraction_decided(trial: Trial, draw: int, result: Check) -> Check:
    is_recording = trial.case.recording and draw == 0
    noted_below = 1 if is_recording else MOSTLY_DECIDED
    if result.passed and result.decided and result.decided < noted_below:
        return replace(result, notes=(f"{result.probe}: decided on {math.floor(100 * result.decided)}% of its cells",))
    return result


def sensitivity(trial: Trial) -> Findings:
    """The error of this check is the smallest gradient error that the case would have caught."""
    ceiling = trial.case.mode.ceiling
    remedy = f"an error of {ceiling:.0%} could pass. Tighten the suite's tolerances"
    quantities = ("value", "gradient") if trial.has("backward") else ("value",)
    for quantity in quantities:
        smallest = trial.sensitivity.get(quantity)
        if smallest is None:
            why = "it was ill-conditioned or all zero on each, as it is where a floor lies above the signal"
            result = Check("fail", probe=f"no input could decide the {quantity}", detail=why, quantity=quantity)
            yield named("the smallest error caught", result)
        elif quantity == quantities[-1] or smallest > ceiling:
            result = Check.measured(smallest, ceiling, f"the smallest {quantity} error caught", remedy, quantity)
            yield named("the smallest error caught", result)
    for name in dict.fromkeys(tolerance.check for tolerance in trial.case.tolerances):
        if name and CHECKS[name].compares_each_cell:
            continue
        declared = trial.limits.declared(name)
        if declared and min(declared.limit, declared.max_limit) >= ceiling:
            label = f"the tolerance for {name or 'all checks'}"
            yield named(label, Check("fail", declared.limit, ceiling, label, remedy))


def after_timing(trial: Trial, passes: Iterable[Pass], verified: Evidence) -> Findings:
    for timed in passes:
        for draw, label in enumerate(("the last timed call", "new data after timing")):
            yield from named_probe(label, _one_more_call(trial, timed, verified, draw, label))


def _one_more_call(trial: Trial, timed: Pass, verified: Evidence, draw: int, label: str) -> Findings:
    timed.time_on(trial.sample(draw))
    results = {"value": trial.workload.read_output(timed.results["value"], timed.x)}
    if "gradient" in timed.results:
        results["gradient"] = trial.workload.read_gradient(timed.results["gradient"], timed.x)
    if "gradient" in results and draw == 0:  # the parameters' gradients were verified on the timed input alone
        for quantity, distance in evidence(trial.learned()).distances(verified).items():
            yield Check.measured(distance, trial.limits.derived[0], f"the {quantity} of {label}", quantity=quantity)
    # Bits that have already been compared with the oracle need not be again.
    if all(checksum(draw, quantity, array) in verified.checksums for quantity, array in results.items()):
        yield Check.measured(0.0, 0.0, f"{label}: the same bits as verified")
    else:
        yield from trial.compare("after_timing", results, trial.drawn(draw), label)
