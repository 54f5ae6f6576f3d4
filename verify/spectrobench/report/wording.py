"""The sentences and table cells that every format shares."""

from collections import Counter
from collections.abc import Iterable, Iterator

from spectrobench.errors import Exit, printable
from spectrobench.results import RATIOS, WITHOUT_EVIDENCE, Interval, Ratio, Report, Timing, Verdict, versions
from spectrobench.suite.case import PASSES
from spectrobench.suite.modes import PLAIN

UNCERTAIN = 0.10  # the margin of a ratio that could hide a change of the gate's default threshold
BUSY = 0.10  # of wall time
NAMED = 5  # of each kind of thing that the last line says was left out
COUNT_WORDS = {
    "pass": "passed",
    "fail": "failed",
    "error": "could not run",
    "known": "with a known issue",
    "unsupported": "unsupported",
    "skipped": "skipped",
}
DECISIONS = {
    Exit.PASSED: "PASS: nothing blocks this release",
    Exit.WRONG: "BLOCKED: an implementation is wrong, crashed or hung",
    Exit.SLOWER: "BLOCKED: slower than the baseline",
    Exit.NOT_MEASURED: "BLOCKED: not measured",
}


def seconds(value: float | None) -> str:
    if value is None:
        return "-"
    scale, unit = next((pair for pair in ((1, "s"), (1e-3, "ms")) if value >= 0.9995 * pair[0]), (1e-6, "µs"))
    return f"{value / scale:#.3g}".rstrip(".") + f" {unit}" if value < 999 else f"{value:.0f} s"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def counts(report: Report) -> str:
    found = report.counts
    return ", ".join(f"{found[s]} {word}" for s, word in COUNT_WORDS.items() if found[s] or s in ("pass", "fail"))


def left_out(report: Report) -> str:
    """What the last line adds, so that it never stands for more than has run. Empty if all ran."""
    ran = [verdict for verdict in report.cases if verdict.ran]
    others = [verdict for verdict in report.cases if not verdict.ran]
    implementations = _implementations(others) - _implementations(ran)
    devices = {verdict.case.device for verdict in others} - {verdict.case.device for verdict in ran}
    modes = {
        verdict.case.mode
        for verdict in others
        if verdict.status == "unsupported" and verdict.case.device not in devices
    }
    refusing = [check for verdict in ran for check in verdict.checks if check.refused]
    parts = {
        "not run on": sorted(devices),
        "never run:": sorted(implementations),
        "cases unsupported in": sorted(modes - {PLAIN.name}),
        "probes refused in": list(dict.fromkeys(check.name for check in refusing)),
    }
    return "".join(f"; {title} {_first_few(names)}" for title, names in parts.items() if names)


def _implementations(cases: Iterable[Verdict]) -> set[str]:
    return {f"{verdict.case.benchmark}/{verdict.case.implementation}" for verdict in cases}


def _first_few(names: list[str]) -> str:
    shown = ", ".join(names[:NAMED])
    return f"{shown} and {len(names) - NAMED} more" if len(names) > NAMED else shown


def check_error(case: Verdict, name: str) -> str:
    check = case.check(name)
    if not check or check.passed is None:
        return check.status if check else "-"
    if check.error is None:
        return "FAIL"
    return f"{check.error:.1e}" if check.error else "0"


def ratio(value: Ratio | None) -> str:
    return f"{value.ratio:.2f} [{value.low:.2f}, {value.high:.2f}]" if value else "-"


def speedup(found: Interval) -> str:
    ends = f"({found.low:.2f} to {found.high:.2f})"
    return f"no difference shown {ends}" if found.low <= 1 <= found.high else f"{found.value:.2f} times as fast {ends}"


def size(count: float | None) -> str:
    return "-" if count is None else f"{count / 1e6:,.1f} MB"


def is_uncertain(timing: Timing) -> bool:
    return any(found.margin > UNCERTAIN for ratio in RATIOS if (found := timing.interval(ratio)))


def sign(verdict: Verdict, timing: Timing) -> str:
    if verdict.speed.disturbed:
        return "!"
    return "~" if is_uncertain(timing) else ""


def absent_devices(report: Report) -> dict[str, list[Verdict]]:
    """Those whose cases were all skipped, for one reason."""
    by_device: dict[str, list[Verdict]] = {}
    for verdict in report.cases:
        if verdict.case.device != "cpu" and verdict.status != "unsupported":
            by_device.setdefault(verdict.case.device, []).append(verdict)
    return {
        device: cases
        for device, cases in by_device.items()
        if all(
            (verdict.status, verdict.reason, verdict.comparison) == ("skipped", cases[0].reason, None)
            for verdict in cases
        )
    }


def code(report: Report) -> str:
    if not report.commit:
        return "working tree, no commit"
    short = report.commit[:12]
    return f"working tree on {short}, with uncommitted changes" if report.uncommitted else f"commit {short}"


def decision(report: Report, joined: bool = False) -> str:
    """A command answers for what it was given. `joined` records answer for the suite."""
    if report.exit_code or not report.gaps:
        return DECISIONS[report.exit_code]
    if joined:
        return "INCOMPLETE: no decision on the whole suite yet"
    return "PASS for this selection only: no decision on the whole suite"


def tally(report: Report) -> str:
    """What a gate's decision rests on."""
    cases = report.cases
    outcomes = Counter(case.comparison.outcome for case in cases if case.comparison)
    figures = {
        "verified": sum(case.counts for case in cases),
        "compared": sum(bool(case.comparison and case.comparison.passes) for case in cases),
        "new": outcomes["new"],
        "undecided": outcomes["inconclusive"],
        "waived": sum(c.status == "known" or bool(c.comparison and c.comparison.outcome == "accepted") for c in cases),
        "skipped": sum(not case.ran and not case.comparison for case in cases),
    }
    rare = {name: outcomes[name] for name in ("wrong in baseline", *WITHOUT_EVIDENCE)}
    rare["failed"] = sum(case.wrong for case in cases)
    figures |= {name: count for name, count in rare.items() if count}
    text = ", ".join(f"{count} {name}" for name, count in figures.items())
    return text if report.baseline or report.problems else f"{text}; no baseline"


def _origins(origins: Iterable[tuple[str, str]]) -> str:
    return "; ".join(f"{name} from {origin}" for name, origin in dict.fromkeys(origins))


def provenance(report: Report) -> dict[str, str]:
    env, threads = report.environment, sorted({verdict.case.threads for verdict in report.cases})
    found = {
        "Code": code(report),
        "Imports": _origins(origin for verdict in report.cases for origin in verdict.run.origins.items()),
        "Versions": versions(env),
        "Hardware": f"{report.machine}: {env.get('cpu')}, {env.get('cores')} cores, GPU: {env.get('gpu')}",
        "Threads": ", ".join(map(str, threads)),
    }
    if base := report.baseline:
        parts = [base.label, base.commit and f"commit {base.commit[:12]}", versions(base.environment)]
        found |= {"Baseline": "; ".join(filter(None, parts)), "Its imports": _origins(base.origins.items())}
        found["Threshold"] = f"{base.threshold:g}%"
    return {name: printable(text) for name, text in found.items() if text}


def notes(report: Report) -> list[str]:
    """Everything that is neither a pass nor a failure, with equal notes folded together."""
    grouped: dict[str, list[str]] = {}
    absent = absent_devices(report)
    for verdict in (verdict for verdict in report.cases if verdict.case.device not in absent):
        for note in dict.fromkeys(_case_notes(verdict)):
            grouped.setdefault(note, []).append(verdict.label)
    lines = [f"{device}: {len(cases)} skipped: {cases[0].reason}" for device, cases in absent.items()]
    lines += [f"{_first_and_more(labels)}: {note}" for note, labels in grouped.items()]
    if report.baseline:
        lines += [*report.baseline.notes, *(f"{each}: dropped from the suite" for each in report.baseline.dropped)]
    return lines


def _first_and_more(labels: list[str]) -> str:
    return f"{labels[0]} and {len(labels) - 1} more" if len(labels) > 1 else labels[0]


def _case_notes(verdict: Verdict) -> Iterator[str]:
    yield from verdict.warnings
    if not verdict.ran:
        yield f"{verdict.status}: {verdict.reason}"
    unsupported: dict[str, list[str]] = {}
    for check in verdict.checks:
        if check.status == "unsupported":
            unsupported.setdefault(check.detail, []).append(check.name)
        elif check.status == "undecided":
            yield f"{check.name}, {check.probe}: {check.detail}"
        yield from (f"{check.name}, {note}" for note in check.notes)
    yield from (f"{', '.join(names)} unsupported: {why}" for why, names in unsupported.items())
    if verdict.strict_mode not in (None, "accepted"):
        yield f"strict deterministic mode {verdict.strict_mode}"
    timings = list(filter(None, map(verdict.speed.timing, PASSES)))
    if any(map(is_uncertain, timings)):
        yield f"a ratio is uncertain by more than {UNCERTAIN:.0%} (marked ~). Stop other work, or raise --budget."
    if any((timing.busy or 0) > BUSY for timing in timings):
        yield "the machine was busy, which lengthens the times. The ratios allow for that."
    if verdict.speed.launch_bound:
        passes = ", ".join(verdict.speed.launch_bound)
        yield f"launch-bound in {passes}: the wall time is the host's. See the device time."
    for disturbance in verdict.speed.gpu_state.disturbances if verdict.speed.gpu_state else ():
        yield f"disturbed timing (marked !): {disturbance}"
    if verdict.speed.gpu_state and verdict.speed.gpu_state.unread:
        unread = ", ".join(verdict.speed.gpu_state.unread)
        yield f"NVML could not read the card's {unread}, so a disturbance may go unmarked"
    if verdict.comparison and verdict.comparison.predecessor:
        yield f"compared with {verdict.comparison.predecessor}, as it is called in the baseline"
    if (comparison := verdict.comparison) and comparison.reason:
        yield f"{comparison.outcome}: {comparison.reason}"
