"""How often is the gate right, beside `asv continuous` on the same commits?"""

import argparse
import contextlib
import json
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from perf.common import git, show, timed

SUITE = """
benchmarks:
  mel:
    transform: mel_spectrogram
    implementations: {mine: "features:build"}
    params: {n_fft: [256, 400, 512, 1024, 2048, 4096], n_mels: 40}
    input: {batch: 4, samples: 16000}
"""
# Only the forward pass of one size slows down, by a share of whatever it took. The extra work of `every` calls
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
    factor: float = 1.0  # on the mean time
    every: int = 1  # one call in this many is slower
    threshold: int = 10
    is_loaded: bool = False  # whether another process keeps one core busy


SCENARIOS = {
    "identical code": Scenario(),
    "identical code, one core loaded": Scenario(is_loaded=True),
    "one case 20% slower": Scenario(1.2),
    "one case 10% slower, threshold 5": Scenario(1.1, threshold=5),
    "one case 4.7 times slower, all in every tenth call": Scenario(4.7, every=10),
    "one case 30% slower, all in every tenth call": Scenario(1.3, every=10),
}


class Trial(NamedTuple):
    slower: list[str]
    objections: list[str]  # all that blocks, so also an undecided case that looks slower
    inconclusive: bool
    seconds: float


@contextlib.contextmanager
def repository(scenario: Scenario) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch, contextlib.ExitStack() as stack:
        folder = Path(scratch)
        git(folder, "init")
        (folder / "spectrobench.yaml").write_text(SUITE)
        timed(folder, "spectrobench", "init")
        for each in (1.0, scenario.factor):
            (folder / "features.py").write_text(FEATURES.format(factor=each, every=scenario.every))
            git(folder, "add", ".")
            git(folder, "commit", "--allow-empty", "-m", f"factor {each}")
        if scenario.is_loaded:
            stack.callback(subprocess.Popen([sys.executable, "-c", "while True: pass"]).kill)
        yield folder


def gate(folder: Path, threshold: int) -> Trial:
    arguments = "--baseline", "HEAD~1", "--threshold", str(threshold), "--json", "gate.json"
    done, seconds = timed(folder, "spectrobench", "gate", *arguments)
    if done.returncode not in (0, 3, 4):
        raise SystemExit(done.stdout + done.stderr)
    report = json.loads((folder / "gate.json").read_text())
    outcomes = {case["id"]: case["comparison"]["outcome"] for case in report["cases"]}
    slower = [case for case in outcomes if outcomes[case] == "slower"]
    return Trial(slower, report["reasons"], "inconclusive" in outcomes.values(), seconds)


def continuous(folder: Path, threshold: int) -> Trial:
    arguments = "--factor", str(1 + threshold / 100), "--bench", r"\.time_", "HEAD~1", "HEAD"
    done, seconds = timed(folder, "asv", "continuous", *arguments)
    if "BENCHMARKS" not in done.stdout:
        raise SystemExit(done.stdout + done.stderr)
    slower = [line for line in done.stdout.splitlines() if line.startswith("| +")]
    return Trial(slower, slower, False, seconds)


def is_planted(text: str, factor: float) -> bool:
    return factor > 1 and ("=1024/" in text or "(1024," in text)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gates", type=int, default=10, help="for each slowdown")
    parser.add_argument("--identical", type=int, default=10, help="gates on identical code, idle and again loaded")
    parser.add_argument("--continuous", type=int, default=2, help="runs of asv continuous for each scenario")
    options, rows = parser.parse_args(), []
    for name, scenario in SCENARIOS.items():
        factor = scenario.factor
        gates = options.gates if factor > 1 else options.identical
        for tool, count in ((gate, gates), (continuous, options.continuous)):
            if not count:
                continue
            with repository(scenario) as folder:
                trials = [tool(folder, scenario.threshold) for _ in range(count)]
            hits = sum(any(is_planted(text, factor) for text in trial.slower) for trial in trials)
            alarms = sum(not all(is_planted(text, factor) for text in trial.objections) for trial in trials)
            caught, undecided = f"{hits} of {count}" if factor > 1 else "-", sum(t.inconclusive for t in trials)
            seconds = statistics.median(trial.seconds for trial in trials)
            row: list[object] = [name, tool.__name__, caught, f"{alarms} of {count}", undecided, f"{seconds:.0f}"]
            print(*row, sep="; ", file=sys.stderr, flush=True)
            rows.append(row)
    show(["scenario", "tool", "caught", "false alarm", "with an inconclusive case", "median seconds"], rows)


if __name__ == "__main__":
    main()
