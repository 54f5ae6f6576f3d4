"""Seconds to publish and to open 2,000 cases over 100 commits, made by jittering one real result."""

import importlib
import json
import os
import random
import statistics
import sys
import tempfile
from pathlib import Path
from typing import Any

from perf.common import git, show, timed
from spectrobench.project.git import git as read_git
from spectrobench.suite.load import load
from spectrobench.timing import definitions

COMMITS, BENCHMARKS, SIZES = 100, 100, list(range(64, 704, 32))
PAINTED = "new Promise(done => requestAnimationFrame(() => setTimeout(() => done(performance.now()))))"
BENCHMARK = {"transform": "spectrogram", "params": {"n_fft": SIZES}, "input": {"batch": 1, "samples": 2000}}


def fabricate(folder: Path) -> None:
    (folder / "spectrobench.yaml").write_text(
        json.dumps({"benchmarks": {f"b{i}": BENCHMARK for i in range(BENCHMARKS)}})
    )
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "first")
    done, _ = timed(folder, "spectrobench", "run", "--case", "b0/*/n_fft=64")
    assert done.returncode == 0, done.stderr
    path = next(folder.glob(".asv/results/*/*-*.json"))
    stored, record = json.loads(path.read_text()), json.loads(path.with_suffix(".verdicts").read_text())
    cases, rng = load(folder / "spectrobench.yaml").cases, random.Random(0)
    names = {name: "b0." + name.partition(".")[2] for name in definitions.asv_benchmarks(cases)}
    real = record["cases"][0]
    record["cases"] = [
        real
        | {
            "id": c.id,
            "benchmark": c.benchmark,
            "params": c.keywords,
            "axes": c.axes,
            "graph": definitions.graph_link(c, {}),
        }
        for c in cases
    ]

    def jittered(row: list[Any]) -> list[Any]:
        values = [row[0][0] * rng.lognormvariate(0, 0.02) for _ in SIZES]
        return [values, *row[1:5], *(column and column[:1] * len(SIZES) for column in row[5:])]

    for index in range(COMMITS):
        if index:
            git(folder, "commit", "--allow-empty", "-m", str(index))
        commit = read_git(folder, "rev-parse", "HEAD")
        results = {name: jittered(stored["results"][source]) for name, source in names.items()}
        target = path.with_name(commit[:8] + path.name[8:])
        target.write_text(json.dumps(stored | {"commit_hash": commit, "results": results}))
        target.with_suffix(".verdicts").write_text(json.dumps(record | {"commit": commit}))


def main() -> None:
    sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
    browser = importlib.import_module("browser")
    with tempfile.TemporaryDirectory() as scratch:
        fabricate(Path(scratch))
        os.sync()  # or writing the records back competes with the publish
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
