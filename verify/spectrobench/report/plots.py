"""What the page's charts show: time over size, the GPU's speed-up, and each case's history."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from spectrobench.report import wording
from spectrobench.report.overview import commit_label
from spectrobench.report.svg import Dot, Plot
from spectrobench.results import CaseInfo, Verdict, speedup
from spectrobench.results.measurements import PASS_TITLES
from spectrobench.results.speedup import Speedup, times_in_words
from spectrobench.store.history import CaseHistory, relative_of
from spectrobench.store.json_report import TimingSummary
from spectrobench.suite.case import PASSES
from spectrobench.suite.modes import unless_plain

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)
Series = dict[str, list[Dot | None]]

# A title does not list these axes: the first runs along the chart, and the title has its own words for the others.
_SIZE_AXES = ("n_fft", "batch", "samples", "seconds", "threads")


class Gallery(NamedTuple):
    """Charts that stand side by side under one title, one for each pass."""

    title: str
    ids: list[str]  # of the cases that they show
    plots: list[Plot]


def _group_by(items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return groups


def _time_ratio(ratio: float) -> str:
    """Label an axis on which higher is slower."""
    return "same" if math.isclose(ratio, 1) else times_in_words(ratio, ".3g")


def _speed_ratio(ratio: float) -> str:
    return _time_ratio(1 / ratio)


# Time over size


def over_size(verdicts: Sequence[Verdict]) -> Iterator[Gallery]:
    """Plot time against n_fft, with a line for each implementation, device and mode."""
    by_size = _group_by((verdict.case for verdict in verdicts), lambda case: (case.benchmark, _size(case)))

    def title_of(verdict: Verdict) -> str:
        return _title(verdict.case, by_size[verdict.case.benchmark, _size(verdict.case)])

    to_be_timed = [verdict for verdict in verdicts if not verdict.case.why_not_timed]
    shown = [verdict for verdict in to_be_timed if verdict.speed.timings or verdict.faulty]
    for title, group in _group_by(shown, title_of).items():
        timed_passes = [pass_name for pass_name in PASSES if any(verdict.speed.timing(pass_name) for verdict in group)]
        in_order = sorted(group, key=lambda verdict: _size(verdict.case))
        plots = [_time_plot(in_order, pass_name) for pass_name in timed_passes or PASSES[:1]]
        yield Gallery(title, [verdict.id for verdict in group], plots)


def _size(case: CaseInfo) -> int:
    return case.params.get("n_fft") or 1  # a chain without an FFT still needs a place on the axis


def _title(case: CaseInfo, of_same_size: list[CaseInfo]) -> str:
    """Name what all the cases in one chart have in common.

    An axis that changes together with n_fft, as a hop may, is left out. It would put each size in a chart of its own.
    """
    following = [name for name in case.together if len({other.axes.get(name) for other in of_same_size}) == 1]
    axes = [f"{name}={label}" for name, label in case.axes.items() if name not in (*_SIZE_AXES, *following)]
    shape = f"{case.batch} × {case.samples:,} samples"
    parts = [case.transform, *axes, shape, case.dtype, wording.plural(case.threads, "thread")]
    return f"{case.benchmark}: {', '.join(parts)}"


def _time_plot(verdicts: list[Verdict], pass_name: str) -> Plot:
    series: Series = {}
    ticks = {}
    failed_ids: dict[float, list[str]] = {}
    by_point = {(verdict.case.point, verdict.case.implementation): verdict for verdict in verdicts}
    timed_apart = False
    for verdict in verdicts:
        case = verdict.case
        dots = series.setdefault(", ".join([case.implementation, case.device, *unless_plain(case.mode)]), [])
        if case.is_stream and pass_name != PASSES[0]:
            continue  # its series stays, empty, so that the others keep their colours from chart to chart
        x = math.log(_size(case))
        ticks[x] = str(case.params.get("n_fft") or "")
        timing = verdict.speed.timing(pass_name)
        dot = None
        if not verdict.counts:
            failed_ids.setdefault(x, []).append(verdict.id)
        elif timing:
            dot = _time_dot(x, verdict, by_point.get((case.point, verdict.speed.against or "")), pass_name)
            timed_apart |= not (timing.speedup if verdict.speed.against else timing.relative)
        dots.append(dot)
    failures = [(x, "; ".join(ids)) for x, ids in failed_ids.items()]
    caution = ". Some were timed apart, so a gap may be the machine's load" if timed_apart else ""
    return Plot(f"{PASS_TITLES[pass_name]}, by n_fft{caution}", series, ticks, wording.seconds, failures)


def _time_dot(x: float, verdict: Verdict, against: Verdict | None, pass_name: str) -> Dot:
    """Place a case by its speed-up over the one that it was interleaved with, so that the gap shows that very ratio."""
    ratio = verdict.speed.ratio(pass_name, "speedup")
    other = _typical_seconds(against, pass_name) if against else None
    if ratio and other:
        label = f"{verdict.id}: {wording.speedup(ratio)}, against {verdict.speed.against}"
        return Dot(x, other / ratio.value, other / ratio.high, other / ratio.low, label)
    seconds = _typical_seconds(verdict, pass_name)
    assert seconds
    return Dot(x, seconds, seconds, seconds, f"{verdict.id}: {wording.seconds(seconds)}")


def _typical_seconds(verdict: Verdict, pass_name: str) -> float | None:
    timing = verdict.speed.timing(pass_name)
    return (timing.interleaved or timing.median) if timing else None


# The CPU against the GPU


def cpu_against_gpu(verdicts: Sequence[Verdict]) -> Iterator[Gallery]:
    id_by_label = {verdict.label: verdict.id for verdict in verdicts}
    sweeps = _group_by(speedup.speedups(verdicts), lambda each: (each.group, each.cpu_threads))
    for (group, threads), sweep in sweeps.items():
        by_pass = _group_by(sweep, lambda each: each.name)
        plots = [_speedup_plot(speedups, pass_name) for pass_name, speedups in by_pass.items()]
        ids = list(dict.fromkeys(id_by_label[each.case] for each in sweep))
        yield Gallery(f"{group}, against {wording.plural(threads, 'CPU thread')}", ids, plots)


def _speedup_plot(speedups: list[Speedup], pass_name: str) -> Plot:
    """Plot the speed-up against the batch size, or against n_fft if there is only one batch size."""
    by_batch = len({each.batch for each in speedups}) > 1

    def position(each: Speedup) -> int:
        return each.batch if by_batch else each.n_fft

    series: Series = {}
    ticks = {}
    for each in sorted(speedups, key=position):
        x = math.log(position(each) or 1)
        ticks[x] = str(position(each))
        label = f"n_fft {each.n_fft}" if by_batch else f"batch {each.batch}"
        for line, ratio in {label: each.speedup, f"{label}, with copies": each.with_copies}.items():
            if ratio:
                series.setdefault(line, []).append(Dot(x, ratio, ratio, ratio, f"{line}: {times_in_words(1 / ratio)}"))
    title = f"The GPU's {PASS_TITLES[pass_name]} against the CPU's, by {'batch' if by_batch else 'n_fft'}"
    return Plot(title, series, ticks, _speed_ratio, level=1.0)


# History


def history(case: CaseHistory) -> list[Plot]:
    """Plot one case over the runs, against a plain STFT. Wall time is added if some timing has no such ratio."""
    labels = list(map(commit_label, case.runs))
    relative: Series = {}
    wall: Series = {}
    lacks_a_ratio = False
    for pass_name, title in PASS_TITLES.items():
        timings = case.timings(pass_name)
        relative_dots = [_relative_dot(x, timing, labels[x]) for x, timing in enumerate(timings)]
        if any(relative_dots):
            relative[title] = relative_dots
        if any(timings):
            wall[title] = [_wall_dot(x, timing, labels[x]) for x, timing in enumerate(timings)]
        lacks_a_ratio |= any(timing and not dot for timing, dot in zip(timings, relative_dots))
    failures = [(x, f"{labels[x]}: {each.status}") for x, each in enumerate(case.cases) if each and each.wrong]
    ticks: dict[float, str] = dict(enumerate(labels))
    events = [first for first, *_ in case.failures] + ([case.slowdown.first] if case.slowdown else [])
    plots = []
    if relative:
        title = "Against a plain torch STFT, with 95% confidence intervals"
        plots.append(Plot(title, relative, ticks, _time_ratio, failures, key_ticks=events))
    if lacks_a_ratio or (failures and not relative):
        title = "Wall time, which shows the machine's load too. Bars span the middle half of the calls"
        plots.append(Plot(title, wall, ticks, wording.seconds, failures, key_ticks=events))
    return plots


def _relative_dot(x: int, timing: TimingSummary | None, label: str) -> Dot | None:
    ratio = relative_of(timing)
    return ratio and Dot(x, *ratio, f"{label}: {wording.relative(ratio)}")


def _wall_dot(x: int, timing: TimingSummary | None, label: str) -> Dot | None:
    if not timing:
        return None
    return Dot(x, timing.median, timing.q25, timing.q75, f"{label}: {wording.seconds(timing.median)}")
