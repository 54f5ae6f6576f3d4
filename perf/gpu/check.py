"""Runs all that needs a GPU, in order of value, and rewrites the summary after each step.

Standard library only: it starts on a host where nothing of this project is installed.
"""

import argparse
import contextlib
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

from perf.gpu import summary
from perf.gpu.wheels import ROOT, WHEELS

PYTHON = "{}.{}".format(*sys.version_info)
NOT_MEASURED = 4
SECONDS = 570  # for all steps, unless told otherwise. A longer allowance stretches each step's limit.
GRACE = 10  # seconds for a step to clean up once it is told to stop
IMPORTS = "asv, filelock, jinja2, json5, PIL, psutil, pydantic, pynvml, pytest, tabulate, tqdm, xdist, yaml"


@dataclass(frozen=True)
class Step:
    name: str
    limit: float  # seconds
    arguments: tuple[str, ...]  # of `python -m`


def steps(out: Path, scratch: Path) -> list[Step]:
    def command(name: str, limit: float, line: str) -> Step:
        return Step(name, limit, ("spectrobench", *line.split(), "--require=cuda", f"--json={out / name}.json"))

    tests = "-n=auto", "--maxprocesses=5", "-rsfE", "-pno:cacheprovider", f"--basetemp={scratch / 'tests'}"
    return [
        command("smoke", 90, "verify quick --case builtin/n_fft=400/cuda"),
        Step("tests", 180, ("pytest", *tests, str(ROOT / "tests/test_cuda.py"))),
        Step("kernels", 120, ("pytest", *tests, "-k=on_the_card", str(ROOT / "tests/test_kernels.py"))),
        Step("faults", 150, ("perf.gpu.faults", str(out / "faults.md"))),
        command("default", 240, "run default --rounds 1 --no-turns"),
        command("compare", 90, "compare default --case mel/*/n_fft=512/cuda"),
        Step("device_time", 60, ("perf.gpu.device_time", str(out / "device_time.md"))),
        command("crossover", 240, "run crossover --rounds 1 --no-turns --case cpu --case threads=1/cuda"),
    ]


def lay_out(site: Path) -> None:
    """This checkout as its wheel would install it, and the collected wheels. It takes no pip, network or git."""
    shutil.copytree(ROOT / "verify/spectrobench", site / "spectrobench")
    for name in ("benchmarks", "configs"):
        shutil.copytree(ROOT / name, site / "spectrobench" / name)
    for wheel in WHEELS.glob(f"{PYTHON}/*.whl"):
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(site)


def attempt(step: Step, limit: float, folder: Path, log: Path) -> int | None:
    """The step's exit code, or None if it ran out of time."""
    with log.open("a") as output:
        print(f"\n==== {step.name}", file=output, flush=True)
        process = subprocess.Popen(
            [sys.executable, "-m", *step.arguments],
            cwd=folder, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True,
        )  # fmt: skip
    try:
        return process.wait(limit)
    except subprocess.TimeoutExpired:
        return None
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):
            with contextlib.suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(process.pid, number)
                process.wait(GRACE)


def check(chosen: list[Step], out: Path, folder: Path, deadline: float, archive: bool) -> int:
    outcomes: list[summary.Outcome] = []
    for step in chosen:
        start = time.monotonic()
        limit = min(step.limit, deadline - GRACE - start)
        code = attempt(step, limit, folder, out / "log.txt") if limit > 0 else None
        outcomes.append(summary.Outcome(step.name, code, time.monotonic() - start))
        print(f"gpu-check: {step.name}: {outcomes[-1].result} ({outcomes[-1].seconds:.0f} s)", flush=True)
        (out / "summary.md").write_text(summary.render(out, outcomes), encoding="utf-8")
        if (report := folder / ".asv/html/report.html").exists():
            shutil.copy(report, out)
        if archive:
            shutil.make_archive(str(out), "gztar", out.parent, out.name)
        if step.name == "smoke" and code == NOT_MEASURED:
            print((out / "log.txt").read_text(), file=sys.stderr)
            print("gpu-check: no CUDA case can run here. Without a GPU, use make run.", file=sys.stderr)
            break
    print(f"Results: {out / 'summary.md'}")
    codes = (NOT_MEASURED if outcome.code is None else outcome.code for outcome in outcomes)
    return next(filter(None, codes), 0)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, help="default: gpu-check/, with a copy in gpu-check.tar.gz")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="for all steps together")
    parser.add_argument("--steps", nargs="+", choices=[step.name for step in steps(ROOT, ROOT)])
    options, start = parser.parse_args(), time.monotonic()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    out = (options.out or ROOT / "gpu-check").resolve()
    out.mkdir(parents=True, exist_ok=True)
    for name in summary.FILES:  # an earlier check's must not pass for this one's
        (out / name).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory(prefix="gpu-check-") as name:
        scratch = Path(name)
        lay_out(scratch / "site")
        path = [str(scratch / "site"), str(ROOT), os.environ.get("PYTHONPATH")]
        os.environ["PYTHONPATH"] = os.environ["ASV_PYTHONPATH"] = os.pathsep.join(filter(None, path))
        os.environ["PYTHONUNBUFFERED"] = "1"
        imports = subprocess.run([sys.executable, "-c", f"import {IMPORTS}"], capture_output=True, text=True)
        if imports.returncode:
            remedy = f"Where there is a network, run `make gpu-wheels FOR_PYTHON={PYTHON}`"
            print(f"gpu-check: {imports.stderr.splitlines()[-1]}. {remedy}, and bring {WHEELS.name}/.", file=sys.stderr)
            return NOT_MEASURED
        (folder := scratch / "gpu-check").mkdir()
        chosen = [step for step in steps(out, scratch) if step.name in (options.steps or [step.name])]
        chosen = [replace(step, limit=step.limit * max(1, options.seconds / SECONDS)) for step in chosen]
        return check(chosen, out, folder, start + options.seconds, archive=options.out is None)


if __name__ == "__main__":
    try:
        sys.exit(main())
    except KeyboardInterrupt:
        sys.exit(130)
