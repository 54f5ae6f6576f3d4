"""`spectrobench compare`: how much faster is each implementation than another?"""

from argparse import Namespace
from collections.abc import Sequence

from spectrobench.cli.choice import Choice
from spectrobench.cli.execution import Outcome, execute
from spectrobench.cli.outputs import present
from spectrobench.errors import SpectrobenchError
from spectrobench.measure.speed import SpeedMeter, compared_with
from spectrobench.project.project import Project
from spectrobench.results.speedup import without_stale_speedups
from spectrobench.suite.case import Case
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.working_tree import keep_failures, working_tree_verifier


def main(options: Namespace, choice: Choice) -> int:
    def compare(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
        with working_tree_verifier(project, python) as verifier:
            verifier.verify(cases)
            keep_failures(project, verifier)
            meter = SpeedMeter(verifier, options.against)
            for case in cases:
                meter.take_measures(case)
            meter.take_ratios(cases, budget=options.budget)
            return Outcome(list(without_stale_speedups(meter.verdict(case.id) for case in cases)))

    return present(execute(options, _with_counterparts(choice, options.against), compare), options)


def _with_counterparts(choice: Choice, against: str | None) -> Choice:
    """Add to the selection the case that each selected case is compared with."""
    names = dict.fromkeys(case.implementation.name for case in choice.suite.cases)
    if against and against not in names:
        raise SpectrobenchError(f"--against {against}: the implementations are {', '.join(names)}.")
    counterparts = compared_with(choice.suite.cases, against)
    if not counterparts:
        raise SpectrobenchError("there is nothing to compare. Give a benchmark two implementations.")
    wanted = {case.id for case in choice.cases}
    wanted |= {counterparts[case.id].id for case in choice.cases if case.id in counterparts}
    return Choice(choice.suite, [case for case in choice.suite.cases if case.id in wanted])
