"""report.html: one file that needs no network. The answer is plain HTML; `page.js` draws the rest."""

from dataclasses import asdict
from importlib.resources import files
from typing import Any

import jinja2

from spectrobench.catalog import PASSES, PLAIN
from spectrobench.report import failures, png, wording
from spectrobench.report.archive import Archive
from spectrobench.results import Check, Report, Verdict, speedup
from spectrobench.results.json_report import Summary


def render(project: str, archive: Archive) -> str:
    from plotly.offline import get_plotlyjs

    def asset(name: str) -> str:
        return files("spectrobench.report").joinpath(name).read_text(encoding="utf-8")

    machines = [report.machine for report in archive.latest]
    labels = [r.machine if machines.count(r.machine) == 1 else _with_environment(r) for r in archive.latest]
    data = {
        "runs": [_run(label, report) for label, report in zip(labels, archive.latest)],
        "history": [_history(machine, runs) for machine, runs in archive.history.items() if runs],
        "gates": [_gate(report) for report in archive.gates],
        "plain": PLAIN.name,
        "noisy": wording.UNCERTAIN,
    }
    templates = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "default": asdict}
    return templates.from_string(asset("page.jinja")).render(
        project=project,
        archive=archive,
        runs=list(zip(labels, archive.latest)),
        has_gpu=any(run["speedups"] for run in data["runs"]),  # type: ignore[attr-defined]
        wording=wording,
        failures=failures,
        data_url=png.data_url,
        pictured=[],
        data=data,
        style=asset("page.css"),
        scripts=[asset("widgets.js"), asset("page.js"), get_plotlyjs()],  # the tables need not wait for Plotly
    )


def _with_environment(report: Report) -> str:
    found, variables = report.environment, {case.variables for case in report.cases} - {""}
    return ", ".join([report.machine, f"torch {found.get('torch')}", f"GPU {found.get('gpu')}", *variables])


def _run(label: str, report: Report) -> dict[str, Any]:
    pairs = speedup.speedups(report.cases)
    cases = [_case(case) for case in report.cases]
    return {
        "label": label,
        "machine": report.machine,
        "cases": cases,
        "speedups": pairs,
        "crossovers": speedup.crossovers(pairs),
    }


def _short(value: float | None) -> float | None:
    """The page's size decides how fast it opens."""
    return value and float(f"{min(value, 1e30):.4g}")


def _case(case: Verdict) -> dict[str, Any]:
    checks = {
        c.name: [c.status, *map(_short, (c.share, c.error, c.limit)), c.probe, c.detail, *c.notes, *_also_failed(c)]
        for c in case.checks
    }
    timings = {name: _figures(vars(each)) for name in PASSES if case.counts and (each := case.timing(name))}
    measures = {name: _figures(each) for name, each in (case.measures or {}).items()}
    marks = {"launch_bound": case.launch_bound, "disturbed": case.disturbed, "picture": None}
    return vars(case) | {"checks": checks, "timings": timings or None, "measures": measures} | marks


def _also_failed(check: Check) -> list[str]:
    return [f"also {each.probe}" for each in check.probes if each.probe != check.probe]


def _figures(figures: dict[str, Any]) -> dict[str, float | None]:
    return {name: _short(value) for name, value in figures.items()}


def _history(machine: str, runs: list[Summary]) -> dict[str, Any]:
    """For each case and run: the percentage of the limit that a pass used, [status, that], or null if absent."""
    cases: dict[str, list[Any]] = {}
    for position, run in enumerate(runs):
        for case in sorted(run.cases, key=lambda case: case.status in ("fail", "error")):  # two suites may share an id
            percent = case.share and float(f"{100 * case.share:.2g}")
            entry = percent if case.status == "pass" and percent is not None else [case.status, percent]
            cases.setdefault(case.id, [None] * len(runs))[position] = entry
    columns = [
        {"commit": "working tree" if run.uncommitted else str(run.commit)[:8], "torch": run.environment.get("torch")}
        for run in runs
    ]
    return {"machine": machine, "columns": columns, "cases": cases}


def _gate(report: Report) -> dict[str, Any]:
    cases = [{"id": case.id, "status": case.status, "comparison": case.comparison} for case in report.cases]
    return {"threshold": report.baseline and report.baseline.threshold, "cases": cases}
