"""What verifying a named front end costs, beside `mel_spectrogram` in the same run, and how that grows."""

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

TURNS = 3
WHISPERS = {
    "builtin": BUILTIN[1],
    "openai": {"function": "whisper:log_mel_spectrogram", "peak_over": "batch", "unsupported": "float64"},
}
CACHED_BANK = {"case": "openai", "check": "life", "reason": "it caches its bank under inference_mode"}
FRONT_ENDS = [name for name, definition in NAMED.items() if definition.default == BUILTIN]


def verify(python: Interpreter, transform: str, samples: int = 64_000, **keys: object) -> tuple[float, float]:
    """Seconds and GB, with every default check."""
    benchmark = {"transform": transform, "input": {"batch": 8, "samples": samples}, **keys}
    suite = build(Document("front ends", {"benchmarks": {transform: benchmark}}), None, Path.cwd())
    return cost(Verifier(python, HERE, suite), suite.cases[0])


def main() -> None:
    with contextlib.closing(Interpreter()) as python:
        verify(python, DEFAULT_TRANSFORM)  # starts both servers
        torch_size = max(server.memory_info().rss for server in psutil.Process().children()) / 1e9
        turns = [{name: verify(python, name)[0] for name in (DEFAULT_TRANSFORM, *FRONT_ENDS)} for _ in range(TURNS)]
        rows: list[list[object]] = []
        for name in turns[0]:
            seconds = statistics.median(turn[name] for turn in turns)
            ratio = statistics.median(turn[name] / turn[DEFAULT_TRANSFORM] for turn in turns)
            growth = verify(python, name, 640_000)[0] / seconds
            rows.append([f"`{name}`", f"{seconds:.1f} s", f"{ratio:.2f}", f"{growth:.1f}"])
            print(*rows[-1], sep="; ", file=sys.stderr, flush=True)
        long = {
            name: verify(
                python, "whisper", 30 * 16_000, implementations={name: WHISPERS[name]}, known_issues=[CACHED_BANK]
            )
            for name in WHISPERS
        }
    show(["Transform", "8 x 64,000 samples", f"Over `{DEFAULT_TRANSFORM}`", "Growth at ten times the input"], rows)
    for name, (seconds, size) in long.items():
        print(f"{name} whisper at 8 x 30 s: {seconds:.0f} s, {torch_size + size:.1f} GB")


if __name__ == "__main__":
    main()
