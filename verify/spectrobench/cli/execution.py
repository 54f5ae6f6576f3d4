"""What `verify`, `run`, `compare` and `gate` share: from the chosen cases to a report."""

import contextlib
from argparse import Namespace
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from spectrobench.cli.choice import Choice
from spectrobench.cli.outputs import Delivery, refuse_to_overwrite
from spectrobench.errors import SpectrobenchError, Unproven
from spectrobench.project.project import Project
from spectrobench.project.workspace import Workspace
from spectrobench.report import failures
from spectrobench.results import Baseline, Report, Verdict
from spectrobench.suite.case import Case
from spectrobench.system import console
from spectrobench.verification.interpreter import Interpreter


class Outcome(NamedTuple):
    verdicts: list[Verdict]
    baseline: Baseline | None = None


Job = Callable[[Project, Sequence[Case], Interpreter], Outcome]


def execute(options: Namespace, choice: Choice, job: Job, on_interruption: Delivery = lambda report: None) -> Report:
    """A job that is stopped still answers for the failures that it has found."""
    suite, cases = choice
    workspace = Workspace.here()
    refuse_to_overwrite(options, [*filter(None, [suite.path, workspace.file]), *suite.recordings], workspace.results)
    project = Project(replace(suite, jobs=options.jobs))
    with contextlib.closing(Interpreter()) as python:
        environment = python.environment(suite)

        def report(verdicts: Iterable[Verdict], **fields: Any) -> Report:
            found = project.report(environment, verdicts, options.machine, options.require)
            return replace(found, command=options.command, **fields)

        try:
            verdicts, baseline = job(project, cases, python) if cases else Outcome([])
        except KeyboardInterrupt:
            for failure in failures.told(project.failures.values()):
                console.tell(failure)
            with contextlib.suppress(OSError):
                on_interruption(report(project.failures.values(), problems=("it was interrupted",)))
            raise
        except (OSError, SpectrobenchError) as error:
            if not (project.failures or isinstance(error, Unproven)):
                raise
            return report(project.failures.values(), problems=(str(error),), required=())
    return report(verdicts, baseline=baseline)
