"""All that passes between the driver and a worker.

A task gets any event, and then `Done`, `Raised` or `NotDone`.
"""

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from spectrobench.errors import NotMeasured, Refusal
from spectrobench.results.check import Check, Evidence, Picture
from spectrobench.results.measurements import Card
from spectrobench.results.sources import Imported, Sources
from spectrobench.results.verdict import VerdictKind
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
    reference: Evidence  # the answers of a user's reference for the timed input; empty if there is none


@dataclass(frozen=True)
class Enter(Task[None]):
    """Every worker's first task."""

    sources: Sources
    factories: tuple[str, ...] = ()
    hide_cuda: bool = False


class ReadVersions(Task[dict[str, str]]):
    pass


@dataclass(frozen=True)
class ImportModule(Task[None]):
    name: str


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
class SiblingResult:
    check: Check | None  # None where no parameter can be changed
    suspects: tuple[Sibling, ...]  # that may share state with the case


@dataclass(frozen=True)
class CheckSiblings(Task[SiblingResult]):
    case: Case


@dataclass(frozen=True)
class FollowSibling(Task[Check]):
    case: Case
    sibling: Sibling


@dataclass(frozen=True)
class Diagnosis:
    cause: str = ""
    explains: tuple[str, ...] = ()  # checks
    changes: tuple[Any, ...] = ()  # of the chain, for other cases of the implementation to try first
    picture: Picture | None = None  # of a result that is too malformed for a check to draw
    error: str | None = None  # what stopped the search, or a step of it


@dataclass(frozen=True)
class Diagnose(Task[Diagnosis]):
    case: Case
    failed: tuple[str, ...]  # checks
    seconds: float  # to search for
    changes: tuple[Any, ...] = ()


@dataclass(frozen=True)
class RunsAtAll(Task[None]):
    """Raises what a first call, in both directions, does."""

    case: Case


@dataclass(frozen=True)
class Identity:
    chain: tuple[str, ...]  # its stages, as a suite writes them
    case: Case  # with the way to call it


@dataclass(frozen=True)
class Identify(Task[Identity]):
    case: Case  # of any transform


@dataclass(frozen=True)
class Replayed:
    """What a script needs, besides the arrays, to compare them as the check did."""

    keywords: str  # of the factory or function, in Python
    input_keyword: str | None  # where the function takes its input by name
    quantity: str | None = None  # None if there is no right answer to compare with
    row: int = 0
    order: float = 2  # of the norm
    limit: float | None = None  # None where any finite result passes
    is_scalar: bool = False
    picture: Picture | None = None
    raised: str = ""  # the name of the exception's type, if the check met one


@dataclass(frozen=True)
class Replay(Task[Replayed]):
    """Ask one check again, and save what it compared."""

    case: Case
    check: str
    file: str
    post_mortem: bool


@dataclass(frozen=True)
class Started:
    step: str  # to blame if the worker stops


@dataclass(frozen=True)
class Done:
    answer: Any


@dataclass(frozen=True)
class Raised:
    kind: VerdictKind
    description: str
    refusal: Refusal | None  # other exceptions need not survive pickling
    frames: tuple[str, ...] = ()


@dataclass(frozen=True)
class NotDone:
    """The host or spectrobench itself stopped the task, so the implementation is not to blame."""

    error: NotMeasured


ProgressEvent = Started | Check | Picture  # each restarts the time limit
Message = ProgressEvent | Imported | Done | Raised | NotDone
