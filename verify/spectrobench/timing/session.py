"""A session is one asv command over one suite. It verifies what is selected, lets asv time it, and records both."""

import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.environment import Environment, ExistingEnvironment
from asv.results import Results, get_filename

from spectrobench.errors import NotMeasured, Unproven
from spectrobench.project.project import Project
from spectrobench.report import failures, wording
from spectrobench.results import Report, Verdict
from spectrobench.store import json_report, records
from spectrobench.suite.case import Case
from spectrobench.system.console import Progress
from spectrobench.timing import definitions, suites
from spectrobench.timing.asv_requests import AsvRequests
from spectrobench.timing.definitions import AsvBenchmark
from spectrobench.timing.recorder import RunRecorder, is_our_environment, variables_of
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier
from spectrobench.worker.sampling import asv_runner_hook

AsvFunction = Callable[..., Any]


class AsvSelection(NamedTuple):
    """This is what asv was asked to run, before it skips anything."""

    commits: list[str]
    environments: list[str]
    case_ids: set[str]


class Session:
    def __init__(
        self, project: Project, chosen: Sequence[Case] | None = None, interpreter: Interpreter | None = None
    ) -> None:
        """`spectrobench run` gives the cases that it has chosen, and this Python, which it has started already."""
        self.project = project
        self.chosen = chosen
        self.benchmarks = definitions.asv_benchmarks(project.suite.cases)
        self.folder: str | None = None  # where asv is going to save results
        self.names_a_commit = False  # --set-commit-hash, without which asv saves nothing for an existing environment
        self._selection = AsvSelection([], [], set())
        self._benchmark_list: suites.BenchmarkList = {}
        self._recorders: dict[tuple[str | None, str], RunRecorder] = {}  # kept, so that a failure outlasts its round
        self._interpreters = {(sys.executable, ""): interpreter} if interpreter else {}
        self._stack = contextlib.ExitStack()
        self.scratch = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="spectrobench-")))
        plan = self.scratch / "plan.json"
        plan.write_text(json.dumps({name: benchmark.attributes() for name, benchmark in self.benchmarks.items()}))
        self.plan = str(plan)
        os.environ[asv_runner_hook.PLAN_VARIABLE] = self.plan

    def __reduce__(self) -> tuple[Any, ...]:
        """The session hangs on asv's configuration, which asv pickles for --parallel. Builds there need no session."""
        return type(None), ()

    def close(self) -> None:
        self._stack.close()

    @property
    def is_our_command(self) -> bool:
        """Whether this is `spectrobench run`, which measures the working tree and prints its own table and errors."""
        return self.chosen is not None

    def interpreter_of(self, env: Environment) -> Interpreter:
        """Return the interpreter behind one of asv's environments, and start it if this is its first use."""
        if is_our_environment(env):
            python = sys.executable
        elif isinstance(env, ExistingEnvironment):
            python = env._executable
        else:
            python = env.find_executable("python")
        key = python, variables_of(env)
        if key not in self._interpreters:
            path = {"PYTHONPATH": os.environ["ASV_PYTHONPATH"]} if "ASV_PYTHONPATH" in os.environ else {}
            started = Interpreter(python, path | env.env_vars)
            self._interpreters[key] = self._stack.enter_context(contextlib.closing(started))
        return self._interpreters[key]

    def discovered(self, found: Benchmarks, commits: Sequence[str], envs: Sequence[Environment]) -> Benchmarks:
        """Note what asv has discovered and selected, and narrow that to the chosen cases."""
        case_ids = {benchmark.cases[index].id for benchmark, index in self._selected(found)}
        self._selection = AsvSelection(list(commits), [env.name for env in envs], case_ids)
        listed = found._all_benchmarks
        self._benchmark_list = {name: attributes for name, attributes in listed.items() if name in self.benchmarks}
        found._all_benchmarks = suites.with_other_suites(Path(found._conf.results_dir), self.project.suite_key, listed)
        if self.chosen is None:
            return found
        chosen_ids = {case.id for case in self.chosen}
        selection = found.benchmark_selection
        for name, benchmark in self.benchmarks.items():
            selection[name] = [index for index, case in enumerate(benchmark.cases) if case.id in chosen_ids]
        return found.filter_out({name for name in found if not selection[name]})

    def verdicts(self) -> list[Verdict]:
        return [verdict for recorder in self._recorders.values() for verdict in recorder.verdicts()]

    @property
    def was_prevented(self) -> bool:
        """Whether a missing runtime, or a fault of spectrobench itself, kept any case from being verified."""
        return any(verdict.was_prevented for verdict in self.verdicts())

    def run(
        self, run_benchmarks: AsvFunction, selected: Benchmarks, env: Environment, results: Results, **options: Any
    ) -> None:
        """Run one round of one commit in one environment. `run_benchmarks` is asv's own function of that name."""
        ours = selected.filter_out(set(selected) - set(self.benchmarks))
        users_own = selected.filter_out(self.benchmarks)
        runs_working_tree = self.is_our_command or isinstance(env, ExistingEnvironment)
        commit = None if runs_working_tree else results.commit_hash
        interpreter = self.interpreter_of(env)
        with self.project.code(interpreter, commit) as sources:
            if (commit, env.name) not in self._recorders:
                verifier = Verifier(interpreter, sources, self.project.suite)
                requests = AsvRequests(env.name, self.benchmarks, self.plan, verifier)
                self._recorders[commit, env.name] = RunRecorder(self.project, requests, env, self.is_our_command)
            recorder = self._recorders[commit, env.name]
            recorder.requests.verifier.sources = sources  # each round has a checkout of its own
            is_saved = self.names_a_commit or not isinstance(env, ExistingEnvironment)
            recorder.begin_round(results, self.folder if is_saved else None)
            try:
                self._verify(ours, recorder)
                self._time(run_benchmarks, ours, recorder, options)
                if users_own:
                    if is_our_environment(env):  # they must import the same commit
                        env.import_path = [str(sources.translate(root)) for root in sources.roots]
                    run_benchmarks(users_own, env, results, **options)
                recorder.store_failures()
            except BaseException:
                with contextlib.suppress(Unproven, OSError):
                    recorder.store_failures()
                _announce_failures(recorder.failures.values())
                raise
        self._finish_round(ours, recorder, is_quick=bool(options.get("quick")))

    def _selected(self, found: Benchmarks) -> list[tuple[AsvBenchmark, int]]:
        """Return each of our benchmarks with the index of each case that asv has selected in it."""
        names = (name for name in found if name in self.benchmarks)
        return [(self.benchmarks[name], index) for name in names for index in found.benchmark_selection[name]]

    def _verify(self, ours: Benchmarks, recorder: RunRecorder) -> None:
        """Verify the selected cases that no earlier round has. A build that fails now fails them all."""
        verifier = recorder.requests.verifier
        cases = {benchmark.cases[index].id: benchmark.cases[index] for benchmark, index in self._selected(ours)}
        build_failed = bool(verifier.sources.build_error)
        log.flush()
        verifier.verify([case for case in cases.values() if build_failed or case.id not in verifier.verified])
        recorder.store_failures()

    def _time(
        self, run_benchmarks: AsvFunction, ours: Benchmarks, recorder: RunRecorder, options: dict[str, Any]
    ) -> None:
        suite = self.project.suite
        requests = recorder.requests
        recorder.timing_has_begun = True
        requests.on_failed = recorder.store_failures
        requests.budget = 0 if options.get("quick") else suite.interleaving_budget
        requests.selected_timings = {}
        requests.selected_ratios = []
        for benchmark, index in self._selected(ours):
            case = benchmark.cases[index]
            if benchmark.timed_pass in case.passes and requests.verified[case.id].verdict.counts:
                requests.selected_timings.setdefault(case.id, []).append(f"{benchmark.name}-{index}")
            if benchmark.track and benchmark.track.relative_pass and suite.interleaves:
                requests.selected_ratios.append((case, benchmark.track.relative_pass))
        rounds = (options.get("extra_params") or {}).get("rounds", definitions.ROUNDS)
        with Progress("time", int(rounds) * len(requests.selected_timings), silent=not self.is_our_command) as progress:
            requests.on_timed = progress.step
            if ours:
                # With this launch method, asv calls `requests.run` for each benchmark and case.
                run_benchmarks(ours, requests, recorder.results, **options | {"launch_method": "spawn"})

    def _finish_round(self, ours: Benchmarks, recorder: RunRecorder, is_quick: bool) -> None:
        report = recorder.report()
        if ours:
            _announce(report)
        selected = [(benchmark, benchmark.cases[index]) for benchmark, index in self._selected(ours)]
        recorder.store(report, selected, keep_older_timings=is_quick)
        if ours and report.exit_code:  # asv's exit status follows these codes
            recorder.results.errcode[next(iter(ours))] = int(report.exit_code)
        if recorder.folder:
            suites.store_list(Path(recorder.folder, report.machine), self.project.suite_key, self._benchmark_list)

    def announce_skipped_failures(self, machine_folder: Path, in_any_environment: bool) -> bool:
        """Print each selected case that asv has skipped and that is stored as failed. Return whether there was one."""
        found = False
        for commit in self._selection.commits:
            for verdict in self._skipped_failures(machine_folder, commit, in_any_environment):
                log.warning(f"Not run again, and stored as failed at {commit[:8]}:\n{failures.failure(verdict)}")
                found = True
        return found

    def _skipped_failures(self, folder: Path, commit: str, in_any_environment: bool) -> Iterator[Verdict]:
        environments = {
            Path(get_filename(folder.name, commit, name)).stem: name for name in self._selection.environments
        }
        for path in sorted(folder.glob(f"{commit[:8]}-*{records.RUN}")):
            if path.stem not in environments and not in_any_environment:
                continue
            try:
                stored = json_report.read(path).cases
            except ValueError as error:
                raise NotMeasured(f"{path}: {error}, so it may hold a failure. Run that commit again.") from None
            # Where suites share a case, this suite's own verdict stands.
            own_last = sorted(stored, key=lambda verdict: verdict.case.suite == self.project.suite_key)
            recorder = self._recorders.get((commit, environments.get(path.stem, "")))
            ran_again = recorder.requests.verified if recorder else {}
            for verdict in {verdict.id: verdict for verdict in own_last}.values():
                if verdict.wrong and verdict.id in self._selection.case_ids and verdict.id not in ran_again:
                    yield verdict


def _announce(report: Report) -> None:
    """asv shows only "failed" and "n/a", and may have printed timings that a later failure withdrew."""
    for note in wording.notes(report):
        log.info(note)
    _announce_failures(verdict for verdict in report.cases if verdict.faulty)
    log.info("; ".join([f"spectrobench: {wording.counts(report)}{wording.left_out(report)}", *report.gaps]))


def _announce_failures(verdicts: Iterable[Verdict]) -> None:
    for verdict in verdicts:
        lost_its_timing = not (verdict.counts or verdict.case.why_not_timed)
        log.warning(failures.failure(verdict) + ("\n  It has no timing for this commit." if lost_its_timing else ""))
