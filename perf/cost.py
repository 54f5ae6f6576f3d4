"""What verifying a loss costs, as a multiple of what verifying a mel spectrogram does."""

import argparse
import contextlib
import statistics
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from perf.common import show, timed
from perf.front_ends import verify
from spectrobench.verification.interpreter import Interpreter

LOSSES = {
    "the built-in": "spectrobench.builtin:SpectralLoss",
    "auraloss": {"factory": "auraloss.freq:MultiResolutionSTFTLoss", "channel_axis": True},
}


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


def verify_command(folder: Path, transform: str) -> float:
    (folder / "suite.yaml").write_text(f"benchmarks: {{one: {{transform: {transform}}}}}")
    done, seconds = timed(folder, "spectrobench", "verify", "suite.yaml")
    assert done.returncode == 0, done.stdout + done.stderr
    return seconds


def verify_case(python: Interpreter, transform: str, **settings: Any) -> float:
    seconds, *_ = verify(python, transform, **settings)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pairs", type=int, default=2, help="of measurements, for each row")
    pairs = parser.parse_args().pairs
    with tempfile.TemporaryDirectory() as scratch:
        loss = partial(verify_command, Path(scratch), "stft_loss")
        mel = partial(verify_command, Path(scratch), "mel_spectrogram")
        rows: list[list[object]] = [
            ["`verify` of `stft_loss` over `verify` of `mel_spectrogram`", *interleaved(loss, mel, pairs)]
        ]
    with contextlib.closing(Interpreter()) as python:
        mel = partial(verify_case, python, "mel_spectrogram")
        mel()  # starts both servers
        for name, entry in LOSSES.items():
            loss = partial(verify_case, python, "stft_loss", implementations={"loss": entry})
            rows.append([f"the two cases alone, with {name}", *interleaved(loss, mel, pairs)])
    show(["What", "Medians", "Ratio"], rows)


if __name__ == "__main__":
    main()
