"""Measuring where a front end's frames lie: their number from clips of many lengths, their extent from impulses."""

import bisect
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from spectrobench.diagnosis import probes
from spectrobench.diagnosis.geometry import CENTRINGS, Geometry
from spectrobench.diagnosis.moves.offers import Offers
from spectrobench.diagnosis.moves.shape import window
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.errors import Unsupported
from spectrobench.stages import Array, Pad

LONGEST_FRAME = 2**13
NOTICED = 2e-5  # a frame's change, relative to how much its bands vary
UNSEEN = 1 / 250  # of a window, at each end, may be too small to be noticed


@dataclass(frozen=True)
class Survey:
    hop: int
    samples: int  # a length at which another frame begins
    frames: int  # of that length
    multiple: int  # to which frames are padded
    first: int  # the first and last samples that move frame 0
    last: int

    @property
    def extent(self) -> int:
        return self.last - self.first + 1

    def framings(self, recipe: Recipe) -> Offers:
        """Each way to write frames that lie so. A periodic window is nearly a symmetric one of one more sample."""
        for geometry in self.geometries(recipe):
            framed = self.applied(recipe, geometry)
            yield from (framed.set("window", periodic=periodic) for periodic in (True, False))
            if geometry.n_fft == recipe.geometry.n_fft and geometry.center in CENTRINGS:
                yield from window(framed)

    def applied(self, recipe: Recipe, geometry: Geometry) -> Recipe:
        lost = geometry.frames(self.samples) - self.frames
        recipe = recipe.framed(geometry).put("cut", Pad(right=-lost) if lost else None)
        return recipe.set("end", multiple=self.multiple) if self.multiple > 1 else recipe

    def geometries(self, recipe: Recipe) -> list[Geometry]:
        now, slack = recipe.geometry, 2 + int(UNSEEN * self.extent)
        found: list[Geometry] = []
        for length in range(max(2, self.extent - 1), self.extent + 2 * slack):
            starts = range(
                max(self.first - slack, self.last + 1 - length), min(self.first, self.last + slack - length) + 2
            )
            for plain in _sized(now, length, self.hop, has_bank="mel" in recipe):
                usual = (replace(plain, center=center) for center in CENTRINGS)
                found += [each for each in usual if each.start in starts and self._counts_like(each)]
                if plain.n_fft == max(now.n_fft, length) and plain.frame.length == length:
                    after = length + (self.frames - 1) * self.hop - self.samples
                    found += [replace(plain, center=(-start, after + start)) for start in starts]
        return found

    def _counts_like(self, geometry: Geometry) -> bool:
        count = geometry.frames(self.samples)
        return count > geometry.frames(self.samples - 1) and count - self.frames in (0, 1)


def _sized(now: Geometry, length: int, hop: int, has_bank: bool) -> Iterator[Geometry]:
    rounded_up = 2 ** (length - 1).bit_length()
    for n_fft in dict.fromkeys([now.n_fft, length, rounded_up, 2 * rounded_up] if has_bank else [now.n_fft]):
        if n_fft >= length:
            yield Geometry(n_fft, length, hop, None, False, now.pad_mode)
        if n_fft > length:
            yield Geometry(n_fft, length, hop, length, False, now.pad_mode)


def survey(box: probes.Box) -> Survey:
    """Raises `Unsupported` if the result has no frames that follow the clip."""
    count = functools.cache(lambda samples: len(box(probes.noise(samples))))
    samples = _next_step(count, 2 * LONGEST_FRAME)
    further = _next_step(count, samples)
    multiple = count(further) - count(samples)
    hop = max(1, (further - samples) // multiple)
    return Survey(hop, samples, count(samples - 1) + 1, multiple, *_extent(box, hop))


def _next_step(count: Callable[[int], int], samples: int) -> int:
    lengths = range(samples, samples + 2 * LONGEST_FRAME)
    if count(lengths[-1]) <= count(samples):
        raise Unsupported("its result does not grow with the clip")
    return lengths[bisect.bisect_right(lengths, count(samples), key=count)]


def _extent(box: probes.Box, hop: int) -> tuple[int, int]:
    """A loud start holds the clip's peak still. The frames far from the impulse undo any normalisation."""
    reach = -(-LONGEST_FRAME // hop)
    frame, x = 3 * reach + 20, probes.LOUD / 30 * probes.noise((4 * reach + 24) * hop)
    x[: 4 * hop + 256] *= 30
    before = box(x)
    is_linear = np.iscomplexobj(before) or before.min() >= 0 and before.max() > 100 * np.median(before)

    def comparable(y: Array) -> Array:
        y = np.nan_to_num(np.log(np.abs(y) + 1e-30) if is_linear else y, posinf=0, neginf=0)
        far = y[8 + 256 // hop : frame - 2 * reach]
        return (y[frame] - far.mean(axis=0)) / (far.std(axis=0) + 1e-9)

    def moves(offset: int) -> bool:
        struck = x.copy()
        struck[frame * hop + offset] += probes.LOUD / 3 * np.sqrt(hop)
        return bool(np.median(np.abs(comparable(box(struck)) - comparable(before))) > NOTICED)

    tried = sorted(range(-hop, LONGEST_FRAME, max(1, hop // 4)), key=abs)
    if (inside := next(filter(moves, tried), None)) is None:
        raise Unsupported("no sample near a frame changes it")
    earlier, later = range(-LONGEST_FRAME, inside), range(inside, LONGEST_FRAME)
    first = earlier.start + bisect.bisect_left(earlier, True, key=moves)
    return first, inside - 1 + bisect.bisect_left(later, True, key=lambda offset: not moves(offset))
