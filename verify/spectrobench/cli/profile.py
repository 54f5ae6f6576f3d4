"""`explain --profile`: a case's operators by time, beside those of another implementation or of a baseline."""

import contextlib
import statistics
from argparse import Namespace
from dataclasses import replace
from typing import NamedTuple

from spectrobench.cli.choice import Choice
from spectrobench.errors import NotMeasured, SpectrobenchError, printable
from spectrobench.gate.baseline import open_python, open_revision
from spectrobench.measure.scheduler import Participant, fresh_processes
from spectrobench.project.project import Project
from spectrobench.report import terminal
from spectrobench.results import Verdict
from spectrobench.results.messages import Operator, PreparePasses, Profile
from spectrobench.suite.case import Case
from spectrobench.verification.client import WorkerError
from spectrobench.verification.verifier import Verifier

REPEATS = 5  # interleaved profiles of each case, of which the table shows the medians

Operators = dict[str, Operator]


class Profiled(NamedTuple):
    """A verified case, and the heading of its column."""

    verifier: Verifier
    case: Case
    name: str

    @property
    def verdict(self) -> Verdict:
        return self.verifier.verified[self.case.id].verdict


def rival(
    options: Namespace, choice: Choice, project: Project, verifier: Verifier, stack: contextlib.ExitStack
) -> Profiled | None:
    """Find and verify the case to show beside the chosen one."""
    (case,) = choice.cases
    found: Profiled | None
    if options.baseline or options.baseline_python:
        found = _in_the_baseline(options, case, project, verifier, stack)
    else:
        found = _another_implementation(options, case, choice, verifier)
    if found and found.verdict.was_prevented:
        raise NotMeasured(f"{found.name} is skipped: {found.verdict.reason}")
    return found


def _another_implementation(options: Namespace, case: Case, choice: Choice, verifier: Verifier) -> Profiled | None:
    """Take the one that `--against` names, or else the first other one at the case's point that can be timed."""
    at_the_point = [each for each in choice.suite.cases if each.point == case.point and each is not case]
    others = {each.implementation.name: each for each in at_the_point}
    if options.against and options.against not in others:
        names = ", ".join(others) or "none"
        raise SpectrobenchError(f"--against {options.against}: the other implementations are: {names}.")
    if not others:
        return None
    name = options.against or min(others, key=lambda name: not others[name].passes)
    verifier.verify([others[name]], title=None)
    return Profiled(verifier, others[name], name)


def _in_the_baseline(
    options: Namespace, case: Case, project: Project, verifier: Verifier, stack: contextlib.ExitStack
) -> Profiled:
    if options.baseline:
        baseline = open_revision(stack, project, options.baseline, verifier.interpreter)
    else:
        baseline = open_python(stack, project, options.baseline_python)
    baseline.verify([case])
    baseline.check_provenance(project)
    if case.id not in baseline.verifier.verified:
        raise NotMeasured(f"the baseline's suite does not have {case.id}")
    return Profiled(baseline.verifier, baseline.verifier.verified[case.id].case, "baseline")


def table(chosen: Profiled, other: Profiled | None) -> str:
    """Profile both cases, and render the result. A profile is a timing, so a case that has not passed gets none."""
    columns = [chosen, other] if other else [chosen]
    if not chosen.verdict.is_timed:
        return _not_profiled(chosen)
    passed = [each for each in columns if each.verdict.is_timed]
    pass_name = min((each.case.passes for each in passed), key=len)[-1]  # the last pass that all of them have
    profiles = _profile(passed, pass_name)
    if not chosen.verdict.is_timed:  # the check after timing failed
        return _not_profiled(chosen)
    shown = {each.name: operators for each, operators in zip(passed, profiles) if each.verdict.is_timed}
    notes = [_not_profiled(each) for each in columns if not each.verdict.is_timed]
    return "\n".join([terminal.operators(pass_name, shown), *notes])


def _not_profiled(profiled: Profiled) -> str:
    verdict = profiled.verdict
    reason = verdict.case.why_not_timed if verdict.ran else verdict.reason
    if reason:
        return printable(f"{profiled.name} is not profiled: {reason}.")
    return f"{profiled.name} is not profiled, since it has not passed."


def _profile(cases: list[Profiled], pass_name: str) -> list[Operators]:
    try:
        with fresh_processes([Participant(each.verifier, each.case) for each in cases]) as processes:
            for process in processes:
                process.call(PreparePasses(process.participant.case, [pass_name]))
            repeats = [[process.call(Profile(pass_name)) for process in processes] for _ in range(REPEATS)]
    except WorkerError as error:
        raise NotMeasured(f"profiling stopped: {error}") from None
    return [_medians(of_one_case) for of_one_case in zip(*repeats)]


def _medians(repeats: tuple[Operators, ...]) -> Operators:
    return {
        name: replace(operator, seconds=statistics.median(each[name].seconds for each in repeats if name in each))
        for name, operator in repeats[-1].items()
    }
