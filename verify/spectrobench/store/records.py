"""This module keeps the record of the runs on one machine, commit and environment.

The record is the only truth about them: our rows of asv's results file are derived from it. Its verdicts are
published, and never reused in place of verifying.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from filelock import FileLock, Timeout

from spectrobench.results.measurements import Timing
from spectrobench.results.run import Report
from spectrobench.results.selection import distinct
from spectrobench.results.speedup import without_stale_speedups
from spectrobench.results.verdict import AsvResults, Verdict
from spectrobench.store import json_report, migration
from spectrobench.system import console
from spectrobench.system.files import write_atomically

# Both kinds of record are JSON, but asv warns about every *.json among its results that is not its own.
RUN = ".verdicts"
GATE = ".gate"
# These are appended to the name of a file that is set aside.
UNREADABLE = ".unreadable"  # it is damaged, or from a newer release
OUTDATED = ".outdated"  # a failure could not be written into it


def write(path: Path, report: Report) -> None:
    write_atomically(path, json_report.render(report, indent=None))


def name_aside(path: Path, suffix: str) -> Path:
    """Return a name under which a file can be set aside without replacing one that was set aside earlier."""
    candidate = path.with_name(path.name + suffix)
    numbers = itertools.count(2)
    while candidate.exists():
        candidate = path.with_name(f"{path.name}.{next(numbers)}{suffix}")
    return candidate


def add_run(stored: Report | None, run: Report, case_ids: set[str], keep_older_timings: bool = False) -> Report:
    """Return the record with a new run's verdicts in place of the stored ones.

    Cases that the run did not select stay, unless they are no longer among its suite's `case_ids`.
    """
    verdicts: dict[tuple[str | None, str], Verdict] = {}
    selections = run.selections
    if stored:
        selections += stored.selections
        for old in _dated_verdicts(migration.with_suite_path(stored, run.suite, case_ids)):
            if old.case.suite != run.suite or old.id in case_ids:
                verdicts[old.case.suite, old.id] = old
    for new in _dated_verdicts(run):
        old = verdicts.get((new.case.suite, new.id), new)
        if run.uncommitted and new.counts:
            sources = [new]  # the older figures may be those of other code
        elif keep_older_timings:
            sources = [old, new]
        else:
            sources = [new, old]
        verdicts[new.case.suite, new.id] = _with_figures(new, sources)
    return replace(run, cases=without_stale_speedups(verdicts.values()), selections=distinct(selections))


def join(reports: Sequence[Report]) -> Report:
    """Join records of one machine, commit and environment. Their order does not matter, and a failure always stands."""
    by_case: dict[tuple[str, str], list[Verdict]] = {}
    for report in reports:
        for verdict in _dated_verdicts(report):
            by_case.setdefault((verdict.case.suite or "", verdict.id), []).append(verdict)
    joined = []
    for key in sorted(by_case):
        ranked = sorted(by_case[key], key=_precedence, reverse=True)
        joined.append(_with_figures(ranked[0], ranked))
    newest = max(reports, key=lambda report: (report.created, repr(replace(report, cases=(), selections=()))))
    selections = distinct(selection for report in reports for selection in report.selections)
    return replace(newest, cases=without_stale_speedups(joined), selections=selections)


def _dated_verdicts(report: Report) -> Iterator[Verdict]:
    """Give each verdict its report's date, unless it has one from an earlier run."""
    for verdict in report.cases:
        yield replace(verdict, run=replace(verdict.run, created=verdict.run.created or report.created))


def _precedence(verdict: Verdict) -> tuple[bool, bool, bool, str, str]:
    """A failure ranks highest, then a known issue that withholds the timing, then a pass, and last the newer."""
    withholds_timing = verdict.faulty and not verdict.counts
    return verdict.wrong, withholds_timing, verdict.counts, verdict.run.created or "", repr(verdict)


def _with_figures(verdict: Verdict, sources: Sequence[Verdict]) -> Verdict:
    """Take each figure from the first source that has it. A verdict that does not count gets no timing from any."""
    same_version = [source for source in sources if source.case.version_hash == verdict.case.version_hash]
    # A benchmark that has run stays listed without its figure, so that asv shows the case as failed there.
    asv: AsvResults = dict.fromkeys(sorted({name for source in same_version for name in source.asv or {}}))
    timings: dict[str, Timing | None] = {}
    measures: dict[str, dict[str, float]] = {}
    for source in reversed(same_version):
        if (source.counts, source.is_timed) != (verdict.counts, verdict.is_timed):
            continue
        if source.run.runtimes != verdict.run.runtimes:  # its figures would stand under another version's name
            continue
        asv |= {name: result for name, result in (source.asv or {}).items() if result is not None}
        for pass_name, timing in (source.speed.timings or {}).items():
            if timing:
                timings[pass_name] = _updated_timing(timings.get(pass_name), timing)
        for pass_name, figures in (source.speed.measures or {}).items():
            measures[pass_name] = measures.get(pass_name, {}) | figures
    verdict = replace(verdict, asv=asv)
    if not verdict.counts:
        return verdict
    return verdict.with_speed(timings=timings or None, measures=measures or None)


def _updated_timing(older: Timing | None, newer: Timing) -> Timing:
    """A run that measured only the wall time leaves the older ratios in place."""
    if older and newer.relative is None:
        return older.with_wall_time_of(newer)
    return newer


def create_results_folder(results: Path) -> None:
    """Create the folder. A new `.asv` around it ignores itself, so that a run leaves `git status` as it was."""
    new = [folder for folder in results.parents if folder.name == ".asv" and not folder.exists()]
    results.mkdir(parents=True, exist_ok=True)
    for folder in new:
        (folder / ".gitignore").write_text("*\n")


@contextlib.contextmanager
def machine_lock(results: Path, machine: str) -> Iterator[None]:
    """Wait for any other run as this machine. Two at once would disturb each other's timings, and share a record."""
    create_results_folder(results)
    lock = FileLock(results / f".{machine}.lock")
    try:
        held = lock.acquire(timeout=0)
    except Timeout:
        console.tell(f"waiting for another run as {machine} in this folder")
        held = lock.acquire()
    with held:
        yield
