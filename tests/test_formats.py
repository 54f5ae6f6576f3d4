"""Exit codes, output formats, speed-ups and stored records, on made-up verdicts."""

import errno
import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest

from helpers import ROOT, make_suite, renamed
from spectrobench.report import failures, junit, markdown, terminal, wording
from spectrobench.report.privacy import PathHider
from spectrobench.results import (
    Baseline,
    Check,
    Comparison,
    Interval,
    Links,
    Ratio,
    Report,
    Selection,
    Timing,
    Verdict,
    speedup,
)
from spectrobench.store import json_report
from spectrobench.system.files import write_atomically

CASES = make_suite(devices=["cpu", "cuda"], input={"batch": [1, 4, 16]}, threads=2).cases
PASSED = Verdict.of(CASES[0], "pass")
HOSTILE = "``` <img src=x> | @someone [a](b) & ]]>"


def report(*cases, **fields):
    return Report("suite.yaml", {"torch": "2.11"}, cases, "host", "abc123", **fields)


def compared(outcome, ratio=1.3):
    passes = {"forward": Ratio(outcome, ratio, ratio - 0.1, ratio + 0.1, 6, 0.02)}
    return replace(PASSED, comparison=Comparison(outcome, passes=passes))


V1 = Baseline("v1", 10)
NEW = replace(PASSED, comparison=Comparison("new"))
UNTIMED = replace(PASSED, status="known", checks=(Check("known", name="value"),))
FAILED = replace(PASSED, status="fail", reason="wrong")
SKIPPED = Verdict.of(CASES[1], "skipped", "no GPU", kind="device_absent")


@pytest.mark.parametrize(
    ("given", "code"),
    [
        (report(PASSED, SKIPPED), 0),
        (report(replace(PASSED, status="known")), 0),
        (report(compared("inconclusive", 1.05), NEW, baseline=V1), 0),
        (report(UNTIMED, command="verify"), 0),
        (report(FAILED, compared("slower"), SKIPPED, required=("cuda",), baseline=V1, problems=("full",)), 1),
        (report(compared("slower"), SKIPPED, required=("cuda",), baseline=V1), 3),
        (report(compared("inconclusive"), baseline=V1), 4),
        (report(NEW, baseline=V1), 4),
        (report(UNTIMED, command="run"), 4),
        (report(PASSED, SKIPPED, required=("cuda",)), 4),
        (report(PASSED, required=("mps",)), 4),
        (report(SKIPPED), 4),
        (report(), 4),
        (report(compared("inconclusive", 1.05), baseline=Baseline("v1", 10, strict=True)), 4),
        (report(PASSED, baseline=Baseline("v1", 10, unusable="gone")), 4),
    ],
)
def test_exit_code(given, code):
    assert given.exit_code == code


@pytest.mark.parametrize("error", [float("nan"), float("inf")])
def test_nan_never_passes_and_json_stays_strict(error):
    check = Check.measured(error, 1.0, "on noise")
    assert check.passed is False
    assert (
        json.loads(json_report.render(report(replace(FAILED, checks=(check,)))))["cases"][0]["checks"][0]["error"]
        is None
    )


def test_users_text_stays_text_in_junit_and_markdown():
    given = report(replace(renamed(FAILED, id=HOSTILE, benchmark=HOSTILE), status="error", reason=HOSTILE))
    test = ElementTree.fromstring(junit.render(given)).findall("testsuite/testcase")[1]
    assert test.get("name") == test.find("error").get("message") == HOSTILE
    lines = markdown.render(given).splitlines()
    assert f"- ```` {HOSTILE}: {HOSTILE} ````" in lines
    assert any(line.startswith("| ```` " + HOSTILE.replace("|", r"\|") + " ```` | error |") for line in lines)
    assert "````text" in lines


@pytest.mark.parametrize(
    "render", [markdown.render, junit.render, json_report.render, lambda r: terminal.render(r, gate=True)]
)
def test_every_format_gives_the_reason_before_the_cases_and_names_its_origin(render):
    text = render(
        report(compared("same"), renamed(compared("slower"), id="late"), baseline=Baseline("v1", 10, commit="def456"))
    )
    assert text.index("1.30 times slower") < text.index(PASSED.id)
    assert all(word in text for word in ("abc123", "def456", "2.11", "host"))


def test_junit_names_differ_between_shards_and_a_slower_case_has_its_figures():
    names = []
    for index in (1, 2):
        case, shard = renamed(compared("slower"), id=f"case {index}"), Selection("s", shard=(index, 2))
        tests = ElementTree.fromstring(junit.render(report(case, baseline=V1, selections=(shard,)))).iter("testcase")
        decision, slower = tests
        names += [decision.get("name"), slower.get("name")]
        assert "forward is 1.30 times slower (1.20 to 1.40)" in slower.find("failure").text
    assert len(set(names)) == 4


def test_gates_last_line_counts_each_kind_of_case():
    cases = compared("same", 1), compared("inconclusive", 1.05), NEW, UNTIMED, SKIPPED
    last = terminal.render(report(*cases, baseline=V1), gate=True).splitlines()[-1]
    tally = "3 verified, 2 compared, 1 new, 1 undecided, 1 waived, 1 skipped"
    assert last == f"PASS: nothing blocks this release ({tally}); not run on cuda"


@pytest.mark.parametrize(
    ("outcome", "interval", "words"),
    [
        ("slower", (2.17, 2.0, 2.5), "2.17 times slower (2.00 to 2.50)"),
        ("faster", (0.5, 0.4, 0.8), "2.00 times faster (1.25 to 2.50)"),
        ("same", (1.01, 0.98, 1.04), "no difference shown (0.98 to 1.04)"),
    ],
)
def test_ratio_reads_the_same_in_a_gate_and_between_implementations(outcome, interval, words):
    ratio, low, high = interval
    assert wording.ratio(Ratio(outcome, ratio, low, high, pairs=6, noise=0.02)) == words
    assert wording.speedup(Interval(1 / ratio, 1 / high, 1 / low)) == words


def test_inconclusive_ratio_keeps_its_estimate():
    assert wording.ratio(Ratio("inconclusive", 1.3, 0.9, 1.7, pairs=6, noise=0.3)) == "1.30 times slower (0.90 to 1.70)"


def test_markdown_lists_wrong_cases_then_slower_ones_and_skipped_ones_last():
    skipped = replace(PASSED, status="skipped", kind="not_in_commit")
    verdicts = {"skipped": skipped, "same": compared("same", 1), "slower": compared("slower"), "wrong": FAILED}
    text = markdown.render(report(*(renamed(verdict, id=name) for name, verdict in verdicts.items()), baseline=V1))
    assert [line.split("`")[1] for line in text.splitlines() if line.startswith("| `")] == list(reversed(verdicts))


@pytest.mark.parametrize(("kind", "has_row"), [("device_absent", False), ("broken_installation", True)])
def test_only_the_cases_of_an_absent_device_become_one_note(kind, has_row):
    text = terminal.render(report(PASSED, replace(SKIPPED, kind=kind)))
    assert any(line.startswith(SKIPPED.id) for line in text.splitlines()) == has_row
    assert ("note: cuda: 1 skipped: no GPU" in text) != has_row


def test_advice_follows_where_the_error_lies():
    check = Check("fail", name="value", detail="at bin 3", advice="try this")
    assert "  at bin 3. Try this" in failures.failure(replace(FAILED, checks=(check,))).splitlines()


def test_published_commands_still_find_a_suite_in_the_home_folder():
    commands = (f"spectrobench {name} '/home/someone/my suite.yaml' --case x" for name in ("verify", "explain"))
    assert failures.failure(PathHider().within(replace(FAILED, links=Links(*commands)))).splitlines()[-2:] == [
        "  rerun: spectrobench verify ~/'my suite.yaml' --case x",
        "  more:  spectrobench explain ~/'my suite.yaml' --case x",
    ]


@pytest.mark.parametrize("status", ["fail", "known"])
def test_control_character_in_a_reason_does_not_break_junit(status):
    tests = ElementTree.fromstring(junit.render(report(replace(PASSED, status=status, reason="a\x1bb"))))
    assert tests.findall("testsuite/testcase")[1][0].get("message").endswith("a\\x1bb")


def timed(case, seconds, with_copies=None):
    timings = {"forward": Timing.of([seconds] * 3)}
    return Verdict.of(case, "pass").with_speed(timings=timings, measures={"forward": {"with_copies": with_copies}})


SWEEP = [timed(c, c.batch * 1e-3) if c.device == "cpu" else timed(c, 2e-3, 8e-3) for c in CASES]


def test_speed_up_and_crossover_with_and_without_copies():
    pairs = speedup.speedups(SWEEP)
    assert [(p.batch, p.speedup, p.with_copies, p.cpu_threads) for p in pairs] == [
        (1, 0.5, 0.125, 2),
        (4, 2, 0.5, 2),
        (16, 8, 2, 2),
    ]
    assert [(c.batch, c.batch_with_copies) for c in speedup.crossovers(pairs)] == [(4, 16)]
    assert "8.00 times faster (2 CPU threads)" in terminal.render(report(*SWEEP))


def test_markdown_of_a_run_has_its_timings():
    assert "| 16.0 ms |" in markdown.render(report(*SWEEP))


def test_speed_up_needs_both_sides_verified():
    assert speedup.speedups([replace(SWEEP[0], status="fail"), SWEEP[1]]) == []


def test_uncertain_timing_is_marked_with_a_remedy():
    timing = replace(Timing.of([0.002]), relative=1.0, relative_low=0.8, relative_high=1.25)
    text = terminal.render(report(PASSED.with_speed(timings={"forward": timing})))
    assert "~2.00 ms" in text and "no difference shown (0.80 to 1.25)" in text and "raise --budget" in text


def test_table_explains_its_columns_and_a_failure_gives_its_checks_question():
    checks = Check("pass", 1e-7, 2e-5, name="value"), Check("fail", 0.01, 2e-5, "on noise", name="levels")
    text = terminal.render(report(replace(FAILED, checks=checks)))
    assert "levels: error 1.0e-02, limit 2.0e-05 (both relative), on noise" in text
    assert "`levels` asks: Is it finite and right at every loudness?" in text
    assert all(f"\n{title}: " in text for title in ("errors", "change between runs", "error caught from"))


def test_successful_comparison_prints_no_declarations_log_lines_or_mean_of_one_size():
    first, second = make_suite(implementations=dict.fromkeys("ab", "algorithms:stock")).cases
    checks = Check.not_run("", "it declares ranks unsupported"), Check("known", probe="on silence", name="levels")
    library = replace(timed(first, 2e-3), status="known", reason="NaN on zeros", checks=checks)
    timing = Timing.of([1e-3] * 3).with_interval("speedup", Interval(2, 1.9, 2.1))
    mine = Verdict.of(second, "pass").with_speed(timings={"forward": timing}, against="a")
    given = report(library.with_failure(printed=("kernels created",)), mine, command="compare")
    for text in (terminal.render(given), markdown.render(given)):
        assert "2.00 times faster (1.90 to 2.10)" in text and "known issue: NaN on zeros" in text
        assert [words for words in ("declares", "kernels created", "geometric mean") if words in text] == []


def test_slower_case_gets_the_command_that_times_it_against_the_same_baseline():
    slower = replace(compared("slower"), links=Links("spectrobench verify s.yaml --case x"))
    baseline = Baseline("old env/python", 5, commit="abc123", is_interpreter=True)
    command = "rerun: spectrobench gate s.yaml --case x --baseline-python 'old env/python' --threshold 5"
    assert command in terminal.render(report(slower, baseline=baseline, uncommitted=True), gate=True)


def test_times_have_readable_units():
    assert [wording.seconds(s) for s in (12.3e-6, 0.99999e-3, 0.25, 61)] == ["12.3 µs", "1.00 ms", "250 ms", "61.0 s"]


def test_failed_write_leaves_the_old_file_and_no_draft(tmp_path, monkeypatch):
    def full(path, content):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "No space left on device")

    (tmp_path / "out.json").write_text("old")
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(OSError, match="out.json"):
        write_atomically(tmp_path / "out.json", "new")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out.json", "old")]


@pytest.mark.parametrize("name", ["run.verdicts", "gate.json"])
def test_format_1_opens_whole(name):
    def contains(new, old):
        if isinstance(old, dict):
            return all(key in new and contains(new[key], value) for key, value in old.items())
        return len(new) == len(old) and all(map(contains, new, old)) if isinstance(old, list) else new == old

    path = ROOT / "tests/format_1" / name
    assert contains(json.loads(json_report.render(json_report.read(path))), json.loads(path.read_text()))
