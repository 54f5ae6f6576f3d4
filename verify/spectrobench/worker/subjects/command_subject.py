"""An implementation that is a program, which reads a clip from one file and writes its features to another."""

import contextlib
import math
import os
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spectrobench.errors import Malformed
from spectrobench.suite import command
from spectrobench.suite.case import Case
from spectrobench.transforms.transform import Shape
from spectrobench.worker import user_imports
from spectrobench.worker.subjects import command_files
from spectrobench.worker.subjects.command_process import ProgramRun, find_program
from spectrobench.worker.subjects.numpy_subject import NumpySubject

THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "RAYON_NUM_THREADS",
    "GOMAXPROCS",
)
THREADS_NOT_BOUND = "`threads` cannot bind a command. It gets OMP_NUM_THREADS and the like, which it may ignore"
NO_BYTECODE = {"PYTHONDONTWRITEBYTECODE": "1"}  # so that a Python script leaves the user's tree alone
# glibc then fills each new block with the complement of this byte. That reads as 51,015 in a float and 2e35 in a
# double, and is finite, so that a product with zero stays harmless. Blocks from its per-thread cache are never filled.
DIRTY_MEMORY = {"MALLOC_PERTURB_": str(0xB8), "GLIBC_TUNABLES": "glibc.malloc.tcache_count=0"}
NO_FILES = dict.fromkeys(command.INPUTS + command.OUTPUTS, os.devnull)  # paths for placeholders that do not matter

Reader = Callable[[Path, Shape], np.ndarray]  # reads an output file, given the shape that it should have

_remembered: dict[tuple[object, ...], np.ndarray] | None = None  # outputs, within `remembering_outputs`


@contextlib.contextmanager
def remembering_outputs() -> Iterator[None]:
    """Within the block, start a program only once for each clip. A diagnosis asks for some clips again and again."""
    global _remembered
    _remembered = {}
    try:
        yield
    finally:
        _remembered = None


class CommandSubject(NumpySubject):
    _has_started = False

    @classmethod
    def load(cls, case: Case) -> None:
        """Find the program, and count it as code."""
        program = command.arguments(case, NO_FILES)[0]
        if os.sep in program:  # it is noted even if it is absent, which tells a commit that lacks it
            user_imports.note_file(user_imports.in_project(Path(case.implementation.folder, program)))
        user_imports.note_file(_in_project(find_program(_in_project(program), _folder(case))))

    def build(self) -> Callable[..., Any]:
        if self.case.threads > 1:
            self.remarks.append(THREADS_NOT_BOUND)
        self.on_dirty_memory = lambda clip: self._run(clip, self._read_features, DIRTY_MEMORY)
        return lambda clip: self._output_for(clip, self._read_features)

    def as_written(self, clip: np.ndarray) -> np.ndarray:
        """Return the output for one clip, whatever the transform expects. That of a raw file is flat."""
        return self._output_for(clip, _read_as_written)

    def _output_for(self, clip: np.ndarray, read: Reader) -> np.ndarray:
        if _remembered is None:
            return self._run(clip, read, {})
        # A raw file's shape depends on the layout and on the transform that is expected.
        key = read.__name__, self.convention.layout, self._output_shape((1, len(clip))), clip.tobytes()
        if key not in _remembered:
            _remembered[key] = self._run(clip, read, {})
        return _remembered[key].copy()

    def _run(self, clip: np.ndarray, read: Reader, variables: dict[str, str]) -> np.ndarray:
        """Run the program on one clip, with these further environment variables, and read what it wrote."""
        case = self.case
        names = set(command.placeholders(case.implementation.source))
        (output_name,) = names & set(command.OUTPUTS)
        shape = self._output_shape((1, len(clip)))[1:]
        threads = dict.fromkeys(THREAD_VARIABLES, str(case.threads))
        # The worker's own folder is removed even if the worker is killed.
        with tempfile.TemporaryDirectory(dir=os.environ.get("SPECTROBENCH_SCRATCH"), ignore_cleanup_errors=True) as own:
            files = Path(own)
            for name in names & set(command.INPUTS):
                command_files.write_clip(files / name, clip, case.sample_rate)
            run = ProgramRun(
                name=command.words(case.implementation.source)[0],
                arguments=_arguments(case, files),
                output=files / output_name,
                samples=len(clip),
                numbers=math.prod(shape),
                timeout=case.timeout,
            )
            with contextlib.nullcontext() if self._has_started else _noting_named_files(case):
                self._has_started = True
                run.run(_folder(case), NO_BYTECODE | threads | variables)
            try:
                return read(run.output, shape)
            except Malformed as error:  # its message is the end of a sentence about the file
                raise Malformed(run.with_its_words(f"the {{{output_name}}} of {run.name} {error}")) from None

    def _read_features(self, path: Path, shape: Shape) -> np.ndarray:
        time_axis = -2 if self.convention.layout == "frames_bands" else -1
        return command_files.read_features(path, shape, time_axis, self.transform.output.is_complex)


def _read_as_written(path: Path, shape: Shape) -> np.ndarray:
    return command_files.read(path)


@contextlib.contextmanager
def _noting_named_files(case: Case) -> Iterator[None]:
    """Count each file that the arguments name as code, unless the program writes it within the block, as a log."""
    arguments = command.arguments(case, NO_FILES)[1:]
    names = [*arguments, *(argument.partition("=")[2] for argument in arguments)]
    named = [Path(case.implementation.folder, name) for name in names]
    before = {path: _stamp(user_imports.in_project(path, needed=False)) for path in named}
    try:
        yield
    finally:
        for path, stamp in before.items():
            own = user_imports.in_project(path)  # which reports a file that a commit still lacks
            if stamp and stamp == _stamp(own):
                user_imports.note_file(own)


def _stamp(path: Path) -> tuple[int, int] | None:
    """Return what changes when a file is written, or None if there is no file."""
    if not os.path.isfile(path):
        return None
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _folder(case: Case) -> Path:
    return user_imports.in_project(case.implementation.folder)


def _arguments(case: Case, files: Path) -> list[str]:
    """Return the program's path and its arguments, for temporary files in the folder `files`."""
    paths = {name: str(files / name) for name in command.INPUTS + command.OUTPUTS}
    program, *arguments = map(_in_project, command.arguments(case, paths))
    return [_in_project(find_program(program, _folder(case))), *arguments]


def _in_project(word: str) -> str:
    """Make an absolute path, alone or after `--option=`, point into the checkout, as a relative one does by itself."""
    for path in (word, word.partition("=")[2]):
        if os.path.isabs(path) and os.path.isfile(path):
            return word.removesuffix(path) + str(user_imports.in_project(path, needed=False))
    return word
