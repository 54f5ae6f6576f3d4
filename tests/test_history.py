"""When a case failed, and since when it is slower, on made-up runs."""

from dataclasses import replace

import numpy as np
import pytest

from spectrobench.results import Timing
from spectrobench.results.measurements import YARDSTICK
from spectrobench.store import json_report
from spectrobench.store.history import case_histories
from test_formats import FAILED, PASSED, report


def relative(value, margin=1.03, verdict=PASSED):
    ratio = {"relative": value, "relative_low": value / margin, "relative_high": value * margin}
    return verdict.with_speed(timings={"forward": replace(Timing.of([1e-3] * 3), yardstick=YARDSTICK, **ratio)})


def commit(index):
    return f"{index:07d}" + "c" * 33


def run(index, *verdicts, **fields):
    return replace(report(*verdicts), commit=commit(index), created=f"2026-01-01T10:{index:02d}:00", **fields)


def history_of(*verdicts):
    runs = [json_report.summarize(run(index, *filter(None, [verdict]))) for index, verdict in enumerate(verdicts)]
    (found,) = case_histories({"host": runs})
    return found


@pytest.mark.parametrize(
    ("values", "first", "ratio"),
    [
        ([1, 1.3], 1, 1.3),
        ([1, 1.01, 0.99, 1.2, 1.21, 1.19], 3, 1.2),
        ([2, 2, 2, 1, 1, 1, 1, 1, 1.3, 1.3], 8, 1.3),
        ([1, 1, 1, 1.5, 1.5, 1.5, 1.5, 1.5, 2.25], 8, 1.5),
        ([1, 1, 1, 1.4, 1.4, 1.4, 1.15, 1.4, 1.4], 3, 1.35),
    ],
)
def test_slowdown_is_placed_at_its_first_run(values, first, ratio):
    found = history_of(*map(relative, values)).slowdown
    assert (found.first, found.ratio) == (first, pytest.approx(ratio, rel=0.02))


@pytest.mark.parametrize("values", [[1], [1, 1.08], [1, 1, 2, 1, 1], [1, 1, 2, 2, 2, 1, 1], [1, 1, 1, 0.7, 1]])
def test_step_that_is_small_or_was_undone_is_no_slowdown(values):
    assert history_of(*map(relative, values)).slowdown is None


def test_step_within_wide_intervals_or_across_a_changed_definition_is_no_slowdown():
    assert history_of(relative(1, 1.2), relative(1.3, 1.2)).slowdown is None
    changed = replace(PASSED, case=replace(PASSED.case, version_hash="other"))
    assert history_of(relative(1), relative(2, verdict=changed)).slowdown is None


def test_usual_noise_is_seldom_called_a_slowdown():
    rng = np.random.default_rng(0)
    found = [history_of(*map(relative, rng.lognormal(0, 0.025, 12).tolist())).slowdown for _ in range(100)]
    assert sum(map(bool, found)) <= 1


def test_run_that_left_the_case_out_neither_ends_a_failure_nor_passes_it():
    found = history_of(FAILED, PASSED, FAILED, None, FAILED, None)
    assert (found.failures, found.status, found.last_result) == ([[0], [2, 4]], "fail", 4)
