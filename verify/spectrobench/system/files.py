"""Writing results so that an interruption leaves the old file or the new one, never half of either."""

import os
import re
from pathlib import Path


def is_stream(path: Path) -> bool:
    """Return whether a path is a pipe, a device, or a file that is already open. None of these can be replaced."""
    return _descriptor(path) is not None or (path.exists() and not path.is_file())


def _descriptor(path: Path) -> int | None:
    """Return the descriptor that a path names, or that of standard output or error if it goes to this file."""
    numbered = re.fullmatch(r"/(?:dev|proc/self)/fd/(\d+)", str(path))
    if numbered:
        return int(numbered[1])
    for descriptor in (1, 2):
        if path.exists() and os.path.samestat(path.stat(), os.fstat(descriptor)):
            return descriptor
    return None


def write_atomically(path: Path, text: str) -> None:
    """Replace a file in one step, or write to a stream. An error names this path, and not that of the draft."""
    content = text.encode(errors="backslashreplace")
    try:
        if is_stream(path):
            descriptor = _descriptor(path)
            with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:
                stream.write(content)
        else:
            _replace(path.resolve(), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from error


def _replace(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{os.urandom(8).hex()}.tmp")
    try:
        draft.write_bytes(content)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
