"""Making small summaries of results, which another process can compare with its own."""

import zlib

import numpy as np

from spectrobench.results import Evidence
from spectrobench.transforms.transform import Derivatives

# A sketch adds all elements, with random signs, into this many sums. It keeps L2 distances to about 2%.
SKETCH_SIZE = 1024


def evidence(results: Derivatives) -> Evidence:
    """Summarise the results of a run on the timed input."""
    checksums = frozenset(checksum(0, quantity, array) for quantity, array in results.items())
    return Evidence(checksums, {quantity: _sketch(array) for quantity, array in results.items()})


def checksum(draw: int, quantity: str, array: np.ndarray) -> str:
    """Identify the bits of one result for the input of this draw.

    They are read in the order of memory, where frames often come before bands. A transposing copy would take longer
    than the checksum itself.
    """
    is_transposed = array.ndim > 1 and array.strides[-1] > array.strides[-2]
    in_order = np.ascontiguousarray(array.swapaxes(-1, -2) if is_transposed else array)
    return f"{draw} {quantity} {is_transposed} {zlib.crc32(in_order.data)}"


def _sketch(array: np.ndarray) -> tuple[float, ...]:
    flat = np.ascontiguousarray(array).view(array.real.dtype).ravel()
    signed = flat * (2 * np.random.default_rng(0).integers(0, 2, flat.size, np.int8) - 1)
    signed[~np.isfinite(signed)] = 0  # where the right answer is not finite, no distance can be taken
    folded = np.pad(signed, (0, -flat.size % SKETCH_SIZE)).reshape(-1, SKETCH_SIZE)
    return tuple(folded.sum(0, dtype=float).tolist())
