"""The decision rule, on simulated pairs."""

import math

import numpy as np
import pytest

from spectrobench.gate.decision import LOOKS, Rule, Sequential
from spectrobench.suite.case import PASSES


def simulate(rng, ratios, threshold=10, noise=0.03, tails=30):
    """One gate over cases whose forward passes have these true ratios."""
    tests = [Sequential(Rule(threshold, 3 * len(ratios)), PASSES) for _ in ratios]
    for test, ratio in zip(tests, ratios):
        while test.open:
            test.add(
                {name: math.log(ratio) * (name == "forward") + noise * rng.standard_t(tails) for name in test.open}
            )
    return tests


def outcomes(gates, *arguments, **keywords):
    rng = np.random.default_rng(0)
    return np.array([[test.outcome() for test in simulate(rng, *arguments, **keywords)] for _ in range(gates)])


@pytest.mark.parametrize(("noise", "tails"), [(0.02, 30), (0.1, 30), (0.1, 2)])
def test_identical_code_is_almost_never_red_however_noisy(noise, tails):
    assert (outcomes(100, [1.0] * 6, noise=noise, tails=tails) == "slower").any(axis=1).mean() <= 0.01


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


def test_intervals_hold_the_truth_despite_stopping_early():
    rng = np.random.default_rng(1)
    gates = [[r for test in simulate(rng, [1.0] * 6) for r in test.ratios().values()] for _ in range(200)]
    assert np.mean([all(r.low <= 1 for r in gate) for gate in gates]) >= 0.975
    assert np.mean([r.high >= 1 for gate in gates for r in gate]) >= 0.975


def test_pass_that_looks_slower_is_first_in_line_for_the_budget():
    test = Sequential(Rule(10, 3), PASSES)
    for forward in (0.15, 0.25):
        assert test.suspects == []
        test.add({"forward": forward, "backward": 0.0, "forward_backward": 0.05})
    assert test.suspects == ["forward"]
