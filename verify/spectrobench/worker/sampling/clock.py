"""The clock: it times one call, with and without the time that a busy machine kept the call from running."""

import contextlib
import functools
import gc
import resource
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TypeVar

from spectrobench.results.messages import Reading

# On Linux, its second number is the nanoseconds that this thread has spent waiting for a core.
_SCHEDULER_STATISTICS = Path("/proc/thread-self/schedstat")

Sample = TypeVar("Sample")


def read(call: Callable[[], object], on_host: bool) -> Reading:
    """Time one call, with the garbage collector off.

    The corrected time of a call that never sleeps or waits is the CPU time of all its threads. For a call that does,
    it is the wall time less the time spent waiting for a core, but at least the CPU time. It never exceeds the wall
    time. Work on a GPU goes on while the host is busy, so its wall time is not corrected.
    """
    with without_garbage_collection():
        if on_host:
            return _read_on_host(call)
        wall = _wall_time(call)
        return Reading(wall, wall)


@contextlib.contextmanager
def without_garbage_collection() -> Iterator[None]:
    """A collection would mostly visit objects of torch and spectrobench, and charge that to whichever call it met."""
    gc.disable()
    try:
        yield
    finally:
        gc.enable()


def repeat(take_sample: Callable[[], Sample], calls: int = 1, seconds: float = 0.0) -> list[Sample]:
    """Take at least `calls` samples, and go on until `seconds` have gone by."""
    end = time.perf_counter() + seconds
    samples = [take_sample()]
    while len(samples) < calls or time.perf_counter() < end:
        samples.append(take_sample())
    return samples


def _read_on_host(call: Callable[[], object]) -> Reading:
    has_cpu_clock = _cpu_clock_is_fine()
    outer_start = time.perf_counter()
    queued_before = _seconds_queued()
    waits_before = _voluntary_waits()
    cpu_before = time.process_time()
    wall = _wall_time(call)
    cpu = time.process_time() - cpu_before if has_cpu_clock else 0.0
    has_waited = _voluntary_waits() > waits_before
    if cpu and not has_waited:
        return Reading(wall, min(wall, cpu))
    # The counter also includes any wait for a core just before or after the call. So it is subtracted from a span
    # that encloses both looks at the counter, and not from the call's own wall time.
    queued = _seconds_queued() - queued_before
    not_queued = time.perf_counter() - outer_start - queued
    return Reading(wall, min(wall, max(cpu, not_queued)))


def _wall_time(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


@functools.cache
def _cpu_clock_is_fine() -> bool:
    """Tell whether CPU time can measure one call. In a sandbox such as gVisor it ticks at 10 ms, whatever it claims."""
    return len({time.process_time() for _ in range(200)}) > 10


def _voluntary_waits() -> int:
    """Count how often this process has given up its core, to sleep or to wait."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def _seconds_queued() -> float:
    if not _SCHEDULER_STATISTICS.exists():
        return 0.0
    return int(_SCHEDULER_STATISTICS.read_text().split()[1]) / 1e9
