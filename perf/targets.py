"""End-to-end times, the cost of verification, the harness's overhead, and agreement with torch's timer."""

import contextlib
import json
import os
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import psutil

from perf.common import git, show, timed
from spectrobench.isolation.client import ALLOCATOR
from spectrobench.isolation.sources import Sources
from spectrobench.project import Project
from spectrobench.suite.case import PASSES, Case
from spectrobench.suite.load import load
from spectrobench.suite.select import select
from spectrobench.timing.cells import Cells
from spectrobench.timing.session import Session
from spectrobench.verification import Interpreter, Verifier

Rows = Iterator[list[object]]
SUITE = load("default")
CASES = select(SUITE.cases, ["cpu"])
HERE = Sources(str(Path.cwd()), (str(Path.cwd()),))


def commands(folder: Path) -> Rows:
    (folder / "bad.yaml").write_text("benchmark: {}")
    for arguments in ("--help", "verify bad.yaml", "verify default", "run quick", "run default"):
        done, seconds = timed(folder, "spectrobench", *arguments.split())
        assert done.returncode == 2 * ("bad" in arguments), done.stdout + done.stderr
        yield [f"`spectrobench {arguments}`", f"{seconds:.1f} s"]


def cost(python: Interpreter, case: Case) -> tuple[float, float]:
    """Seconds, and the largest resident size of a worker in GB."""
    peak, finished = 0, threading.Event()

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.02):
            for child in psutil.Process().children(recursive=True):
                with contextlib.suppress(psutil.Error):
                    peak = max(peak, child.memory_info().rss)

    threading.Thread(target=watch).start()
    start = time.perf_counter()
    (result,) = Verifier(python, HERE, SUITE).verify([case], None)
    finished.set()
    assert result.verdict.status == "pass", result.verdict.reason
    return time.perf_counter() - start, peak / 1e9


def verification(python: Interpreter) -> Rows:
    idle = max(child.memory_info().rss for child in psutil.Process().children()) / 1e9
    costs = [cost(python, case) for case in CASES]
    times = [seconds for seconds, _ in costs]
    typical = f"{statistics.median(times):.1f} s median, {max(times):.1f} s at most"
    yield ["verifying one default case", f"{typical}; {max(size for _, size in costs):.2f} GB"]
    case = select(CASES, ["mel/torchaudio/n_fft=512"])[0]
    (seconds, size), (long_seconds, long_size) = cost(python, case), cost(python, replace(case, samples=640_000))
    growth = (
        f"{long_seconds / seconds:.1f} times the time, {(long_size - idle) / (size - idle):.1f} times the extra memory"
    )
    yield ["at ten times the input", growth]
    for each in (case, select(CASES, ["spectrogram/torchaudio/n_fft=512"])[0]):
        yield [
            f"a 10-minute clip, {each.benchmark}",
            "{:.0f} s, {:.2f} GB".format(*cost(python, replace(each, batch=1, samples=9_600_000))),
        ]


def _spawned_cell(folder: Path, cells: int = 4) -> float:
    """Seconds per cell of plain asv, launched its default way, on a benchmark that only imports torch."""
    (folder / "benchmarks").mkdir(parents=True)
    (folder / "benchmarks/__init__.py").touch()
    source = f"import torchaudio\ndef time_nothing(_): pass\ntime_nothing.params = list(range({cells}))\n"
    (folder / "benchmarks/plain.py").write_text(source)
    (folder / "asv.conf.json").write_text('{"version": 1, "repo": "."}')
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "empty")
    os.environ["HOME"] = str(folder)
    timed(folder, "asv", "machine", "--yes")
    timed(folder, "asv", "run", "--python=same", "--quick", "--set-commit-hash", "HEAD")
    stored = json.loads(next(folder.glob("results/*/*-*.json")).read_text())
    return stored["results"]["plain.time_nothing"][stored["result_columns"].index("duration")] / cells


def harness(python: Interpreter, folder: Path) -> Rows:
    quick = load("quick")
    with contextlib.closing(Session(Project(quick))) as session:
        name = "quick_mel.torchaudio.time_forward"
        cells = Cells(session.entries, session.plan, str(Path(__file__).parents[1] / "benchmarks"), python.first, HERE)
        cells.verified = {
            v.case.id: v for v in Verifier(python, HERE, quick).verify(session.entries[name].cases[:1], None)
        }
        once, start = '{"repeat": 1, "warmup_time": 0}', time.perf_counter()
        for _ in range(20):
            assert cells.run(f"{name}-0", once, "None", str(folder / "result"), 60, ".") == ("", 0)
        ours = (time.perf_counter() - start) / 20
    theirs = _spawned_cell(folder / "plain")
    yield ["overhead per timed cell", f"{ours:.2f} s, against {theirs:.2f} s for asv's spawn: {ours / theirs:.2f}"]


def agreement(python: Interpreter, folder: Path) -> Rows:
    """A real asv cell and torch's timer take turns, so that both meet the same load."""
    ratios = []
    with contextlib.closing(Session(Project(SUITE))) as session:
        for case in select(CASES, ["mel/*/n_fft=512", "spectrogram/*/n_fft=2048"]):
            (verified,) = Verifier(python, HERE, SUITE).verify([case], None)
            for name in PASSES:
                entry = session.entries[f"{case.benchmark}.{case.implementation.name}.time_{name}"]
                turns = []
                for _ in range(5):
                    cells = Cells(
                        session.entries, session.plan, str(Path(__file__).parents[1] / "benchmarks"), python.first, HERE
                    )
                    cells.verified = {case.id: verified}
                    cells.run(f"{entry.name}-{entry.cases.index(case)}", "{}", "None", str(folder / "result"), 60, ".")
                    timing = cells.verdict(case.id).timing(name)
                    assert timing
                    turns.append(timing.median / _by_torch(case, name))
                ratios.append(statistics.median(turns))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}, median {statistics.median(ratios):.2f}"
    yield [f"{len(ratios)} medians over those of `torch.utils.benchmark`", spread]


def _by_torch(case: Case, name: str) -> float:
    import torch
    from torch.utils.benchmark import Timer

    from spectrobench.workload import training
    from spectrobench.workload.passes import Pass

    each = Pass(training.build(case), name)
    y = each.workload.record(each.x) if name == "backward" else None
    call = each.run if y is None else lambda: torch.autograd.grad(y, each.x, each.g, retain_graph=True)
    return Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=0.3).median


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        rows = list(commands(Path(scratch)))
        with contextlib.closing(Interpreter()) as python:
            python.why_absent("cpu")
            rows += [*verification(python), *harness(python, Path(scratch)), *agreement(python, Path(scratch))]
    show(["what", "measured"], rows)


if __name__ == "__main__":
    if not ALLOCATOR.items() <= os.environ.items():  # torch's timer gets the allocator settings of the workers
        os.execve(sys.executable, [sys.executable, "-m", "perf.targets"], os.environ | ALLOCATOR)
    main()
