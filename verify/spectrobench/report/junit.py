"""JUnit XML: the decision as the first test, then one test for each case."""

from collections.abc import Iterable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from spectrobench.errors import Exit, one_line, printable
from spectrobench.report import failures, wording
from spectrobench.results import Report, Verdict


def render(report: Report) -> str:
    """The selection is part of two names, so that the files of several shards can be read together."""
    selection = "".join(f" ({each.label})" for each in report.selections if each.label)
    root, title = Element("testsuites"), one_line(f"spectrobench {report.suite}{selection}")
    total = _time(sum(verdict.run.seconds or 0 for verdict in report.cases))
    suite = SubElement(
        root, "testsuite", name=title, timestamp=report.created[:19], hostname=report.machine, time=total
    )
    properties = SubElement(suite, "properties")
    for name, value in wording.provenance(report).items():
        SubElement(properties, "property", name=name.lower(), value=one_line(value))
    decision = SubElement(
        suite, "testcase", classname="spectrobench", name=one_line(f"decision{selection}"), time=_time(0)
    )
    if report.exit_code != Exit.PASSED:
        failure = SubElement(decision, "failure", message=wording.decision(report), type=_type(report.exit_code))
        failure.text = _lines(reason for _, reason in report.objections)
    for verdict in report.cases:
        test = SubElement(suite, "testcase", classname=verdict.case.benchmark, name=one_line(verdict.label))
        test.set("time", _time(verdict.run.seconds or 0))
        _describe(test, verdict, report)
    SubElement(suite, "system-out").text = _lines([*report.gaps, *wording.notes(report)])
    for attribute, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    suite.set("tests", str(len(report.cases) + 1))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _time(seconds: float) -> str:
    return f"{seconds:.3f}"


def _type(code: Exit) -> str:
    return code.name.lower()


def _lines(lines: Iterable[str]) -> str:
    return "\n".join(map(printable, lines))


def _describe(test: Element, verdict: Verdict, report: Report) -> None:
    comparison, reasons = verdict.comparison, [reason for _, reason in report.objections_to(verdict)]
    passes = comparison.passes if comparison else {}
    ratios = [f"{name} {wording.ratio(ratio)}" for name, ratio in passes.items()]
    if verdict.wrong:
        tag = "failure" if verdict.status == "fail" else "error"
        element = SubElement(test, tag, message=verdict.reason or "", type=_type(Exit.WRONG))
        element.text = _lines(failures.failure(verdict).split("\n"))
    elif comparison and comparison.outcome == "slower":
        times = [f"{name} takes {wording.seconds(t.median)}" for name, t in (verdict.speed.timings or {}).items() if t]
        message = f"slower than the baseline: {'; '.join(ratios)}"
        SubElement(test, "failure", message=message, type=_type(Exit.SLOWER)).text = _lines([*reasons, *ratios, *times])
    elif reasons:
        element = SubElement(test, "error", message=printable(reasons[0]), type=_type(Exit.NOT_MEASURED))
        element.text = _lines([*reasons, *ratios])
    elif verdict.status != "pass":
        SubElement(test, "skipped", message=f"{verdict.status}: {verdict.reason}")
    elif comparison:
        SubElement(test, "system-out").text = f"{comparison.outcome}: {'; '.join(ratios) or comparison.reason}"
