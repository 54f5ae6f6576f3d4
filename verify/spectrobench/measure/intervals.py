"""The statistics: from the blocks of one round to a log ratio, and from the log ratios of many to an interval.

A round is one observation, because memory layout makes all the calls of one process fast or slow together. There are
two statistics over rounds. The fixed one gives `compare` and `relative` a 95% interval. The sequential one lets the
gate stop as soon as it can decide.
"""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from scipy.special import stdtrit

from spectrobench.results import Interval, Ratio
from spectrobench.results.measurements import SpeedOutcome
from spectrobench.results.messages import Block, Reading

# The first blocks are left out of the mean, since TorchScript and others do some work once, a few calls in.
WARM_UP_BLOCKS = 2
# The chance that one end of an interval lies on the wrong side of the true ratio.
ALPHA = 0.025
MAX_LOG_MARGIN = 10.0  # it keeps the ends of a hopeless interval finite

# The chance that noise alone makes the mean seem to lie above the typical call, and the same for below.
MEAN_ALPHA = 0.001
# If the mean lies this far to one side in every round, it differs from the typical call however much the rounds vary.
LARGE_GAP = math.log(1.5)
# The fixed statistic has no threshold of its own, so it weighs the gap between the two against the gate's default.
DEFAULT_LOG_THRESHOLD = math.log(1.1)

# Sampling stops once an interval is narrow, which favours rounds that agree by chance. No smaller spread is believed.
MIN_SPREAD = 0.01
BORROWED_DEGREES_OF_FREEDOM = 5

# The gate judges a metric only after these numbers of rounds. Each such judgement is called a look.
LOOKS = (4, 6, 9, 13, 19, 28, 40)
MAX_LOOKS = len(LOOKS) + 1  # there is one more if the budget ends between two


class LogRatio(NamedTuple):
    """The log of one process's time over another's in one round, for a typical call and for the mean call."""

    typical: float
    mean: float

    @classmethod
    def of(cls, numerator: Sequence[Block], denominator: Sequence[Block]) -> "LogRatio":
        typical = _typical_log_ratio((ours.readings, other.readings) for ours, other in zip(numerator, denominator))
        return cls(typical, math.log(_mean_time(numerator) / _mean_time(denominator)))

    @property
    def gap(self) -> float:
        """This is near zero unless a few calls on one side took far longer than the rest."""
        return self.mean - self.typical


def log_ratio_to_yardstick(blocks: Sequence[Block]) -> float:
    """Return the log of a typical call's time over that of the yardstick beside it."""
    return _typical_log_ratio((block.readings, block.yardstick) for block in blocks if block.yardstick)


def _typical_log_ratio(neighbours: Iterable[tuple[list[Reading], list[Reading]]]) -> float:
    """Average the log ratios of neighbouring blocks, without the highest and the lowest quarter of them.

    At least one goes at each end, since an interruption may have spoiled it.
    """
    ratios = sorted(math.log(_median_time(ours) / _median_time(other)) for ours, other in neighbours)
    dropped = max(1, len(ratios) // 4)
    return statistics.fmean(ratios[dropped:-dropped])


def _median_time(readings: list[Reading]) -> float:
    return statistics.median(reading.corrected for reading in readings)


def _mean_time(blocks: Sequence[Block]) -> float:
    return statistics.fmean(reading.corrected for block in blocks[WARM_UP_BLOCKS:] for reading in block.readings)


def mean_decides(rounds: Sequence[LogRatio], log_threshold: float) -> bool:
    """Tell whether the ratio of the means is shown to differ from that of typical calls, by enough to matter.

    A user pays the mean time of a call. The typical ratio repeats far better, so it stands in until then. Slow calls
    of the code itself recur in every round, while those of a busy machine come by chance.
    """
    gaps = [each.gap for each in rounds]
    if min(gaps) > LARGE_GAP or max(gaps) < -LARGE_GAP:
        return True
    margin = _margin(statistics.stdev(gaps), len(gaps), len(gaps) - 1, MEAN_ALPHA)
    return abs(statistics.fmean(gaps)) > max(margin, log_threshold / 2)


def _margin(spread: float, count: int, degrees_of_freedom: int, alpha: float) -> float:
    """Return the one-sided margin, by Student's t, of the mean of `count` observations with this standard deviation."""
    quantile = float(stdtrit(degrees_of_freedom, 1 - alpha))
    return min(quantile * spread / math.sqrt(count), MAX_LOG_MARGIN)


# The fixed statistic


def interval(log_ratios: Sequence[float], nearby_sizes: Sequence[Sequence[float]] = ()) -> Interval | None:
    """Return a 95% interval from one log ratio a round, or None if there are fewer than two.

    Four rounds say little about the noise, so the estimate also uses the noise at nearby sizes, weighted like up to
    five more rounds.
    """
    count = len(log_ratios)
    if count < 2:
        return None
    squares = (count - 1) * statistics.variance(log_ratios)
    degrees_of_freedom = count - 1
    others = [each for each in nearby_sizes if len(each) > 1]
    if others:
        borrowed = min(BORROWED_DEGREES_OF_FREEDOM, sum(len(each) - 1 for each in others))
        squares += borrowed * statistics.fmean(map(statistics.variance, others))
        degrees_of_freedom += borrowed
    spread = max(math.sqrt(squares / degrees_of_freedom), MIN_SPREAD)
    mean = statistics.fmean(log_ratios)
    margin = _margin(spread, count, degrees_of_freedom, ALPHA)
    return Interval(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


def speedup_interval(rounds: Sequence[LogRatio], nearby_sizes: Sequence[Sequence[LogRatio]] = ()) -> Interval | None:
    """Return a 95% interval for typical calls, or for the mean call where `mean_decides`.

    While the two look different but are not yet shown to be, the interval covers both.
    """
    nearby_typical = [[each.typical for each in size] for size in nearby_sizes]
    of_typical = interval([each.typical for each in rounds], nearby_typical)
    of_mean = interval([each.mean for each in rounds])
    if not (of_typical and of_mean):
        return None
    if mean_decides(rounds, DEFAULT_LOG_THRESHOLD):
        return of_mean
    if looks_uneven(rounds):
        return Interval(of_typical.value, min(of_typical.low, of_mean.low), max(of_typical.high, of_mean.high))
    return of_typical


def looks_uneven(rounds: Sequence[LogRatio]) -> bool:
    """Tell whether the rounds so far suggest that some calls take far longer than the rest."""
    return bool(rounds) and abs(statistics.median(each.gap for each in rounds)) > DEFAULT_LOG_THRESHOLD


# The sequential statistic


@dataclass(frozen=True)
class DecisionRule:
    """How a gate judges one metric of one case, from the log ratios of candidate over baseline."""

    threshold: float  # percent
    comparisons: int  # how many metrics the whole gate judges, over all its cases

    @property
    def log_threshold(self) -> float:
        return math.log1p(self.threshold / 100)

    def assess(self, rounds: Sequence[LogRatio]) -> Ratio:
        """Judge at least two rounds: by typical calls, or by the mean call where `mean_decides`."""
        means = [each.mean for each in rounds]
        if mean_decides(rounds, self.log_threshold):
            return replace(self._t_test(means), statistic="mean")
        ratio = self._t_test([each.typical for each in rounds])
        if ratio.outcome != "slower" and self._mean_looks_slower(rounds):
            # More rounds may yet show that the mean differs. Until then, the interval reaches as high as the mean's.
            return replace(ratio, outcome="inconclusive", high=max(ratio.high, self._t_test(means).high))
        return ratio

    def looks_slower(self, rounds: Sequence[LogRatio]) -> bool:
        return statistics.fmean(each.typical for each in rounds) > self.log_threshold or self._mean_looks_slower(rounds)

    def _mean_looks_slower(self, rounds: Sequence[LogRatio]) -> bool:
        return statistics.median(each.mean for each in rounds) > self.log_threshold

    def _t_test(self, log_ratios: Sequence[float]) -> Ratio:
        """Apply Student's t, with ALPHA divided among the looks (Bonferroni).

        Any of the comparisons can turn a gate red by mistake, so the lower bound also allows for their number. A
        slowdown is missed only by a mistake in its own comparison, so the upper bound need not.

        "Slower" means estimated above the threshold, and surely above half of it. Asking for "surely above the
        threshold" would leave every slowdown near the threshold undecided.
        """
        count = len(log_ratios)
        estimate = statistics.fmean(log_ratios)
        noise = statistics.stdev(log_ratios)
        alpha_per_look = ALPHA / MAX_LOOKS
        low = estimate - _margin(noise, count, count - 1, alpha_per_look / self.comparisons)
        high = estimate + _margin(noise, count, count - 1, alpha_per_look)
        outcome: SpeedOutcome = "inconclusive"
        if estimate > self.log_threshold and low > self.log_threshold / 2:
            outcome = "slower"
        elif estimate < -self.log_threshold and high < 0:
            outcome = "faster"
        elif high < self.log_threshold:
            outcome = "same"
        return Ratio(outcome, math.exp(estimate), math.exp(low), math.exp(high), count, noise)


class SequentialTest:
    """The gate's test of one case. Each metric gets further rounds until a look decides it, or another is slower."""

    def __init__(self, rule: DecisionRule, metrics: Sequence[str]) -> None:
        self.rule = rule
        self.undecided = list(metrics)
        self.rounds = 0
        self._log_ratios: dict[str, list[LogRatio]] = {metric: [] for metric in metrics}

    @property
    def has_had_a_look(self) -> bool:
        return self.rounds >= LOOKS[0]

    @property
    def suspects(self) -> list[str]:
        """These undecided metrics look slower, so the budget goes to them first. None does before the first look."""
        if not self.has_had_a_look:
            return []
        return [metric for metric in self.undecided if self.rule.looks_slower(self._log_ratios[metric])]

    def needs_long_timing(self, metric: str) -> bool:
        """The first round is long in order to meet rare slow calls, and so is every round after some were met."""
        rounds = self._log_ratios[metric]
        return not rounds or any(abs(each.gap) > self.rule.log_threshold for each in rounds)

    def add(self, log_ratios: dict[str, LogRatio]) -> None:
        """Add one round, with a log ratio for each undecided metric that it timed."""
        self.rounds += 1
        is_slower = False
        for metric, log_ratio in log_ratios.items():
            rounds = self._log_ratios[metric]
            rounds.append(log_ratio)
            if len(rounds) not in LOOKS:
                continue
            outcome = self.rule.assess(rounds).outcome
            if outcome != "inconclusive" or len(rounds) == LOOKS[-1]:
                self.undecided.remove(metric)
            if outcome == "slower":
                is_slower = True
        if is_slower:  # one slower metric decides the case
            self.stop()

    def stop(self) -> None:
        self.undecided = []

    def drop(self, metric: str) -> None:
        """Forget an undecided metric that turned out not to be measurable."""
        if metric in self.undecided:
            self.undecided.remove(metric)
            del self._log_ratios[metric]

    def ratios(self) -> dict[str, Ratio]:
        return {metric: self.rule.assess(rounds) for metric, rounds in self._log_ratios.items()}

    def outcome(self) -> SpeedOutcome:
        """Judge the whole case. A gain in one metric stands unless another is slower, or looks slower."""
        ratios = self.ratios().values()
        outcomes = {ratio.outcome for ratio in ratios}
        if "slower" in outcomes:
            return "slower"
        if any(math.log(ratio.ratio) > self.rule.log_threshold for ratio in ratios):
            return "inconclusive"
        if "faster" in outcomes:
            return "faster"
        return "inconclusive" if "inconclusive" in outcomes else "same"
