"""What is measured besides steady wall time."""

import functools
import statistics
import time
from collections.abc import Callable

import torch

from spectrobench.workload.devices import Device
from spectrobench.workload.passes import Pass
from spectrobench.workload.transform import Workload

SAMPLES = 15


def measure(workload: Workload) -> tuple[dict[str, dict[str, float]], Pass]:
    """Measures by pass, and the last pass that ran. `workload` must never have been called."""
    device, passes = workload.device, [Pass(workload, name) for name in workload.case.passes]
    found: dict[str, dict[str, float | None]] = {each.name: {} for each in passes}
    found[passes[-1].name]["first_call"] = passes[-1].time_once()
    bandwidth = copy_bandwidth(device)
    for each in passes:
        each.time_once()
        found[each.name]["floor"] = bytes_moved(each) / bandwidth
        if each.name != "backward":
            each.prepare()
            found[each.name]["peak_memory"] = device.peak_memory(each.run)
        if not device.is_host:
            timer = functools.partial(device.device_time, each.launch, workload.case.l2_cache == "flushed")
            found[each.name]["device_time"] = _median(each, timer)
            found[each.name]["with_copies"] = _median(each, _timer_with_copies(each))
    return {name: {k: v for k, v in some.items() if v is not None} for name, some in found.items()}, passes[-1]


def _median(timed: Pass, timer: Callable[[], float | None]) -> float | None:
    """None unless most calls could be measured."""
    samples = []
    for _ in range(SAMPLES):
        timed.prepare()
        samples.append(timer())
    valid = [sample for sample in samples if sample is not None]
    return statistics.median(valid) if 2 * len(valid) > SAMPLES else None


def _timer_with_copies(timed: Pass) -> Callable[[], float]:
    """Operands come from pageable host memory, and results go back to it."""
    operands = [] if timed.name == "backward" else timed.workload.operands(timed.x)
    uploads = [(t.detach(), t.detach().cpu()) for t in operands + [timed.g] * (timed.name != "forward")]

    def timer() -> float:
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
    forward = sum(t.nbytes for t in timed.workload.operands(timed.x)) + timed.results["value"].nbytes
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
