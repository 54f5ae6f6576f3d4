"""The verify stage: every case in a process of its own, and once more in others."""

import contextlib
import shlex
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from functools import partial

from spectrobench.diagnosis.spelling import described
from spectrobench.errors import CannotRun, CardBusy, InternalError
from spectrobench.project import provenance
from spectrobench.results import Check, Evidence, Failure, Links, RunInfo, Sources, Verdict
from spectrobench.results.check import Picture
from spectrobench.results.messages import ProgressEvent, Proof, Started, Verify, VerifySmall
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.checks import CHECKS, Tier
from spectrobench.suite.modes import PLAIN
from spectrobench.suite.rules import memory_estimate
from spectrobench.system import host
from spectrobench.system.console import Progress
from spectrobench.verification import causes
from spectrobench.verification.causes import broken_torchaudio
from spectrobench.verification.client import Worker, WorkerError
from spectrobench.verification.fresh import in_fresh_processes
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.judgement import Crash, amend, judge, worst_of_each

MAX_JOBS = 8  # each holds its own CUDA context
TORCH_BYTES = 10**9  # what a worker holds before any work: on the host, and on its card


@dataclass(frozen=True)
class Verified:
    case: Case
    verdict: Verdict
    evidence: Evidence = field(default_factory=Evidence)
    output: str = ""  # what it printed
    reference: Evidence = field(default_factory=Evidence)  # the answers of a user's reference, if it has one


@dataclass
class _Findings:
    """What one worker had sent when it finished, or was stopped."""

    checks: list[Check] = field(default_factory=list)
    step: str = "start"
    proof: Proof | None = None
    error: WorkerError | None = None
    output: str = ""
    picture: Picture | None = None

    def add(self, event: ProgressEvent) -> None:
        if isinstance(event, Started):
            self.step = event.step
        elif isinstance(event, Picture):
            self.picture = self.picture or event
        else:
            self.checks.append(event)

    @property
    def crash(self) -> Crash | None:
        return Crash.of(self.error, self.step) if self.error else None


class Verifier:
    """For one run of one version of the code. Nothing is remembered beyond it."""

    def __init__(self, interpreter: Interpreter, sources: Sources, suite: Suite) -> None:
        self.interpreter, self.sources, self.suite = interpreter, sources, suite
        self.verified: dict[str, Verified] = {}
        self.ledger = provenance.Ledger()
        self.causes = causes.Causes()
        self._shared: dict[str, _Findings] = {}
        self._locks: dict[str, threading.Lock] = {}

    def verify(self, cases: Sequence[Case], title: str | None = "verify") -> list[Verified]:
        """Shows progress under `title`, unless that is None."""
        with Progress(title or "", len(cases), silent=title is None) as progress:
            for result in self._in_parallel(cases):
                verdict = self._annotated(result.case, result.verdict)
                self.verified[verdict.id] = replace(result, verdict=verdict)
                progress.step(f"{verdict.status} {verdict.id}")
        return [self.verified[case.id] for case in cases]

    def amend(self, case: Case, late: Check | Crash) -> None:
        """Add what happened while the case was timed."""
        known = self.verified[case.id]
        self.verified[case.id] = replace(known, verdict=amend(known.case, known.verdict, late))

    @contextlib.contextmanager
    def worker(self, case: Case, second: bool = False) -> Iterator[Worker]:
        """Every process that runs the case comes from here, so that the ledger sees what it loads."""
        server, timed = self.interpreter.second if second else self.interpreter.first, case.id in self.verified
        with server.worker_for(case, self.sources) as worker:
            worker.on_import = lambda file: self.ledger.note(case, file, timed)
            yield worker

    def _annotated(self, case: Case, verdict: Verdict) -> Verdict:
        files = self.ledger.of(case)
        own = provenance.of_implementation(case, files)
        if verdict.failure.stopped_in != "import" and provenance.uses_none_of_the_commit(own, self.sources):
            verdict = Verdict.of(case, "skipped", "it uses none of this commit's code", kind="not_in_commit")
        elif borrowed := provenance.borrowed(files, self.sources):
            note = f"{borrowed[-1].module} is not in this commit, so it came from the working tree"
            verdict = replace(verdict, warnings=(*verdict.warnings, note))
        origins = provenance.origins(case, files, self.sources)
        return replace(
            verdict,
            case=replace(verdict.case, chain=described(case.transform)),
            run=replace(verdict.run, origins=origins, gpu=self.interpreter.card(case.device).name),
            links=Links(rerun=self._command("verify", case), explain=self._command("explain", case)),
        )

    def _command(self, name: str, case: Case) -> str | None:
        if not self.suite.path:
            return None
        option = "--case=" if case.id.startswith("-") else "--case "
        return f"spectrobench {name} {shlex.quote(self.suite.name)} {option}{shlex.quote(case.id)}"

    def _in_parallel(self, cases: Sequence[Case]) -> Iterator[Verified]:
        runnable: dict[int, list[Case]] = {}
        for case in cases:
            if self.sources.build_error:
                yield Verified(case, judge(case, [], Crash("build_failed", "build", self.sources.build_error)))
            elif feature := case.declared_unsupported:
                reason = f"the implementation declares {feature} unsupported"
                yield Verified(case, Verdict.of(case, "unsupported", reason, kind="declared_unsupported"))
            elif absent := self.interpreter.why_absent(case.device):
                yield Verified(case, Verdict.of(case, "skipped", absent, kind="device_absent"))
            else:
                runnable.setdefault(case.threads, []).append(case)
        for group in runnable.values():
            yield from self._together(group, self.suite.jobs or self._room_for(group))

    def _room_for(self, group: list[Case]) -> int:
        """How many of these cases the cores, the host's memory and each card's hold at once."""
        if len(group) == 1:
            return 1
        free = min(map(self.interpreter.free_memory, {case.device for case in group}))
        room = min(free, host.memory().available) // (TORCH_BYTES + max(map(memory_estimate, group)))
        return max(1, min(host.cores() // group[0].threads, int(room), MAX_JOBS))

    def _together(self, group: list[Case], jobs: int) -> Iterator[Verified]:
        """A case that runs out of memory beside others, or finds that its card admits one, is tried again alone."""
        pool, crowded = ThreadPoolExecutor(jobs), []
        try:
            futures = {pool.submit(self._one, case): case for case in group}
            for future in as_completed(futures):
                if min(jobs, len(group)) > 1 and _was_crowded_out(future):
                    crowded.append(futures[future])
                else:
                    yield future.result()
        finally:  # on Ctrl-C, closing the servers ends the running ones
            pool.shutdown(wait=False, cancel_futures=True)
        yield from map(self._one, crowded)

    def _one(self, case: Case) -> Verified:
        start = time.monotonic()
        try:
            result = self._with_causes(self.checked(case))
        except InternalError as error:
            result = Verified(
                case, Verdict.of(case, "skipped", str(error), kind="internal_error", failure=Failure("spectrobench"))
            )
        return replace(result, verdict=replace(result.verdict, run=RunInfo(seconds=round(time.monotonic() - start, 3))))

    def _with_causes(self, result: Verified) -> Verified:
        case = result.case
        if not result.verdict.faulty:
            return result
        loaded = self.ledger.of(case) if _may_have_failed_to_import(result.verdict) else []
        if reason := broken_torchaudio(loaded, self.interpreter, self.sources):
            return Verified(
                case, Verdict.of(case, "skipped", reason, kind="broken_installation", failure=Failure("import"))
            )
        verdict = self.causes.added_to(case, result.verdict, partial(self.worker, case))
        return replace(result, verdict=verdict.with_failure(printed=causes.shown(result.output)))

    def checked(self, case: Case) -> Verified:
        """Without the causes of its failures."""
        found = self._ask(Verify(case))
        if found.error and isinstance(found.error.refusal, CannotRun):
            return Verified(case, Verdict.of(case, "unsupported", str(found.error.refusal), kind="refused"))
        if not (proof := found.proof):
            return Verified(case, judge(case, found.checks, found.crash, picture=found.picture), output=found.output)
        shared = self._verify_small(case)
        later = list(in_fresh_processes(case, proof, partial(self.worker, case, second=True)))
        crash = next((each for each in later if isinstance(each, Crash)), shared.crash)
        checks = worst_of_each(found.checks + [each for each in later if isinstance(each, Check)])
        verdict = judge(case, checks + shared.checks, crash, strict_mode=proof.strict_mode, picture=found.picture)
        evidence = replace(proof.first_run, checksums=proof.checksums)
        return Verified(case, verdict, evidence, found.output, proof.reference)

    def _verify_small(self, case: Case) -> _Findings:
        """Cases share a result only if they shrink to the same small case."""
        key = repr(
            replace(case.small, axes={}, together=(), known_issues=(), accepted=None, version_hash="", timeout=0)
        )
        with self._locks.setdefault(key, threading.Lock()):
            found = self._shared.get(key) or self._ask(VerifySmall(replace(case, mode=PLAIN)))
            if not (found.error and found.error.kind == "out_of_memory"):  # that may be another case's doing
                self._shared[key] = found
            return found

    def _ask(self, task: Verify) -> _Findings:
        found = _Findings()
        try:
            with self.worker(task.case) as worker:
                worker.on_progress = found.add
                try:
                    found.proof = worker.call(task)
                finally:
                    found.output = worker.output()
        except WorkerError as error:
            found.error = error
        except InternalError:
            if not judge(task.case, found.checks).wrong:  # a failure found before it still stands
                raise
        return found


def _may_have_failed_to_import(verdict: Verdict) -> bool:
    """Whether it crashed, or its reference gave no answer."""
    premises = [check for check in verdict.checks if CHECKS[check.name].tier is Tier.PREMISE]
    return bool(verdict.failure.stopped_in) or any(check.passed is False for check in premises)


def _was_crowded_out(future: Future[Verified]) -> bool:
    if isinstance(future.exception(), CardBusy):
        return True
    verdict = future.result().verdict
    return verdict.status == "error" and verdict.kind == "out_of_memory"
