"""The scheduler: it starts a fresh process for each case, interleaves their timed calls, and checks them again.

A *block* is a few consecutive calls in one process. A *round* is one fresh set of processes, whose blocks are
interleaved so that neighbouring blocks meet the same load. The gate, `compare` and `relative` all consist of rounds.

A *metric* is what a block times: the name of a pass, followed by ON_DEVICE if it means the pass's device time.
"""

import contextlib
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import psutil

from spectrobench.errors import NotMeasured, Unsupported
from spectrobench.measure.intervals import WARM_UP_BLOCKS
from spectrobench.results import GpuState, worst_state
from spectrobench.results.measurements import ON_DEVICE
from spectrobench.results.messages import Answer, Block, DiskFull, PreparePasses, ReadDelay, Recheck, Task, TimeBlock
from spectrobench.suite.case import Case
from spectrobench.verification.client import Worker, WorkerError
from spectrobench.verification.judgement import Crash
from spectrobench.verification.verifier import Verified, Verifier

# A block is mostly one call: the closer in time two blocks are, the more alike is their load.
BLOCK_SECONDS = 0.001
# This many blocks meet a slowdown that comes on every tenth call, however long a call takes.
BLOCKS_FOR_THE_MEAN = WARM_UP_BLOCKS + 10
# A long timing looks for rarer slow calls. It ends after this many calls, or this many seconds.
LONG_CALLS = 100
LONG_SECONDS = 1.0
# A slow call that comes regularly would fall on the same blocks in every round. All rounds would then meet one too
# many or too few, and agree on a wrong mean. So a long timing first skips these numbers of calls, round by round.
SKIPPED_CALLS = (0, 3, 6, 9, 2, 5, 8, 1, 4, 7)

# A block with the yardstick lasts this long, so that a short call is not judged by its first run after a switch.
YARDSTICK_BLOCK_SECONDS = 0.004
# Neighbouring calls differ by 5% to 8% on a shared host, and processes by up to 3%, so a few blocks are enough.
# Slow calls get the smaller number, once a pass has taken the given seconds for each process.
MIN_YARDSTICK_BLOCKS = 3
MAX_YARDSTICK_BLOCKS = 6
YARDSTICK_PASS_SECONDS = 0.5


@dataclass(eq=False)
class Participant:
    """A verified case that is being timed. Whatever goes wrong meanwhile is added to its verdict."""

    verifier: Verifier
    case: Case
    unmeasurable: dict[str, str] = field(default_factory=dict)  # why a device time cannot be taken, by metric
    gpu_state: GpuState | None = None
    printed: list[str] = field(default_factory=list)  # by each of its processes
    delay: float | None = None  # of a stream, in seconds. Its first round reads it

    @property
    def verified(self) -> Verified:
        return self.verifier.verified[self.case.id]

    @property
    def is_timed(self) -> bool:
        return self.verified.verdict.is_timed

    def read_gpu_state(self, own_processes: int) -> None:
        now = self.verifier.interpreter.gpu_state(self.case.device, own_processes)
        self.gpu_state = worst_state(self.gpu_state, now)

    @contextlib.contextmanager
    def blamed_for_errors(self) -> Iterator[None]:
        """Add a crash, hang or exception of the worker to the verdict, and raise it again."""
        try:
            yield
        except WorkerError as error:
            if isinstance(error.refusal, DiskFull):
                raise NotMeasured(f"cannot write the samples of {self.case.id}: {error.refusal}") from None
            self.verifier.amend(self.case, Crash.of(error, "timing"))
            raise


@dataclass(frozen=True)
class TimingProcess:
    """The fresh process in which a participant is timed."""

    participant: Participant
    worker: Worker

    def call(self, task: Task[Answer]) -> Answer:
        with self.participant.blamed_for_errors():
            return self.worker.call(task)

    def time_block(self, task: TimeBlock) -> dict[str, Block]:
        """Time one block. The answer is empty for a device time that cannot be taken."""
        with self.participant.blamed_for_errors():
            try:
                return self.worker.call(task)
            except WorkerError as error:
                if not (task.metric.endswith(ON_DEVICE) and isinstance(error.refusal, Unsupported)):
                    raise
                self.participant.unmeasurable[task.metric] = str(error.refusal)
                return {}


class TimingLength(NamedTuple):
    """How long a round goes on timing one metric, at least."""

    blocks: int = 0  # for each process
    seconds: float = 0.0
    is_long: bool = False  # then it goes on to LONG_CALLS or LONG_SECONDS, to meet rare slow calls


Blocks = dict[Participant, list[Block]]  # of one metric in one round. Blocks at the same index were neighbours


@contextlib.contextmanager
def fresh_processes(participants: Sequence[Participant], second_server: bool = False) -> Iterator[list[TimingProcess]]:
    """Start a process for each participant. On exit, check that what each one timed still gives the right results.

    If a process stops, its participant's verdict says so, and `WorkerError` is raised.
    """
    with contextlib.ExitStack() as stack:
        processes = [stack.enter_context(_fresh_process(participant, second_server)) for participant in participants]
        yield processes
        rechecks = [Recheck(participant.verified.evidence) for participant in participants]
        for participant, check in zip(participants, _call_in_parallel(processes, rechecks)):
            participant.verifier.amend(participant.case, check)


def run_round(
    participants: Sequence[Participant], lengths: Mapping[str, TimingLength], index: int, with_yardstick: bool = False
) -> dict[str, Blocks] | None:
    """Time the metrics that `lengths` names, and return their blocks. Return None if a process stopped.

    The result may hold forward_backward unasked, and lacks a device time that could not be taken. `index` counts the
    rounds of these participants. It varies their order and their fork server, so that neither biases a ratio.
    """
    if index % 2:
        participants = participants[::-1]
    passes_add_up = not any(each.case.implementation.kind.fuses_passes for each in participants)
    if participants[0].case.device == "cpu" and passes_add_up:
        lengths = _with_forward_backward_taken_from_backward(lengths)
    preparations = [
        PreparePasses(each.case, _passes_for(each.case, lengths), reserve_heap=True, with_yardstick=with_yardstick)
        for each in participants
    ]
    found: dict[str, Blocks] = {}
    try:
        with fresh_processes(participants, second_server=index % 4 < 2) as processes:
            list(_call_in_parallel(processes, preparations))
            _read_delays(processes)
            with _on_one_core(processes):
                for metric, length in lengths.items():
                    by_metric = _interleave(processes, metric, length, index, with_yardstick)
                    found |= {name: blocks for name, blocks in by_metric.items() if passes_add_up or name == metric}
                    for participant in participants:
                        participant.read_gpu_state(own_processes=len(processes))
    except WorkerError:
        return None
    return found


def _read_delays(processes: Sequence[TimingProcess]) -> None:
    """A stream's delay repeats exactly, so it is read once, from the pass that warmed its process up."""
    for process in processes:
        participant = process.participant
        if participant.case.chunk and participant.delay is None:
            participant.delay = process.call(ReadDelay())


def _with_forward_backward_taken_from_backward(lengths: Mapping[str, TimingLength]) -> dict[str, TimingLength]:
    """On the CPU, timing backward yields forward_backward too. So time only that, for the longer of their lengths."""
    merged = dict(lengths)
    if "forward_backward" in merged:
        both = merged.pop("forward_backward")
        backward = merged.get("backward", both)
        merged["backward"] = TimingLength(
            max(both.blocks, backward.blocks), max(both.seconds, backward.seconds), both.is_long or backward.is_long
        )
    return merged


def _passes_for(case: Case, lengths: Mapping[str, TimingLength]) -> list[str]:
    return [pass_name for pass_name in case.passes if pass_name in lengths or pass_name + ON_DEVICE in lengths]


def _interleave(
    processes: Sequence[TimingProcess], metric: str, length: TimingLength, round_index: int, with_yardstick: bool
) -> dict[str, Blocks]:
    """Time one metric in all processes that have its pass: first beside the yardstick, and then for `length`."""
    processes = [each for each in processes if metric.removesuffix(ON_DEVICE) in each.participant.case.passes]
    if not processes:
        return {}
    skipped_calls = SKIPPED_CALLS[round_index % len(SKIPPED_CALLS)]
    if length.is_long and skipped_calls:
        for process in processes:
            process.time_block(TimeBlock(metric, calls=skipped_calls))
    interleaving = _Interleaving(processes, metric)
    while with_yardstick and interleaving.needs_yardstick_block():
        interleaving.add_blocks(TimeBlock(metric, seconds=YARDSTICK_BLOCK_SECONDS, with_yardstick=True))
    while not interleaving.has_reached(length):
        for _ in range(2):  # `add_blocks` reverses the order each time, so two of them complete one ABBA
            # All make the same number of calls, so that work which recurs every so many calls meets them alike.
            if not interleaving.add_blocks(TimeBlock(metric, calls=interleaving.calls_for_a_block())):
                return {}
    return dict(interleaving.by_metric)


class _Interleaving:
    """The blocks of one metric while they are taken, in the order ABBA, which cancels a steady drift."""

    def __init__(self, processes: Sequence[TimingProcess], metric: str) -> None:
        self.by_metric: dict[str, Blocks] = defaultdict(lambda: defaultdict(list))
        self._processes = processes
        self._blocks = self.by_metric[metric]
        self._count = 0  # of blocks, in each process
        self._start = time.monotonic()

    def add_blocks(self, task: TimeBlock) -> bool:
        """Take one more block in each process. Return False if one of them cannot time this metric."""
        order = self._processes[::-1] if self._count % 2 else self._processes
        for process in order:
            answer = process.time_block(task)
            if not answer:
                return False
            for metric, block in answer.items():
                self.by_metric[metric][process.participant].append(block)
        self._count += 1
        return True

    def calls_for_a_block(self) -> int:
        """Estimate how many calls of the slowest participant fit in one block."""
        if not self._count:
            return 1
        latest = [blocks[-1] for blocks in self._blocks.values()]
        slowest = max(statistics.median(reading.wall for reading in block.readings) for block in latest)
        return max(1, round(BLOCK_SECONDS / slowest))

    def needs_yardstick_block(self) -> bool:
        if self._count < MIN_YARDSTICK_BLOCKS:
            return True
        return self._count < MAX_YARDSTICK_BLOCKS and self._elapsed() < YARDSTICK_PASS_SECONDS * len(self._processes)

    def has_reached(self, length: TimingLength) -> bool:
        if self._count < length.blocks or self._elapsed() < length.seconds:
            return False
        return not length.is_long or self._calls_after_warm_up() >= LONG_CALLS or self._elapsed() >= LONG_SECONDS

    def _calls_after_warm_up(self) -> int:
        return min(sum(len(block.readings) for block in blocks[WARM_UP_BLOCKS:]) for blocks in self._blocks.values())

    def _elapsed(self) -> float:
        return time.monotonic() - self._start


@contextlib.contextmanager
def _fresh_process(participant: Participant, second_server: bool) -> Iterator[TimingProcess]:
    with contextlib.ExitStack() as stack:
        with participant.blamed_for_errors():
            worker = stack.enter_context(participant.verifier.worker(participant.case, second=second_server))
        try:
            yield TimingProcess(participant, worker)
        finally:
            participant.printed.append(worker.output())


def _call_in_parallel(processes: Sequence[TimingProcess], tasks: Sequence[Task[Answer]]) -> Iterator[Answer]:
    """Start one task in each process, and then yield their answers in order."""
    waits = [process.worker.start(task) for process, task in zip(processes, tasks)]
    for process, wait in zip(processes, waits):
        with process.participant.blamed_for_errors():
            answer = wait()
        yield answer


@contextlib.contextmanager
def _on_one_core(processes: Sequence[TimingProcess]) -> Iterator[None]:
    """Cores differ in speed and load, so single-threaded processes all get the core that the first one last ran on."""
    can_pin = hasattr(psutil.Process, "cpu_num") and hasattr(psutil.Process, "cpu_affinity")
    if not can_pin or processes[0].participant.case.threads > 1:
        yield
        return
    with contextlib.suppress(psutil.Error):
        _pin(processes, [processes[0].worker.process.cpu_num()])
    yield
    _pin(processes, psutil.Process().cpu_affinity())


def _pin(processes: Sequence[TimingProcess], cores: list[int]) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):  # a worker that has died is reported by its next task
            process.worker.process.cpu_affinity(cores)
            if process.participant.case.device == "cpu":  # JAX computes on a thread of its own, even with one
                for thread in process.worker.process.threads():
                    psutil.Process(thread.id).cpu_affinity(cores)
