"""report.html: one file that needs no network.

The answer at its top is plain HTML, from the templates in `web/`. The scripts there lay out the rest from `PageData`.
"""

import base64
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import jinja2

from spectrobench.report import failures, plots, png, streams, svg, wording
from spectrobench.report.privacy import PathHider
from spectrobench.results import WITHOUT_EVIDENCE, Check, Interval, Report, Timing, Verdict, speedup
from spectrobench.results.measurements import ON_DEVICE
from spectrobench.results.speedup import SpeedupSummary, speedup_summaries
from spectrobench.store.archive import Archive
from spectrobench.store.json_report import CaseSummary, Summary
from spectrobench.suite.case import PASSES, join_axes

Data = dict[str, Any]

WEB = Path(__file__).with_name("web")
MOST_PICTURES = 24  # more would make the page slow to open
URGENT_OUTCOMES = ("slower", "longer delay", *WITHOUT_EVIDENCE, "inconclusive")  # a gate lists these first, in order


def render(project: str, archive: Archive) -> str:
    hider = PathHider()
    archive = _without_paths(archive, hider)
    runs = _labelled(archive.latest)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(WEB), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": asdict}
    templates.globals |= {"wording": wording, "failures": failures, "streams": streams}
    return templates.get_template("page.jinja").render(
        project=hider.in_text(project), archive=archive, runs=runs, modules=_modules(), page=PageData(archive, runs)
    )


def is_page(path: Path) -> bool:
    """Return whether spectrobench wrote this file, in this release or an earlier one."""
    with path.open("rb") as file:
        return b"spectrobench report</title>" in file.read(4096)


def _modules() -> dict[str, str]:
    """Return the page's import map. Each script is in a data URL, so that they can import each other in one file."""
    return {
        f"report/{path.name}": f"data:text/javascript;base64,{base64.b64encode(path.read_bytes()).decode()}"
        for path in sorted(WEB.glob("*.js"))
    }


def _without_paths(archive: Archive, hider: PathHider) -> Archive:
    """Hide the paths in an archive. A history can be long, so there only the text that the page shows is searched."""

    def with_public_id(case: CaseSummary) -> CaseSummary:
        public = hider.in_text(case.id)
        return case if public == case.id else case.model_copy(update={"id": public})

    history = {
        machine: [run.model_copy(update={"cases": list(map(with_public_id, run.cases))}) for run in runs]
        for machine, runs in archive.history.items()
    }
    return hider.within(replace(archive, history=history))


def _labelled(reports: list[Report]) -> list[tuple[str, Report]]:
    """Label each run with its machine, and with its environment too if that machine has several."""
    runs_per_machine = Counter(report.machine for report in reports)
    runs = []
    for report in reports:
        parts = [report.machine]
        if runs_per_machine[report.machine] > 1:
            parts += [f"torch {report.environment.get('torch')}", f"GPU {report.environment.get('gpu')}"]
            parts += sorted({verdict.case.variables for verdict in report.cases} - {""})
        runs.append((", ".join(parts), report))
    return runs


class PageData:
    """Holds what the scripts get: `data` as JSON, and `drawings` as HTML that enters the page only when it is shown."""

    def __init__(self, archive: Archive, runs: list[tuple[str, Report]]) -> None:
        self.drawings: list[str] = []  # the data refers to each by its index
        self._pictures = 0
        on_device = {pass_name + ON_DEVICE: f"{title}, on device" for pass_name, title in plots.PASS_TITLES.items()}
        self.data = {
            "runs": [self._run(label, report) for label, report in runs],
            "history": [row for machine, past in archive.history.items() for row in self._history(machine, past)],
            "commits": {machine: list(map(_commit, past)) for machine, past in archive.history.items()},
            "gates": list(map(_gate, archive.gates)),
            "passes": PASSES,
            "pass_titles": plots.PASS_TITLES | on_device,
            "stream_titles": streams.TITLES,
            "example_filter": _example_filter([*archive.latest, *archive.gates]),
            "has_site": archive.has_site,
        }

    def _run(self, label: str, report: Report) -> Data:
        return {
            "label": label,
            "machine": report.machine,
            "cases": [_case(verdict) | {"picture": self._picture(verdict)} for verdict in report.cases],
            "absent_devices": list(wording.absent_devices(report)),
            "time": self._galleries(plots.over_size(report.cases)),
            "devices": self._galleries(plots.cpu_against_gpu(report.cases)),
            "crossovers": speedup.crossovers(speedup.speedups(report.cases)),
            "means": list(map(_means, speedup_summaries(report.cases))),
        }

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

    def _history(self, machine: str, runs: list[Summary]) -> Iterator[Data]:
        """Yield a row for each case that a machine has not always skipped."""
        by_id: dict[str, list[CaseSummary | None]] = {}
        for position, run in enumerate(runs):
            for case in sorted(run.cases, key=plots.is_wrong):  # if two suites use one id, a failure is kept
                by_id.setdefault(case.id, [None] * len(runs))[position] = case
        labels = list(map(plots.commit_label, runs))
        for case_id, by_run in by_id.items():
            statuses = [case.status for case in by_run if case]
            if set(statuses) != {"skipped"}:
                yield {
                    "id": case_id,
                    "machine": machine,
                    "status": statuses[-1],
                    "drawing": self._add_drawing(plots.history(by_run, labels)),
                    "runs": list(map(_outcome_in_history, by_run)),
                }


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
        "point": repr(case.point),
        "status": verdict.status,
        "reason": verdict.reason,
        "warnings": verdict.warnings,
        "why_not_timed": case.why_not_timed,
        "strict_mode": verdict.strict_mode,
        "checks": {check.name: _check(check) for check in verdict.checks},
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


def _check(check: Check) -> Data:
    also = [f"also {each.probe}" for each in check.probes if each.probe != check.probe]
    parts = [check.probe, failures.detail_with_advice(check), check.cause, *check.notes, *also]
    figures = _all_rounded({"fraction": check.fraction_of_limit, "error": check.error, "limit": check.limit})
    return {"status": check.status, "text": "; ".join(filter(None, parts)), **figures}


def _timing(verdict: Verdict, timing: Timing) -> Data:
    data: Data = {"median": _rounded(timing.median), "sign": wording.sign(verdict, timing)}
    relative = timing.interval("relative")
    if relative:
        data["relative"] = _all_rounded(relative._asdict())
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


def _commit(run: Summary) -> str:
    return f"{plots.commit_label(run)}, torch {run.environment.get('torch')}"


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


def _gate(report: Report) -> Data:
    threshold = 1 + report.baseline.threshold / 100 if report.baseline else 1
    verdicts = sorted(wording.on_present_devices(report), key=_urgency)
    return {
        "machine": report.machine,
        "code": wording.code(report),
        "cases": [_case_in_gate(verdict, threshold) for verdict in verdicts],
    }


def _urgency(verdict: Verdict) -> tuple[bool, int, float]:
    """Sort wrong cases first, then by outcome, and then the slowest first."""
    rank = len(URGENT_OUTCOMES)
    slowest = 0.0
    if verdict.comparison:
        if verdict.comparison.outcome in URGENT_OUTCOMES:
            rank = URGENT_OUTCOMES.index(verdict.comparison.outcome)
        slowest = max((each.ratio for each in verdict.comparison.passes.values()), default=0.0)
    return not verdict.wrong, rank, -slowest


def _case_in_gate(verdict: Verdict, threshold: float) -> Data:
    data: Data = {
        "id": verdict.id,
        "status": verdict.status,
        "why_not_timed": verdict.case.why_not_timed,
        "rerun": verdict.links.rerun,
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
        ratios = list(comparison.passes.values())
        label = "; ".join(f"{pass_name} {wording.ratio(ratio)}" for pass_name, ratio in comparison.passes.items())
        data["pairs"] = max(ratio.pairs for ratio in ratios)
        data["bars"] = svg.ratio_bars(ratios, threshold, label)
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
