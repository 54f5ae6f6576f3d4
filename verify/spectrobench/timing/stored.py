"""Reading asv's stored results safely, and the edits to them that it offers no call for."""

import itertools
import math
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from asv.results import Results
from asv.util import UserError

from spectrobench.report.privacy import PathHider
from spectrobench.results import WORKING_TREE, Report, Verdict
from spectrobench.timing import grid, tracks

_asv_load = Results.load  # taken before the plugin replaces it
_COLUMNS = ("_results", "_stats", "_samples")
_PER_ROW = ("_profiles", "_started_at", "_duration", "_benchmark_version")
CellValues = tuple[Any, ...]  # a value for each of _COLUMNS
_SKIPPED: CellValues = (math.nan, None, None)


def blank(like: Results, commit: str | None = None) -> Results:
    """Empty results of the same machine and environment."""
    date = int(time.time() * 1000) if commit == WORKING_TREE else like.date
    about = commit or like.commit_hash, date, like._python, like.env_name, like.env_vars
    return Results(like.params, like._requirements, *about)


def read(path: Path | str, machine_name: str | None = None) -> Results:
    """Raises ValueError, with the cause."""
    try:
        results = _asv_load(str(path), machine_name)
        _require_sound(results)
    except (UserError, ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ValueError("written by a newer asv" if "newer" in str(error) else "damaged") from None
    return results


def _require_sound(results: Results) -> None:
    """Raises TypeError or ValueError for what asv loads without a word, and cannot publish."""
    hash((*results.params.values(), *results.env_vars.values()))
    if not isinstance(results.commit_hash, str) or not isinstance(results.date, int | float):
        raise TypeError("no commit or date")
    for name, values in results._results.items():
        params = results._benchmark_params[name] or []
        hash(tuple(map(tuple, params)))
        if values and (len(values) != math.prod(map(len, params)) or {list, dict} & set(map(type, values))):
            raise ValueError("a row does not fit its parameters")


def _keys(results: Results, name: str) -> Iterator[tuple[str, ...]]:
    return itertools.product(*results.get_result_params(name) or ())


def _gated_cells(results: Results, names: Iterable[str]) -> Iterator[tuple[str, int, grid.Address]]:
    """A user's own benchmark may be named like ours, but asv gives it a longer version."""
    for name in filter(tracks.is_gated, names):
        if results._results[name] and re.fullmatch("[0-9a-f]{16}", results.benchmark_version.get(name) or ""):
            prefix = name.rpartition(".")[0]
            yield from ((name, position, (prefix, key)) for position, key in enumerate(_keys(results, name)))


def _get(results: Results, name: str, position: int) -> CellValues:
    rows = (getattr(results, column).get(name) for column in _COLUMNS)
    return tuple(row[position] if row else None for row in rows)


def _put(results: Results, name: str, position: int, values: CellValues) -> None:
    for column, value in zip(_COLUMNS, values):
        table = getattr(results, column)
        if value is not None and table.get(name) is None:
            table[name] = [None] * len(results._results[name])
        if table.get(name) is not None:
            table[name][position] = value


def _is_real(value: Any) -> bool:
    return value is not None and value == value


def withdraw(results: Results, verdicts: Iterable[Verdict]) -> None:
    """Remove every timing of a case that does not count: earlier rounds, unselected passes, older runs."""
    withdrawn = {grid.address(verdict.case): verdict for verdict in verdicts if not verdict.counts}
    for name, position, address in _gated_cells(results, results._results):
        if verdict := withdrawn.get(address):
            _put(results, name, position, (None if verdict.wrong else math.nan, None, None))


def withhold(results: Results, names: Iterable[str], proven: set[tuple[grid.Address, str]]) -> int:
    """Remove the timings whose address and meaning have no verdict. Returns how many cases that concerns."""
    unproven = set()
    proven = proven | {(address, tracks.relative_version(meaning)) for address, meaning in proven}
    for name, position, address in _gated_cells(results, names):
        if (address, results.benchmark_version[name]) not in proven and _is_real(results._results[name][position]):
            _put(results, name, position, _SKIPPED)
            unproven.add(address)
    return len(unproven)


def hide_paths(results: Results, hider: PathHider) -> None:
    """Take absolute paths out of the labels that asv publishes, such as the values of `matrix.env`."""
    for labels in ("_params", "_env_vars", "_benchmark_params"):
        setattr(results, labels, hider.within(getattr(results, labels)))


def restore_cells(results: Results, before: Results, addresses: set[grid.Address]) -> None:
    """asv drops the cells of a row that the running suite lacks. Put back those at these addresses."""
    for name in before._results.keys() & results._results.keys():
        if _kind(before, name) != _kind(results, name):
            continue
        cells = {key: _get(results, name, position) for position, key in enumerate(_keys(results, name))}
        dropped = {
            key: _get(before, name, position)
            for position, key in enumerate(_keys(before, name))
            if key not in cells and (name.rpartition(".")[0], key) in addresses
        }
        if dropped:
            cells |= dropped
            results._benchmark_params[name] = [list(dict.fromkeys(values)) for values in zip(*cells)]
            _set_row(results, name, [cells.get(key, _SKIPPED) for key in _keys(results, name)])


def _set_row(results: Results, name: str, cells: list[CellValues]) -> None:
    for column, values in zip(_COLUMNS, zip(*cells)):
        getattr(results, column)[name] = list(values)


def join(parts: Sequence[tuple[Results, Report | None]]) -> Results:
    """Of one machine, commit and environment, in any order. A cell comes from the part with its newest verdict."""
    joined = blank(max((results for results, _ in parts), key=lambda each: (each.date, repr(each.params))))
    dated = []
    for results, report in parts:
        dates = (
            {grid.address(verdict.case): verdict.run.created or report.created for verdict in report.cases}
            if report
            else {}
        )
        dated.append((results, dates))
    for name in sorted({name for results, _ in parts for name in results._results}):
        rows = [(results, dates) for results, dates in dated if name in results._results]
        rows.sort(key=lambda row: _age(row[0], name), reverse=True)
        newest = rows[0][0]
        _join_row(joined, name, [row for row in rows if _kind(row[0], name) == _kind(newest, name)])
    return joined


def _age(results: Results, name: str) -> tuple[int, str]:
    return results.started_at.get(name) or 0, repr(results.duration.get(name))


def _kind(results: Results, name: str) -> tuple[str | None, int]:
    return results.benchmark_version.get(name), len(results.get_result_params(name) or ())


def _join_row(joined: Results, name: str, rows: list[tuple[Results, dict[grid.Address, str]]]) -> None:
    """`rows` are newest first."""
    for table in _PER_ROW:
        getattr(joined, table)[name] = getattr(rows[0][0], table).get(name)
    axes = zip(*(results.get_result_params(name) or () for results, _ in rows))
    joined._benchmark_params[name] = [list(dict.fromkeys(itertools.chain(*values))) for values in axes]
    offers: dict[tuple[str, ...], list[tuple[Any, ...]]] = {key: [] for key in _keys(joined, name)}
    for results, dates in rows:
        for position, key in enumerate(_keys(results, name)):
            cell, date = _get(results, name, position), dates.get((name.rpartition(".")[0], key), "")
            # A figure beats a failure, whose verdict removes it later if it must, and a failure beats "skipped".
            offers[key].append(((_is_real(cell[0]), cell[0] is None, date), cell))
    cells = [max(each, key=lambda offer: offer[0])[1] if each else _SKIPPED for each in offers.values()]
    _set_row(joined, name, cells)


def restore_real_timings(results: Results, before: Results) -> None:
    """asv stores the single samples of --quick over real results. Put the real ones back."""
    now = {(name, address): position for name, position, address in _gated_cells(results, results._results)}
    for name, position, address in _gated_cells(before, before._results):
        cell = _get(before, name, position)
        if (name, address) in now and _kind(before, name) == _kind(results, name) and _is_real(cell[0]):
            _put(results, name, now[name, address], cell)
