"""A worker's side of timing: it carries out the sampling tasks, and keeps the built case between them."""

import errno
import functools
from typing import Any

from spectrobench.errors import describe
from spectrobench.results import Check, Measures, messages
from spectrobench.results.measurements import ON_DEVICE
from spectrobench.results.messages import Block, DiskFull, Reading
from spectrobench.suite.checks import CHECKS
from spectrobench.worker import heap
from spectrobench.worker.checks.asking import ask
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.sampling import asv_runner_hook, clock, measures, stream_measures
from spectrobench.worker.sampling.timed_pass import Pass, StreamPass, Yardstick, pass_of
from spectrobench.worker.subjects import devices
from spectrobench.worker.subjects.workload import Workload, workload_for

NO_ROOM_ERRORS = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)


class Sampler:
    def __init__(self) -> None:
        self._workload: Workload | None = None
        self._passes: dict[str, Pass] = {}
        self._yardsticks: dict[str, Yardstick] = {}
        self._device_timers: dict[str, measures.DeviceTimer] = {}

    def perform(self, task: messages.SamplingTask[Any]) -> Any:
        try:
            return self._perform(task)
        except OSError as error:
            if error.errno in NO_ROOM_ERRORS:
                raise DiskFull(describe(error)) from None
            raise

    @functools.singledispatchmethod
    def _perform(self, task: messages.SamplingTask[Any]) -> Any:
        raise NotImplementedError(type(task).__name__)

    @_perform.register
    def _prepare_passes(self, task: messages.PreparePasses) -> None:
        if self._workload is None:  # `TakeMeasures` may have built it
            self._workload = workload_for(task.case)
        if task.reserve_heap:
            heap.reserve(task.case)
        self._passes = {name: pass_of(self._workload, name) for name in task.pass_names}
        for timed in self._passes.values():
            timed.warm_up()
        if task.with_yardstick:
            for name in task.pass_names:
                self._yardsticks[name] = Yardstick(task.case, name)
                self._yardsticks[name].time_once()  # this creates its FFT plans

    @_perform.register
    def _time_block(self, task: messages.TimeBlock) -> dict[str, Block]:
        def time_yardstick_and_call() -> tuple[dict[str, Reading], dict[str, Reading]]:
            yardstick = self._yardsticks[task.metric].time_call() if task.with_yardstick else {}
            return yardstick, self._time_call(task.metric)

        blocks: dict[str, Block] = {}
        for yardstick, readings in clock.repeat(time_yardstick_and_call, task.calls, task.seconds):
            for metric, reading in readings.items():
                block = blocks.setdefault(metric, Block([]))
                block.readings.append(reading)
                if yardstick:
                    block.yardstick.append(yardstick[metric])
        return blocks

    def _time_call(self, metric: str) -> dict[str, Reading]:
        timed = self._passes[metric.removesuffix(ON_DEVICE)]
        if not metric.endswith(ON_DEVICE):
            return timed.time_call()
        if metric not in self._device_timers:
            self._device_timers[metric] = measures.DeviceTimer(timed)
        return {metric: self._device_timers[metric].time_once()}

    @_perform.register
    def _time_with_asv(self, task: messages.TimeWithAsv) -> dict[str, Any]:
        return asv_runner_hook.run(task.plan, self._passes[task.pass_name], task.arguments)

    @_perform.register
    def _profile(self, task: messages.Profile) -> dict[str, messages.Operator]:
        return measures.profile_operators(self._passes[task.pass_name])

    @_perform.register
    def _take_measures(self, task: messages.TakeMeasures) -> Measures:
        devices.get(task.case.device).watch_memory()
        self._workload = workload_for(task.case)
        found, last_pass = measures.take_measures(self._workload, task.bandwidth)
        self._passes = {last_pass.name: last_pass}
        return found

    @_perform.register
    def _measure_stream(self, task: messages.MeasureStream) -> Measures:
        return stream_measures.measure_stream(self._stream_pass)

    @_perform.register
    def _read_delay(self, task: messages.ReadDelay) -> float | None:
        return stream_measures.read_delay(self._stream_pass)

    @property
    def _stream_pass(self) -> StreamPass:
        timed = self._passes["forward"]
        assert isinstance(timed, StreamPass)
        return timed

    @_perform.register
    def _recheck(self, task: messages.Recheck) -> Check | None:
        assert self._workload
        return ask(CHECKS["after_timing"], Trial(self._workload), self._passes.values(), task.verified)
