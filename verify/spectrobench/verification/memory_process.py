"""The driver's side of the check `memory`. There a crash is a finding, so the worker says beforehand what it means."""

from dataclasses import dataclass

from spectrobench.results import Check
from spectrobench.results.messages import CheckMemory, IfItCrashes, MemoryStep, ProgressEvent
from spectrobench.suite.case import Case
from spectrobench.suite.checks import Tier, in_tier
from spectrobench.verification.client import StartWorker, WorkerError
from spectrobench.verification.judgement import Crash

(MEMORY,) = in_tier(Tier.MEMORY)


def check_memory(case: Case, start: StartWorker) -> Check | Crash:
    """Return the check's result, or else what stopped it."""
    for feature in MEMORY.needs:
        if reason := case.implementation.lacks.get(feature):
            return Check("unsupported", name=MEMORY.name, detail=reason, kind="not_run", probe_id=MEMORY.name)
    crashed = None
    while True:
        progress = _Progress()
        try:
            with start() as worker:
                worker.on_progress = progress.add
                return worker.call(CheckMemory(case, crashed))
        except WorkerError as error:
            if error.kind == "crash" and progress.finding:
                return progress.finding
            if error.kind != "crash" or progress.step in (None, crashed):
                return Crash.of(error, MEMORY.name)
            crashed = progress.step  # the next process searches for the reason, and goes on from there


@dataclass
class _Progress:
    step: MemoryStep | None = None  # the one that is running with all its guards
    finding: Check | None = None

    def add(self, event: ProgressEvent) -> None:
        self.step = event if isinstance(event, MemoryStep) else None
        self.finding = event.finding if isinstance(event, IfItCrashes) else None
