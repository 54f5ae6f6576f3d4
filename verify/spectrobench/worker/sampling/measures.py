"""What is measured of a pass besides its steady time: first call, memory, copies, device time and operators."""

import gc
import statistics
from collections.abc import Callable

import torch
from torch.profiler import ProfilerActivity, profile

from spectrobench.errors import Unsupported
from spectrobench.results import Measures
from spectrobench.results.messages import Operator, Reading
from spectrobench.worker.sampling import clock
from spectrobench.worker.sampling.timed_pass import NativePass, Pass, StreamPass, pass_of
from spectrobench.worker.subjects.devices import Device
from spectrobench.worker.subjects.stream_subject import Chunk, Delivery
from spectrobench.worker.subjects.workload import Workload

# A measure that is a median takes at least this many calls, over at least this many seconds.
MEDIAN_CALLS = 15
MEDIAN_SECONDS = 0.05

EVENT_RESOLUTION = 0.5e-6  # seconds, of CUDA events
CYCLES_PER_SECOND = 2e9  # a rough figure is enough, since it only sizes the blocking kernel
IDLE_WAIT = 50e-6  # a device with nothing left to do synchronises within this many seconds
FLUSH_BYTES = 256 * 2**20  # several times the largest L2 cache
ATTEMPTS = 3  # to queue a call behind the blocking kernel
SYNCHRONISES = "the call synchronises with the host, or overfills the launch queue"
SIDE_STREAM = "the call leaves work on another stream, which events cannot see"

# A profile covers as many calls as fit in this many seconds, up to this many.
PROFILE_SECONDS = 0.05
PROFILE_CALLS = 20
OUTSIDE_OPERATORS = "(outside operators: Python, other libraries, waiting)"


def take_measures(workload: Workload, bandwidth: float | None = None) -> tuple[Measures, Pass]:
    """Measure every pass of a workload that has never been called. Also return the pass that ran last."""
    device = workload.device
    passes = [pass_of(workload, name) for name in workload.case.passes]
    whole_call = passes[-1]
    by_pass: dict[str, dict[str, float]] = {timed.name: {} for timed in passes}
    by_pass[whole_call.name]["first_call"] = whole_call.time_once().wall
    bandwidth = bandwidth or _copy_bandwidth(device)
    is_visible = device.is_host or not workload.subject.lacks("device_measures")
    has_peak_memory = is_visible and not workload.subject.lacks("peak_memory")
    notes = []
    for timed in passes:
        figures = by_pass[timed.name]
        timed.time_once()
        figures["floor"] = _bytes_moved(timed) / bandwidth  # the bandwidth bound
        timed.prepare()
        peak_memory = device.peak_memory(timed.run) if has_peak_memory and timed.name != "backward" else None
        if peak_memory is not None:
            figures["peak_memory"] = peak_memory
        if device.has_events:
            try:
                timer = DeviceTimer(timed)
                figures |= {"device_time": _median(timer.time_once), "launch_time": timer.launch_time}
            except Unsupported as reason:
                notes.append(f"{timed.name} has no device time: {reason}")
        if is_visible and not device.is_host:
            figures["with_copies"] = _median(_timer_with_copies(timed))
    whole_call.time_once()
    return Measures(by_pass, tuple(notes), bandwidth), whole_call


def _median(time_once: Callable[[], Reading]) -> float:
    return statistics.median(reading.wall for reading in clock.repeat(time_once, MEDIAN_CALLS, MEDIAN_SECONDS))


def _timer_with_copies(timed: Pass) -> Callable[[], Reading]:
    """Make a timer of the pass in which operands come from pageable host memory, and results go back to it."""
    if isinstance(timed, StreamPass):
        return _stream_timer_with_copies(timed)
    operands = [] if timed.name == "backward" else [timed.x, *timed.workload.other_operands]
    if timed.name != "forward":
        operands.append(timed.g)

    def run_with_copies(on_host: list[torch.Tensor]) -> None:
        for operand, source in zip(operands, on_host):
            operand.detach().copy_(source)
        timed.run()
        downloads = [timed.results["gradient"]] if timed.name == "backward" else timed.results.values()
        for result in downloads:
            result.detach().cpu()

    def time_once() -> Reading:
        timed.prepare()
        on_host = [operand.detach().cpu() for operand in operands]
        return clock.read(lambda: run_with_copies(on_host), on_host=False)

    return time_once


def _stream_timer_with_copies(timed: StreamPass) -> Callable[[], Reading]:
    """Each chunk is copied to the device just before its call, and its frames are copied back straight after."""

    def copied_back(delivery: Delivery) -> Delivery:
        timed.device.synchronize()
        return [each.cpu() if isinstance(each, torch.Tensor) else each for each in delivery]

    def time_once() -> Reading:
        timed.prepare()
        on_host = iter([[audio.cpu() for audio in chunk] for chunk in timed.chunks])

        def feed(chunk: Chunk) -> Delivery:
            for audio, source in zip(chunk, next(on_host)):
                audio.copy_(source)
            return copied_back(timed.stream.feed(chunk))

        return clock.read(lambda: timed.run_with(feed, lambda: copied_back(timed.stream.flush())), on_host=False)

    return time_once


def _bytes_moved(timed: Pass) -> int:
    """Count the bytes that no implementation can avoid moving: each operand read once, each result written once."""
    forward = sum(tensor.nbytes for tensor in (timed.x, *timed.workload.other_operands, timed.results["value"]))
    backward = timed.g.nbytes + timed.x.nbytes
    return {"forward": forward, "backward": backward, "forward_backward": forward + backward}[timed.name]


def _copy_bandwidth(device: Device) -> float:
    """Measure how many bytes a plain copy reads and writes per second, at best."""
    source = torch.ones(device.copy_bytes // 4, dtype=torch.float32, device=device.torch)
    target = torch.zeros_like(source)
    device.synchronize()

    def copy() -> None:
        target.copy_(source)
        device.synchronize()

    return 2 * source.nbytes / min(clock.read(copy, device.is_host).wall for _ in range(3))


class DeviceTimer:
    """Times how long a pass keeps a CUDA device busy, whatever it costs the host to launch it.

    It raises `Unsupported`, with the reason, for a pass that cannot be timed this way.
    """

    def __init__(self, timed: Pass) -> None:
        if reason := timed.workload.subject.lacks("device_measures"):
            raise Unsupported(reason)
        self._timed = timed
        self._flush_buffer = None
        if timed.workload.case.l2_cache == "flushed":
            self._flush_buffer = torch.empty(FLUSH_BYTES // 4, dtype=torch.int32, device=timed.device.torch)
        launches, waits = zip(*(self._time_launch_and_wait() for _ in range(5)))
        self.launch_time = statistics.median(launches)
        # After its last launch, the host waits at most as long as all the work takes. If it waits longer than the
        # events say, they have missed some.
        device_time = max(self.time_once().wall for _ in range(3))
        if min(waits) - device_time > IDLE_WAIT + 0.1 * (self.launch_time + device_time):
            raise Unsupported(SIDE_STREAM)

    def time_once(self) -> Reading:
        for attempt in range(ATTEMPTS):  # a host that was held up needs a longer head start
            head_start = (2 * self.launch_time + 1e-3) * 4**attempt
            seconds = self._time_behind_a_blocking_kernel(head_start)
            if seconds is not None:
                return Reading(seconds, seconds)
        raise Unsupported(SYNCHRONISES)

    def _time_launch_and_wait(self) -> tuple[float, float]:
        self._timed.prepare()
        launch = clock.read(self._timed.launch, on_host=False)
        wait = clock.read(self._timed.device.synchronize, on_host=False)
        return launch.wall, wait.wall

    def _time_behind_a_blocking_kernel(self, head_start: float) -> float | None:
        """Return the seconds between two events, or None if the device reached the first before all was queued."""
        start = torch.cuda.Event(enable_timing=True)
        end = torch.cuda.Event(enable_timing=True)
        self._timed.prepare()
        gc.disable()
        torch.cuda._sleep(int(head_start * CYCLES_PER_SECOND))
        if self._flush_buffer is not None:
            self._flush_buffer.zero_()
        start.record()
        self._timed.launch()
        end.record()
        was_queued_in_time = not start.query()
        gc.enable()
        self._timed.device.synchronize()
        return max(start.elapsed_time(end) / 1000, EVENT_RESOLUTION) if was_queued_in_time else None


def profile_operators(timed: Pass) -> dict[str, Operator]:
    """Find the operators that a pass spends its time in.

    On a CUDA device an operator's time is that of its kernels, or the host's time where that is longer.
    """
    calls = int(min(PROFILE_CALLS, 1 + PROFILE_SECONDS / timed.time_once().wall))
    activities = [ProfilerActivity.CPU]
    if timed.device.has_events:
        activities.append(ProfilerActivity.CUDA)
    if isinstance(timed, NativePass):  # it runs none of torch's operators
        return {OUTSIDE_OPERATORS: Operator(1, statistics.fmean(timed.time_once().wall for _ in range(calls)))}
    if isinstance(timed, StreamPass):  # it must start anew before each pass, which the profile should not show
        calls = 1
        timed.prepare()
    with profile(activities=activities) as recorded:
        wall = statistics.fmean(clock.read(timed.run, timed.device.is_host).wall for _ in range(calls))
    operators = {}
    for event in recorded.key_averages():
        if event.self_cpu_time_total:
            microseconds = max(event.self_cpu_time_total, event.self_device_time_total)
            operators[event.key] = Operator(event.count / calls, microseconds / 1e6 / calls)
    outside = wall - sum(operator.seconds for operator in operators.values())
    return operators | {OUTSIDE_OPERATORS: Operator(1, max(0.0, outside))}
