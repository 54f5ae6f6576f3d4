"""Measuring where a front end's frames lie: their hop from clips of many lengths, and their extent from impulses."""

import bisect
import functools
import math
from collections.abc import Callable

import numpy as np

from spectrobench.diagnosis.measured_frames import MeasuredFrames
from spectrobench.diagnosis.observations import LOUD, Box, noise
from spectrobench.errors import Unsupported
from spectrobench.stages import Array, Stack

LONGEST_FRAME = 2**13
FEWEST_FRAMES = 24  # of a box that takes only one length
NOTICEABLE_CHANGE = 2e-5  # of a frame, relative to how much its bands vary
LONG_RUN = 60  # steps, over which a count that seems regular must stay so
IRREGULAR_STEPS = 12  # that are measured of a count that is not
MOST_STACKED = 16
SAME_FRAMES = 0.01  # frames that differ by less than this fraction of how much a band varies are the same


def measure_frames(box: Box) -> MeasuredFrames:
    """Measure the box's frames. Raise `Unsupported` if the result has no frames that follow the clip."""
    count = functools.cache(lambda samples: len(box(noise(samples))))
    growths = [next_length_with_more_frames(count, 2 * LONGEST_FRAME)]  # the lengths at which the result grows
    growths.append(next_length_with_more_frames(count, growths[0]))
    period = growths[1] - growths[0]
    step = count(growths[1]) - count(growths[0])
    run = min(LONG_RUN, max(2, 6 * LONGEST_FRAME // period))
    far = growths[0] + run * period
    if count(far) == count(far - 1) + step == count(growths[0]) + run * step:
        hop = max(1, period // step)
        audio_multiple = period if (growths[0] - 1) % period == 0 else None
    else:  # the audio is padded to a multiple of something other than the hop
        while len(growths) < IRREGULAR_STEPS:
            growths.append(next_length_with_more_frames(count, growths[-1]))
        audio_multiple = math.gcd(*(length - 1 for length in growths))
        added = 8 * LONGEST_FRAME
        hop = hop_near(box, growths[0], added / (count(growths[0] + added) - count(growths[0])))
        step = 1
    counts = tuple((length, count(length)) for growth in growths for length in (growth - 1, growth))

    stack = _stack(box, hop)
    y = box(noise(growths[0]))
    width = y.shape[1] // stack.count if stack else y.shape[1]
    last_frame = y[-1, -width:]
    value = float(f"{last_frame[0].real:.8g}") if (last_frame == last_frame[0]).all() else None
    reach = -(-LONGEST_FRAME // hop)  # in frames, rounded up
    first, last = _extent(lambda x: box(x)[:, :width], hop, (4 * reach + 24) * hop, 3 * reach + 20, LONGEST_FRAME)
    inner_hop = hop // stack.in_time.hop if stack else hop
    return MeasuredFrames(inner_hop, counts, first, last, step, audio_multiple, stack, value)


def hop_near(box: Box, samples: int, about: float) -> int:
    """Find the delay near the estimate that moves the frames by one."""
    x = LOUD / 30 * noise(samples)
    y = box(x)
    delays = range(max(1, math.floor(0.98 * about)), math.ceil(1.02 * about) + 1)
    return min(delays, key=lambda delay: _difference(box(x[delay:]), y[1:]))


def _stack(box: Box, hop: int) -> Stack | None:
    """See whether a delay by a part of the hop moves a frame's values along by a part of the frame."""
    x = LOUD / 30 * noise(max(2 * LONGEST_FRAME, 24 * hop))
    y = box(x)
    counts = [count for count in range(2, MOST_STACKED + 1) if y.shape[1] % count == 0]
    for stride in (each for each in range(max(counts, default=0), 0, -1) if hop % each == 0):
        earlier = box(x[hop // stride :])
        for count in counts:
            width = y.shape[1] // count
            if _difference(earlier[:, :-width], y[:, width:]) < SAME_FRAMES:
                return Stack(count, None if stride == count else stride)
    return None


def _difference(a: Array, b: Array) -> float:
    """Compare the middle frames of two results, whatever gain and offset each band has."""
    frames = min(len(a), len(b))
    middle = slice(frames // 4, 3 * frames // 4)
    a, b = ((each[middle] - each[middle].mean(axis=0)) / each[middle].std(axis=0) for each in (a, b))
    return float(np.median(np.nan_to_num(np.abs(a - b), nan=1.0)))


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
    return MeasuredFrames(hop, ((samples, frames),), first, last)


def falling_silent(samples: int) -> Array:
    """Make a clip whose later frames are all equal. They show which axis of a result holds the frames."""
    clip = noise(samples) / 10
    clip[samples // 3 :] = 0
    return clip


def longest_run_of_equal_frames(y: Array) -> float:
    """Return the run's length as a fraction of all frames, for an array of (frames, bands)."""
    changes = np.flatnonzero((y[1:] != y[:-1]).any(axis=1))
    return float(np.diff([-1, *changes, len(y) - 1]).max() - 1) / len(y)


def next_length_with_more_frames(count: Callable[[int], int], samples: int) -> int:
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
