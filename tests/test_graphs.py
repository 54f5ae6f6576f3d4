"""The shortcuts in publishing give what asv would, and the regression list shows only slowdowns."""

import json
import math

import numpy as np
import pytest
from asv.graph import Graph

from helpers import adopt
from spectrobench.timing import graphs


def graph_of(name):
    rng, graph = np.random.default_rng(0), Graph(name, {})
    for revision in range(60):
        flat, stepped, last = rng.lognormal(0, 0.02, 3) * [1, 1.06 if revision > 30 else 1, 1 + (revision == 59)]
        values = [flat, stepped, last, None if revision % 7 != 3 else 2.0, math.nan]
        graph.add_data_point(revision, values, [None] * 5)
    return graph


@pytest.mark.parametrize("measured", [[], [0], [2], [1, 3], [0, 4]])
def test_data_equal_asvs_own(measured):
    graph = Graph("a.b.time_forward", {})
    for revision in (3, 0, 4, 1, 2):
        values = [1.5, None, math.nan] if revision in measured else [None, math.nan, None]
        graph.add_data_point(revision, values, [2.0, None, math.nan])
    expected = graph.get_data()
    with graphs.adjusted():
        assert graph.get_data() == expected


def test_steps_equal_asvs_own():
    theirs, ours = graph_of("a.b.time_forward"), graph_of("a.b.time_forward")
    steps = theirs.get_steps()
    with graphs.adjusted():
        for found, expected in zip(ours.get_steps(), steps, strict=True):
            assert np.array(found) == pytest.approx(np.array(expected))
    assert len(steps[1]) == 2


@pytest.mark.parametrize(("newest", "listed"), [([None, math.nan], [False, True]), (None, [False, False])])
def test_case_that_failed_last_is_listed_without_a_value(newest, listed):
    graph = Graph("a.b.time_forward", {})
    for revision, values in enumerate([[1.0, 1.0], newest]):
        graph.add_data_point(revision, values, [None] * 2)
    with graphs.adjusted():
        assert [bool(steps) for steps in graph.get_steps()] == listed


def test_diagnostic_track_has_its_latest_value_and_no_regression():
    graph = graph_of("a.b.track_forward_throughput")
    with graphs.adjusted():
        assert [step[:3] for step in graph.get_steps()[1]] == [(59, 60, graph.data_points[59][0][1])]


@pytest.mark.slow
def test_wall_time_leaves_the_regression_list_only_from_where_relative_exists(folder):
    """Of twelve commits, made from one real run, the first six have no `relative`."""
    first = adopt(folder)
    folder.call("run", "--case", "n_fft=64/cpu", "--rounds", "1")
    (path,) = folder.path.glob(".asv/results/host/*-*.json")
    results = json.loads(path.read_text()) | {"results": {}}
    record = json.loads(path.with_suffix(".verdicts").read_text())
    slower_from = {"time_forward": 3, "time_backward": 9, "track_forward_relative": 9, "track_backward_relative": 99}
    for index in range(12):
        commit = folder.commit() if index else first
        names = [name for name in slower_from if index >= 6 or "relative" not in name]
        record["cases"][0]["asv"] = {name: 1.2 if index >= slower_from[name] else 1.0 for name in names}
        copy = path.with_name(commit[:8] + path.name[8:])
        copy.write_text(json.dumps(results | {"commit_hash": commit}))
        copy.with_suffix(".verdicts").write_text(json.dumps(record | {"commit": commit}))
    folder.call("publish")
    listed = {entry[0].partition("(")[0] for entry in folder.json(".asv/html/regressions.json")["regressions"]}
    assert listed == {"spec.mine.time_forward", "spec.mine.track_forward_relative"}
