"""Fresh processes that take turns on one core."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import psutil

from spectrobench.errors import Unsupported
from spectrobench.results import GpuState, worst_state
from spectrobench.results.sampling_tasks import Open, Reading, Recheck, TimeCalls
from spectrobench.suite.case import Case
from spectrobench.verification.client import Worker, WorkerError
from spectrobench.verification.judgement import Crash
from spectrobench.verification.verifier import Verified, Verifier


@dataclass
class Side:
    """A case on one side. Its verdict is amended with whatever goes wrong while it is timed."""

    verifier: Verifier
    case: Case
    samples: dict[str, list[float]] = field(default_factory=dict)
    unmeasurable: dict[str, str] = field(default_factory=dict)  # device times, each with the reason
    gpu_state: GpuState | None = None

    @property
    def verified(self) -> Verified:
        return self.verifier.verified[self.case.id]

    def time_block(self, worker: Worker, name: str, calls: int) -> list[Reading] | None:
        """Time a few consecutive calls. None for a device time that cannot be measured."""
        with self.blamed():
            try:
                block = worker.call(TimeCalls(name, calls))
            except WorkerError as error:
                if not isinstance(error.refusal, Unsupported):
                    raise
                self.unmeasurable[name] = str(error.refusal)
                return None
        self.samples.setdefault(name, []).extend(reading.wall for reading in block)
        return block

    def read_gpu_state(self, own_processes: int) -> None:
        now = self.verifier.interpreter.gpu_state(self.case.device, own_processes)
        self.gpu_state = worst_state(self.gpu_state, now)

    @contextlib.contextmanager
    def blamed(self) -> Iterator[None]:
        try:
            yield
        except WorkerError as error:
            self.verifier.amend(self.case, Crash.of(error, "timing"))
            raise


Running = list[tuple[Side, Worker]]


@contextlib.contextmanager
def opened(sides: Sequence[Side], passes: Sequence[str], index: int, for_turns: bool = False) -> Iterator[Running]:
    """A fresh process for each side, checked again when the block ends. Raises `WorkerError` once a side is blamed."""
    with contextlib.ExitStack() as stack:
        running = []
        for side in sides:
            with side.blamed():
                running.append((side, stack.enter_context(side.verifier.worker(side.case, second=index // 2 % 2 == 0))))
        openings = [
            worker.start(Open(side.case, [name for name in passes if name in side.case.passes], for_turns))
            for side, worker in running
        ]
        for side, wait in zip(sides, openings):
            with side.blamed():
                wait()
        if sides[0].case.threads == 1:
            _share_a_core([worker for _, worker in running])
        yield running
        for _, worker in running:
            _pin(worker, [])
        rechecks = [worker.start(Recheck(side.verified.evidence)) for side, worker in running]
        for side, answer in zip(sides, rechecks):
            with side.blamed():
                side.verifier.amend(side.case, answer())


def _share_a_core(workers: list[Worker]) -> None:
    """Cores differ in speed and load. Both sides get the one that the scheduler picks for a waking process."""
    if hasattr(psutil.Process, "cpu_num"):
        with contextlib.suppress(psutil.Error):
            core = workers[0].process.cpu_num()
            for worker in workers:
                _pin(worker, [core])


def _pin(worker: Worker, cores: list[int]) -> None:
    """No cores means those of this process. A worker that has died is reported by its next task."""
    if hasattr(psutil.Process, "cpu_affinity"):
        with contextlib.suppress(psutil.Error):
            worker.process.cpu_affinity(cores or psutil.Process().cpu_affinity())
