"""JUnit XML: the decision is the first test, and each case is another."""

from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from spectrobench.errors import Exit, one_line, printable
from spectrobench.report import failures, streams, wording
from spectrobench.results import Report, Verdict


def render(report: Report) -> str:
    # The suite's and the decision's names include the selection, so that several shards' files can be read together.
    selection = "".join(f" ({each.label})" for each in report.selections if each.label)
    root = Element("testsuites")
    suite = SubElement(
        root,
        "testsuite",
        name=one_line(f"spectrobench {report.suite}{selection}"),
        timestamp=report.created[:19],  # the format allows neither fractions of a second nor a time zone
        hostname=report.machine,
        time=_time(sum(verdict.run.seconds or 0 for verdict in report.cases)),
    )
    properties = SubElement(suite, "properties")
    for heading, text in wording.provenance(report).items():
        SubElement(properties, "property", name=heading.lower(), value=one_line(text))
    decision = _add_test(suite, "spectrobench", f"decision{selection}", seconds=0)
    if report.exit_code:
        reasons = [objection.reason for objection in report.objections]
        _add_problem(decision, "failure", report.exit_code, wording.decision(report), reasons)
    for verdict in report.cases:
        test = _add_test(suite, verdict.case.benchmark, verdict.label, verdict.run.seconds or 0)
        _add_outcome(test, verdict, report)
    SubElement(suite, "system-out").text = _lines([*report.gaps, *wording.notes(report)])
    for attribute, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    suite.set("tests", str(len(report.cases) + 1))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _add_test(suite: Element, classname: str, name: str, seconds: float) -> Element:
    return SubElement(suite, "testcase", classname=classname, name=one_line(name), time=_time(seconds))


def _add_outcome(test: Element, verdict: Verdict, report: Report) -> None:
    comparison = verdict.comparison
    reasons = [objection.reason for objection in report.objections_to(verdict)]
    passes = comparison.passes if comparison else {}
    ratios = [f"{pass_name} {wording.ratio(ratio)}" for pass_name, ratio in passes.items()]
    if comparison and comparison.delay:
        ratios.append(f"delay {wording.delays(comparison.delay)}")
    if verdict.wrong:
        tag = "failure" if verdict.status == "fail" else "error"
        _add_problem(test, tag, Exit.WRONG, verdict.reason or "", failures.failure(verdict).split("\n"))
    elif comparison and (comparison.has_slower_pass or comparison.delay_blocks):
        timings = verdict.speed.timings or {}
        times = [f"{pass_name} takes {wording.seconds(each.median)}" for pass_name, each in timings.items() if each]
        finding = "slower than the baseline" if comparison.has_slower_pass else "a longer delay than the baseline's"
        message = f"{finding}: {'; '.join(ratios)}"
        _add_problem(test, "failure", Exit.SLOWER, message, [*reasons, *ratios, *times])
    elif reasons:
        _add_problem(test, "error", Exit.NOT_MEASURED, reasons[0], [*reasons, *ratios])
    elif verdict.status != "pass":
        SubElement(test, "skipped", message=printable(f"{verdict.status}: {verdict.reason}"))
    else:
        lines = [verdict.case.why_not_timed] if verdict.case.why_not_timed else []
        if comparison and (ratios or comparison.reason):
            lines.append(f"{comparison.outcome}: {'; '.join(ratios) or comparison.reason}")
        if stream_figures := streams.in_one_line(verdict):
            lines.append(stream_figures)
        if lines:
            SubElement(test, "system-out").text = _lines(lines)


def _add_problem(test: Element, tag: str, code: Exit, message: str, lines: Iterable[str]) -> None:
    SubElement(test, tag, message=printable(message), type=code.name.lower()).text = _lines(lines)


def _time(seconds: float) -> str:
    return f"{seconds:.3f}"


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))
