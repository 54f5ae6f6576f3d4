"""All implementations of one benchmark, in the order of their speed."""

from collections.abc import Sequence
from dataclasses import dataclass

from spectrobench.results.measurements import OVER_ITSELF
from spectrobench.results.speedup import SpeedupSummary, setting_of, speedup_summaries
from spectrobench.results.verdict import Verdict
from spectrobench.suite.case import PASSES

RANKED_PASS = PASSES[0]  # every implementation that is timed has this one
MIN_RANKED = 3  # implementations. The summary of two already says which is faster


@dataclass(frozen=True)
class RankedImplementation:
    name: str
    rank: int | None  # None unless it has a ratio at every size at which any other has one
    verdicts: list[Verdict]  # one for each size
    summary: SpeedupSummary | None  # None if it is never timed, or if it is the one that the others are compared with


@dataclass(frozen=True)
class Ranking:
    title: str  # the benchmark, device, dtype and mode
    against: RankedImplementation
    implementations: list[RankedImplementation]  # the fastest first, with `against` among them


def rankings(verdicts: Sequence[Verdict]) -> list[Ranking]:
    """Rank the implementations of each benchmark that has enough of them, on each device and in each dtype and mode."""
    summaries: dict[tuple[str, str], dict[str, SpeedupSummary]] = {}
    for summary in speedup_summaries(verdicts):
        summaries.setdefault((summary.title, summary.against), {})[summary.implementation] = summary
    by_setting: dict[str, dict[str, list[Verdict]]] = {}
    for verdict in verdicts:
        by_setting.setdefault(setting_of(verdict.case), {}).setdefault(verdict.case.implementation, []).append(verdict)
    return [
        _ranking(title, against, by_setting[title], by_name)
        for (title, against), by_name in summaries.items()
        if len(by_setting[title]) >= MIN_RANKED and any(summary.passes for summary in by_name.values())
    ]


def _ranking(
    title: str, against: str, verdicts: dict[str, list[Verdict]], summaries: dict[str, SpeedupSummary]
) -> Ranking:
    """An implementation ranks behind only those whose interval lies wholly above its own, so two may share a rank."""
    sizes = {name: _compared_sizes(summary) for name, summary in summaries.items()}
    all_sizes = set().union(*sizes.values())
    means = {against: OVER_ITSELF}
    for name, summary in summaries.items():
        mean = summary.mean(RANKED_PASS)
        if mean and sizes[name] == all_sizes:
            means[name] = mean
    ranks = {name: 1 + sum(other.low > mean.high for other in means.values()) for name, mean in means.items()}
    fastest_first = sorted(means, key=lambda name: (ranks[name], -means[name].value))
    ranked = {
        name: RankedImplementation(name, ranks.get(name), verdicts[name], summaries.get(name))
        for name in (*fastest_first, *verdicts)
    }
    return Ranking(title, ranked[against], list(ranked.values()))


def _compared_sizes(summary: SpeedupSummary) -> set[tuple[str | None, ...]]:
    return {ours.case.point for ours, _ in summary.pairs if ours.speed.ratio(RANKED_PASS, "speedup")}
