"""The words, figures and sentences that all formats have in common."""

from collections import Counter
from collections.abc import Iterable, Iterator

from spectrobench.errors import Exit, printable
from spectrobench.results import RATIOS, WITHOUT_EVIDENCE, Delays, Interval, Ratio, Report, Timing, Verdict, versions
from spectrobench.results.measurements import milliseconds
from spectrobench.results.speedup import time_ratio_in_words
from spectrobench.suite.case import PASSES
from spectrobench.suite.modes import PLAIN

UNCERTAIN = 0.10  # a ratio with a wider margin could hide a change as large as the gate's default threshold
BUSY = 0.10  # a machine counts as busy if other work took more than this fraction of the wall time
MOST_NAMED = 5  # names in each list of what was left out
TIMING_COMMANDS = ("run", "compare", "gate")
NOT_TIMED = "not timed"  # stands in a table where a time or a ratio would
RANKED_BY = "ranked by forward over all sizes"
STATUS_WORDS = {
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


# Single figures


def seconds(value: float | None) -> str:
    """Write a duration with three significant digits."""
    if value is None:
        return "-"
    if value >= 999:
        return f"{value:.0f} s"
    for unit, size in (("s", 1), ("ms", 1e-3), ("µs", 1e-6)):
        number = f"{value / size:#.3g}".rstrip(".") + f" {unit}"
        if value >= 0.9995 * size:  # it rounds to 1.00 or more
            break
    return number


def megabytes(count: float | None) -> str:
    return "-" if count is None else f"{count / 1e6:,.1f} MB"


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def ratio(found: Ratio | None) -> str:
    """Say how the candidate's time compares with the baseline's."""
    if not found:
        return "-"
    if found.outcome == "inconclusive":  # a large change may hide in its interval, so the estimate is always given
        return time_ratio_in_words(found.ratio, found.low, found.high)
    return _difference(found.ratio, found.low, found.high)


def speedup(found: Interval) -> str:
    """Say how an implementation's time compares with another's. `found` is the other's time over its own."""
    return _difference(1 / found.value, 1 / found.high, 1 / found.low)


def relative(found: Interval) -> str:
    """Say how a pass's time compares with that of a plain torch STFT."""
    return _difference(*found)


def _difference(time_ratio: float, low: float, high: float) -> str:
    if low <= 1 <= high:
        return f"no difference shown ({low:.2f} to {high:.2f})"
    return time_ratio_in_words(time_ratio, low, high)


def delays(found: Delays | None) -> str:
    """Say how a stream's delay compares with the baseline's."""
    if not found or (found.baseline is None and found.candidate is None):
        return "-"
    old, new = ("none" if each is None else milliseconds(each) for each in (found.baseline, found.candidate))
    return f"{new}, unchanged" if found.baseline == found.candidate else f"{new}, was {old}"


def sign(verdict: Verdict, timing: Timing) -> str:
    """Return the mark that goes before a time: ! if the GPU was disturbed, and ~ if a ratio is uncertain."""
    if verdict.speed.disturbed:
        return "!"
    return "~" if _is_uncertain(timing) else ""


def _is_uncertain(timing: Timing) -> bool:
    intervals = [timing.interval(name) for name in RATIOS]
    return any(interval.margin > UNCERTAIN for interval in intervals if interval)


# The summary of a run


def decision(report: Report, joined: bool = False) -> str:
    """State a gate's decision. One command decides on its selection, and `joined` records on the whole suite."""
    comparisons = [verdict.comparison for verdict in report.cases if verdict.comparison]
    if report.exit_code == Exit.SLOWER and any(each.delay_blocks for each in comparisons):
        if any(each.has_slower_pass for each in comparisons):
            return f"{DECISIONS[Exit.SLOWER]}, and a longer delay"
        return "BLOCKED: a longer delay than the baseline's"
    if report.exit_code or not report.gaps:
        return DECISIONS[report.exit_code]
    if joined:
        return "INCOMPLETE: no decision on the whole suite yet"
    return "PASS for this selection only: no decision on the whole suite"


def counts(report: Report) -> str:
    """Count the cases of each status. Those that passed and failed are named even if there are none."""
    found = report.counts
    shown = [status for status in STATUS_WORDS if found[status] or status in ("pass", "fail")]
    return ", ".join(f"{found[status]} {STATUS_WORDS[status]}" for status in shown)


def tally(report: Report) -> str:
    """Count the cases that a gate's decision rests on."""
    verdicts = report.cases
    comparisons = [verdict.comparison for verdict in verdicts if verdict.comparison]
    outcomes: Counter[str] = Counter(comparison.outcome for comparison in comparisons)
    always = {
        "verified": sum(verdict.counts for verdict in verdicts),
        "compared": sum(bool(comparison.passes) for comparison in comparisons),
        "new": outcomes["new"],
        "undecided": outcomes["inconclusive"],
        "waived": sum(map(_is_waived, verdicts)),
        "skipped": sum(not verdict.ran and not verdict.comparison for verdict in verdicts),
    }
    if_any = {outcome: outcomes[outcome] for outcome in ("wrong in baseline", *WITHOUT_EVIDENCE)}
    if_any["failed"] = sum(verdict.wrong for verdict in verdicts)
    shown = always | {name: count for name, count in if_any.items() if count}
    text = ", ".join(f"{count} {name}" for name, count in shown.items())
    return text if report.baseline or report.problems else f"{text}; no baseline"


def _is_waived(verdict: Verdict) -> bool:
    is_accepted = verdict.comparison is not None and verdict.comparison.outcome == "accepted"
    return is_accepted or verdict.status == "known"


def omissions(report: Report) -> list[str]:
    """List what did not run, so that a summary never seems to cover more than it does."""
    ran = [verdict for verdict in report.cases if verdict.ran]
    not_run = [verdict for verdict in report.cases if not verdict.ran]
    implementations = _implementations(not_run) - _implementations(ran)
    devices = {verdict.case.device for verdict in not_run} - {verdict.case.device for verdict in ran}
    unsupported = [verdict.case for verdict in not_run if verdict.status == "unsupported"]
    modes = {case.mode for case in unsupported if case.device not in devices}
    refusing = [check.name for verdict in ran for check in verdict.checks if check.refused]
    parts = {
        "not run on": sorted(devices),
        "never run:": sorted(implementations),
        "cases unsupported in": sorted(modes - {PLAIN.name}),
        "not timed:": sorted(_implementations(never_timed(report))) if report.command in TIMING_COMMANDS else [],
        "delay not compared:": sorted(_implementations(filter(_has_uncompared_delay, ran))),
        "probes refused in": list(dict.fromkeys(refusing)),
    }
    return [f"{title} {_first_few(names, MOST_NAMED)}" for title, names in parts.items() if names]


def _has_uncompared_delay(verdict: Verdict) -> bool:
    """Tell whether a gate timed a stream against its baseline, but lacked the delay of either."""
    found = verdict.comparison.delay if verdict.comparison else None
    return verdict.case.is_stream and found is not None and None in (found.baseline, found.candidate)


def never_timed(report: Report) -> list[Verdict]:
    """Return the cases that were verified, but are of a kind that is never timed."""
    return [verdict for verdict in report.cases if verdict.ran and verdict.case.why_not_timed]


def left_out(report: Report) -> str:
    """Return the omissions as the end of a summary's last line. It is empty if everything ran."""
    return "".join(f"; {omission}" for omission in omissions(report))


def _implementations(verdicts: Iterable[Verdict]) -> set[str]:
    return {f"{verdict.case.benchmark}/{verdict.case.implementation}" for verdict in verdicts}


def _first_few(names: list[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


# What was measured, and where


def code(report: Report) -> str:
    """Name the version of the user's code that ran."""
    if not report.commit:
        return "working tree, no commit"
    short = report.commit[:12]
    return f"working tree on {short}, with uncommitted changes" if report.uncommitted else f"commit {short}"


def provenance(report: Report) -> dict[str, str]:
    """Return the code, versions and hardware of a run, by heading."""
    environment = report.environment
    hardware = f"{environment.get('cpu')}, {environment.get('cores')} cores, GPU: {environment.get('gpu')}"
    threads = sorted({verdict.case.threads for verdict in report.cases})
    lines = {
        "Code": code(report),
        "Imports": _origins(origin for verdict in report.cases for origin in verdict.run.origins.items()),
        "Versions": versions(environment, report.runtimes),
        "Hardware": f"{report.machine}: {hardware}",
        "Threads": ", ".join(map(str, threads)),
    }
    baseline = report.baseline
    if baseline:
        commit = f"commit {baseline.commit[:12]}" if baseline.commit else ""
        its_versions = versions(baseline.environment, sorted(baseline.runtimes.items()))
        lines["Baseline"] = "; ".join(filter(None, [baseline.label, commit, its_versions]))
        lines["Its imports"] = _origins(baseline.origins.items())
        lines["Threshold"] = f"{baseline.threshold:g}%"
    return {heading: printable(text) for heading, text in lines.items() if text}


def _origins(origins: Iterable[tuple[str, str]]) -> str:
    return "; ".join(origin(name, path) for name, path in dict.fromkeys(origins))


def origin(name: str, path: str) -> str:
    """Say where a package came from. A model, a program or a library goes by its path, which says that already."""
    return name if "/" in name else f"{name} from {path}"


# Notes


def absent_devices(report: Report) -> dict[str, list[Verdict]]:
    """Return the cases of each device that the machine lacks. One note stands for them all, in place of their rows."""
    by_device: dict[str, list[Verdict]] = {}
    for verdict in report.cases:
        if verdict.case.device != "cpu" and verdict.status != "unsupported":
            by_device.setdefault(verdict.case.device, []).append(verdict)
    return {device: verdicts for device, verdicts in by_device.items() if all(map(_only_lacks_its_device, verdicts))}


def _only_lacks_its_device(verdict: Verdict) -> bool:
    """A case about which a gate has something to say keeps its row."""
    return verdict.kind == "device_absent" and not verdict.comparison


def on_present_devices(report: Report) -> list[Verdict]:
    absent = absent_devices(report)
    return [verdict for verdict in report.cases if verdict.case.device not in absent]


def notes(report: Report) -> list[str]:
    """List everything that is neither a pass nor a failure. A note that several cases have is given once."""
    absent = absent_devices(report)
    lines = [f"{device}: {len(verdicts)} skipped: {verdicts[0].reason}" for device, verdicts in absent.items()]
    labels_by_note: dict[str, list[str]] = {}
    for verdict in on_present_devices(report):
        own = [*verdict.warnings, *([] if verdict.ran else [f"{verdict.status}: {verdict.reason}"])]
        if has_notes_on_checks(verdict, report):
            own += _notes_on_checks(verdict)
        elif verdict.status == "known":
            own.append(f"known issue: {verdict.reason}")
        own += [*_notes_on_speed(verdict), *_notes_on_comparison(verdict)]
        for note in dict.fromkeys(own):
            labels_by_note.setdefault(note, []).append(verdict.label)
    lines += [f"{_first_few(labels, 1)}: {note}" for note, labels in labels_by_note.items()]
    if report.baseline:
        lines += report.baseline.notes
        lines += [f"{name}: dropped from the suite" for name in report.baseline.dropped]
    return lines


def is_a_comparison(report: Report) -> bool:
    """Whether this is a `compare` that succeeded. Its reader asked about speed, and `verify` has the rest."""
    return report.command == "compare" and not report.exit_code


def to_describe(report: Report) -> list[Verdict]:
    """Return the cases whose failures are described in full. A comparison gives a known issue one note."""
    return [] if is_a_comparison(report) else [verdict for verdict in report.cases if verdict.faulty]


def has_notes_on_checks(verdict: Verdict, report: Report) -> bool:
    """Beside a failure, what could not be checked would only distract."""
    return not (verdict.wrong or is_a_comparison(report))


def checks_in_notes(report: Report) -> list[str]:
    """Name the checks that ran, and left a note."""
    checks = [check for verdict in report.cases if has_notes_on_checks(verdict, report) for check in verdict.checks]
    return [check.name for check in checks if check.status == "undecided" or check.notes]


def _notes_on_checks(verdict: Verdict) -> Iterator[str]:
    unsupported: dict[str, list[str]] = {}  # checks that would get the same sentence are named in one
    for check in verdict.checks:
        if check.status == "unsupported":
            unsupported.setdefault(check.detail, []).append(check.name)
        elif check.status == "undecided":
            yield f"{check.name}, {check.probe}: {check.detail}"
        yield from (f"{check.name}, {note}" for note in check.notes)
    yield from (f"{', '.join(names)} unsupported: {why}" for why, names in unsupported.items())
    if verdict.strict_mode not in (None, "accepted"):
        yield f"strict deterministic mode {verdict.strict_mode}"


def _notes_on_speed(verdict: Verdict) -> Iterator[str]:
    if verdict.ran and verdict.case.why_not_timed:
        yield verdict.case.why_not_timed
    speed = verdict.speed
    timings = list(filter(None, map(speed.timing, PASSES)))
    if any(map(_is_uncertain, timings)):
        yield f"a ratio is uncertain by more than {UNCERTAIN:.0%} (marked ~). Stop other work, or raise --budget."
    if any((timing.busy or 0) > BUSY for timing in timings):
        yield "the machine was busy, which lengthens the times. The ratios allow for that."
    if speed.launch_bound:
        yield f"launch-bound in {', '.join(speed.launch_bound)}: the wall time is the host's. See the device time."
    if speed.gpu_state:
        yield from (f"disturbed timing (marked !): {each}" for each in speed.gpu_state.disturbances)
        if speed.gpu_state.unread:
            unread = ", ".join(speed.gpu_state.unread)
            yield f"NVML could not read the card's {unread}, so a disturbance may go unmarked"


def _notes_on_comparison(verdict: Verdict) -> Iterator[str]:
    comparison = verdict.comparison
    if comparison and comparison.predecessor:
        yield f"compared with {comparison.predecessor}, as it is called in the baseline"
    if comparison:
        yield from comparison.notes
    if comparison and comparison.reason:
        yield f"{comparison.outcome}: {comparison.reason}"
