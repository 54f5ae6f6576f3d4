"""A case's timings and other figures, the state of its card, and its ratios to a baseline."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple

YARDSTICK = 1  # its version. Ratios to two yardsticks are never compared
ON_DEVICE = "_on_device"  # after a pass's name: its device time, in place of its wall time
RATIOS = ("relative", "speedup")
WITHOUT_EVIDENCE = ("not compared", "lost", "moved", "not run")  # a gate's outcomes that exit 4


class Interval(NamedTuple):
    """A ratio, and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        return math.sqrt(self.high / self.low) - 1


@dataclass(frozen=True)
class Timing:
    """Seconds, and ratios that were measured in turns. `noise` is half the interquartile range over the median."""

    median: float
    q25: float
    q75: float
    count: int
    noise: float | None
    relative: float | None = None  # its time over the yardstick's
    relative_low: float | None = None
    relative_high: float | None = None
    speedup: float | None = None  # the time of the verdict's `against` over its own
    speedup_low: float | None = None
    speedup_high: float | None = None
    processes: int | None = None
    yardstick: int | None = None  # its version
    busy: float | None = None  # the share of wall time that other work took during the turns

    def interval(self, ratio: str) -> Interval | None:
        """Of one of `RATIOS`."""
        found = [getattr(self, ratio + end) for end in ("", "_low", "_high")]
        return Interval(*found) if all(found) else None

    def with_interval(self, ratio: str, interval: Interval | None) -> "Timing":
        values: dict[str, Any] = dict(zip((ratio, f"{ratio}_low", f"{ratio}_high"), interval or (None,) * 3))
        return replace(self, **values)

    def with_wall_time_of(self, other: "Timing") -> "Timing":
        return replace(self, median=other.median, q25=other.q25, q75=other.q75, count=other.count, noise=other.noise)

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Timing":
        if len(samples) < 3:
            return cls(statistics.median(samples), min(samples), max(samples), len(samples), None)
        q25, median, q75 = statistics.quantiles(samples, n=4, method="inclusive")
        return cls(median, q25, q75, len(samples), (q75 - q25) / 2 / median)


@dataclass(frozen=True)
class Card:
    """What stands behind a device's name. Only a GPU has a name, and only a CUDA card a UUID."""

    why_absent: str | None = None
    name: str | None = None
    uuid: str | None = None


@dataclass(frozen=True)
class GpuState:
    """What NVML said of the card around a timing."""

    clock_mhz: int | None
    max_clock_mhz: int | None
    throttle_reasons: tuple[str, ...]
    other_processes: int
    unread: tuple[str, ...] = ()  # the readings that NVML refused

    @property
    def disturbances(self) -> list[str]:
        found = [f"the GPU was throttled ({reason})" for reason in self.throttle_reasons]
        if self.other_processes:
            found.append(f"{self.other_processes} other process(es) used the GPU")
        return found


def worst_state(*readings: GpuState | None) -> GpuState | None:
    states = [state for state in readings if state]
    if not states:
        return None
    return GpuState(
        min((state.clock_mhz for state in states if state.clock_mhz is not None), default=None),
        states[0].max_clock_mhz,
        tuple(sorted({reason for state in states for reason in state.throttle_reasons})),
        max(state.other_processes for state in states),
        tuple(dict.fromkeys(name for state in states for name in state.unread)),
    )


@dataclass(frozen=True)
class Measures:
    """Figures by pass and name, and why any are missing."""

    figures: dict[str, dict[str, float]]
    notes: tuple[str, ...] = ()


@dataclass(frozen=True)
class Speed:
    """Everything that was measured about how fast a case runs. It is empty for a case that was not timed."""

    timings: dict[str, Timing | None] | None = None  # by pass
    measures: dict[str, dict[str, float]] | None = None  # by pass and name
    against: str | None = None  # the implementation that its speed-ups compare with
    gpu_state: GpuState | None = None

    def timing(self, pass_name: str) -> Timing | None:
        return (self.timings or {}).get(pass_name)

    def ratio(self, pass_name: str, ratio: str) -> Interval | None:
        """Return the pass's "relative" or "speedup"."""
        timing = self.timing(pass_name)
        return timing.interval(ratio) if timing else None

    def measure(self, pass_name: str, name: str) -> float | None:
        return (self.measures or {}).get(pass_name, {}).get(name)

    @property
    def launch_bound(self) -> list[str]:
        """The passes that take the host longer to launch than the device to run."""
        on_device = {name: figures for name, figures in (self.measures or {}).items() if "launch_time" in figures}
        return [name for name, figures in on_device.items() if figures["launch_time"] > figures["device_time"]]

    @property
    def disturbed(self) -> bool:
        return bool(self.gpu_state and self.gpu_state.disturbances)


@dataclass(frozen=True)
class Ratio:
    """Candidate over baseline for one pass. `noise` is the standard deviation between process pairs."""

    outcome: Literal["faster", "same", "slower", "inconclusive"]
    ratio: float
    low: float
    high: float
    pairs: int
    noise: float
    statistic: Literal["median", "mean"] = "median"  # of the calls' times


@dataclass(frozen=True)
class Comparison:
    """What a gate makes of a case.

    The outcome is that of a `Ratio`, one of `WITHOUT_EVIDENCE`, or "new", "wrong in baseline" or "accepted".
    """

    outcome: str
    reason: str | None = None
    passes: dict[str, Ratio] = field(default_factory=dict)
    moved: dict[str, float] = field(default_factory=dict)  # value and gradient, in relative L2
    predecessor: str | None = None  # benchmark/implementation in the baseline, if either was renamed
