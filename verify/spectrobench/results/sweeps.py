"""The fastest of the implementations that one `sweep` made, for each size and pass."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from spectrobench.results.measurements import OVER_ITSELF, Interval
from spectrobench.results.speedup import setting_of
from spectrobench.results.verdict import Verdict
from spectrobench.suite.case import PASSES, join_axes


@dataclass(frozen=True)
class Fastest:
    """The fields are keys of the JSON report. A setting is written as in a case's id, such as "tile=8,warps=4"."""

    group: str  # the benchmark, device, dtype and mode
    sweep: str  # the name of the implementation that has the `sweep`
    size: str
    name: str  # of the pass
    fastest: str
    tied: tuple[str, ...]  # the settings whose intervals overlap that of the fastest, the faster ones first
    seconds: float  # the median time of the fastest
    right: int  # this many settings passed, and were timed
    settings: int


def fastest_settings(verdicts: Sequence[Verdict]) -> list[Fastest]:
    by_point: dict[tuple[str | None, ...], list[Verdict]] = {}
    for verdict in verdicts:
        if verdict.case.sweep and verdict.status != "skipped":
            by_point.setdefault((*verdict.case.point, verdict.case.sweep), []).append(verdict)
    return [fastest for members in by_point.values() for fastest in _of_each_pass(members)]


def _of_each_pass(members: list[Verdict]) -> Iterator[Fastest]:
    case = members[0].case
    for pass_name in PASSES:
        timed = {each.case.setting: each for each in members if each.is_timed and each.speed.timing(pass_name)}
        speeds = _speeds(timed, pass_name)
        if not speeds:
            continue
        best, *others = sorted(speeds, key=lambda setting: -speeds[setting].value)
        timing = timed[best].speed.timing(pass_name)
        assert timing
        yield Fastest(
            group=setting_of(case),
            sweep=case.sweep,
            size=join_axes(case.axes),
            name=pass_name,
            fastest=best,
            tied=tuple(setting for setting in others if speeds[setting].high >= speeds[best].low),
            seconds=timing.median,
            right=len(speeds),
            settings=len(members),
        )


def _speeds(timed: dict[str, Verdict], pass_name: str) -> dict[str, Interval]:
    """Return speeds on one scale: over the implementation that all were paired with, or else over the yardstick."""
    paired = {
        setting: verdict.speed.ratio(pass_name, "speedup") if verdict.speed.against else OVER_ITSELF
        for setting, verdict in timed.items()
    }
    if all(paired.values()) and any(interval is not OVER_ITSELF for interval in paired.values()):
        return {setting: interval for setting, interval in paired.items() if interval}
    relative = {setting: verdict.speed.ratio(pass_name, "relative") for setting, verdict in timed.items()}
    return {
        setting: Interval(1 / each.value, 1 / each.high, 1 / each.low) for setting, each in relative.items() if each
    }
