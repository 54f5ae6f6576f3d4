"""`spectrobench verify`, and the path from chosen cases to a report, which `run`, `compare` and `gate` take too."""

import contextlib
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from spectrobench.cli.choice import Choice
from spectrobench.cli.outputs import OutputStep, present, refuse_to_overwrite
from spectrobench.errors import SpectrobenchError, Unproven
from spectrobench.project.project import Project
from spectrobench.project.workspace import Workspace
from spectrobench.report import failures
from spectrobench.results import Baseline, Report, Verdict
from spectrobench.results.run import is_named_by
from spectrobench.suite.case import Case
from spectrobench.system import console
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import verdict_if_it_cannot_run, working_tree_verifier


class Outcome(NamedTuple):
    verdicts: list[Verdict]
    baseline: Baseline | None = None


Job = Callable[[Project, Sequence[Case], Interpreter], Outcome]  # the part in which the commands differ


def verify(options: Namespace, choice: Choice) -> int:
    return present(execute(options, choice, verify_only), options)


def verify_only(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
    with working_tree_verifier(project, python) as verifier:
        return Outcome([each.verdict for each in verifier.verify(cases)])


def execute(options: Namespace, choice: Choice, job: Job, on_interruption: OutputStep | None = None) -> Report:
    """Run a job on the chosen cases. If it is stopped, the failures that it has found so far are still reported."""
    suite, cases = choice
    workspace = Workspace.here()
    inputs = [path for path in (suite.path, workspace.file, *suite.data_files) if path]
    refuse_to_overwrite(options, inputs, workspace.results)
    project = Project(replace(suite, jobs=options.jobs))
    with contextlib.closing(Interpreter()) as python:
        environment = python.environment(suite)

        def report_of(verdicts: Iterable[Verdict], **fields: Any) -> Report:
            report = project.report(environment, verdicts, options.machine, options.require)
            return replace(report, command=options.command, **fields)

        if (skipped := _on_a_missing_device(cases, options.require, python)) is not None:
            return report_of(skipped)
        try:
            outcome = job(project, cases, python) if cases else Outcome([])
        except KeyboardInterrupt:
            for text in failures.by_cause(project.failures.values()):
                console.tell(text)
            if on_interruption:
                with contextlib.suppress(OSError):
                    on_interruption(report_of(project.failures.values(), problems=("it was interrupted",)))
            raise
        except (OSError, SpectrobenchError) as error:
            if not (project.failures or isinstance(error, Unproven)):
                raise
            return report_of(project.failures.values(), problems=(str(error),), required=())
    return report_of(outcome.verdicts, baseline=outcome.baseline)


def _on_a_missing_device(cases: Sequence[Case], required: Iterable[str], python: Interpreter) -> list[Verdict] | None:
    """If a required device cannot be measured, return the verdicts of its cases, so that no other work is done."""
    for device in required:
        on_it = [verdict_if_it_cannot_run(case, python) for case in cases if is_named_by(case.device, device)]
        absent = [verdict for verdict in on_it if verdict and verdict.kind == "device_absent"]
        if absent or not on_it:
            return absent
    return None
