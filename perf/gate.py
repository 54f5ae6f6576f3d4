"""How often is the gate right, beside `asv continuous` on the same commits?"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from perf.common import git, show, timed

SUITE = """
benchmarks:
  mel:
    transform: mel_spectrogram
    implementations: {mine: "features:build"}
    params: {n_fft: [256, 400, 512, 1024, 2048, 4096], n_mels: 40}
    input: {batch: 4, samples: 16000}
"""
SMALL, LARGE = "batch: 4, samples: 16000", "batch: 8, samples: 64000"
# Only the forward pass of one size slows down, by a fraction of whatever it took. The extra work of `every` calls
# falls on the last of them.
FEATURES = """
import itertools
import time
import torchaudio

def build(**keywords):
    transform = torchaudio.transforms.MelSpectrogram(**keywords)
    factor = {factor} if keywords["n_fft"] == 1024 else 1.0
    calls = itertools.count(1)

    def call(x):
        start = time.perf_counter()
        y = transform(x)
        extra = {every} * (factor - 1) if next(calls) % {every} == 0 else 0
        end = start + (1 + extra) * (time.perf_counter() - start)
        while time.perf_counter() < end:
            pass
        return y

    return call
"""


class Scenario(NamedTuple):
    title: str
    factor: float = 1.0  # on the mean time
    every: int = 1  # one call in this many is slower
    threshold: int = 10
    is_loaded: bool = False  # whether another process keeps one core busy
    is_large: bool = False  # whether the input is 8 x 64,000 samples


SCENARIOS = {
    "identical": Scenario("identical code"),
    "loaded": Scenario("identical code, one core loaded", is_loaded=True),
    "slower": Scenario("one case 20% slower", 1.2),
    "large-input": Scenario("one case 20% slower, on 8 x 64,000 samples", 1.2, is_large=True),
    "slightly-slower": Scenario("one case 10% slower, threshold 5", 1.1, threshold=5),
    "large-stalls": Scenario("one case 4.7 times slower, all in every tenth call", 4.7, every=10),
    "small-stalls": Scenario("one case 30% slower, all in every tenth call", 1.3, every=10),
}


class Decision(NamedTuple):
    """What one run of a tool said."""

    slower: list[str]
    objections: list[str]  # everything that blocks, which includes an undecided case that looks slower
    inconclusive: bool
    seconds: float


Tool = Callable[[Path, int], Decision]


@contextlib.contextmanager
def one_core_loaded() -> Iterator[None]:
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as load:
        try:
            yield
        finally:
            load.kill()


@contextlib.contextmanager
def repository(scenario: Scenario) -> Iterator[Path]:
    """Make a repository of two commits, of which the second has the scenario's slowdown."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        git(folder, "init")
        (folder / "spectrobench.yaml").write_text(SUITE.replace(SMALL, LARGE) if scenario.is_large else SUITE)
        timed(folder, "spectrobench", "init")
        for factor in (1.0, scenario.factor):
            (folder / "features.py").write_text(FEATURES.format(factor=factor, every=scenario.every))
            git(folder, "add", ".")
            git(folder, "commit", "--allow-empty", "-m", f"factor {factor}")
        with one_core_loaded() if scenario.is_loaded else contextlib.nullcontext():
            yield folder


def gate_report(folder: Path, *arguments: str) -> tuple[dict[str, Any], float]:
    """Gate the last commit against the one before, and return the JSON report and the seconds that it took."""
    done, seconds = timed(folder, "spectrobench", "gate", "--baseline", "HEAD~1", *arguments, "--json", "gate.json")
    if done.returncode not in (0, 3, 4):
        raise SystemExit(done.stdout + done.stderr)
    return json.loads((folder / "gate.json").read_text()), seconds


def gate(folder: Path, threshold: int) -> Decision:
    report, seconds = gate_report(folder, "--threshold", str(threshold))
    outcomes = {case["id"]: case["comparison"]["outcome"] for case in report["cases"]}
    slower = [case_id for case_id, outcome in outcomes.items() if outcome == "slower"]
    return Decision(slower, report["reasons"], "inconclusive" in outcomes.values(), seconds)


def continuous(folder: Path, threshold: int) -> Decision:
    arguments = "--factor", str(1 + threshold / 100), "--bench", r"\.time_", "HEAD~1", "HEAD"
    done, seconds = timed(folder, "asv", "continuous", *arguments)
    if "BENCHMARKS" not in done.stdout:
        raise SystemExit(done.stdout + done.stderr)
    slower = [line for line in done.stdout.splitlines() if line.startswith("| +")]
    return Decision(slower, slower, False, seconds)


def names_the_slowdown(text: str, scenario: Scenario) -> bool:
    return scenario.factor > 1 and ("=1024/" in text or "(1024," in text)


def score(scenario: Scenario, tool: Tool, runs: int) -> list[object]:
    """Run a tool several times on a scenario, and return their row of the table."""
    with repository(scenario) as folder:
        decisions = [tool(folder, scenario.threshold) for _ in range(runs)]
    hits = sum(any(names_the_slowdown(text, scenario) for text in each.slower) for each in decisions)
    alarms = sum(not all(names_the_slowdown(text, scenario) for text in each.objections) for each in decisions)
    caught = f"{hits} of {runs}" if scenario.factor > 1 else "-"
    undecided = sum(each.inconclusive for each in decisions)
    seconds = statistics.median(each.seconds for each in decisions)
    return [scenario.title, tool.__name__, caught, f"{alarms} of {runs}", undecided, f"{seconds:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=SCENARIOS, help="a scenario; it can be given several times")
    parser.add_argument("--gates", type=int, default=10, help="for each slowdown")
    parser.add_argument("--identical", type=int, default=10, help="gates on identical code, idle and again loaded")
    parser.add_argument("--continuous", type=int, default=2, help="runs of asv continuous for each scenario")
    options = parser.parse_args()
    rows = []
    for name in options.only or SCENARIOS:
        scenario = SCENARIOS[name]
        gates = options.gates if scenario.factor > 1 else options.identical
        for tool, runs in ((gate, gates), (continuous, options.continuous)):
            if runs:
                rows.append(score(scenario, tool, runs))
                print(*rows[-1], sep="; ", file=sys.stderr, flush=True)
    show(["scenario", "tool", "caught", "false alarm", "with an inconclusive case", "median seconds"], rows)


if __name__ == "__main__":
    main()
