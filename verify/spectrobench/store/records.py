"""Verdicts kept for the record, beside asv's results. They are published, and never reused as verdicts."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from spectrobench.results.measurements import Timing
from spectrobench.results.run import Report
from spectrobench.results.selection import distinct
from spectrobench.results.speedup import without_stale_speedups
from spectrobench.results.verdict import Verdict
from spectrobench.store import json_report
from spectrobench.system import console
from spectrobench.system.files import write_atomically

# JSON inside, but asv warns about every foreign *.json among its results.
RUN, GATE = ".verdicts", ".gate"
OUTDATED = ".outdated"  # appended to a record that a failure could not be written into


def write(path: Path, report: Report) -> None:
    write_atomically(path, json_report.render(report, indent=None))


def store_run(path: Path, report: Report, suite_ids: set[str], keep_older_timings: bool = False) -> None:
    """Cases that this run did not select stay, as their timings do in asv's file, unless their suite lost them."""
    stored = replace(report, cases=(), selections=())
    try:
        stored = json_report.read(path)
    except FileNotFoundError:
        pass
    except ValueError:  # damaged, or from a newer release: set aside, not overwritten
        path.replace(path.with_suffix(".unreadable"))
    cases = {}
    for verdict in _dated(stored).cases:
        # A record without selections knows a suite only by its file's name.
        if (
            not stored.selections
            and Path(verdict.case.suite or "").stem == Path(report.suite).stem
            and verdict.id in suite_ids
        ):
            verdict = replace(verdict, case=replace(verdict.case, suite=report.suite))
        if verdict.case.suite != report.suite or verdict.id in suite_ids:
            cases[verdict.case.suite, verdict.id] = verdict
    for new in _dated(report).cases:
        old = cases.get((new.case.suite, new.id), new)
        cases[new.case.suite, new.id] = _with_timings(new, [old, new] if keep_older_timings else [new, old])
    selections = distinct(stored.selections + report.selections)
    write(path, replace(report, cases=without_stale_speedups(cases.values()), selections=selections))


def join(reports: Sequence[Report]) -> Report:
    """Records of one machine, commit and environment. Their order does not matter, and a failure always wins."""
    rivals: dict[tuple[str, str], list[Verdict]] = {}
    for report in reports:
        for verdict in _dated(report).cases:
            rivals.setdefault((verdict.case.suite or "", verdict.id), []).append(verdict)
    ranked = (sorted(rivals[key], key=_weight, reverse=True) for key in sorted(rivals))
    return replace(
        max(reports, key=lambda report: (report.created, repr(replace(report, cases=(), selections=())))),
        cases=without_stale_speedups(_with_timings(verdicts[0], verdicts) for verdicts in ranked),
        selections=distinct(each for report in reports for each in report.selections),
    )


def _dated(report: Report) -> Report:
    return replace(
        report,
        cases=tuple(
            replace(verdict, run=replace(verdict.run, created=verdict.run.created or report.created))
            for verdict in report.cases
        ),
    )


def _weight(verdict: Verdict) -> tuple[bool, bool, bool, str, str]:
    return (
        verdict.wrong,
        verdict.faulty and not verdict.counts,
        verdict.counts,
        verdict.run.created or "",
        repr(verdict),
    )


def _with_timings(verdict: Verdict, sources: Sequence[Verdict]) -> Verdict:
    """Each figure comes from the first of `sources` that has it."""
    if not verdict.counts:
        return verdict
    timings: dict[str, Timing | None] = {}
    measures: dict[str, dict[str, float]] = {}
    for source in reversed(
        [each for each in sources if each.counts and each.case.version_hash == verdict.case.version_hash]
    ):
        timings |= {
            name: _over(timings.get(name), timing) for name, timing in (source.speed.timings or {}).items() if timing
        }
        measures |= {name: measures.get(name, {}) | some for name, some in (source.speed.measures or {}).items()}
    return verdict.with_speed(timings=timings or None, measures=measures or None)


def _over(older: Timing | None, newer: Timing) -> Timing:
    """A run of the `time_` benchmarks alone leaves the ratios, as it does in asv's file."""
    return older.with_wall_time_of(newer) if older and newer.relative is None else newer


def create_results_folder(results: Path) -> None:
    """A new `.asv` ignores itself, so that a run leaves `git status` as it was."""
    new = [folder for folder in results.parents if folder.name == ".asv" and not folder.exists()]
    results.mkdir(parents=True, exist_ok=True)
    for folder in new:
        (folder / ".gitignore").write_text("*\n")


@contextlib.contextmanager
def take_turn(results: Path, machine: str) -> Iterator[None]:
    """Runs on one machine would disturb each other's timings, and share a results file."""
    create_results_folder(results)
    lock = FileLock(results / f".{machine}.lock")
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        console.tell(f"waiting for another run as {machine} in this folder")
        held = lock.acquire()
    with held:
        yield
