"""The record of a run is the only truth, and our rows of asv's results file are derived from it."""

import itertools
import json
import math
from dataclasses import replace

import pytest
from asv.results import Results

from helpers import make_suite, renamed
from spectrobench.results import Report, Selection, Timing, Verdict
from spectrobench.results.verdict import AsvTiming
from spectrobench.store import json_report, records
from spectrobench.timing import definitions, results_file

SUITE = make_suite(params={"n_fft": [16, 32]})
SMALL, LARGE = SUITE.cases
PREFIX = definitions.name_prefix(SMALL)
CLOCK = (f"2026-01-01T00:00:00.{tick:06}" for tick in itertools.count())


def timing(seconds, samples=None):
    return AsvTiming(seconds, None, None, seconds, seconds, calls_per_sample=1, count=1, samples=samples)


def verdict(case, status="pass", **asv):
    return Verdict.of(case, status, asv=asv)


def record_of(*runs, keep_older_timings=False, uncommitted=False):
    """Add runs to a record, one after another. Each is a list of verdicts."""
    record = None
    for verdicts in runs:
        suite = verdicts[0].case.suite or "s"
        cases = tuple(renamed(each, suite=suite) for each in verdicts)
        selections = (Selection.of(suite, SUITE, {each.id for each in cases}),)
        run = Report(suite, {}, cases, "host", "c" * 40, uncommitted, created=next(CLOCK), selections=selections)
        record = records.add_run(record, run, {SMALL.id, LARGE.id}, keep_older_timings)
    return record


def empty_results():
    return Results({"machine": "host"}, {}, "c" * 40, 0, "3", "env", {})


def add_row(results, name, version, values, started_at=1):
    results._results[name] = values
    results._stats[name] = results._samples[name] = None
    results._benchmark_params[name] = [["16", "32"], ["'cpu'"]]
    results.benchmark_version[name] = version
    results.started_at[name] = started_at
    return results


def derived(record, results=None):
    """Return the values of each row, by the last part of its name, with a skipped entry as "n/a"."""
    results = results or empty_results()
    results_file.derive_rows(results, json_report.summarize(record).cases)
    return {
        definitions.last_part(name): ["n/a" if value != value else value for value in values]
        for name, values in results._results.items()
    }


def test_partial_run_keeps_the_figures_that_it_did_not_measure():
    whole = [verdict(case, time_forward=timing(1.0), time_backward=timing(2.0)) for case in SUITE.cases]
    record = record_of(whole, [verdict(SMALL, time_forward=timing(3.0))])
    assert derived(record) == {"time_forward": [3.0, 1.0], "time_backward": [2.0, 2.0]}


def test_quick_run_fills_only_what_is_empty():
    quick = [verdict(case, time_forward=timing(9.0)) for case in SUITE.cases]
    record = record_of([verdict(SMALL, time_forward=timing(1.0))], quick, keep_older_timings=True)
    assert derived(record) == {"time_forward": [1.0, 9.0]}


@pytest.mark.parametrize(("status", "shown"), [("fail", None), ("error", None), ("skipped", "n/a")])
def test_case_that_no_longer_counts_loses_its_timings_and_a_later_pass_does_not_bring_them_back(status, shown):
    runs = [[verdict(SMALL, time_forward=timing(1.0), track_noise=0.1)], [verdict(SMALL, status)]]
    assert derived(record_of(*runs)) == {"time_forward": [shown], "track_noise": [shown]}
    assert derived(record_of(*runs, [verdict(SMALL, track_noise=0.2)])) == {
        "time_forward": ["n/a"],
        "track_noise": [0.2],
    }


def test_failed_case_keeps_its_errors():
    record = record_of([verdict(SMALL, "fail", track_value_error=0.5), verdict(LARGE, time_forward=timing(1.0))])
    assert derived(record) == {"track_value_error": [0.5, "n/a"], "time_forward": [None, 1.0]}


def test_failure_in_one_suite_withdraws_the_timing_of_the_same_case_in_another():
    record = record_of([renamed(verdict(SMALL, "fail"), suite="strict")], [verdict(SMALL, time_forward=timing(1.0))])
    assert derived(record) == {"time_forward": [None]}


def test_row_holds_only_the_newest_version():
    edited = renamed(verdict(SMALL, time_forward=timing(3.0)), version_hash="0" * 16)
    record = record_of([verdict(case, time_forward=timing(1.0)) for case in SUITE.cases], [edited])
    results = add_row(empty_results(), f"{PREFIX}.time_forward", "0" * 16, [0.0, 0.0])
    assert derived(record, results) == {"time_forward": [3.0, "n/a"]}


def test_ratio_keeps_the_version_of_its_own_yardstick():
    ratio = replace(Timing.of([1.0]), relative=2.0, yardstick=7)
    results = empty_results()
    derived(record_of([verdict(SMALL, track_forward_relative=2.0).with_speed(timings={"forward": ratio})]), results)
    assert list(results.benchmark_version.values()) == [definitions.relative_version(SMALL.version_hash, 7)]


def test_new_run_of_the_working_tree_inherits_no_ratio_from_the_code_before():
    ratio = replace(Timing.of([1.0]), relative=2.0)
    first = verdict(SMALL, track_forward_relative=2.0).with_speed(timings={"forward": ratio})
    second = verdict(SMALL).with_speed(timings={"forward": Timing.of([5.0])})
    for uncommitted, relative in ((False, 2.0), (True, None)):
        (stored,) = record_of([first], [second], uncommitted=uncommitted).cases
        assert stored.speed.timing("forward").relative == stored.asv.get("track_forward_relative") == relative


def test_figures_that_only_asvs_file_holds_go_and_the_users_own_rows_stay():
    results = empty_results()
    add_row(results, f"{PREFIX}.time_forward", SMALL.version_hash, [7.0, 7.0])
    add_row(results, f"{PREFIX}.time_backward", SMALL.version_hash, [7.0, 7.0])
    add_row(results, "users.time_forward_backward", "f" * 64, [8.0, None])
    assert derived(record_of([verdict(SMALL, time_forward=timing(1.0))]), results) == {
        "time_forward": [1.0, "n/a"],
        "time_forward_backward": [8.0, None],
    }


def test_joining_pools_the_entries_of_a_users_own_row():
    older = add_row(empty_results(), "users.time_it", "f" * 64, [1.0, 2.0], started_at=1)
    newer = add_row(empty_results(), "users.time_it", "f" * 64, [3.0, math.nan], started_at=2)
    for parts in itertools.permutations([older, newer]):
        assert results_file.join(parts)._results == {"users.time_it": [3.0, 2.0]}


def test_open_interval_of_a_single_sample_passes_through_strict_json():
    record = record_of([verdict(SMALL, time_forward=timing(1.0, samples=(1.0,)))])
    assert json.loads(json_report.render(record))["cases"][0]["asv"]["time_forward"]["low"] is None
    results = empty_results()
    derived(record, results)
    assert results._stats[f"{PREFIX}.time_forward"][0]["ci_99_a"] == -math.inf
    assert results_file.ResultsByCase(results)(SMALL, counts=True) == record.cases[0].asv


def test_file_that_is_set_aside_replaces_no_earlier_one(tmp_path):
    for _ in range(3):
        records.name_aside(tmp_path / "a.verdicts", records.UNREADABLE).touch(exist_ok=False)
    assert len(list(tmp_path.glob(f"a.verdicts*{records.UNREADABLE}"))) == 3
