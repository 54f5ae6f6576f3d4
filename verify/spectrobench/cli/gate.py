"""`spectrobench gate`."""

from argparse import Namespace
from collections.abc import Sequence

from spectrobench.cli.choice import Choice
from spectrobench.cli.execution import Outcome, execute, verify_only
from spectrobench.cli.outputs import present
from spectrobench.gate import coverage, release
from spectrobench.project.project import Project
from spectrobench.project.workspace import Workspace
from spectrobench.results import Report
from spectrobench.store import gate_records
from spectrobench.suite.case import Case
from spectrobench.verification.interpreter import Interpreter


def main(options: Namespace, choice: Choice) -> int:
    has_baseline = bool(options.baseline or options.baseline_python)

    def compare(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
        threshold, budget = options.threshold or project.suite.threshold, options.budget or project.suite.budget
        terms = release.Options(options.baseline, options.baseline_python, threshold, budget, options.strict)
        return Outcome(*release.compare(project, cases, python, terms))

    def decide(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
        verdicts, baseline = (compare if has_baseline else verify_only)(project, cases, python)
        return Outcome(coverage.with_gaps_marked(verdicts, project.suite, python), baseline)

    def store(report: Report) -> None:
        # Without a baseline a gate needs no results folder, but it must not leave an older PASS standing in one.
        if report.cases and (has_baseline or Workspace.here().results.is_dir()):
            gate_records.store(Workspace.here().results, report)

    report = execute(options, choice, decide, on_interruption=store)
    return present(report, options, first=[store])
