"""What the driver asks of a worker that times a case, and the answers."""

from dataclasses import dataclass
from typing import NamedTuple

from spectrobench.results.check import Check, Evidence
from spectrobench.results.measurements import Measures
from spectrobench.results.messages import Answer, Task
from spectrobench.suite.case import Case


class SamplingTask(Task[Answer]):
    """Each kind is carried out by one method of `worker.sampling.sampler.Sampler`."""


@dataclass(frozen=True)
class Operator:
    calls: float
    seconds: float  # its own, without those of operators inside it


@dataclass(frozen=True)
class Profile(SamplingTask[dict[str, Operator]]):
    """For one call of an open pass."""

    name: str


@dataclass(frozen=True)
class Open(SamplingTask[None]):
    """Build and warm up these passes."""

    case: Case
    passes: list[str]
    for_turns: bool = False  # with a yardstick for each, on a heap that need not grow


@dataclass(frozen=True)
class TimeFor(SamplingTask[list[float]]):
    """Samples of an open pass's wall time."""

    name: str
    seconds: float


class Reading(NamedTuple):
    """The seconds of one call. `own` leaves out what a busy machine added."""

    wall: float
    own: float


@dataclass(frozen=True)
class TimeCalls(SamplingTask[list[Reading]]):
    """Time consecutive calls of an open pass. If `name` ends in ON_DEVICE, both readings are its device time."""

    name: str
    count: int


@dataclass(frozen=True)
class Turn:
    """Seconds of each call. The last two leave out what a busy machine added."""

    wall: list[float]
    own: list[float]
    yardstick: list[float]


@dataclass(frozen=True)
class TakeTurn(SamplingTask[dict[str, Turn]]):
    """By pass: on the CPU, a turn of backward is one of forward_backward too."""

    name: str  # of an open pass


@dataclass(frozen=True)
class TimeWithAsv(SamplingTask[None]):
    name: str  # of an open pass
    plan: str
    arguments: tuple[str, ...]  # of asv's runner


@dataclass(frozen=True)
class TakeMeasures(SamplingTask[Measures]):
    case: Case


@dataclass(frozen=True)
class Recheck(SamplingTask[Check]):
    """Of the passes that this worker has timed."""

    verified: Evidence
