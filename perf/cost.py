"""What verifying one case costs, and how much of that is spectrobench's own work and not the implementation's calls.

Beside a GPU the implementation's calls take almost no time, so the rest is what a user would wait for.
"""

import contextlib
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

from perf.common import show
from perf.targets import HERE, cost
from spectrobench.results.messages import Verify
from spectrobench.suite.case import Case, Suite
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.system import host
from spectrobench.verification.client import SINGLE_CORE
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier

SHAPES = {"mel_spectrogram": (8, 64_000), "stft_loss": (8, 64_000), "whisper": (16, 480_000)}
CALLS = ("forward", "record", "gradients")  # the methods of a workload that run the implementation


def suite_of(transform: str) -> Suite:
    batch, samples = SHAPES[transform]
    benchmark = {"transform": transform, "input": {"batch": batch, "samples": samples}}
    return build(Document("cost", {"benchmarks": {transform: benchmark}}), None, Path.cwd())


def on_one_core(case: Case) -> tuple[float, float]:
    """Run the checks of a case's main process here. Return the seconds in the implementation's calls, and the rest."""
    from spectrobench.worker.subjects.workload import Workload
    from spectrobench.worker.tasks import Executor

    in_calls = 0.0

    def timed(method: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **keywords: Any) -> Any:
            nonlocal in_calls
            start = time.perf_counter()
            try:
                return method(*arguments, **keywords)
            finally:
                in_calls += time.perf_counter() - start

        return call

    with contextlib.ExitStack() as stack:
        for name in CALLS:
            stack.enter_context(mock.patch.object(Workload, name, timed(getattr(Workload, name))))
        start = time.perf_counter()
        assert Executor(lambda message: None).perform(Verify(case))
    return in_calls, time.perf_counter() - start - in_calls


def main() -> None:
    rows: list[list[object]] = []
    with contextlib.closing(Interpreter()) as python:
        python.why_absent("cpu")  # this waits until the fork server has started
        for transform, (batch, samples) in SHAPES.items():
            suite = suite_of(transform)
            seconds, _ = cost(Verifier(python, HERE, suite), suite.cases[0])
            in_calls, own = on_one_core(suite.cases[0])
            share = f"{own:.1f} s, {own / (own + in_calls):.0%}"
            rows.append([f"`{transform}`, {batch} x {samples:,}", f"{seconds:.1f} s", f"{in_calls:.1f} s", share])
    show(["Case", f"Verified on {host.cores()} cores", "On one core: the implementation", "and spectrobench"], rows)


if __name__ == "__main__":
    if not SINGLE_CORE.items() <= os.environ.items():  # NumPy reads these when it is imported
        os.execve(sys.executable, [sys.executable, "-m", "perf.cost"], os.environ | SINGLE_CORE)
    main()
