"""Exit codes, the errors that end a command with one, the errors that workers raise, and errors as safe text."""

import os
import re
import traceback
from enum import IntEnum
from typing import Literal

# How torch, cuFFT, cuBLAS, cuDNN and ONNX Runtime say that memory ran out. Most of them have no exception type for it.
_OUT_OF_MEMORY = re.compile(
    r"[Oo]ut of memory|MemoryError|(can't|Failed to) allocate memory|_ALLOC(ATION)?_FAILED|std::bad_alloc"
)


class Exit(IntEnum):
    PASSED = 0
    WRONG = 1
    BAD_INPUT = 2
    SLOWER = 3
    NOT_MEASURED = 4
    INTERRUPTED = 130


class SpectrobenchError(Exception):
    """An error that is shown to the user as one message, without a traceback."""

    exit_code = Exit.BAD_INPUT

    def __init__(self, message: object = "") -> None:
        super().__init__(printable(str(message)))


class SuiteError(SpectrobenchError):
    """A suite cannot be run as it is written."""


class NotMeasured(SpectrobenchError):
    """Something that the run depends on is unavailable."""

    exit_code = Exit.NOT_MEASURED


class Unproven(NotMeasured):
    """The code that ran is not the code that a record would name."""


class InternalError(NotMeasured):
    """spectrobench itself has failed, which says nothing about the implementation."""

    @classmethod
    def of(cls, error: BaseException) -> "InternalError":
        """Describe an unexpected exception, with the last line of spectrobench that it passed through."""
        package = os.path.dirname(__file__)
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith(package)]
        place = f" at {os.path.relpath(frames[-1].filename, package)}:{frames[-1].lineno}" if frames else ""
        return cls(f"spectrobench itself failed{place}, with {describe(error)}. Please report this")


class CardBusy(NotMeasured):
    """A GPU refused a process, as one in exclusive-process mode does while another holds it."""

    def __init__(self, message: object = "") -> None:
        super().__init__(
            message
            or "the GPU is busy or unavailable: it admits one process at a time, or another program holds it. "
            "Ratios need several processes at once. Allow that with `nvidia-smi --compute-mode=DEFAULT` or CUDA MPS, "
            "or keep to `spectrobench verify` and `spectrobench run --no-turns`, which need one"
        )


class Refusal(Exception):
    """A worker declines a task, for a reason that is no fault. The exception reaches the driver unchanged."""


class FactoryNotFound(Refusal):
    """The named module or attribute does not exist, as opposed to failing on import."""


class Unsupported(Refusal):
    """A check does not apply to this implementation, mode or device."""


class BadReference(Unsupported):
    """The user's reference gives no result, so there is nothing to compare the implementation with."""


class CannotRun(Refusal):
    """The device cannot run the case's dtype or mode, which makes the whole case unsupported."""


class BadInput(CannotRun):
    """The suite cannot be run as it is written, for a reason that only a worker can see."""


class MissingRuntime(Refusal):
    """A package or a program that runs the implementation is not installed."""


class DeviceAbsent(Refusal):
    """torch has the case's device, but the implementation's own runtime does not."""


class Malformed(Exception):
    """A result has the wrong type, shape, dtype or device. That fails the check which found it."""


class ProgramStopped(BaseException):
    """A program hung or wrote without end, and was killed.

    No check catches this, so it ends the case. Ending the case's worker then kills the program's children too.
    """

    def __init__(self, message: str, kind: Literal["timeout", "crash"]) -> None:
        super().__init__(message)
        self.kind = kind


class ProgramCrashed(Exception):
    """A signal ended a program. That is never a refusal."""


class ProgramFailed(Exception):
    """A program exited with a status other than 0. Where a probe may be refused, this counts as deliberate."""


def is_out_of_memory(error: BaseException) -> bool:
    return bool(_OUT_OF_MEMORY.search(describe(error)))


def is_card_busy(error: BaseException) -> bool:
    return isinstance(error, RuntimeError) and "busy or unavailable" in str(error)  # CUDA's own words


def declaration(feature: str) -> str:
    """Advise declaring a missing feature, if one is named. Never give this for a wrong result, which it would hide."""
    return f"if this is absent by design, declare `unsupported: [{feature}]`" if feature else ""


def describe(error: BaseException) -> str:
    """Return the type and first paragraph of an exception, on one line of bounded length."""
    text = one_line(str(error).strip().split("\n\n")[0][:600])
    return f"{type(error).__name__}: {text}".removesuffix(": ")


def one_line(text: str) -> str:
    return printable(" ".join(text.split()))


def printable(text: str) -> str:
    """Spell out control characters, so that a text can neither steer a terminal nor break XML."""
    if text.isprintable():
        return text
    return "".join(character if character.isprintable() else repr(character)[1:-1] for character in text)
