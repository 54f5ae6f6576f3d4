"""The questions that need a process in which nothing has been built or called."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass

from spectrobench.results import Check
from spectrobench.results.check import CheckKind
from spectrobench.results.messages import CheckSiblings, FollowSibling, Proof, Repeat, SiblingResult
from spectrobench.suite.case import Case
from spectrobench.verification.client import Worker, WorkerError
from spectrobench.verification.judgement import Crash

Start = Callable[[], AbstractContextManager[Worker]]

KEPT = "it keeps what it made under inference_mode. Make that when it is built, or under `torch.inference_mode(False)`"


@dataclass
class _SecondProcess:
    repeated: Check | None = None
    met: SiblingResult | None = None
    error: WorkerError | None = None

    @property
    def frames(self) -> tuple[str, ...]:
        return self.error.frames if self.error else ()

    @property
    def agrees(self) -> bool:
        return bool(self.repeated and self.repeated.passed)


def in_fresh_processes(case: Case, proof: Proof, start: Start) -> Iterator[Check | Crash]:
    """One process answers for `determinism` and `life`. Only if it objects does another tell which is at fault."""
    after_inference = "other_calls" not in case.mode.lacks
    second = _second_process(Repeat(case, proof.first_run, after_inference), start)
    if after_inference and not second.agrees:
        first, second = second, _second_process(Repeat(case, proof.first_run, after_inference=False), start)
        if second.agrees:
            what = "another result" if first.repeated else f"raised {first.error}"
            kind: CheckKind = "comparison" if first.repeated else "exception"
            probe = f"{what}, after a process's first call was under inference_mode"
            yield Check("fail", probe=probe, name="life", cause=KEPT, frames=first.frames, kind=kind)
    if second.repeated:
        yield second.repeated
    elif second.error:
        yield Crash.of(second.error, "determinism")
    if second.met:
        yield from _after_suspects(case, second.met, start)
    elif second.agrees:
        yield _stopped(second.error)


def _second_process(task: Repeat, start: Start) -> _SecondProcess:
    found = _SecondProcess()
    try:
        with start() as worker:
            found.repeated = worker.call(task)
            if found.agrees:
                found.met = worker.call(CheckSiblings(task.case))
    except WorkerError as error:
        found.error = error
    return found


def _after_suspects(case: Case, met: SiblingResult, start: Start) -> Iterator[Check]:
    if met.check:
        yield met.check
    for sibling in met.suspects:
        try:
            with start() as worker:
                found = worker.call(FollowSibling(case, sibling))
        except WorkerError as error:
            found = _stopped(error)
        yield found
        if found.passed is False:
            return


def _stopped(error: WorkerError | None) -> Check:
    """A sibling is another case, and its crash is no fault of this one."""
    return Check("unsupported", probe="a sibling", detail=f"a sibling stopped its process: {error}", name="siblings")
