"""`spectrobench compare`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from spectrobench.cli.choice import Choice
from spectrobench.cli.execution import Outcome, execute
from spectrobench.cli.outputs import present
from spectrobench.errors import SpectrobenchError
from spectrobench.measure import ratios
from spectrobench.project.project import Project
from spectrobench.results import Measures, Verdict
from spectrobench.results.sampling_tasks import Recheck, TakeMeasures
from spectrobench.results.speedup import without_stale_speedups
from spectrobench.suite.case import Case
from spectrobench.verification.client import WorkerError
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.judgement import Crash
from spectrobench.verification.verifier import Verifier
from spectrobench.verification.working_tree import keep_failures, working_tree_verifier


def main(options: Namespace, choice: Choice) -> int:
    """The other side of each selected case comes along."""
    names = dict.fromkeys(case.implementation.name for case in choice.suite.cases)
    if options.against and options.against not in names:
        raise SpectrobenchError(f"--against {options.against}: the implementations are {', '.join(names)}.")
    if not (first_of := ratios.firsts(choice.suite.cases, options.against)):
        raise SpectrobenchError("there is nothing to compare. Give a benchmark two implementations.")
    wanted = {each.id for case in choice.cases for each in (case, first_of.get(case.id, case))}

    def compare(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
        with working_tree_verifier(project, python) as verifier:
            verifier.verify(cases)
            keep_failures(project, verifier)
            measures = {case.id: _measures(verifier, case) for case in cases}
            entrants = ratios.measure(verifier, cases, first_of, budget=options.budget)
            verdicts = (
                _timed(verifier.verified[c.id].verdict, entrants.get(c.id), measures[c.id], first_of.get(c.id))
                for c in cases
            )
            return Outcome(list(without_stale_speedups(verdicts)))

    cases = [case for case in choice.suite.cases if case.id in wanted]
    return present(execute(options, Choice(choice.suite, cases), compare), options)


def _measures(verifier: Verifier, case: Case) -> Measures:
    verified, found = verifier.verified[case.id], Measures({})
    try:
        if verified.verdict.counts:
            with verifier.worker(case) as worker:
                found = worker.call(TakeMeasures(case))
                verifier.amend(case, worker.call(Recheck(verified.evidence)))
    except WorkerError as error:
        verifier.amend(case, Crash.of(error, "timing"))
    return found


def _timed(verdict: Verdict, entrant: ratios.TimedCase | None, measures: Measures, first: Case | None) -> Verdict:
    verdict = verdict.with_speed(against=first.implementation.name if first else None)
    if not (entrant and verdict.counts):
        return verdict
    verdict = replace(verdict, warnings=verdict.warnings + measures.notes)
    return verdict.with_speed(gpu_state=entrant.gpu_state, timings=dict(entrant.timings()), measures=measures.figures)
