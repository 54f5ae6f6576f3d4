"""The commands that compare speeds: `compare` between implementations, and `gate` between versions of the code."""

from argparse import Namespace
from collections.abc import Sequence

from spectrobench.cli.choice import Choice
from spectrobench.cli.execution import Outcome, execute, verify_only
from spectrobench.cli.outputs import present
from spectrobench.errors import SpectrobenchError
from spectrobench.gate.outcomes import with_not_run_marked
from spectrobench.gate.release import GateSettings, compare_with_baseline
from spectrobench.measure.speed import SpeedMeter, compared_with
from spectrobench.project.project import Project
from spectrobench.project.workspace import Workspace
from spectrobench.results import Report
from spectrobench.results.speedup import without_stale_speedups
from spectrobench.store import gate_records
from spectrobench.suite.case import Case
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import keep_failures, working_tree_verifier


def compare(options: Namespace, choice: Choice) -> int:
    """Measure how much faster each implementation is than another."""

    def verify_and_time(project: Project, cases: Sequence[Case], python: Interpreter) -> Outcome:
        with working_tree_verifier(project, python) as verifier:
            verifier.verify(cases)
            keep_failures(project, verifier)
            meter = SpeedMeter(verifier, options.against, among=cases)
            for case in cases:
                meter.take_measures(case)
            meter.take_ratios(cases, budget=options.budget)
            return Outcome(list(without_stale_speedups(meter.verdict(case.id) for case in cases)))

    return present(execute(options, _with_counterparts(choice, options.against), verify_and_time), options)


def _with_counterparts(choice: Choice, against: str | None) -> Choice:
    """Add to the selection the case that each selected case is compared with."""
    names = dict.fromkeys(case.implementation.name for case in choice.suite.cases)
    if against and against not in names:
        raise SpectrobenchError(f"--against {against}: the implementations are {', '.join(names)}.")
    if not compared_with(choice.suite.cases, against):
        raise SpectrobenchError(_why_nothing_to_compare(choice.suite.cases, against))
    counterparts = compared_with(choice.suite.cases if against else _without_other_settings(choice), against)
    wanted = {case.id for case in choice.cases}
    wanted |= {counterparts[case.id].id for case in choice.cases if case.id in counterparts}
    return Choice(choice.suite, [case for case in choice.suite.cases if case.id in wanted])


def _without_other_settings(choice: Choice) -> list[Case]:
    """Return the suite's cases, but of a sweep that is selected in part, only the selected settings."""
    selected = {case.id for case in choice.cases}
    sweeps = {(case.point, case.implementation.sweep) for case in choice.cases if case.implementation.sweep}
    return [
        case
        for case in choice.suite.cases
        if case.id in selected or (case.point, case.implementation.sweep) not in sweeps
    ]


def _why_nothing_to_compare(cases: Sequence[Case], against: str | None) -> str:
    untimed = {case.implementation.name: case.implementation.kind.why_not_timed for case in cases if not case.passes}
    if against in untimed:
        return f"--against {against}: there is no ratio to it: {untimed[against]}. Name another implementation."
    if not untimed:
        return (
            "there is nothing to compare. Give a benchmark two implementations; `spectrobench.builtin:FrontEnd` can be "
            "the other. To time one alone, use `spectrobench run`."
        )
    name, reason = next(iter(untimed.items()))
    return (
        f"there is nothing to compare, and {name} has no ratio: {reason}. "
        "Give a benchmark two implementations that can be timed, or check these with `spectrobench verify`."
    )


def gate(options: Namespace, choice: Choice) -> int:
    """Decide whether the working tree may be released."""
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
