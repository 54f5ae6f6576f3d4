"""This module reads asv's results files safely, and derives our rows in them from the record.

A file holds a row for each benchmark, and a row an entry for each combination of its parameters. The rows of a user's
own benchmarks are asv's alone, as is a row's start, duration and profile. asv offers no calls for editing results, so
this module, and no other, reaches into the private tables of its `Results`.
"""

import functools
import itertools
import json
import math
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from asv.machine import Machine
from asv.results import Results
from asv.util import UserError

from spectrobench.report.privacy import PathHider
from spectrobench.results import WORKING_TREE
from spectrobench.results.measurements import YARDSTICK
from spectrobench.results.verdict import AsvResults, AsvTiming
from spectrobench.store.json_report import CaseSummary
from spectrobench.timing import definitions
from spectrobench.timing.definitions import TIMED_PASSES, TRACKS, AnyCase, ParameterValues

MACHINE_FILE = "machine.json"

_load_as_asv_does = Results.load  # taken before the plugin replaces it
_ENTRY_TABLES = ("_results", "_stats", "_samples")
_ROW_TABLES = ("_benchmark_version", "_profiles", "_started_at", "_duration")
_ERROR_TRACKS = {last for last, track in TRACKS.items() if track.is_error}

Entry = tuple[Any, Any, Any]  # its value, statistics and samples
_FAILED: Entry = (None, None, None)
_SKIPPED: Entry = (math.nan, None, None)


def read(path: Path | str, machine_name: str | None = None) -> Results:
    """Read a results file. Raise ValueError, with the cause, for one that asv could not publish."""
    try:
        results = _load_as_asv_does(str(path), machine_name)
        _require_sound(results)
    except (UserError, ValueError, TypeError, KeyError, IndexError, AttributeError, RecursionError) as error:
        raise ValueError("written by a newer asv" if "newer" in str(error) else "damaged") from None
    return results


def _require_sound(results: Results) -> None:
    """Raise TypeError or ValueError for damage that asv loads without a word. Labels must be hashable."""
    hash((*results.params.values(), *results.env_vars.values()))
    if not isinstance(results.commit_hash, str) or not isinstance(results.date, int | float):
        raise TypeError("no commit or date")
    for name, values in results._results.items():
        axes = _axes(results, name)
        hash(tuple(map(tuple, axes)))
        if values and (len(values) != math.prod(map(len, axes)) or {list, dict} & set(map(type, values))):
            raise ValueError("a row does not fit its parameters")


def read_machine(path: Path) -> dict[str, Any]:
    """Read asv's description of a machine. Raise ValueError for one that asv could not use."""
    try:
        machine = json.loads(path.read_text(encoding="utf-8"))
    except (ValueError, RecursionError):
        raise ValueError("damaged") from None
    if not isinstance(machine, dict) or machine.get("version") != Machine.api_version:
        raise ValueError("damaged, or in a format that this asv does not read")
    name = machine.get("machine")
    if not isinstance(name, str) or not name.strip() or any(isinstance(each, list | dict) for each in machine.values()):
        raise ValueError("damaged")
    return machine


def empty_like(results: Results, commit: str | None = None) -> Results:
    """Return empty results of the same machine and environment, and unless another is given, the same commit."""
    return Results(
        params=results.params,
        requirements=results._requirements,
        commit_hash=commit or results.commit_hash,
        date=int(time.time() * 1000) if commit == WORKING_TREE else results.date,
        python=results._python,
        env_name=results.env_name,
        env_vars=results.env_vars,
    )


def relative_path(results: Results) -> Path:
    """Return where asv saves these results, inside the results folder."""
    return Path(results._filename)


def save_as(results: Results, folder: Path, relative: Path) -> None:
    results._filename = str(relative)
    results.save(str(folder))


def hide_paths(results: Results, hider: PathHider) -> None:
    """Take absolute paths out of the labels that asv publishes, such as the values of `matrix.env`."""
    results._params = hider.within(results._params)
    results._env_vars = hider.within(results._env_vars)
    hidden = functools.cache(hider.within)  # many rows share an axis
    for name in results._results:
        results._benchmark_params[name] = [list(hidden(tuple(axis))) for axis in _axes(results, name)]


def derive_rows(results: Results, cases: Iterable[CaseSummary]) -> None:
    """Make our rows say what the record's cases say, and nothing else. The user's own rows are left alone."""
    rows: dict[str, tuple[str, dict[ParameterValues, Entry]]] = {}  # each with its version
    for prefix, group in _groups(cases):
        # Two suites may share a case, and a failure in either withdraws its timings.
        failed = {values: _FAILED for values, case in group if case.wrong}
        for last in dict.fromkeys(last for _, case in group for last in case.asv or ()):
            version, comparable = _version_and_cases(last, group)
            entries = _entries_from_record(last, comparable)
            if last not in _ERROR_TRACKS:
                entries |= failed
            rows[f"{prefix}.{last}"] = version, entries
    for name, (version, entries) in rows.items():
        _replace_row(results, name, version, entries)
    for name in results._results.keys() - rows.keys():
        if _is_ours(results, name) and _count_figures(results, name):
            results.remove_result(name)


def has_timings(results: Results) -> bool:
    return count_timings(results, results.get_all_result_keys()) > 0


def count_timings(results: Results, names: Iterable[str]) -> int:
    """Count the figures that need a verdict, in those of the named rows that are ours."""
    count = 0
    for name in names:
        if _is_ours(results, name) and definitions.last_part(name) not in _ERROR_TRACKS:
            count += _count_figures(results, name)
    return count


_Group = list[tuple[ParameterValues, CaseSummary]]


def _groups(cases: Iterable[CaseSummary]) -> list[tuple[str, _Group]]:
    """Group the cases that can share rows. A row holds one version, so the newest group comes last, and prevails."""
    groups: dict[tuple[str, str, int], _Group] = {}
    for case in cases:
        values = definitions.parameter_values(case)
        groups.setdefault((definitions.name_prefix(case), case.version_hash, len(values)), []).append((values, case))
    named = [(prefix, group) for (prefix, _, _), group in groups.items()]
    return sorted(named, key=lambda each: max(case.created or "" for _, case in each[1]))


def _version_and_cases(last: str, group: _Group) -> tuple[str, _Group]:
    """Return a row's version, and the cases that belong in it. A row of ratios holds those to one yardstick only."""
    version_hash = group[0][1].version_hash
    pass_name = TRACKS[last].relative_pass if last in TRACKS else None
    if not pass_name:
        return version_hash, group
    timings = [(case.timings or {}).get(pass_name) for _, case in group]
    yardsticks = [timing.yardstick if timing else None for timing in timings]
    newest = max(filter(None, yardsticks), default=YARDSTICK)
    comparable = [member for member, yardstick in zip(group, yardsticks) if yardstick in (None, newest)]
    return definitions.relative_version(version_hash, newest), comparable


def _entries_from_record(last: str, group: _Group) -> dict[ParameterValues, Entry]:
    """Where two suites have a figure for one case, the newer stands."""
    entries = {values: _SKIPPED for values, _ in group}
    for values, case in sorted(group, key=lambda member: member[1].created or ""):
        stored = case.asv or {}
        result = stored.get(last)
        if isinstance(result, AsvTiming):
            entries[values] = _timing_as_entry(result)
        elif result is not None or (last in stored and case.wrong):
            entries[values] = (result, None, None)
    return entries


def _timing_as_entry(timing: AsvTiming) -> Entry:
    statistics = {
        "ci_99_a": -math.inf if timing.low is None else timing.low,
        "ci_99_b": math.inf if timing.high is None else timing.high,
        "q_25": timing.q25,
        "q_75": timing.q75,
        "number": timing.calls_per_sample,
        "repeat": timing.count,
    }
    return timing.median, statistics, list(timing.samples) if timing.samples else None


def _entry_as_result(entry: Entry) -> AsvTiming | float | None:
    value, statistics, samples = entry
    if not isinstance(value, int | float) or not math.isfinite(value):
        return None
    if not statistics:
        return value
    try:
        low = float(statistics["ci_99_a"])
        high = float(statistics["ci_99_b"])
        return AsvTiming(
            median=value,
            low=low if math.isfinite(low) else None,
            high=high if math.isfinite(high) else None,
            q25=float(statistics["q_25"]),
            q75=float(statistics["q_75"]),
            calls_per_sample=int(statistics["number"]),
            count=int(statistics["repeat"]),
            samples=tuple(map(float, samples)) if samples else None,
        )
    except (KeyError, TypeError, ValueError):  # the statistics are damaged, but the value stands
        return value


class ResultsByCase:
    """This looks up what asv's results hold for a case, in the form in which the record keeps it."""

    def __init__(self, results: Results | None) -> None:
        self._results = results

    def __call__(self, case: AnyCase, counts: bool) -> AsvResults:
        """Of a case that does not count, only the errors are taken. What asv skipped is left out."""
        values = definitions.parameter_values(case)
        versions = {definitions.relative_version(case.version_hash, each) for each in range(1, YARDSTICK + 1)}
        versions.add(case.version_hash)
        found: AsvResults = {}
        for last, version, entries in self._rows.get(definitions.name_prefix(case), ()):
            entry = entries.get(values, _SKIPPED)
            result = _entry_as_result(entry)
            was_skipped = result is None and entry[0] is not None
            if version in versions and not was_skipped:
                found[last] = result if counts or last in _ERROR_TRACKS else None
        return found

    @functools.cached_property
    def _rows(self) -> dict[str, list[tuple[str, str, dict[ParameterValues, Entry]]]]:
        """For each prefix, these are our rows: the last part of the name, the version and the entries."""
        rows: dict[str, list[tuple[str, str, dict[ParameterValues, Entry]]]] = {}
        if self._results is None:
            return rows
        for name in self._results.get_all_result_keys():
            if _is_ours(self._results, name):
                prefix, _, last = name.rpartition(".")
                version = self._results.benchmark_version[name]
                rows.setdefault(prefix, []).append((last, version, _entries(self._results, name)))
        return rows


def join(parts: Sequence[Results]) -> Results:
    """Join results of one machine, commit and environment, in any order. Our rows are to be derived afterwards."""
    joined = empty_like(max(parts, key=lambda part: (part.date, repr(part.params))))
    for name in sorted({name for part in parts for name in part.get_all_result_keys()}):
        holders = [part for part in parts if name in part.get_all_result_keys()]
        holders.sort(key=lambda part: (part.started_at.get(name) or 0, repr(part.duration.get(name))), reverse=True)
        newest = holders[0]
        for table in _ROW_TABLES:
            getattr(joined, table)[name] = getattr(newest, table).get(name)
        entries: dict[ParameterValues, Entry] = {}
        for part in holders:
            if _version_and_rank(part, name) == _version_and_rank(newest, name):
                for values, entry in _entries(part, name).items():
                    entries[values] = max(entries.get(values, entry), entry, key=_worth)
        _set_entries(joined, name, _axes(newest, name), entries)
    return joined


def _worth(entry: Entry) -> tuple[bool, bool]:
    """A value is worth more than a failure, and a failure more than an entry that was skipped."""
    value = entry[0]
    is_nan = isinstance(value, float) and math.isnan(value)
    return not is_nan, value is not None


def _is_ours(results: Results, name: str) -> bool:
    """A user's own benchmark may be named like ours, but asv gives it a longer version."""
    last = definitions.last_part(name)
    has_our_version = re.fullmatch("[0-9a-f]{16}", str(results.benchmark_version.get(name)))
    return bool(has_our_version) and (last in TIMED_PASSES or last in TRACKS)


def _count_figures(results: Results, name: str) -> int:
    """Count the entries of a row that neither failed, which is None, nor were skipped, which is NaN."""
    return len([value for value in results._results[name] or () if value is not None and value == value])


def _axes(results: Results, name: str) -> list[list[str]]:
    return results.get_result_params(name) or []


def _version_and_rank(results: Results, name: str) -> tuple[str | None, int]:
    """Rows can share entries only if they agree in their version and their number of parameters."""
    return results.benchmark_version.get(name), len(_axes(results, name))


def _entries(results: Results, name: str) -> dict[ParameterValues, Entry]:
    values, statistics, samples = (getattr(results, table)[name] or itertools.repeat(None) for table in _ENTRY_TABLES)
    return dict(zip(itertools.product(*_axes(results, name)), zip(values, statistics, samples)))


def _replace_row(results: Results, name: str, version: str, entries: dict[ParameterValues, Entry]) -> None:
    """The row keeps the axes that asv gave it. asv takes a combination that is missing for one that failed."""
    rank = len(next(iter(entries)))
    if name in results._results and _version_and_rank(results, name) != (version, rank):
        results.remove_result(name)
    axes = _axes(results, name) if name in results._results else [[] for _ in range(rank)]
    results.benchmark_version[name] = version
    _set_entries(results, name, axes, entries)


def _set_entries(results: Results, name: str, axes: list[list[str]], entries: dict[ParameterValues, Entry]) -> None:
    """Fill a row, and extend its axes by any values that only the entries have."""
    if entries:
        axes = [list(dict.fromkeys([*axis, *more])) for axis, more in zip(axes, zip(*entries))]
    results._benchmark_params[name] = axes
    row = [entries.get(values, _SKIPPED) for values in itertools.product(*axes)]
    results._results[name] = [entry[0] for entry in row]
    for position, table in ((1, results._stats), (2, results._samples)):
        column = [entry[position] for entry in row]
        table[name] = column if any(column) else None
