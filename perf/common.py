"""What the benchmarks share: running commands in scratch repositories, alternating two timings, and tables."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from tabulate import tabulate


def timed(folder: Path, module: str, *arguments: str) -> tuple[subprocess.CompletedProcess[str], float]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", module, *arguments], cwd=folder, capture_output=True, text=True)
    return done, time.perf_counter() - start


def git(folder: Path, *arguments: str) -> None:
    identity = {f"GIT_{who}_{what}": "benchmark" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    subprocess.run(["git", *arguments], cwd=folder, env=os.environ | identity, check=True, capture_output=True)


def alternated(ours: Callable[[], float], plain: Callable[[], float], seconds: float) -> list[object]:
    """Take both timings in alternating order. Return their medians, and the ratio with its quartiles."""
    above: list[float] = []
    below: list[float] = []
    order = [(above, ours), (below, plain)]
    end = time.monotonic() + seconds
    while len(above) < 4 or time.monotonic() < end:
        for timings, measure in order:
            timings.append(measure())
        order.reverse()
    low, ratio, high = statistics.quantiles([a / b for a, b in zip(above, below)])
    both = f"{1e3 * statistics.median(above):.3f} ms over {1e3 * statistics.median(below):.3f} ms"
    return [both, f"{ratio:.3f} (quartiles {low:.3f} to {high:.3f})"]


def interleaved(numerator: Callable[[], float], denominator: Callable[[], float], pairs: int) -> list[object]:
    """Time both in alternating order. Return their median seconds, and their ratio with its range."""
    above: list[float] = []
    below: list[float] = []
    for index in range(pairs):
        order = [(above, numerator), (below, denominator)]
        if index % 2:
            order.reverse()
        for seconds, measure in order:
            seconds.append(measure())
    ratios = sorted(a / b for a, b in zip(above, below))
    medians = f"{statistics.median(above):.1f} s over {statistics.median(below):.1f} s"
    return [medians, f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"]


def show(headers: list[str], rows: list[list[object]]) -> None:
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True), end="\n\n", flush=True)
