"""A worker's turn: its pass and the yardstick, call by call."""

import time

from spectrobench.results.messages import Turn
from spectrobench.worker.workload import clock
from spectrobench.worker.workload.timed_pass import Pass
from spectrobench.worker.workload.yardstick import Yardstick

LEAST_SECONDS = 0.004  # so that a short call is not judged by the one after another process has run


class Turns:
    def __init__(self, timed: Pass) -> None:
        self._timed, self._yardstick = timed, Yardstick(timed.workload.case, timed.name)
        self._on_host = timed.workload.device.is_host
        clock.read(self._yardstick, self._on_host)  # makes its plans

    def take(self) -> Turn:
        end, yardsticks, readings = time.perf_counter() + LEAST_SECONDS, [], list[clock.Reading]()
        while not readings or time.perf_counter() < end:
            yardsticks.append(clock.read(self._yardstick, self._on_host).own)
            readings.append(clock.read(self._timed, self._on_host))
        return Turn([each.wall for each in readings], [each.own for each in readings], yardsticks)
