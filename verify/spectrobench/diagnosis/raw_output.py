"""Measuring the bands and the layout of an output that is only a run of numbers, such as a program's raw file."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spectrobench.diagnosis.frame_measurement import LONGEST_FRAME, falling_silent, longest_run_of_equal_frames
from spectrobench.diagnosis.observations import noise
from spectrobench.errors import Malformed
from spectrobench.stages import Array

RawBox = Callable[[Array], Array]  # the code under test: from one clip to its output's values, in the order written

SAMPLES = 4 * LONGEST_FRAME  # half of this holds several frames of any length
SHORTEST_HOP = 16
FEWEST_FRAMES = 4
TONE = 0.4  # in radians a sample. It is about 1 kHz at a rate of 16 kHz


@dataclass(frozen=True)
class RawShape:
    bands: int
    is_frame_by_frame: bool  # otherwise all frames of one band are written before the next band
    is_complex: bool = False  # each value is written as its real and its imaginary part

    def given_to(self, values: Array) -> Array:
        """Give the values the shape that the program's own array had."""
        if values.size % (2 * self.bands if self.is_complex else self.bands):
            raise Malformed(f"it wrote {values.size:,} numbers, which are not whole frames of {self.bands} bands")
        if self.is_complex:
            values = values.view(complex)
        return values.reshape(-1, self.bands) if self.is_frame_by_frame else values.reshape(self.bands, -1)

    def frames_of(self, values: Array) -> Array:
        """Return the values as (frames, bands)."""
        array = self.given_to(values)
        return array if self.is_frame_by_frame else array.T


def measure_raw_shape(box: RawBox, only_length: int | None = None) -> RawShape:
    """Find the shape in which a clip that falls silent gives the longest run of equal frames.

    `only_length` is for a box that takes clips of just one length. Raise `Malformed` if no shape gives such a run.
    """
    samples = only_length or SAMPLES
    clip = falling_silent(samples)
    values = np.nan_to_num(box(clip))
    # Of all the results of a front end, only a complex spectrum changes its sign with the clip.
    is_complex = bool(values.any() and np.allclose(np.nan_to_num(box(-clip)), -values))
    parts = 2 if is_complex else 1
    per_frame = None if only_length else _numbers_per_frame(box, samples, values.size)
    sizes = [each for each in _divisors(per_frame or values.size) if parts < each <= values.size // FEWEST_FRAMES]
    sizes = [each for each in sizes if each % parts == 0]  # those that a frame can have
    if not sizes or (per_frame and per_frame not in sizes):
        raise Malformed(f"it wrote {values.size:,} numbers, which are not frames of bands. A raw file has no header")

    shapes = [RawShape((per_frame or _period(box, samples, sizes)) // parts, True, is_complex)]
    shapes += [RawShape(size // parts, False, is_complex) for size in sizes]
    runs = {shape: longest_run_of_equal_frames(shape.frames_of(values)) for shape in shapes}
    best = max(shapes, key=runs.__getitem__)
    if not runs[best]:
        problem = f"it wrote {values.size:,} numbers, and in no layout do they give equal frames for silence"
        raise Malformed(f"{problem}. If it dithers, turn that off")
    return best


def _numbers_per_frame(box: RawBox, samples: int, count: int) -> int | None:
    """Lengthen the clip until another frame is written. Return None if none ever is.

    The added length doubles, so the last step is shorter than a hop, and adds just one frame.
    """
    added = SHORTEST_HOP
    while added <= LONGEST_FRAME:
        longer_count = box(noise(samples + added) / 10).size
        if longer_count != count:
            return math.gcd(longer_count, count)
        added *= 2
    return None


def _period(box: RawBox, samples: int, sizes: list[int]) -> int:
    """Find the distance at which the values repeat, for a slowly fading tone whose frames are all much alike."""
    tone = np.sin(TONE * np.arange(samples)) * np.linspace(0.5, 0.25, samples)
    values = np.nan_to_num(box(tone), posinf=0, neginf=0)
    return min(sizes, key=lambda size: np.abs(values[size:] - values[:-size]).mean())


def _divisors(number: int) -> list[int]:
    small = [each for each in range(1, math.isqrt(number) + 1) if number % each == 0]
    return sorted({*small, *(number // each for each in small)})
