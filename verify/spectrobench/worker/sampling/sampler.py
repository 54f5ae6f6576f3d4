"""Carries out the tasks that time a case. It keeps the built case between them."""

from functools import singledispatchmethod
from typing import Any

from spectrobench.results import Check, Measures, sampling_tasks
from spectrobench.results.measurements import ON_DEVICE
from spectrobench.suite.checks import CHECKS
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.sampling import asv_runner_hook, heap, measures
from spectrobench.worker.sampling.device_time import DeviceTimer
from spectrobench.worker.sampling.operators import operators
from spectrobench.worker.sampling.timed_pass import Pass, sample_for
from spectrobench.worker.sampling.turn import Turns
from spectrobench.worker.subjects import devices
from spectrobench.worker.subjects.workload import Workload, workload_for


class Sampler:
    def __init__(self) -> None:
        self.workload: Workload | None = None  # of the passes
        self.passes: dict[str, Pass] = {}
        self.device_timers: dict[str, DeviceTimer] = {}
        self.turns: dict[str, Turns] = {}

    @singledispatchmethod
    def perform(self, task: sampling_tasks.SamplingTask[Any]) -> Any:
        raise NotImplementedError(type(task).__name__)

    @perform.register
    def _profile(self, task: sampling_tasks.Profile) -> dict[str, sampling_tasks.Operator]:
        return operators(self.passes[task.name])

    @perform.register
    def _open(self, task: sampling_tasks.Open) -> None:
        self.workload = self.workload or workload_for(task.case)
        if task.for_turns:
            heap.reserve(task.case)
        self.passes = {name: Pass(self.workload, name) for name in task.passes}
        for timed in self.passes.values():
            timed.warm_up()
        self.turns = {name: Turns(timed) for name, timed in self.passes.items() if task.for_turns}

    @perform.register
    def _time_for(self, task: sampling_tasks.TimeFor) -> list[float]:
        return sample_for(task.seconds, self.passes[task.name].time_once)

    @perform.register
    def _time_calls(self, task: sampling_tasks.TimeCalls) -> list[sampling_tasks.Reading]:
        timed = self.passes[task.name.removesuffix(ON_DEVICE)]
        if task.name == timed.name:
            return [timed.read_once() for _ in range(task.count)]
        if task.name not in self.device_timers:
            self.device_timers[task.name] = DeviceTimer(timed)
        times = [self.device_timers[task.name].time_once() for _ in range(task.count)]
        return [sampling_tasks.Reading(seconds, seconds) for seconds in times]

    @perform.register
    def _take_turn(self, task: sampling_tasks.TakeTurn) -> dict[str, sampling_tasks.Turn]:
        return self.turns[task.name].take()

    @perform.register
    def _time_with_asv(self, task: sampling_tasks.TimeWithAsv) -> None:
        asv_runner_hook.run(task.plan, self.passes[task.name], task.arguments)

    @perform.register
    def _take_measures(self, task: sampling_tasks.TakeMeasures) -> Measures:
        devices.get(task.case.device).watch_memory()
        self.workload = workload_for(task.case)
        found, last = measures.measure(self.workload)
        self.passes = {last.name: last}
        return found

    @perform.register
    def _recheck(self, task: sampling_tasks.Recheck) -> Check | None:
        assert self.workload
        return ask(CHECKS["after_timing"], Trial(self.workload), self.passes.values(), task.verified)
