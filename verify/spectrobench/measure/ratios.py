"""The ratios of `run` and `compare`: which cases share their rounds, and which of them gets the next round."""

import math
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

from spectrobench.errors import SpectrobenchError
from spectrobench.measure import intervals
from spectrobench.measure.intervals import LogRatio
from spectrobench.measure.scheduler import BLOCKS_FOR_THE_MEAN, Participant, TimingLength, run_round
from spectrobench.results import Interval, Timing
from spectrobench.results.measurements import YARDSTICK
from spectrobench.results.messages import Block
from spectrobench.suite.case import PASSES, Case
from spectrobench.system.console import Progress

MIN_ROUNDS = 4
MAX_ROUNDS = 40
QUICK_ROUNDS = 2  # with a budget of 0, as under `asv run --quick`
NARROW_MARGIN = 0.02  # a ratio that is known this well gets no more rounds
# The default budget is this many times what the first rounds took, and at least this many seconds.
BUDGET_FACTOR = 1.1
MIN_BUDGET = 10.0
NEARBY_SIZES = 3  # on each side of a case. Their noise helps to estimate its own
MAX_COMPARED_AT_ONCE = 3  # implementations in one round, besides the one that they are compared with


@dataclass
class PassObservations:
    """What the rounds have found about one pass of one case. All but the times have one value a round."""

    wall_times: list[float] = field(default_factory=list)
    corrected_times: list[float] = field(default_factory=list)
    busy_fractions: list[float] = field(default_factory=list)  # of the wall time, which other work took
    log_relative: list[float] = field(default_factory=list)
    log_speedups: list[LogRatio] = field(default_factory=list)

    def add(self, blocks: list[Block], compared_with: list[Block] | None) -> None:
        readings = [reading for block in blocks for reading in block.readings]
        wall_times = [reading.wall for reading in readings]
        self.wall_times += wall_times
        corrected_times = [reading.corrected for reading in readings]
        self.corrected_times += corrected_times
        self.busy_fractions.append(1 - sum(corrected_times) / sum(wall_times))
        self.log_relative.append(intervals.log_ratio_to_yardstick(blocks))
        if compared_with:
            self.log_speedups.append(LogRatio.of(compared_with, blocks))

    @property
    def rounds(self) -> int:
        return len(self.log_relative)


@dataclass(eq=False)
class InterleavedCase(Participant):
    """A case whose ratios are being measured."""

    passes: dict[str, PassObservations] = field(default_factory=lambda: {name: PassObservations() for name in PASSES})
    nearby_sizes: "list[InterleavedCase]" = field(default_factory=list, repr=False)  # of the same implementation

    def relative(self, pass_name: str) -> Interval | None:
        nearby = [each.passes[pass_name].log_relative for each in self.nearby_sizes]
        return intervals.interval(self.passes[pass_name].log_relative, nearby)

    def speedup(self, pass_name: str) -> Interval | None:
        nearby = [each.passes[pass_name].log_speedups for each in self.nearby_sizes]
        return intervals.speedup_interval(self.passes[pass_name].log_speedups, nearby)

    def margin(self, pass_name: str) -> float:
        """Return the margin of the pass's less certain ratio. It is infinite until the first rounds are over."""
        if self.passes[pass_name].rounds < MIN_ROUNDS:
            return math.inf
        return max(ratio.margin for ratio in (self.relative(pass_name), self.speedup(pass_name)) if ratio)

    def looks_uneven(self) -> bool:
        return any(intervals.looks_uneven(observed.log_speedups) for observed in self.passes.values())

    def timings(self) -> dict[str, Timing]:
        timings = {}
        for pass_name, observed in self.passes.items():
            if observed.rounds:
                busy = statistics.fmean(observed.busy_fractions)
                timing = replace(Timing.of(observed.wall_times), processes=observed.rounds, busy=busy)
                timing = replace(timing, yardstick=YARDSTICK, interleaved=statistics.median(observed.corrected_times))
                timing = timing.with_interval("relative", self.relative(pass_name))
                timings[pass_name] = timing.with_interval("speedup", self.speedup(pass_name))
        return timings


@dataclass
class TimingGroup:
    """Implementations at one point of a suite, which share their rounds. The others are compared with the first."""

    first: InterleavedCase
    others: list[InterleavedCase]
    pass_names: Sequence[str]
    rounds: int = 0

    @property
    def members(self) -> list[InterleavedCase]:
        """These are the cases that still count."""
        return [each for each in (self.first, *self.others) if each.is_timed]

    def wide_margins(self) -> dict[str, float]:
        """Map each pass that should get more rounds to the widest margin among its ratios."""
        if self.rounds >= MAX_ROUNDS:
            return {}
        margins = {}
        for pass_name in self.pass_names:
            widest = max((each.margin(pass_name) for each in self.members if pass_name in each.case.passes), default=0)
            if widest > NARROW_MARGIN:
                margins[pass_name] = widest
        return margins

    def widest_margin(self) -> float:
        return max(self.wide_margins().values(), default=0)

    def add_round(self) -> None:
        """Time the passes that need it. If a process stops, start again without its case."""
        while pass_names := list(self.wide_margins()):
            members = self.members
            lengths = dict.fromkeys(pass_names, self._timing_length())
            found = run_round(members, lengths, self.rounds, with_yardstick=True)
            if found is None:
                continue
            for pass_name, blocks in found.items():
                for member in members:
                    if member in blocks:
                        compared_with = None if member is self.first else blocks.get(self.first)
                        member.passes[pass_name].add(blocks[member], compared_with)
            self.rounds += 1
            return

    def _timing_length(self) -> TimingLength:
        """The few blocks beside the yardstick are enough for typical calls, but a speed-up also needs the mean.

        So the first round goes on until it has met any slowdown on every tenth call, and later rounds are long while
        calls look uneven. All passes are lengthened together, since they run the same code.
        """
        if any(each.looks_uneven() for each in self.members):
            return TimingLength(BLOCKS_FOR_THE_MEAN, is_long=True)
        if self.rounds == 0 and self.others:
            return TimingLength(BLOCKS_FOR_THE_MEAN)
        return TimingLength()


def measure_ratios(
    cases: Mapping[str, InterleavedCase],
    compared_with: Mapping[str, Case],
    pass_names: Sequence[str],
    budget: float | None,
) -> None:
    """Add rounds to the cases, within a budget of seconds. Both mappings are by case id."""
    _link_nearby_sizes(cases.values())
    groups = list(_groups(cases, compared_with, pass_names))
    _spend_rounds(groups, _budget_from_environment() if budget is None else budget)


def _spend_rounds(groups: list[TimingGroup], budget: float | None) -> None:
    """Give every group its first rounds, and the rest of the budget to whichever has the widest interval.

    The first rounds cycle through the groups, so that a load spike costs each of them one round at most.
    """
    start = time.monotonic()
    first_rounds = groups * (QUICK_ROUNDS if budget == 0 else MIN_ROUNDS)
    with Progress("ratios", len(first_rounds)) as progress:
        for group in first_rounds:
            group.add_round()
            progress.step(f"round {group.rounds} of {group.first.case.id}{' and others' if group.others else ''}")
    if budget is None:
        budget = max(MIN_BUDGET, BUDGET_FACTOR * (time.monotonic() - start))
    while groups and time.monotonic() < start + budget:
        widest = max(groups, key=TimingGroup.widest_margin)
        if not widest.wide_margins():
            break
        widest.add_round()


def _link_nearby_sizes(cases: Iterable[InterleavedCase]) -> None:
    sweeps: dict[tuple[str, ...], list[InterleavedCase]] = defaultdict(list)
    for each in cases:
        benchmark, _sizes, *setting = each.case.point
        sweeps[benchmark, each.case.implementation.name, *setting].append(each)
    for sweep in sweeps.values():
        for index, each in enumerate(sweep):
            before = sweep[max(0, index - NEARBY_SIZES) : index]
            after = sweep[index + 1 : index + 1 + NEARBY_SIZES]
            each.nearby_sizes = before + after


def _groups(
    cases: Mapping[str, InterleavedCase], compared_with: Mapping[str, Case], pass_names: Sequence[str]
) -> Iterator[TimingGroup]:
    """Group each case with the one that it is compared with. A case without one is timed beside the yardstick alone."""
    others_by_first: dict[str, list[InterleavedCase]] = defaultdict(list)
    for case_id, each in cases.items():
        first = compared_with.get(case_id)
        if first and first.id in cases:
            others_by_first[first.id].append(each)
        else:
            others_by_first.setdefault(case_id, [])
    for first_id, others in others_by_first.items():
        if not others:
            yield TimingGroup(cases[first_id], [], pass_names)
        for start in range(0, len(others), MAX_COMPARED_AT_ONCE):
            yield TimingGroup(cases[first_id], others[start : start + MAX_COMPARED_AT_ONCE], pass_names)


def _budget_from_environment() -> float | None:
    text = os.environ.get("SPECTROBENCH_BUDGET")
    if not text:
        return None
    try:
        return float(text)
    except ValueError:
        raise SpectrobenchError(f"SPECTROBENCH_BUDGET should be a number of seconds; found {text!r:.40}.") from None
