"""This module puts a run on record: its failures as soon as they are found, and the rest at the end of each round."""

import contextlib
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

from asv.environment import Environment, ExistingEnvironment
from asv.results import Results

from spectrobench.errors import Unproven
from spectrobench.project.project import Project
from spectrobench.project.workspace import ENVIRONMENT_TYPE
from spectrobench.results import WORKING_TREE, Report, Verdict
from spectrobench.results.speedup import without_stale_speedups
from spectrobench.store import json_report, migration, records
from spectrobench.suite.case import Case
from spectrobench.timing import definitions, results_file
from spectrobench.timing.asv_requests import AsvRequests
from spectrobench.timing.definitions import AsvBenchmark
from spectrobench.timing.results_file import ResultsByCase


def is_our_environment(env: Environment) -> bool:
    return env.tool_name == ENVIRONMENT_TYPE


def variables_of(env: Environment) -> str:
    """Spell out the environment variables that asv's matrix sets."""
    return " ".join(f"{name}={value}" for name, value in sorted(env.env_vars.items()))


class RunRecorder:
    """This records one commit in one environment, over all of asv's rounds."""

    results: Results  # asv's, for the round in progress
    folder: str | None  # the results folder, or None if nothing is to be saved
    _record: Report | None  # as it is stored
    _has_read_record: bool

    def __init__(self, project: Project, requests: AsvRequests, env: Environment, is_our_command: bool) -> None:
        self.project = project
        self.requests = requests
        self.env = env
        self.is_our_command = is_our_command  # `spectrobench run`, and not one of asv's
        self.environment = requests.verifier.interpreter.environment(project.suite)
        self.timing_has_begun = False
        self.failures: dict[str, Verdict] = {}  # by case id, those that `store_failures` has seen

    def begin_round(self, results: Results, folder: str | None) -> None:
        self.results = results
        self.folder = folder
        self._record = None
        self._has_read_record = False

    def verdicts(self) -> list[Verdict]:
        """Return the verdicts of this run so far, in the suite's order."""
        view = {"machine": self.results.params["machine"]}
        if self.results.commit_hash == WORKING_TREE:
            view["branch"] = WORKING_TREE
        verdicts = []
        for case in self.project.suite.cases:
            if case.id in self.requests.verified:
                verdict = self.requests.verdict(case.id)
                info = replace(verdict.case, suite=self.project.suite_key, variables=variables_of(self.env))
                links = replace(verdict.links, graph=definitions.graph_link(case, view))
                verdicts.append(replace(verdict, case=info, links=links))
        return list(without_stale_speedups(verdicts))

    def report(self) -> Report:
        verdicts = tuple(self.verdicts())
        uncommitted = self.results.commit_hash == WORKING_TREE
        return Report(
            suite=self.project.suite_key,
            environment=self.environment,
            cases=verdicts,
            machine=self.results.params["machine"],
            commit=self.project.head if uncommitted else self.results.commit_hash,
            uncommitted=uncommitted,
            command="run",
            selections=(self.project.selection(verdicts),),
        )

    def store_failures(self) -> None:
        """Store any new failure now, so that a run that is stopped leaves no older pass or timing of that case."""
        self._check_provenance()
        self._read_record()
        failed = [verdict for verdict in self.verdicts() if verdict.faulty and not verdict.counts]
        new = [verdict for verdict in failed if verdict.id not in self.failures]
        self.failures |= {verdict.id: verdict for verdict in new}
        self.project.failures |= {verdict.label: verdict for verdict in new if verdict.wrong}
        if not (new and self.folder):
            return
        run = replace(self.report(), cases=tuple(new), selections=())
        self._record = record = self._add(self._record, run)

        def save_results() -> None:
            # Not `self.results`: asv is still filling those, and their verdicts are not on record yet.
            saved = results_file.empty_like(self.results)
            saved.load_data(self.folder)
            _derive_rows(saved, record)
            saved.save(self.folder)

        with contextlib.ExitStack() as afterwards:
            afterwards.callback(_write_or_set_aside, self._results_path, save_results, save_results)
            _write_or_set_aside(
                self._record_path,
                write=lambda: records.write(self._record_path, record),
                write_less=lambda: records.write(self._record_path, self._add(None, run)),
            )

    def store(self, report: Report, selected: Iterable[tuple[AsvBenchmark, Case]], keep_older_timings: bool) -> None:
        """Put the round on record with what asv measured in it, and derive asv's rows from the record."""
        ran: dict[str, set[str]] = {}  # for each case, the last parts of the names of its benchmarks
        for benchmark, case in selected:
            if benchmark.name in self.results.errcode:  # asv notes an exit code for each benchmark that it has run
                ran.setdefault(case.id, set()).add(definitions.last_part(benchmark.name))
        results_of = ResultsByCase(self.results)
        verdicts = []
        for verdict in report.cases:
            found = results_of(verdict.case, verdict.counts)
            measured = {last: result for last, result in found.items() if last in ran.get(verdict.id, ())}
            verdicts.append(replace(verdict, asv=measured))
        self._record = self._add(self._record, replace(report, cases=tuple(verdicts)), keep_older_timings)
        _derive_rows(self.results, self._record)
        if self.folder:
            records.write(self._record_path, self._record)
            self.results.save(self.folder)  # asv then saves them again, which changes nothing

    @property
    def _results_path(self) -> Path:
        return Path(str(self.folder), results_file.relative_path(self.results))

    @property
    def _record_path(self) -> Path:
        return self._results_path.with_suffix(records.RUN)

    def _add(self, stored: Report | None, run: Report, keep_older_timings: bool = False) -> Report:
        case_ids = {case.id for case in self.project.suite.cases}
        return records.add_run(stored, run, case_ids, keep_older_timings)

    def _read_record(self) -> None:
        """Read it once a round, before asv times anything. asv then starts from the record's rows and samples."""
        if self._has_read_record or not self.folder:
            return
        try:
            self._record = migration.with_asv_results(json_report.read(self._record_path), ResultsByCase(self.results))
        except FileNotFoundError:
            pass
        except ValueError:
            if results_file.has_timings(self.results):  # they have no verdict now, so this run will drop them
                shutil.copy(self._results_path, records.name_aside(self._results_path, records.UNREADABLE))
            self._record_path.replace(records.name_aside(self._record_path, records.UNREADABLE))
        self._has_read_record = True
        _derive_rows(self.results, self._record)

    def _check_provenance(self) -> None:
        """Only once the cases have run is it known what they import, and so whether that code is a commit's."""
        project = self.project
        verifier = self.requests.verifier
        commit = self.results.commit_hash
        asv_installs = not (is_our_environment(self.env) or isinstance(self.env, ExistingEnvironment))
        project.check_provenance(verifier.ledger, verifier.sources, may_be_installed=asv_installs)
        if verifier.sources.commit or commit in (None, WORKING_TREE):
            return
        if not self.is_our_command:  # the commit comes from --set-commit-hash
            uses_own_code = any(file.place in ("tree", "checkout") for file in verifier.ledger.verified())
            if uses_own_code and (project.uncommitted or commit != project.head):
                remedy = f"Check it out, or use `asv run {commit[:12]}^!`."
                raise Unproven(f"the working tree is not the commit that --set-commit-hash names. {remedy}")
        elif project.uncommitted and self.timing_has_begun:
            raise Unproven("a file that is not committed was imported only while timing. No timing is stored.")
        elif project.uncommitted:
            of_working_tree = results_file.empty_like(self.results, WORKING_TREE)
            of_working_tree.load_data(self.folder)
            vars(self.results).update(vars(of_working_tree))  # asv holds this object, so it must change in place
            self.begin_round(self.results, self.folder)


def _derive_rows(results: Results, record: Report | None) -> None:
    results_file.derive_rows(results, json_report.summarize(record).cases if record else [])


def _write_or_set_aside(path: Path, write: Callable[[], None], write_less: Callable[[], None]) -> None:
    """A file that cannot take a failure must not go on saying pass. Renaming it needs no room on the disk."""
    try:
        write()
    except OSError:
        if path.exists():
            path.replace(records.name_aside(path, records.OUTDATED))
            write_less()
        raise
