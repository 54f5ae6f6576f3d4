"""A property of the whole decision: no mix of outcomes exits 0 without evidence."""

from collections import Counter
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import make_suite
from spectrobench.gate.outcomes import with_not_run_marked
from spectrobench.measure.intervals import LOOKS, DecisionRule, LogRatio, SequentialTest
from spectrobench.report import terminal
from spectrobench.results import Baseline, Check, Comparison, Report, Verdict
from spectrobench.store import json_report
from spectrobench.suite.case import PASSES

SUITE = make_suite(implementations={"library": "library:build", "mine": "mine:build"}, devices=["cpu", "cuda"])
STATUSES = ["pass"] * 24 + ["fail", "error", "known", "known", "unsupported", "unsupported", "prevented"]
WITHOUT_A_RATIO = ["new", "new", "wrong in baseline", "not compared", "accepted", "nothing"]


def random_comparison(rng):
    """Return a comparison, and the true log ratio of the means."""
    if rng.random() < 0.25:
        outcome = str(rng.choice(WITHOUT_A_RATIO))
        return None if outcome == "nothing" else Comparison(outcome), 0
    typical = rng.choice([-1, *[0] * 12, 0.05, 0.15, 4])
    slow_calls = rng.choice([0] * 15 + [1.5])
    test = SequentialTest(DecisionRule(10, 3), PASSES)
    noise = rng.choice([0.01] * 5 + [0.3])
    while test.undecided and not (test.has_had_a_look and rng.random() < 0.3):  # the budget ends at random
        medians = {name: rng.normal(typical, noise) for name in test.undecided}
        test.add({name: LogRatio(each, each + rng.normal(slow_calls, 0.01)) for name, each in medians.items()})
    outcome = str(rng.choice([test.outcome()] * 20 + ["moved", "lost", "accepted"]))
    return Comparison(outcome, passes=test.ratios()), typical + slow_calls


def random_verdict(rng, case, has_gpu, has_baseline):
    status = str(rng.choice(STATUSES))
    if case.device == "cuda" and not has_gpu:
        return Verdict.of(case, "skipped", "no GPU"), 0
    if status == "prevented":
        return Verdict.of(case, "skipped", "a fault of ours", kind="internal_error"), 0
    checks = [Check("known", name=rng.choice(["value", "levels"]))] if status == "known" else []
    checks += [Check("pass", name="shapes", refused=("a batch of 33",))] if rng.random() < 0.1 else []
    verdict = Verdict.of(case, status, checks=tuple(checks))
    if has_baseline and verdict.counts:
        comparison, truth = random_comparison(rng)
        return replace(verdict, comparison=comparison), truth
    is_lost = has_baseline and status == "unsupported" and rng.random() < 0.3
    return replace(verdict, comparison=Comparison("lost") if is_lost else None), 0


def random_gate(rng):
    """Return a gate's report, the implementations that `gate.accept` covers, and the largest true slowdown."""
    has_gpu = rng.random() < 0.4
    has_baseline = rng.random() < 0.8
    accepted = {name for name in ("library", "mine") if rng.random() < 0.2}
    cases = [replace(case, accepted="meant" if case.implementation.name in accepted else None) for case in SUITE.cases]
    verdicts, truths = zip(*(random_verdict(rng, case, has_gpu, has_baseline) for case in cases))
    python = SimpleNamespace(why_absent=lambda device: None if has_gpu or device == "cpu" else "no GPU")
    verdicts = with_not_run_marked(verdicts, replace(SUITE, cases=tuple(cases)), python)
    own = tuple(v.id for v in verdicts if v.case.implementation == "mine" and v.ran and "mine" not in accepted)
    baseline = Baseline("v1", 10, strict=rng.random() < 0.2, own_cases=own) if has_baseline else None
    return Report("suite", {}, tuple(verdicts), "host", baseline=baseline, command="gate"), accepted, max(truths)


def assert_each_case_has_evidence(report):
    compared = [verdict for verdict in report.cases if verdict.comparison and verdict.comparison.passes]
    assert compared
    assert not report.baseline.own_cases or any(verdict.case.implementation == "mine" for verdict in compared)
    for verdict in report.cases:
        ratios = verdict.comparison.passes.values() if verdict.comparison else ()
        if not verdict.counts:
            assert verdict.comparison is None or verdict.comparison.outcome == "accepted"
        elif not ratios:
            assert verdict.comparison.outcome in ("new", "wrong in baseline", "accepted")
        else:
            assert verdict.comparison.outcome in ("same", "faster", "inconclusive", "accepted")
        assert all(ratio.pairs >= LOOKS[0] and ratio.ratio <= 1.1 for ratio in ratios)
        assert not report.baseline.strict or all(ratio.high < 1.1 for ratio in ratios)


@pytest.mark.slow
def test_no_set_of_outcomes_gives_0_without_evidence(tmp_path):
    rng = np.random.default_rng(0)
    codes = Counter()
    for index in range(1200):
        report, accepted, slowdown = random_gate(rng)
        codes[report.exit_code] += 1
        assert (report.exit_code == 1) == any(verdict.wrong for verdict in report.cases)
        if index % 20 == 0:
            (tmp_path / "gate.json").write_text(json_report.render(report))
            assert json_report.read(tmp_path / "gate.json").objections == report.objections
        if report.exit_code:
            continue
        assert not any(verdict.was_prevented for verdict in report.cases)
        assert {verdict.case.implementation for verdict in report.cases if verdict.ran} | accepted == {
            "library",
            "mine",
        }
        assert slowdown < 1
        if report.baseline:
            assert_each_case_has_evidence(report)
        last_line = terminal.render(report, gate=True).splitlines()[-1]
        assert any(verdict.ran and verdict.case.device == "cuda" for verdict in report.cases) != ("cuda" in last_line)
        assert any(verdict.ran and verdict.check("shapes") for verdict in report.cases) == (
            "refused in shapes" in last_line
        )
    assert min(codes[code] for code in (0, 1, 3, 4)) > 50
