"""The baseline of a gate: another revision or interpreter, and which of its cases each current case continues."""

import contextlib
import os
import shutil
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace

from spectrobench.errors import NotMeasured, SuiteError, one_line
from spectrobench.project.project import Project
from spectrobench.results import Sources
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.load import load
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier


@dataclass(frozen=True)
class BaselineCode:
    """The code of a baseline, ready to be verified and timed under the current suite."""

    verifier: Verifier
    commit: str | None
    predecessors: dict[str, tuple[Case, ...]]  # as `find_predecessors` returns them
    cases: tuple[Case, ...] = ()  # of the baseline's own suite, if it has one
    notes: tuple[str, ...] = ()

    def predecessor(self, case: Case) -> Case | None:
        """Return the baseline's case that this one continues, if there is exactly one."""
        possible = self.predecessors.get(case.id, ())
        return possible[0] if len(possible) == 1 else None

    def verify(self, cases: Sequence[Case]) -> None:
        """Verify the baseline's version of each case that has one. The verdicts go under the current ids."""
        versions = []
        for case in cases:
            if predecessor := self.predecessor(case):
                versions.append(_baseline_version(case, predecessor))
        self.verifier.verify(versions, "verify baseline")

    def check_provenance(self, project: Project) -> None:
        """Raise `Unproven` unless the files that the baseline's cases have loaded are the baseline's."""
        project.check_provenance(self.verifier.ledger, self.verifier.sources)


def open_python(stack: contextlib.ExitStack, project: Project, executable: str) -> BaselineCode:
    """Use the working tree under another interpreter as the baseline, until the stack closes."""
    # Links are not resolved, because a virtual environment's python is a link out of that environment.
    python = os.path.abspath(shutil.which(executable) or executable)
    interpreter = stack.enter_context(contextlib.closing(Interpreter(python)))
    sources = stack.enter_context(project.code(interpreter))
    return replace(_under_the_current_suite(project, interpreter, sources), commit=project.head)


def open_revision(
    stack: contextlib.ExitStack, project: Project, revision: str, interpreter: Interpreter
) -> BaselineCode:
    """Use a checkout of a revision as the baseline, until the stack closes."""
    sources = stack.enter_context(project.code(interpreter, project.resolve(revision)))
    its_suite, notes = _suite_of_the_commit(project, sources)
    # A step may compile a port that was added since. The commit's own suite says how to build what it has.
    if sources.build_error and its_suite and its_suite.build != project.suite.build:
        notes += (f"the baseline was built as its own suite says, since {sources.build_error}",)
        sources = project.built_with(sources, its_suite.build, interpreter)
    baseline = replace(_under_the_current_suite(project, interpreter, sources), notes=notes)
    if not its_suite:
        return baseline
    cases = its_suite.cases
    return replace(baseline, cases=cases, predecessors=find_predecessors(project.suite.cases, cases))


def _suite_of_the_commit(project: Project, sources: Sources) -> tuple[Suite | None, tuple[str, ...]]:
    """Return the checkout's version of the suite if it has one, with a note if that does not load."""
    current = project.suite.path
    if current is None:
        return None, ()
    path = sources.translate(str(current))
    if path == current or not path.is_file():
        return None, ()
    try:
        return load(path, recordings=current.parent), ()
    except SuiteError as error:
        cause = one_line(str(error).replace(str(path), path.name))
        return None, (f"the baseline's suite does not load, so dropped cases are unknown: {cause}",)


def _under_the_current_suite(project: Project, interpreter: Interpreter, sources: Sources) -> BaselineCode:
    """Open a baseline as if it had the current suite, so that each case is its own predecessor."""
    if sources.build_error:
        raise NotMeasured(sources.build_error)
    verifier = Verifier(interpreter, sources, project.suite)
    return BaselineCode(verifier, sources.commit, {case.id: (case,) for case in project.suite.cases})


def _baseline_version(case: Case, predecessor: Case) -> Case:
    """Combine the current settings with the baseline's factory and reference, which may have been renamed since."""
    implementation = replace(predecessor.implementation, name=case.implementation.name)
    known_issues = tuple(dict.fromkeys(case.known_issues + predecessor.known_issues))
    if case.transform.reference and predecessor.transform.reference:
        case = replace(case, definition=predecessor.definition)
    chunk = _chunk_in_baseline(case, predecessor)
    return replace(case, implementation=implementation, known_issues=known_issues, chunk=chunk)


def _chunk_in_baseline(case: Case, predecessor: Case) -> int:
    """Two streams get the same chunks, so that only their code differs, unless the baseline's takes only its own."""
    takes_the_current_chunk = case.chunk and predecessor.chunk and predecessor.supports("other_chunks")
    return case.chunk if takes_the_current_chunk else predecessor.chunk


def find_predecessors(current: Sequence[Case], in_baseline: Sequence[Case]) -> dict[str, tuple[Case, ...]]:
    """Map the id of each current case to the baseline's case that it continues, even under another name.

    A new case has no entry, and one whose predecessor is ambiguous gets all that are possible. Give the whole suite's
    cases, so that a selection changes nothing.
    """
    by_id = {case.id: case for case in in_baseline}
    by_identity = defaultdict(list)
    for case in in_baseline:
        by_identity[case.identity].append(case)
    found: dict[str, tuple[Case, ...]] = {}
    for case in current:
        if case.identity in by_identity:
            found[case.id] = _without_repeats(by_identity[case.identity], case)
        elif case.id in by_id:
            found[case.id] = (by_id[case.id],)
    # A renamed case is recognised by what it still has in common with a dropped one. The surest sign comes first.
    signs: list[Callable[[Case], Hashable]] = [
        lambda case: (_nameless_identity(case), case.implementation.source, repr(case.implementation.convention)),
        lambda case: (_nameless_identity(case), case.implementation.name),
        lambda case: (_nameless_identity(case), case.benchmark),
        lambda case: (case.point, bool(case.chunk)),  # a stream is no other name for an offline implementation
        _nameless_identity,
    ]
    for sign in signs:
        continued = {case.id for possible in found.values() for case in possible}
        dropped = defaultdict(list)
        for case in in_baseline:
            if case.id not in continued:
                dropped[sign(case)].append(case)
        for case in current:
            if case.id not in found and sign(case) in dropped:
                found[case.id] = _without_repeats(dropped[sign(case)], case)
    return found


def _without_repeats(possible: Sequence[Case], case: Case) -> tuple[Case, ...]:
    """An offline case is repeated for each chunk size of the streams beside it. Keep the one at this case's point."""
    by_identity: dict[str, Case] = {}
    for each in possible:
        if each.identity not in by_identity or each.axes == case.axes:
            by_identity[each.identity] = each
    return tuple(by_identity.values())


def _nameless_identity(case: Case) -> str:
    """Make a key that is equal for cases that differ only in the names of their benchmark and implementation."""
    return replace(case, benchmark="", implementation=replace(case.implementation, name="")).identity
