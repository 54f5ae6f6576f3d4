"""A failure in words: what failed, where, by how much, why, and what to do next. Each cause is described once."""

import shlex
from collections.abc import Iterable, Iterator, Sequence

from spectrobench.results import Check, Report, Verdict
from spectrobench.suite.case import BY_REFERENCE, join_axes
from spectrobench.suite.checks import CHECKS
from spectrobench.suite.modes import unless_plain

MOST_OTHERS = 12  # other cases that are named under a failure which they have in common


def by_cause(verdicts: Iterable[Verdict]) -> list[str]:
    """Describe failed cases, with one text for all those that have the same cause."""
    return [failure(first, others) for first, *others in grouped(verdicts)]


def grouped(verdicts: Iterable[Verdict]) -> list[list[Verdict]]:
    """Group the cases of one implementation that fail the same checks for the same known cause."""
    groups: dict[object, list[Verdict]] = {}
    for index, verdict in enumerate(verdicts):
        causes = tuple((check.name, _cause(check)) for check in _failed_checks(verdict))
        crash = verdict.reason if verdict.failure.stopped_in else None
        if crash or any(cause for _, cause in causes):
            key: object = (verdict.case.benchmark, verdict.case.implementation, verdict.status, causes, crash)
        else:
            key = index  # without a known cause, a case stands alone
        groups.setdefault(key, []).append(verdict)
    return list(groups.values())


def failure(verdict: Verdict, others: Sequence[Verdict] = ()) -> str:
    """Describe one failed case, and name the `others` that fail in the same way."""
    case = verdict.case
    title = [case.benchmark, case.implementation, join_axes(case.axes), case.device, case.dtype]
    title += unless_plain(case.mode)
    heading = f"{verdict.status.upper()}  {' / '.join(filter(None, title))} {case.variables}".rstrip()
    lines = [heading, *_findings(verdict), *questions(first.name for first, *_ in _checks_by_cause(verdict))]
    lines += [*_circumstances(verdict), *_other_cases(others), *_next_steps(verdict)]
    return "\n  ".join(lines)


def error_and_cause(verdict: Verdict) -> list[str]:
    """Give the least that a reader needs: what went wrong first, and why, if that is known."""
    checks = [check for check in verdict.checks if check.status == "fail"] or _failed_checks(verdict)
    lines = [str(verdict.reason)] if verdict.status != "fail" or not checks else []
    if checks and verdict.status != "error":
        lines.append(checks[0].summary)
    causes = [f"cause: {check.cause}" for check in checks if check.cause]
    frames = verdict.failure.frames or next((check.frames for check in checks), ())
    where = [*frames[-1:], *filter(None, map(detail_with_advice, checks[:1]))]
    return lines + (causes or where)[:1]


def questions(check_names: Iterable[str]) -> list[str]:
    """Say what each of these checks finds out."""
    return [f"`{name}` asks: {CHECKS[name].asks}" for name in dict.fromkeys(check_names) if name in CHECKS]


def gate_command(verdict: Verdict, *options: str) -> str | None:
    """Return the command that gates this case alone."""
    if not verdict.links.rerun:
        return None
    return f"{verdict.links.rerun.replace('spectrobench verify', 'spectrobench gate', 1)} {shlex.join(options)}"


def gate_again(verdict: Verdict, gate: Report) -> str | None:
    """Return the command that repeats what a gate did with this case. A name such as HEAD~1 may have moved since."""
    baseline = gate.baseline
    if not baseline or verdict.wrong:
        return verdict.links.rerun
    options = ["--baseline", (baseline.commit or "")[:12] or baseline.label]
    if baseline.is_interpreter or (baseline.commit == gate.commit and not gate.uncommitted):
        options = ["--baseline-python", baseline.label]
    return gate_command(verdict, *options, "--threshold", f"{baseline.threshold:g}")


def _findings(verdict: Verdict) -> Iterator[str]:
    if verdict.status != "fail":  # the reason of a plain failure only repeats its checks
        yield str(verdict.reason)
    yield from _indented(verdict.failure.frames)
    for first, *rest in _checks_by_cause(verdict):
        yield from _failed_check(first)
        if rest:
            yield f"for the same cause, also failed: {', '.join(check.name for check in rest)}"
    for check in verdict.checks:
        if any(probe.status == "known" for probe in check.probes):  # a known issue must show all that it covers
            for probe in check.probes:
                yield f"{'waived' if probe.status == 'known' else 'not waived'}: {probe.summary}"


def _checks_by_cause(verdict: Verdict) -> Iterable[list[Check]]:
    groups: dict[str, list[Check]] = {}
    for check in _failed_checks(verdict):
        key = _cause(check) or check.name
        if check.limit is None:  # it has no figures of its own, so it would only repeat an earlier check's line
            key = next((earlier for earlier, group in groups.items() if group[0].probe == check.probe), key)
        groups.setdefault(key, []).append(check)
    return groups.values()


def _failed_check(check: Check) -> Iterator[str]:
    yield check.summary
    yield from _indented(check.frames)
    detail = detail_with_advice(check)
    if detail:
        yield detail
    if check.cause:
        yield f"cause: {check.cause}"


def detail_with_advice(check: Check) -> str:
    """Say where the error lies, and what to try next."""
    return ". ".join(filter(None, [check.detail, check.advice[:1].upper() + check.advice[1:]]))


def _circumstances(verdict: Verdict) -> Iterator[str]:
    if verdict.failure.diagnosis_error:
        yield f"the search for a cause stopped: {verdict.failure.diagnosis_error}"
    if verdict.failure.printed:
        yield "it printed:"
        yield from _indented(f"| {line}" for line in verdict.failure.printed)
    if verdict.case.reference:
        yield BY_REFERENCE.format(verdict.case.reference)


def _other_cases(others: Sequence[Verdict]) -> Iterator[str]:
    if others:
        yield "the same in:"
        yield from _indented(other.label for other in others[:MOST_OTHERS])
    if len(others) > MOST_OTHERS:
        yield f"  and {len(others) - MOST_OTHERS} more"


def _next_steps(verdict: Verdict) -> Iterator[str]:
    if verdict.links.rerun:
        yield f"rerun: {verdict.links.rerun}"
    if verdict.links.explain:
        yield f"more:  {verdict.links.explain}"


def _failed_checks(verdict: Verdict) -> list[Check]:
    return [check for check in verdict.checks if check.passed is False]


def _cause(check: Check) -> str:
    """Return the diagnosed cause, or else the line of the user's code that raised. It is empty if neither is known."""
    if check.cause:
        return check.cause
    return check.frames[-1] if check.frames else ""


def _indented(lines: Iterable[str]) -> list[str]:
    return [f"  {line}" for line in lines]
