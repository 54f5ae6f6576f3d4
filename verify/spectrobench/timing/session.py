"""One asv command over one suite: verify what it selects, let asv time it, and keep the record."""

import contextlib
import copy
import json
import os
import tempfile
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from asv.benchmarks import Benchmarks
from asv.console import log
from asv.environment import Environment, ExistingEnvironment
from asv.results import Results

from spectrobench.errors import Unproven
from spectrobench.project.project import Project
from spectrobench.report import failures, wording
from spectrobench.results import Report, Verdict
from spectrobench.suite.case import Case
from spectrobench.system.console import Progress
from spectrobench.timing import grid, listing, stored
from spectrobench.timing.asv_requests import AsvRequests
from spectrobench.timing.interpreters import Interpreters, is_ours
from spectrobench.timing.listing import Listing
from spectrobench.timing.recorder import RunRecorder
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier
from spectrobench.worker.sampling import asv_runner_hook

Original = Callable[..., Any]


class Request(NamedTuple):
    """What asv was asked to run, before it skips anything."""

    commits: list[str]
    environments: list[str]
    case_ids: set[str]


class Session:
    def __init__(self, project: Project, chosen: Sequence[Case] | None = None, lent: Interpreter | None = None) -> None:
        """`chosen` is given by `spectrobench run`, which measures the working tree and prints its own table."""
        self.project, self.chosen, self.entries = project, chosen, grid.layout(project.suite.cases)
        self.folder: str | None = None  # where asv is going to save results
        self.names_a_commit = False  # --set-commit-hash, without which asv saves nothing for an existing environment
        self._runs: dict[tuple[str | None, str], RunRecorder] = {}  # kept, so that a failure outlasts its round
        self._listing: Listing = {}
        self.request = Request([], [], set())
        self._stack = contextlib.ExitStack()
        self.interpreters = Interpreters(self._stack, lent)
        self.scratch = Path(self._stack.enter_context(tempfile.TemporaryDirectory(prefix="spectrobench-")))
        plan = self.scratch / "plan.json"
        plan.write_text(json.dumps({name: entry.attributes() for name, entry in self.entries.items()}))
        os.environ[asv_runner_hook.PLAN_VARIABLE] = self.plan = str(plan)

    def __reduce__(self) -> tuple[Any, ...]:
        """It hangs on asv's configuration, which asv pickles for --parallel. Builds there need none."""
        return type(None), ()

    def close(self) -> None:
        self._stack.close()

    def discovered(self, benchmarks: Benchmarks, commits: Sequence[str], envs: Sequence[Environment]) -> Benchmarks:
        """Notes asv's list for the record, and narrows the benchmarks to the chosen cases."""
        ids = {entry.cases[index].id for entry, index in self._selected(benchmarks)}
        self.request = Request(list(commits), [env.name for env in envs], ids)
        found, results = benchmarks._all_benchmarks, Path(benchmarks._conf.results_dir)
        self._listing = {name: entry for name, entry in found.items() if name in self.entries}
        benchmarks._all_benchmarks = listing.with_other_suites(results, self.project.suite_key, found)
        if self.chosen is None:
            return benchmarks
        ids, selection = {case.id for case in self.chosen}, benchmarks.benchmark_selection
        for name, entry in self.entries.items():
            selection[name] = [index for index, case in enumerate(entry.cases) if case.id in ids]
        return benchmarks.filter_out({name for name in benchmarks if not selection[name]})

    def verdicts(self) -> list[Verdict]:
        return [verdict for filing in self._runs.values() for verdict in filing.verdicts()]

    def _selected(self, benchmarks: Benchmarks) -> list[tuple[grid.Entry, int]]:
        ours = (name for name in benchmarks if name in self.entries)
        return [(self.entries[name], index) for name in ours for index in benchmarks.benchmark_selection[name]]

    def has_verified(self, commit: str, environment: str, case_id: str) -> bool:
        filing = self._runs.get((commit, environment))
        return bool(filing and case_id in filing.cells.verified)

    def run(self, time: Original, benchmarks: Benchmarks, env: Environment, results: Results, **options: Any) -> None:
        """`time` is asv's own `run_benchmarks`."""
        ours, theirs = (benchmarks.filter_out(skip) for skip in (set(benchmarks) - set(self.entries), self.entries))
        as_on_disk = self.chosen is not None or isinstance(env, ExistingEnvironment)
        commit, python = None if as_on_disk else results.commit_hash, self.interpreters.of(env)
        with self.project.code(python, commit) as sources:
            if (commit, env.name) not in self._runs:
                cells = AsvRequests(env.name, self.entries, self.plan, Verifier(python, sources, self.project.suite))
                self._runs[commit, env.name] = RunRecorder(self.project, cells, env, driven=self.chosen is not None)
            filing = self._runs[commit, env.name]
            filing.cells.verifier.sources = sources  # each round has a checkout of its own
            is_saved = self.names_a_commit or not isinstance(env, ExistingEnvironment)
            filing.results, filing.folder = results, self.folder if is_saved else None
            try:
                self._verify_and_time(time, ours, filing, options)
                if theirs:
                    if is_ours(env):  # a user's own benchmarks must see the commit too
                        env.import_path = [str(sources.translate(root)) for root in sources.roots]
                    time(theirs, env, results, **options)
                filing.keep_failures()
            except BaseException:
                with contextlib.suppress(Unproven, OSError):
                    filing.keep_failures()
                _announce_failures(filing.kept.values())
                raise
        report = filing.report()
        stored.withdraw(results, report.cases)
        if ours:
            _announce(report)
            if report.exit_code:  # asv's exit status follows these codes
                results.errcode[next(iter(ours))] = int(report.exit_code)
        if filing.folder:  # asv then saves the same results again, which changes nothing
            results.save(filing.folder)
            filing.store(report, keep_older_timings=bool(options.get("quick")))
            listing.store(Path(filing.folder, results.params["machine"]), self.project.suite_key, self._listing)

    def _verify_and_time(self, time: Original, ours: Benchmarks, filing: RunRecorder, options: dict[str, Any]) -> None:
        cells, verifier = filing.cells, filing.cells.verifier
        selected = self._selected(ours)
        cases = {entry.cases[index].id: entry.cases[index] for entry, index in selected}
        log.flush()
        verifier.verify([case for i, case in cases.items() if i not in cells.verified or verifier.sources.build_error])
        filing.keep_failures()
        filing.timing_has_begun, cells.on_failed, cells.selected_timings = True, filing.keep_failures, {}
        for entry, index in selected:
            case = entry.cases[index]
            if entry.timed in case.passes and cells.verified[case.id].verdict.counts:
                cells.selected_timings.setdefault(case.id, []).append(f"{entry.name}-{index}")
        turns = [(entry.cases[index], entry.track and entry.track.needs_turns) for entry, index in selected]
        cells.selected_ratios = [(case, name) for case, name in turns if name and self.project.suite.interleaves]
        cells.budget = 0 if options.get("quick") else self.project.suite.interleaving_budget
        rounds = (options.get("extra_params") or {}).get("rounds", grid.ROUNDS)
        of_other_suites = filing.addresses_of_other_suites()
        before = copy.deepcopy(filing.results)
        with Progress("time", int(rounds) * len(cells.selected_timings), silent=self.chosen is None) as progress:
            cells.on_timed = progress.step
            if ours:
                time(ours, cells, filing.results, **options | {"launch_method": "spawn"})  # which calls `cells.run`
        if options.get("quick"):
            stored.restore_real_timings(filing.results, before)
        stored.restore_cells(filing.results, before, of_other_suites)


def _announce(report: Report) -> None:
    """asv shows only "failed" and "n/a", and has printed timings that a later failure withdrew."""
    for note in wording.notes(report):
        log.info(note)
    _announce_failures(case for case in report.cases if case.faulty)
    log.info("; ".join([f"spectrobench: {wording.counts(report)}{wording.left_out(report)}", *report.gaps]))


def _announce_failures(verdicts: Iterable[Verdict]) -> None:
    for case in verdicts:
        log.warning(failures.failure(case) + ("" if case.counts else "\n  It has no timing for this commit."))
