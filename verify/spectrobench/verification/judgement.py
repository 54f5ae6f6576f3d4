"""From checks and crashes to a verdict, with the suite's known issues weighed in."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from typing import Any, NamedTuple

from spectrobench.results import Check, Verdict, worst
from spectrobench.suite.case import Case, KnownIssue


class Crash(NamedTuple):
    step: str
    cause: str
    frames: tuple[str, ...] = ()


def judge(case: Case, checks: Sequence[Check], crash: Crash | None = None, **found: Any) -> Verdict:
    issues = list(case.known_issues)
    if any(check.name == "value" and check.passed is False for check in checks):
        # A different function has a different gradient.
        issues += [KnownIssue(("gradient",), issue.reason) for issue in issues if "value" in issue.checks]
    checks = [_waive(check, issues) for check in checks]
    found |= {
        "checks": tuple(checks),
        "stopped_in": crash and crash.step,
        "frames": crash.frames if crash else (),
        "warnings": (*case.remarks, *_stale(case, checks)),
    }
    if crash and not _excuse(issues, crash.step, crash.cause):
        return Verdict.of(case, "error", f"{crash.cause} (in {crash.step})", **found)
    if failed := [check.summary for check in checks if check.status == "fail"]:
        return Verdict.of(case, "fail", "; ".join(failed), **found)
    excused = [(check.name, each.probe) for check in checks for each in check.failures] + ([crash[:2]] if crash else [])
    if excused:
        reasons = dict.fromkeys(str(_excuse(issues, *each)) for each in excused)
        return Verdict.of(case, "known", "; ".join(reasons), **found)
    return Verdict.of(case, "pass", **found)


def amend(case: Case, verdict: Verdict, late: Check | Crash) -> Verdict:
    """Add what happened while the case was timed: a check, or a crash. Timings go if they no longer count."""
    parts = [c for c in (verdict.check("after_timing"), late) if isinstance(c, Check)]
    checks = [check for check in verdict.checks if check.name != "after_timing"]
    checks += [worst("after_timing", parts)] if parts else []
    new = judge(case, checks, None if isinstance(late, Check) else late)
    kept = verdict if new.counts else replace(verdict, timings=None, measures=None)
    return replace(
        kept, status=new.status, reason=new.reason, stopped_in=new.stopped_in, frames=new.frames, checks=new.checks
    )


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
