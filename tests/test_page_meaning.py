"""The report answers first and never misleads. Each test opens made-up records in a browser."""

import math
import re
from dataclasses import replace

import pytest

from browser import open_report
from helpers import make_suite, renamed
from spectrobench.report.page import render
from spectrobench.results import Baseline, Check, Interval, Links, Selection, Timing, Verdict
from spectrobench.store import json_report
from spectrobench.store.archive import Archive, Commit
from test_formats import PASSED, compared, report
from test_history import commit, relative, run

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("meaning")]

RERUN = f"spectrobench verify suite.yaml --case {PASSED.id}"
VALUE = Check("pass", 1e-6, 2.5e-5, "on white noise", name="value")
GRADIENT = Check(
    "fail", 0.01, 2e-5, "on white noise", name="gradient", cause="the gradient is 1.01 times the right one"
)
RIGHT = replace(PASSED, checks=(VALUE, Check("pass", name="levels")), links=Links(RERUN))
WRONG = replace(RIGHT, status="fail", reason=GRADIENT.summary, checks=(VALUE, GRADIENT))
SLOWER = replace(compared("slower", 2.17), links=Links(RERUN))
OTHERS = [renamed(RIGHT, id=f"other/{index}") for index in range(40)]
PHONE_HEIGHT = 667


@pytest.fixture
def show(browser, tmp_path):
    found = []

    def open_archive(latest=(), history=(), gates=(), view="", width=1300, **fields):
        by_machine = {}
        for each in history:
            by_machine.setdefault(each.machine, []).append(json_report.summarize(each))
        path = tmp_path / "report.html"
        path.write_text(render("demo", Archive(list(latest), by_machine, list(gates), {}, **fields)))
        found.append(open_report(browser, path, width, view, permissions=["clipboard-read", "clipboard-write"]))
        return found[-1][0]

    yield open_archive
    for page, problems in found:
        page.close()
        assert problems == []


def gate(*verdicts):
    return report(*verdicts, baseline=Baseline("HEAD~1", 10, commit="def456"), selections=(Selection("suite.yaml"),))


def copied(page, within):
    page.locator(within).get_by_role("button", name="Copy").first.click()
    return page.evaluate("navigator.clipboard.readText()")


def listed(page, section):
    return page.locator(f"#{section} tbody td:first-child a").all_inner_texts()


def test_first_screen_of_a_phone_has_the_failure_with_error_cause_and_command_and_the_slowdown(show):
    latest = [report(*OTHERS, WRONG), replace(report(*OTHERS), machine="other")]
    page = show(latest, gates=[gate(renamed(SLOWER, id="other/3"), *OTHERS[4:])], width=375)
    assert page.inner_text("#headline") == "✕ 1 case failed; 1 case got slower; the release is blocked"
    texts = [PASSED.id, "limit 2.0e-05 (both relative)", GRADIENT.cause, RERUN, "other/3: forward is 2.17 times slower"]
    for text in texts:
        box = page.get_by_text(text).first.bounding_box()
        assert box["y"] + box["height"] < PHONE_HEIGHT, text


def test_failure_that_only_a_gate_found_stands_at_the_top_too(show):
    assert GRADIENT.cause in show([report(RIGHT)], gates=[gate(WRONG)]).inner_text("#answer .failure")


def forty_commits():
    runs = [
        run(index, WRONG if index in (9, 10) else relative(1.3 if index > 21 else 1, verdict=RIGHT))
        for index in range(40)
    ]
    commits = {commit(index): Commit(f"<b>change {index}</b>", "2025-03-04") for index in range(40)}
    return {"latest": runs[-1:], "history": runs, "commits": commits, "earlier_failures": [runs[9]]}


def test_slowdown_is_pointed_out_without_a_gate_with_a_command_that_times_it(show):
    page = show(**forty_commits())
    assert page.inner_text("#headline") == "▲ 1 case got slower"
    said = 'slower since 0000022 "<b>change 22</b>" (2025-03-04): forward is 1.30 times slower'
    assert said in page.inner_text(".slowdown") and said in page.inner_text("#history")
    command = f"spectrobench gate suite.yaml --case {PASSED.id} --baseline {commit(21)[:12]}"
    assert copied(page, ".slowdown") == command
    page.click(".slowdown a")
    assert copied(page, "dialog") == command


def test_long_history_labels_each_step_with_its_own_commit_and_opens_an_earlier_failure(show):
    page = show(**forty_commits())
    labels = {each.text_content(): int(each.get_attribute("x")) for each in page.locator("#history text.x").all()}
    assert labels.keys() == {"oldest", "0000009", "0000022", "newest"}
    assert labels["0000022"] == pytest.approx(labels["oldest"] + 22 / 39 * (labels["newest"] - labels["oldest"]), abs=1)
    assert labels["0000009"] == int(page.locator("#history .failed text").first.get_attribute("x"))
    page.get_by_text('failed at 0000009 "<b>change 9</b>" (2025-03-04), and in 1 later run, up to 0000010').click()
    assert GRADIENT.cause in page.inner_text("#history .failure")


@pytest.mark.parametrize("differs_in", ["variables", "torch"])
def test_each_environment_has_a_history_and_a_verdict_of_its_own(show, differs_in):
    def in_other(index, verdict):
        if differs_in == "torch":
            return run(index, verdict, environment={"torch": "2.99"})
        return run(index, renamed(verdict, variables="FAST=1"))

    runs = [in_other(0, relative(3)), run(0, relative(1)), in_other(1, WRONG), run(1, relative(1))]
    page = show(runs[2:], runs)
    failing, passing = page.locator("#history .card").all()
    assert re.search(r"on host, (FAST=1|torch 2.99) ✕ fail", failing.locator("h3").inner_text())
    assert "✓ pass" in passing.locator("h3").inner_text() and passing.locator(".series title").count() == 2
    assert page.locator(".slowdown").count() == 0


def test_time_chart_shows_the_gap_of_the_paired_ratio_and_not_that_of_the_wall_times(show):
    cases = make_suite(implementations=dict.fromkeys("abc", "algorithms:stock")).cases

    def timed(case, wall, speedup=None):
        timing = replace(Timing.of([wall] * 3), interleaved=1e-3).with_interval("relative", Interval(1, 0.99, 1.01))
        timing = timing.with_interval("speedup", speedup and Interval(speedup, 0.98 * speedup, 1.02 * speedup))
        return Verdict.of(case, "pass").with_speed(timings={"forward": timing}, against=speedup and "a")

    page = show([report(timed(cases[0], 3e-3), timed(cases[1], 1e-3, 1.0), timed(cases[2], 3e-3, 2.0))])
    a, b, c = (int(each.get_attribute("y")) for each in page.locator("#time .chart > svg .series text").all())
    grid = {each.text_content(): int(each.get_attribute("y")) for each in page.locator("#time text.y").all()}
    assert a == b == pytest.approx(grid["1.00 ms"], abs=2) and c == pytest.approx(grid["500 µs"], abs=2)
    assert "timed apart" not in page.inner_text("#time figcaption")
    apart = show(
        [report(*(Verdict.of(case, "pass").with_speed(timings={"forward": Timing.of([1e-3])}) for case in cases))]
    )
    assert "timed apart" in apart.inner_text("#time figcaption")


def test_every_row_of_a_machine_that_is_behind_says_so(show):
    runs = [run(4, relative(1)), run(0, relative(1), machine="old")]
    page = show(runs, runs, behind={commit(0): 4})
    for rows in ("#verification tbody tr", "#time tbody tr", "#time h3", "#history h3"):
        assert ["4 commits behind" in text for text in page.locator(rows).all_inner_texts()] == [False, True], rows


def test_unresolved_failure_is_in_the_matrix_and_the_failed_filter(show):
    page = show([run(1, OTHERS[0])], unresolved=[run(0, WRONG)], view="#verdict=failed")
    assert listed(page, "verification") == [PASSED.id]
    assert f"at commit {commit(0)[:12]}, and not run since" in page.inner_text("#verification tbody")


def test_failed_filter_keeps_a_slowdown_that_blocks_and_its_command_times_it(show):
    page = show([report(RIGHT, OTHERS[0])], gates=[gate(SLOWER, renamed(compared("same", 1), id="other/0"))])
    page.select_option("[name=verdict]", "failed")
    assert listed(page, "gate") == listed(page, "verification") == [PASSED.id]
    command = f"spectrobench gate suite.yaml --case {PASSED.id} --baseline def456 --threshold 10"
    assert copied(page, ".slowdown") == command
    page.click("#verification tbody a")
    assert copied(page, "dialog") == command


def test_gate_section_has_decision_baseline_threshold_and_bars_to_scale(show):
    page = show(gates=[gate(SLOWER)])
    text = page.inner_text("#gate")
    assert all(part in text for part in ("BLOCKED: slower", "Baseline: HEAD~1, commit def456", "Threshold: 10%"))
    scale = {each.text_content(): int(each.get_attribute("x")) for each in page.locator("#gate .interval text").all()}
    fraction = (int(page.get_attribute("#gate circle", "cx")) - scale["same"]) / (
        scale["3 times slower"] - scale["same"]
    )
    assert math.pow(3, fraction) == pytest.approx(2.17, rel=0.01)


def test_shared_link_has_the_senders_order_rows_and_place(show):
    records = [report(*OTHERS)]
    page = show(records)
    for _ in range(2):
        page.locator("#verification th button").first.click()
    page.locator("#verification").get_by_role("button", name="Show more").click()
    row = "#verification tbody tr:nth-child(8)"
    page.evaluate("row => document.querySelector(row).scrollIntoView()", row)
    page.wait_for_timeout(400)
    linked = show(records, view="#" + page.url.partition("#")[2])
    assert listed(linked, "verification") == [each.id for each in reversed(OTHERS)]
    assert linked.locator(row).bounding_box()["y"] == pytest.approx(page.locator(row).bounding_box()["y"], abs=3)


def test_entry_of_the_matrix_opens_its_check_with_the_question_also_if_it_did_not_run(show):
    page = show([report(WRONG, OTHERS[0])])
    entries = page.locator("#verification tbody tr").first.locator("td:not(.text)")
    assert entries.all_inner_texts() == ["✓", "✕", "∅"]
    entries.nth(1).locator("a").click()
    assert "Is the gradient right? ✕ failed: error 1.0e-02, limit 2.0e-05 (both relative)" in page.inner_text(":focus")
    page.keyboard.press("Escape")
    entries.nth(2).locator("a").click()
    assert "at every loudness? ∅ did not run: gradient had already failed" in page.inner_text(":focus")


def test_sweep_and_runtimes_are_ranked(show):
    swept = {"factory": "algorithms:stock", "sweep": {"tile": [1, 2]}}
    cases = make_suite(implementations={"port": {"factory": "algorithms:stock", "arrays": "jax"}, "fused": swept}).cases

    def timed(case, speedup):
        interval = speedup and Interval(speedup, 0.98 * speedup, 1.02 * speedup)
        timing = Timing.of([1e-3] * 3).with_interval("speedup", interval)
        return Verdict.of(case, "pass").with_speed(timings={"forward": timing}, against=speedup and "port")

    page = show([report(*map(timed, cases, [None, 2.0, 3.0]))])
    sweep, ranking = (each.locator("tbody tr").first.inner_text() for each in page.locator(".ranking").all())
    assert "tile=2" in sweep and re.match(r"fused/tile=2\s+1\s+3.00 times faster", ranking)
    assert page.locator("#verification [data-title='runs in']").all_inner_texts() == ["jax", "torch", "torch"]
    assert "geometric mean" not in page.inner_text("#speed")


def test_records_of_a_cuda_run_show_the_gpu_against_the_cpu(cuda, folder, browser):
    folder.write("spectrobench.yaml", """
        benchmarks:
          spec:
            transform: spectrogram
            implementations:
              mine: {factory: "spectrobench.builtin:Spectrogram", unsupported: [backward, other_shapes]}
            input: {batch: [1, 4], samples: 2000}
            devices: [cpu, cuda]
    """)  # fmt: skip
    folder.call("run", "--rounds", "1", "--no-turns", "--json", "out.json", on=cuda.interpreter)
    page, problems = open_report(browser, folder.path / ".asv/html/report.html")
    drawn = page.locator("#devices .series title").all_text_contents()
    for each in folder.json("out.json")["speedups"]:
        direction = "faster" if each["speedup"] > 1 else "slower"
        assert f"n_fft {each['n_fft']}: {max(each['speedup'], 1 / each['speedup']):.2f} times {direction}" in drawn
    assert len(drawn) == 4 and "the GPU wins from batch" in page.inner_text("#devices")
    assert "launch-bound" in page.inner_text("#time tbody") and problems == []
