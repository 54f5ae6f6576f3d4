"""A failure in words: what, where, how much, why, and what next. One cause is told once."""

from collections.abc import Iterable, Iterator, Sequence

from spectrobench.catalog import unless_plain
from spectrobench.results import Check, Verdict
from spectrobench.suite.case import BY_REFERENCE, join_axes

NAMED_OTHERS = 12


def grouped(cases: Iterable[Verdict]) -> list[list[Verdict]]:
    """Cases of one implementation that fail the same checks for the same known cause."""
    groups: dict[object, list[Verdict]] = {}
    for index, case in enumerate(cases):
        whys = {check.name: _why(check) for check in case.checks if check.passed is False}
        whys |= {"": str(case.reason)} if case.stopped_in else {}
        key = case.benchmark, case.implementation, case.status, tuple(whys.items())
        groups.setdefault(key if any(whys.values()) else index, []).append(case)
    return list(groups.values())


def told(cases: Iterable[Verdict]) -> list[str]:
    return [failure(case, others) for case, *others in grouped(cases)]


def failure(case: Verdict, others: Sequence[Verdict] = ()) -> str:
    title = [
        case.benchmark,
        case.implementation,
        join_axes(case.axes),
        case.device,
        case.dtype,
        *unless_plain(case.mode),
    ]
    heading = f"{case.status.upper()}  {' / '.join(filter(None, title))} {case.variables}".rstrip()
    return "\n  ".join([heading, *_body(case, others)])


def _body(case: Verdict, others: Sequence[Verdict]) -> Iterator[str]:
    if case.status != "fail":
        yield str(case.reason)
    yield from (f"  {frame}" for frame in case.frames)
    by_cause: dict[str, list[Check]] = {}
    for check in case.checks:
        if check.passed is False:
            alike = (why for why, (first, *_) in by_cause.items() if check.limit is None and first.probe == check.probe)
            by_cause.setdefault(next(alike, _why(check) or check.name), []).append(check)
    for first, *rest in by_cause.values():
        yield from _of_a_check(first)
        if rest:
            yield f"for the same cause, also failed: {', '.join(check.name for check in rest)}"
    for check in case.checks:
        if any(each.status == "known" for each in check.probes):  # a waiver must show all that it covers
            yield from (f"{'waived' if p.status == 'known' else 'not waived'}: {p.summary}" for p in check.probes)
    if case.diagnosis_error:
        yield f"the search for a cause stopped: {case.diagnosis_error}"
    if case.printed:
        yield from ("it printed:", *(f"  | {line}" for line in case.printed))
    if case.reference:
        yield BY_REFERENCE.format(case.reference)
    if others:
        yield "the same in:"
        yield from (f"  {other.label}" for other in others[:NAMED_OTHERS])
        yield from [f"  and {len(others) - NAMED_OTHERS} more"] if len(others) > NAMED_OTHERS else []
    if case.rerun:
        yield f"rerun: {case.rerun}"
        yield f"more:  {case.rerun.replace(' verify ', ' explain ', 1)}"


def _of_a_check(check: Check) -> Iterator[str]:
    """Once the cause is known, the detail keeps only where the error lies."""
    yield check.summary
    yield from (f"  {frame}" for frame in check.frames)
    if check.detail:
        yield check.detail.partition(". ")[0] if check.cause else check.detail
    if check.cause:
        yield f"cause: {check.cause}"


def _why(check: Check) -> str:
    return check.cause or "".join(check.frames[-1:])
