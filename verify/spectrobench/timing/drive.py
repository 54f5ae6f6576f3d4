"""`spectrobench run` and `publish`: asv's commands, driven from this process with no set-up first."""

import contextlib
import io
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from asv.commands.run import Run
from asv.config import Config
from asv.util import ProcessError, UserError

from spectrobench.errors import NotMeasured
from spectrobench.project.project import Project
from spectrobench.project.workspace import ENVIRONMENT_TYPE, Workspace
from spectrobench.results import WORKING_TREE, Verdict
from spectrobench.suite.case import Case
from spectrobench.system import console
from spectrobench.timing import plugin, site, site_folder
from spectrobench.timing.asv_requests import BENCHMARKS
from spectrobench.timing.bare_asv import interruptions_restored
from spectrobench.timing.history import History
from spectrobench.timing.session import Session
from spectrobench.verification.interpreter import Interpreter


def run(
    workspace: Workspace,
    project: Project,
    cases: Sequence[Case],
    python: Interpreter,
    machine: str | None,
    rounds: int | None,
) -> list[Verdict]:
    commit = WORKING_TREE if project.uncommitted else project.head
    with _asv(workspace) as conf, contextlib.closing(Session(project, cases, python)) as session:
        site_folder.refuse_to_replace(conf)
        conf.spectrobench_session, conf.environment_type, conf.benchmark_dir = session, ENVIRONMENT_TYPE, BENCHMARKS
        Run.run(conf, range_spec=[commit], machine=machine, attribute=rounds and {"rounds": rounds}, pull=False)
        return session.verdicts()


def publish(workspace: Workspace) -> Path:
    with _asv(workspace) as conf:
        skipped = site.publish(conf, pull=False)
    for path, cause in skipped.items():
        console.warn(f"skipped {path}: {cause}")
    return Path(conf.html_dir)


@contextlib.contextmanager
def _asv(workspace: Workspace) -> Iterator[Config]:
    """asv's own console output is dropped: the table says the same, once."""
    plugin.setup()
    logging.getLogger().addHandler(logging.NullHandler())
    try:
        with contextlib.redirect_stdout(io.StringIO()), interruptions_restored():
            yield Config.from_json(workspace.config | {"dvcs": History.dvcs})
    except (UserError, ProcessError) as error:
        raise NotMeasured(f"asv: {error}") from None
