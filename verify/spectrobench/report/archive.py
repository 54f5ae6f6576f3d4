"""What the stored records say: each machine's latest run, its history, and its latest gate."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from spectrobench import records
from spectrobench.report import json_report
from spectrobench.report.json_report import Summary
from spectrobench.run_report import WORKING_TREE, Report

T = TypeVar("T")


@dataclass(frozen=True)
class Archive:
    latest: list[Report]  # one for each machine and environment at that machine's latest code
    history: dict[str, list[Summary]]  # by machine, oldest first
    gates: list[Report]
    skipped: dict[str, str]  # unreadable files, with the cause


def summaries(results: Path, skipped: dict[str, str]) -> dict[Path, Summary]:
    return _read_all(results.glob(f"*/*{records.RUN}"), json_report.read_summary, skipped)


def collect(results: Path, found: dict[Path, Summary], revisions: dict[str, int], skipped: dict[str, str]) -> Archive:
    """`revisions` orders the commits that were published."""
    history, gates = {}, []
    latest: list[Report] = []
    for machine in sorted({summary.machine for summary in found.values()}):
        own = {path: s for path, s in found.items() if s.machine == machine and _commit(s) in revisions}
        # The working tree is the latest code only until a commit is measured after it.
        superseded = max((s.created for s in own.values() if not s.uncommitted), default="")
        own = {path: s for path, s in own.items() if not s.uncommitted or s.created > superseded}
        paths = sorted(own, key=lambda path: (revisions[_commit(own[path])], own[path].created))
        history[machine] = [own[path] for path in paths]
        newest = [path for path in paths if _commit(own[path]) == _commit(own[paths[-1]])]
        latest += _read_all(newest, json_report.read, skipped).values()
    for folder in sorted({path.parent for path in results.glob(f"*/*{records.GATE}")}):
        shards = _read_all(folder.glob(f"*{records.GATE}"), json_report.read, skipped)
        if shards:  # those of the newest gate: the same code, split the same way
            keys = {path: (path.stem.partition("-of-")[2], each.commit) for path, each in shards.items()}
            newest_key = keys[max(shards, key=lambda path: shards[path].created)]
            gates += [each for path, each in shards.items() if keys[path] == newest_key]
    named = {"/".join(Path(path).parts[-2:]): cause for path, cause in skipped.items()}
    return Archive(latest, history, gates, named)


def _commit(summary: Summary) -> str:
    return WORKING_TREE if summary.uncommitted else str(summary.commit)


def _read_all(paths: Iterable[Path], read: Callable[[Path], T], skipped: dict[str, str]) -> dict[Path, T]:
    found = {}
    for path in sorted(paths):
        try:
            found[path] = read(path)
        except (OSError, ValueError) as error:
            skipped[str(path)] = str(error)
    return found
