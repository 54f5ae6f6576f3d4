"""What verifying the built-in stream costs relative to the same chain offline, and what timing adds to its chunks."""

import argparse
import contextlib
import os
import statistics
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch

from perf.common import alternated, interleaved, show
from perf.targets import HERE, cost
from spectrobench.suite.case import Suite
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.transforms.named import BUILTIN
from spectrobench.verification.client import ALLOCATOR, SINGLE_CORE
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier
from spectrobench.worker.sampling import clock
from spectrobench.worker.sampling.timed_pass import StreamPass, pass_of
from spectrobench.worker.subjects import factory
from spectrobench.worker.subjects.workload import Workload

Rows = Iterator[list[object]]
STREAM = {"factory": "spectrobench.builtin:FrontEndStream", "stream": True}
LOG_MEL = [
    {"stft": {"n_fft": 512, "hop_length": 160}},
    "power",
    {"mel": {"sample_rate": 16_000, "n_mels": 80}},
    {"log": {"floor": 1e-10}},
]
# One clip has the shortest calls, at which any overhead of ours shows most.
SHORT_CHUNKS = {"batch": 1, "seconds": 1, "chunk": "10ms"}


def suite_of(entry: dict[str, Any], size: dict[str, Any]) -> Suite:
    benchmark = {"transform": LOG_MEL, "input": size, "implementations": {"builtin": entry}}
    return build(Document("streams", {"benchmarks": {"log_mel": benchmark}}), None, Path.cwd())


def seconds_to_verify(python: Interpreter, entry: dict[str, Any]) -> float:
    suite = suite_of(entry, {})
    return cost(Verifier(python, HERE, suite), suite.cases[0])[0]


def verification(options: argparse.Namespace) -> Rows:
    with contextlib.closing(Interpreter()) as python:
        offline = partial(seconds_to_verify, python, {"factory": BUILTIN.factory})
        offline()  # starts both servers
        figures = interleaved(partial(seconds_to_verify, python, STREAM), offline, options.pairs)
    yield ["verifying the stream, over verifying the same chain offline", *figures, "at most 2"]


class PlainLoop:
    """The loop that a user would write to time the case's stream."""

    def __init__(self, workload: Workload) -> None:
        self._stream: Any = factory.build(workload.case, workload.device.torch)
        clip = workload.tensor(workload.sample(0))
        self._chunks = [chunk.clone() for chunk in clip.split(workload.case.chunk, -1)]

    @torch.no_grad()
    def chunk_median(self) -> float:
        self._stream.reset()
        frames = []
        seconds = []
        for chunk in self._chunks:
            start = time.perf_counter()
            delivered = self._stream(chunk)
            seconds.append(time.perf_counter() - start)
            frames.append(delivered)
        return statistics.median(seconds)

    @torch.no_grad()
    def whole_pass(self) -> float:
        """A pass is long enough to be interrupted, so this leaves out the time that other work took, as ratios do."""
        self._stream.reset()
        return clock.read(lambda: [*map(self._stream, self._chunks), self._stream.flush()], on_host=True).corrected


def timings(options: argparse.Namespace) -> Rows:
    workload = Workload(suite_of(STREAM, SHORT_CHUNKS).cases[0])
    timed = pass_of(workload, "forward")
    assert isinstance(timed, StreamPass)
    plain = PlainLoop(workload)
    timed.warm_up()
    plain.whole_pass()
    chunk = alternated(lambda: statistics.median(timed.time_chunks()), plain.chunk_median, options.seconds)
    yield ["our `chunk_median` for 10 ms, over a plain loop's", *chunk, "under 1.10"]
    whole = alternated(lambda: timed.time_once().corrected, plain.whole_pass, options.seconds)
    yield ["our pass in such chunks, over a plain loop's", *whole, "under 1.10"]


def main() -> None:
    parts = {part.__name__: part for part in (verification, timings)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--pairs", type=int, default=5, help="of verifications")
    parser.add_argument("--seconds", type=float, default=10, help="of timing, for each row")
    options = parser.parse_args()
    rows = [row for name, part in parts.items() if options.only in (None, name) for row in part(options)]
    show(["What", "Medians", "Ratio", "Target"], rows)


if __name__ == "__main__":
    settings = ALLOCATOR | SINGLE_CORE  # those of a worker
    if not settings.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, "-m", "perf.streams", *sys.argv[1:]], os.environ | settings)
    main()
