"""Which operators a pass spends its time in."""

import time

from torch.profiler import ProfilerActivity, profile

from spectrobench.results.sampling_tasks import Operator
from spectrobench.worker.sampling.timed_pass import Pass

SECONDS, MOST_CALLS = 0.05, 20
OUTSIDE = "(outside operators: Python, other libraries, waiting)"


def operators(timed: Pass) -> dict[str, Operator]:
    """On a CUDA device an operator's time is that of its kernels, or the host's where that is longer."""
    calls = int(min(MOST_CALLS, 1 + SECONDS / timed.time_once()))
    activities = [ProfilerActivity.CPU, *([ProfilerActivity.CUDA] if timed.workload.device.has_events else [])]
    with profile(activities=activities) as recorded:
        start = time.perf_counter()
        for _ in range(calls):
            timed.run()
        wall = (time.perf_counter() - start) / calls
    events = [each for each in recorded.key_averages() if each.self_cpu_time_total]
    found = {
        e.key: Operator(e.count / calls, max(e.self_cpu_time_total, e.self_device_time_total) / 1e6 / calls)
        for e in events
    }
    return found | {OUTSIDE: Operator(1, max(0.0, wall - sum(each.seconds for each in found.values())))}
