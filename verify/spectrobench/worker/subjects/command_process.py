"""Finding a command's program, and running it once within limits on its time and on what it writes."""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from spectrobench.errors import (
    BadInput,
    FactoryNotFound,
    MissingRuntime,
    ProgramCrashed,
    ProgramFailed,
    ProgramStopped,
    one_line,
)

POLL_SECONDS = 0.01  # between two looks at a running program's time and files
# A program may print or write this much, and beyond that this much for each number that is expected of it.
SPARE_BYTES = 32 * 10**6
BYTES_PER_NUMBER = 32
KEPT_BYTES = 2048  # from each end of what a program prints
QUOTED_CHARACTERS = 150  # from each end of that, in a message
NOT_INSTALLED_STATUS = (
    127  # a shell exits with this if it lacks a program, and the dynamic loader if it lacks a library
)
SHELLS_SIGNAL_STATUS = 128  # a shell script whose program dies of signal n exits with this plus n


def find_program(name: str, folder: Path) -> str:
    """Return the path of the program that a shell in this folder would run."""
    if os.sep not in name:
        search_path = os.pathsep.join(str(folder / entry) for entry in os.get_exec_path())
        if found := shutil.which(name, path=search_path):
            return found
        if (folder / name).is_file():
            raise BadInput(f"{name} is not on PATH. For the file beside the suite, write ./{name}")
        raise MissingRuntime(f"{name} is not on PATH. Install it, or write its path in `command`")
    path = folder / name
    if not path.is_file():
        raise FactoryNotFound(f"there is no program {name} in the suite's folder. Build it, or correct its path")
    if not os.access(path, os.X_OK):
        raise BadInput(f"{name} is not executable. Run `chmod +x` on it, or name its interpreter first")
    return str(path)


@dataclass(frozen=True)
class ProgramRun:
    """One start of a program. It stays in the worker's process group, so that its children end with the worker."""

    name: str  # as the suite writes it
    arguments: Sequence[str]  # the first is the program's path
    output: Path  # in a temporary folder, which also takes what the program prints
    samples: int  # of the clip
    numbers: int  # that the output should hold
    timeout: float

    def run(self, folder: Path, variables: Mapping[str, str]) -> None:
        """Run the program in this folder, and raise unless it exits with status 0."""
        process = self._start(folder, variables)
        try:
            status = self._wait(process)
        finally:
            process.kill()
            process.wait()
            if printed := self._printed():
                print(printed, file=sys.stderr)  # a report shows this if the case fails
        if status < 0:
            raise ProgramCrashed(self.with_its_words(f"{self.name} crashed with {_signal_name(-status)}"))
        if status - SHELLS_SIGNAL_STATUS in signal.valid_signals():
            meaning = f"which is how a shell reports {_signal_name(status - SHELLS_SIGNAL_STATUS)}"
            raise ProgramCrashed(self.with_its_words(f"{self.name} exited with status {status}, {meaning}"))
        if status == NOT_INSTALLED_STATUS:
            problem = f"{self.name} exited with status {status}, so something that it needs is not installed"
            raise MissingRuntime(self.with_its_words(problem))
        if status:
            raise ProgramFailed(self.with_its_words(f"{self.name} exited with status {status}"))

    def with_its_words(self, problem: str) -> str:
        """Add what the program printed to a message, or both ends of that if it is long."""
        words = one_line(self._printed())
        if len(words) > 2 * QUOTED_CHARACTERS:
            words = f"{words[:QUOTED_CHARACTERS]} ... {words[-QUOTED_CHARACTERS:]}"
        return f'{problem}; it printed "{words}"' if words else problem

    @property
    def _log(self) -> Path:
        return self.output.with_name("printed")

    def _start(self, folder: Path, variables: Mapping[str, str]) -> subprocess.Popen[bytes]:
        environment = {**os.environ, **variables, "PWD": str(folder), "OLDPWD": os.getcwd()}  # as after `cd`
        with self._log.open("ab") as log:
            try:
                return subprocess.Popen(
                    self.arguments, cwd=folder, env=environment, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            except OSError as error:
                remedy = "Build it for this machine, or if it is a script, name its interpreter first"
                raise BadInput(f"{self.name} cannot be started: {error.strerror}. {remedy}") from None

    def _wait(self, process: subprocess.Popen[bytes]) -> int:
        deadline = time.monotonic() + self.timeout
        while True:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(POLL_SECONDS)
            if excess := self._excess():
                raise ProgramStopped(self.with_its_words(f"{self.name} {excess}"), "crash")
            if process.returncode is not None:
                return process.returncode
            if time.monotonic() > deadline:
                problem = f"{self.name} timed out after {self.timeout:g} s on a clip of {self.samples:,} samples"
                raise ProgramStopped(f"{self.with_its_words(problem)}. If it needs longer, raise `timeout`", "timeout")

    def _excess(self) -> str | None:
        """Say what the program has written far too much of, if anything."""
        limit = SPARE_BYTES + BYTES_PER_NUMBER * self.numbers
        too_much = f"more than {limit // 10**6:,} MB for a clip of {self.samples:,} samples"
        if _size(self._log) > limit:
            return f"printed {too_much}"
        if _size(self.output) > limit:
            return f"wrote far too large an output: {too_much}, where {self.numbers:,} numbers are expected"
        return None

    def _printed(self) -> str:
        """Return what the program printed, or both ends of it. The name of the temporary folder is left out."""
        size = _size(self._log)
        if not size:
            return ""
        with self._log.open("rb") as log:
            content = log.read(2 * KEPT_BYTES)
            if size > len(content):
                log.seek(size - KEPT_BYTES)
                content = content[:KEPT_BYTES] + b"\n...\n" + log.read(KEPT_BYTES)
        return content.decode(errors="replace").replace(f"{self.output.parent}{os.sep}", "").strip()


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except OSError:
        return 0


def _signal_name(number: int) -> str:
    name = {each.value: each.name for each in signal.Signals}.get(number, f"signal {number}")
    return f"{name}, {signal.strsignal(number)}"
