"""What the report draws: time over size, the GPU's speed-up, and each case's history."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from spectrobench.report import wording
from spectrobench.report.svg import Dot, Plot
from spectrobench.results import Verdict, speedup
from spectrobench.results.measurements import YARDSTICK
from spectrobench.store.json_report import CaseSummary, Summary
from spectrobench.suite.case import PASSES
from spectrobench.suite.modes import unless_plain

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

TITLES = dict(zip(PASSES, ("forward", "backward", "forward + backward")))
_SHAPE = ("n_fft", "batch", "samples", "seconds", "threads")


class Gallery(NamedTuple):
    title: str
    ids: list[str]  # of the cases that it shows
    plots: list[Plot]


def by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def times(ratio: float) -> str:
    return f"{ratio:.3g}×"


def over_size(cases: Sequence[Verdict]) -> Iterator[Gallery]:
    """An axis that has one value at each n_fft stays on that line, as the hop of sizes that go together does."""
    at_size = by(cases, lambda verdict: (verdict.case.benchmark, _size(verdict)))

    def title(verdict: Verdict) -> str:
        following = (
            n
            for n in verdict.case.together
            if len({c.case.axes.get(n) for c in at_size[verdict.case.benchmark, _size(verdict)]}) == 1
        )
        shown = {*_SHAPE, *following}
        axes = [f"{name}={label}" for name, label in verdict.case.axes.items() if name not in shown]
        shape, threads = (
            f"{verdict.case.batch} × {verdict.case.samples:,} samples",
            wording.plural(verdict.case.threads, "thread"),
        )
        case = verdict.case
        return f"{case.benchmark}: {', '.join([case.transform, *axes, shape, case.dtype, threads])}"

    for text, group in by((verdict for verdict in cases if verdict.speed.timings or verdict.faulty), title).items():
        passes = [name for name in PASSES if any(verdict.speed.timing(name) for verdict in group)] or PASSES[:1]
        yield Gallery(
            text, [verdict.id for verdict in group], [_time(sorted(group, key=_size), name) for name in passes]
        )


def _size(verdict: Verdict) -> int:
    return verdict.case.params.get("n_fft") or 1  # a chain without an FFT still needs a place


def _time(cases: list[Verdict], name: str) -> Plot:
    def dot(verdict: Verdict) -> Dot | None:
        if not (verdict.counts and (timing := verdict.speed.timing(name))):
            return None
        return Dot(
            math.log(_size(verdict)),
            timing.median,
            timing.q25,
            timing.q75,
            f"{verdict.id}: {wording.seconds(timing.median)}",
        )

    lines = by(
        cases,
        lambda verdict: ", ".join([verdict.case.implementation, verdict.case.device, *unless_plain(verdict.case.mode)]),
    )
    failed = by((verdict for verdict in cases if not verdict.counts), _size)
    failures = [(math.log(size), "; ".join(verdict.id for verdict in some)) for size, some in failed.items()]
    ticks = {math.log(_size(verdict)): str(verdict.case.params.get("n_fft") or "") for verdict in cases}
    series = {label: list(map(dot, line)) for label, line in lines.items()}
    return Plot(f"{TITLES[name]}, by n_fft", series, ticks, wording.seconds, failures)


def cpu_against_gpu(cases: Sequence[Verdict]) -> Iterator[Gallery]:
    ids = {case.label: case.id for case in cases}
    for (group, threads), pairs in by(speedup.speedups(cases), lambda pair: (pair.group, pair.cpu_threads)).items():
        plots = [_speedup(some, name) for name, some in by(pairs, lambda pair: pair.name).items()]
        title = f"{group}, against {wording.plural(threads, 'CPU thread')}"
        yield Gallery(title, list({ids[pair.case] for pair in pairs}), plots)


def _speedup(pairs: list[speedup.Speedup], name: str) -> Plot:
    across, each = ("batch", "n_fft") if len({pair.batch for pair in pairs}) > 1 else ("n_fft", "batch")
    series: dict[str, list[Dot | None]] = {}
    ticks = {}
    for pair in sorted(pairs, key=lambda pair: getattr(pair, across)):
        x, label = math.log(getattr(pair, across) or 1), f"{each} {getattr(pair, each)}"
        ticks[x] = str(getattr(pair, across))
        for line, ratio in ((label, pair.speedup), (f"{label}, with copies", pair.with_copies)):
            if ratio:
                series.setdefault(line, []).append(Dot(x, ratio, ratio, ratio, f"{line}: {times(ratio)}"))
    return Plot(f"{TITLES[name]}, by {across}", series, ticks, times, level=1.0)


def commit_label(run: Summary) -> str:
    return "uncommitted" if run.uncommitted else str(run.commit)[:7]


def history(found: Sequence[CaseSummary | None], labels: Sequence[str]) -> list[Plot]:
    """Of one case, by run. Wall time is drawn only for a history in which some timing has no ratio."""
    meaning = next(case.version_hash for case in reversed(found) if case)
    timings = [case.timings or {} if case and case.version_hash == meaning else {} for case in found]
    failures = [
        (x, f"{labels[x]}: {case.status}") for x, case in enumerate(found) if case and case.status in ("fail", "error")
    ]
    relative: dict[str, list[Dot | None]] = {}
    wall: dict[str, list[Dot | None]] = {}
    needs_wall = False
    for name, title in TITLES.items():
        for x, timing in enumerate(each.get(name) for each in timings):
            ratio = seconds = None
            if (
                timing
                and timing.yardstick == YARDSTICK
                and timing.relative
                and timing.relative_low
                and timing.relative_high
            ):
                ends = timing.relative_low, timing.relative_high
                ratio = Dot(
                    x, timing.relative, *ends, f"{labels[x]}: {timing.relative:.2f} ({ends[0]:.2f} to {ends[1]:.2f})"
                )
            if timing:
                seconds = Dot(
                    x, timing.median, timing.q25, timing.q75, f"{labels[x]}: {wording.seconds(timing.median)}"
                )
                needs_wall |= not ratio
            relative.setdefault(title, []).append(ratio)
            wall.setdefault(title, []).append(seconds)
    relative, wall = ({title: dots for title, dots in each.items() if any(dots)} for each in (relative, wall))
    ticks: dict[float, str] = dict(enumerate(labels))
    plots = (
        [Plot("time over the yardstick's, with 95% intervals", relative, ticks, times, failures)] if relative else []
    )
    if needs_wall or (failures and not relative):
        plots.append(Plot("wall time, with the middle half of its samples", wall, ticks, wording.seconds, failures))
    return plots
