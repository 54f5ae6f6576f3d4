"""The verify stage of one run: which cases can run, how many of them at once, and the verdicts so far."""

import contextlib
import shlex
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, as_completed
from dataclasses import replace
from functools import partial

from spectrobench.diagnosis.suite_text import described
from spectrobench.errors import BadInput, CardBusy, InternalError, SuiteError, Unproven
from spectrobench.project import provenance
from spectrobench.project.project import Project
from spectrobench.results import Check, Failure, Links, RunInfo, Sources, Verdict
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.checks import CHECKS, Tier
from spectrobench.suite.rules import memory_estimate
from spectrobench.system import host
from spectrobench.system.console import Progress
from spectrobench.verification.causes import Causes, broken_torchaudio, printed_lines
from spectrobench.verification.client import Worker
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.judgement import Crash, amend, judge
from spectrobench.verification.live_report import LiveReport
from spectrobench.verification.one_case import Means, SmallCases, Verified, verify_case
from spectrobench.verification.shared_folders import SharedFolders

MAX_JOBS = 8  # each holds its own CUDA context
MAX_CORES = 16  # for one case. Further threads of the oracle would only wait for the GIL
TORCH_BYTES = 10**9  # what a worker holds before it does any work, both on the host and on its card


class Verifier:
    """Verifies the cases of one run, on one version of the code. It remembers nothing from earlier runs."""

    def __init__(self, interpreter: Interpreter, sources: Sources, suite: Suite) -> None:
        self.interpreter = interpreter
        self.sources = sources
        self.suite = suite
        self.verified: dict[str, Verified] = {}  # by case id
        self.ledger = provenance.Ledger()
        self.causes = Causes()
        self._small_cases = SmallCases()

    def verify(self, cases: Sequence[Case], title: str | None = "verify") -> list[Verified]:
        """Verify the cases, and show the progress under `title` unless that is None."""
        with Progress(title or "", len(cases), silent=title is None) as progress:
            for result in self._verify_all(cases, progress):
                verdict = self._with_provenance(result.case, result.verdict)
                self.verified[verdict.id] = replace(result, verdict=verdict)
                progress.step(f"{verdict.status} {verdict.id}")
        return [self.verified[case.id] for case in cases]

    def amend(self, case: Case, event: Check | Crash) -> None:
        """Add to a case's verdict what happened while the case was timed."""
        verified = self.verified[case.id]
        self.verified[case.id] = replace(verified, verdict=amend(verified.case, verified.verdict, event))

    @contextlib.contextmanager
    def worker(self, case: Case, second: bool = False) -> Iterator[Worker]:
        """Start a process for the case. All its processes start here, so that the ledger sees every file they load."""
        server = self.interpreter.second if second else self.interpreter.first
        is_being_timed = case.id in self.verified
        with server.worker_for(case, self.sources) as worker:
            worker.on_import = lambda file: self.ledger.note(case, file, is_being_timed)
            yield worker

    def checked(self, case: Case) -> Verified:
        """Run the checks of one case, without looking for the causes of its failures."""
        return verify_case(case, self._means(case))

    def _means(self, case: Case) -> Means:
        return Means(partial(self.worker, case), partial(self.worker, case, second=True), self._small_cases)

    def _verify_all(self, cases: Sequence[Case], progress: Progress) -> Iterator[Verified]:
        by_thread_count: dict[int, list[Case]] = {}
        for case in cases:
            verdict = self._verdict_without_running(case)
            if verdict:
                yield Verified(case, verdict)
            else:
                by_thread_count.setdefault(case.threads, []).append(case)
        for group in by_thread_count.values():
            yield from self._verify_in_parallel(group, self.suite.jobs or self._room_for(group), progress)

    def _verdict_without_running(self, case: Case) -> Verdict | None:
        if self.sources.build_error:
            return judge(case, [], Crash("build_failed", "build", self.sources.build_error))
        return verdict_if_it_cannot_run(case, self.interpreter)

    def _room_for(self, group: list[Case]) -> int:
        """Return how many of these cases fit at once into the cores, the host's memory and each card's memory."""
        if len(group) == 1:
            return 1
        free_on_cards = [self.interpreter.free_memory(device) for device in {case.device for case in group}]
        free_bytes = min(host.memory().available, *free_on_cards)
        bytes_per_case = TORCH_BYTES + max(map(memory_estimate, group))
        by_memory = int(free_bytes // bytes_per_case)
        by_cores = host.cores() // group[0].threads
        return max(1, min(by_cores, by_memory, MAX_JOBS))

    def _verify_in_parallel(self, group: list[Case], jobs: int, progress: Progress) -> Iterator[Verified]:
        """A case that runs out of memory beside others, or whose card admits only one process, runs again alone."""
        unfinished = {case.id for case in group}
        may_overlap = self.suite.jobs != 1
        folders = SharedFolders(group)

        def verify(case: Case, is_alone: bool = False) -> Verified:
            cores = max(1, min(host.cores() // min(jobs, len(unfinished) or 1), MAX_CORES))
            with folders.used_by(case) as folder:
                means = replace(self._means(case), cores=cores, shared_folder=folder)
                means = replace(means, may_overlap=may_overlap and cores > case.threads and not is_alone)
                try:
                    return self._verify_one(case, replace(means, on_progress=LiveReport(case, progress).add))
                finally:
                    unfinished.discard(case.id)

        has_company = min(jobs, len(group)) > 1 or (may_overlap and host.cores() > group[0].threads)
        to_run_alone = []
        pool = ThreadPoolExecutor(jobs)
        with contextlib.closing(folders):
            try:
                futures = {pool.submit(verify, case): case for case in _point_by_point(group)}
                for future in as_completed(futures):
                    if has_company and _was_crowded_out(future):
                        to_run_alone.append(futures[future])
                    else:
                        yield future.result()
            finally:  # on Ctrl-C, the cases that are running end when the servers are closed
                pool.shutdown(wait=False, cancel_futures=True)
        for case in to_run_alone:
            yield verify(case, is_alone=True)

    def _verify_one(self, case: Case, means: Means) -> Verified:
        start = time.monotonic()
        try:
            result = verify_case(case, means)
            if result.verdict.faulty:
                result = self._with_causes(result)
        except InternalError as error:
            verdict = Verdict.of(case, "skipped", str(error), kind="internal_error", failure=Failure("spectrobench"))
            result = Verified(case, verdict)
        except BadInput as error:
            if not self.sources.commit:  # the files of a commit are not the user's to mend
                raise SuiteError(f"{case.benchmark}/{case.implementation.name}: {error}") from None
            result = Verified(case, Verdict.of(case, "unsupported", str(error), kind="refused"))
        run = RunInfo(seconds=round(time.monotonic() - start, 3))
        return replace(result, verdict=replace(result.verdict, run=run))

    def _with_causes(self, result: Verified) -> Verified:
        case = result.case
        if _may_have_failed_to_import(result.verdict):
            reason = broken_torchaudio(self.ledger.of(case), self.interpreter, self.sources)
            if reason:
                verdict = Verdict.of(case, "skipped", reason, kind="broken_installation", failure=Failure("import"))
                return Verified(case, verdict)
        verdict = self.causes.added_to(case, result.verdict, partial(self.worker, case))
        return replace(result, verdict=verdict.with_failure(printed=printed_lines(result.output)))

    def _with_provenance(self, case: Case, verdict: Verdict) -> Verdict:
        """Add what the case computes, where its code came from, and the commands that run it again."""
        files = self.ledger.of(case)
        implementation_files = provenance.of_implementation(case, files)
        was_imported = verdict.failure.stopped_in != "import"
        if missing := provenance.missing_from_commit(files, self.sources):
            verdict = Verdict.of(case, "skipped", f"this commit does not have {missing}", kind="not_in_commit")
        elif was_imported and provenance.uses_none_of_the_commit(implementation_files, self.sources):
            verdict = Verdict.of(case, "skipped", "it uses none of this commit's code", kind="not_in_commit")
        elif borrowed := provenance.borrowed(files, self.sources):
            name = borrowed[-1].module or borrowed[-1].path
            note = f"{name} is not in this commit, so it came from the working tree"
            verdict = replace(verdict, warnings=(*verdict.warnings, note))
        origins = provenance.origins(case, files, self.sources)
        gpu = self.interpreter.card(case.device).name
        return replace(
            verdict,
            case=replace(verdict.case, chain=described(case.transform)),
            run=replace(verdict.run, origins=origins, runtimes=provenance.runtimes(files), gpu=gpu),
            links=Links(rerun=self._command("verify", case), explain=self._command("explain", case)),
        )

    def _command(self, name: str, case: Case) -> str | None:
        """Return the command line for this case alone. There is none for a suite that has no file."""
        if not self.suite.path:
            return None
        option = "--case=" if case.id.startswith("-") else "--case "
        return f"spectrobench {name} {shlex.quote(self.suite.name)} {option}{shlex.quote(case.id)}"


def verdict_if_it_cannot_run(case: Case, interpreter: Interpreter) -> Verdict | None:
    if feature := case.declared_unsupported:
        reason = case.implementation.lacks.get(feature, f"the implementation declares {feature} unsupported")
        return Verdict.of(case, "unsupported", reason, kind="declared_unsupported")
    if reason_absent := interpreter.why_absent(case.device):
        return Verdict.of(case, "skipped", reason_absent, kind="device_absent")
    return None


def _point_by_point(cases: Sequence[Case]) -> list[Case]:
    """Put the implementations of each point next to each other, so that their shared answers are soon done with."""
    by_point: dict[tuple[str, ...], list[Case]] = {}
    for case in cases:
        by_point.setdefault(case.point, []).append(case)
    return [case for same in by_point.values() for case in same]


def _may_have_failed_to_import(verdict: Verdict) -> bool:
    """Whether the case was stopped, or its reference gave no answer."""
    premises = [check for check in verdict.checks if CHECKS[check.name].tier is Tier.PREMISE]
    return bool(verdict.failure.stopped_in) or any(check.passed is False for check in premises)


def _was_crowded_out(future: Future[Verified]) -> bool:
    """Whether the case may have failed only because others ran beside it."""
    if isinstance(future.exception(), CardBusy):
        return True
    verdict = future.result().verdict
    return verdict.status == "error" and verdict.kind == "out_of_memory"


@contextlib.contextmanager
def working_tree_verifier(project: Project, interpreter: Interpreter) -> Iterator[Verifier]:
    """On exit, even after an error, check that the loaded files did not change."""
    with project.code(interpreter) as sources:
        verifier = Verifier(interpreter, sources, project.suite)
        try:
            yield verifier
        except BaseException:
            with contextlib.suppress(Unproven):
                keep_failures(project, verifier)
            raise
        project.check_provenance(verifier.ledger, sources)


def keep_failures(project: Project, verifier: Verifier) -> None:
    """Hand the failures so far to the project, which reports them even if the command is stopped later."""
    project.check_provenance(verifier.ledger, verifier.sources)
    project.failures |= {case_id: each.verdict for case_id, each in verifier.verified.items() if each.verdict.wrong}
