"""The other side of a gate: a revision or an interpreter, with the cases of ours that it has."""

import contextlib
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from spectrobench.errors import NotMeasured, SuiteError, one_line
from spectrobench.gate.predecessors import predecessors
from spectrobench.project.project import Project
from spectrobench.suite.case import Case
from spectrobench.suite.load import load
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier


@dataclass(frozen=True)
class Older:
    verifier: Verifier
    commit: str | None
    predecessors: dict[str, tuple[Case, ...]]  # by the id of our case; see `predecessors`
    cases: tuple[Case, ...] = ()  # of its own suite, if it has one
    notes: tuple[str, ...] = ()

    def predecessor(self, case: Case) -> Case | None:
        candidates = self.predecessors.get(case.id, ())
        return candidates[0] if len(candidates) == 1 else None


def open_python(stack: contextlib.ExitStack, project: Project, executable: str) -> Older:
    # Not resolved: a virtual environment's python is a link out of that environment.
    python = os.path.abspath(shutil.which(executable) or executable)
    interpreter = stack.enter_context(contextlib.closing(Interpreter(python)))
    return replace(_open(stack, project, interpreter, None), commit=project.head)


def open_revision(stack: contextlib.ExitStack, project: Project, revision: str, interpreter: Interpreter) -> Older:
    older, path = _open(stack, project, interpreter, project.resolve(revision)), project.suite.path
    theirs = older.verifier.sources.translate(str(path))
    if path is None or theirs == path or not theirs.is_file():
        return older
    try:
        cases = load(theirs, recordings=path.parent).cases
    except SuiteError as error:
        cause = one_line(str(error).replace(str(theirs), Path(theirs).name))
        return replace(older, notes=(f"the baseline's suite does not load, so dropped cases are unknown: {cause}",))
    return replace(older, cases=cases, predecessors=predecessors(project.suite.cases, cases))


def _open(stack: contextlib.ExitStack, project: Project, interpreter: Interpreter, commit: str | None) -> Older:
    """The baseline under our suite, in which each case is its own predecessor."""
    sources = stack.enter_context(project.code(interpreter, commit))
    if sources.build_error:
        raise NotMeasured(sources.build_error)
    verifier = Verifier(interpreter, sources, project.suite)
    return Older(verifier, commit, {case.id: (case,) for case in project.suite.cases})


def verify(older: Older, cases: Sequence[Case]) -> None:
    """Verify the baseline's side of these cases, under their ids."""
    wanted = [_as_it_was(case, predecessor) for case in cases if (predecessor := older.predecessor(case))]
    older.verifier.verify(wanted, "verify baseline")


def _as_it_was(case: Case, predecessor: Case) -> Case:
    """Our settings, with the baseline's factory and reference, which may have been renamed since."""
    implementation = replace(predecessor.implementation, name=case.implementation.name)
    known_issues = tuple(dict.fromkeys(case.known_issues + predecessor.known_issues))
    have_references = case.transform.reference and predecessor.transform.reference
    definition = predecessor.definition if have_references else case.definition
    return replace(case, implementation=implementation, known_issues=known_issues, definition=definition)
