"""Reading the files of `bank` and `window`."""

import os
import zipfile
from pathlib import Path

import numpy as np

from spectrobench.stages import ArrayFile
from spectrobench.suite.values import BadValue, Location

MAX_VALUES = 2**24


def read_array(folder: Path, name: str, location: Location) -> ArrayFile:
    """Read a NumPy file. Axes of size 1 beyond the second are dropped, as models' weights often have them."""
    path = path_of(folder, name)
    try:
        values = np.load(path, mmap_mode="r", allow_pickle=False)
    except OSError as error:
        raise BadValue(location, f"{name} cannot be read: {error.strerror or error}.") from None
    except (ValueError, EOFError, zipfile.BadZipFile):
        raise BadValue(location, f"{name} is not a whole .npy file of numbers. Write it with `numpy.save`.") from None
    if not isinstance(values, np.ndarray):
        raise BadValue(location, f"{name} is an archive of {', '.join(values)}. Write one array with `numpy.save`.")
    if values.size > MAX_VALUES:
        raise BadValue(location, f"{name} holds {values.size:,} values; the limit is {MAX_VALUES:,}.")
    if values.dtype.kind not in "biuf" or not values.size or not np.isfinite(values).all():
        raise BadValue(location, f"{name} should hold finite real numbers, and holds {_content(values)}.")
    return ArrayFile.of(name, values.squeeze() if values.ndim > 2 else values)


def path_of(folder: Path, name: str) -> Path:
    return folder / os.path.expanduser(name)


def _content(values: np.ndarray) -> str:
    if not values.size:
        return "none"
    return "NaN or infinity" if values.dtype.kind == "f" else f"values of type {values.dtype}"
