"""End-to-end times, the cost of verification, the harness's overhead, and agreement with torch's timer."""

import argparse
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
from spectrobench.project.project import Project
from spectrobench.results import Sources
from spectrobench.suite.case import PASSES, Case
from spectrobench.suite.load import load
from spectrobench.suite.select import select
from spectrobench.timing.asv_requests import AsvRequests
from spectrobench.timing.session import Session
from spectrobench.verification.client import ALLOCATOR
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier

Rows = Iterator[list[object]]
SUITE = load("default")
CASES = select(SUITE.cases, ["cpu"])
REPEATS = 15  # of each timer, in the comparison with torch's
HERE = Sources(str(Path.cwd()), (str(Path.cwd()),))


def commands(_: Interpreter, folder: Path) -> Rows:
    (folder / "bad.yaml").write_text("benchmark: {}")
    for arguments in ("--help", "verify bad.yaml", "verify default", "run quick"):
        done, seconds = timed(folder, "spectrobench", *arguments.split())
        assert done.returncode == (2 if "bad" in arguments else 0), done.stdout + done.stderr
        yield [f"`spectrobench {arguments}`", f"{seconds:.1f} s"]


def cost(verifier: Verifier, case: Case) -> tuple[float, float]:
    """Verify a case. Return the seconds, and the most GB that a worker held beyond what its fork server holds."""
    peak = 0
    finished = threading.Event()
    servers = psutil.Process().children()

    def anonymous(process: psutil.Process) -> int:
        return process.memory_info().rss - process.memory_info().shared

    def watch() -> None:
        nonlocal peak
        while not finished.wait(0.05):
            with contextlib.suppress(psutil.Error):
                peak = max([peak, *(anonymous(w) - anonymous(server) for server in servers for w in server.children())])

    threading.Thread(target=watch, daemon=True).start()
    start = time.perf_counter()
    (result,) = verifier.verify([case], None)
    finished.set()
    assert result.verdict.counts, result.verdict.reason
    return time.perf_counter() - start, peak / 1e9


def verification(python: Interpreter, _: Path) -> Rows:
    torch_size = max(server.memory_info().rss for server in psutil.Process().children()) / 1e9
    verifier = Verifier(python, HERE, SUITE)
    costs = {case.id: cost(verifier, case) for case in CASES}
    times, sizes = zip(*costs.values())
    typical = f"{statistics.median(times):.1f} s median, {max(times):.1f} s at most"
    yield ["verifying one default case", f"{typical}; {torch_size + max(sizes):.1f} GB"]
    (case,) = select(CASES, ["spectrogram/torchaudio/n_fft=1024"])
    seconds, size = costs[case.id]
    longer, larger = cost(verifier, replace(case, samples=640_000))
    yield [
        "at ten times the input",
        f"{longer / seconds:.1f} times the time, {larger / size:.1f} times the extra memory",
    ]
    seconds, size = cost(verifier, replace(case, batch=1, samples=9_600_000))
    yield ["a 10-minute clip", f"{seconds:.0f} s; {torch_size + size:.1f} GB"]


def _plain_asv_overhead(folder: Path, results: int = 4) -> float:
    """Measure plain asv's seconds per result, launched its default way, on a benchmark that only imports torch."""
    (folder / "benchmarks").mkdir(parents=True)
    (folder / "benchmarks/__init__.py").touch()
    source = f"import torchaudio\ndef time_nothing(_): pass\ntime_nothing.params = list(range({results}))\n"
    (folder / "benchmarks/plain.py").write_text(source)
    (folder / "asv.conf.json").write_text(
        '{"version": 1, "repo": ".", "branches": ["HEAD"], "environment_type": "existing"}'
    )
    git(folder, "init")
    git(folder, "commit", "--allow-empty", "-m", "empty")
    os.environ["HOME"] = str(folder)  # for asv's machine file
    timed(folder, "asv", "machine", "--yes")
    done, _ = timed(folder, "asv", "run", "--quick", "--set-commit-hash", "HEAD")
    assert done.returncode == 0, done.stdout + done.stderr
    stored = json.loads(next(folder.glob("results/*/*-*.json")).read_text())
    return stored["results"]["plain.time_nothing"][stored["result_columns"].index("duration")] / results


def harness(python: Interpreter, folder: Path) -> Rows:
    quick = load("quick")
    with contextlib.closing(Session(Project(quick))) as session:
        name = "quick_mel.torchaudio.time_forward"
        requests = AsvRequests("", session.benchmarks, session.plan, Verifier(python, HERE, quick))
        requests.verifier.verify(session.benchmarks[name].cases[:1], None)
        once = '{"repeat": 1, "warmup_time": 0}'
        start = time.perf_counter()
        for _ in range(20):
            assert requests.run([f"{name}-0", once, "None", str(folder / "result")])[-1] == 0
        ours = (time.perf_counter() - start) / 20
    plain = _plain_asv_overhead(folder / "plain")
    yield ["overhead per asv result", f"{ours:.2f} s, against {plain:.2f} s for asv's spawn: {ours / plain:.2f}"]


def agreement(python: Interpreter, folder: Path) -> Rows:
    """Compare asv's medians with those of torch's timer. The two are interleaved, so that both meet the same load."""
    ratios = []
    with contextlib.closing(Session(Project(SUITE))) as session:
        for case in select(CASES, ["mel/*/n_fft=512", "spectrogram/*/n_fft=2048"]):
            verifier = Verifier(python, HERE, SUITE)
            verifier.verify([case], None)
            for pass_name in PASSES:
                entry = session.benchmarks[f"{case.benchmark}.{case.implementation.name}.time_{pass_name}"]
                repeats = []
                for _ in range(REPEATS):
                    requests = AsvRequests("", session.benchmarks, session.plan, verifier)
                    requests.run([f"{entry.name}-{entry.cases.index(case)}", "{}", "None", str(folder / "result")])
                    timing = requests.verdict(case.id).speed.timing(pass_name)
                    assert timing
                    repeats.append(timing.median / _by_torch(case, pass_name))
                ratios.append(statistics.median(repeats))
    spread = f"{min(ratios):.2f} to {max(ratios):.2f}, median {statistics.median(ratios):.2f}"
    yield [f"{len(ratios)} medians over those of `torch.utils.benchmark`", spread]


def _by_torch(case: Case, pass_name: str) -> float:
    import torch
    from torch.utils.benchmark import Timer

    from spectrobench.worker.sampling.timed_pass import Pass
    from spectrobench.worker.subjects.workload import workload_for

    call = Pass(workload_for(case), pass_name)
    y = call.workload.record(call.x) if pass_name == "backward" else None
    run = call.run if y is None else lambda: torch.autograd.grad(y, call.x, call.g, retain_graph=True)
    return Timer("call()", globals={"call": run}).blocked_autorange(min_run_time=0.3).median


def main() -> None:
    parts = {part.__name__: part for part in (harness, verification, commands, agreement)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=parts)
    names = parser.parse_args().only or parts
    rows = []
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Interpreter()) as python:
        python.why_absent("cpu")  # this waits until the fork server has started
        for name in names:
            for row in parts[name](python, Path(scratch)):
                print(*row, sep="; ", file=sys.stderr, flush=True)
                rows.append(row)
    show(["what", "measured"], rows)


if __name__ == "__main__":
    if not ALLOCATOR.items() <= os.environ.items():  # torch's timer gets the allocator settings of the workers
        os.execve(sys.executable, [sys.executable, "-m", "perf.targets", *sys.argv[1:]], os.environ | ALLOCATOR)
    main()
