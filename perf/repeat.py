"""Do the ratios repeat, are their intervals honest, do they agree with the gate, and does asv find a slowdown?"""

import argparse
import itertools
import json
import statistics
import tempfile
from pathlib import Path
from typing import Any

from perf import gate
from perf.common import git, show, timed
from spectrobench.results import Interval

RUNS = 3  # of the default suite, idle and again under load
COMMITS = 10  # in the history for asv's regression list
FIRST_SLOW_COMMIT = 6  # counted from zero

Timings = dict[tuple[str, str], dict[str, Any]]  # by case id and pass


def measured(folder: Path, *arguments: str) -> tuple[Timings, float]:
    """Run a command, and return the timings of its JSON report and the seconds that it took."""
    done, seconds = timed(folder, "spectrobench", *arguments, "--json", "found.json")
    assert done.returncode == 0, done.stdout + done.stderr
    timings = {}
    for case in json.loads((folder / "found.json").read_text())["cases"]:
        for pass_name, timing in (case["timings"] or {}).items():
            timings[case["id"], pass_name] = timing
    return timings, seconds


def speedup(timing: dict[str, Any]) -> Interval:
    return Interval(timing["speedup"], timing["speedup_low"], timing["speedup_high"])


def with_ends(ratio: Interval) -> str:
    return f"{ratio.value:.2f} ({ratio.low:.2f} to {ratio.high:.2f})"


def suite_with(implementations: str) -> str:
    return gate.SUITE.replace('{mine: "features:build"}', implementations)


def far_apart(runs: list[Timings], figure: str) -> str:
    """Count how often two runs differ by more than 10% in a figure of the same case and pass."""
    pairs = [
        (one[key][figure], other[key][figure])
        for one, other in itertools.combinations(runs, 2)
        for key in one
        if one[key][figure]
    ]
    return f"{sum(max(pair) > 1.1 * min(pair) for pair in pairs)} of {len(pairs)}"


def repeats() -> None:
    """Run the default suite several times, and show how well each figure repeats."""
    with tempfile.TemporaryDirectory() as scratch:
        idle = [measured(Path(scratch), "run", "default") for _ in range(RUNS)]
        with gate.one_core_loaded():
            loaded = [measured(Path(scratch), "run", "default") for _ in range(RUNS)]
    rows: list[list[object]] = []
    for title, runs in {"idle": idle, "one core loaded": loaded, "both together": idle + loaded}.items():
        timings, seconds = zip(*runs)
        counts = [far_apart(list(timings), figure) for figure in ("median", "relative", "speedup")]
        rows.append([title, *counts, f"{statistics.median(seconds):.0f} s"])
    show(["Pairs of runs more than 10% apart", "wall time", "`relative`", "`speedup`", "A run takes"], rows)
    first_run, _ = idle[0]
    for (case_id, pass_name), timing in first_run.items():
        if timing["speedup"] and case_id.startswith("mel") and pass_name == "forward_backward":
            print(f"{case_id}: {with_ends(speedup(timing))}")


def against_itself() -> None:
    """Compare an implementation with itself, so that every interval should include 1."""
    rows: list[list[object]] = []
    for title, scenario in {"idle": "identical", "one core loaded": "loaded"}.items():
        with gate.repository(gate.SCENARIOS[scenario]) as folder:
            (folder / "spectrobench.yaml").write_text(suite_with('{mine: "features:build", same: "features:build"}'))
            timings, seconds = zip(*(measured(folder, "compare") for _ in range(2)))
            git(folder, "commit", "-am", "list it twice")
            git(folder, "commit", "--allow-empty", "-m", "the same code")
            _, gate_seconds = gate.gate_report(folder)
        ratios = [speedup(timing) for run in timings for timing in run.values() if timing["speedup"]]
        covered = sum(ratio.low <= 1 <= ratio.high for ratio in ratios)
        rows.append([title, f"{covered} of {len(ratios)}", f"{seconds[0]:.0f} s", f"{gate_seconds:.0f} s"])
    show(["An implementation against itself", "Intervals that include 1", "`compare` takes", "A gate takes"], rows)


def agreement() -> None:
    """Measure planted slowdowns with `compare` and with the gate, each as the new code's time over the old code's."""
    slowed_size = "--case", "n_fft=1024"
    rows: list[list[object]] = []
    for name in ("slower", "small-stalls", "large-stalls"):
        scenario = gate.SCENARIOS[name]
        with gate.repository(scenario) as folder:
            report, _ = gate.gate_report(folder, *slowed_size)
            (folder / "before.py").write_text(gate.FEATURES.format(factor=1.0, every=scenario.every))
            # With the new code listed first, the old code's speed-up is the same ratio as the gate's.
            (folder / "spectrobench.yaml").write_text(suite_with('{new: "features:build", old: "before:build"}'))
            timings, _ = measured(folder, "compare", *slowed_size)
        (case,) = report["cases"]
        speedups = {pass_name: speedup(timing) for (_, pass_name), timing in timings.items() if timing["speedup"]}
        for pass_name, by_compare in speedups.items():
            ratio = case["comparison"]["passes"][pass_name]
            by_gate = Interval(ratio["ratio"], ratio["low"], ratio["high"])
            overlap = by_compare.low <= by_gate.high and by_gate.low <= by_compare.high
            rows.append(
                [scenario.title, pass_name, with_ends(by_compare), with_ends(by_gate), "yes" if overlap else "no"]
            )
    show(["Planted in the forward pass", "Pass", "`compare`", "`gate`", "The intervals overlap"], rows)


def regression_list() -> None:
    """Make a history with one slowdown, and show what asv lists as regressions."""
    with gate.repository(gate.SCENARIOS["identical"]) as folder:
        for index in range(COMMITS):
            factor = 1.2 if index >= FIRST_SLOW_COMMIT else 1.0
            (folder / "features.py").write_text(gate.FEATURES.format(factor=factor, every=1))
            git(folder, "commit", "--allow-empty", "-am", str(index))
            measured(folder, "run")
        listed = json.loads((folder / ".asv/html/regressions.json").read_text())["regressions"]
    rows: list[list[object]] = [[name, f"{last / best:.2f}", jumps[0][1]] for name, *_, last, best, jumps in listed]
    revision = FIRST_SLOW_COMMIT + 2  # the repository starts with two commits
    show([f"Listed, with forward at n_fft 1024 slower from revision {revision}", "Ratio", "At"], rows)


def main() -> None:
    parts = {"repeats": repeats, "itself": against_itself, "agreement": agreement, "regressions": regression_list}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    for name in parser.parse_args().only or parts:
        parts[name]()


if __name__ == "__main__":
    main()
