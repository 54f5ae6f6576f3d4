"""What the page's scripts get: the rows of its tables as JSON, and its charts as HTML."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from spectrobench.report import failures, plots, png, streams, svg, tables, wording
from spectrobench.report.overview import LatestRun, Overview
from spectrobench.report.ratio_bars import RatioBars
from spectrobench.results import WITHOUT_EVIDENCE, Check, Interval, Report, Timing, Verdict, speedup
from spectrobench.results.measurements import METRIC_TITLES
from spectrobench.results.speedup import SpeedupSummary, setting_of, speedup_summaries
from spectrobench.store.history import CaseHistory
from spectrobench.store.json_report import CaseSummary
from spectrobench.suite.case import PASSES, join_axes
from spectrobench.suite.checks import CHECKS, Tier

Data = dict[str, Any]

MOST_PICTURES = 24  # more would make the page slow to open
URGENT_OUTCOMES = ("slower", "longer delay", *WITHOUT_EVIDENCE, "inconclusive")  # a gate lists these first, in order


class PageData:
    """Holds `data`, and `drawings`, which enter the page only when they are shown."""

    def __init__(self, overview: Overview) -> None:
        self.drawings: list[str] = []  # the data refers to each by its index
        self._overview = overview
        self._pictures = 0
        self._commits: dict[str, list[str]] = {}  # of the runs at each place of the history
        archive = overview.archive
        self.data = {
            "runs": list(map(self._run, overview.runs)),
            "gates": list(map(self._gate, archive.gates)),
            "history": list(map(self._history, overview.histories)),
            "commits": self._commits,
            "passes": PASSES,
            "pass_titles": METRIC_TITLES,
            "stream_titles": streams.TITLES,
            "questions": {name: check.asks for name, check in CHECKS.items()},
            "check_order": list(CHECKS),  # the keys of `questions` are sorted when they are written
            "example_filter": _example_filter([*archive.latest, *archive.gates]),
            "has_site": archive.has_site,
        }

    def _run(self, run: LatestRun) -> Data:
        report = run.report
        unresolved = {
            verdict.id: self._case(verdict) | {"failed_at": wording.code(at)} for verdict, at in run.unresolved
        }
        return {
            "label": run.label,
            "machine": report.machine,
            "behind": run.behind and f"{wording.plural(run.behind, 'commit')} behind",
            "cases": [*(self._case(each) for each in report.cases if each.id not in unresolved), *unresolved.values()],
            "absent_devices": list(wording.absent_devices(report)),
            "time": self._galleries(plots.over_size(report.cases)),
            "devices": self._galleries(plots.cpu_against_gpu(report.cases)),
            "crossovers": speedup.crossovers(speedup.speedups(report.cases)),
            "means": [_means(summary) for summary in speedup_summaries(report.cases) if summary.compared > 1],
            "rankings": list(_rankings(report.cases)),
        }

    def _case(self, verdict: Verdict) -> Data:
        return _case(verdict) | {"picture": self._picture(verdict)}

    def _picture(self, verdict: Verdict) -> str | None:
        if not (verdict.wrong and verdict.failure.picture) or self._pictures == MOST_PICTURES:
            return None
        self._pictures += 1
        return png.data_url(verdict.failure.picture)

    def _galleries(self, galleries: Iterable[plots.Gallery]) -> list[Data]:
        return [{"title": each.title, "ids": each.ids, "drawing": self._add_drawing(each.plots)} for each in galleries]

    def _add_drawing(self, charts: Iterable[svg.Plot]) -> int:
        self.drawings.append("".join(map(svg.figure, charts)))
        return len(self.drawings) - 1

    def _history(self, history: CaseHistory) -> Data:
        overview = self._overview
        place = overview.place_of(history)
        if place not in self._commits:
            self._commits[place] = list(map(overview.commit_in_words, history.runs))
        run = overview.run_of(history)
        last = history.runs[history.last_result]
        is_current = run and last.created == run.report.created
        return {
            "id": history.id,
            "machine": history.machine,
            "run": run and run.label,
            "place": place,
            "status": history.status,
            "last_ran": None if is_current else overview.commit_in_words(last),
            "slowdown": history.slowdown and overview.slowdown_in_words(history),
            "failures": [self._failure_in_history(history, indices) for indices in reversed(history.failures)],
            "drawing": self._add_drawing(plots.history(history)),
            "runs": list(map(_outcome_in_history, history.cases)),
        }

    def _failure_in_history(self, history: CaseHistory, indices: list[int]) -> Data:
        verdict = self._overview.failure_at(history, indices[0])
        summary = history.cases[indices[0]]
        return {
            "when": self._overview.failure_in_words(history, indices),
            "failure": failures.failure(verdict) if verdict else summary and summary.reason,
            "picture": verdict and self._picture(verdict),
        }

    def _gate(self, gate: Report) -> Data:
        bars = RatioBars(gate)
        verdicts = sorted(wording.on_present_devices(gate), key=_urgency)
        cases = [_case_in_gate(verdict, gate, bars) | {"picture": self._picture(verdict)} for verdict in verdicts]
        return {"machine": gate.machine, "code": wording.code(gate), "cases": cases}


def _case(verdict: Verdict) -> Data:
    case = verdict.case
    speed = verdict.speed
    timings = {pass_name: speed.timing(pass_name) for pass_name in PASSES} if verdict.counts else {}
    measures = speed.measures or {}
    return {
        "id": verdict.id,
        "benchmark": case.benchmark,
        "transform": case.transform,
        "params": case.params,
        "chain": case.chain,
        "device": case.device,
        "runtime": case.runtime,
        "point": repr(case.point),
        "status": verdict.status,
        "reason": verdict.reason,
        "warnings": verdict.warnings,
        "why_not_timed": case.why_not_timed,
        "strict_mode": verdict.strict_mode,
        "checks": {check.name: _check(check) for check in verdict.checks},
        "why_others_did_not_run": _why_other_checks_did_not_run(verdict),
        "failure": failures.failure(verdict) if verdict.faulty else None,
        "rerun": verdict.links.rerun,
        "graph": verdict.links.graph,
        "gpu": verdict.run.gpu,
        "origins": [wording.origin(name, path) for name, path in verdict.run.origins.items()],
        "runtimes": verdict.run.runtimes,
        "against": speed.against,
        "gpu_state": speed.gpu_state,
        "launch_bound": speed.launch_bound,
        "timings": {pass_name: _timing(verdict, timing) for pass_name, timing in timings.items() if timing},
        "measures": {pass_name: _all_rounded(figures) for pass_name, figures in measures.items()},
        "stream": _stream(verdict),
    }


def _stream(verdict: Verdict) -> Data | None:
    """Return a stream's figures by title. A table sorts by `value`, and shows `text`."""
    figures = streams.figures(verdict)
    return {title: {"value": _rounded(value), "text": text} for title, (value, text) in figures.items()} or None


def _why_other_checks_did_not_run(verdict: Verdict) -> str:
    if not verdict.ran:
        return f"the case is {verdict.status}"
    if verdict.failure.stopped_in:
        return f"the case stopped in {verdict.failure.stopped_in}"
    for check in (CHECKS[each.name] for each in verdict.checks if each.passed is False and each.name in CHECKS):
        if check.stops_the_rest or check.tier in (Tier.MEMORY, Tier.PREMISE):
            return f"{check.name} had already failed"
    return "that does not apply to this case, or was not asked for"


def _check(check: Check) -> Data:
    also = [f"also {each.probe}" for each in check.probes if each.probe != check.probe]
    cause = check.cause and f"cause: {check.cause}"
    parts = [check.figures, check.probe, failures.detail_with_advice(check), cause, *check.notes, *also]
    return {
        "status": check.status,
        "text": "; ".join(filter(None, parts)),
        "fraction": _rounded(check.fraction_of_limit),
    }


def _timing(verdict: Verdict, timing: Timing) -> Data:
    data: Data = {"median": _rounded(timing.median), "sign": wording.sign(verdict, timing)}
    relative = timing.interval("relative")
    if relative:
        data["relative"] = wording.relative(relative)
    over_other = timing.interval("speedup")
    if over_other:
        data["speedup"] = _speedup(over_other)
    return data


def _speedup(interval: Interval) -> Data:
    """A table sorts by `value`, and shows `text`."""
    return {"value": _rounded(interval.value), "text": wording.speedup(interval)}


def _means(summary: SpeedupSummary) -> Data:
    means = {pass_name: summary.mean(pass_name) for pass_name in PASSES}
    return {
        "title": f"{summary.title}: {summary.implementation} against {summary.against}",
        "ids": [ours.id for ours, _ in summary.pairs],
        "sizes": f"{summary.compared} of {len(summary.pairs)}",
        "means": {pass_name: _speedup(mean) for pass_name, mean in means.items() if mean},
    }


def _rankings(verdicts: Sequence[Verdict]) -> Iterator[Data]:
    """Yield the tables that the terminal shows too: the fastest setting of each sweep, and all runtimes ranked."""
    by_setting: dict[str, list[Verdict]] = {}
    for verdict in verdicts:
        by_setting.setdefault(setting_of(verdict.case), []).append(verdict)
    for same in by_setting.values():
        for title, table in (tables.sweeps(same) | tables.titled_rankings(same)).items():
            yield {"title": title, "ids": [each.id for each in same], "titles": table.titles, "rows": table.rows}


def _outcome_in_history(case: CaseSummary | None) -> Data | float | None:
    """Return a case's status in one run, and the percentage of its limit that its error used.

    Nearly all of a long history passed, so for those runs the percentage stands alone, to keep the page small.
    """
    if not case:
        return None
    if case.fraction_of_limit is None:
        return {"status": case.status}
    percent = float(f"{100 * case.fraction_of_limit:.2g}")
    return percent if case.status == "pass" else {"status": case.status, "percent": percent}


def _urgency(verdict: Verdict) -> tuple[bool, int, float]:
    """Sort wrong cases first, then by outcome, and then the slowest first."""
    rank = len(URGENT_OUTCOMES)
    slowest = 0.0
    if verdict.comparison:
        if verdict.comparison.outcome in URGENT_OUTCOMES:
            rank = URGENT_OUTCOMES.index(verdict.comparison.outcome)
        slowest = max((each.ratio for each in verdict.comparison.passes.values()), default=0.0)
    return not verdict.wrong, rank, -slowest


def _case_in_gate(verdict: Verdict, gate: Report, bars: RatioBars) -> Data:
    data: Data = {
        "id": verdict.id,
        "status": verdict.status,
        "why_not_timed": verdict.case.why_not_timed,
        "rerun": failures.gate_again(verdict, gate),
        "blocks": bool(gate.objections_to(verdict)),
        "is_slower": bool(gate.why_slower(verdict)),
        "failure": failures.failure(verdict) if verdict.faulty else None,
        "passes": {},
        "moved": {},
        "stream": _stream(verdict),
    }
    comparison = verdict.comparison
    if comparison:
        data |= {"outcome": comparison.outcome, "reason": comparison.reason, "moved": comparison.moved}
    if comparison and comparison.delay:
        data["delay"] = {"value": comparison.delay.candidate or 0, "text": wording.delays(comparison.delay)}
        data["notes"] = comparison.notes
    if comparison and comparison.passes:
        for pass_name, ratio in comparison.passes.items():
            data["passes"][pass_name] = {"value": _rounded(ratio.ratio), "text": wording.ratio(ratio)}
        data["rounds"] = max(ratio.pairs for ratio in comparison.passes.values())
        data["bars"] = bars.draw(comparison.passes)
    return data


def _example_filter(reports: list[Report]) -> str:
    """Return words that find some of the page's cases, as a hint in the empty filter field."""
    for report in reports:
        for verdict in wording.on_present_devices(report):
            return f"{verdict.case.benchmark} {join_axes(verdict.case.axes) or verdict.case.device}"
    return ""


def _rounded(value: float) -> float:
    """Keep four digits, since the page's size decides how fast it opens. JSON has no infinity, so that is capped."""
    return float(f"{min(value, 1e30):.4g}")


def _all_rounded(figures: dict[str, Any]) -> Data:
    return {name: _rounded(value) for name, value in figures.items() if value is not None}
