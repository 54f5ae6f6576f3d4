"""Telling a torchaudio that does not match torch from a fault of the code that imports it."""

import shlex
from collections.abc import Iterable

from spectrobench.isolation.client import START_TIMEOUT, WorkerError
from spectrobench.isolation.interpreter import Interpreter
from spectrobench.results import Imported, Sources
from spectrobench.results.messages import ImportModule


def broken_torchaudio(loaded: Iterable[Imported], python: Interpreter, sources: Sources) -> str | None:
    """If a worker that stopped had loaded torchaudio, and that cannot be imported alone: why, and how to mend it."""
    if not any(file.package == "torchaudio" and not _is_the_project(file, sources) for file in loaded):
        return None
    try:
        with python.first.worker(sources, START_TIMEOUT) as worker:
            worker.call(ImportModule("torchaudio"))
    except WorkerError as error:
        torch, torchaudio = (python.software.get(name, "unknown") for name in ("torch", "torchaudio"))
        problem = f"torchaudio {torchaudio} cannot be imported beside torch {torch} ({error})"
        return f"{problem}. Install the one that matches, from where torch came: {_command(python.python, torch)}"
    return None


def _is_the_project(file: Imported, sources: Sources) -> bool:
    """Whether torchaudio is the very project under test, whose failure to import is its own fault."""
    return bool(sources.tree) and file.place in ("tree", "checkout")


def _command(python: str, torch: str) -> str:
    """Up to 2.10, a torchaudio works with the torch of its own number alone. From 2.11 it works with later ones too."""
    wanted = f"torchaudio<={torch.partition('+')[0]}"
    return shlex.join([python, "-m", "pip", "install", "--force-reinstall", "--no-deps", wanted])
