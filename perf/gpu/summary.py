"""gpu-check's Markdown summary, from whatever its steps have written so far. Standard library only."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

REPORTS = ("smoke.json", "default.json", "crossover.json")
FILES = (*REPORTS, "faults.md", "device_time.md", "summary.md", "log.txt", "report.html")
PASS = "forward_backward"


@dataclass(frozen=True)
class Outcome:
    step: str
    code: int | None
    seconds: float

    @property
    def result(self) -> str:
        return {0: "passed", None: "out of time"}.get(self.code, f"failed with exit {self.code}")


def table(headers: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    return "\n".join(f"| {' | '.join(map(str, row))} |" for row in [headers, ["---"] * len(headers), *rows])


def microseconds(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds * 1e6:,.0f} µs"


def render(out: Path, outcomes: Sequence[Outcome]) -> str:
    return "\n\n".join(_blocks(out, outcomes)) + "\n"


def _blocks(out: Path, outcomes: Sequence[Outcome]) -> Iterator[str]:
    reports = {name: json.loads((out / name).read_bytes()) for name in REPORTS if (out / name).exists()}
    yield "# gpu-check"
    for report in list(reports.values())[:1]:
        yield (
            "GPU: {gpu}. Host: {cpu}, {cores} cores. Python {python}, torch {torch}, torchaudio {torchaudio}, "
            "CUDA {cuda}.".format_map({"torchaudio": "none"} | report["environment"])
        )
    yield table(["Step", "Result", "Seconds"], [[each.step, each.result, f"{each.seconds:.0f}"] for each in outcomes])
    for name, title in (("faults.md", "Faults and correct algorithms"), ("device_time.md", "Device time")):
        if (out / name).exists():
            yield f"## {title}\n\n{(out / name).read_text(encoding='utf-8').strip()}"
    if report := reports.get("default.json"):
        yield f"## The default suite's mel, forward plus backward\n\n{_default(report)}"
        yield _conditions(report)
    if report := reports.get("crossover.json"):
        yield f"## The smallest batch at which the GPU wins, forward plus backward\n\n{_crossover(report)}"


def _default(report: dict[str, Any]) -> str:
    cases, rows = {case["id"]: case for case in report["cases"]}, []
    for pair in report["speedups"]:
        gpu = cases[pair["case"]]
        if pair["name"] == PASS and gpu["benchmark"] == "mel":
            measures, wall = gpu["measures"][PASS], gpu["timings"][PASS]["median"]
            times = wall * pair["speedup"], wall, measures.get("device_time"), measures["with_copies"]
            bound = "yes" if PASS in gpu["launch_bound"] else "no"
            rows.append([gpu["implementation"], pair["n_fft"], *map(microseconds, times), bound])
    return table(["Implementation", "n_fft", "One CPU thread", "GPU", "On device", "With copies", "Launch-bound"], rows)


def _conditions(report: dict[str, Any]) -> str:
    cases = [case for case in report["cases"] if case["device"] != "cpu"]
    passed = f"{sum(case['status'] == 'pass' for case in cases)} of {len(cases)} CUDA cases passed."
    clocks = [case["gpu_state"]["clock_mhz"] for case in cases if (case["gpu_state"] or {}).get("clock_mhz")]
    if not clocks:
        return f"{passed} NVML gave no reading."
    disturbed = sum(case["disturbed"] for case in cases)
    return f"{passed} The clock read {min(clocks):,} to {max(clocks):,} MHz, and {disturbed} timings were disturbed."


def _crossover(report: dict[str, Any]) -> str:
    keys = "n_fft", "cpu_threads", "batch", "batch_with_copies"
    rows = [[each[key] or "never" for key in keys] for each in report["crossovers"] if each["name"] == PASS]
    return table(["n_fft", "CPU threads", "Batch", "With copies"], rows)
