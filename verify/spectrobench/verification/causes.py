"""Finding out why a case failed. Each attempt runs in a process of its own, so that it cannot disturb the checks."""

import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from spectrobench.errors import InternalError, declaration
from spectrobench.results import Check, Imported, Sources, Verdict
from spectrobench.results.messages import Diagnose, Diagnosis, ImportModule, RunsAtAll, Trigger
from spectrobench.suite.case import Case
from spectrobench.suite.checks import CHECKS, Tier
from spectrobench.verification.client import START_TIMEOUT, StartWorker, WorkerError
from spectrobench.verification.interpreter import Interpreter

# For the fruitless searches of all cases of one implementation. After that, they try only what was found before.
SEARCH_SECONDS = 2.5
STALE_CACHE = (
    "it works in float64 in a fresh process, but not after float32. Look for a cache whose key lacks the dtype"
)
SHOWN_LINES = 20  # of what a failed case printed
LINE_LENGTH = 200


class Causes:
    """Diagnoses the failed cases of one run. The cases of one implementation share their time and their findings."""

    def __init__(self) -> None:
        self._seconds_spent: dict[tuple[str, str], float] = defaultdict(float)
        self._changes_found: dict[tuple[str, str], tuple[Any, ...]] = {}

    def added_to(self, case: Case, verdict: Verdict, start: StartWorker) -> Verdict:
        """Return the verdict with a cause on each failed check for which one was found."""
        failed = tuple(check.name for check in verdict.checks if check.status == "fail")
        diagnosis = Diagnosis()
        raised = _checks_that_raised(verdict)
        is_worth_a_search = any(CHECKS[name].is_diagnosed or CHECKS[name].fails_under_another_chain for name in failed)
        if is_worth_a_search or raised or _is_a_failed_stream(case, verdict):
            diagnosis = self._diagnose(case, failed, raised, start)
        if diagnosis.finding:
            return _with_its_wrong_declaration(case, verdict, diagnosis)
        checks = []
        for check in verdict.checks:
            if check.status == "fail" and check.name in diagnosis.explains:
                check = _with_cause(check, diagnosis.cause)
            triggers = {each.probe_id: each for each in diagnosis.triggers if each.check == check.name}
            check = _with_triggers(check, triggers)
            if _failed_to_run_in_float64(check, triggers.get(check.probe_id)):
                check = _with_float64_as_cause(check, case, start)
            checks.append(check)
        for stop in (each for each in diagnosis.triggers if not each.probe_id):
            checks.append(Check("fail", name=stop.check, probe="it raised", cause=stop.cause, kind="exception"))
        picture = verdict.failure.picture or diagnosis.picture
        return replace(verdict, checks=tuple(checks)).with_failure(picture=picture, diagnosis_error=diagnosis.error)

    def _diagnose(self, case: Case, failed: tuple[str, ...], raised: tuple[str, ...], start: StartWorker) -> Diagnosis:
        implementation = case.benchmark, case.implementation.name
        seconds_left = max(0, SEARCH_SECONDS - self._seconds_spent[implementation])
        task = Diagnose(case, failed, seconds_left, self._changes_found.get(implementation, ()), raised)
        began = time.monotonic()
        try:
            with start() as worker:
                diagnosis = worker.call(task)
        except (WorkerError, InternalError) as error:
            return Diagnosis(error=str(error))
        if diagnosis.changes:
            self._changes_found[implementation] = diagnosis.changes
        else:
            self._seconds_spent[implementation] += time.monotonic() - began
        return diagnosis


def _with_cause(check: Check, cause: str) -> Check:
    """The search's cause replaces a description of the wrong region, and follows one of where a NaN comes from."""
    if check.is_not_finite:
        return replace(check, cause="; ".join(filter(None, [check.cause, cause])))
    return check if check.boundary else replace(check, cause=cause, advice="")


def _with_triggers(check: Check, triggers: dict[str, Trigger]) -> Check:
    """Give each exception its trigger, and take back the advice to declare a feature that is not to blame."""
    check = replace(check, probes=tuple(_with_triggers(probe, triggers) for probe in check.probes))
    trigger = triggers.get(check.probe_id)
    if not trigger or check.kind != "exception" or check.status != "fail":
        return check
    if check.missing_feature and check.missing_feature not in trigger.features:
        check = replace(check, missing_feature="", detail="")
    return replace(check, cause=trigger.cause, advice=declaration(trigger.features[0]) if check.advice else "")


def _is_a_failed_stream(case: Case, verdict: Verdict) -> bool:
    """Code for whole clips that is given chunks may fail any check."""
    return bool(case.chunk) and verdict.status == "fail"


def _checks_that_raised(verdict: Verdict) -> tuple[str, ...]:
    failed = [check for check in verdict.checks if check.status == "fail"]
    names = [check.name for check in failed if any(probe.kind == "exception" for probe in check.failures)]
    return (*names, str(verdict.failure.stopped_in)) if _raised_in_a_check(verdict) else tuple(names)


def _raised_in_a_check(verdict: Verdict) -> bool:
    return verdict.status == "error" and verdict.kind == "exception" and verdict.failure.stopped_in in CHECKS


def _with_its_wrong_declaration(case: Case, verdict: Verdict, diagnosis: Diagnosis) -> Verdict:
    """Report the finding in place of the failures and the exception, which are only its symptoms."""
    names = [*diagnosis.explains, *([verdict.failure.stopped_in] if _raised_in_a_check(verdict) else [])]
    failure = Check("fail", probe=diagnosis.finding, cause=diagnosis.cause, kind="malformed", probe_id="declaration")
    by_name = {check.name: check for check in verdict.checks}
    by_name |= {name: replace(failure, name=name) for name in names if name}
    failed = [check for check in by_name.values() if check.status == "fail"]
    judged = Verdict.of(case, "fail", failed[0].summary, checks=tuple(by_name.values()))
    return replace(judged, warnings=verdict.warnings)


def _failed_to_run_in_float64(check: Check, trigger: Trigger | None) -> bool:
    """Whether a check got no result when it rebuilt the case in float64, in the process that had run it before."""
    definition = CHECKS[check.name]
    rebuilds_in_float64 = "float64" in definition.needs and definition.tier is not Tier.SMALL
    has_another_trigger = trigger is not None and "float64" not in trigger.features
    return rebuilds_in_float64 and check.status == "fail" and check.limit is None and not has_another_trigger


def _with_float64_as_cause(check: Check, case: Case, start: StartWorker) -> Check:
    if _runs_at_all(case.in_float64, start):
        return replace(check, cause=STALE_CACHE) if case.dtype != "float64" else check
    if not _runs_at_all(replace(case, dtype="float32"), start):  # so the dtype is not to blame
        return check
    cause = f"it does not work in float64, even in a fresh process; {declaration('float64')}"
    return replace(check, cause=cause, missing_feature="float64")


def _runs_at_all(case: Case, start: StartWorker) -> bool:
    try:
        with start() as worker:
            worker.call(RunsAtAll(case))
    except WorkerError:
        return False
    return True


def printed_lines(output: str) -> tuple[str, ...]:
    """Shorten what a case printed: each line once, and of many lines only the first and the last."""
    before_crash_dump = output.partition("Fatal Python error")[0]  # the verdict's reason already sums up the dump
    counts = Counter(line[:LINE_LENGTH] for line in before_crash_dump.splitlines() if line.strip())
    lines = [line if count == 1 else f"{line} (repeated)" for line, count in counts.items()]
    if len(lines) <= SHOWN_LINES:
        return tuple(lines)
    half = SHOWN_LINES // 2
    return *lines[:half], "...", *lines[-half:]


def broken_torchaudio(loaded: Iterable[Imported], python: Interpreter, sources: Sources) -> str | None:
    """If a stopped worker had loaded torchaudio, and torchaudio cannot be imported alone, say how to mend that."""
    if not any(file.package == "torchaudio" and not _is_in_the_project(file, sources) for file in loaded):
        return None
    try:
        with python.first.worker(sources, START_TIMEOUT) as worker:
            worker.call(ImportModule("torchaudio"))
    except WorkerError as error:
        torch = python.software.get("torch", "unknown")
        torchaudio = python.software.get("torchaudio", "unknown")
        return (
            f"torchaudio {torchaudio} cannot be imported beside torch {torch} ({error}). "
            f"Install the one that matches, from where torch came: {_install_command(python.python, torch)}"
        )
    return None


def _is_in_the_project(file: Imported, sources: Sources) -> bool:
    """Whether torchaudio is the very project under test. Then a failure to import it is the project's own fault."""
    return bool(sources.tree) and file.place in ("tree", "checkout")


def _install_command(python: str, torch_version: str) -> str:
    # Up to 2.10, each torchaudio works only with the torch of its own number. From 2.11 it works with later ones too.
    wanted = f"torchaudio<={torch_version.partition('+')[0]}"
    return shlex.join([python, "-m", "pip", "install", "--force-reinstall", "--no-deps", wanted])
