"""Running one check, and running all the checks that share a process in their order."""

import importlib
import itertools
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from spectrobench.errors import CannotRun, Malformed, Unsupported, declaration, describe
from spectrobench.results import Check, Evidence, worst
from spectrobench.results.messages import FirstRun, Message, Proof, Remarks, Started
from spectrobench.suite.case import Case
from spectrobench.suite.checks import ALL, CHECK_OF_QUANTITY, CHECKS, CheckDefinition, RunsOn, Tier, in_tier
from spectrobench.suite.modes import PLAIN
from spectrobench.transforms.parallel import cores
from spectrobench.worker import heap
from spectrobench.worker.checks.blame import is_deliberate, stops_the_case
from spectrobench.worker.checks.evidence import evidence
from spectrobench.worker.checks.failure_data import picture_of, raised
from spectrobench.worker.checks.probes import Findings, label_of_probe_that_raised, named, not_a_refusal
from spectrobench.worker.checks.trial import TIMED_INPUT, Trial
from spectrobench.worker.subjects import process_state
from spectrobench.worker.subjects.workload import load, workload_for

Send = Callable[[Message], None]


def function_of(check: CheckDefinition) -> Callable[..., Findings]:
    return getattr(importlib.import_module(f"{__package__}.{check.file or check.name}"), check.name)


def import_all_checks() -> None:
    for check in CHECKS.values():
        function_of(check)


def ask(check: CheckDefinition, trial: Trial, *arguments: object) -> Check | None:
    """Run a check, and return the worst of its results. Return None if it has nothing to ask of this case.

    A result that belongs to no single probe, such as that the whole check is unsupported, has the check's name as id.
    """
    found: list[Check] = []
    try:
        for feature in check.needs:
            if reason := trial.lacks(feature):
                raise Unsupported(reason)
        found.extend(function_of(check)(*_trials_for(check, trial), *arguments))
    except Exception as error:
        if isinstance(error, Malformed):
            result = Check("fail", probe=str(error), kind="malformed")
        elif isinstance(error, Unsupported):
            result = Check.not_run("", str(error))
        elif check.tier in (Tier.CORE, Tier.TIMED) or stops_the_case(error):
            raise
        else:
            result = raised(error, detail=declaration(check.hint) or "its further probes did not run")
            result = replace(result, missing_feature=check.hint)
        found.append(named(label_of_probe_that_raised(error) or check.name, result))
    return worst(check.name, [named(check.name, result) for result in found]) if found else None


def _trials_for(check: CheckDefinition, trial: Trial) -> list[Trial]:
    trials = {RunsOn.TIMED_CALL: [trial], RunsOn.FRONT_END: [trial.front_end], RunsOn.BOTH: [trial, trial.front_end]}
    return trials[check.runs_on]


def verify(case: Case, send: Send, shared_folder: Path | None = None) -> Proof | None:
    """Build the case, run its checks and send each result. There is a proof only if value and gradient are right."""
    trial = _build(case, send, shared_folder)
    send(Remarks(tuple(trial.subject.remarks)))
    failed = _ask_all(in_tier(Tier.PREMISE), trial, send)
    if failed:
        return None
    trial.work_ahead(0)
    if trial.has("shared_process"):  # then `purity` needs a second input
        trial.work_ahead(1)
    failure = _failure_in_its_mode(trial) if case.mode != PLAIN else None
    if failure:
        send(failure)
        return None
    failed = _ask_all(in_tier(Tier.CORE), trial, send)
    if any(check.stops_the_rest for check in failed):
        return None
    first_run = evidence(trial.first_run)
    strict_mode = _try_strict_mode(trial.front_end)
    reference = _answers_of_the_reference(trial)
    opted = [check for check in in_tier(Tier.OPT_IN) if check.name in case.extra_checks or ALL in case.extra_checks]
    checks = in_tier(Tier.DEFAULT) + opted
    at_the_timed_shape = list(itertools.takewhile(lambda check: check.runs_on is not RunsOn.FRONT_END, checks))
    with trial.subject.compiling_quickly():
        _ask_all(at_the_timed_shape, trial, send)
        if cores() > 1:  # only then can another process of this case run beside this one, and need the room
            heap.return_freed_memory()
        send(FirstRun(first_run))
        _ask_all(checks[len(at_the_timed_shape) :], trial, send)
    send(Remarks(tuple(trial.subject.remarks)))  # some show only once it has been called
    return Proof(first_run, frozenset(trial.checksums), strict_mode, reference)


def verify_small(case: Case, send: Send) -> None:
    """Build the case, run the checks that work on its small version, and send each result."""
    _ask_all(in_tier(Tier.SMALL), _build(case, send), send)


def _build(case: Case, send: Send, shared_folder: Path | None = None) -> Trial:
    send(Started("import"))
    load(case)
    send(Started("build"))
    return Trial(workload_for(case), shared_folder)


def _ask_all(checks: list[CheckDefinition], trial: Trial, send: Send) -> list[CheckDefinition]:
    """Run the checks and send their results, with a picture of each failure. Return those that failed."""
    failed = []
    for check in checks:
        send(Started(check.name))
        result = ask(check, trial)
        if result is None:
            continue
        send(result)
        if picture := picture_of(result):
            send(picture)
        if result.status == "fail":
            failed.append(check)
    return failed


def _failure_in_its_mode(trial: Trial) -> Check | None:
    """Make the first calls in a mode other than the default, and return a failure if they raise.

    Code that runs in the default mode may deliberately refuse this one, which raises `CannotRun`.
    """
    try:
        _ = trial.first_inference, trial.first_run
    except Malformed:
        return None  # the check of the values reports it
    except Exception as error:
        if stops_the_case(error):
            raise
        with trial.variant(replace(trial.case, mode=PLAIN)) as plain:
            plain.run(plain.x, plain.g)
        if is_deliberate(error, trial.case.implementation.source):
            raise CannotRun(describe(error)) from None
        mode = trial.case.mode.name
        failure = named(TIMED_INPUT, not_a_refusal(error, f", in {mode} mode", mode))
        return replace(failure, name=CHECK_OF_QUANTITY["value"])
    return None


def _try_strict_mode(trial: Trial) -> str | None:
    """Say whether torch's strict deterministic mode accepts the case.

    This is no check, since that mode swaps kernels and so does not run the code that is timed.
    """
    if trial.case.mode.compiles:  # another flag would mean another graph
        return None
    if trial.lacks("torch_tensors"):  # the flag would not reach it
        return None
    process_state.set_strict_mode(True)
    try:
        trial.run(trial.short.x, trial.short.g)
        return "accepted"
    except Exception as error:
        refusal = f"refused: {describe(error)}"
    finally:
        trial.workload.set_flags()
    try:
        trial.run(trial.short.x, trial.short.g)
    except Exception:  # so the mode is not to blame
        return None
    return refusal


def _answers_of_the_reference(trial: Trial) -> Evidence:
    if not trial.transform.reference:
        return Evidence()
    right = trial.drawn(0)
    return evidence({quantity: right.stacked(quantity) for quantity in right.rows[0]})
