"""The time that a pass keeps a CUDA device busy, whatever it costs the host to launch it."""

import gc
import statistics
import time

import torch

from spectrobench.errors import Unsupported
from spectrobench.worker.sampling.timed_pass import Pass

RESOLUTION = 0.5e-6  # of CUDA events
CYCLES_PER_SECOND = 2e9  # roughly: it only sizes the blocking kernel
IDLE_WAIT = 50e-6  # a device with nothing left to do synchronises within this
FLUSH_BYTES = 256 * 2**20  # several times the largest L2
ATTEMPTS = 3
SYNCHRONISES = "the call synchronises with the host, or overfills the launch queue"
SIDE_STREAM = "the call leaves work on another stream, which events cannot see"


class DeviceTimer:
    """Raises `Unsupported`, with the reason, for a pass that cannot be measured this way."""

    def __init__(self, timed: Pass) -> None:
        self.timed, self.device = timed, timed.workload.device
        flushed = timed.workload.case.l2_cache == "flushed"
        self._flush = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device=self.device.torch) if flushed else None
        launches, waits = zip(*(self._launch_and_wait() for _ in range(5)))
        self.launch_time = statistics.median(launches)
        # After its last launch, the host cannot have to wait for longer than all the work takes.
        busy = max(self.time_once() for _ in range(3))
        if min(waits) - busy > IDLE_WAIT + 0.1 * (self.launch_time + busy):
            raise Unsupported(SIDE_STREAM)

    def time_once(self) -> float:
        for attempt in range(ATTEMPTS):  # a host that was held up needs a longer head start
            if seconds := self._behind_a_blocking_kernel((2 * self.launch_time + 1e-3) * 4**attempt):
                return seconds
        raise Unsupported(SYNCHRONISES)

    def _launch_and_wait(self) -> tuple[float, float]:
        self.timed.prepare()
        start = time.perf_counter()
        self.timed.launch()
        launched = time.perf_counter()
        self.device.synchronize()
        return launched - start, time.perf_counter() - launched

    def _behind_a_blocking_kernel(self, head_start: float) -> float | None:
        """None unless every launch was queued before the device reached the first event."""
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        self.timed.prepare()
        gc.disable()
        torch.cuda._sleep(int(head_start * CYCLES_PER_SECOND))
        if self._flush is not None:
            self._flush.zero_()
        start.record()
        self.timed.launch()
        end.record()
        queued_in_time = not start.query()
        gc.enable()
        self.device.synchronize()
        return max(start.elapsed_time(end) / 1000, RESOLUTION) if queued_in_time else None
