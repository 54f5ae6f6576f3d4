"""The tables that both the terminal and Markdown show."""

from collections.abc import Sequence
from dataclasses import dataclass

from spectrobench.report import streams, wording
from spectrobench.results import Comparison, Report, Verdict, speedup
from spectrobench.results.measurements import METRIC_TITLES, PASS_TITLES
from spectrobench.results.ranking import RankedImplementation, Ranking, rankings
from spectrobench.results.speedup import Speedup, SpeedupSummary, speedup_summaries, times_in_words
from spectrobench.results.sweeps import Fastest, fastest_settings
from spectrobench.suite.case import PASSES, join_axes

Columns = dict[str, list[str]]  # by title, with an entry for each row

# The checks whose errors the table of cases shows, by the title of their column. Only here does a report name a check.
CHECK_COLUMNS = {"value error": "value", "gradient error": "gradient"}
CHECK_COLUMNS_WITHOUT_TIMINGS = CHECK_COLUMNS | {
    "change between runs": "determinism",
    "error caught from": "sensitivity",
}
MOVED_COLUMNS = {"value change": "value", "gradient change": "gradient"}  # the quantities of `Comparison.moved`
BACKWARD_COLUMNS = (
    "gradient error",
    "gradient change",
    *(each for each in METRIC_TITLES.values() if "backward" in each),
)
RELATIVE = "against a plain STFT"
LAST_PASS = "forward + backward, or else forward"
# What a column means, where its title cannot say it all.
LEGEND = {
    "value error": "errors: the distance from the right answer, relative to the size of that answer",
    "change between runs": "change between runs: how far repeated calls differ, relative to the largest value",
    "error caught from": "error caught from: the checks would have caught any relative error of this size or more",
    RELATIVE: f"{RELATIVE}: {LAST_PASS}, against a torch.stft timed beside it, with the 95% confidence interval",
    "on device": "on device: how long each pass keeps the GPU busy",
    "GPU against CPU": f"GPU against CPU: {LAST_PASS}, without copies to and from the GPU",
    "noise": "noise: how much the ratios to the baseline varied between rounds. Each has its interval in brackets",
    "value change": "value change, gradient change: the distance from the baseline's result, relative to its size",
}


@dataclass(frozen=True)
class Table:
    columns: Columns
    text_columns: int  # this many of the first columns hold text, and the rest figures

    @property
    def titles(self) -> list[str]:
        return list(self.columns)

    @property
    def rows(self) -> list[list[str]]:
        return [list(row) for row in zip(*self.columns.values())]

    @property
    def legend(self) -> list[str]:
        return [LEGEND[title] for title in self.columns if title in LEGEND]


def cases(report: Report, verdicts: Sequence[Verdict]) -> Table:
    """Return a row for each of these verdicts of a report, in the order given."""
    columns: Columns = {"case": [verdict.label for verdict in verdicts]}
    columns["verdict"] = [verdict.status for verdict in verdicts]
    if report.baseline:
        columns |= _comparison_columns(verdicts)
    elif wording.is_a_comparison(report):
        columns |= _time_columns(verdicts)
    elif any(verdict.speed.timings for verdict in verdicts):
        columns |= _check_columns(verdicts, CHECK_COLUMNS) | _time_columns(verdicts) | _ratio_columns(verdicts)
    else:
        columns |= _check_columns(verdicts, CHECK_COLUMNS_WITHOUT_TIMINGS)
    if all(verdict.case.is_stream for verdict in verdicts):
        columns = {title: entries for title, entries in columns.items() if title not in BACKWARD_COLUMNS}
    return Table(columns, text_columns=3 if report.baseline else 2)


def of_streams(verdicts: Sequence[Verdict]) -> Table:
    """Return a row for each stream that was measured."""
    measured = streams.measured(verdicts)
    rows = [streams.figures(verdict) for verdict in measured]
    columns: Columns = {"stream": [verdict.label for verdict in measured]}
    for title in streams.TITLES:
        if any(title in row for row in rows):
            columns[title] = [row[title].text if title in row else "-" for row in rows]
    return Table(columns, text_columns=1)


def _check_columns(verdicts: Sequence[Verdict], names: dict[str, str]) -> Columns:
    return {title: [_error(verdict, name) for verdict in verdicts] for title, name in names.items()}


def _error(verdict: Verdict, check_name: str) -> str:
    check = verdict.check(check_name)
    if not check:
        return "-"
    if check.passed is None:
        return check.status
    if check.error is None:
        return "FAIL"
    return _small(check.error)


def _small(value: float) -> str:
    return f"{value:.1e}" if value else "0"


def _comparison_columns(verdicts: Sequence[Verdict]) -> Columns:
    comparisons = [verdict.comparison or Comparison("not compared") for verdict in verdicts]
    has_device_times = any(comparison.passes.keys() - PASS_TITLES.keys() for comparison in comparisons)
    titles = METRIC_TITLES if has_device_times else PASS_TITLES
    columns: Columns = {"outcome": [each.comparison.outcome if each.comparison else "-" for each in verdicts]}
    for pass_name, title in titles.items():
        columns[title] = [wording.ratio(comparison.passes.get(pass_name)) for comparison in comparisons]
    if any(comparison.delay for comparison in comparisons):
        columns["delay"] = [wording.delays(comparison.delay) for comparison in comparisons]
    columns["noise"] = [_noise(verdict) for verdict in verdicts]
    for title, quantity in MOVED_COLUMNS.items():
        columns[title] = [_small(each.moved[quantity]) if quantity in each.moved else "-" for each in comparisons]
    return columns


def _noise(verdict: Verdict) -> str:
    if not (verdict.comparison and verdict.comparison.passes):
        return "-"
    mark = "!" if verdict.speed.disturbed else ""
    return f"{mark}{max(ratio.noise for ratio in verdict.comparison.passes.values()):.1%}"


def _time_columns(verdicts: Sequence[Verdict]) -> Columns:
    columns = {title: [_time(verdict, pass_name) for verdict in verdicts] for pass_name, title in PASS_TITLES.items()}
    device_times = [[each.speed.measure(name, "device_time") for name in _passes_of(each)] for each in verdicts]
    if any(map(any, device_times)):
        columns["on device"] = [" / ".join(map(wording.seconds, row)) if any(row) else "-" for row in device_times]
    return columns


def _ratio_columns(verdicts: Sequence[Verdict]) -> Columns:
    gpu_speedups = speedup.speedups(verdicts)
    columns = {
        RELATIVE: [_relative_time(verdict) for verdict in verdicts],
        "GPU against CPU": [_gpu_speedups(verdict, gpu_speedups) for verdict in verdicts],
    }
    return {title: entries for title, entries in columns.items() if set(entries) != {"-"}}


def _passes_of(verdict: Verdict) -> Sequence[str]:
    return PASSES[:1] if verdict.case.is_stream else PASSES


def _time(verdict: Verdict, pass_name: str) -> str:
    if verdict.case.why_not_timed and pass_name == PASSES[0]:
        return wording.NOT_TIMED
    timing = verdict.speed.timing(pass_name)
    return wording.sign(verdict, timing) + wording.seconds(timing.median) if timing else "-"


def _relative_time(verdict: Verdict) -> str:
    intervals = list(filter(None, (verdict.speed.ratio(pass_name, "relative") for pass_name in PASSES)))
    return wording.relative(intervals[-1]) if intervals else "-"


def _gpu_speedups(verdict: Verdict, gpu_speedups: list[Speedup]) -> str:
    of_last_pass = {each.cpu_threads: each.speedup for each in gpu_speedups if each.case == verdict.label}
    parts = [
        f"{times_in_words(1 / ratio)} ({wording.plural(threads, 'CPU thread')})"
        for threads, ratio in sorted(of_last_pass.items())
    ]
    return "; ".join(parts) or "-"


def speedups(summary: SpeedupSummary) -> Table:
    """Return a row for each size and, if several have a ratio, a last one for their geometric mean."""
    columns = {"size": [join_axes(ours.case.axes) or "-" for ours, _ in summary.pairs]}
    pass_names = summary.passes or PASSES[:1]
    for pass_name in pass_names:
        columns[PASS_TITLES[pass_name]] = [_speedup_or_why_not(*pair, pass_name) for pair in summary.pairs]
    text_columns = len(columns)
    last_pass = (summary.passes or PASSES)[-1]
    columns["peak memory"] = [
        " against ".join(_peak_memory(each, last_pass) for each in pair) for pair in summary.pairs
    ]
    if summary.compared > 1:
        is_complete = summary.compared == len(summary.pairs)
        title = "geometric mean" if is_complete else f"geometric mean of {summary.compared} sizes"
        means = [wording.speedup(mean) for mean in map(summary.mean, pass_names) if mean]
        for entries, last in zip(columns.values(), [title, *means, ""]):
            entries.append(last)
    return Table(columns, text_columns)


def _speedup_or_why_not(ours: Verdict, theirs: Verdict | None, pass_name: str) -> str:
    interval = ours.speed.ratio(pass_name, "speedup")
    if interval:
        return wording.speedup(interval)
    if not ours.counts:
        return f"no ratio: {ours.status}"
    return "-" if theirs and theirs.counts else "no ratio: the other has no timing"


def sweeps(verdicts: Sequence[Verdict]) -> dict[str, Table]:
    """Return a table for each sweep, by its title, with the fastest setting for each size and pass."""
    by_title: dict[str, list[Fastest]] = {}
    for each in fastest_settings(verdicts):
        by_title.setdefault(f"{each.group}: the fastest right setting of {each.sweep}", []).append(each)
    return {title: _fastest(rows) for title, rows in by_title.items()}


def _fastest(rows: list[Fastest]) -> Table:
    columns = {
        "size": [each.size or "-" for each in rows],
        "pass": [PASS_TITLES[each.name] for each in rows],
        "fastest": [each.fastest for each in rows],
        "no difference shown from": ["; ".join(each.tied) or "-" for each in rows],
        "its time": [wording.seconds(each.seconds) for each in rows],
        "right settings": [f"{each.right} of {each.settings}" for each in rows],
    }
    return Table(columns, text_columns=4)


def pairs(verdicts: Sequence[Verdict]) -> list[SpeedupSummary]:
    """Return the speed-ups that get a table of their own. Those of a sweep stand in its table and in the ranking."""
    ranked = {ranking.title for ranking in rankings(verdicts)}
    summaries = speedup_summaries(verdicts)
    return [each for each in summaries if not (each.pairs[0][0].case.sweep and each.title in ranked)]


def titled_rankings(verdicts: Sequence[Verdict]) -> dict[str, Table]:
    return {
        f"{each.title}: all against {each.against.name}, {wording.RANKED_BY}": ranking(each)
        for each in rankings(verdicts)
    }


def ranking(found: Ranking) -> Table:
    """Return a row for each implementation, fastest first, with the geometric means of its speed-ups."""
    rows = found.implementations
    columns = {"implementation": [each.name for each in rows], "rank": [str(each.rank or "-") for each in rows]}
    shown_passes = PASSES if _ranks_backward(found) else PASSES[:1]
    for pass_name in shown_passes:
        columns[PASS_TITLES[pass_name]] = [_mean_or_why_not(each, found.against, pass_name) for each in rows]
    return Table(columns, text_columns=len(columns))


def _ranks_backward(found: Ranking) -> bool:
    """Tell whether a ranking has columns for backward. Streams have no such pass, and are no reason for them."""
    offline = [each.verdicts[0].case for each in found.implementations if not each.verdicts[0].case.is_stream]
    if found.against.verdicts[0].case.is_stream or len(offline) < 2:
        return False
    return any(case.has_backward for case in offline)


def _mean_or_why_not(ours: RankedImplementation, against: RankedImplementation, pass_name: str) -> str:
    first = ours.verdicts[0]
    is_forward = pass_name == PASSES[0]
    if first.case.why_not_timed:
        return wording.NOT_TIMED if is_forward else "-"
    if not (is_forward or first.case.has_backward):
        return "forward only" if first.case.is_stream else "no backward"
    if ours is against:
        return "the others are compared with it" if is_forward else "-"
    if ours.summary and (mean := ours.summary.mean(pass_name)):
        extent = f", at {ours.summary.compared} of {wording.plural(len(ours.verdicts), 'size')}"
        return wording.speedup(mean) + (extent if ours.summary.compared < len(ours.verdicts) else "")
    if not any(verdict.counts for verdict in ours.verdicts):
        return f"no ratio: {first.status}"
    return "-" if is_forward or against.verdicts[0].case.has_backward else "no ratio: the other has no backward"


def _peak_memory(verdict: Verdict | None, pass_name: str) -> str:
    return wording.megabytes(verdict.speed.measure(pass_name, "peak_memory") if verdict else None)
