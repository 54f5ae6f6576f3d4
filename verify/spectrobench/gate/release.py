"""`spectrobench gate`: verify both sides, then spend process pairs on what is undecided."""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from spectrobench.errors import NotMeasured, SpectrobenchError
from spectrobench.gate import baseline
from spectrobench.gate.outcomes import Sides, runs_own_code
from spectrobench.measure.intervals import Rule, Sequential
from spectrobench.measure.process_pair import run_pair
from spectrobench.measure.turns import Side
from spectrobench.project import provenance
from spectrobench.project.project import Project
from spectrobench.results import Baseline, Comparison, Timing, Verdict
from spectrobench.results.measurements import ON_DEVICE
from spectrobench.suite.case import Case
from spectrobench.system import console
from spectrobench.system.console import Progress
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier
from spectrobench.verification.working_tree import keep_failures, working_tree_verifier

MIN_BUDGET, BUDGET_PER_CASE = 60, 10  # seconds, when none is given


@dataclass(frozen=True)
class Options:
    revision: str | None
    python: str | None
    threshold: float
    budget: float | None
    strict: bool


@dataclass
class Contest:
    old: Side
    new: Side
    test: Sequential


def compare(
    project: Project, cases: Sequence[Case], interpreter: Interpreter, options: Options
) -> tuple[list[Verdict], Baseline]:
    """An unusable baseline does not stop the candidate's verification: a wrong result outranks it."""
    about = Baseline(options.revision or options.python or "", options.threshold, options.strict)
    with contextlib.ExitStack() as stack:
        candidate = stack.enter_context(working_tree_verifier(project, interpreter))
        try:
            if options.python:
                older = baseline.open_python(stack, project, options.python)
            else:
                _require_other_code(project, about.label)
                older = baseline.open_revision(stack, project, about.label, interpreter)
            about = replace(about, commit=older.commit, notes=older.notes)
            about = replace(about, environment=older.verifier.interpreter.environment(project.suite))
            baseline.verify(older, cases)
            project.check_provenance(older.verifier.ledger, older.verifier.sources)
        except SpectrobenchError as error:
            console.tell(f"spectrobench: the baseline is unusable: {error}")
            return [each.verdict for each in candidate.verify(cases)], replace(about, unusable=str(error))
        candidate.verify(cases)
        keep_failures(project, candidate)
        sides = Sides(older, candidate)
        verdicts = _contend(cases, sides, options)
        project.check_provenance(older.verifier.ledger, older.verifier.sources)
        about = replace(about, dropped=sides.dropped())
        if options.revision:  # under another interpreter, third-party code is the very thing that is compared
            about = replace(about, own_cases=_own_cases(cases, verdicts, candidate))
        return verdicts, _with_origins(about, older)


def _require_other_code(project: Project, revision: str) -> None:
    if project.resolve(revision) == project.head and not project.uncommitted:
        raise NotMeasured(
            f"{revision} is the commit that is checked out, and the tree is clean, so both sides would run the same "
            "code. Name an earlier one. On a tag, `git describe --tags --abbrev=0 HEAD^` gives the tag before it"
        )


def _with_origins(about: Baseline, older: baseline.Older) -> Baseline:
    verifier, notes = older.verifier, []
    timed = [each for each in verifier.verified.values() if each.verdict.counts]
    for each in timed if verifier.sources.commit else ():
        files = provenance.of_implementation(each.case, verifier.ledger.of(each.case))
        name = each.case.implementation.factory
        if provenance.borrowed(files, verifier.sources):
            notes.append(f"the baseline lacks the module of {name}, so that came from the working tree")
        elif not any(file.place == "checkout" for file in files):
            notes.append(f"{name} uses no code of this repository, so both sides ran the same code")
    origins = {name: origin for each in verifier.verified.values() for name, origin in each.verdict.run.origins.items()}
    return replace(about, origins=origins, notes=about.notes + tuple(dict.fromkeys(notes)))


def _own_cases(cases: Sequence[Case], verdicts: Sequence[Verdict], candidate: Verifier) -> tuple[str, ...]:
    """Those that run the project's code, except any that the suite lets go without a comparison."""
    compared = {verdict.id for verdict in verdicts if verdict.comparison and verdict.comparison.passes}
    own = [case for case in cases if candidate.verified[case.id].verdict.ran and runs_own_code(candidate, case)]
    return tuple(case.id for case in own if case.id in compared or not case.accepted)


def _contend(cases: Sequence[Case], sides: Sides, options: Options) -> list[Verdict]:
    timed = []
    for case in filter(sides.can_be_timed, cases):
        old = sides.older.verifier.verified[case.id].case
        names = [name for name in case.passes if name in old.passes]
        if case.device_type == "cuda":  # a slower kernel can hide behind the cost of launching it
            names += [name + ON_DEVICE for name in names]
        timed.append((Side(sides.older.verifier, old), Side(sides.candidate, case), names))
    rule = Rule(options.threshold, sum(len(names) for *_, names in timed))
    contests = [Contest(old, new, Sequential(rule, names)) for old, new, names in timed]
    _spend_pairs(contests, options.budget or max(MIN_BUDGET, BUDGET_PER_CASE * len(contests)))
    # A side may have lost its verdict while it was timed.
    compared = {each.new.case.id: _conclude(each, sides) for each in contests if sides.can_be_timed(each.new.case)}
    return [
        compared.get(case.id) or replace(sides.ours(case).verdict, comparison=sides.without_ratio(case))
        for case in cases
    ]


def _spend_pairs(contests: list[Contest], budget: float) -> None:
    """Round by round over the open cases, so that a busy spell costs each of them few pairs."""
    deadline = time.monotonic() + budget
    with Progress("compare", len(contests)) as progress:
        while undecided := [contest for contest in contests if contest.test.open]:
            for contest in [contest for contest in undecided if contest.test.suspects] or undecided:
                test = contest.test
                out_of_time = test.has_had_a_look and time.monotonic() > deadline
                names = test.suspects or test.open
                pair = None if out_of_time else run_pair(contest.old, contest.new, names, test.pairs, test.uneven)
                if pair is None:
                    test.open = []
                else:
                    for name in contest.old.unmeasurable | contest.new.unmeasurable:
                        test.drop(name)
                    test.add(pair)
                if not test.open:
                    progress.step(f"{contest.new.case.id} after {test.pairs} pairs")


def _conclude(contest: Contest, sides: Sides) -> Verdict:
    new = contest.new.verified
    outcome, ratios, reason = contest.test.outcome(), contest.test.ratios(), None
    if outcome != "slower" and (undecided := [name for name in ratios if ratios[name].outcome == "inconclusive"]):
        name = max(undecided, key=lambda name: ratios[name].noise)
        widest = ratios[name]
        reason = f"{widest.pairs} pairs of {name} differ by {widest.noise:.1%}. Stop other work, or raise --budget."
    comparison = sides.with_changes(new.case, Comparison(outcome, reason, ratios))
    samples = contest.new.samples
    timings: dict[str, Timing | None] = {name: Timing.of(samples[name]) for name in new.case.passes if name in samples}
    warnings = new.verdict.warnings + tuple(
        f"{name} is not compared: in the {label}, {reason}"
        for label, side in (("baseline", contest.old), ("candidate", contest.new))
        for name, reason in side.unmeasurable.items()
    )
    found = replace(new.verdict, comparison=comparison, warnings=warnings)
    return found.with_speed(timings=timings, gpu_state=contest.new.gpu_state)
