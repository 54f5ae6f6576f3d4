"""Measure what verifying each named front end costs, relative to `mel_spectrogram`, and how that grows with length."""

import contextlib
import statistics
import sys
from pathlib import Path

import psutil

from perf.common import show
from perf.targets import HERE, cost
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.transforms.named import BUILTIN, DEFAULT_TRANSFORM, NAMED
from spectrobench.verification.interpreter import Interpreter
from spectrobench.verification.verifier import Verifier

REPEATS = 3
WHISPERS = {
    "builtin": BUILTIN.factory,
    "openai": {"function": "whisper:log_mel_spectrogram", "peak_over": "batch", "unsupported": "float64"},
}
CACHED_BANK = {"case": "openai", "check": "life", "reason": "it caches its bank under inference_mode"}
FRONT_ENDS = [name for name, definition in NAMED.items() if definition.default == BUILTIN]


def verify(python: Interpreter, transform: str, samples: int = 64_000, **keys: object) -> tuple[float, float]:
    """Verify one case with every default check, and return the seconds and the GB that this took."""
    benchmark = {"transform": transform, "input": {"batch": 8, "samples": samples}, **keys}
    suite = build(Document("front ends", {"benchmarks": {transform: benchmark}}), None, Path.cwd())
    return cost(Verifier(python, HERE, suite), suite.cases[0])


def main() -> None:
    with contextlib.closing(Interpreter()) as python:
        verify(python, DEFAULT_TRANSFORM)  # starts both servers
        torch_size = max(server.memory_info().rss for server in psutil.Process().children()) / 1e9
        names = [DEFAULT_TRANSFORM, *FRONT_ENDS]
        times: dict[str, list[float]] = {name: [] for name in names}
        for _ in range(REPEATS):  # interleaved, so that a load spike affects all of them alike
            for name in names:
                times[name].append(verify(python, name)[0])
        rows: list[list[object]] = []
        for name in names:
            seconds = statistics.median(times[name])
            ratio = statistics.median(own / mel for own, mel in zip(times[name], times[DEFAULT_TRANSFORM]))
            growth = verify(python, name, 640_000)[0] / seconds
            rows.append([f"`{name}`", f"{seconds:.1f} s", f"{ratio:.2f}", f"{growth:.1f}"])
            print(*rows[-1], sep="; ", file=sys.stderr, flush=True)
        long_clips = {
            name: verify(python, "whisper", 30 * 16_000, implementations={name: entry}, known_issues=[CACHED_BANK])
            for name, entry in WHISPERS.items()
        }
    relative = f"Relative to `{DEFAULT_TRANSFORM}`"
    show(["Transform", "Time for 8 x 64,000 samples", relative, "Growth at ten times the input"], rows)
    for name, (seconds, size) in long_clips.items():
        print(f"{name} whisper at 8 x 30 s: {seconds:.0f} s, {torch_size + size:.1f} GB")


if __name__ == "__main__":
    main()
