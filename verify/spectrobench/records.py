"""Verdicts kept for the record, beside asv's results. They are published, and never reused as verdicts."""

from dataclasses import replace
from pathlib import Path

from spectrobench.files import write_atomically
from spectrobench.report import json_report
from spectrobench.run_report import Report
from spectrobench.verdict import Verdict
from spectrobench.workspace import create_results_folder

# JSON inside, but asv warns about every foreign *.json among its results.
RUN, GATE = ".verdicts", ".gate"


def store_run(path: Path, report: Report, suite_ids: set[str], keep_older_timings: bool) -> None:
    """Cases that this run did not select stay, as their timings do in asv's file, unless their suite lost them."""
    try:
        stored = json_report.read(path).cases
        older = {case.id: case for case in stored if case.suite != report.suite or case.id in suite_ids}
    except FileNotFoundError:
        older = {}
    except ValueError:  # damaged, or from a newer release: set aside, not overwritten
        path.replace(path.with_suffix(".unreadable"))
        older = {}
    merged = {case.id: _merge(older.get(case.id), case, keep_older_timings) for case in report.cases}
    write_atomically(path, json_report.render(replace(report, cases=tuple((older | merged).values())), indent=None))


def _merge(old: Verdict | None, new: Verdict, keep_older_timings: bool) -> Verdict:
    if not (old and new.counts and old.meaning == new.meaning):
        return new
    first, second = (new, old) if keep_older_timings else (old, new)
    timings = {name: t for each in (first, second) for name, t in (each.timings or {}).items() if t}
    a, b = first.measures or {}, second.measures or {}
    measures = {name: a.get(name, {}) | b.get(name, {}) for name in a | b}
    return replace(new, timings=dict(timings) or None, measures=measures or None)


def store_gate(results: Path, report: Report, shard: tuple[int, int]) -> None:
    create_results_folder(results)
    write_atomically(results / report.machine / f"{shard[0]}-of-{shard[1]}{GATE}", json_report.render(report))
