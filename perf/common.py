"""Running commands in scratch repositories."""

import os
import subprocess
import sys
import time
from pathlib import Path

from tabulate import tabulate


def timed(folder: Path, module: str, *arguments: str) -> tuple[subprocess.CompletedProcess[str], float]:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-m", module, *arguments], cwd=folder, capture_output=True, text=True)
    return done, time.perf_counter() - start


def git(folder: Path, *arguments: str) -> None:
    identity = {f"GIT_{who}_{what}": "benchmark" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    subprocess.run(["git", *arguments], cwd=folder, env=os.environ | identity, check=True, capture_output=True)


def show(headers: list[str], rows: list[list[object]]) -> None:
    print(tabulate(rows, headers, tablefmt="github", disable_numparse=True), end="\n\n", flush=True)
