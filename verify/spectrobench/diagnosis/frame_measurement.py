"""Measuring where a front end's frames lie: their hop from clips of many lengths, and their extent from impulses."""

import bisect
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from spectrobench.diagnosis.conventions import variants
from spectrobench.diagnosis.observations import LOUD, Box, noise
from spectrobench.diagnosis.recipe import NAMED_CENTRINGS, Framing, Recipe
from spectrobench.diagnosis.search_steps import Candidates, windows
from spectrobench.errors import Unsupported
from spectrobench.stages import Array, Pad

LONGEST_FRAME = 2**13
FEWEST_FRAMES = 24  # of a box that takes only one length
NOTICEABLE_CHANGE = 2e-5  # of a frame, relative to how much its bands vary
UNNOTICED_FRACTION = 1 / 250  # of a window, at each end, may be too small for an impulse there to be noticed


@dataclass(frozen=True)
class MeasuredFrames:
    hop: int
    samples: int  # a clip length at which another frame begins
    frames: int  # the number of frames at that length
    multiple: int  # the number of frames is padded to a multiple of this
    first: int  # the first sample that changes frame 0
    last: int  # and the last
    is_the_only_length: bool = False  # the box takes no other length than `samples`, so no frame need begin there

    @property
    def extent(self) -> int:
        return self.last - self.first + 1

    def candidates(self, recipe: Recipe) -> Candidates:
        """Yield the recipe with each framing that agrees with the measurement. This is a step of the search.

        The window is varied too, since a periodic window is nearly a symmetric one of one more sample.
        """
        for framed in self.framed(recipe):
            yield from variants(framed, "periodic window")
            if framed.framing.n_fft == recipe.framing.n_fft and framed.framing.center in NAMED_CENTRINGS:
                yield from windows(framed)

    def framed(self, recipe: Recipe) -> list[Recipe]:
        """Give the recipe each framing that agrees with the measurement, and drop or pad frames as was measured."""
        if self.multiple > 1:
            recipe = recipe.with_keys("frame_padding", multiple=self.multiple)
        recipes = []
        for framing in self._framings(recipe):
            dropped = framing.frames(self.samples) - self.frames
            framed = recipe.with_framing(framing)
            recipes.append(framed.with_stage("dropped_frames", Pad(right=-dropped) if dropped else None))
        return recipes

    def _framings(self, recipe: Recipe) -> Iterator[Framing]:
        slack = 2 + int(UNNOTICED_FRACTION * self.extent)
        for length in range(max(2, self.extent - 1), self.extent + 2 * slack):
            earliest = max(self.first - slack, self.last + 1 - length)
            latest = min(self.first, self.last + slack - length) + 1
            starts = range(earliest, latest + 1)
            for uncentred in _with_each_fft_size(recipe, length, self.hop):
                for center in NAMED_CENTRINGS:
                    framing = replace(uncentred, center=center)
                    if framing.window_start in starts and self._has_the_frame_count(framing):
                        yield framing
                if uncentred.n_fft == max(recipe.framing.n_fft, length) and uncentred.frame.length == length:
                    padding = length + (self.frames - 1) * self.hop - self.samples
                    yield from (replace(uncentred, center=(-start, padding + start)) for start in starts)

    def _has_the_frame_count(self, framing: Framing) -> bool:
        """Tell whether a frame begins at the measured length, and at most one frame would have to be dropped."""
        count = framing.frames(self.samples)
        begins_a_frame = count > framing.frames(self.samples - 1)
        return (begins_a_frame or self.is_the_only_length) and count - self.frames in (0, 1)


def _with_each_fft_size(recipe: Recipe, length: int, hop: int) -> Iterator[Framing]:
    """Yield uncentred framings with a window of this length. Without a bank, the result's width fixes the FFT size."""
    sizes = [recipe.framing.n_fft]
    if "mel" in recipe:
        rounded_up = 2 ** (length - 1).bit_length()
        sizes += [length, rounded_up, 2 * rounded_up]
    for n_fft in dict.fromkeys(sizes):
        framing = Framing(n_fft, length, hop, center=False, pad_mode=recipe.framing.pad_mode)
        if n_fft >= length:
            yield framing
        if n_fft > length:
            yield replace(framing, frame_length=length)


def measure_frames(box: Box) -> MeasuredFrames:
    """Measure the box's frames. Raise `Unsupported` if the result has no frames that follow the clip."""
    count = functools.cache(lambda samples: len(box(noise(samples))))
    samples = _next_length_with_more_frames(count, 2 * LONGEST_FRAME)
    further = _next_length_with_more_frames(count, samples)
    multiple = count(further) - count(samples)
    hop = max(1, (further - samples) // multiple)
    reach = -(-LONGEST_FRAME // hop)  # in frames, rounded up
    first, last = _extent(box, hop, (4 * reach + 24) * hop, 3 * reach + 20, LONGEST_FRAME)
    return MeasuredFrames(hop, samples, count(samples - 1) + 1, multiple, first, last)


def measure_frames_at(box: Box, samples: int) -> MeasuredFrames:
    """Measure the frames of a box that takes clips of just this length. Its hop is the delay that moves them by one."""
    x = LOUD / 30 * noise(samples)
    y = np.nan_to_num(box(x), posinf=0, neginf=0)
    frames = len(y)
    if frames < FEWEST_FRAMES:
        raise Unsupported(f"its only length gives {frames} frames, and measuring them takes {FEWEST_FRAMES}")
    longest = min(LONGEST_FRAME, samples // 5)

    def mismatch(delay: int) -> float:
        delayed = np.nan_to_num(box(np.roll(x, delay)), posinf=0, neginf=0)
        return float(np.median(np.abs(delayed[1:] - y[:-1])))

    hop = min(range(max(1, (samples - longest) // frames), (samples + longest) // (frames - 1) + 1), key=mismatch)
    first, last = _extent(box, hop, samples, min((samples - longest) // hop, frames) - 1, longest)
    return MeasuredFrames(hop, samples, frames, 1, first, last, is_the_only_length=True)


def falling_silent(samples: int) -> Array:
    """Make a clip whose later frames are all equal. They show which axis of a result holds the frames."""
    clip = noise(samples) / 10
    clip[samples // 3 :] = 0
    return clip


def longest_run_of_equal_frames(y: Array) -> float:
    """Return the run's length as a fraction of all frames, for an array of (frames, bands)."""
    changes = np.flatnonzero((y[1:] != y[:-1]).any(axis=1))
    return float(np.diff([-1, *changes, len(y) - 1]).max() - 1) / len(y)


def _next_length_with_more_frames(count: Callable[[int], int], samples: int) -> int:
    lengths = range(samples, samples + 2 * LONGEST_FRAME)
    if count(lengths[-1]) <= count(samples):
        raise Unsupported("its result does not grow with the clip")
    return lengths[bisect.bisect_right(lengths, count(samples), key=count)]


def _extent(box: Box, hop: int, samples: int, frame: int, longest: int) -> tuple[int, int]:
    """Find the first and last sample at which an impulse changes this frame, counted from the frame's hop.

    They are looked for up to `longest` samples away, in a clip of that many `samples`.
    """
    far_end = frame - 2 * -(-longest // hop)  # no impulse reaches the frames before this one
    far_start = min(8 + 256 // hop, far_end // 2)
    x = LOUD / 30 * noise(samples)
    x[: 4 * hop + 256] *= 30  # a loud start keeps the impulse from changing the clip's peak
    before = box(x)
    is_linear = np.iscomplexobj(before) or (before.min() >= 0 and before.max() > 100 * np.median(before))

    def standardised_frame(y: Array) -> Array:
        """Standardise by frames far from the impulse, which undoes any normalisation over the clip."""
        y = np.nan_to_num(np.log(np.abs(y) + 1e-30) if is_linear else y, posinf=0, neginf=0)
        far = y[far_start:far_end]
        return (y[frame] - far.mean(axis=0)) / (far.std(axis=0) + 1e-9)

    def changes_the_frame(offset: int) -> bool:
        with_impulse = x.copy()
        with_impulse[frame * hop + offset] += LOUD / 3 * np.sqrt(hop)
        change = standardised_frame(box(with_impulse)) - standardised_frame(before)
        return bool(np.median(np.abs(change)) > NOTICEABLE_CHANGE)

    offsets = sorted(range(-hop, longest, max(1, hop // 4)), key=abs)
    inside = next(filter(changes_the_frame, offsets), None)
    if inside is None:
        raise Unsupported("no sample near a frame changes it")
    earlier = range(-longest, inside)
    later = range(inside, longest)
    first = earlier.start + bisect.bisect_left(earlier, True, key=changes_the_frame)
    last = later.start - 1 + bisect.bisect_left(later, True, key=lambda offset: not changes_the_frame(offset))
    return first, last
