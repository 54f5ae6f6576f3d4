"""The decision rule: from the log ratios of independent process pairs to an outcome."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from scipy.special import stdtrit

from spectrobench.verdict import Ratio

# The chance that any interval of a whole gate, at any look, misses its true ratio.
ALPHA = 0.05
# A comparison is judged only at these numbers of pairs, and once more if the budget ends between two.
LOOKS = (4, 6, 9, 13, 19, 28, 40)


@dataclass(frozen=True)
class Rule:
    threshold: float  # percent
    comparisons: int

    def assess(self, log_ratios: Sequence[float]) -> Ratio:
        """Student's t with a Bonferroni share of ALPHA. Needs two pairs.

        Slower means: estimated above the threshold, and surely above half of it. Asking for "surely above
        the threshold" would leave every slowdown near it undecided, and so green.
        """
        pairs, mean, noise = len(log_ratios), statistics.fmean(log_ratios), statistics.stdev(log_ratios)
        alpha = ALPHA / (self.comparisons * (len(LOOKS) + 1))
        reach = min(float(stdtrit(pairs - 1, 1 - alpha / 2)) * noise / math.sqrt(pairs), 10.0)
        low, high, limit = mean - reach, mean + reach, math.log1p(self.threshold / 100)
        outcome: Literal["faster", "same", "slower", "inconclusive"] = "inconclusive"
        if mean > limit and low > limit / 2:
            outcome = "slower"
        elif mean < -limit and high < 0:
            outcome = "faster"
        elif mean >= -limit and high < limit:
            outcome = "same"
        return Ratio(outcome, math.exp(mean), math.exp(low), math.exp(high), pairs, noise)


class Sequential:
    """The passes of one case. Each gets further pairs until a look decides it, or another is slower."""

    def __init__(self, rule: Rule, names: Sequence[str]) -> None:
        self.rule, self.open = rule, list(names)
        self.log_ratios: dict[str, list[float]] = {name: [] for name in names}

    def add(self, pair: dict[str, float]) -> None:
        for name, log_ratio in pair.items():
            self.log_ratios[name].append(log_ratio)
        pairs = len(self.log_ratios[self.open[0]])
        if pairs in LOOKS:
            outcomes = {name: self.rule.assess(self.log_ratios[name]).outcome for name in self.open}
            finished = "slower" in outcomes.values() or pairs == LOOKS[-1]
            self.open = [] if finished else [name for name in self.open if outcomes[name] == "inconclusive"]

    def ratios(self) -> dict[str, Ratio]:
        return {name: self.rule.assess(values) for name, values in self.log_ratios.items()}

    def outcome(self) -> str:
        found = {ratio.outcome for ratio in self.ratios().values()}
        return next(outcome for outcome in ("slower", "inconclusive", "faster", "same") if outcome in found)
