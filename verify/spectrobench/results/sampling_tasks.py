"""The tasks that the driver gives a worker in order to time a case, and their answers."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from spectrobench.errors import Refusal
from spectrobench.results.check import Check, Evidence
from spectrobench.results.measurements import Measures
from spectrobench.results.messages import Answer, Task
from spectrobench.suite.case import Case


class Reading(NamedTuple):
    """How many seconds one call took."""

    wall: float
    corrected: float  # without the time that other work on the machine took


@dataclass(frozen=True)
class Block:
    """The readings of a few consecutive calls in one process."""

    readings: list[Reading]
    yardstick: list[Reading] = field(default_factory=list)  # of the yardstick's call just before each, if asked for


@dataclass(frozen=True)
class Operator:
    """What one torch operator adds to one call of a pass."""

    calls: float
    seconds: float  # without the operators that it calls


class DiskFull(Refusal):
    """The worker had no room to write a file, which is not the implementation's fault."""


class SamplingTask(Task[Answer]):
    """Each kind is carried out by one method of `worker.sampling.sampler.Sampler`."""


@dataclass(frozen=True)
class PreparePasses(SamplingTask[None]):
    """Build the case and warm up these passes. `TimeBlock`, `TimeWithAsv` and `Profile` need this first."""

    case: Case
    pass_names: list[str]
    reserve_heap: bool = False
    with_yardstick: bool = False


@dataclass(frozen=True)
class TimeBlock(SamplingTask[dict[str, Block]]):
    """Time consecutive calls of a pass: at least `calls` of them, and more until `seconds` have gone by.

    A metric is the name of a pass, followed by ON_DEVICE if it means the pass's device time. The answer is keyed by
    metric, because on the CPU a block of backward yields one of forward_backward too.
    """

    metric: str
    calls: int = 1
    seconds: float = 0.0
    with_yardstick: bool = False


@dataclass(frozen=True)
class TimeWithAsv(SamplingTask[dict[str, Any]]):
    """Let asv's own runner time a pass. The answer is the runner's result, which holds the `samples`."""

    pass_name: str
    plan: str  # the path of the benchmark definitions
    arguments: tuple[str, ...]  # for the runner: benchmark folder, entry name, parameters, profile path, result file


@dataclass(frozen=True)
class Profile(SamplingTask[dict[str, Operator]]):
    """List the operators that one call of a pass runs."""

    pass_name: str


@dataclass(frozen=True)
class TakeMeasures(SamplingTask[Measures]):
    """Measure the first call, memory and device time. The worker must not have called the case yet."""

    case: Case


@dataclass(frozen=True)
class Recheck(SamplingTask[Check]):
    """Check that the passes which this worker has timed still give the verified results."""

    verified: Evidence
