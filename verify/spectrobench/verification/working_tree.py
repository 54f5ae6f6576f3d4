"""Verifying the code as it is on disk, so that its failures outlast whatever stops the command."""

import contextlib
from collections.abc import Iterator

from spectrobench.errors import Unproven
from spectrobench.project.project import Project
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier


@contextlib.contextmanager
def working_tree_verifier(project: Project, interpreter: Interpreter) -> Iterator[Verifier]:
    """On exit, even after an error, check that the loaded files did not change."""
    with project.code(interpreter) as sources:
        verifier = Verifier(interpreter, sources, project.suite)
        try:
            yield verifier
        except BaseException:
            with contextlib.suppress(Unproven):
                keep_failures(project, verifier)
            raise
        project.check_provenance(verifier.ledger, sources)


def keep_failures(project: Project, verifier: Verifier) -> None:
    """Hand the failures so far to the project, which reports them even if the command is stopped later."""
    project.check_provenance(verifier.ledger, verifier.sources)
    project.failures |= {case_id: each.verdict for case_id, each in verifier.verified.items() if each.verdict.wrong}
