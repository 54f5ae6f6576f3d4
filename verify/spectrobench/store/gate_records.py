"""This module stores gates, and adds them up to decisions.

A gate may cover only a part of its suite, such as one shard. A part never replaces more than an equal part.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from spectrobench.errors import Exit
from spectrobench.results.run import Baseline, Report, versions
from spectrobench.results.selection import distinct
from spectrobench.results.verdict import Verdict
from spectrobench.store import json_report, migration
from spectrobench.store.records import GATE, create_results_folder
from spectrobench.suite.case import digest
from spectrobench.system.files import write_atomically


@dataclass(frozen=True)
class StoredGate:
    report: Report
    text: str  # it is copied as it is, so that merging never rewrites a gate


class _DecisionKey(NamedTuple):
    """This key is equal for the parts of one decision: it names what was compared with what."""

    suite: str
    commit: str | None
    uncommitted: bool
    versions: str
    baseline: tuple[str, str, float] | None

    @classmethod
    def of(cls, gate: Report) -> "_DecisionKey":
        against = None
        if baseline := gate.baseline:
            against = (baseline.commit or baseline.label, versions(baseline.environment), baseline.threshold)
        return cls(gate.selections[0].suite, gate.commit, gate.uncommitted, versions(gate.environment), against)


def read(path: Path) -> StoredGate:
    report = migration.with_selection(json_report.read(path), path.name)
    return StoredGate(report, path.read_text(encoding="utf-8"))


def store(results: Path, report: Report) -> None:
    """Store a gate that has just run, and delete those that it supersedes."""
    _update(results, report.machine, [StoredGate(report, json_report.render(report))], just_run=report)


def add(results: Path, machine: str, gates: Iterable[StoredGate]) -> None:
    """Store gates from another results folder beside those that are here."""
    _update(results, machine, gates, just_run=None)


def _update(results: Path, machine: str, new: Iterable[StoredGate], just_run: Report | None) -> None:
    create_results_folder(results)
    with FileLock(results / ".gates.lock"):
        stored = {}
        unreadable = set()
        for path in (results / machine).glob(f"*{GATE}"):
            try:
                stored[path] = read(path)
            except ValueError:
                unreadable.add(path)
        superseded = [path for path, gate in stored.items() if just_run and _supersedes(just_run, gate.report)]
        if just_run and just_run.exit_code:
            for path in superseded:  # they go first, so that a failed write leaves no PASS behind
                path.unlink()
        kept = [gate for path, gate in stored.items() if path not in superseded]
        by_path = _assign_paths(results / machine, [*kept, *new], unreadable)
        for path, gate in reversed(by_path.items()):  # an older gate gets its new name before a newer takes the old one
            write_atomically(path, gate.text)
        for path in stored.keys() - by_path.keys():
            path.unlink(missing_ok=True)


def _assign_paths(folder: Path, gates: list[StoredGate], taken: set[Path]) -> dict[Path, StoredGate]:
    """Name the newest gate of each shard `I-of-N.gate`, and the older ones with a digest. The newest come first."""
    unique = {gate.text: gate for gate in gates}.values()
    by_path: dict[Path, StoredGate] = {}
    for gate in sorted(unique, key=lambda gate: (gate.report.created, gate.text), reverse=True):
        index, count = gate.report.selections[0].shard
        path = folder / f"{index}-of-{count}{GATE}"
        if path in by_path or path in taken:
            path = path.with_suffix(f".{digest(gate.text)}{GATE}")
        by_path[path] = gate
    return by_path


def _supersedes(new: Report, old: Report) -> bool:
    """A partial gate supersedes only the same part of the same decision, and a whole gate its suite's earlier ones."""
    new_selection = new.selections[0]
    old_selection = old.selections[0]
    same_decision = _DecisionKey.of(new) == _DecisionKey.of(old)
    if new.gaps:
        same_cases = new_selection.digest == old_selection.digest and new_selection.left_out == old_selection.left_out
        return same_decision and same_cases
    if not old_selection.lists_cases:
        return True
    # One commit may be compared with several baselines, and each of those decisions stays.
    same_commit = new.commit == old.commit and not (new.uncommitted or old.uncommitted)
    if same_commit and not same_decision and any(verdict.comparison for verdict in old.cases):
        return False
    return new_selection.suite == old_selection.suite


def decisions(gates: Iterable[Report]) -> list[Report]:
    """Join the gates into decisions, and return those that still matter, newest first.

    They are those on each machine's latest code, and any blocked one that no whole decision has followed.
    """
    joined = [_join(parts) for parts in _parts_by_decision(gates)]
    shown: list[Report] = []
    for decision in sorted(joined, key=lambda decision: (decision.created, decision.machine), reverse=True):
        newer = [other for other in shown if _same_machine_and_suite(other, decision)]
        is_latest = not newer or (newer[0].commit, newer[0].uncommitted) == (decision.commit, decision.uncommitted)
        if is_latest or (decision.exit_code and all(other.gaps for other in newer)):
            shown.append(decision)
    return shown


def _parts_by_decision(gates: Iterable[Report]) -> list[list[Report]]:
    """A machine that covers the suite decides alone. The others' shards are pooled across machines."""
    by_machine: dict[tuple[_DecisionKey, str], list[Report]] = {}
    for gate in gates:
        by_machine.setdefault((_DecisionKey.of(gate), gate.machine), []).append(gate)
    whole = []
    pooled: dict[_DecisionKey, list[Report]] = {}
    for (key, _), parts in by_machine.items():
        if _join(parts).gaps:
            pooled.setdefault(key, []).extend(parts)
        else:
            whole.append(parts)
    return [*whole, *pooled.values()]


def _same_machine_and_suite(one: Report, other: Report) -> bool:
    return one.machine == other.machine and one.selections[0].suite == other.selections[0].suite


def _join(parts: Sequence[Report]) -> Report:
    """Join the parts of one decision. Of two verdicts for one case, the graver stands, and else the newer."""
    parts = sorted(parts, key=lambda part: (part.created, part.machine))
    decision = replace(
        parts[-1],
        baseline=_join_baselines([part.baseline for part in parts if part.baseline]),
        machine=", ".join(sorted({part.machine for part in parts})),
        required=tuple(sorted({device for part in parts for device in part.required})),
        problems=tuple(dict.fromkeys(problem for part in parts for problem in part.problems)),
        selections=distinct(selection for part in parts for selection in part.selections),
    )

    def gravest_exit_code(verdict: Verdict) -> int:
        return min((code for code, _ in decision.objections_to(verdict)), default=max(Exit))

    verdicts: dict[str, Verdict] = {}
    for part in parts:
        for verdict in part.cases:
            verdicts[verdict.id] = min(verdict, verdicts.get(verdict.id, verdict), key=gravest_exit_code)
    return replace(decision, cases=tuple(verdicts.values()))


def _join_baselines(baselines: Sequence[Baseline]) -> Baseline | None:
    if not baselines:
        return None
    return replace(
        baselines[-1],
        strict=any(baseline.strict for baseline in baselines),
        unusable=next((baseline.unusable for baseline in baselines if baseline.unusable), None),
        notes=tuple(dict.fromkeys(note for baseline in baselines for note in baseline.notes)),
        origins={name: origin for baseline in baselines for name, origin in baseline.origins.items()},
        runtimes={name: version for baseline in baselines for name, version in baseline.runtimes.items()},
        own_cases=tuple(dict.fromkeys(case_id for baseline in baselines for case_id in baseline.own_cases)),
    )
