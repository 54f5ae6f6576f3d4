"""Every name, attribute and field that the docs show."""

import inspect
import pkgutil
import re
from xml.etree import ElementTree

import pytest

import spectrobench
from helpers import FEATURES, ROOT, SUITE

DOCS = "".join(page.read_text() for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")])


def test_star_import_gives_all_public_names():
    names = {}
    exec("from spectrobench import *", names)
    assert {"Check", "Report", "Verdict", "SuiteError", "VerificationError", *spectrobench.__all__} <= names.keys()


@pytest.mark.parametrize("name", sorted(set(re.findall(r"(?<![\w./])\.?(spectrobench(?:[.:]\w+)+)", DOCS))))
def test_dotted_name_in_the_docs_exists(name):
    if not name.endswith((".yaml", ".json", ".yml")):
        assert pkgutil.resolve_name(name)


def test_functions_take_the_parameters_that_the_docs_show():
    shown = re.findall(r"^\| `(assert_\w+|verify)\((.*?)\)`", DOCS, re.MULTILINE)
    assert len(shown) == 3
    for name, parameters in shown:
        assert re.findall(r"\w+", parameters) == list(inspect.signature(getattr(spectrobench, name)).parameters)


def test_report_has_the_attributes_that_the_docs_show(folder, monkeypatch, interpreter):
    folder.write("spectrobench.yaml", SUITE.replace("mylib.", ""))
    folder.write("features.py", FEATURES.format(fault="gradient"))
    monkeypatch.chdir(folder.path)
    monkeypatch.setattr("spectrobench.api._interpreter", lambda: interpreter)
    with pytest.raises(spectrobench.VerificationError) as raised:
        spectrobench.assert_suite_passes("spectrobench.yaml", cases=["n_fft=64/cpu"])
    report = raised.value.report
    (verdict,) = report.cases
    assert isinstance(raised.value, AssertionError) and isinstance(report, spectrobench.Report)
    assert isinstance(verdict, spectrobench.Verdict) and all(
        isinstance(each, spectrobench.Check) for each in verdict.checks
    )
    assert (report.exit_code, verdict.status, verdict.reason.partition(":")[0]) == (1, "fail", "gradient")
    check = verdict.check("gradient")
    assert (check.name, check.passed, check.status) == ("gradient", False, "fail") and check.error > check.limit
    with pytest.raises(spectrobench.SuiteError):
        spectrobench.verify("absent.yaml")


def test_version_is_printed(folder):
    assert folder.spectrobench("--version") == f"spectrobench {spectrobench.__version__}\n"


def test_junit_has_the_attributes_that_its_readers_require(folder):
    folder.write("spectrobench.yaml", SUITE.replace("mylib.", ""))
    folder.write("features.py", FEATURES.format(fault="gradient"))
    folder.call("verify", "--case", "n_fft=64", "--junit", "out.xml", expect=1)
    (suite,) = ElementTree.parse(folder.path / "out.xml").getroot()
    times = [float(test.get("time")) for test in suite.iter("testcase")]
    assert (suite.get("hostname"), float(suite.get("time"))) == ("host", pytest.approx(sum(times)))
    assert times[1] > 0
    assert [failure.get("type") for failure in suite.iter("failure")] == ["wrong", "wrong"]
