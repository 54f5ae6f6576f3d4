"""The questions that need a process in which nothing has been built or called."""

from collections.abc import Callable, Iterator

from spectrobench.isolation.client import WorkerError
from spectrobench.results import Check
from spectrobench.results.messages import FollowSibling, Proof, Repeat
from spectrobench.suite.case import Case
from spectrobench.verification.judgement import Crash

Ask = Callable[[Repeat | FollowSibling], Check | WorkerError]

KEPT = "it keeps what it made under inference_mode. Make that when it is built, or under `torch.inference_mode(False)`"


def in_fresh_processes(case: Case, proof: Proof, ask: Ask) -> Iterator[Check | Crash]:
    yield from _repeated(case, proof, ask)
    for sibling in proof.suspects:
        found = ask(FollowSibling(case, sibling))
        if isinstance(found, WorkerError):  # the sibling's own crash is no fault of this case
            found = Check("unsupported", probe=f"{sibling.key}={sibling.value}", detail=str(found), name="siblings")
        yield found
        if found.passed is False:
            return


def _repeated(case: Case, proof: Proof, ask: Ask) -> Iterator[Check | Crash]:
    """One process answers for `determinism` and `life`. Only if it objects does another tell which is at fault."""
    after_inference = "other_calls" not in case.mode.lacks
    found = ask(Repeat(case, proof.first_run, after_inference))
    if after_inference and not _passed(found):
        first, found = found, ask(Repeat(case, proof.first_run, after_inference=False))
        if _passed(found):
            what = f"raised {first}" if isinstance(first, WorkerError) else "another result"
            yield Check(
                "fail", probe=f"{what}, after a process's first call was under inference_mode", detail=KEPT, name="life"
            )
    yield Crash("determinism", str(found)) if isinstance(found, WorkerError) else found


def _passed(found: Check | WorkerError) -> bool:
    return isinstance(found, Check) and bool(found.passed)
