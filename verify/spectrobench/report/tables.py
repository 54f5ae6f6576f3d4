"""The tables that the terminal and Markdown share."""

from dataclasses import dataclass, replace

from spectrobench.report import wording
from spectrobench.results import Comparison, Report, Verdict, speedup
from spectrobench.results.measurements import ON_DEVICE
from spectrobench.results.speedup import SpeedupSummary
from spectrobench.suite.case import PASSES, join_axes

TITLES = dict(zip(PASSES, ("forward", "backward", "both")))


@dataclass(frozen=True)
class Table:
    columns: dict[str, list[str]]  # by title, with a cell for each case
    text_columns: int  # the first ones; the rest hold figures

    @property
    def rows(self) -> list[list[str]]:
        return [list(row) for row in zip(*self.columns.values())]


def cases(report: Report) -> Table:
    """An absent device has a note in place of its rows."""
    absent = wording.absent_devices(report)
    report = replace(report, cases=tuple(verdict for verdict in report.cases if verdict.case.device not in absent))
    columns = {"case": [verdict.label for verdict in report.cases]}
    columns["verdict"] = [verdict.status for verdict in report.cases]
    if report.baseline:
        return Table(columns | _comparisons(report), 3)
    checks = {"value": "value", "gradient": "gradient", "spread": "determinism"}
    timed = any(verdict.speed.timings for verdict in report.cases)
    for title, name in (checks if timed else checks | {"catches": "sensitivity"}).items():
        columns[title] = [wording.check_error(verdict, name) for verdict in report.cases]
    return Table(columns | _timings(report) if timed else columns, 2)


def _comparisons(report: Report) -> dict[str, list[str]]:
    """Ratios are candidate over baseline, with their confidence intervals."""
    found = [case.comparison or Comparison("-") for case in report.cases]
    titles = dict(TITLES)
    if any(name.endswith(ON_DEVICE) for comparison in found for name in comparison.passes):
        titles |= {name + ON_DEVICE: f"{title}, on device" for name, title in TITLES.items()}
    columns = {"outcome": [comparison.outcome for comparison in found]}
    for name, title in titles.items():
        columns[title] = [wording.ratio(comparison.passes.get(name)) for comparison in found]
    columns["noise"] = [_noise(case, comparison) for case, comparison in zip(report.cases, found)]
    for name, title in (("value", "value moved"), ("gradient", "grad moved")):
        columns[title] = [f"{each.moved[name]:.1e}" if name in each.moved else "-" for each in found]
    return columns


def _noise(verdict: Verdict, comparison: Comparison) -> str:
    if not comparison.passes:
        return "-"
    return f"{'!' if verdict.speed.disturbed else ''}{max(ratio.noise for ratio in comparison.passes.values()):.1%}"


def _timings(report: Report) -> dict[str, list[str]]:
    columns = {title: [_time(verdict, name) for verdict in report.cases] for name, title in TITLES.items()}
    if any(verdict.speed.ratio(name, "relative") for verdict in report.cases for name in PASSES):
        columns["relative"] = [
            " / ".join(_relative(verdict, name) for name in PASSES) if verdict.speed.timings else "-"
            for verdict in report.cases
        ]
    on_device = [[verdict.speed.measure(name, "device_time") for name in PASSES] for verdict in report.cases]
    if any(map(any, on_device)):
        columns["on device"] = [" / ".join(map(wording.seconds, times)) if any(times) else "-" for times in on_device]
    if pairs := speedup.speedups(report.cases):
        columns["GPU speed-up"] = [_speedups([p for p in pairs if p.case == verdict.label]) for verdict in report.cases]
    return columns


def _time(verdict: Verdict, name: str) -> str:
    return (
        wording.sign(verdict, timing) + wording.seconds(timing.median)
        if (timing := verdict.speed.timing(name))
        else "-"
    )


def _relative(verdict: Verdict, name: str) -> str:
    found = verdict.speed.ratio(name, "relative")
    return f"{found.value:.2f} ±{found.margin:.0%}" if found else "-"


def speedups(found: SpeedupSummary) -> Table:
    """A row for each size, and their geometric mean."""
    columns = {"size": [join_axes(ours.case.axes) or "-" for ours, _ in found.pairs]}
    for name in found.passes or PASSES[:1]:
        speedups, mean = found.speedups(name), found.mean(name)
        columns[TITLES[name]] = [
            wording.speedup(each) if each else _no_ratio(*pair) for each, pair in zip(speedups, found.pairs)
        ]
        columns[TITLES[name]] += [wording.speedup(mean) if mean else "-"]
    columns["size"].append("geometric mean" + ("" if found.compared == len(found.pairs) else f" of {found.compared}"))
    name = (found.passes or PASSES)[-1]
    peaks = (
        [wording.size(verdict.speed.measure(name, "peak_memory") if verdict else None) for verdict in pair]
        for pair in found.pairs
    )
    return Table(columns | {"peak memory": [*map(" against ".join, peaks), ""]}, len(columns))


def _no_ratio(ours: Verdict, theirs: Verdict | None) -> str:
    if not ours.counts:
        return f"no ratio: {ours.status}"
    return "-" if theirs and theirs.counts else "no ratio: the other has no timing"


def _speedups(pairs: list[speedup.Speedup]) -> str:
    parts = []
    for threads in sorted({pair.cpu_threads for pair in pairs}):
        ratios = " / ".join(f"{pair.speedup:.1f}x" for pair in pairs if pair.cpu_threads == threads)
        parts.append(f"{ratios} ({wording.plural(threads, 'CPU thread')})")
    return "; ".join(parts) or "-"
