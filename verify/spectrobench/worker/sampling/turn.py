"""A worker's turn: its pass and the yardstick, call by call."""

import time

from spectrobench.results.sampling_tasks import Reading, Turn
from spectrobench.worker.sampling import clock
from spectrobench.worker.sampling.timed_pass import Pass
from spectrobench.worker.sampling.yardstick import Yardstick

LEAST_SECONDS = 0.004  # so that a short call is not judged by the one after another process has run


class Turns:
    def __init__(self, timed: Pass) -> None:
        self._timed, self._yardstick = timed, Yardstick(timed.workload.case, timed.name)
        self._on_host = timed.workload.device.is_host
        self._read(self._yardstick)  # makes its plans

    def take(self) -> dict[str, Turn]:
        """By pass."""
        end, turns = time.perf_counter() + LEAST_SECONDS, dict[str, Turn]()
        while not turns or time.perf_counter() < end:
            yardsticks = self._read(self._yardstick)
            for name, reading in self._read(self._timed).items():
                turn = turns.setdefault(name, Turn([], [], []))
                turn.wall.append(reading.wall)
                turn.own.append(reading.own)
                turn.yardstick.append(yardsticks[name].own)
        return turns

    def _read(self, timed: Pass | Yardstick) -> dict[str, Reading]:
        """On the host, a backward and the forward that leads up to it are one call of both, at no further cost."""
        timed.refresh()
        before, reading = (clock.read(call, self._on_host) for call in (timed.lead_up, timed.run))
        if timed.name != "backward" or not self._on_host:
            return {timed.name: reading}
        return {
            timed.name: reading,
            "forward_backward": Reading(before.wall + reading.wall, before.own + reading.own),
        }
