"""What the report's scripts get: records as plain data, and drawings that enter the page only when they are shown."""

from collections.abc import Iterable, Iterator
from typing import Any

from spectrobench.report import failures, plots, png, svg, wording
from spectrobench.results import WITHOUT_EVIDENCE, Check, Report, Verdict, speedup
from spectrobench.results.measurements import ON_DEVICE
from spectrobench.results.speedup import speedup_summaries
from spectrobench.store.archive import Archive
from spectrobench.store.json_report import CaseSummary, Summary
from spectrobench.suite.case import PASSES

Data = dict[str, Any]

MOST_PICTURES = 24
_GRAVITY = ("slower", *WITHOUT_EVIDENCE, "inconclusive")


class PageData:
    def __init__(self, archive: Archive, runs: list[tuple[str, Report]]) -> None:
        self.drawings: list[str] = []  # as HTML. The data names each by its place here
        self._pictures = 0
        self.data = {
            "runs": [self._run(label, report) for label, report in runs],
            "history": [row for machine, found in archive.history.items() for row in self._history(machine, found)],
            "commits": {machine: list(map(_commit, found)) for machine, found in archive.history.items()},
            "gates": [self._gate(report) for report in archive.gates],
            "passes": plots.TITLES | {name + ON_DEVICE: f"{title}, on device" for name, title in plots.TITLES.items()},
            "hasSite": archive.has_site,
        }

    def _picture(self, verdict: Verdict) -> str | None:
        """Its URL, for as many as keep the page small."""
        self._pictures += bool(verdict.failure.picture)
        return (
            png.data_url(verdict.failure.picture)
            if verdict.failure.picture and self._pictures <= MOST_PICTURES
            else None
        )

    def _drawn(self, found: Iterable[svg.Plot]) -> int:
        self.drawings.append("".join(map(svg.figure, found)))
        return len(self.drawings) - 1

    def _galleries(self, galleries: Iterable[plots.Gallery]) -> list[Data]:
        return [{"title": each.title, "ids": each.ids, "drawing": self._drawn(each.plots)} for each in galleries]

    def _run(self, label: str, report: Report) -> Data:
        means = [
            {
                "title": f"{each.title}: {each.implementation} against {each.against}",
                "ids": [ours.id for ours, _ in each.pairs],
                "sizes": f"{each.compared} of {len(each.pairs)}",
                "means": {name: [mean.value, wording.speedup(mean)] for name in PASSES if (mean := each.mean(name))},
            }
            for each in speedup_summaries(report.cases)
        ]
        return {
            "label": label,
            "machine": report.machine,
            "cases": [self._case(case) for case in report.cases],
            "absent": list(wording.absent_devices(report)),
            "time": self._galleries(plots.over_size(report.cases)),
            "devices": self._galleries(plots.cpu_against_gpu(report.cases)),
            "crossovers": speedup.crossovers(speedup.speedups(report.cases)),
            "means": means,
        }

    def _case(self, verdict: Verdict) -> Data:
        return {
            "id": verdict.id,
            "benchmark": verdict.case.benchmark,
            "transform": verdict.case.transform,
            "params": verdict.case.params,
            "chain": verdict.case.chain,
            "status": verdict.status,
            "reason": verdict.reason,
            "warnings": verdict.warnings,
            "rerun": verdict.links.rerun,
            "graph": verdict.links.graph,
            "against": verdict.speed.against,
            "gpu": verdict.run.gpu,
            "gpu_state": verdict.speed.gpu_state,
            "origins": verdict.run.origins,
            "strict_mode": verdict.strict_mode,
            "device": verdict.case.device,
            "point": repr(verdict.case.point),
            "checks": {check.name: _check(check) for check in verdict.checks},
            "timings": {
                name: _timing(verdict, name) for name in PASSES if verdict.counts and verdict.speed.timing(name)
            },
            "measures": {
                name: {key: _short(v) for key, v in some.items()}
                for name, some in (verdict.speed.measures or {}).items()
            },
            "launchBound": verdict.speed.launch_bound,
            "failure": failures.failure(verdict) if verdict.faulty else None,
            "picture": self._picture(verdict) if verdict.wrong else None,
        }

    def _history(self, machine: str, runs: list[Summary]) -> Iterator[Data]:
        """`runs` has for each: the percentage of its limit that a pass used, [status, that], or null if absent."""
        cases: dict[str, list[CaseSummary | None]] = {}
        for position, run in enumerate(runs):
            for case in sorted(run.cases, key=lambda case: case.status in ("fail", "error")):  # suites may share an id
                cases.setdefault(case.id, [None] * len(runs))[position] = case
        labels = list(map(plots.commit_label, runs))
        for case_id, found in cases.items():
            if any(case and case.status != "skipped" for case in found):
                status, drawing = next(filter(None, reversed(found))).status, self._drawn(plots.history(found, labels))
                yield {
                    "id": case_id,
                    "machine": machine,
                    "status": status,
                    "drawing": drawing,
                    "runs": list(map(_share, found)),
                }

    def _gate(self, report: Report) -> Data:
        threshold, absent = (
            1 + (report.baseline.threshold if report.baseline else 0) / 100,
            wording.absent_devices(report),
        )
        cases = sorted((verdict for verdict in report.cases if verdict.case.device not in absent), key=_urgency)
        return {
            "machine": report.machine,
            "code": wording.code(report),
            "cases": [_compared(verdict, threshold) for verdict in cases],
        }


def _short(value: float | None) -> float | None:
    """The page's size decides how fast it opens."""
    return value and float(f"{min(value, 1e30):.4g}")


def _commit(run: Summary) -> str:
    return f"{plots.commit_label(run)}, torch {run.environment.get('torch')}"


def _check(check: Check) -> list[Any]:
    also = [f"also {each.probe}" for each in check.probes if each.probe != check.probe]
    words = "; ".join(filter(None, [check.probe, check.detail, check.cause, *check.notes, *also]))
    return [check.status, *map(_short, (check.fraction_of_limit, check.error, check.limit)), words]


def _timing(verdict: Verdict, name: str) -> Data:
    timing, relative, gain = (
        verdict.speed.timing(name),
        verdict.speed.ratio(name, "relative"),
        verdict.speed.ratio(name, "speedup"),
    )
    assert timing
    found: Data = {"median": _short(timing.median), "sign": wording.sign(verdict, timing)}
    found |= {"relative": list(map(_short, relative))} if relative else {}
    return found | ({"speedup": [_short(gain.value), wording.speedup(gain)]} if gain else {})


def _share(case: CaseSummary | None) -> Any:
    if not case:
        return None
    percent = case.fraction_of_limit and float(f"{100 * case.fraction_of_limit:.2g}")
    return percent if case.status == "pass" and percent is not None else [case.status, percent]


def _urgency(case: Verdict) -> tuple[bool, int, float]:
    outcome, passes = (case.comparison.outcome, case.comparison.passes) if case.comparison else ("", {})
    return (
        not case.wrong,
        (*_GRAVITY, outcome).index(outcome),
        -max((each.ratio for each in passes.values()), default=0),
    )


def _compared(verdict: Verdict, threshold: float) -> Data:
    found: Data = {"id": verdict.id, "status": verdict.status, "rerun": verdict.links.rerun, "passes": {}, "moved": {}}
    found["failure"] = failures.failure(verdict) if verdict.faulty else None
    if not (comparison := verdict.comparison):
        return found
    found |= {"outcome": comparison.outcome, "reason": comparison.reason, "moved": comparison.moved}
    if ratios := comparison.passes:
        found["passes"] = {name: [_short(each.ratio), wording.ratio(each)] for name, each in ratios.items()}
        found["pairs"] = max(each.pairs for each in ratios.values())
        label = "; ".join(f"{name} {wording.ratio(each)}" for name, each in ratios.items())
        found["bars"] = svg.bars([(each.ratio, each.low, each.high) for each in ratios.values()], threshold, label)
    return found
