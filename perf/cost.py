"""What verifying costs: the default suite over an older spectrobench's, and a loss over a mel spectrogram, in turns."""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from unittest import mock

from perf.common import show, timed
from perf.front_ends import verify
from spectrobench.verification.interpreter import Interpreter

ROOT = Path(__file__).parents[1]
FIRST_RELEASE = "b7d2e35"
LOSSES = {
    "the built-in": "spectrobench.builtin:SpectralLoss",
    "auraloss": {"factory": "auraloss.freq:MultiResolutionSTFTLoss", "channel_axis": True},
}


def in_turns(what: str, over: Callable[[], float], under: Callable[[], float], turns: int) -> list[object]:
    pairs = [(over(), under()) if turn % 2 else (under(), over())[::-1] for turn in range(turns)]
    ratios, medians = sorted(a / b for a, b in pairs), map(statistics.median, zip(*pairs))
    seconds = " over ".join(f"{median:.1f} s" for median in medians)
    return [what, seconds, f"{statistics.median(ratios):.2f} ({ratios[0]:.2f} to {ratios[-1]:.2f})"]


def command(folder: Path, suite: str, package: Path | None = None) -> float:
    with mock.patch.dict(os.environ, {"PYTHONPATH": str(package)} if package else {}):
        done, seconds = timed(folder, "spectrobench", "verify", suite)
    assert done.returncode == 0, done.stdout + done.stderr
    return seconds


def unpack(revision: str, folder: Path) -> Path:
    """Laid out as its wheel is."""
    folder.mkdir()
    archive = subprocess.run(["git", "archive", revision], cwd=ROOT, check=True, capture_output=True).stdout
    subprocess.run(["tar", "x"], cwd=folder, input=archive, check=True)
    for name in ("configs", "benchmarks"):
        shutil.move(folder / name, folder / "verify/spectrobench")
    return folder / "verify"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--against", default=FIRST_RELEASE, metavar="REVISION")
    parser.add_argument("--turns", type=int, default=5, help="for the default suite; a loss gets half as many")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder, few = Path(scratch), max(1, options.turns // 2)
        older = unpack(options.against, folder / "older")
        what = f"`verify default` over that of {options.against}"
        row = in_turns(
            what, lambda: command(folder, "default"), lambda: command(folder, "default", older), options.turns
        )
        show(["What", "Medians", "Ratio"], [row])
        for name in ("stft_loss", "mel_spectrogram"):
            (folder / f"{name}.yaml").write_text(f"benchmarks: {{one: {{transform: {name}}}}}")
        loss, mel = (lambda name=name: command(folder, f"{name}.yaml") for name in ("stft_loss", "mel_spectrogram"))
        rows = [in_turns("`verify` of `stft_loss` over `verify` of `mel_spectrogram`", loss, mel, few)]
    with contextlib.closing(Interpreter()) as python:
        verify(python, "mel_spectrogram")  # starts both servers
        for name, entry in LOSSES.items():

            def case(entry: object = entry) -> float:
                return verify(python, "stft_loss", implementations={"loss": entry})[0]

            rows.append(
                in_turns(f"the two cases alone, with {name}", case, lambda: verify(python, "mel_spectrogram")[0], few)
            )
    show(["What", "Medians", "Ratio"], rows)


if __name__ == "__main__":
    main()
