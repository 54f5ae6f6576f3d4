"""JUnit XML: the decision as the first test, then one test for each case."""

from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from spectrobench.errors import Exit, one_line
from spectrobench.report import wording
from spectrobench.run_report import Report
from spectrobench.verdict import Verdict


def render(report: Report) -> str:
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name=one_line(f"spectrobench {report.suite}"), timestamp=report.created[:19])
    properties = SubElement(suite, "properties")
    for name, value in wording.provenance(report).items():
        SubElement(properties, "property", name=name.lower(), value=one_line(value))
    decision = SubElement(suite, "testcase", classname="spectrobench", name="decision")
    if report.exit_code != Exit.PASSED:
        reasons = "\n".join(one_line(reason) for _, reason in report.objections)
        SubElement(decision, "failure", message=wording.DECISIONS[report.exit_code]).text = reasons
    for case in report.cases:
        _describe(SubElement(suite, "testcase", classname=case.benchmark, name=case.id), case)
    SubElement(suite, "system-out").text = "\n".join(map(one_line, wording.notes(report)))
    for attribute, tag in {"failures": "failure", "errors": "error", "skipped": "skipped"}.items():
        suite.set(attribute, str(len(suite.findall(f"testcase/{tag}"))))
    suite.set("tests", str(len(report.cases) + 1))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _describe(test: Element, case: Verdict) -> None:
    comparison = case.comparison
    passes = comparison.passes if comparison else {}
    ratios = "; ".join(f"{name} {wording.ratio(ratio)}" for name, ratio in passes.items())
    if case.wrong:
        tag = "failure" if case.status == "fail" else "error"
        SubElement(test, tag, message=case.reason or "").text = wording.failure(case)
    elif comparison and comparison.outcome == "slower":
        SubElement(test, "failure", message=f"slower than the baseline: {ratios}")
    elif case.status != "pass":
        SubElement(test, "skipped", message=f"{case.status}: {case.reason}")
    elif comparison:
        SubElement(test, "system-out").text = f"{comparison.outcome}: {ratios or comparison.reason}"
