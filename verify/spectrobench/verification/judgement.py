"""From checks and crashes to a verdict, with the suite's known issues weighed in."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from spectrobench.results import Check, Failure, Picture, Verdict, VerdictKind, worst
from spectrobench.suite.case import Case, KnownIssue
from spectrobench.suite.checks import CHECKS
from spectrobench.verification.client import WorkerError


class Crash(NamedTuple):
    """What stopped a case, and in which step."""

    kind: VerdictKind
    step: str
    cause: str
    frames: tuple[str, ...] = ()

    @classmethod
    def of(cls, error: WorkerError, step: str) -> "Crash":
        if error.kind == "factory_not_found":
            return cls(error.kind, "lookup", str(error.refusal))
        return cls(error.kind, step, str(error), error.frames)


def judge(
    case: Case,
    checks: Sequence[Check],
    crash: Crash | None = None,
    strict_mode: str | None = None,
    picture: Picture | None = None,
) -> Verdict:
    issues = list(case.known_issues)
    for check in checks:
        if check.passed is False and (others := CHECKS[check.name].also_waives):
            issues += [KnownIssue(others, issue.reason) for issue in case.known_issues if check.name in issue.checks]
    checks = [_waive(check, issues) for check in checks]
    found: dict[str, Any] = {
        "checks": tuple(checks),
        "kind": crash.kind if crash else None,
        "failure": Failure(crash.step, crash.frames, picture=picture) if crash else Failure(picture=picture),
        "strict_mode": strict_mode,
        "warnings": (*case.remarks, *_stale(case, checks)),
    }
    if crash and not _excuse(issues, crash.step, crash.cause):
        return Verdict.of(case, "error", f"{crash.cause} (in {crash.step})", **found)
    if failed := [check.summary for check in checks if check.status == "fail"]:
        return Verdict.of(case, "fail", "; ".join(failed), **found)
    excused = [(check.name, each.probe) for check in checks for each in check.failures] + (
        [(crash.step, crash.cause)] if crash else []
    )
    if excused:
        reasons = dict.fromkeys(str(_excuse(issues, *each)) for each in excused)
        return Verdict.of(case, "known", "; ".join(reasons), **found)
    return Verdict.of(case, "pass", **found)


def amend(case: Case, verdict: Verdict, late: Check | Crash) -> Verdict:
    """Add what happened while the case was timed: a check, or a crash. Timings go if they no longer count."""
    if isinstance(late, Check):
        new = judge(case, worst_of_each([*verdict.checks, late]))
    else:
        new = judge(case, verdict.checks, late)
    failure = replace(verdict.failure, stopped_in=new.failure.stopped_in, frames=new.failure.frames)
    speed = verdict.speed if new.counts else replace(verdict.speed, timings=None, measures=None)
    return replace(
        verdict, status=new.status, reason=new.reason, kind=new.kind, checks=new.checks, failure=failure, speed=speed
    )


def worst_of_each(parts: Sequence[Check]) -> list[Check]:
    """Where several processes have answered one check, keep the worst answer."""
    by_name: dict[str, list[Check]] = {}
    for part in parts:
        by_name.setdefault(part.name, []).append(part)
    return [worst(name, answers) if len(answers) > 1 else answers[0] for name, answers in by_name.items()]


def _covers(issue: KnownIssue, name: str, probe: str) -> bool:
    globs = [f"*{pattern.lower().replace('[', '[[]')}*" for pattern in issue.probes or [""]]
    return name in issue.checks and any(fnmatchcase(probe.lower(), glob) for glob in globs)


def _excuse(issues: Sequence[KnownIssue], name: str, probe: str) -> str | None:
    return next((issue.reason for issue in reversed(issues) if _covers(issue, name, probe)), None)


def _waive(check: Check, issues: Sequence[KnownIssue]) -> Check:
    """Probe by probe. One that no issue covers keeps the check failed, and speaks for it."""
    if check.passed is not False:
        return check
    parts = [replace(f, status="known") if _excuse(issues, check.name, f.probe) else f for f in check.failures]
    return replace(worst(check.name, parts), notes=check.notes, refused=check.refused)


def _stale(case: Case, checks: Sequence[Check]) -> Iterator[str]:
    for check in checks:
        for issue in case.known_issues if check.passed is not None else ():
            if check.name in issue.checks and not any(_covers(issue, check.name, f.probe) for f in check.failures):
                probes = f" ({', '.join(issue.probes)})" if issue.probes else ""
                yield f"the known issue on {check.name}{probes} no longer fails here. Remove it."
