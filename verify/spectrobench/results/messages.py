"""All that passes between the driver and a worker. A task gets any headway, and then `Done` or `Raised`."""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from spectrobench.errors import Refusal
from spectrobench.results.check import Check, Evidence
from spectrobench.results.measurements import Card, Measures
from spectrobench.results.sources import Imported, Sources
from spectrobench.suite.case import Case

Answer = TypeVar("Answer")


class Task(Generic[Answer]):
    """Each kind is carried out by one method of `worker.tasks.Executor`."""


@dataclass(frozen=True)
class Sibling:
    """The case, with one parameter changed."""

    key: str
    value: Any


@dataclass(frozen=True)
class Proof:
    """What a case leaves behind if its value and gradient are right."""

    first_run: Evidence  # for a second process to repeat
    checksums: frozenset[str]  # of all results that agreed with the oracle
    strict_mode: str | None


@dataclass(frozen=True)
class Enter(Task[None]):
    """Every worker's first task."""

    sources: Sources
    factories: tuple[str, ...] = ()
    hide_cuda: bool = False


class ReadVersions(Task[dict[str, str]]):
    pass


@dataclass(frozen=True)
class ReadCard(Task[Card]):
    device: str


@dataclass(frozen=True)
class ReadFreeMemory(Task[int]):
    device: str


@dataclass(frozen=True)
class Verify(Task[Proof | None]):
    case: Case


class VerifySmall(Verify):
    """Of `case.small`. It leaves no proof."""


@dataclass(frozen=True)
class Repeat(Task[Check]):
    case: Case
    first_run: Evidence
    after_inference: bool  # whether the process's first call is one under inference_mode


@dataclass(frozen=True)
class Met:
    check: Check | None  # None where no parameter can be changed
    suspects: tuple[Sibling, ...]  # that may share state with the case


@dataclass(frozen=True)
class MeetSiblings(Task[Met]):
    case: Case


@dataclass(frozen=True)
class FollowSibling(Task[Check]):
    case: Case
    sibling: Sibling


@dataclass(frozen=True)
class Open(Task[None]):
    """Build and warm up these passes."""

    case: Case
    passes: list[str]


@dataclass(frozen=True)
class TimeFor(Task[list[float]]):
    """Samples of an open pass's wall time, or of its device time if `name` ends in ON_DEVICE."""

    name: str
    seconds: float


@dataclass(frozen=True)
class TimeWithAsv(Task[None]):
    name: str  # of an open pass
    plan: str
    arguments: tuple[str, ...]  # of asv's runner


@dataclass(frozen=True)
class TakeMeasures(Task[Measures]):
    case: Case


@dataclass(frozen=True)
class Recheck(Task[Check]):
    """Of the passes that this worker has timed."""

    verified: Evidence


@dataclass(frozen=True)
class Started:
    step: str  # to blame if the worker stops


@dataclass(frozen=True)
class Done:
    answer: Any


@dataclass(frozen=True)
class Raised:
    description: str
    refusal: Refusal | None  # other exceptions need not survive pickling


Headway = Started | Check  # each restarts the time limit
Message = Headway | Imported | Done | Raised
