"""The `track_` benchmarks: figures that stand beside the timings."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

from spectrobench.results import Verdict
from spectrobench.results.measurements import ON_DEVICE, YARDSTICK
from spectrobench.suite.case import PASSES, digest

PREFIX, RELATIVE = "track_", "_relative"


@dataclass(frozen=True)
class Track:
    unit: str
    read: Callable[[Verdict], float | None]
    gated: bool = True  # errors are worth most for a case that failed
    is_cost: bool = False  # lower is better and it repeats, so asv may call a rise a regression
    needs_gpu: bool = False
    needs_timing: str | None = None
    needs_turns: str | None = None  # of this pass


def _error(name: str) -> Track:
    return Track("relative error", lambda v: check.error if (check := v.check(name)) else None, gated=False)


def _measure(name: str, key: str) -> Callable[[Verdict], float | None]:
    return lambda verdict: verdict.speed.measure(name, key)


def _relative(name: str) -> Callable[[Verdict], float | None]:
    return lambda verdict: timing.relative if (timing := verdict.speed.timing(name)) else None


def _noise(verdict: Verdict) -> float | None:
    timings = filter(None, map(verdict.speed.timing, PASSES))
    return max((timing.noise for timing in timings if timing.noise is not None), default=None)


TRACKS = {
    "value_error": _error("value"),
    "gradient_error": _error("gradient"),
    "determinism_spread": _error("determinism"),
    "noise": Track("half IQR / median", _noise, needs_timing="forward"),
    "first_call": Track(
        "seconds",
        lambda v: v.speed.measure("forward_backward", "first_call") or v.speed.measure("forward", "first_call"),
    ),
}
for _name in ("forward", "forward_backward"):
    TRACKS[f"{_name}_peak_memory"] = Track("bytes", _measure(_name, "peak_memory"), is_cost=True)
    TRACKS[f"{_name}_throughput"] = Track("audio s / s", _measure(_name, "throughput"), needs_timing=_name)
    TRACKS[f"{_name}_floor_ratio"] = Track("x memory floor", _measure(_name, "floor_ratio"), needs_timing=_name)
for _name in PASSES:
    TRACKS[_name + RELATIVE] = Track("x yardstick", _relative(_name), is_cost=True, needs_turns=_name)
    TRACKS[_name + ON_DEVICE] = Track("seconds", _measure(_name, "device_time"), is_cost=True, needs_gpu=True)
    TRACKS[f"{_name}_with_copies"] = Track("seconds", _measure(_name, "with_copies"), is_cost=True, needs_gpu=True)


@functools.cache
def relative_version(meaning: str) -> str:
    """asv's `version` of a ratio to the yardstick, whose history a new yardstick ends."""
    return digest(f"{meaning} yardstick {YARDSTICK}")


def is_diagnostic(benchmark_name: str) -> bool:
    """A change in such a track is no regression: throughput rises for the better, and noise always moves."""
    _, prefix, name = benchmark_name.rpartition("." + PREFIX)
    return bool(prefix) and name in TRACKS and not TRACKS[name].is_cost


def is_gated(benchmark_name: str) -> bool:
    """Whether a benchmark of this name holds figures that count only with a verdict."""
    _, prefix, name = benchmark_name.rpartition("." + PREFIX)
    if prefix:
        return name in TRACKS and TRACKS[name].gated
    return benchmark_name.rpartition(".time_")[2] in PASSES
