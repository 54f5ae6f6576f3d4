"""The messages between the driver and a worker.

The driver sends a task. The worker answers with any number of events, and then with `Done`, `Raised` or `NotDone`.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from spectrobench.errors import NotMeasured, Refusal
from spectrobench.results.check import Check, Evidence, Picture
from spectrobench.results.measurements import Card, Measures
from spectrobench.results.sources import Imported, Sources
from spectrobench.results.verdict import VerdictKind
from spectrobench.stages import ArrayFile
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
    cores: int = 1  # for the oracle
    shared_folder: Path | None = None  # through which cases of one point share their answers at the timed shape


@dataclass(frozen=True)
class FirstRun:
    """The results on the timed input are right, so a second process can start to repeat them."""

    evidence: Evidence


class VerifySmall(Verify):
    """Run the checks that work on `case.small`. They leave no proof."""


@dataclass(frozen=True)
class MemoryStep:
    """The check `memory` is about to make this run, with all its guards."""

    plan: int
    audio_shape: tuple[int, ...] | None  # None if it only builds the case


@dataclass(frozen=True)
class IfItCrashes:
    """The check `memory` is searching for a fault. If its process crashes now, that proves this finding."""

    finding: Check | None


@dataclass(frozen=True)
class CheckMemory(Task[Check]):
    case: Case
    crashed: MemoryStep | None = None  # where an earlier process crashed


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
class Trigger:
    """What makes the implementation raise on one probe."""

    check: str
    probe_id: str  # empty for an exception that stopped the case
    cause: str
    features: tuple[str, ...]  # whose absence would explain it


@dataclass(frozen=True)
class Diagnosis:
    cause: str = ""
    explains: tuple[str, ...] = ()  # the names of the failed checks that the cause accounts for
    changes: tuple[Any, ...] = ()  # what differs in the chain. The implementation's other cases try these first
    picture: Picture | None = None  # of a result that is too malformed for a check to draw
    error: str | None = None  # what stopped the search, or a step of it
    finding: str = ""  # replaces what the failed checks say, where that is only a symptom of a wrong declaration
    triggers: tuple[Trigger, ...] = ()


@dataclass(frozen=True)
class Diagnose(Task[Diagnosis]):
    """Search for the cause of a case's failure."""

    case: Case
    failed: tuple[str, ...]  # the names of the checks
    seconds: float  # how long the search may take
    changes: tuple[Any, ...] = ()
    raised: tuple[str, ...] = ()  # the names of the checks in which the implementation raised


@dataclass(frozen=True)
class RunsAtAll(Task[None]):
    """Call the implementation once, forward and backward. The task raises if that does."""

    case: Case


@dataclass(frozen=True)
class MeasuredStage:
    """A bank or a window that no formula gives."""

    word: str
    file: ArrayFile
    difference: str  # from the nearest formula, as a sentence


@dataclass(frozen=True)
class Identity:
    chain: tuple[str, ...]  # its stages, as a suite writes them. There are none if the nearest chain is far off
    case: Case  # with the way to call it
    facts: tuple[str, ...]  # what was measured, whatever the chain is
    measured: tuple[MeasuredStage, ...] = ()
    remarks: tuple[str, ...] = ()  # on the ways of calling it


@dataclass(frozen=True)
class Identify(Task[Identity]):
    """Find how to call an implementation, and the chain that it computes."""

    case: Case  # its transform is ignored
    file_names: dict[str, str]  # for a measured "bank" and "window"
    crashing_clips: frozenset[str] = frozenset()  # the digests of those on which an earlier process crashed


@dataclass(frozen=True)
class Calling:
    """`identify` is about to call the implementation on the clip with this digest, or has finished with those."""

    digest: str | None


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
    calling: dict[str, Any] = field(default_factory=dict)  # what else its kind's script needs, such as a model's inputs


@dataclass(frozen=True)
class Replay(Task[Replayed]):
    """Run one check again, and save what it compared."""

    case: Case
    check: str
    file: str
    post_mortem: bool
    failure: Check | None = None  # the result of the probe that the report shows


# The tasks that time a case, and their answers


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
    bandwidth: float | None = None  # of the device, if an earlier case has measured it


class MeasureStream(SamplingTask[Measures]):
    """Measure the time of a stream's chunks, and its delay. It needs `PreparePasses` first."""


class ReadDelay(SamplingTask[float | None]):
    """Read a stream's delay, in seconds, from its last pass. It needs `PreparePasses` first, and calls nothing."""


@dataclass(frozen=True)
class Recheck(SamplingTask[Check]):
    """Check that the passes which this worker has timed still give the verified results."""

    verified: Evidence


# What a worker sends back


@dataclass(frozen=True)
class Started:
    step: str  # the step that is blamed if the worker stops


@dataclass(frozen=True)
class Remarks:
    sentences: tuple[str, ...]  # what the subject asks every report to say, whatever the verdict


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


# Each of these restarts the time limit.
ProgressEvent = Started | Remarks | Check | Picture | FirstRun | MemoryStep | IfItCrashes | Calling
Message = ProgressEvent | Imported | Done | Raised | NotDone
