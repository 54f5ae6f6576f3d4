"""The files through which a command gets its clip and gives its features."""

import math
import struct
from pathlib import Path
from tokenize import TokenError

import numpy as np

from spectrobench.errors import Malformed, describe
from spectrobench.transforms.transform import Shape

IEEE_FLOAT = 3  # a WAV file's code for floating-point samples
# Ways of padding differ by a few frames. A raw file that is further off may have another number of bands instead.
FEW_FRAMES = 4
PLAUSIBLE_SIZES = 1e-15, 1e15  # of a feature of ordinary audio. Half of all bit patterns lie outside them


def write_clip(path: Path, clip: np.ndarray, rate: int) -> None:
    """Write mono float32 samples in the format that the path's suffix names."""
    samples = np.ascontiguousarray(clip, "<f4")
    if path.suffix == ".npy":
        np.save(path, samples)
    elif path.suffix == ".wav":
        path.write_bytes(_wav_header(samples.nbytes, rate) + samples.tobytes())
    else:
        samples.tofile(path)


def _wav_header(size: int, rate: int) -> bytes:
    """Return the plain header of 44 bytes, which is all that the simplest readers know."""
    riff = struct.pack("<4sI4s", b"RIFF", 36 + size, b"WAVE")
    # After the chunk's size come the format, channels, sample rate, bytes a second, bytes a sample and bits a sample.
    layout = struct.pack("<4sIHHIIHH", b"fmt ", 16, IEEE_FLOAT, 1, rate, 4 * rate, 4, 32)
    return riff + layout + struct.pack("<4sI", b"data", size)


def read(path: Path) -> np.ndarray:
    """Read an output as it was written. A raw file holds a flat array of little-endian float32.

    Here and below, the message of a `Malformed` is the end of a sentence about the file.
    """
    if not path.is_file():
        raise Malformed("was never written, though the exit status is 0")
    size = path.stat().st_size
    if not size:
        raise Malformed("is empty")
    if path.suffix == ".npy":
        return _read_npy(path)
    if size % 4:
        raise Malformed(f"ends within a number: it has {size:,} bytes, and a float32 has 4")
    return np.fromfile(path, "<f4").astype(np.float32)


def _read_npy(path: Path) -> np.ndarray:
    try:
        mapped = np.lib.format.open_memmap(path, "r")  # so that a header's claim allocates nothing
    except (ValueError, EOFError, OverflowError, SyntaxError, TokenError) as error:
        raise Malformed(f"is not a whole .npy array ({describe(error)})") from None
    if mapped.dtype.name not in ("float32", "float64", "complex64", "complex128"):
        raise Malformed(f"has dtype {mapped.dtype.name}, expected float32 or float64")
    return np.array(mapped, mapped.dtype.name)  # in this machine's byte order


def read_features(path: Path, shape: Shape, time_axis: int, is_complex: bool) -> np.ndarray:
    """Read an output that should have this shape. In a raw file, a complex number is its real and imaginary part.

    A raw file with whole frames too few or too many gets the shape that it has, so that the diagnosis can tell why.
    """
    values = read(path)
    if path.suffix == ".npy":
        return values
    dtype = np.dtype(np.complex64 if is_complex else np.float32)
    expected = math.prod(shape) * dtype.itemsize
    sizes = f"{values.nbytes:,} bytes, expected {expected:,} for {dtype.name} of shape {shape}"
    if values.nbytes % 8 == 0 and values.nbytes > 1.5 * expected and _holds_float64(values):
        raise Malformed(f"seems to hold float64: it has {sizes}. Write float32, or use {{output.npy}}")
    count, rest = divmod(values.nbytes, dtype.itemsize)
    found = _nearest_shape(count, shape, time_axis) if len(shape) > 1 else (count,)
    if rest or not found:
        raise Malformed(f"does not hold whole frames: it has {sizes}")
    return values.view(dtype).reshape(found)


def _holds_float64(values: np.ndarray) -> bool:
    """Read as float32, the upper half of a float64 is an ordinary number, and the lower half is of any size."""
    sizes = np.abs(values.reshape(-1, 2))
    least, most = PLAUSIBLE_SIZES
    with np.errstate(invalid="ignore"):
        is_plausible = (sizes == 0) | ((least < sizes) & (sizes < most))
    lower_halves, upper_halves = is_plausible.mean(axis=0)
    return bool(upper_halves - lower_halves > 0.25)


def _nearest_shape(count: int, shape: Shape, time_axis: int) -> Shape | None:
    """Change the number of frames, or else that of the bands, so that the shape holds `count` values."""
    frames = shape[time_axis]
    width = math.prod(shape) // frames
    has_whole_frames = count % width == 0
    has_whole_bands = len(shape) == 2 and count % frames == 0
    sizes = list(shape)
    bands_are_likelier = abs(count // width - frames) > FEW_FRAMES and width / 2 < count / frames < 2 * width
    if has_whole_frames and not (has_whole_bands and bands_are_likelier):
        sizes[time_axis] = count // width
    elif has_whole_bands:
        sizes[-1 if time_axis == -2 else -2] = count // frames
    else:
        return None
    return tuple(sizes)
