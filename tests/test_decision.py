"""The decision rule, on simulated pairs."""

import math
from unittest import mock

import numpy as np
import pytest

from spectrobench.gate import release
from spectrobench.measure.intervals import LOOKS, DecisionRule, LogRatio, SequentialTest
from spectrobench.suite.case import PASSES


def even(**log_ratios):
    """A pair whose calls all take the same time."""
    return {name: LogRatio(each, each) for name, each in log_ratios.items()}


def simulate(rng, ratios, threshold=10, noise=0.03, tails=30, slow_calls=lambda rng: 0.0):
    """One gate over cases whose forward passes have these true ratios. `slow_calls` draws what a mean adds to them."""
    tests = [SequentialTest(DecisionRule(threshold, 3 * len(ratios)), PASSES) for _ in ratios]
    for test, ratio in zip(tests, ratios):
        while test.undecided:
            medians = {name: noise * rng.standard_t(tails) for name in test.undecided}
            medians = {name: each + (math.log(ratio) if name == "forward" else 0) for name, each in medians.items()}
            test.add({name: LogRatio(each, each + slow_calls(rng)) for name, each in medians.items()})
    return tests


def outcomes(gates, *arguments, **keywords):
    rng = np.random.default_rng(0)
    return np.array([[test.outcome() for test in simulate(rng, *arguments, **keywords)] for _ in range(gates)])


@pytest.mark.parametrize(("noise", "tails"), [(0.02, 30), (0.1, 30), (0.1, 2)])
@pytest.mark.slow
def test_identical_code_is_almost_never_red_however_noisy(noise, tails):
    assert (outcomes(100, [1.0] * 6, noise=noise, tails=tails) == "slower").any(axis=1).mean() <= 0.01


@pytest.mark.parametrize(
    "slow_calls",
    [
        lambda rng: rng.choice([-1, 0, 0, 0, 0, 0, 0, 1]) * rng.exponential(0.5),  # the machine stalls now and then
        lambda rng: rng.normal(0, 0.3),  # the code stalls at random, on both sides
    ],
)
@pytest.mark.slow
def test_stalls_that_meet_either_side_by_chance_block_nothing(slow_calls):
    rng = np.random.default_rng(0)
    gates = [simulate(rng, [1.0] * 6, slow_calls=slow_calls) for _ in range(100)]
    assert sum(any(r.ratio > 1.1 for test in gate for r in test.ratios().values()) for gate in gates) <= 1


@pytest.mark.parametrize(
    ("ratio", "slow_calls", "outcome"),
    [
        (1.0, lambda rng: rng.normal(math.log(4.7), 0.3), "slower"),
        (1.0, lambda rng: rng.normal(math.log(1.25), 0.03), "slower"),
        (1.0, lambda rng: rng.normal(math.log(4.7), 0.3) if rng.random() < 0.9 else 0, "slower"),
        (1.2, lambda rng: rng.normal(-math.log(4.7), 0.05), "faster"),  # it no longer stalls
    ],
)
def test_the_mean_decides_where_some_calls_are_slower_in_every_process(ratio, slow_calls, outcome):
    assert (outcomes(50, [ratio], slow_calls=slow_calls) == outcome).mean() >= 0.98


def test_first_pair_is_long_and_later_ones_only_where_calls_were_uneven():
    test = SequentialTest(DecisionRule(10, 3), PASSES)
    assert all(map(test.needs_long_timing, PASSES))
    test.add(even(backward=0.0, forward_backward=0.5) | {"forward": LogRatio(0.0, 0.3)})
    assert list(filter(test.needs_long_timing, PASSES)) == ["forward"]


@pytest.mark.slow
def test_many_cases_do_not_add_false_alarms():
    assert not (outcomes(10, [1.0] * 100, noise=0.08) == "slower").any()


@pytest.mark.parametrize(("ratio", "threshold"), [(1.2, 10), (1.1, 5)])
def test_slowdown_of_twice_the_threshold_is_caught_and_named(ratio, threshold):
    found = outcomes(100, [ratio] + [1.0] * 5, threshold) == "slower"
    assert found[:, 0].mean() >= 0.98
    assert not found[:, 1:].any()


@pytest.mark.parametrize(("ratio", "outcome"), [(1.04, "same"), (0.7, "faster")])
def test_changes_on_the_safe_side_are_told_apart(ratio, outcome):
    assert (outcomes(50, [ratio]) == outcome).all()


def test_noise_that_hides_the_answer_is_inconclusive_not_same():
    assert (outcomes(20, [1.1], noise=0.5) == "inconclusive").mean() >= 0.9


def test_pairs_are_spent_only_on_undecided_passes():
    (test,) = simulate(np.random.default_rng(0), [1.1], noise=0.002)
    pairs = {name: ratio.pairs for name, ratio in test.ratios().items()}
    assert pairs["backward"] == pairs["forward_backward"] == LOOKS[0] <= pairs["forward"]
    (test,) = simulate(np.random.default_rng(0), [1.1], noise=0.05)
    assert test.ratios()["forward"].pairs > test.ratios()["backward"].pairs


@pytest.mark.slow
def test_intervals_hold_the_truth_despite_stopping_early():
    rng = np.random.default_rng(1)
    gates = [[r for test in simulate(rng, [1.0] * 6) for r in test.ratios().values()] for _ in range(200)]
    assert np.mean([all(r.low <= 1 for r in gate) for gate in gates]) >= 0.975
    assert np.mean([r.high >= 1 for gate in gates for r in gate]) >= 0.975


def test_pass_that_looks_slower_is_first_in_line_for_the_budget():
    test = SequentialTest(DecisionRule(10, 3), PASSES)
    for forward in (0.05, 0.35, 0.1, 0.3):
        assert test.suspects == []
        test.add(even(forward=forward, backward=0.0, forward_backward=0.05))
    assert test.suspects == ["forward"]


@pytest.mark.parametrize(("budget", "outcome"), [(None, "slower"), (1e-9, "inconclusive")])
def test_case_that_looks_slower_outlasts_the_default_budget_but_not_a_given_one(budget, outcome, monkeypatch):
    monkeypatch.setattr(release, "MIN_BUDGET", 0)
    monkeypatch.setattr(release, "BUDGET_PER_CASE", 0)

    def noisy_pair(log_ratio):
        test = SequentialTest(DecisionRule(10, 2), ["forward"])
        return mock.Mock(test=test, add_round=lambda: test.add(even(forward=log_ratio + 0.06 * (-1) ** test.rounds)))

    same, slower = noisy_pair(0.0), noisy_pair(math.log(1.2))
    release._spend_rounds([same, slower], budget)
    assert (same.test.rounds, slower.test.outcome()) == (LOOKS[0], outcome)


def decide(**log_ratios):
    test = SequentialTest(DecisionRule(10, len(log_ratios)), list(log_ratios))
    for pair in zip(*log_ratios.values()):
        test.add(even(**dict(zip(log_ratios, pair))))
    return test.outcome()


def test_gain_whose_interval_stays_under_the_threshold_is_not_inconclusive():
    assert decide(forward=[-0.16, -0.08, -0.16, -0.08]) == "same"


def test_clear_gain_stands_beside_an_undecided_pass_unless_that_looks_slower():
    gain = [-4.0, -4.2, -4.1, -3.9]
    assert decide(forward=gain, backward=[-0.1, 0.1, -0.1, 0.1]) == "faster"
    assert decide(forward=gain, backward=[0.0, 0.4, 0.0, 0.4]) == "inconclusive"
