"""`spectrobench verify`."""

from argparse import Namespace
from collections.abc import Sequence

from spectrobench.cli.choice import Choice
from spectrobench.cli.execution import Outcome, execute
from spectrobench.cli.outputs import present
from spectrobench.project.project import Project
from spectrobench.suite.case import Case
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.working_tree import working_tree_verifier


def main(options: Namespace, choice: Choice) -> int:
    return present(execute(options, choice, verify_only), options)


def verify_only(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
    with working_tree_verifier(project, python) as verifier:
        return Outcome([each.verdict for each in verifier.verify(cases)])
