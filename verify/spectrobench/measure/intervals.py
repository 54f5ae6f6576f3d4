"""From the log ratios of independent processes to an interval, and to a gate's outcome."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from scipy.special import stdtrit

from spectrobench.results import Interval, Ratio

# For a whole gate, the chance that any lower bound lies above its true ratio. For one comparison, the chance
# that its upper bound lies below.
ALPHA = 0.025
# A comparison is judged only at these numbers of pairs, and once more if the budget ends between two.
LOOKS = (4, 6, 9, 13, 19, 28, 40)
# Sampling stops once an interval is narrow, which favours processes that agree by chance. So no fewer are believed.
LEAST_SPREAD = 0.01
BORROWED = 5  # degrees of freedom
# The chance that noise alone makes a pass's mean seem to lie above its median, and the same for below.
MEAN_ALPHA = 0.001
# A mean that lies this far above the median in every pair differs from it, however much those pairs disagree.
LARGE_GAP = math.log(1.5)


class PairRatio(NamedTuple):
    """The log of candidate over baseline in one process pair, for the median call and for the mean call."""

    median: float
    mean: float


def interval(log_ratios: Sequence[float], alike: Sequence[Sequence[float]] = ()) -> Interval | None:
    """Student's t at 95%, with one value for each process. It needs two.

    A few processes say little about their spread. So those of ratios that are `alike` count too, as BORROWED more.
    """
    if (count := len(log_ratios)) < 2:
        return None
    others = [each for each in alike if len(each) > 1]
    borrowed = min(BORROWED, sum(len(each) - 1 for each in others))
    squares = (count - 1) * statistics.variance(log_ratios)
    squares += borrowed * statistics.fmean(map(statistics.variance, others)) if others else 0
    mean, freedom = statistics.fmean(log_ratios), count - 1 + borrowed
    spread = max(math.sqrt(squares / freedom), LEAST_SPREAD)
    margin = min(float(stdtrit(freedom, 1 - ALPHA)) * spread / math.sqrt(count), 10.0)
    return Interval(math.exp(mean), math.exp(mean - margin), math.exp(mean + margin))


@dataclass(frozen=True)
class Rule:
    threshold: float  # percent
    comparisons: int

    @property
    def limit(self) -> float:
        return math.log1p(self.threshold / 100)

    def assess(self, log_ratios: Sequence[float]) -> Ratio:
        """Student's t, with ALPHA shared out by Bonferroni. Needs two pairs.

        Any of the comparisons can turn a gate red by mistake, so the lower bound allows for their number. A
        slowdown is missed only by a mistake in its own comparison, so the upper bound need not.

        Slower means: estimated above the threshold, and surely above half of it. Asking for "surely above
        the threshold" would leave every slowdown near it undecided, and so green.
        """
        pairs, mean, noise = len(log_ratios), statistics.fmean(log_ratios), statistics.stdev(log_ratios)

        def margin(comparisons: int) -> float:
            quantile = float(stdtrit(pairs - 1, 1 - ALPHA / (comparisons * (len(LOOKS) + 1))))
            return min(quantile * noise / math.sqrt(pairs), 10.0)

        low, high = mean - margin(self.comparisons), mean + margin(1)
        outcome: Literal["faster", "same", "slower", "inconclusive"] = "inconclusive"
        if mean > self.limit and low > self.limit / 2:
            outcome = "slower"
        elif mean < -self.limit and high < 0:
            outcome = "faster"
        elif high < self.limit:
            outcome = "same"
        return Ratio(outcome, math.exp(mean), math.exp(low), math.exp(high), pairs, noise)

    def assess_pass(self, pairs: Sequence[PairRatio]) -> Ratio:
        """A user pays the mean. The median repeats far better, so it stands in unless the two are shown to differ."""
        if self._mean_differs(pairs):
            return replace(self.assess([pair.mean for pair in pairs]), statistic="mean")
        found = self.assess([pair.median for pair in pairs])
        if found.outcome != "slower" and statistics.median(pair.mean for pair in pairs) > self.limit:
            return replace(found, outcome="inconclusive")  # more pairs may yet show that they differ
        return found

    def _mean_differs(self, pairs: Sequence[PairRatio]) -> bool:
        """Slow calls of the code itself recur in every process, while those of a busy machine come by chance."""
        gaps = [pair.mean - pair.median for pair in pairs]
        margin = float(stdtrit(len(gaps) - 1, 1 - MEAN_ALPHA)) * statistics.stdev(gaps) / math.sqrt(len(gaps))
        return min(gaps) > LARGE_GAP or abs(statistics.fmean(gaps)) > max(margin, self.limit / 2)


class Sequential:
    """The passes of one case. Each gets further pairs until a look decides it, or another is slower."""

    def __init__(self, rule: Rule, names: Sequence[str]) -> None:
        self.rule, self.open, self.pairs, self._slower = rule, list(names), 0, False
        self.log_ratios: dict[str, list[PairRatio]] = {name: [] for name in names}

    @property
    def has_had_a_look(self) -> bool:
        return self.pairs >= LOOKS[0]

    @property
    def suspects(self) -> list[str]:
        """Undecided passes that look slower since the first look. The budget goes to these first."""
        seen = self.open if self.has_had_a_look else []
        return [name for name in seen if self._looks_slower(self.log_ratios[name])]

    def _looks_slower(self, pairs: Sequence[PairRatio]) -> bool:
        by_median, by_mean = statistics.fmean(p.median for p in pairs), statistics.median(p.mean for p in pairs)
        return max(by_median, by_mean) > self.rule.limit

    @property
    def uneven(self) -> list[str]:
        """The passes that need many calls: all at first, and then those in which some calls were far slower."""
        return [
            name
            for name, pairs in self.log_ratios.items()
            if not pairs or any(abs(pair.mean - pair.median) > self.rule.limit for pair in pairs)
        ]

    def add(self, pair: dict[str, PairRatio]) -> None:
        self.pairs += 1
        for name, log_ratio in pair.items():
            values = self.log_ratios[name]
            values.append(log_ratio)
            outcome = self.rule.assess_pass(values).outcome if len(values) in LOOKS else "inconclusive"
            if outcome != "inconclusive" or len(values) == LOOKS[-1]:
                self.open.remove(name)
                self._slower |= outcome == "slower"
        if self._slower:  # the case is decided
            self.open = []

    def drop(self, name: str) -> None:
        if name in self.open:
            self.open.remove(name)
            del self.log_ratios[name]

    def ratios(self) -> dict[str, Ratio]:
        return {name: self.rule.assess_pass(values) for name, values in self.log_ratios.items()}

    def outcome(self) -> str:
        """A gain in one pass stands, unless another is slower or looks so."""
        ratios = self.ratios().values()
        found = {ratio.outcome for ratio in ratios}
        if "slower" not in found and any(math.log(ratio.ratio) > self.rule.limit for ratio in ratios):
            return "inconclusive"
        return next(outcome for outcome in ("slower", "faster", "inconclusive", "same") if outcome in found)
