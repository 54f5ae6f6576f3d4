"""Stored gates, and the decisions that they add up to. A part never replaces more than itself."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock

from spectrobench.errors import Exit
from spectrobench.results.run import Report, versions
from spectrobench.results.selection import Selection, distinct
from spectrobench.results.verdict import Verdict
from spectrobench.store import json_report
from spectrobench.store.records import GATE, create_results_folder
from spectrobench.suite.case import digest
from spectrobench.system.files import write_atomically


@dataclass(frozen=True)
class Record:
    report: Report
    text: str

    @property
    def selection(self) -> Selection:
        return self.report.selections[0]


def read(path: Path) -> Record:
    """Where a record does not hold its selection, the file's name still gives the shard."""
    report = json_report.read(path)
    if not report.selections:
        named = re.match(r"(\d+)-of-(\d+)", path.name)
        shard = (int(named[1]), int(named[2])) if named else (1, 1)
        report = replace(report, selections=(Selection(report.suite, shard=shard, created=report.created),))
    return Record(report, path.read_text(encoding="utf-8"))


def store(results: Path, report: Report) -> None:
    _update(results, report.machine, [Record(report, json_report.render(report))], latest=report)


def add(results: Path, machine: str, records: Iterable[Record]) -> None:
    _update(results, machine, records, latest=None)


def _update(results: Path, machine: str, new: Iterable[Record], latest: Report | None) -> None:
    """The newest record of a shard is `I-of-N.gate`, and older ones have a digest in their names."""
    create_results_folder(results)
    with FileLock(results / ".gates.lock"):
        stored, unreadable = {}, set()
        for path in (results / machine).glob(f"*{GATE}"):
            try:
                stored[path] = read(path)
            except ValueError:
                unreadable.add(path)
        outdated = [path for path, record in stored.items() if latest and _supersedes(latest, record.report)]
        kept = {each.text: each for each in [*(stored[path] for path in stored if path not in outdated), *new]}
        wanted: dict[Path, Record] = {}
        for record in sorted(kept.values(), key=lambda each: (each.report.created, each.text), reverse=True):
            path = results / machine / "{}-of-{}{}".format(*record.selection.shard, GATE)
            taken = path in wanted or path in unreadable
            wanted[path.with_suffix(f".{digest(record.text)}{GATE}") if taken else path] = record
        for path in outdated if latest and latest.exit_code else ():  # so that a failed write leaves no PASS
            path.unlink()
        for path, record in reversed(wanted.items()):
            write_atomically(path, record.text)
        for path in stored.keys() - wanted.keys():
            path.unlink(missing_ok=True)


def _supersedes(new: Report, old: Report) -> bool:
    ours, theirs = new.selections[0], old.selections[0]
    if new.gaps:
        return _question(new) == _question(old) and (ours.digest, ours.left_out) == (theirs.digest, theirs.left_out)
    same_commit = (new.commit, False, False) == (old.commit, new.uncommitted, old.uncommitted)
    answers_another = same_commit and _question(new) != _question(old) and any(case.comparison for case in old.cases)
    return not theirs.digest or (ours.suite == theirs.suite and not answers_another)


def _question(report: Report) -> tuple[object, ...]:
    """Equal for the parts of one decision."""
    base = report.baseline
    against = base and (base.commit or base.label, versions(base.environment), base.threshold)
    return report.selections[0].suite, report.commit, report.uncommitted, versions(report.environment), against


def decisions(reports: Iterable[Report]) -> list[Report]:
    """Newest first: those on each machine's latest code, and blocked ones that no whole decision has followed."""
    by_machine: dict[tuple[object, ...], list[Report]] = {}
    for report in reports:
        by_machine.setdefault((_question(report), report.machine), []).append(report)
    pooled: dict[tuple[object, ...], list[Report]] = {}
    for (question, machine), parts in by_machine.items():  # shards may have run on several machines
        pooled.setdefault((question, None if _join(parts).gaps else machine), []).extend(parts)
    shown: list[Report] = []
    for decision in sorted(map(_join, pooled.values()), key=lambda each: (each.created, each.machine), reverse=True):
        newer = [each for each in shown if _series(each) == _series(decision)]
        is_latest = not newer or (newer[0].commit, newer[0].uncommitted) == (decision.commit, decision.uncommitted)
        if is_latest or (decision.exit_code and all(each.gaps for each in newer)):
            shown.append(decision)
    return shown


def _series(decision: Report) -> tuple[str, str]:
    return decision.machine, decision.selections[0].suite


def _join(parts: Sequence[Report]) -> Report:
    """Of two results for one case, the graver stands."""
    parts = sorted(parts, key=lambda part: (part.created, part.machine))
    base = parts[-1].baseline
    if base:
        bases = [part.baseline for part in parts if part.baseline]
        base = replace(
            base,
            strict=any(each.strict for each in bases),
            unusable=next(filter(None, (each.unusable for each in bases)), None),
            notes=tuple(dict.fromkeys(note for each in bases for note in each.notes)),
            origins={name: origin for each in bases for name, origin in each.origins.items()},
            own_cases=tuple(dict.fromkeys(case_id for each in bases for case_id in each.own_cases)),
        )
    whole = replace(
        parts[-1],
        baseline=base,
        machine=", ".join(sorted({part.machine for part in parts})),
        required=tuple(sorted({device for part in parts for device in part.required})),
        problems=tuple(dict.fromkeys(problem for part in parts for problem in part.problems)),
        selections=distinct(each for part in parts for each in part.selections),
    )

    def gravity(case: Verdict) -> int:
        return min((code for code, _ in whole.objections_to(case)), default=max(Exit))

    cases: dict[str, Verdict] = {}
    for case in (case for part in parts for case in part.cases):
        cases[case.id] = min(case, cases.get(case.id, case), key=gravity)
    return replace(whole, cases=tuple(cases.values()))
