"""A failure in words: what, where, how much, why, and what next. One cause is told once."""

from collections.abc import Iterable, Iterator, Sequence

from spectrobench.results import Check, Verdict
from spectrobench.suite.case import BY_REFERENCE, join_axes
from spectrobench.suite.modes import unless_plain

NAMED_OTHERS = 12


def grouped(cases: Iterable[Verdict]) -> list[list[Verdict]]:
    """Cases of one implementation that fail the same checks for the same known cause."""
    groups: dict[object, list[Verdict]] = {}
    for index, verdict in enumerate(cases):
        whys = {check.name: _why(check) for check in verdict.checks if check.passed is False}
        whys |= {"": str(verdict.reason)} if verdict.failure.stopped_in else {}
        key = verdict.case.benchmark, verdict.case.implementation, verdict.status, tuple(whys.items())
        groups.setdefault(key if any(whys.values()) else index, []).append(verdict)
    return list(groups.values())


def by_cause(cases: Iterable[Verdict]) -> list[str]:
    return [failure(case, others) for case, *others in grouped(cases)]


def failure(verdict: Verdict, others: Sequence[Verdict] = ()) -> str:
    title = [
        verdict.case.benchmark,
        verdict.case.implementation,
        join_axes(verdict.case.axes),
        verdict.case.device,
        verdict.case.dtype,
        *unless_plain(verdict.case.mode),
    ]
    heading = f"{verdict.status.upper()}  {' / '.join(filter(None, title))} {verdict.case.variables}".rstrip()
    return "\n  ".join([heading, *_body(verdict, others)])


def _body(verdict: Verdict, others: Sequence[Verdict]) -> Iterator[str]:
    if verdict.status != "fail":
        yield str(verdict.reason)
    yield from (f"  {frame}" for frame in verdict.failure.frames)
    causes: dict[str, list[Check]] = {}
    for check in verdict.checks:
        if check.passed is False:
            alike = (why for why, (first, *_) in causes.items() if check.limit is None and first.probe == check.probe)
            causes.setdefault(next(alike, _why(check) or check.name), []).append(check)
    for first, *rest in causes.values():
        yield from _of_a_check(first)
        if rest:
            yield f"for the same cause, also failed: {', '.join(check.name for check in rest)}"
    for check in verdict.checks:
        if any(each.status == "known" for each in check.probes):  # a waiver must show all that it covers
            yield from (f"{'waived' if p.status == 'known' else 'not waived'}: {p.summary}" for p in check.probes)
    if verdict.failure.diagnosis_error:
        yield f"the search for a cause stopped: {verdict.failure.diagnosis_error}"
    if verdict.failure.printed:
        yield from ("it printed:", *(f"  | {line}" for line in verdict.failure.printed))
    if verdict.case.reference:
        yield BY_REFERENCE.format(verdict.case.reference)
    if others:
        yield "the same in:"
        yield from (f"  {other.label}" for other in others[:NAMED_OTHERS])
        yield from [f"  and {len(others) - NAMED_OTHERS} more"] if len(others) > NAMED_OTHERS else []
    if verdict.links.rerun:
        yield f"rerun: {verdict.links.rerun}"
        yield f"more:  {verdict.links.rerun.replace(' verify ', ' explain ', 1)}"


def _of_a_check(check: Check) -> Iterator[str]:
    """Once the cause is known, the detail keeps only where the error lies."""
    yield check.summary
    yield from (f"  {frame}" for frame in check.frames)
    if check.detail:
        yield f"{check.detail}. {check.advice}" if check.advice and not check.cause else check.detail
    if check.cause:
        yield f"cause: {check.cause}"


def _why(check: Check) -> str:
    return check.cause or "".join(check.frames[-1:])
