"""Implementations against each other, from ratios that were measured in turns."""

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from spectrobench.catalog import PASSES, unless_plain
from spectrobench.results.measurements import Interval
from spectrobench.results.verdict import Verdict


@dataclass(frozen=True)
class Standing:
    """One implementation against another, over all sizes of a benchmark."""

    title: str
    implementation: str
    against: str
    pairs: list[tuple[Verdict, Verdict | None]]  # ours and theirs

    def speedups(self, name: str) -> list[Interval | None]:
        return [ours.ratio(name, "speedup") for ours, _ in self.pairs]

    def mean(self, name: str) -> Interval | None:
        """Geometric. So are its ends, which holds even if all sizes err in the same direction."""
        found = list(filter(None, self.speedups(name)))
        return Interval(*map(statistics.geometric_mean, zip(*found))) if found else None

    @property
    def compared(self) -> int:
        """How many of its sizes have a ratio."""
        return sum(map(any, zip(*map(self.speedups, PASSES))))

    @property
    def passes(self) -> list[str]:
        return [name for name in PASSES if self.mean(name)]


def standings(cases: Sequence[Verdict]) -> list[Standing]:
    by_point = {(case.point, case.implementation): case for case in cases}
    found: dict[tuple[str, str, str], list[tuple[Verdict, Verdict | None]]] = {}
    for case in cases:
        if case.against and case.status != "skipped":
            setting = [case.benchmark, case.device, case.dtype, *unless_plain(case.mode), case.variables]
            key = " / ".join(filter(None, setting)), case.implementation, case.against
            found.setdefault(key, []).append((case, by_point.get((case.point, case.against))))
    return [Standing(*key, pairs) for key, pairs in found.items()]


def without_orphans(cases: Iterable[Verdict]) -> tuple[Verdict, ...]:
    """A speed-up holds the other side's timing, and goes once that no longer counts."""
    cases = tuple(cases)
    withdrawn = {(case.point, case.implementation) for case in cases if not case.counts}

    def cleared(case: Verdict) -> Verdict:
        if not case.timings or (case.point, case.against) not in withdrawn:
            return case
        timings = {name: timing and timing.with_interval("speedup", None) for name, timing in case.timings.items()}
        return replace(case, timings=timings)

    return tuple(map(cleared, cases))
