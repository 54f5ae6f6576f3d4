"""`spectrobench gate`: may this be released?"""

from argparse import Namespace
from collections.abc import Sequence

from spectrobench.cli.choice import Choice
from spectrobench.cli.execution import Outcome, execute, verify_only
from spectrobench.cli.outputs import present
from spectrobench.gate.outcomes import with_not_run_marked
from spectrobench.gate.release import GateSettings, compare_with_baseline
from spectrobench.project.project import Project
from spectrobench.project.workspace import Workspace
from spectrobench.results import Report
from spectrobench.store import gate_records
from spectrobench.suite.case import Case
from spectrobench.verification.interpreter import Interpreter


def main(options: Namespace, choice: Choice) -> int:
    has_baseline = bool(options.baseline or options.baseline_python)
    settings = GateSettings(
        revision=options.baseline,
        python=options.baseline_python,
        threshold=options.threshold or choice.suite.threshold,
        budget=options.budget or choice.suite.budget,
        strict=options.strict,
    )

    def decide(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
        if has_baseline:
            outcome = Outcome(*compare_with_baseline(project, cases, python, settings))
        else:
            outcome = verify_only(project, cases, python)
        return Outcome(with_not_run_marked(outcome.verdicts, project.suite, python), outcome.baseline)

    def store(report: Report) -> None:
        # Without a baseline a gate needs no results folder, but it must not leave an older PASS standing in one.
        if report.cases and (has_baseline or Workspace.here().results.is_dir()):
            gate_records.store(Workspace.here().results, report)

    report = execute(options, choice, decide, on_interruption=store)
    return present(report, options, first=[store])
