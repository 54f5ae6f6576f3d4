"""Putting the verdicts of one commit and environment on record: failures at once, and the rest at the end."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from asv.environment import Environment, ExistingEnvironment
from asv.results import Results

from spectrobench.errors import Unproven
from spectrobench.project.project import Project
from spectrobench.results import WORKING_TREE, Report, Verdict
from spectrobench.results.speedup import without_stale_speedups
from spectrobench.store import json_report, records
from spectrobench.timing import grid, stored
from spectrobench.timing.asv_requests import AsvRequests
from spectrobench.timing.interpreters import is_ours, variables


class RunRecorder:
    results: Results  # asv's, for the round in progress
    folder: str | None  # where they go, unless this is a dry run

    def __init__(self, project: Project, cells: AsvRequests, env: Environment, driven: bool) -> None:
        self.project, self.cells, self.env, self.driven = project, cells, env, driven
        self.environment = cells.verifier.interpreter.environment(project.suite)
        self.timing_has_begun = False
        self.kept: dict[str, Verdict] = {}

    def verdicts(self) -> list[Verdict]:
        view = {"machine": self.results.params["machine"]}
        if self.results.commit_hash == WORKING_TREE:
            view["branch"] = WORKING_TREE
        suite, label = self.project.suite_key, variables(self.env)
        found = []
        for case in self.project.suite.cases:
            if case.id in self.cells.verified:
                verdict = self.cells.verdict(case.id)
                links = replace(verdict.links, graph=grid.graph_link(case, view))
                found.append(replace(verdict, case=replace(verdict.case, suite=suite, variables=label), links=links))
        return list(without_stale_speedups(found))

    def report(self) -> Report:
        cases, uncommitted = tuple(self.verdicts()), self.results.commit_hash == WORKING_TREE
        code = self.project.head if uncommitted else self.results.commit_hash, uncommitted
        about = self.project.suite_key, self.environment, cases, self.results.params["machine"], *code
        return Report(*about, command="run", selections=(self.project.selection(cases),))

    def keep_failures(self) -> None:
        """So that a run that is stopped leaves no older pass or timing of a case that has failed since."""
        self._check_provenance()
        failed = [case for case in self.verdicts() if case.faulty and not case.counts and case.id not in self.kept]
        self.kept |= {case.id: case for case in failed}
        self.project.failures |= {case.label: case for case in failed if case.wrong}
        if not (failed and self.folder):
            return
        report = replace(self.report(), cases=tuple(failed), selections=())

        def withdraw_timings() -> None:
            saved = stored.blank(self.results)  # without this round's timings, whose verdicts are not stored yet
            saved.load_data(self.folder)
            stored.withdraw(saved, failed)
            saved.save(self.folder)

        with contextlib.ExitStack() as both:
            both.callback(_overwrite, self._path, withdraw_timings)
            _overwrite(self._path.with_suffix(records.RUN), lambda: self.store(report))

    @property
    def _path(self) -> Path:
        return Path(str(self.folder), self.results._filename)

    def store(self, report: Report, keep_older_timings: bool = False) -> None:
        ids = {case.id for case in self.project.suite.cases}
        records.store_run(self._path.with_suffix(records.RUN), report, ids, keep_older_timings)

    def addresses_of_other_suites(self) -> set[grid.Address]:
        """Find the cells of the cases that other suites have stored for this commit and environment."""
        try:
            cases = json_report.read_summary(self._path.with_suffix(records.RUN)).cases if self.folder else []
        except (OSError, ValueError):
            return set()
        return {grid.address(case) for case in cases if case.suite != self.project.suite_key}

    def _check_provenance(self) -> None:
        """Only now is it known what the cases import, and so whether the working tree's code is a commit's."""
        project, verifier, commit = self.project, self.cells.verifier, self.results.commit_hash
        installs = not (is_ours(self.env) or isinstance(self.env, ExistingEnvironment))
        project.check_provenance(verifier.ledger, verifier.sources, may_be_installed=installs)
        if verifier.sources.commit or commit in (None, WORKING_TREE):
            return
        if not self.driven:  # --set-commit-hash
            own_code = any(file.place in ("tree", "checkout") for file in verifier.ledger.verified())
            if own_code and (project.uncommitted or commit != project.head):
                remedy = f"Check it out, or use `asv run {commit[:12]}^!`."
                raise Unproven(f"the working tree is not the commit that --set-commit-hash names. {remedy}")
        elif project.uncommitted and self.timing_has_begun:
            raise Unproven("a file that is not committed was imported only while timing. No timing is stored.")
        elif project.uncommitted:
            moved = stored.blank(self.results, WORKING_TREE)
            moved.load_data(self.folder)
            vars(self.results).update(vars(moved))


def _overwrite(path: Path, write: Callable[[], None]) -> None:
    """A record that cannot take a failure must not go on saying pass. Moving it takes no room."""
    try:
        write()
    except OSError:
        if path.exists():
            path.replace(path.with_name(path.name + records.OUTDATED))
            write()
        raise
