"""Everything that `run` and `compare` measure about a case's speed: asv's samples, the measures and the ratios."""

import contextlib
import math
import os
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

from spectrobench.errors import SpectrobenchError
from spectrobench.measure import intervals
from spectrobench.measure.intervals import LogRatio
from spectrobench.measure.scheduler import (
    BLOCKS_FOR_THE_MEAN,
    Participant,
    TimingLength,
    TimingProcess,
    fresh_processes,
    run_round,
)
from spectrobench.results import Interval, Measures, Timing, Verdict, worst_state
from spectrobench.results.measurements import YARDSTICK
from spectrobench.results.messages import Block, MeasureStream, PreparePasses, TakeMeasures, TimeBlock, TimeWithAsv
from spectrobench.suite.case import PASSES, Case
from spectrobench.system.console import Progress
from spectrobench.verification.client import WorkerError
from spectrobench.verification.verifier import Verifier

MIN_ROUNDS = 4
MAX_ROUNDS = 40
QUICK_ROUNDS = 2  # with a budget of 0, as under `asv run --quick`
NARROW_MARGIN = 0.02  # a ratio that is known this well gets no more rounds
# The default budget is this many times what the first rounds took, and at least this many seconds.
BUDGET_FACTOR = 1.1
MIN_BUDGET = 10.0
NEARBY_SIZES = 3  # on each side of a case. Their noise helps to estimate its own
MAX_COMPARED_AT_ONCE = 3  # implementations in one round, besides the one that they are compared with


class SpeedMeter:
    """Times the verified cases of one version of the code, and remembers what it found.

    A case that goes wrong while it is timed loses its verdict, and with it every figure.
    """

    def __init__(self, verifier: Verifier, against: str | None = None) -> None:
        """Speed-ups compare with the implementation called `against`, or else with each benchmark's first timed one."""
        self._verifier = verifier
        self._against = against
        self._alone: dict[str, Participant] = {}  # for all that a case does with the machine to itself
        self._measures: dict[str, Measures] = {}
        self._bandwidths: dict[tuple[str, int], float | None] = {}  # by device and thread count
        self._stream_measures: dict[str, Measures | None] = {}
        self._samples: dict[str, dict[str, list[float]]] = defaultdict(dict)
        self._interleaved: dict[str, InterleavedCase] = {}

    @cached_property
    def _compared_with(self) -> dict[str, Case]:
        """A sweep may well start with a wrong setting, which must not take away the ratios of the others."""
        wrong = {case_id for case_id, each in self._verifier.verified.items() if not each.verdict.counts}
        cases = [case for case in self._verifier.suite.cases if not (case.implementation.sweep and case.id in wrong)]
        return compared_with(cases, self._against)

    def take_measures(self, case: Case) -> None:
        """Take the measures of a case that counts, unless that has been done."""
        participant = self._participant(case)
        if participant.is_timed and case.id not in self._measures:
            with contextlib.suppress(WorkerError), fresh_processes([participant]) as (process,):
                self._take_measures_in(process)
        if participant.is_timed and case.chunk and case.id not in self._stream_measures:
            self._stream_measures[case.id] = measure_stream(participant)

    def _take_measures_in(self, process: TimingProcess) -> None:
        case = process.participant.case
        device = case.device, case.threads
        self._measures[case.id] = process.call(TakeMeasures(case, self._bandwidths.get(device)))
        self._bandwidths[device] = self._measures[case.id].bandwidth

    def time_with_asv(self, case: Case, tasks: Sequence[TimeWithAsv]) -> list[dict[str, Any]]:
        """Let asv's runner time these passes in one process, and return its results. A crash cuts the list short."""
        participant = self._participant(case)
        results = []
        with contextlib.suppress(WorkerError), fresh_processes([participant]) as (process,):
            # A GPU's process takes a second to start, so this one takes the measures too. A CPU's cannot, because
            # measuring memory slows its allocator.
            if case.device != "cpu" and case.id not in self._measures:
                self._take_measures_in(process)
            process.call(PreparePasses(case, [task.pass_name for task in tasks]))
            participant.read_gpu_state(own_processes=1)
            for task in tasks:
                results.append(process.call(task))
                participant.read_gpu_state(own_processes=1)
                self._samples[case.id].setdefault(task.pass_name, []).extend(results[-1]["samples"])
        return results

    def ensure_samples(self, case: Case, pass_name: str, seconds: float) -> None:
        """Time a pass for some seconds, unless asv has done so. Throughput, for example, needs a wall time."""
        participant = self._participant(case)
        if not participant.is_timed or pass_name not in case.passes or pass_name in self._samples[case.id]:
            return
        with contextlib.suppress(WorkerError), fresh_processes([participant]) as (process,):
            process.call(PreparePasses(case, [pass_name]))
            block = process.time_block(TimeBlock(pass_name, seconds=seconds))[pass_name]
            self._samples[case.id][pass_name] = [reading.wall for reading in block.readings]

    def take_ratios(
        self, cases: Sequence[Case], pass_names: Sequence[str] = PASSES, budget: float | None = None
    ) -> None:
        """Measure `relative` and `speedup` for those of the cases that count, within a budget of seconds."""
        everyone = [InterleavedCase(self._verifier, case) for case in cases]
        self._interleaved = {each.case.id: each for each in everyone if each.is_timed}
        _link_nearby_sizes(self._interleaved.values())
        groups = list(_groups(self._interleaved, self._compared_with, pass_names))
        _spend_rounds(groups, _budget_from_environment() if budget is None else budget)

    def printed(self, case_id: str) -> list[str]:
        """Return what the case printed in each process that it had to itself."""
        return self._alone[case_id].printed if case_id in self._alone else []

    def verdict(self, case_id: str) -> Verdict:
        """Return the case's verdict. If it counts, it holds all that has been measured so far."""
        verified = self._verifier.verified[case_id]
        verdict = verified.verdict
        if case_id in self._compared_with:
            verdict = verdict.with_speed(against=self._compared_with[case_id].implementation.name)
        if not verdict.is_timed:
            return verdict
        timings = self._timings(case_id)
        measures = [each for each in (self._measures.get(case_id), self._stream_measures.get(case_id)) if each]
        figures = with_derived_figures(measures, timings, verified.case)
        participants = [each[case_id] for each in (self._alone, self._interleaved) if case_id in each]
        gpu_state = worst_state(*(participant.gpu_state for participant in participants))
        verdict = replace(verdict, warnings=verdict.warnings + tuple(note for each in measures for note in each.notes))
        return verdict.with_speed(timings=timings or None, measures=figures or None, gpu_state=gpu_state)

    def _timings(self, case_id: str) -> dict[str, Timing]:
        """Combine the ratios with a wall time, which is asv's where asv has taken one."""
        timings = self._interleaved[case_id].timings() if case_id in self._interleaved else {}
        for pass_name, samples in self._samples[case_id].items():
            alone = Timing.of(samples)
            timings[pass_name] = timings.get(pass_name, alone).with_wall_time_of(alone)
        return timings

    def _participant(self, case: Case) -> Participant:
        return self._alone.setdefault(case.id, Participant(self._verifier, case))


def compared_with(cases: Sequence[Case], against: str | None = None) -> dict[str, Case]:
    """Map the id of each case that gets a speed-up to the case that it is compared with. Give a whole suite's cases."""
    by_point: dict[tuple[str, ...], Case] = {}
    timed = [case for case in cases if case.passes]
    for case in timed:
        if against in (None, case.implementation.name):
            by_point.setdefault(case.point, case)
    return {case.id: by_point[case.point] for case in timed if by_point.get(case.point, case) is not case}


def measure_stream(participant: Participant) -> Measures | None:
    """Time a stream's chunks and read its delay. Return None if its process stopped, which its verdict then says.

    It takes a fresh process, because measuring memory has slowed the allocator of the one that took the other measures.
    """
    with contextlib.suppress(WorkerError), fresh_processes([participant]) as (process,):
        process.call(PreparePasses(participant.case, ["forward"], reserve_heap=True))
        measures = process.call(MeasureStream())
        participant.read_gpu_state(own_processes=1)
        return measures
    return None


def with_derived_figures(
    measures: Sequence[Measures], timings: dict[str, Timing], case: Case
) -> dict[str, dict[str, float]]:
    by_pass: dict[str, dict[str, float]] = {}
    for each in measures:
        for pass_name, figures in each.figures.items():
            by_pass.setdefault(pass_name, {}).update(figures)
    for pass_name, timing in timings.items():
        figures = by_pass.setdefault(pass_name, {})
        figures["throughput"] = case.audio_seconds / timing.median
        if case.chunk:
            figures["real_time_factor"] = timing.median / (case.samples / case.sample_rate)
        if "floor" in figures:
            figures["floor_ratio"] = timing.median / figures["floor"]
    return by_pass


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
