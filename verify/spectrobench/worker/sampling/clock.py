"""Timing one call, with and without the time that a busy machine kept it from running."""

import functools
import gc
import resource
import time
from collections.abc import Callable
from pathlib import Path

from spectrobench.results.sampling_tasks import Reading

_QUEUE = Path("/proc/thread-self/schedstat")  # Linux: its second number is the nanoseconds spent waiting for a core


def read(call: Callable[[], object], on_host: bool) -> Reading:
    """A call that never blocks takes the CPU time of all threads. One that sleeps or waits takes its wall time, less
    what it spent in the queue for a core, but never less than that CPU time. Off the host, wall time stands."""
    has_cpu_clock = _cpu_clock_is_fine()
    gc.disable()
    first_look = time.perf_counter()
    queued, blocks, cpu = _queued(), _blocks(), time.process_time()
    start = time.perf_counter()
    call()
    wall = time.perf_counter() - start
    cpu, has_blocked = time.process_time() - cpu, _blocks() > blocks
    gc.enable()
    if not on_host:
        return Reading(wall, wall)
    if not has_cpu_clock:
        cpu = 0.0
    if cpu and not has_blocked:
        return Reading(wall, min(wall, cpu))
    # The count also holds any wait just before or after the call, so it is taken off a span that holds both looks.
    queued = _queued() - queued
    unqueued = time.perf_counter() - first_look - queued
    return Reading(wall, min(wall, max(cpu, unqueued)))


@functools.cache
def _cpu_clock_is_fine() -> bool:
    """Whether CPU time can measure one call. In a sandbox such as gVisor it ticks at 10 ms, whatever it claims."""
    return len({time.process_time() for _ in range(200)}) > 10


def _blocks() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def _queued() -> float:
    return int(_QUEUE.read_text().split()[1]) / 1e9 if _QUEUE.exists() else 0.0
