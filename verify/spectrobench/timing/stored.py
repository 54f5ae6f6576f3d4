"""Edits to asv's stored results, which it offers no call for."""

import copy
import itertools
import math
from collections.abc import Iterator, Mapping
from typing import Any

from asv.results import Results

from spectrobench.timing.grid import Entry, cell_key
from spectrobench.verdict import Verdict

_COLUMNS = ("_results", "_stats", "_samples")


def _cells(results: Results, entry: Entry) -> Iterator[tuple[str, int]]:
    """Case ids and their positions. The stored row may be older than the suite, with other parameters."""
    if results._results.get(entry.name):
        stored = itertools.product(*results.get_result_params(entry.name))
        positions = {key: position for position, key in enumerate(stored)}
        yield from ((c.id, positions[cell_key(c)]) for c in entry.cases if cell_key(c) in positions)


def _put(results: Results, name: str, position: int, values: tuple[Any, ...]) -> None:
    for column, value in zip(_COLUMNS, values):
        table = getattr(results, column)
        if value is not None and table.get(name) is None:
            table[name] = [None] * len(results._results[name])
        if table.get(name) is not None:
            table[name][position] = value


def withdraw(results: Results, entries: Mapping[str, Entry], verdicts: Mapping[str, Verdict]) -> None:
    """Remove every timing of a case that does not count: earlier rounds, unselected passes, older runs."""
    for entry in entries.values():
        for case_id, position in _cells(results, entry) if entry.gated else ():
            if (verdict := verdicts.get(case_id)) and not verdict.counts:
                _put(results, entry.name, position, (None if verdict.wrong else math.nan, None, None))


class Snapshot:
    """asv stores the single samples of --quick over real results. This puts the real ones back."""

    def __init__(self, results: Results) -> None:
        self._before = copy.deepcopy(results)

    def restore(self, results: Results, entries: Mapping[str, Entry]) -> None:
        before = self._before
        for name, entry in entries.items():
            if entry.gated and before.benchmark_version.get(name) == results.benchmark_version.get(name):
                now = dict(_cells(results, entry))
                for case_id, position in _cells(before, entry):
                    rows = (getattr(before, column).get(name) for column in _COLUMNS)
                    values = tuple(row[position] if row else None for row in rows)
                    if case_id in now and values[0] is not None and not math.isnan(values[0]):
                        _put(results, name, now[case_id], values)
