"""`explain --profile`: a case's operators by time, beside those of another implementation or of a baseline."""

import contextlib
import statistics
from argparse import Namespace
from dataclasses import replace
from typing import NamedTuple

from spectrobench.cli.choice import Choice
from spectrobench.errors import NotMeasured, SpectrobenchError
from spectrobench.gate import baseline
from spectrobench.project.project import Project
from spectrobench.report import terminal
from spectrobench.results.sampling_tasks import Open, Operator, Profile
from spectrobench.suite.case import Case
from spectrobench.verification.client import WorkerError
from spectrobench.verification.verifier import Verifier

ROUNDS = 5


class Profiled(NamedTuple):
    verifier: Verifier
    case: Case
    name: str


def rival(
    options: Namespace, choice: Choice, project: Project, verifier: Verifier, stack: contextlib.ExitStack
) -> Profiled | None:
    """Verified. Unless one is named, it is the first other implementation at the same point."""
    (case,) = choice.cases
    if options.baseline or options.baseline_python:
        if options.baseline:
            older = baseline.open_revision(stack, project, options.baseline, verifier.interpreter)
        else:
            older = baseline.open_python(stack, project, options.baseline_python)
        baseline.verify(older, [case])
        project.check_provenance(older.verifier.ledger, older.verifier.sources)
        if case.id not in older.verifier.verified:
            raise NotMeasured(f"the baseline's suite does not have {case.id}")
        return Profiled(older.verifier, older.verifier.verified[case.id].case, "baseline")
    others = {
        each.implementation.name: each for each in choice.suite.cases if each.point == case.point and each is not case
    }
    if options.against and options.against not in others:
        raise SpectrobenchError(
            f"--against {options.against}: the other implementations are: {', '.join(others) or 'none'}."
        )
    if name := options.against or next(iter(others), None):
        verifier.verify([others[name]], title=None)
        return Profiled(verifier, others[name], name)
    return None


def table(ours: Profiled, theirs: Profiled | None) -> str:
    """A profile is a timing, so a case that has not passed gets none."""
    sides = [side for side in (ours, theirs) if side]
    wrong = [side for side in sides if not side.verifier.verified[side.case.id].verdict.counts]
    notes = [f"{side.name} is not profiled, since it has not passed." for side in wrong]
    if ours in wrong:
        return notes[0]
    sides = [side for side in sides if side not in wrong]
    name = min((side.case.passes for side in sides), key=len)[-1]
    rounds: list[list[dict[str, Operator]]] = [[] for _ in sides]
    try:
        with contextlib.ExitStack() as stack:
            workers = [stack.enter_context(side.verifier.worker(side.case)) for side in sides]
            for side, worker in zip(sides, workers):
                worker.call(Open(side.case, [name]))
            for worker, found in list(zip(workers, rounds)) * ROUNDS:
                found.append(worker.call(Profile(name)))
    except WorkerError as error:
        raise NotMeasured(f"profiling stopped: {error}") from None
    return "\n".join(
        [terminal.operators(name, {side.name: _medians(found) for side, found in zip(sides, rounds)}), *notes]
    )


def _medians(rounds: list[dict[str, Operator]]) -> dict[str, Operator]:
    return {
        name: replace(last, seconds=statistics.median(each[name].seconds for each in rounds if name in each))
        for name, last in rounds[-1].items()
    }
