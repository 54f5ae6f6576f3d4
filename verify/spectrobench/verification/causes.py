"""Finding out why a case failed. Each attempt runs in a process of its own, so that it cannot disturb the checks."""

import shlex
import time
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from spectrobench.errors import InternalError, declaration
from spectrobench.results import Check, Imported, Sources, Verdict
from spectrobench.results.messages import Diagnose, Diagnosis, ImportModule, RunsAtAll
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
        if any(CHECKS[name].is_diagnosed for name in failed) or _may_be_wrongly_declared(case, verdict):
            diagnosis = self._diagnose(case, failed, start)
        if diagnosis.finding:
            return _with_its_wrong_declaration(case, verdict, diagnosis)
        checks = []
        for check in verdict.checks:
            if check.status == "fail" and check.name in diagnosis.explains:
                check = replace(check, cause=check.cause or diagnosis.cause)
            if _failed_to_run_in_float64(check):
                check = _with_float64_as_cause(check, case, start)
            checks.append(check)
        picture = verdict.failure.picture or diagnosis.picture
        return replace(verdict, checks=tuple(checks)).with_failure(picture=picture, diagnosis_error=diagnosis.error)

    def _diagnose(self, case: Case, failed: tuple[str, ...], start: StartWorker) -> Diagnosis:
        implementation = case.benchmark, case.implementation.name
        seconds_left = max(0, SEARCH_SECONDS - self._seconds_spent[implementation])
        task = Diagnose(case, failed, seconds_left, self._changes_found.get(implementation, ()))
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


def _may_be_wrongly_declared(case: Case, verdict: Verdict) -> bool:
    """A stream that is called with whole clips may raise, as may code for whole clips that is given chunks."""
    is_a_failed_stream = bool(case.chunk) and verdict.status == "fail"
    return is_a_failed_stream or (case.implementation.convention.key == "factory" and _raised_in_a_check(verdict))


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


def _failed_to_run_in_float64(check: Check) -> bool:
    """Whether a check got no result when it rebuilt the case in float64, in the process that had run it before."""
    definition = CHECKS[check.name]
    rebuilds_in_float64 = "float64" in definition.needs and definition.tier is not Tier.SMALL
    return rebuilds_in_float64 and check.status == "fail" and check.limit is None


def _with_float64_as_cause(check: Check, case: Case, start: StartWorker) -> Check:
    try:
        with start() as worker:
            worker.call(RunsAtAll(case.in_float64))
    except WorkerError:
        cause = f"it does not work in float64, even in a fresh process; {declaration('float64')}"
        return replace(check, cause=cause, missing_feature="float64")
    return replace(check, cause=STALE_CACHE if case.dtype != "float64" else "")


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
