"""A case's timings and other figures, the state of its card, and its ratios to a baseline."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NamedTuple, get_args

YARDSTICK = 1  # the yardstick's version. Ratios to different versions are never compared
ON_DEVICE = "_on_device"  # after the name of a pass, it means that pass's device time
PASS_TITLES = {"forward": "forward", "backward": "backward", "forward_backward": "forward + backward"}
METRIC_TITLES = PASS_TITLES | {name + ON_DEVICE: f"{title}, on device" for name, title in PASS_TITLES.items()}
RATIOS = ("relative", "speedup")

# What a gate can make of a case.
SpeedOutcome = Literal["faster", "same", "slower", "inconclusive"]
OutcomeWithoutEvidence = Literal["not compared", "lost", "moved", "not run"]  # these exit 4
GateOutcome = Literal[
    SpeedOutcome, OutcomeWithoutEvidence, "longer delay", "new", "wrong in baseline", "accepted", "not timed"
]
WITHOUT_EVIDENCE: tuple[OutcomeWithoutEvidence, ...] = get_args(OutcomeWithoutEvidence)


class Interval(NamedTuple):
    """A ratio, and its 95% interval."""

    value: float
    low: float
    high: float

    @property
    def margin(self) -> float:
        """This is the fraction by which the ratio may be off, in either direction."""
        return math.sqrt(self.high / self.low) - 1


OVER_ITSELF = Interval(1.0, 1.0, 1.0)  # the speed-up of the implementation that others are compared with


@dataclass(frozen=True)
class Timing:
    """The wall time of one pass in seconds, and its ratios where they were measured."""

    median: float
    q25: float
    q75: float
    count: int
    noise: float | None  # half the interquartile range over the median
    relative: float | None = None  # its time over the yardstick's
    relative_low: float | None = None
    relative_high: float | None = None
    speedup: float | None = None  # the time of the verdict's `against` over its own
    speedup_low: float | None = None
    speedup_high: float | None = None
    processes: int | None = None  # how many the ratios rest on
    yardstick: int | None = None  # its version
    interleaved: float | None = None  # the median of the calls that the ratios rest on, without what other work took
    busy: float | None = None  # the fraction of wall time that other work took while the ratios were measured

    def interval(self, ratio: str) -> Interval | None:
        """Return this pass's "relative" or "speedup", or None if that was not measured."""
        values = [getattr(self, name) for name in _interval_fields(ratio)]
        return Interval(*values) if all(values) else None

    def with_interval(self, ratio: str, interval: Interval | None) -> "Timing":
        values: dict[str, Any] = dict(zip(_interval_fields(ratio), interval or (None, None, None)))
        return replace(self, **values)

    def with_wall_time_of(self, other: "Timing") -> "Timing":
        return replace(self, median=other.median, q25=other.q25, q75=other.q75, count=other.count, noise=other.noise)

    @classmethod
    def of(cls, samples: Sequence[float]) -> "Timing":
        if len(samples) < 3:
            return cls(statistics.median(samples), min(samples), max(samples), len(samples), None)
        q25, median, q75 = statistics.quantiles(samples, n=4, method="inclusive")
        return cls(median, q25, q75, len(samples), (q75 - q25) / 2 / median)


def _interval_fields(ratio: str) -> tuple[str, str, str]:
    return ratio, f"{ratio}_low", f"{ratio}_high"


@dataclass(frozen=True)
class Card:
    """The hardware behind a device such as "cuda:1". Only a GPU has a name, and only a CUDA card has a UUID."""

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
    """Combine several readings of one card into one that shows every disturbance."""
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
    """What was measured of a case besides its steady time, by pass and name. The notes say why any is missing."""

    figures: dict[str, dict[str, float]]
    notes: tuple[str, ...] = ()
    bandwidth: float | None = None  # the bytes that a plain copy on its device reads and writes per second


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
        """These passes take the host longer to launch than the device to run."""
        on_device = {name: figures for name, figures in (self.measures or {}).items() if "launch_time" in figures}
        return [name for name, figures in on_device.items() if figures["launch_time"] > figures["device_time"]]

    @property
    def disturbed(self) -> bool:
        return bool(self.gpu_state and self.gpu_state.disturbances)


@dataclass(frozen=True)
class Ratio:
    """A gate's estimate of the candidate's time over the baseline's, for one pass."""

    outcome: SpeedOutcome
    ratio: float
    low: float
    high: float
    pairs: int  # of processes
    noise: float  # the standard deviation of the pairs' log ratios
    # "median" is the stored name for a comparison of typical calls, and "mean" for one of the mean call.
    statistic: Literal["median", "mean"] = "median"


def milliseconds(seconds: float) -> str:
    """Write an exact length of audio, with enough digits to show a difference of one sample."""
    return f"{1000 * seconds:.3f}".rstrip("0").rstrip(".") + " ms"


@dataclass(frozen=True)
class Delays:
    """A stream's delay in both versions of a gate, in seconds of audio. It is None for a version that has none."""

    baseline: float | None
    candidate: float | None
    accepted: bool = False  # whether `gate.accept` covers the case

    @property
    def rose(self) -> bool:
        """A delay is counted in samples and has no noise, so no threshold applies."""
        return self.baseline is not None and self.candidate is not None and self.candidate > self.baseline

    @property
    def blocks(self) -> bool:
        return self.rose and not self.accepted

    def rise_in_words(self) -> str:
        assert self.baseline is not None and self.candidate is not None
        return f"its delay rose from {milliseconds(self.baseline)} to {milliseconds(self.candidate)}"


@dataclass(frozen=True)
class Comparison:
    """What a gate makes of a case."""

    outcome: GateOutcome
    reason: str | None = None
    passes: dict[str, Ratio] = field(default_factory=dict)
    moved: dict[str, float] = field(default_factory=dict)  # how far value and gradient moved, in relative L2
    predecessor: str | None = None  # benchmark/implementation in the baseline, if either was renamed
    delay: Delays | None = None  # only where a version is a stream
    notes: tuple[str, ...] = ()  # how the two versions were called differently, or not as their own suites say

    @property
    def has_slower_pass(self) -> bool:
        return self.outcome == "slower" or any(ratio.outcome == "slower" for ratio in self.passes.values())

    @property
    def delay_blocks(self) -> bool:
        return self.delay is not None and self.delay.blocks
