"""Which case of the baseline's suite each of ours continues, even under another name."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace

from spectrobench.suite.case import Case


def predecessors(ours: Sequence[Case], theirs: Sequence[Case]) -> dict[str, tuple[Case, ...]]:
    """By the id of our case: its predecessor, or several if it cannot be told which. A new case has no entry.

    `ours` are the whole suite's, so that a selection changes nothing.
    """
    by_name = {key: case for case in theirs for key in (case.id, case.identity)}
    found: dict[str, tuple[Case, ...]] = {}
    for case in ours:
        if same := by_name.get(case.identity) or by_name.get(case.id):
            found[case.id] = (same,)
    # The surest way to recognise a renamed case comes first.
    keys: list[Callable[[Case], Hashable]] = [
        lambda case: (_task(case), case.implementation.factory, repr(case.implementation.convention)),
        lambda case: (_task(case), case.implementation.name),
        lambda case: (_task(case), case.benchmark),
        lambda case: case.point,
        _task,
    ]
    for key in keys:
        continued = {case.id for candidates in found.values() for case in candidates}
        dropped = defaultdict(list)
        for case in theirs:
            if case.id not in continued:
                dropped[key(case)].append(case)
        found |= {case.id: tuple(dropped[key(case)]) for case in ours if case.id not in found and key(case) in dropped}
    return found


def _task(case: Case) -> str:
    """Equal for cases that ask the same of an implementation, whatever it and its benchmark are called."""
    return replace(case, benchmark="", implementation=replace(case.implementation, name="")).identity
