"""Our timings of JAX and ONNX ports over a plain loop's, and what verifying a C program costs relative to torch."""

import argparse
import contextlib
import os
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from perf.common import alternated, interleaved, show
from perf.targets import HERE, cost
from spectrobench.suite.case import Suite
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.transforms.named import BUILTIN
from spectrobench.verification.client import ALLOCATOR, SINGLE_CORE
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier
from spectrobench.worker.sampling.timed_pass import Pass, pass_of
from spectrobench.worker.subjects.onnx_file import model_path
from spectrobench.worker.subjects.workload import Workload

Rows = Iterator[list[object]]
SHAPES = [(1, 16_000), (8, 64_000)]  # one second, at which any overhead of ours shows, and the default suite's
BLOCK_CALLS = 5
MEL = {"sample_rate": 16_000, "n_fft": 512, "hop_length": 160, "n_mels": 80}
C_PROGRAM = Path(__file__).parents[1] / "tests/programs/log_mel.c"
C_BUILDS = {"an FFT": ["-DFFT"], "a plain DFT": []}
C_COMPUTES = [
    {"stft": {"n_fft": MEL["n_fft"], "hop_length": MEL["hop_length"]}},
    "power",
    {"mel": {"sample_rate": MEL["sample_rate"], "n_mels": MEL["n_mels"]}},
    {"log": {"floor": 1e-10}},
]


def jax_spectrogram(n_fft: int, hop_length: int) -> Callable[..., Any]:
    import jax
    from jax.scipy.signal import stft

    def power(x: Any) -> Any:
        z = stft(x, nperseg=n_fft, noverlap=n_fft - hop_length, boundary="even", padded=False)[2] * (n_fft / 2)
        return z.real**2 + z.imag**2

    return jax.jit(power)


def suite_of(transform: object, params: dict[str, int], entry: dict[str, str], shape: tuple[int, int]) -> Suite:
    size = {"batch": shape[0], "samples": shape[1]}
    benchmark = {"transform": transform, "params": params, "input": size, "implementations": {"port": entry}}
    return build(Document("ports", {"benchmarks": {"port": benchmark}}), None, Path.cwd())


def seconds_to_verify(python: Interpreter, entry: dict[str, str]) -> float:
    suite = suite_of(C_COMPUTES, {}, entry, SHAPES[-1])
    return cost(Verifier(python, HERE, suite), suite.cases[0])[0]


def over_a_plain_loop(timed: Pass, plain: Callable[[], object], seconds: float) -> list[object]:
    """Alternate blocks of our timed call and of a plain one. Return their medians, and the ratio with its quartiles."""

    def time_plain() -> float:
        start = time.perf_counter()
        plain()
        return time.perf_counter() - start

    def block(measure: Callable[[], float]) -> float:
        return statistics.median(measure() for _ in range(BLOCK_CALLS))

    timed.warm_up()
    plain()
    return alternated(partial(block, lambda: timed.time_once().wall), partial(block, time_plain), seconds)


def jax_timings(shape: tuple[int, int], seconds: float) -> Rows:
    params = {"n_fft": 512, "hop_length": 128}
    entry = {"factory": "perf.ports:jax_spectrogram", "arrays": "jax"}
    workload = Workload(suite_of("spectrogram", params, entry, shape).cases[0])  # this binds JAX's pool
    import jax

    forward = jax_spectrogram(**params)

    @jax.jit
    def forward_backward(x: Any, g: Any) -> Any:
        y, pullback = jax.vjp(forward, x)
        return y, pullback(g)

    x = jax.device_put(workload.sample(0))
    g = jax.device_put(workload.upstream_gradient(shape))
    plain_calls = {
        "forward": lambda: forward(x).block_until_ready(),
        "forward_backward": lambda: jax.block_until_ready(forward_backward(x, g)),
    }
    for name, plain in plain_calls.items():
        yield [f"JAX spectrogram, {name}", *over_a_plain_loop(pass_of(workload, name), plain, seconds)]


def onnx_timings(shape: tuple[int, int], seconds: float) -> Rows:
    entry = {"onnx": "onnx_asr:preprocessors/data/nemo80_conv.onnx"}
    workload = Workload(suite_of("nemo", {"features": 80}, entry, shape).cases[0])
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = workload.case.threads
    session = onnxruntime.InferenceSession(model_path(workload.case.implementation), options)
    inputs = {"waveforms": workload.sample(0), "waveforms_lens": np.full(shape[0], shape[1])}
    plain = partial(session.run, ["features"], inputs)
    yield ["ONNX `nemo`, forward", *over_a_plain_loop(pass_of(workload, "forward"), plain, seconds)]


def timings(options: argparse.Namespace) -> Rows:
    for runtime in (onnx_timings, jax_timings):
        for shape in SHAPES:
            for what, *figures in runtime(shape, options.seconds):
                yield [f"{what} at {shape[0]} x {shape[1]:,}, over a plain loop", *figures, "0.95 to 1.05"]


def verification(options: argparse.Namespace) -> Rows:
    with tempfile.TemporaryDirectory() as scratch, contextlib.closing(Interpreter()) as python:
        in_torch = partial(seconds_to_verify, python, {"factory": BUILTIN.factory})
        in_torch()  # starts both servers
        for name, flags in C_BUILDS.items():
            program = Path(scratch, "log_mel")
            subprocess.run(["cc", "-O2", *flags, "-o", program, C_PROGRAM, "-lm"], check=True)
            command = " ".join([shlex.quote(str(program)), "{input.raw}", "{output.raw}", *map(str, MEL.values())])
            entry = {"command": command, "layout": "frames_bands"}
            in_c = partial(seconds_to_verify, python, entry)
            what = f"verifying a log-mel in C with {name}, over the built-in one in torch"
            yield [what, *interleaved(in_c, in_torch, options.pairs), "at most 2"]


def main() -> None:
    parts = {part.__name__: part for part in (verification, timings)}  # JAX comes last, since nothing may fork after it
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=parts)
    parser.add_argument("--pairs", type=int, default=3, help="of verifications, for each row")
    parser.add_argument("--seconds", type=float, default=5, help="of timing, for each row")
    options = parser.parse_args()
    rows = []
    for name, part in parts.items():
        if options.only in (None, name):
            for row in part(options):
                print(*row, sep="; ", file=sys.stderr, flush=True)
                rows.append(row)
    show(["What", "Medians", "Ratio", "Target"], rows)


if __name__ == "__main__":
    settings = ALLOCATOR | SINGLE_CORE  # those of a worker
    if not settings.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, "-m", "perf.ports", *sys.argv[1:]], os.environ | settings)
    main()
