"""Telling from an exception's traceback whether it is spectrobench's fault, a deliberate refusal or a user's bug."""

import dis
import os
import re
import traceback
from pathlib import Path
from types import FrameType, TracebackType

import numpy as np
import torch

from spectrobench.errors import CannotRun, Malformed, Refusal, is_card_busy, is_out_of_memory, one_line

PACKAGE = Path(__file__).parents[2]
_WORKER = PACKAGE / "worker"
# Every import, build and call of an implementation passes through one of these folders.
_CALLERS = (_WORKER / "subjects", _WORKER / "sampling")
_NOT_THE_USERS = (PACKAGE, Path(torch.__file__).parent, Path(np.__file__).parent)
_SHIPPED = (PACKAGE / "builtin", PACKAGE / "configs")  # implementations, although they lie in the package
SHOWN_FRAMES = 8  # of a traceback, the innermost
_TORCHS_ASSERTIONS = ("_assert", "_check")  # how the names of torch's functions for writing an assertion start
_JAX_NEEDS_VALUES = (
    "ConcretizationTypeError",
    "NonConcreteBooleanIndexError",
    "TracerArrayConversionError",
    "TracerBoolConversionError",
    "TracerIntegerConversionError",
)
_TORCH_LACKS_A_KERNEL = re.compile(
    r"not implemented for|is not currently (implemented|supported)|Could not run '.*' with arguments from"
    r"|does not have a deterministic implementation|Unsupported dtype|FFT doesn't support tensors of type"
    r"|cuFFT (only supports|doesn't support)|only supported for half, float and double"
    r"|Expected both inputs to be Half, Float or Double"
    r"|must have a storage_offset divisible by 2"  # in the backward of view_as_real too, which no user can mend
)


def stops_the_case(error: Exception) -> bool:
    """Whether the error is about the device or about spectrobench, and so says nothing about the check that met it."""
    return isinstance(error, CannotRun) or is_out_of_memory(error) or is_card_busy(error) or is_our_fault(error)


def is_our_fault(error: BaseException) -> bool:
    """Whether spectrobench's own code raised the error, as opposed to the implementation, its results or the host."""
    if isinstance(error, Refusal | Malformed | OSError) or is_out_of_memory(error):
        return False
    calls = _calls(error)
    files = [_file(call) for call in calls]
    ours = [index for index, file in enumerate(files) if file.is_relative_to(PACKAGE) and not is_the_users(file)]
    if not ours or any(is_the_users(file) for file in files[: ours[-1]]):
        return False
    last = ours[-1]
    if not files[last].is_relative_to(_WORKER):
        return True
    if any(file.is_relative_to(folder) for file in files for folder in _CALLERS):
        return False
    # A check also handles the implementation's tensors and modules itself.
    if last == len(calls) - 1:
        return not isinstance(error, RuntimeError)  # torch's operators raise these, and leave no frame
    return "torch" not in calls[last].tb_frame.f_globals


def is_deliberate(error: BaseException, factory: str) -> bool:
    """Whether the error is a refusal: one that the implementation wrote itself, or torch saying that it lacks a kernel.

    An error that only rewords another counts if that one does, or if it comes from looking a kernel up.
    """
    if torch_lacks_a_kernel(error) or _jax_cannot_trace(error):
        return True
    first = error.__cause__ or error.__context__
    if first and not (isinstance(first, KeyError | ImportError) or is_deliberate(first, factory)):
        return False
    return isinstance(error, torch.jit.Error) or _was_written_by(factory, error)  # the first is TorchScript's `raise`


def torch_lacks_a_kernel(error: BaseException) -> bool:
    """torch has no type for most of these errors, so this is the one place that reads their messages."""
    if type(error).__module__.startswith(("torch._dynamo", "torch._inductor")):
        return True
    return isinstance(error, RuntimeError) and bool(_TORCH_LACKS_A_KERNEL.search(str(error)))


def _jax_cannot_trace(error: BaseException) -> bool:
    """Whether JAX says that the code needs an array's values, which it does not have under `jax.jit`."""
    return type(error).__module__ == "jax.errors" and type(error).__name__ in _JAX_NEEDS_VALUES


def _was_written_by(factory: str, error: BaseException) -> bool:
    """Whether a `raise` or `assert` in the implementation made the error.

    Those of other installed libraries do not count, since they also fire when the implementation misuses them.
    """
    calls = _calls(error)
    if not calls or dis.opname[calls[-1].tb_frame.f_code.co_code[calls[-1].tb_lasti]] != "RAISE_VARARGS":
        return False
    while len(calls) > 1 and _is_torchs_assertion(calls[-1]):
        calls.pop()
    return is_own_code(calls[-1].tb_frame, factory)


def is_own_code(frame: FrameType, factory: str) -> bool:
    """Whether a frame runs the project's code or the factory's package, and not a library that these call."""
    file = frame.f_code.co_filename
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return is_the_users(Path(file)) and (not is_installed(file) or package == re.split("[.:]", factory)[0])


def is_installed(file: str) -> bool:
    return "/site-packages/" in file or "/dist-packages/" in file


def _is_torchs_assertion(call: TracebackType) -> bool:
    frame = call.tb_frame
    return frame.f_globals.get("__name__") == "torch" and frame.f_code.co_name.startswith(_TORCHS_ASSERTIONS)


def _calls(error: BaseException) -> list[TracebackType]:
    """Return the entries of the error's traceback, the outermost first."""
    calls = []
    call = error.__traceback__
    while call:
        calls.append(call)
        call = call.tb_next
    return calls


def _file(call: TracebackType) -> Path:
    return Path(call.tb_frame.f_code.co_filename)


def frames_of(error: BaseException) -> tuple[str, ...]:
    """Describe the error's frames in the user's code, the outermost first.

    Where spectrobench has put an error in its own words, they are the frames of the original error.
    """
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if is_the_users(Path(frame.filename))]
    own = [
        frame for frame in own if not short_path(frame.filename).startswith("jax/")
    ]  # dozens for each transformation
    first = error.__cause__ or error.__context__
    if first and not own:
        return frames_of(first)
    lines = (f"{short_path(each.filename)}:{each.lineno} in {each.name}: {(each.line or '')[:160]}" for each in own)
    return tuple(dict.fromkeys(map(one_line, lines)))[-SHOWN_FRAMES:]


def is_the_users(path: Path) -> bool:
    """Whether the file is code under test. That includes libraries and the implementations that we ship."""
    is_standard = path.is_relative_to(Path(os.__file__).parent) and "site-packages" not in path.parts
    is_plumbing = any(map(path.is_relative_to, _NOT_THE_USERS)) and not any(map(path.is_relative_to, _SHIPPED))
    return not (str(path).startswith("<frozen") or is_standard or is_plumbing)


def short_path(name: str) -> str:
    return re.sub(r".*/(site|dist)-packages/", "", name).removeprefix(os.getcwd() + os.sep)
