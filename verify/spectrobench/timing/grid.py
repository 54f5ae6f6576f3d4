"""Where each case sits among asv's benchmarks and parameters.

dtype and mode go in the name, not the parameters, so that adding either keeps the existing histories.
"""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlencode

from spectrobench.results import CaseInfo
from spectrobench.store.json_report import CaseSummary
from spectrobench.suite.case import BY_REFERENCE, PASSES, Case, digest, join_axes
from spectrobench.suite.modes import unless_plain
from spectrobench.timing import tracks

ROUNDS = 2
REPEAT = (5, 10**6, 0.1)  # in each round: at least 5 calls, and as many as fit in these seconds
# asv's pages treat names as HTML in some places and as text in others. Look-alikes are safe in both.
INERT = str.maketrans("<>&\"'", "＜＞＆＂＇")

Judged = CaseInfo | CaseSummary
Address = tuple[str, tuple[str, ...]]  # what a case's benchmark names start with, and its parameters


@dataclass(frozen=True)
class Entry:
    """One asv benchmark. `cases` are in asv's order of cells."""

    name: str
    cases: tuple[Case, ...]
    axes: dict[str, list[int | str]]
    timed: str | None  # the pass, for a `time_` benchmark
    track: tracks.Track | None

    @property
    def gated(self) -> bool:
        return self.track is None or self.track.gated

    def attributes(self) -> dict[str, Any]:
        case = self.cases[0]
        variant = [case.implementation.name, *_variant(case), self.name.rpartition(".")[2]]
        title = f"{case.benchmark} / {' / '.join(variant)}".translate(INERT)
        evidence = f"; {BY_REFERENCE.format(case.transform.reference)}" if case.transform.reference else ""
        found = {
            "benchmark_name": self.name,
            "pretty_name": title,
            "pretty_source": f"{title}: {case.definition.name} from {case.implementation.factory}{evidence}",
            "param_names": list(self.axes),
            "params": list(self.axes.values()),
            "version": tracks.relative_version(case.version_hash)
            if self.track and self.track.needs_turns
            else case.version_hash,
            "timeout": case.timeout,
        }
        if self.track:
            return found | {"unit": self.track.unit}
        return found | {"rounds": ROUNDS, "repeat": REPEAT, "number": 1, "warmup_time": 0.02}


def layout(cases: Sequence[Case]) -> dict[str, Entry]:
    groups: dict[str, list[Case]] = {}
    for case in cases:
        groups.setdefault(_prefix(case, case.implementation.name), []).append(case)
    entries = []
    for prefix, group in groups.items():
        points = [_point(case) for case in group]
        axes = {name: list(dict.fromkeys(point[name] for point in points)) for name in points[0]}
        by_point = {tuple(point.values()): case for point, case in zip(points, group)}
        cells = tuple(by_point[point] for point in itertools.product(*axes.values()))
        entries += [Entry(f"{prefix}.time_{name}", cells, axes, name, None) for name in PASSES]
        on_gpu = any(case.device != "cpu" for case in group)
        entries += [
            Entry(f"{prefix}.{tracks.PREFIX}{name}", cells, axes, None, track)
            for name, track in tracks.TRACKS.items()
            if on_gpu or not track.needs_gpu
        ]
    return {entry.name: entry for entry in entries}


def address(case: Judged) -> Address:
    return _prefix(case, case.implementation), cell_key(case)


def cell_key(case: Case | Judged) -> tuple[str, ...]:
    """The case's parameters as asv stores them."""
    return tuple(map(repr, _point(case).values()))


def graph_link(case: Case, view: dict[str, str]) -> str:
    selection = view | {f"p-{name}": repr(value) for name, value in _point(case).items()}
    prefix = _prefix(case, case.implementation.name)
    return f"index.html#{prefix}.time_{case.passes[-1]}?{urlencode(selection, quote_via=quote)}"


def _point(case: Case | Judged) -> dict[str, int | str]:
    """asv's parameters are a full product, so axes that go together are one of them."""
    axes = dict(case.axes)
    if case.together:
        axes = {"params": join_axes({name: axes.pop(name) for name in case.together})} | axes
    first = {name: axes[name] for name in ("n_fft", "params") if name in axes}
    labels = first | {"device": case.device} | axes
    return {name: int(label) if label.isdigit() else label for name, label in labels.items()}


def _variant(case: Case | Judged) -> list[str]:
    dtype = [] if case.dtype == "float32" else [case.dtype]
    return dtype + unless_plain(case.mode.name if isinstance(case, Case) else case.mode)


def _prefix(case: Case | Judged, implementation: str) -> str:
    return ".".join([slug(case.benchmark), slug(implementation), *_variant(case)])


def slug(name: str) -> str:
    """asv splits names at `.` and `-`, and makes file names and links of them."""
    plain = re.sub(r"\W", "_", name, flags=re.ASCII)
    return name if plain == name else f"{plain}_{digest(name)[:6]}"
