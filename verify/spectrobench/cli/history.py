"""`spectrobench run`, `publish` and `merge`: the commands that add to the stored results, or show them."""

from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from spectrobench.cli.choice import Choice
from spectrobench.cli.execution import Outcome, execute
from spectrobench.cli.outputs import present
from spectrobench.errors import Exit, printable
from spectrobench.project.project import Project
from spectrobench.project.workspace import Workspace
from spectrobench.suite.case import Case
from spectrobench.system import console
from spectrobench.timing import commands
from spectrobench.timing.commands import Merge, results_folder
from spectrobench.verification.interpreter import Interpreter


def run(options: Namespace, choice: Choice) -> int:
    def verify_and_time(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
        return Outcome(commands.run(Workspace.here(), project, cases, python, options.machine, options.rounds))

    suite = replace(choice.suite, interleaves=not options.no_turns, interleaving_budget=options.budget)
    report = execute(options, Choice(suite, choice.cases), verify_and_time)
    if not report.cases:
        return present(report, options)
    return present(report, options, last=[lambda _: publish(options)])


def publish(options: Namespace) -> Exit:
    folder = commands.publish(Workspace.here())
    print(f"\nReport: {folder / 'report.html'}", flush=True)
    if (folder / "index.html").exists():
        print(f"asv's site: python -m http.server --directory {folder}", flush=True)
    return Exit.PASSED


def merge(options: Namespace) -> Exit:
    workspace = Workspace.here()
    merged = Merge(workspace.results)
    lines = list(merged.take([results_folder(folder, workspace) for folder in options.folders]))
    for path, cause in merged.skipped.items():
        console.warn(f"skipped {path}: {cause}")
    print(*map(printable, lines), f"Merged into {workspace.results}. Next: spectrobench publish", sep="\n")
    return Exit.NOT_MEASURED if merged.skipped else Exit.PASSED
