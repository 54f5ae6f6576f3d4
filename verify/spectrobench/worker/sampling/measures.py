"""What is measured besides steady wall time."""

import statistics
import time
from collections.abc import Callable

import torch

from spectrobench.errors import Unsupported
from spectrobench.results import Measures
from spectrobench.worker.sampling.device_time import DeviceTimer
from spectrobench.worker.sampling.timed_pass import Pass, sample_for
from spectrobench.worker.subjects.devices import Device
from spectrobench.worker.subjects.workload import Workload

SECONDS, MIN_SAMPLES = 0.05, 15  # for each median


def measure(workload: Workload) -> tuple[Measures, Pass]:
    """Also returns the last pass that ran. `workload` must never have been called."""
    device, passes = workload.device, [Pass(workload, name) for name in workload.case.passes]
    figures: dict[str, dict[str, float]] = {timed.name: {} for timed in passes}
    figures[passes[-1].name]["first_call"] = passes[-1].time_once()
    bandwidth, notes = copy_bandwidth(device), []
    for timed in passes:
        own = figures[timed.name]
        timed.time_once()
        own["floor"] = bytes_moved(timed) / bandwidth
        timed.prepare()
        if timed.name != "backward" and (peak := device.peak_memory(timed.run)) is not None:
            own["peak_memory"] = peak
        if device.has_events:
            try:
                timer = DeviceTimer(timed)
                own |= {"device_time": _median(timer.time_once), "launch_time": timer.launch_time}
            except Unsupported as reason:
                notes.append(f"{timed.name} has no device time: {reason}")
        if not device.is_host:
            own["with_copies"] = _median(_timer_with_copies(timed))
    passes[-1].time_once()  # for the check that follows
    return Measures(figures, tuple(notes)), passes[-1]


def _median(timer: Callable[[], float]) -> float:
    return statistics.median(sample_for(SECONDS, timer, MIN_SAMPLES))


def _timer_with_copies(timed: Pass) -> Callable[[], float]:
    """Operands come from pageable host memory, and results go back to it."""
    operands = [] if timed.name == "backward" else [timed.x, *timed.workload.other_operands]
    if timed.name != "forward":
        operands.append(timed.g)

    def timer() -> float:
        timed.prepare()
        uploads = [(operand.detach(), operand.detach().cpu()) for operand in operands]
        start = time.perf_counter()
        for on_device, on_host in uploads:
            on_device.copy_(on_host)
        timed.run()
        for name in ["gradient"] if timed.name == "backward" else timed.results:
            timed.results[name].detach().cpu()
        return time.perf_counter() - start

    return timer


def bytes_moved(timed: Pass) -> int:
    """Each operand read once and each result written once: what no implementation can avoid."""
    forward = sum(t.nbytes for t in (timed.x, *timed.workload.other_operands, timed.results["value"]))
    backward = timed.g.nbytes + timed.x.nbytes
    return {"forward": forward, "backward": backward}.get(timed.name, forward + backward)


def copy_bandwidth(device: Device) -> float:
    """Bytes read and written per second by a plain copy."""
    source = torch.ones(device.copy_bytes // 4, dtype=torch.float32, device=device.torch)
    target, best = torch.zeros_like(source), float("inf")
    for _ in range(3):
        device.synchronize()
        start = time.perf_counter()
        target.copy_(source)
        device.synchronize()
        best = min(best, time.perf_counter() - start)
    return 2 * source.nbytes / best
