"""This module gathers what a results folder says: each machine's latest run, its history, and the gates' decisions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from spectrobench.results import WORKING_TREE, Report
from spectrobench.store import gate_records, json_report, records
from spectrobench.store.history import case_histories
from spectrobench.store.json_report import Summary

T = TypeVar("T")
Skipped = dict[str, str]  # the files that were left out, each with the cause
MOST_EARLIER_RECORDS = 30  # are read whole for their failures, the newest first. That is far slower than a summary


@dataclass(frozen=True)
class Commit:
    subject: str
    date: str


@dataclass(frozen=True)
class Archive:
    latest: list[Report]  # one for each machine and environment, at that machine's latest code
    history: dict[str, list[Summary]]  # by machine, oldest first
    gates: list[Report]
    skipped: Skipped
    unresolved: list[Report] = field(default_factory=list)  # earlier failures of cases that have not run since
    behind: dict[str | None, int] = field(default_factory=dict)  # by commit, how many newer ones there are
    has_site: bool = False  # whether asv's pages lie beside the report
    earlier_failures: list[Report] = field(default_factory=list)  # of each run, the cases that began to fail there
    commits: dict[str, Commit] = field(default_factory=dict)  # by hash


def read_all(paths: Iterable[Path], read: Callable[[Path], T], skipped: Skipped) -> dict[Path, T]:
    """Read each file that can be read, and note the others in `skipped`."""
    found = {}
    for path in sorted(paths):
        try:
            found[path] = read(path)
        except (OSError, ValueError) as error:
            skipped[str(path)] = str(error)
    return found


def summaries(results: Path, skipped: Skipped) -> dict[Path, Summary]:
    return read_all(results.glob(f"*/*{records.RUN}"), json_report.read_summary, skipped)


def gates(results: Path, skipped: Skipped) -> list[Report]:
    stored = read_all(results.glob(f"*/*{records.GATE}"), gate_records.read, skipped)
    return gate_records.decisions(gate.report for gate in stored.values())


def commit_of(run: Summary) -> str:
    return WORKING_TREE if run.uncommitted else str(run.commit)


def collect(results: Path, runs: dict[Path, Summary], revisions: dict[str, int], skipped: Skipped) -> Archive:
    """Build the archive from the runs whose commits were published. `revisions` gives those commits' order."""
    history = {}
    latest: list[Report] = []
    unresolved: list[Report] = []
    for machine in sorted({run.machine for run in runs.values()}):
        ordered = _history_of(machine, runs, revisions)
        history[machine] = list(ordered.values())
        newest = [path for path, run in ordered.items() if commit_of(run) == commit_of(history[machine][-1])]
        latest += read_all(newest, json_report.read, skipped).values()
        unresolved += _unresolved_failures(ordered, newest, skipped)
    decisions = gates(results, skipped)
    by_short_name = {"/".join(Path(path).parts[-2:]): cause for path, cause in skipped.items()}
    earlier_failures = list(_first_failures(history, runs))
    return Archive(latest, history, decisions, by_short_name, unresolved, earlier_failures=earlier_failures)


def _first_failures(history: dict[str, list[Summary]], runs: dict[Path, Summary]) -> Iterator[Report]:
    path_of = {id(run): path for path, run in runs.items()}
    case_ids: dict[Path, set[str]] = {}
    for each in case_histories(history):
        for first, *_ in each.failures:
            case_ids.setdefault(path_of[id(each.runs[first])], set()).add(each.id)
    newest = sorted(case_ids, key=lambda path: runs[path].created)[-MOST_EARLIER_RECORDS:]
    for path in newest:
        for report in read_all([path], json_report.read, {}).values():
            yield replace(report, cases=tuple(verdict for verdict in report.cases if verdict.id in case_ids[path]))


def _history_of(machine: str, runs: dict[Path, Summary], revisions: dict[str, int]) -> dict[Path, Summary]:
    """Return a machine's runs, oldest first. The working tree counts only until a commit is measured after it."""
    own = {path: run for path, run in runs.items() if run.machine == machine and commit_of(run) in revisions}
    last_committed = max((run.created for run in own.values() if not run.uncommitted), default="")
    paths = [path for path, run in own.items() if not run.uncommitted or run.created > last_committed]
    paths.sort(key=lambda path: (revisions[commit_of(own[path])], own[path].created))
    return {path: own[path] for path in paths}


def _unresolved_failures(history: dict[Path, Summary], newest: list[Path], skipped: Skipped) -> Iterator[Report]:
    """Find the failures that later partial runs did not run again, going back as far as the last whole run."""
    ran_since: set[str] = set()
    for path, run in reversed(history.items()):
        failed = {case.id for case in run.cases if case.wrong} - ran_since
        if failed and path not in newest:
            for report in read_all([path], json_report.read, skipped).values():
                failures = tuple(verdict for verdict in report.cases if verdict.id in failed and verdict.wrong)
                yield replace(report, cases=failures)
        if run.whole:
            return
        ran_since |= {case.id for case in run.cases if case.ran}
