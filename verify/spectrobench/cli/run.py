"""`spectrobench run`."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from spectrobench.cli import publish
from spectrobench.cli.choice import Choice
from spectrobench.cli.execution import Outcome, execute
from spectrobench.cli.outputs import present
from spectrobench.project.project import Project
from spectrobench.project.workspace import Workspace
from spectrobench.suite.case import Case
from spectrobench.timing import drive
from spectrobench.verification.interpreter import Interpreter


def main(options: Namespace, choice: Choice) -> int:
    def verify_and_time(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
        return Outcome(drive.run(Workspace.here(), project, cases, python, options.machine, options.rounds))

    suite = replace(choice.suite, takes_turns=not options.no_turns, turns_budget=options.budget)
    report = execute(options, Choice(suite, choice.cases), verify_and_time)
    return present(report, options, last=[lambda _: publish.main(options)] if report.cases else [])
