"""The verify stage: every case in a process of its own, and once more in others."""

import contextlib
import shlex
import threading
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import dataclass, field, replace
from functools import partial

from spectrobench.catalog import PLAIN, QUESTIONS, Tier
from spectrobench.diagnosis.spelling import described
from spectrobench.errors import CannotRun, CardBusy, FactoryNotFound, InternalError, is_out_of_memory
from spectrobench.isolation.client import Worker, WorkerError
from spectrobench.isolation.interpreter import Interpreter
from spectrobench.project import provenance
from spectrobench.report.progress import Progress
from spectrobench.results import Check, Evidence, Sources, Verdict, worst
from spectrobench.results.messages import Headway, Proof, Started, Verify, VerifySmall
from spectrobench.results.picture import Picture
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.rules import memory_estimate
from spectrobench.system import host
from spectrobench.verification import causes
from spectrobench.verification.fresh import in_fresh_processes
from spectrobench.verification.installation import broken_torchaudio
from spectrobench.verification.judgement import Crash, amend, judge

NOT_IN_COMMIT = "it uses none of this commit's code"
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

    def add(self, headway: Headway) -> None:
        if isinstance(headway, Started):
            self.step = headway.step
        elif isinstance(headway, Picture):
            self.picture = self.picture or headway
        else:
            self.checks.append(headway)

    @property
    def crash(self) -> Crash | None:
        if self.error and isinstance(self.error.refusal, FactoryNotFound):
            return Crash("lookup", str(self.error.refusal))
        return Crash(self.step, str(self.error), self.error.frames) if self.error else None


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
        if verdict.stopped_in != "import" and provenance.uses_none_of_the_commit(own, self.sources):
            verdict = Verdict.of(case, "skipped", NOT_IN_COMMIT)
        elif borrowed := provenance.borrowed(files, self.sources):
            note = f"{borrowed[-1].module} is not in this commit, so it came from the working tree"
            verdict = replace(verdict, warnings=(*verdict.warnings, note))
        return replace(
            verdict,
            rerun=self._rerun(case) if self.suite.path else None,
            chain=described(case.transform),
            gpu=self.interpreter.card(case.device).name,
            origins=provenance.origins(case, files, self.sources),
        )

    def _rerun(self, case: Case) -> str:
        option = "--case=" if case.id.startswith("-") else "--case "
        return f"spectrobench verify {shlex.quote(self.suite.name)} {option}{shlex.quote(case.id)}"

    def _in_parallel(self, cases: Sequence[Case]) -> Iterator[Verified]:
        runnable: dict[int, list[Case]] = {}
        for case in cases:
            if self.sources.build_error:
                yield Verified(case, judge(case, [], Crash("build", self.sources.build_error)))
            elif feature := case.declared_unsupported:
                reason = f"the implementation declares {feature} unsupported"
                yield Verified(case, Verdict.of(case, "unsupported", reason))
            elif absent := self.interpreter.why_absent(case.device):
                yield Verified(case, Verdict.of(case, "skipped", absent))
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
            result = Verified(case, Verdict.of(case, "skipped", str(error), stopped_in="spectrobench"))
        return replace(result, verdict=replace(result.verdict, seconds=round(time.monotonic() - start, 3)))

    def _with_causes(self, result: Verified) -> Verified:
        case = result.case
        if not result.verdict.faulty:
            return result
        loaded = self.ledger.of(case) if _may_have_failed_to_import(result.verdict) else []
        if reason := broken_torchaudio(loaded, self.interpreter, self.sources):
            return Verified(case, Verdict.of(case, "skipped", reason, stopped_in="import"))
        verdict = self.causes.added_to(case, result.verdict, partial(self.worker, case))
        return replace(result, verdict=replace(verdict, printed=causes.shown(result.output)))

    def checked(self, case: Case) -> Verified:
        """Without the causes of its failures."""
        found = self._ask(Verify(case))
        if found.error and isinstance(found.error.refusal, CannotRun):
            return Verified(case, Verdict.of(case, "unsupported", str(found.error.refusal)))
        if not (proof := found.proof):
            return Verified(case, judge(case, found.checks, found.crash, picture=found.picture), output=found.output)
        shared = self._verify_small(case)
        later = list(in_fresh_processes(case, proof, partial(self.worker, case, second=True)))
        crash = next((each for each in later if isinstance(each, Crash)), shared.crash)
        parts = found.checks + [each for each in later if isinstance(each, Check)]
        names = dict.fromkeys(part.name for part in parts)
        checks = [worst(name, [part for part in parts if part.name == name]) for name in names]
        verdict = judge(case, checks + shared.checks, crash, strict_mode=proof.strict_mode, picture=found.picture)
        evidence = replace(proof.first_run, checksums=proof.checksums)
        return Verified(case, verdict, evidence, found.output, proof.reference)

    def _verify_small(self, case: Case) -> _Findings:
        """Cases share a result only if they shrink to the same small case."""
        key = repr(replace(case.small, axes={}, together=(), known_issues=(), accepted=None, meaning="", timeout=0))
        with self._locks.setdefault(key, threading.Lock()):
            found = self._shared.get(key) or self._ask(VerifySmall(replace(case, mode=PLAIN)))
            if not (found.error and is_out_of_memory(str(found.error))):  # that may be another case's doing
                self._shared[key] = found
            return found

    def _ask(self, task: Verify) -> _Findings:
        found = _Findings()
        try:
            with self.worker(task.case) as worker:
                worker.on_headway = found.add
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
    premises = [check for check in verdict.checks if QUESTIONS[check.name].tier is Tier.PREMISE]
    return bool(verdict.stopped_in) or any(check.passed is False for check in premises)


def _was_crowded_out(future: Future[Verified]) -> bool:
    if isinstance(future.exception(), CardBusy):
        return True
    verdict = future.result().verdict
    return verdict.status == "error" and is_out_of_memory(verdict.reason or "")
