"""Do the ratios repeat, are their intervals honest, does asv find a slowdown by them, and what do they cost?"""

import argparse
import contextlib
import itertools
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from perf import gate
from perf.common import git, show, timed

RUNS, COMMITS, PLANTED_AT = 3, 10, 6
TWINS = gate.SUITE.replace('{mine: "features:build"}', '{mine: "features:build", twin: "features:build"}')
Timings = dict[tuple[str, str], dict[str, Any]]  # by case and pass


def measured(folder: Path, *arguments: str) -> tuple[Timings, float]:
    done, seconds = timed(folder, "spectrobench", *arguments, "--json", "found.json")
    assert done.returncode == 0, done.stdout + done.stderr
    cases = json.loads((folder / "found.json").read_text())["cases"]
    return {(case["id"], name): each for case in cases for name, each in (case["timings"] or {}).items()}, seconds


@contextlib.contextmanager
def one_core_loaded() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            yield
        finally:
            load.kill()


def apart(runs: list[Timings], key: str) -> str:
    pairs = [(a[cell][key], b[cell][key]) for a, b in itertools.combinations(runs, 2) for cell in a if a[cell][key]]
    return f"{sum(max(pair) > 1.1 * min(pair) for pair in pairs)} of {len(pairs)}"


def repeats(folder: Path) -> None:
    idle = [measured(folder, "run", "default") for _ in range(RUNS)]
    with one_core_loaded():
        loaded = [measured(folder, "run", "default") for _ in range(RUNS)]
    rows: list[list[object]] = []
    for name, runs in {"idle": idle, "one core loaded": loaded, "both together": idle + loaded}.items():
        timings, seconds = [timings for timings, _ in runs], statistics.median(seconds for _, seconds in runs)
        rows.append([name, *(apart(timings, key) for key in ("median", "relative", "speedup")), f"{seconds:.0f} s"])
    show(["Pairs of runs more than 10% apart", "wall time", "`relative`", "`speedup`", "A run takes"], rows)
    for (case, name), each in idle[0][0].items():
        if each["speedup"] and case.startswith("mel") and name == "forward_backward":
            print(f"{case}: {each['speedup']:.2f} ({each['speedup_low']:.2f} to {each['speedup_high']:.2f})")


def against_itself() -> None:
    rows: list[list[object]] = []
    for name, is_loaded in {"idle": False, "one core loaded": True}.items():
        with gate.repository(gate.Scenario(is_loaded=is_loaded)) as folder:
            (folder / "spectrobench.yaml").write_text(TWINS)
            runs = [measured(folder, "compare") for _ in range(2)]
            git(folder, "commit", "-am", "twins")
            git(folder, "commit", "--allow-empty", "-m", "the same code")
            gating = timed(folder, "spectrobench", "gate", "--baseline", "HEAD~1")[1]
        cells = [each for timings, _ in runs for each in timings.values() if each["speedup"]]
        covered = sum(each["speedup_low"] <= 1 <= each["speedup_high"] for each in cells)
        rows.append([name, f"{covered} of {len(cells)}", f"{runs[0][1]:.0f} s", f"{gating:.0f} s"])
    show(["An implementation against itself", "Intervals that include 1", "`compare` takes", "A gate takes"], rows)


def regression_list() -> None:
    with gate.repository(gate.Scenario()) as folder:
        for index in range(COMMITS):
            factor = 1.2 if index >= PLANTED_AT else 1.0
            (folder / "features.py").write_text(gate.FEATURES.format(factor=factor, every=1))
            git(folder, "commit", "--allow-empty", "-am", str(index))
            measured(folder, "run")
        listed = json.loads((folder / ".asv/html/regressions.json").read_text())["regressions"]
    rows: list[list[object]] = [[name, f"{last / best:.2f}", jumps[0][1]] for name, *_, last, best, jumps in listed]
    show([f"Listed, with forward at n_fft 1024 slower from revision {PLANTED_AT + 2}", "Ratio", "At"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["repeats", "itself", "regressions"])
    only = parser.parse_args().only
    if only in (None, "repeats"):
        with tempfile.TemporaryDirectory() as scratch:
            repeats(Path(scratch))
    if only in (None, "itself"):
        against_itself()
    if only in (None, "regressions"):
        regression_list()


if __name__ == "__main__":
    main()
