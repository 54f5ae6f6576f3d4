"""The folder that `explain` saves into. It replaces its own files there, and never one that the user made or edited."""

import contextlib
import hashlib
import os
import zipfile
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

from spectrobench.errors import SpectrobenchError
from spectrobench.store.records import create_results_folder
from spectrobench.system.files import write_atomically

ARRAYS, SCRIPT, PICTURE = NAMES = "arrays.npz", "reproduce.py", "picture.png"
CHECKSUMS = ".spectrobench-explain.sha256"

# Releases that kept no checksums wrote these.
EARLIER_SCRIPT_START = b'"""Repeats one comparison, from the arrays beside it.'
EARLIER_ARRAYS = {"input", "cotangent", "direction", "lengths", "target", "expected", "weight", "result"}
EARLIER_PICTURE_SIZE = (912, 276)


def refuse_to_overwrite(folder: Path) -> None:
    nearest = next(each for each in (folder, *folder.parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise SpectrobenchError(f"--out {folder}: {nearest} is not a folder. Give another name.")
    present = [folder / name for name in NAMES if os.path.lexists(folder / name)]
    if foreign := [str(path) for path in present if not _is_ours(path)]:
        raise SpectrobenchError(
            f"explain would overwrite {', '.join(foreign)}, which it did not write or which was edited since. "
            "Move it, or give another folder with --out."
        )


@contextlib.contextmanager
def rewritten(folder: Path) -> Iterator[None]:
    """Remove the files of an earlier failure. On exit, even after an error, note the checksums of the new ones."""
    refuse_to_overwrite(folder)  # the user may have edited one while the case was verified
    create_results_folder(folder)
    for name in NAMES:
        (folder / name).unlink(missing_ok=True)
    try:
        yield
    finally:
        written = [folder / name for name in NAMES if (folder / name).is_file()]
        write_atomically(folder / CHECKSUMS, "".join(f"{_checksum_line(path)}\n" for path in written))


def _checksum_line(path: Path) -> str:
    return f"{hashlib.sha256(path.read_bytes()).hexdigest()}  {path.name}"


def _is_ours(path: Path) -> bool:
    try:
        if not path.is_file():
            return False
        if path.with_name(CHECKSUMS).exists():
            return _checksum_line(path) in path.with_name(CHECKSUMS).read_text(errors="replace").splitlines()
        return _is_of_an_earlier_release(path)
    except (OSError, zipfile.BadZipFile):
        return False


def _is_of_an_earlier_release(path: Path) -> bool:
    if not path.with_name(SCRIPT).read_bytes().startswith(EARLIER_SCRIPT_START):
        return False
    if path.name == ARRAYS:
        with zipfile.ZipFile(path) as arrays:
            return {Path(name).stem for name in arrays.namelist()} <= EARLIER_ARRAYS
    if path.name == PICTURE:
        with Image.open(path) as picture:
            return picture.size == EARLIER_PICTURE_SIZE
    return True
