"""Joining results folders, and the decisions that stored gates add up to."""

import itertools
import json
import math
import os
import random
import shutil
from dataclasses import replace

import pytest
from asv.results import Results

from helpers import adopt, change, make_suite
from spectrobench.project.workspace import PLUGIN
from spectrobench.results import Baseline, Comparison, Ratio, Report, Selection, Timing, Verdict
from spectrobench.store import archive, gate_records, json_report, records
from spectrobench.suite.select import select
from spectrobench.timing import definitions
from spectrobench.timing.commands import Merge

SUITE = make_suite(params={"n_fft": [16, 32, 64, 128]})
ROW = definitions.asv_benchmarks(SUITE.cases)["bench.torchaudio.time_forward"]
CLOCK = (f"2026-01-01T00:00:00.{tick:06}" for tick in itertools.count())


def part(shard=(1, 1), patterns=(), wrong=(), slower=(), commit="c" * 40, seconds=1.0, machine="host", **fields):
    """A made-up report, in which the cases of these sizes are wrong or slower."""
    suite, created, cases = replace(SUITE, shard=shard, patterns=patterns), next(CLOCK), []
    for case in select(SUITE.cases, patterns, shard):
        outcome = "slower" if case.transform.n_fft in slower else "same"
        comparison = Comparison(outcome, passes={"forward": Ratio(outcome, 1.0, 1.0, 1.0, 4, 0.0)})
        passed = Verdict.of(case, "pass", comparison=comparison).with_speed(timings={"forward": Timing.of([seconds])})
        cases.append(Verdict.of(case, "fail") if case.transform.n_fft in wrong else passed)
    selection = replace(Selection.of("s", suite, {case.id for case in cases}), created=created)
    return Report("s", {}, tuple(cases), machine, commit, created=created, selections=(selection,), **fields)


def gate(*arguments, **keywords):
    return part(*arguments, baseline=Baseline("v1", 10, commit="b" * 40), **keywords)


def store_run(folder, report, in_record=True):
    """Store a run with asv's file beside it. Earlier releases kept asv's results in that file alone."""
    results = Results({"machine": "host"}, {}, report.commit, 0, "3", "env", {})
    seconds = {each.id: None if each.wrong else each.speed.timing("forward").median for each in report.cases}
    results._results[ROW.name] = [seconds.get(case.id, math.nan) for case in ROW.cases]
    results._stats[ROW.name] = None
    results._benchmark_version[ROW.name] = ROW.version
    results._benchmark_params[ROW.name] = [list(map(repr, axis)) for axis in ROW.axes.values()]
    results.save(str(folder))
    if in_record:
        verdicts = tuple(replace(each, asv={"time_forward": seconds[each.id]}) for each in report.cases)
        report = replace(report, cases=verdicts)
    records.write((folder / results._filename).with_suffix(records.RUN), report)


def merged(target, *batches):
    for sources in batches:
        lines = list(Merge(target).take(sources))
    return {path.name: path.read_text() for path in target.glob("host/*")}, lines


@pytest.mark.parametrize("seed", range(20))
def test_merging_in_any_order_or_twice_gives_one_result_that_keeps_every_failure(tmp_path, seed):
    rng, sources, reports = random.Random(seed), [tmp_path / str(index) for index in range(4)], []
    for source in sources:
        shard, wrong = (rng.randint(1, 3), 3), rng.sample([16, 32, 64, 128, 0, 0, 0], 1)
        reports.append(part(shard, wrong=wrong, seconds=rng.random()))
        store_run(source, reports[-1], in_record=rng.random() < 0.5)
        gate_records.store(source, gate(shard, wrong=wrong))
    files, lines = merged(tmp_path / "at once", sources)
    one_by_one = [[source] for source in rng.sample(sources, 4)]
    assert merged(tmp_path / "singly", *one_by_one, *one_by_one[:2]) == (files, lines)
    assert merged(tmp_path / "again", [tmp_path / "singly"], sources) == (files, lines)

    joined = json_report.read(tmp_path / "at once/host/cccccccc-env.verdicts")
    (decision,) = archive.gates(tmp_path / "at once", {})
    failed = {case.id for report in reports for case in report.cases if case.wrong}
    assert {c.id for c in joined.cases if c.wrong} == {c.id for c in decision.cases if c.wrong} == failed
    newest = {case.id: case for report in reports for case in report.cases}
    for case, value in zip(ROW.cases, json.loads(files["cccccccc-env.json"])["results"][ROW.name][0]):
        if case.id in newest:
            assert value == (None if case.id in failed else newest[case.id].speed.timing("forward").median)
    missing = [f"{index}/3" for index in (1, 2, 3) if (index, 3) not in {r.selections[0].shard for r in reports}]
    assert sum(f"Missing shards: {', '.join(missing)}" in line for line in lines) == (2 if missing else 0)
    assert bool(joined.gaps) == bool(decision.gaps) == bool(missing)


def test_timings_without_verdicts_are_not_merged_under_anothers_pass(tmp_path):
    store_run(tmp_path / "a", part(seconds=1))
    store_run(tmp_path / "b", part(seconds=2))
    (tmp_path / "b/host/cccccccc-env.verdicts").write_text("{")
    merge = Merge(tmp_path / "all")
    list(merge.take([tmp_path / "a", tmp_path / "b"]))
    assert sorted(merge.skipped.values()) == ["damaged", "its timings have no verdicts"]
    assert json.loads((tmp_path / "all/host/cccccccc-env.json").read_text())["results"][ROW.name][0] == [1] * 4


MACHINE = {"machine": "host", "cpu": "x", "version": 1}
ENTRY = {"name": "a", "version": "1", "type": "time", "unit": "seconds", "param_names": ["n"], "params": [["1"]]}
GOOD = {"host/machine.json": MACHINE, "benchmarks.json": {"a": ENTRY, "version": 2}, "host/s.benchmarks": {"a": ENTRY}}
DAMAGE = [
    *itertools.product(GOOD, ["", "{", "{}", "[]", "null", "[" * 100_000]),
    ("host/machine.json", json.dumps({"version": 1})),
    *(("host/machine.json", json.dumps(MACHINE | {"machine": name})) for name in ("", 1, None, "other")),
    *(("host/machine.json", json.dumps(MACHINE | {"version": version})) for version in (0, 2, "1", None)),
    ("host/machine.json", json.dumps(MACHINE | {"cpu": ["x"]})),
    ("benchmarks.json", json.dumps({"a": ENTRY, "version": 3})),
    ("benchmarks.json", json.dumps({"a": {"version": "2", "param_names": [], "params": []}, "version": 2})),
    ("host/s.benchmarks", json.dumps({"a": ENTRY | {"version": "2", "params": []}})),
]


@pytest.mark.parametrize(("name", "text"), DAMAGE, ids=lambda value: value[:40])
def test_damaged_file_is_named_and_never_replaces_a_good_one(folder, name, text):
    for results in (".asv/results", "job"):
        for each, content in GOOD.items():
            folder.write(f"{results}/{each}", json.dumps(content))
    folder.write(f"job/{name}", text)
    os.utime(folder.path / ".asv/results" / name, (0, 0))
    assert f"job/{name}: " in folder.call("merge", "job", expect=4)
    assert {each: folder.json(f".asv/results/{each}") for each in GOOD} == GOOD


def test_absolute_results_dir_is_not_taken_for_the_folder_to_merge(folder):
    results = folder.path / "results"
    folder.write("asv.conf.json", json.dumps({"plugins": [PLUGIN], "results_dir": str(results)}))
    store_run(results, part())
    store_run(folder.path / "job", part(commit="d" * 40))
    folder.call("merge", "job")
    assert (results / "host/dddddddd-env.json").exists()


def test_results_of_another_commit_do_not_relabel_good_ones(tmp_path):
    for name in ("a", "b"):
        store_run(tmp_path / name, part())
    damaged = tmp_path / "b/host/cccccccc-env.json"
    damaged.write_text(json.dumps(json.loads(damaged.read_text()) | {"commit_hash": "d" * 40, "date": 1}))
    merge = Merge(tmp_path / "a")
    list(merge.take([tmp_path / "b"]))
    assert list(merge.skipped) == [str(damaged)]
    assert json.loads((tmp_path / "a/host/cccccccc-env.json").read_text())["commit_hash"] == "c" * 40


@pytest.mark.parametrize(
    ("gates", "shown"),
    [
        ([{}, {"wrong": [16, 32, 64, 128]}], [(1, True)]),
        ([{"slower": [16]}, {}], [(0, True)]),
        ([{"slower": [16]}, {"patterns": ("n_fft=16",)}], [(3, True)]),
        ([{"slower": [16]}, {"shard": (2, 4), "commit": "d"}], [(0, False), (3, True)]),
        ([{"shard": (1, 2)}, {"shard": (2, 2)}], [(0, True)]),
        ([{"shard": (1, 2)}, {"shard": (2, 2), "machine": "other"}], [(0, True)]),
        ([{"shard": (1, 2)}, {"shard": (2, 2), "commit": "d"}], [(0, False)]),
        ([{"shard": (1, 2), "uncommitted": True}, {"shard": (2, 2), "uncommitted": True}], [(0, False)]),
        ([{"shard": (1, 2), "slower": [16]}, {"shard": (2, 2)}, {"shard": (1, 2)}], [(0, True)]),
    ],
)
def test_decision_is_whole_only_when_its_parts_cover_the_suite_at_one_commit(tmp_path, gates, shown):
    for keywords in gates:
        gate_records.store(tmp_path, gate(**keywords))
    assert [(each.exit_code, not each.gaps) for each in archive.gates(tmp_path, {})] == shown


@pytest.mark.slow
def test_shards_of_a_real_run_make_one_site(folder, tmp_path):
    adopt(folder)
    commit = change(folder, "gradient")
    for index, code in ((1, 1), (2, 0)):
        folder.call("run", "--shard", f"{index}/2", "--rounds", "1", "--no-turns", expect=code)
        shutil.move(folder.path / ".asv", tmp_path / f"job {index}")
    assert "no results here" in folder.call("merge", "src", expect=2)
    assert "Missing shards: 1/2" in folder.call("merge", tmp_path / "job 2/results")
    assert "Missing" not in folder.call("merge", tmp_path / "job 1", tmp_path / "job 2")
    assert "warning" not in folder.call("publish")
    assert folder.verdicts(commit) == {64: "fail", 128: "pass"}
    assert [bool(value) for value in folder.stored(commit)["spec.mine.time_backward"].values()] == [False, True]
    assert "1 of 4 cases failed" in folder.page()
