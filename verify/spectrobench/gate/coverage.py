"""The implementations that a gate has no evidence about, because none of their cases ran."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from spectrobench.results import Comparison, Verdict
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.modes import PLAIN
from spectrobench.verification.interpreter import Interpreter

ACCEPT = "To go without it, list it under `gate.accept`"


def with_gaps_marked(verdicts: Sequence[Verdict], suite: Suite, python: Interpreter) -> list[Verdict]:
    """The cases of an implementation that ran nowhere get the outcome "not run", unless the suite accepts that."""
    by_id = {verdict.id: verdict for verdict in verdicts}
    implementations = defaultdict(list)
    for case in suite.cases:
        implementations[case.benchmark, case.implementation.name].append(case)
    for cases in implementations.values():
        if any(by_id[case.id].ran or by_id[case.id].was_prevented for case in cases if case.id in by_id):
            continue
        if any(_would_run(case, python) for case in cases if case.id not in by_id):
            continue  # the shard or selection that holds that case gives the evidence
        meant_to_run = [case for case in cases if not case.declared_unsupported] or cases
        for case in meant_to_run:
            if case.id in by_id and not by_id[case.id].comparison:
                by_id[case.id] = replace(by_id[case.id], comparison=_not_run(case, by_id[case.id]))
    return list(by_id.values())


def _would_run(case: Case, python: Interpreter) -> bool:
    return case.mode == PLAIN and not (case.declared_unsupported or python.why_absent(case.device))


def _not_run(case: Case, verdict: Verdict) -> Comparison:
    return needing_acceptance(case, "not run", f"no case of {case.implementation.name} ran here: {verdict.reason}")


def needing_acceptance(case: Case, outcome: str, reason: str, remedy: str = ACCEPT) -> Comparison:
    """An outcome that blocks the release, or "accepted" if `gate.accept` covers the case."""
    if case.accepted:
        return Comparison("accepted", f"{case.accepted} ({reason})")
    return Comparison(outcome, f"{reason}. {remedy}")
