"""The scheduler and both statistics over it, on workers whose readings are simulated."""

import contextlib
import errno
import itertools
import math
from types import SimpleNamespace

import numpy as np
import pytest

from helpers import make_suite
from spectrobench.errors import NotMeasured
from spectrobench.gate.release import PairedTiming
from spectrobench.measure import ratios, scheduler, speed
from spectrobench.measure.intervals import DecisionRule, LogRatio, SequentialTest, speedup_interval
from spectrobench.measure.scheduler import Participant, TimingLength, run_round
from spectrobench.results import Check, Verdict
from spectrobench.results.messages import Block, DiskFull, PreparePasses, Reading, Recheck, TimeBlock
from spectrobench.suite.case import PASSES
from spectrobench.verification.client import WorkerError
from spectrobench.verification.verifier import Verified, Verifier
from spectrobench.worker.sampling import sampler

SECONDS = 0.005  # of a usual forward, of a backward, and of the yardstick's


def steady(factor):
    return lambda call: factor


def every_tenth_call(factor):
    """The mean time of a call is `factor` times the usual one."""
    return lambda call: 1 + 10 * (factor - 1) if call % 10 == 0 else 1


class SimulatedVerifier(Verifier):
    """All its cases have passed. Each keyword is an implementation, and gives the factor on its nth forward."""

    def __init__(self, monkeypatch, seed=0, **slowdowns):
        suite = make_suite(implementations={name: f"{name}:build" for name in slowdowns})
        super().__init__(SimpleNamespace(gpu_state=lambda *_: None), None, suite)
        self.verified = {case.id: Verified(case, Verdict.of(case, "pass")) for case in suite.cases}
        self.slowdowns = slowdowns
        self.rng = np.random.default_rng(seed)
        self.now = 0.0
        self.tasks = []  # each with the name of the implementation that got it
        for module in (scheduler, ratios):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now))

    @contextlib.contextmanager
    def worker(self, case, second=False):
        self.now += 0.1
        yield SimulatedWorker(self, case.implementation.name)

    def participants(self):
        return [Participant(self, case) for case in self.suite.cases]

    def by_compare(self):
        """Return each case's verdict after `compare`."""
        meter = speed.SpeedMeter(self)
        meter.take_ratios(self.suite.cases, budget=10)
        return [meter.verdict(case.id) for case in self.suite.cases]

    def by_gate(self):
        """Gate the first implementation against the second, which gives the same ratio as the second's speed-up."""
        candidate, baseline = self.participants()
        pair = PairedTiming(baseline, candidate, SequentialTest(DecisionRule(10, len(PASSES)), PASSES))
        while pair.test.undecided:
            pair.add_round()
        return pair.comparison()


class SimulatedWorker:
    """Processes differ by 1% and calls by 4%. Other work holds up one call in five, which only the wall time shows."""

    process = SimpleNamespace(cpu_num=lambda: 0, cpu_affinity=lambda cores: None, threads=list)

    def __init__(self, machine, name):
        self.machine = machine
        self.name = name
        self.usual = SECONDS * machine.rng.lognormal(0, 0.01)
        self.forwards = itertools.count(5)  # four calls have warmed it up

    def output(self):
        return ""

    def start(self, task):
        return lambda: self.call(task)

    def call(self, task):
        self.machine.tasks.append((self.name, task))
        if isinstance(task, Recheck):
            return Check("pass", name="after_timing")
        if not isinstance(task, TimeBlock):
            return None
        calls = [self.time_call(task.metric, is_yardstick=False) for _ in range(task.calls)]
        yardsticks = [self.time_call(task.metric, is_yardstick=True) for _ in calls if task.with_yardstick]
        return {
            metric: Block([each[metric] for each in calls], [each[metric] for each in yardsticks])
            for metric in calls[0]
        }

    def time_call(self, metric, is_yardstick):
        forward = self.read(1 if is_yardstick else self.machine.slowdowns[self.name](next(self.forwards)))
        if metric == "forward":
            return {"forward": forward}
        backward = self.read(1)
        return {"backward": backward, "forward_backward": Reading(*np.add(forward, backward))}

    def read(self, factor):
        corrected = factor * self.usual * self.machine.rng.lognormal(0, 0.04)
        wall = corrected + (0.004 if self.machine.rng.random() < 0.2 else 0)
        self.machine.now += wall
        return Reading(wall, corrected)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("slowdown", "factor", "outcome", "statistic"),
    [
        (steady, 1.0, "same", "median"),
        (steady, 1.2, "slower", "median"),
        (every_tenth_call, 1.3, "slower", "mean"),
        (every_tenth_call, 4.7, "slower", "mean"),
    ],
)
def test_compare_and_gate_agree_on_a_change(monkeypatch, seed, slowdown, factor, outcome, statistic):
    machine = SimulatedVerifier(monkeypatch, seed, new=slowdown(factor), old=steady(1))
    gate = machine.by_gate()
    _, old = machine.by_compare()
    assert (gate.outcome, gate.passes["forward"].statistic) == (outcome, statistic)
    assert old.speed.ratio("forward", "speedup").value == pytest.approx(factor, rel=0.1)
    for pass_name in PASSES:
        by_gate = gate.passes[pass_name]
        by_compare = old.speed.ratio(pass_name, "speedup")
        assert by_compare.low <= by_gate.high and by_gate.low <= by_compare.high


def test_speed_up_follows_the_mean_whichever_side_has_the_slow_calls_but_relative_does_not(monkeypatch):
    _, new = SimulatedVerifier(monkeypatch, old=steady(1), new=every_tenth_call(2)).by_compare()
    assert new.speed.ratio("forward", "speedup").value == pytest.approx(0.5, rel=0.08)
    assert new.speed.ratio("forward", "relative").value == pytest.approx(1, rel=0.08)


def test_interval_reaches_to_the_mean_until_that_is_shown_to_differ():
    rounds = [LogRatio(0.0, math.log(mean)) for mean in (1.05, 1.4, 1.2, 1.6)]
    by_compare = speedup_interval(rounds)
    by_gate = DecisionRule(10, 1).assess(rounds)
    assert (by_compare.value, by_gate.ratio, by_gate.outcome) == (1, 1, "inconclusive")
    assert min(by_compare.high, by_gate.high) > 1.4


def test_even_calls_get_twelve_blocks_in_the_first_round_and_then_only_those_with_the_yardstick(monkeypatch):
    machine = SimulatedVerifier(monkeypatch, a=steady(1), b=steady(1))
    first, _ = machine.by_compare()
    timing = first.speed.timing("forward")
    assert timing.count == 12 + 6 * (timing.processes - 1)


def test_blocks_go_abba_with_equal_calls_on_a_reserved_heap(monkeypatch):
    machine = SimulatedVerifier(monkeypatch, a=steady(0.01), b=steady(0.03))
    for index in (0, 1):
        run_round(machine.participants(), {"forward": TimingLength(blocks=4)}, index)
    blocks = [(name, task.calls) for name, task in machine.tasks if isinstance(task, TimeBlock)]
    assert "".join(name for name, _ in blocks) == "abbaabba" + "baabbaab"
    calls = [count for _, count in blocks]
    assert calls[::2] == calls[1::2] and max(calls) > 1
    assert all(task.reserve_heap for _, task in machine.tasks if isinstance(task, PreparePasses))


def test_crash_costs_the_other_implementations_no_round(monkeypatch):
    def crash(call):
        raise WorkerError("crash", "crashed with SIGSEGV")

    _, crashed, other = SimulatedVerifier(monkeypatch, a=steady(2), b=crash, c=steady(1)).by_compare()
    assert (crashed.status, crashed.failure.stopped_in, crashed.speed.timings) == ("error", "timing", None)
    assert other.speed.timing("forward").processes >= ratios.MIN_ROUNDS
    assert other.speed.ratio("forward", "speedup").value == pytest.approx(2, rel=0.05)


def test_full_disk_is_not_held_against_the_implementation(monkeypatch):
    def no_room(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(sampler, "workload_for", no_room)
    with pytest.raises(DiskFull) as in_the_worker:
        sampler.Sampler().perform(PreparePasses(None, ["forward"]))

    def report_it(call):
        raise WorkerError("exception", "", in_the_worker.value)

    machine = SimulatedVerifier(monkeypatch, a=report_it)
    with pytest.raises(NotMeasured, match="cannot write the samples of .*No space left"):
        machine.by_compare()
    assert all(each.verdict.counts for each in machine.verified.values())
