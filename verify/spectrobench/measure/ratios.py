"""`relative` and `speedup`: the implementations of a point take turns with the yardstick, and with each other."""

import contextlib
import math
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from spectrobench.errors import SpectrobenchError
from spectrobench.measure.intervals import interval
from spectrobench.measure.turns import Running, Side, opened
from spectrobench.results import RATIOS, Interval, Timing
from spectrobench.results.measurements import YARDSTICK
from spectrobench.results.sampling_tasks import TakeTurn, Turn
from spectrobench.suite.case import PASSES, Case
from spectrobench.system.console import Progress
from spectrobench.verification.client import WorkerError
from spectrobench.verification.verifier import Verifier

LEAST_PROCESSES, MOST_PROCESSES = 4, 40
QUICK_PROCESSES = 2  # with a budget of 0, as under `asv run --quick`
# For a pass in each process. Neighbouring calls differ by 5% to 8% on a shared host, and processes by up to 3%.
LEAST_TURNS, MOST_TURNS, PASS_SECONDS = 3, 6, 0.5
NARROW = 0.02  # a margin at which a ratio gets no more processes
# Without a budget, turns take this many times as long as their first rounds, and at least this many seconds.
STRETCH, LEAST_BUDGET = 1.15, 10.0
NEAREST = 3  # sizes on each side, from which an interval borrows
AT_ONCE = 3  # implementations beside the first


@dataclass(eq=False)
class TimedCase(Side):
    """Each list has one value for each process. Those of ratios are by pass and kind."""

    log_ratios: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))
    busy: dict[str, list[float]] = field(default_factory=lambda: defaultdict(list))
    alike: "list[TimedCase]" = field(default_factory=list, repr=False)  # the same implementation at the nearest sizes

    def interval(self, name: str, kind: str) -> Interval | None:
        return interval(self.log_ratios[name, kind], [each.log_ratios[name, kind] for each in self.alike])

    def margin(self, name: str) -> float:
        if len(self.log_ratios[name, "relative"]) < LEAST_PROCESSES:
            return math.inf
        return max(found.margin for kind in RATIOS if (found := self.interval(name, kind)))

    def timings(self) -> dict[str, Timing]:
        found = {}
        for name, samples in self.samples.items():
            busy = self.busy[name]
            found[name] = replace(
                Timing.of(samples), processes=len(busy), yardstick=YARDSTICK, busy=statistics.fmean(busy)
            )
            for kind in RATIOS:
                found[name] = found[name].with_interval(kind, self.interval(name, kind))
        return found


@dataclass
class TimingGroup:
    """The implementations of one point whose processes live at the same time."""

    first: TimedCase | None
    others: list[TimedCase]
    rounds: int = 0

    @property
    def entrants(self) -> list[TimedCase]:
        return [each for each in (self.first, *self.others) if each and each.verified.verdict.counts]

    def margins(self, passes: Sequence[str]) -> dict[str, float]:
        """Of the passes that want more processes."""
        widest = {
            name: max((each.margin(name) for each in self.entrants if name in each.case.passes), default=0)
            for name in passes
        }
        return {name: margin for name, margin in widest.items() if margin > NARROW and self.rounds < MOST_PROCESSES}

    def run(self, passes: Sequence[str]) -> None:
        entrants = self.entrants[:: -1 if self.rounds % 2 else 1]
        if entrants[0].case.device == "cpu":
            passes = list(dict.fromkeys(name.removeprefix("forward_") for name in passes))
        with contextlib.suppress(WorkerError), opened(entrants, passes, self.rounds, for_turns=True) as running:
            for name in passes:
                for measured, turns in _alternate(
                    [each for each in running if name in each[0].case.passes], name
                ).items():
                    self._record(measured, turns)
                for entrant in entrants:
                    entrant.read_gpu_state(own_processes=len(entrants))
        self.rounds += 1

    def _record(self, name: str, turns: dict[str, list[Turn]]) -> None:
        for entrant in (each for each in self.entrants if each.case.id in turns):
            own = turns[entrant.case.id]
            entrant.samples.setdefault(name, []).extend(wall for turn in own for wall in turn.wall)
            entrant.busy[name].append(1 - sum(sum(turn.own) for turn in own) / sum(sum(turn.wall) for turn in own))
            entrant.log_ratios[name, "relative"].append(_typical([(turn.own, turn.yardstick) for turn in own]))
            if self.first and entrant is not self.first and (theirs := turns.get(self.first.case.id)):
                entrant.log_ratios[name, "speedup"].append(_typical([(a.own, b.own) for a, b in zip(theirs, own)]))


def _typical(neighbours: list[tuple[list[float], list[float]]]) -> float:
    ratios = sorted(math.log(statistics.median(a) / statistics.median(b)) for a, b in neighbours)
    return statistics.fmean(ratios[1:-1])  # an interruption may have spoiled one


def _alternate(running: Running, name: str) -> dict[str, dict[str, list[Turn]]]:
    """By pass and case."""
    turns: dict[str, dict[str, list[Turn]]] = defaultdict(lambda: defaultdict(list))
    end = time.monotonic() + PASS_SECONDS * len(running)
    for count in range(MOST_TURNS):
        for side, worker in running if count < LEAST_TURNS or time.monotonic() < end else ():
            with side.blamed():
                for measured, turn in worker.call(TakeTurn(name)).items():
                    turns[measured][side.case.id].append(turn)
    return turns


def firsts(cases: Sequence[Case], against: str | None = None) -> dict[str, Case]:
    """By a case's id, the one that it is compared with. `cases` are a whole suite's."""
    chosen: dict[tuple[str, ...], Case] = {}
    for case in cases:
        if against in (None, case.implementation.name):
            chosen.setdefault(case.point, case)
    return {case.id: first for case in cases if (first := chosen.get(case.point, case)) is not case}


def measure(
    verifier: Verifier,
    cases: Sequence[Case],
    first_of: Mapping[str, Case],
    passes: Sequence[str] = PASSES,
    budget: float | None = None,
) -> dict[str, TimedCase]:
    """Of the verified cases that count. Round by round over all points, so that no ratio rests on one minute's mood."""
    entrants = {case.id: TimedCase(verifier, case) for case in cases if verifier.verified[case.id].verdict.counts}
    _introduce(entrants.values())
    heats, budget = _heats(entrants, first_of), _budget(budget)
    start, first_rounds = time.monotonic(), heats * (QUICK_PROCESSES if budget == 0 else LEAST_PROCESSES)
    with Progress("turns", len(first_rounds)) as progress:
        for heat in first_rounds:
            if wanting := heat.margins(passes):
                heat.run(list(wanting))
            progress.step(heat.others[0].case.id)
    if budget is None:
        budget = max(LEAST_BUDGET, STRETCH * (time.monotonic() - start))
    while time.monotonic() < start + budget and heats:
        widest = max(heats, key=lambda heat: max(heat.margins(passes).values(), default=0))
        if not (wanting := widest.margins(passes)):
            break
        widest.run(list(wanting))
    return entrants


def _introduce(entrants: Iterable[TimedCase]) -> None:
    groups: dict[tuple[str, ...], list[TimedCase]] = defaultdict(list)
    for entrant in entrants:
        benchmark, _, *setting = entrant.case.point
        groups[benchmark, entrant.case.implementation.name, *setting].append(entrant)
    for group in groups.values():
        for place, entrant in enumerate(group):
            entrant.alike = [*group[max(0, place - NEAREST) : place], *group[place + 1 : place + 1 + NEAREST]]


def _heats(entrants: dict[str, TimedCase], first_of: Mapping[str, Case]) -> list[TimingGroup]:
    following: dict[str, list[TimedCase]] = defaultdict(list)
    for case_id, entrant in entrants.items():
        if case_id in first_of and first_of[case_id].id in entrants:
            following[first_of[case_id].id].append(entrant)
    heats = [
        TimingGroup(entrants[first], others[start : start + AT_ONCE])
        for first, others in following.items()
        for start in range(0, len(others), AT_ONCE)
    ]
    placed = {each.case.id for heat in heats for each in heat.entrants}
    return heats + [TimingGroup(None, [entrant]) for case_id, entrant in entrants.items() if case_id not in placed]


def _budget(given: float | None) -> float | None:
    text = os.environ.get("SPECTROBENCH_BUDGET")
    if given is not None or not text:
        return given
    try:
        return float(text)
    except ValueError:
        raise SpectrobenchError(f"SPECTROBENCH_BUDGET should be a number of seconds; found {text!r:.40}.") from None
