"""A command is verified and gated, but not timed. These tests make its verdicts by hand, and start no program."""

import json
import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import psutil
import pytest

from helpers import make_suite
from spectrobench.cli import profile
from spectrobench.errors import Exit
from spectrobench.measure import scheduler
from spectrobench.measure.speed import compared_with
from spectrobench.report import junit, markdown, page, tables, terminal
from spectrobench.results import Baseline, Comparison, Interval, Ratio, Report, RunInfo, Selection, Timing, Verdict
from spectrobench.results.ranking import rankings
from spectrobench.store import json_report, records
from spectrobench.store.archive import Archive
from spectrobench.timing import definitions

WHY = "a command is not timed, since that would time the start of a process"
IMPLEMENTATIONS = {
    "c": {"command": "./spec {input.raw} {output.raw}"},
    "torch": {"factory": "mine:build"},
    "jax": {"factory": "mine:in_jax", "arrays": "jax"},
    "onnx": {"onnx": "spec.onnx"},
    "numpy": {"factory": "mine:in_numpy", "arrays": "numpy"},
}
CASES = {case.implementation.name: case for case in make_suite(implementations=IMPLEMENTATIONS).cases}
TIMING = Timing(1e-3, 1e-3, 1e-3, 5, 0.0)
SAME = Comparison("same", passes={"forward": Ratio("same", 1, 0.99, 1.01, 4, 0.01)})
NOT_TIMED = Comparison("not timed", moved={"value": 0.0})
NEW = Comparison("new", "the baseline's suite does not have it")


def verdict(name, status="pass", **fields):
    return Verdict.of(CASES[name], status, None if status == "pass" else "a reason", **fields)


def timed(name, speedup=None, against="torch"):
    timing = TIMING.with_interval("speedup", speedup and Interval(speedup, speedup / 1.02, speedup * 1.02))
    timings = dict.fromkeys(CASES[name].passes, timing)
    return verdict(name).with_speed(timings=timings, against=against if speedup else None)


def report(command, *verdicts, own=()):
    baseline = Baseline("v1", 10, own_cases=own) if command == "gate" else None
    return Report("s", {}, verdicts, "host", baseline=baseline, command=command, selections=(Selection("s"),))


def withheld(name):
    return verdict(name, "known").with_failure(stopped_in="value")


@pytest.mark.parametrize(
    ("found", "code"),
    [
        (report("run", verdict("c")), Exit.PASSED),
        (report("run", withheld("c")), Exit.PASSED),
        (report("run", verdict("c", "fail")), Exit.WRONG),
        (report("run", verdict("c", "skipped")), Exit.NOT_MEASURED),
        (report("run", verdict("c"), timed("torch")), Exit.PASSED),
        (report("run", verdict("c"), withheld("torch")), Exit.NOT_MEASURED),
        (report("run", verdict("c"), verdict("torch", "skipped")), Exit.NOT_MEASURED),
        (report("gate", verdict("c", comparison=NOT_TIMED)), Exit.PASSED),
        (report("gate", verdict("c", comparison=NEW)), Exit.PASSED),
        (report("gate", verdict("c", comparison=Comparison("moved", "far"))), Exit.NOT_MEASURED),
        (report("gate", verdict("c", comparison=NOT_TIMED), verdict("torch", comparison=SAME)), Exit.PASSED),
        (report("gate", verdict("c", comparison=NOT_TIMED), verdict("torch", comparison=NEW)), Exit.NOT_MEASURED),
        (report("compare", verdict("c"), timed("torch")), Exit.NOT_MEASURED),
    ],
)
def test_a_commands_verdict_is_its_whole_evidence_and_none_for_a_timed_case(found, code):
    assert found.exit_code == code


@pytest.mark.parametrize("command", ["run", "gate"])
def test_every_format_says_why_a_command_is_not_timed(command):
    found = report(command, verdict("c", comparison=NOT_TIMED if command == "gate" else None))
    archive = Archive([], {}, [found], {}) if command == "gate" else Archive([found], {}, [], {})
    texts = [terminal.render(found), markdown.render(found), page.render("p", archive).partition("</main>")[0]]
    assert all(WHY in text and "withh" not in text for text in texts)
    assert terminal.render(found).endswith("; not timed: bench/c")
    assert json.loads(json_report.render(found))["cases"][0]["why_not_timed"] == WHY
    test = ElementTree.fromstring(junit.render(found)).find("testsuite/testcase[@classname='bench']")
    assert [(each.tag, each.text) for each in test] == [("system-out", WHY)]


def test_asv_gets_only_the_errors_of_a_command_and_says_why():
    benchmarks = definitions.asv_benchmarks([CASES["c"]])
    assert "bench.c.track_value_error" in benchmarks
    for benchmark in benchmarks.values():
        assert benchmark.is_error
        assert "not timed" in benchmark.attributes()["pretty_name"]
        assert WHY in benchmark.attributes()["pretty_source"]
    assert "#bench.c.track_value_error?" in definitions.graph_link(CASES["c"], {})


def test_a_command_that_is_listed_first_is_on_neither_side_of_a_ratio():
    others = compared_with(list(CASES.values()))
    assert others == {CASES[name].id: CASES["torch"] for name in ("jax", "onnx", "numpy")}


@pytest.mark.parametrize("options", [(), ("--against", "c")])
def test_compare_says_why_a_command_leaves_nothing_to_compare(folder, options):
    both = {name: IMPLEMENTATIONS[name] for name in ("c", "torch")}
    folder.write("s.yaml", json.dumps({"benchmarks": {"b": {"transform": "spectrogram", "implementations": both}}}))
    assert WHY in folder.call("compare", "s.yaml", *options, expect=2)


def test_a_profile_says_why_a_command_has_none():
    verifier = SimpleNamespace(verified={CASES["c"].id: SimpleNamespace(verdict=verdict("c"))})
    assert profile.table(profile.Profiled(verifier, CASES["c"], "c"), None) == f"c is not profiled: {WHY}."


@pytest.mark.skipif(not hasattr(os, "sched_getaffinity"), reason="only Linux pins threads")
def test_a_runtimes_own_thread_shares_the_core_of_the_process_beside_it():
    worker = SimpleNamespace(process=psutil.Process())
    process = SimpleNamespace(worker=worker, participant=SimpleNamespace(case=CASES["jax"]))
    cores = os.sched_getaffinity(0)
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(os.sched_getaffinity, 0).result() == cores
        with scheduler._on_one_core([process]):
            pinned = pool.submit(os.sched_getaffinity, 0).result()
            os.sched_setaffinity(0, cores)  # this thread stands for the driver too, which is never pinned
        assert len(pinned) == 1
        assert pool.submit(os.sched_getaffinity, 0).result() == cores


def test_one_table_ranks_all_runtimes_by_the_pass_that_they_share():
    verdicts = [verdict("c"), timed("torch"), timed("jax", 2.0), timed("onnx", 2.02), timed("numpy", 0.5)]
    (ranking,) = rankings(verdicts)
    assert [row[:4] for row in tables.ranking(ranking).rows] == [
        ["onnx", "1", "2.02 times faster (1.98 to 2.06)", "no backward"],
        ["jax", "1", "2.00 times faster (1.96 to 2.04)", "2.00 times faster (1.96 to 2.04)"],
        ["torch", "3", "the others are compared with it", "-"],
        ["numpy", "4", "2.00 times slower (1.96 to 2.04)", "no backward"],
        ["c", "-", "not timed", "-"],
    ]
    for render in (terminal.render, markdown.render):
        assert "ranked by forward" in render(report("compare", *verdicts))


def test_an_implementation_that_is_wrong_at_one_size_gets_no_rank():
    def larger(each):
        return replace(each, case=replace(each.case, axes={"n_fft": "256"}))

    small = [timed("torch"), timed("jax", 9.0), timed("numpy", 0.5)]
    large = [timed("torch"), verdict("jax", "fail").with_speed(against="torch"), timed("numpy", 0.5)]
    (ranking,) = rankings([*small, *map(larger, large)])
    rows = tables.ranking(ranking).rows
    assert [row[:2] for row in rows] == [["torch", "1"], ["numpy", "2"], ["jax", "-"]]
    assert rows[2][2].endswith("at 1 of 2 sizes")


@pytest.mark.parametrize("changes", [{"why_not_timed": WHY}, {"runtimes": {"jax": "2"}}])
def test_a_stored_timing_does_not_pass_to_a_command_or_to_another_version_of_its_runtime(changes):
    new = replace(verdict("torch"), run=RunInfo(runtimes=changes.get("runtimes", {})))
    new = replace(new, case=replace(new.case, why_not_timed=changes.get("why_not_timed")))
    stored = report("run", timed("torch"))
    assert records.add_run(stored, report("run", verdict("torch")), {new.id}).cases[0].speed.timings
    assert records.add_run(stored, report("run", new), {new.id}).cases[0].speed.timings is None
