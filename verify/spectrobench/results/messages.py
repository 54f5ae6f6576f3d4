"""The messages between the driver and a worker.

The driver sends a task. The worker answers with any number of events, and then with `Done`, `Raised` or `NotDone`.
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
    """A request to a worker. `worker.tasks.Executor` has one method for each kind."""


@dataclass(frozen=True)
class Sibling:
    """A variant of a case in which one parameter has another value."""

    key: str
    value: Any


@dataclass(frozen=True)
class Proof:
    """What a case leaves behind if its value and gradient are right."""

    first_run: Evidence  # the results on the timed input, which a second process must repeat
    checksums: frozenset[str]  # of all results that agreed with the oracle
    strict_mode: str | None  # whether torch's strict deterministic mode accepts the case
    reference: Evidence  # the answers of a user's reference for the timed input; empty if there is none


@dataclass(frozen=True)
class Enter(Task[None]):
    """Set up imports for the code under test. This is every worker's first task."""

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
    """Run the checks that share one process. Each result is sent as an event."""

    case: Case


class VerifySmall(Verify):
    """Run the checks that work on `case.small`. They leave no proof."""


@dataclass(frozen=True)
class Repeat(Task[Check]):
    """Run the timed call in a fresh process, and compare its results with those of the process that verified it."""

    case: Case
    first_run: Evidence
    after_inference: bool  # whether the process's first call is one under inference_mode


@dataclass(frozen=True)
class SiblingResult:
    check: Check | None  # None where no parameter can be changed
    suspects: tuple[Sibling, ...]  # the siblings that may share state with the case


@dataclass(frozen=True)
class CheckSiblings(Task[SiblingResult]):
    """Build the case and then its siblings, and see whether the case is still right."""

    case: Case


@dataclass(frozen=True)
class FollowSibling(Task[Check]):
    """In a fresh process, build the sibling first, and see whether the case is right after it."""

    case: Case
    sibling: Sibling


@dataclass(frozen=True)
class Diagnosis:
    cause: str = ""
    explains: tuple[str, ...] = ()  # the names of the failed checks that the cause accounts for
    changes: tuple[Any, ...] = ()  # what differs in the chain. The implementation's other cases try these first
    picture: Picture | None = None  # of a result that is too malformed for a check to draw
    error: str | None = None  # what stopped the search, or a step of it


@dataclass(frozen=True)
class Diagnose(Task[Diagnosis]):
    """Search for the cause of a case's failure."""

    case: Case
    failed: tuple[str, ...]  # the names of the checks
    seconds: float  # how long the search may take
    changes: tuple[Any, ...] = ()


@dataclass(frozen=True)
class RunsAtAll(Task[None]):
    """Call the implementation once, forward and backward. The task raises if that does."""

    case: Case


@dataclass(frozen=True)
class Identity:
    chain: tuple[str, ...]  # its stages, as a suite writes them
    case: Case  # with the way to call it


@dataclass(frozen=True)
class Identify(Task[Identity]):
    """Find how to call an implementation, and the chain that it computes."""

    case: Case  # its transform is ignored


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
    """Run one check again, and save what it compared."""

    case: Case
    check: str
    file: str
    post_mortem: bool


@dataclass(frozen=True)
class Started:
    step: str  # the step that is blamed if the worker stops


@dataclass(frozen=True)
class Done:
    answer: Any


@dataclass(frozen=True)
class Raised:
    """The implementation raised an exception that ended the task."""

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
