"""Measure the seconds to publish and to open 2,000 cases over 100 commits, made by jittering one real result."""

import importlib
import json
import os
import random
import statistics
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from perf.common import git, show, timed
from spectrobench.project.git import git as read_git
from spectrobench.store import json_report, records
from spectrobench.suite.case import Case
from spectrobench.suite.load import load
from spectrobench.timing import definitions, results_file

COMMITS = 100
BENCHMARKS = 100
SIZES = list(range(64, 704, 32))
BENCHMARK = {"transform": "spectrogram", "params": {"n_fft": SIZES}, "input": {"batch": 1, "samples": 2000}}
JITTER = 0.02
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"


def fabricate(folder: Path) -> None:
    """Run one case for real, and store a copy of its verdict for every case at every commit."""
    suite = folder / "spectrobench.yaml"
    suite.write_text(json.dumps({"benchmarks": {f"b{index}": BENCHMARK for index in range(BENCHMARKS)}}))
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "first")
    done, _ = timed(folder, "spectrobench", "run", "--case", "b0/*/n_fft=64")
    assert done.returncode == 0, done.stderr
    real_path = next(folder.glob(".asv/results/*/*-*.json"))
    real_results = results_file.read(real_path)
    real_record = json.loads(real_path.with_suffix(records.RUN).read_text())
    cases = load(suite).cases
    rng = random.Random(0)
    for index in range(COMMITS):
        if index:
            git(folder, "commit", "--allow-empty", "-m", str(index))
        commit = read_git(folder, "rev-parse", "HEAD")
        record = real_record | {"commit": commit, "cases": _copies(real_record["cases"][0], cases, rng)}
        record_path = real_path.with_name(commit[:8] + real_path.name[8:]).with_suffix(records.RUN)
        record_path.write_text(json.dumps(record))
        results = results_file.empty_like(real_results, commit)
        results_file.derive_rows(results, json_report.read_summary(record_path).cases)
        results.save(str(folder / ".asv/results"))


def _copies(real: dict[str, Any], cases: Sequence[Case], rng: random.Random) -> list[dict[str, Any]]:
    def jittered(result: Any) -> Any:
        factor = rng.lognormvariate(0, JITTER)
        return result | {"median": result["median"] * factor} if isinstance(result, dict) else result * factor

    copies = []
    for case in cases:
        names = {"id": case.id, "benchmark": case.benchmark, "params": case.keywords, "axes": case.axes}
        asv = {name: jittered(result) for name, result in real["asv"].items()}
        copies.append(real | names | {"graph": definitions.graph_link(case, {}), "asv": asv})
    return copies


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    browser = importlib.import_module("browser")
    with tempfile.TemporaryDirectory() as scratch:
        fabricate(Path(scratch))
        os.sync()  # otherwise, writing the records to disk would compete with publishing
        done, publishing = timed(Path(scratch), "spectrobench", "publish")
        assert done.returncode == 0 and "skipped" not in done.stdout + done.stderr, done.stdout + done.stderr
        report = Path(scratch, ".asv/html/report.html")
        opened = []
        with browser.chromium() as chromium:
            for _ in range(5):  # each in a new browser context, with nothing cached
                page, problems = browser.open_report(chromium, report)
                opened.append(page.evaluate(PAINTED) / 1000)
                assert not problems, problems
                page.close()
        size = f"{report.stat().st_size / 1e6:.0f} MB"
    row: list[object] = [f"{publishing:.0f} s", f"{statistics.median(opened):.1f} s", size]
    show(["publish", "open, with tables and charts", "report.html"], [row])


if __name__ == "__main__":
    main()
