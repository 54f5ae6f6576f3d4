"""Each case over the commits, in one environment of one machine: when it failed, and since when it is slower."""

import itertools
import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from spectrobench.results import Interval
from spectrobench.results.measurements import YARDSTICK
from spectrobench.store.json_report import CaseSummary, Summary, TimingSummary
from spectrobench.suite.case import PASSES

SLOWER = 1.1  # the gate's default threshold. Smaller steps lie within what a ratio moves from run to run
RUNS_BEFORE = 5  # whose median is the level before a step


class Environment(NamedTuple):
    """Runs that differ in any of these are not compared. asv keeps them apart too."""

    torch: str
    torchaudio: str
    gpu: str
    variables: str  # those that asv's matrix set

    @classmethod
    def of(cls, versions: Mapping[str, str], variables: str) -> "Environment":
        torch, torchaudio, gpu = (versions.get(name, "none") for name in ("torch", "torchaudio", "gpu"))
        return cls(f"torch {torch}", f"torchaudio {torchaudio}", f"GPU {gpu}", variables)

    def among(self, environments: Sequence["Environment"]) -> str:
        """Name what tells this one from the others. The name is empty if there are no others."""
        differing = [own for own, values in zip(self, zip(*environments)) if len(set(values)) > 1]
        return ", ".join(part or "no variables" for part in differing)


class Slowdown(NamedTuple):
    pass_name: str
    ratio: float  # of the time since the step to the time before it
    first: int  # the index of the first slower run
    before: int  # and of the last run before it that has a timing


@dataclass(frozen=True)
class CaseHistory:
    id: str
    machine: str
    environment: Environment
    runs: Sequence[Summary]  # oldest first
    cases: Sequence[CaseSummary | None]  # one for each run, or None where the case was not selected

    @property
    def last_result(self) -> int:
        """The index of the newest run in which the case was not skipped."""
        return max(index for index, case in enumerate(self.cases) if case and case.status != "skipped")

    @property
    def status(self) -> str:
        case = self.cases[self.last_result]
        assert case
        return case.status

    @cached_property
    def failures(self) -> list[list[int]]:
        """The indices of the runs that failed. Those with no other result between them share a list."""
        results = [(index, case.wrong) for index, case in enumerate(self.cases) if case and case.ran]
        stretches = itertools.groupby(results, lambda result: result[1])
        return [[index for index, _ in stretch] for is_wrong, stretch in stretches if is_wrong]

    def timings(self, pass_name: str) -> list[TimingSummary | None]:
        """Timings from before the case's definition changed are left out, since they measure something else."""
        newest = next(case for case in reversed(self.cases) if case)
        return [
            case.timings.get(pass_name) if case and case.timings and case.version_hash == newest.version_hash else None
            for case in self.cases
        ]

    @cached_property
    def slowdown(self) -> Slowdown | None:
        """The largest step up in `relative` that still holds, among the passes. Wall time is too noisy to tell."""
        steps = filter(None, (_last_step_up(pass_name, self.timings(pass_name)) for pass_name in PASSES))
        return max(steps, key=lambda step: step.ratio, default=None)


def relative_of(timing: TimingSummary | None) -> Interval | None:
    if timing and timing.yardstick == YARDSTICK and timing.relative and timing.relative_low and timing.relative_high:
        return Interval(timing.relative, timing.relative_low, timing.relative_high)
    return None


def _last_step_up(pass_name: str, timings: Sequence[TimingSummary | None]) -> Slowdown | None:
    """Go back from the newest run until the level changes. A step up counts if the intervals do not overlap."""
    points = [(index, ratio) for index, timing in enumerate(timings) if (ratio := relative_of(timing))]
    log_values = log_lows = 0.0
    for count, position in enumerate(range(len(points) - 1, 0, -1), start=1):
        log_values += math.log(points[position][1].value)
        log_lows += math.log(points[position][1].low)
        since, low = math.exp(log_values / count), math.exp(log_lows / count)
        previous = points[position - 1][1].value
        if abs(math.log(since / previous)) < math.log(SLOWER) / 2:
            continue
        earlier = [ratio for _, ratio in points[max(0, position - RUNS_BEFORE) : position]]
        before = statistics.median_high(ratio.value for ratio in earlier)
        if previous > SLOWER * since and before > SLOWER * since:  # the last change made it faster
            return None
        is_a_step = since > SLOWER * before and previous < math.sqrt(since * before) < points[-1][1].value
        if is_a_step and low > statistics.median(ratio.high for ratio in earlier):
            return Slowdown(pass_name, since / before, points[position][0], points[position - 1][0])
    return None


def case_histories(by_machine: Mapping[str, Sequence[Summary]]) -> Iterator[CaseHistory]:
    """Yield the history of each case that has not always been skipped."""
    for machine, runs in by_machine.items():
        by_environment: dict[Environment, list[Summary]] = {}
        for run in runs:
            variables = run.cases[0].variables if run.cases else ""
            by_environment.setdefault(Environment.of(run.environment, variables), []).append(run)
        for environment, own_runs in by_environment.items():
            for case_id, cases in _by_case(own_runs).items():
                if any(case and case.status != "skipped" for case in cases):
                    yield CaseHistory(case_id, machine, environment, own_runs, cases)


def _by_case(runs: Sequence[Summary]) -> dict[str, list[CaseSummary | None]]:
    by_id: dict[str, list[CaseSummary | None]] = {}
    for index, run in enumerate(runs):
        for case in sorted(run.cases, key=lambda case: case.wrong):  # if two suites use one id, a failure is kept
            by_id.setdefault(case.id, [None] * len(runs))[index] = case
    return by_id
