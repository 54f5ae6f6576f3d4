"""Everything that `run` and `compare` measure about a case's speed: asv's samples, the measures and the ratios."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

from spectrobench.measure.ratios import InterleavedCase, measure_ratios
from spectrobench.measure.scheduler import (
    Participant,
    TimingProcess,
    fresh_processes,
)
from spectrobench.results import Measures, Timing, Verdict, worst_state
from spectrobench.results.messages import MeasureStream, PreparePasses, TakeMeasures, TimeBlock, TimeWithAsv
from spectrobench.suite.case import PASSES, Case
from spectrobench.verification.client import WorkerError
from spectrobench.verification.verifier import Verifier


class SpeedMeter:
    """Times the verified cases of one version of the code, and remembers what it found.

    A case that goes wrong while it is timed loses its verdict, and with it every figure.
    """

    def __init__(self, verifier: Verifier, against: str | None = None, among: Sequence[Case] = ()) -> None:
        """Speed-ups compare with the implementation called `against`, or else with each benchmark's first timed one.

        That is the first `among` the given cases, or else of the whole suite.
        """
        self._verifier = verifier
        self._among = among or verifier.suite.cases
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
        cases = [case for case in self._among if not (case.implementation.sweep and case.id in wrong)]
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
        measure_ratios(self._interleaved, self._compared_with, pass_names, budget)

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
    """Map the id of each case that gets a speed-up to the case that it is compared with."""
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
