"""Making a verdict from a case's checks and any crash, with the suite's known issues taken into account."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from spectrobench.results import Check, Failure, Picture, Verdict, VerdictKind, worst
from spectrobench.suite.case import Case, KnownIssue
from spectrobench.suite.checks import CHECKS
from spectrobench.verification.client import WorkerError


@dataclass(frozen=True)
class Crash:
    """What stopped a case, and in which step. A step is a check's name, or one such as "import" or "timing"."""

    kind: VerdictKind
    step: str
    cause: str
    frames: tuple[str, ...] = ()

    @classmethod
    def of(cls, error: WorkerError, step: str) -> "Crash":
        if error.kind == "factory_not_found":
            return cls(error.kind, "lookup", str(error.refusal))
        return cls(error.kind, step, str(error), error.frames)

    def as_probe(self) -> Check:
        """A known issue covers a crash as it would a failed probe of that step."""
        return Check("fail", name=self.step, probe=self.cause)


def judge(
    case: Case,
    checks: Sequence[Check],
    crash: Crash | None = None,
    strict_mode: str | None = None,
    picture: Picture | None = None,
) -> Verdict:
    issues = _issues_that_apply(case, checks)
    checks = tuple(_with_waivers(check, issues) for check in checks)
    verdict = Verdict.of(
        case,
        "pass",
        checks=checks,
        warnings=(*case.remarks, *_stale_issues(case, checks)),
        strict_mode=strict_mode,
        failure=Failure(picture=picture),
    )
    failures = [probe for check in checks for probe in _failed_probes(check)]
    if crash:
        verdict = replace(verdict, kind=crash.kind).with_failure(stopped_in=crash.step, frames=crash.frames)
        if not _covering_issue(issues, crash.as_probe()):
            return replace(verdict, status="error", reason=f"{crash.cause} (in {crash.step})")
        failures.append(crash.as_probe())

    unwaived = [check.summary for check in checks if check.status == "fail"]
    if unwaived:
        return replace(verdict, status="fail", reason="; ".join(unwaived))
    if failures:
        covering = [_covering_issue(issues, probe) for probe in failures]
        reasons = dict.fromkeys(issue.reason for issue in covering if issue)
        return replace(verdict, status="known", reason="; ".join(reasons))
    return verdict


def amend(case: Case, verdict: Verdict, event: Check | Crash) -> Verdict:
    """Judge a case again after a check or a crash during its timing. If it no longer counts, its timings go."""
    if isinstance(event, Check):
        judged = judge(case, worst_of_each([*verdict.checks, event]))
    else:
        judged = judge(case, verdict.checks, event)
    verdict = replace(verdict, status=judged.status, reason=judged.reason, kind=judged.kind, checks=judged.checks)
    verdict = verdict.with_failure(stopped_in=judged.failure.stopped_in, frames=judged.failure.frames)
    return verdict if verdict.counts else verdict.with_speed(timings=None, measures=None)


def worst_of_each(answers: Sequence[Check]) -> list[Check]:
    """Where several processes have answered one check, keep the worst answer."""
    by_name: dict[str, list[Check]] = {}
    for answer in answers:
        by_name.setdefault(answer.name, []).append(answer)
    return [worst(name, same) if len(same) > 1 else same[0] for name, same in by_name.items()]


def _issues_that_apply(case: Case, checks: Sequence[Check]) -> list[KnownIssue]:
    """Return the case's known issues, and those that follow from them: a wrong value has a wrong gradient too."""
    issues = list(case.known_issues)
    for check in checks:
        followers = CHECKS[check.name].also_waives
        if followers and check.passed is False:
            issues += [KnownIssue(followers, issue.reason) for issue in case.known_issues if check.name in issue.checks]
    return issues


def _failed_probes(check: Check) -> list[Check]:
    return [replace(probe, name=check.name) for probe in check.failures]


def _covers(issue: KnownIssue, probe: Check) -> bool:
    if probe.name not in issue.checks:
        return False
    return not issue.probes or any(_matches(pattern, probe) for pattern in issue.probes)


def _matches(pattern: str, probe: Check) -> bool:
    """A user's pattern matches any part of a probe's text, or the whole of its id. `*` and `?` are wildcards."""
    glob = pattern.lower().replace("[", "[[]")
    return fnmatchcase(probe.probe.lower(), f"*{glob}*") or fnmatchcase(probe.probe_id.lower(), glob)


def _covering_issue(issues: Sequence[KnownIssue], probe: Check) -> KnownIssue | None:
    """Of several issues that cover the probe, the last in the suite gives the reason."""
    return next((issue for issue in reversed(issues) if _covers(issue, probe)), None)


def _with_waivers(check: Check, issues: Sequence[KnownIssue]) -> Check:
    """Mark as known each failed probe that an issue covers. If one is left uncovered, the check fails on that one."""
    if check.passed is not False:
        return check
    probes = [
        replace(probe, status="known") if _covering_issue(issues, probe) else probe for probe in _failed_probes(check)
    ]
    return replace(worst(check.name, probes), notes=check.notes, refused=check.refused)


def _stale_issues(case: Case, checks: Sequence[Check]) -> Iterator[str]:
    """Warn of each known issue whose check was decided, and did not fail in the way that the issue says."""
    for check in checks:
        if check.passed is None:
            continue
        for issue in case.known_issues:
            if check.name in issue.checks and not any(_covers(issue, probe) for probe in _failed_probes(check)):
                patterns = f" ({', '.join(issue.probes)})" if issue.probes else ""
                yield f"the known issue on {check.name}{patterns} no longer fails here. Remove it."
