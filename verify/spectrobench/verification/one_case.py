"""Verifying one case. That takes up to four kinds of process, each a fresh one.

1. One checks its use of memory, so that a corrupted heap is not taken for another fault.
2. The main process builds the case and runs most checks.
3. Another runs torch's own gradient checks on a small version of the case. Cases that shrink alike share it.
4. A second process, forked from the other server, must repeat the main one's result. It then builds siblings.

Where cores are free, the last two run beside the main process, once that has finished with the timed shape.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace
from pathlib import Path

from spectrobench.errors import BadInput, CannotRun, DeviceAbsent, InternalError, MissingRuntime
from spectrobench.results import Check, Evidence, Picture, Verdict, VerdictKind
from spectrobench.results.messages import (
    CheckSiblings,
    FirstRun,
    FollowSibling,
    ProgressEvent,
    Proof,
    Remarks,
    Repeat,
    SiblingResult,
    Started,
    Verify,
    VerifySmall,
)
from spectrobench.suite.case import Case
from spectrobench.suite.modes import PLAIN
from spectrobench.verification.client import StartWorker, WorkerError
from spectrobench.verification.judgement import Crash, judge, worst_of_each
from spectrobench.verification.memory_process import check_memory

# The refusals that are about the environment, and so say nothing about the implementation.
SKIPPED_FOR: dict[type, VerdictKind] = {MissingRuntime: "broken_installation", DeviceAbsent: "device_absent"}
KEEPS_INFERENCE_TENSORS = (
    "it keeps what it made under inference_mode. Make that when it is built, or under `torch.inference_mode(False)`"
)


@dataclass(frozen=True)
class Verified:
    """A verdict, with what the later stages need besides."""

    case: Case
    verdict: Verdict
    evidence: Evidence = field(default_factory=Evidence)  # lets a timed process, or a gate, recognise its results
    output: str = ""  # what the case printed
    reference: Evidence = field(default_factory=Evidence)  # the answers of a user's reference, if it has one


@dataclass
class Findings:
    """What one worker had sent by the time that it finished, or was stopped."""

    checks: list[Check] = field(default_factory=list)
    step: str = "start"  # the last one that it began
    proof: Proof | None = None
    error: WorkerError | None = None
    output: str = ""
    picture: Picture | None = None
    remarks: tuple[str, ...] = ()

    def add(self, event: ProgressEvent) -> None:
        if isinstance(event, Started):
            self.step = event.step
        elif isinstance(event, Remarks):
            self.remarks = event.sentences
        elif isinstance(event, Picture):
            self.picture = self.picture or event
        elif isinstance(event, Check):
            self.checks.append(event)

    @property
    def crash(self) -> Crash | None:
        return Crash.of(self.error, self.step) if self.error else None


class SmallCases:
    """Runs the checks of each distinct `Case.small` once, even if several threads ask for it at the same time."""

    def __init__(self) -> None:
        self._findings: dict[str, Findings] = {}
        self._locks: dict[str, threading.Lock] = {}

    def findings(self, case: Case, start: StartWorker) -> Findings:
        computed = replace(case.small, axes={}, together=(), known_issues=(), accepted=None, version_hash="", timeout=0)
        key = repr(computed)
        with self._locks.setdefault(key, threading.Lock()):
            if key in self._findings:
                return self._findings[key]
            findings = _run_checks(VerifySmall(replace(case, mode=PLAIN)), start)
            ran_out_of_memory = findings.error and findings.error.kind == "out_of_memory"
            if not ran_out_of_memory:  # that may be another case's doing, so the next one tries again
                self._findings[key] = findings
            return findings


@dataclass(frozen=True)
class Means:
    """What one case may use."""

    start_first: StartWorker
    start_second: StartWorker
    small_cases: SmallCases
    cores: int = 1
    may_overlap: bool = False  # its processes may run at the same time
    shared_folder: Path | None = None
    on_progress: Callable[[ProgressEvent], None] = lambda event: None


class _LaterProcesses:
    """The small case and the second process. They start early if they may, and else when their results are needed."""

    def __init__(self, case: Case, means: Means) -> None:
        self._case = case
        self._means = means
        self._pool = ThreadPoolExecutor(max(1, means.cores // case.threads - 1))
        self._futures: tuple[Future[Findings], Future[list[Check | Crash]]] | None = None

    def start(self, first_run: Evidence) -> tuple[Future[Findings], Future[list[Check | Crash]]]:
        case, means = self._case, self._means
        if not self._futures:
            small = self._pool.submit(means.small_cases.findings, case, means.start_first)
            if not means.may_overlap:
                wait([small])
            second = self._pool.submit(list, _check_in_second_process(case, first_run, means.start_second))
            self._futures = small, second
        return self._futures

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def verify_case(case: Case, means: Means) -> Verified:
    """Run all checks of a case. The causes of its failures are not looked for here."""
    memory = check_memory(case, means.start_first)
    if isinstance(memory, Check) and (verdict := judge(case, [memory])).wrong:
        return Verified(case, verdict)
    with contextlib.closing(_LaterProcesses(case, means)) as later:
        return _after_memory(case, means, memory, later)


def _after_memory(case: Case, means: Means, memory: Check | Crash, later: _LaterProcesses) -> Verified:
    def on_progress(event: ProgressEvent) -> None:
        means.on_progress(event)
        if isinstance(event, FirstRun) and means.may_overlap:
            later.start(event.evidence)

    checks = [memory] if isinstance(memory, Check) else []
    first = _run_checks(Verify(case, means.cores, means.shared_folder), means.start_first, on_progress)
    if first.error and isinstance(first.error.refusal, BadInput):
        raise first.error.refusal
    if first.error and isinstance(first.error.refusal, CannotRun):
        return Verified(case, Verdict.of(case, "unsupported", str(first.error.refusal), kind="refused"))
    if first.error and type(first.error.refusal) in SKIPPED_FOR:
        kind = SKIPPED_FOR[type(first.error.refusal)]
        return Verified(case, Verdict.of(case, "skipped", str(first.error.refusal), kind=kind))
    if not first.proof:  # its value or gradient is wrong, and further checks would only repeat that
        checks = [each for each in checks if not each.refused]  # `memory` has met the same exception
        verdict = judge(case, checks + first.checks, first.crash, picture=first.picture)
        return Verified(case, replace(verdict, warnings=(*verdict.warnings, *first.remarks)), output=first.output)

    of_small, of_second = later.start(first.proof.first_run)
    small = of_small.result()
    checks += first.checks
    crash = memory if isinstance(memory, Crash) else small.crash
    for result in of_second.result():
        if isinstance(result, Crash):
            crash = result
        else:
            checks.append(result)
    verdict = judge(case, worst_of_each(checks) + small.checks, crash, first.proof.strict_mode, first.picture)
    verdict = replace(verdict, warnings=(*verdict.warnings, *first.remarks))
    evidence = replace(first.proof.first_run, checksums=first.proof.checksums)
    return Verified(case, verdict, evidence, first.output, first.proof.reference)


def _run_checks(task: Verify, start: StartWorker, *listeners: Callable[[ProgressEvent], None]) -> Findings:
    findings = Findings()

    def on_progress(event: ProgressEvent) -> None:
        for listener in (findings.add, *listeners):
            listener(event)

    try:
        with start() as worker:
            worker.on_progress = on_progress
            try:
                findings.proof = worker.call(task)
            finally:
                findings.output = worker.output()
    except WorkerError as error:
        findings.error = error
    except InternalError:
        if not judge(task.case, findings.checks).wrong:  # a failure that was found before our own fault still stands
            raise
    return findings


@dataclass
class _SecondProcess:
    repeated: Check | None = None  # whether it repeated the first process's result
    siblings: SiblingResult | None = None
    error: WorkerError | None = None

    @property
    def agrees(self) -> bool:
        return bool(self.repeated and self.repeated.passed)


def _check_in_second_process(case: Case, first_run: Evidence, start: StartWorker) -> Iterator[Check | Crash]:
    """Ask whether another process gets the same result, even when its very first call is under inference_mode.

    One process answers both questions. Only if it disagrees does one more process tell which of them is the reason.
    """
    after_inference = "other_calls" not in case.mode.lacks and case.supports("other_calls")
    second = _run_second_process(Repeat(case, first_run, after_inference), start)
    if after_inference and not second.agrees:
        with_inference = second
        second = _run_second_process(Repeat(case, first_run, after_inference=False), start)
        if second.agrees:
            yield _failure_after_inference(with_inference)

    if second.repeated:
        yield second.repeated
    elif second.error:
        yield Crash.of(second.error, "determinism")

    if second.siblings:
        yield from _check_suspected_siblings(case, second.siblings, start)
    elif second.agrees:
        yield _stopped_by_a_sibling(second.error)


def _run_second_process(task: Repeat, start: StartWorker) -> _SecondProcess:
    second = _SecondProcess()
    try:
        with start() as worker:
            second.repeated = worker.call(task)
            if second.agrees:
                second.siblings = worker.call(CheckSiblings(task.case))
    except WorkerError as error:
        second.error = error
    return second


def _failure_after_inference(process: _SecondProcess) -> Check:
    when = "after a process's first call was under inference_mode"
    failure = Check("fail", name="life", probe_id="first_call_under_inference_mode", cause=KEEPS_INFERENCE_TENSORS)
    if process.error:
        return replace(failure, probe=f"raised {process.error}, {when}", kind="exception", frames=process.error.frames)
    return replace(failure, probe=f"another result, {when}")


def _check_suspected_siblings(case: Case, siblings: SiblingResult, start: StartWorker) -> Iterator[Check]:
    """Each sibling that may share state with the case gets a process in which it is built first."""
    if siblings.check:
        yield siblings.check
    for sibling in siblings.suspects:
        try:
            with start() as worker:
                check = worker.call(FollowSibling(case, sibling))
        except WorkerError as error:
            check = _stopped_by_a_sibling(error)
        yield check
        if check.passed is False:
            return


def _stopped_by_a_sibling(error: WorkerError | None) -> Check:
    """A sibling is another case, so its crash is no fault of this one."""
    detail = f"a sibling stopped its process: {error}"
    return Check("unsupported", name="siblings", probe="a sibling", probe_id="sibling", detail=detail, kind="not_run")
