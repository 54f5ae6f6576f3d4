"""What the stored records say: each machine's latest run, its history, and its latest gate."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from spectrobench.results import WORKING_TREE, Report
from spectrobench.store import gate_records, json_report, records
from spectrobench.store.json_report import Summary

T = TypeVar("T")


@dataclass(frozen=True)
class Archive:
    latest: list[Report]  # one for each machine and environment at that machine's latest code
    history: dict[str, list[Summary]]  # by machine, oldest first
    gates: list[Report]
    skipped: dict[str, str]  # unreadable files, with the cause
    unresolved: list[Report] = field(default_factory=list)  # earlier failures of cases that have not run since
    behind: dict[str | None, int] = field(default_factory=dict)  # by commit, how many newer ones there are
    has_site: bool = False  # whether asv's pages lie beside the report


def summaries(results: Path, skipped: dict[str, str]) -> dict[Path, Summary]:
    return read_all(results.glob(f"*/*{records.RUN}"), json_report.read_summary, skipped)


def collect(results: Path, found: dict[Path, Summary], revisions: dict[str, int], skipped: dict[str, str]) -> Archive:
    """`revisions` orders the commits that were published."""
    history = {}
    unresolved: list[Report] = []
    latest: list[Report] = []
    for machine in sorted({summary.machine for summary in found.values()}):
        own = {path: s for path, s in found.items() if s.machine == machine and commit_of(s) in revisions}
        # The working tree is the latest code only until a commit is measured after it.
        superseded = max((s.created for s in own.values() if not s.uncommitted), default="")
        own = {path: s for path, s in own.items() if not s.uncommitted or s.created > superseded}
        paths = sorted(own, key=lambda path: (revisions[commit_of(own[path])], own[path].created))
        history[machine] = [own[path] for path in paths]
        newest = [path for path in paths if commit_of(own[path]) == commit_of(own[paths[-1]])]
        latest += read_all(newest, json_report.read, skipped).values()
        unresolved += _unresolved({path: own[path] for path in paths}, newest, skipped)
    decisions = gates(results, skipped)
    named = {"/".join(Path(path).parts[-2:]): cause for path, cause in skipped.items()}
    return Archive(latest, history, decisions, named, unresolved)


def gates(results: Path, skipped: dict[str, str]) -> list[Report]:
    stored = read_all(results.glob(f"*/*{records.GATE}"), gate_records.read, skipped)
    return gate_records.decisions(record.report for record in stored.values())


def _unresolved(runs: dict[Path, Summary], newest: list[Path], skipped: dict[str, str]) -> Iterator[Report]:
    """The failures that partial runs have passed over, back to the last whole run. `runs` are oldest first."""
    covered: set[str] = set()
    for path, summary in reversed(runs.items()):
        failed = {case.id for case in summary.cases if case.status in ("fail", "error")} - covered
        for report in read_all([path], json_report.read, skipped).values() if failed and path not in newest else ():
            yield replace(report, cases=tuple(case for case in report.cases if case.id in failed and case.wrong))
        if summary.whole:
            return
        covered |= {case.id for case in summary.cases if case.status not in ("skipped", "unsupported")}


def commit_of(summary: Summary) -> str:
    return WORKING_TREE if summary.uncommitted else str(summary.commit)


def read_all(paths: Iterable[Path], read: Callable[[Path], T], skipped: dict[str, str]) -> dict[Path, T]:
    found = {}
    for path in sorted(paths):
        try:
            found[path] = read(path)
        except (OSError, ValueError) as error:
            skipped[str(path)] = str(error)
    return found
