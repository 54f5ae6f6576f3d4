"""Right answers that several processes need: those of implementations of one point, or of two versions of one.

Each part of a batch is worked out by whichever process claims it first, and the others read it from a file.
"""

import fcntl
import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from spectrobench.transforms.parallel import in_parallel
from spectrobench.transforms.transform import Derivatives

Part = Callable[[], list[Derivatives]]  # works out the answers for some rows


def key_of(*things: object) -> str:
    """Name the answers by all that they depend on."""
    return hashlib.sha256(repr((np.__version__, *things)).encode()).hexdigest()


def shared(parts: Sequence[Part], stem: Path) -> list[list[Derivatives]]:
    """Work out the parts that no other process has claimed, and only then wait for the rest."""
    paths = [stem.with_suffix(f".{index}") for index in range(len(parts))]
    first_pass = in_parallel(lambda pair: _claimed(*pair, waits=False), zip(parts, paths))
    return [found or _claimed(part, path, waits=True) for found, part, path in zip(first_pass, parts, paths)]


def _claimed(part: Part, path: Path, waits: bool) -> list[Derivatives]:
    """Return nothing if another process is working on the part. If that one dies, its lock goes with it."""
    whole = path.with_name(f"{path.name}.npz")
    with path.open("wb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if waits else fcntl.LOCK_NB))
        except BlockingIOError:
            return []
        if whole.exists():
            return _read(whole)
        rows = part()
        try:
            _write(rows, whole)
        except OSError:  # a full disk costs the others only the time to work it out again
            whole.with_suffix(".part").unlink(missing_ok=True)
        return rows


def _write(rows: list[Derivatives], path: Path) -> None:
    with path.with_suffix(".part").open("wb") as file:
        arrays: dict[str, Any] = {
            f"{index} {name}": each for index, row in enumerate(rows) for name, each in row.items()
        }
        np.savez(file, **arrays)
    path.with_suffix(".part").rename(path)


def _read(path: Path) -> list[Derivatives]:
    rows: dict[str, Derivatives] = {}
    with np.load(path) as arrays:
        for key in arrays:
            index, name = key.split(" ", 1)
            rows.setdefault(index, {})[name] = arrays[key]
    return list(rows.values())
