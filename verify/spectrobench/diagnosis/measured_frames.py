"""What was measured of a front end's frames, and the recipes that agree with it."""

import bisect
import functools
import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from spectrobench.diagnosis.conventions import variants
from spectrobench.diagnosis.observations import Counts
from spectrobench.diagnosis.recipe import NAMED_CENTRINGS, Framing, Recipe
from spectrobench.diagnosis.search_steps.candidates import Candidates
from spectrobench.diagnosis.search_steps.frames import frame_masks, windows, with_preemphasis_of_the_clip
from spectrobench.stages import Frame, Pad, Stack, Stage, lengths_through

UNNOTICED_FRACTION = 1 / 250  # of a window, at each end, may be too small for an impulse there to be noticed


@dataclass(frozen=True)
class Ends:
    """The stages besides the centring that decide how many frames a clip gives. Each field is a role."""

    clip_padding: Pad | None = None
    dropped_frames: Pad | None = None
    frame_padding: Pad | None = None
    stack: Stack | None = None
    dropped_samples: Pad | None = None

    def applied_to(self, recipe: Recipe) -> Recipe:
        for role, stage in vars(self).items():
            recipe = recipe.with_stage(role, stage)
        return recipe

    def count(self, samples: int, padding: int, frame: Frame) -> int:
        """Count the frames of the result, if the centring adds this much in all."""
        stages: list[Stage | None] = [self.clip_padding, self.dropped_samples, Pad(right=padding), frame]
        stages += [self.dropped_frames, self.frame_padding, self.stack]
        return lengths_through(filter(None, stages), samples)[-1]


@dataclass(frozen=True)
class MeasuredFrames:
    hop: int  # of the frames before any stacking
    counts: Counts
    first: int  # the first sample that changes the result's first frame, or the first part of a stack
    last: int  # and the last
    step: int = 1  # the count of frames grows by this many at once
    audio_multiple: int | None = None  # the count changes only just after multiples of this many samples
    stack: Stack | None = None
    padding_value: float | None = None  # of the result's last frame, if all its bands are equal

    @property
    def extent(self) -> int:
        return self.last - self.first + 1

    @property
    def period(self) -> int:
        """The count of frames grows once in this many samples."""
        return self.hop * self.step * (self.stack.in_time.hop if self.stack else 1)

    def width_of_one_frame(self, width: int) -> int:
        """Return how many of a result's values belong to each frame before any stacking."""
        return width // self.stack.count if self.stack else width

    def with_most_padding(self, samples: int) -> int:
        """Lengthen a clip until its result has just grown, so that it shows the frames that are padded."""
        just_grown = self.counts[-1][0] + self.hop // 3
        return samples if self.period == self.hop else samples + (just_grown - samples) % self.period

    def candidates(self, recipe: Recipe) -> Candidates:
        """Yield the recipe with each framing that agrees with the measurement. This is a step of the search.

        The window is varied too, since a periodic window is nearly a symmetric one of one more sample.
        """
        for framed in self.framed(recipe):
            yield from variants(framed, "periodic window")
            yield from variants(framed, "padding") if framed.framing.center not in NAMED_CENTRINGS else ()
            if framed["clip_padding"].multiple or self.padding_value is not None:
                yield from frame_masks(framed)
            if "dropped_samples" in framed:
                yield from variants(with_preemphasis_of_the_clip(framed), "periodic window", "padding")
            is_usual = framed.framing.center in NAMED_CENTRINGS or framed.framing.window_start == 0
            if (
                is_usual
                and framed.framing.n_fft == recipe.framing.n_fft
                and framed["clip_padding"] == recipe["clip_padding"]
            ):
                yield from windows(framed)

    def framed(self, recipe: Recipe) -> list[Recipe]:
        """Give the recipe each framing that agrees with the measurement, and drop, pad or stack frames as it says."""
        found = (each for ends in self._possible_ends() for each in self._framings(recipe, ends))
        return list(dict.fromkeys(ends.applied_to(recipe.with_framing(framing)) for framing, ends in found))

    def _possible_ends(self) -> Iterator[Ends]:
        of_the_audio = Pad(multiple=self.audio_multiple) if self.audio_multiple else None
        is_irregular = self.audio_multiple not in (None, self.period)
        clip_paddings = [of_the_audio] if is_irregular else dict.fromkeys([None, of_the_audio])
        drops = [None, Pad(right=-1)]
        for clip_padding, dropped, frame_padding in itertools.product(clip_paddings, drops, self._frame_paddings()):
            yield Ends(clip_padding, dropped, frame_padding, self.stack)

    def _frame_paddings(self) -> Iterator[Pad | None]:
        yield None
        filling = Pad(mode="replicate") if self.padding_value is None else Pad(value=self.padding_value)
        if self.period > self.hop:
            yield replace(filling, multiple=self.period // self.hop)
        if self.stack and self.stack.count > 2:  # each stack lies around its frame, or ends with it
            missing = self.stack.count - 1
            for left in (missing // 2, missing):
                yield replace(filling, left=left, right=missing - left)

    def _framings(self, recipe: Recipe, ends: Ends) -> Iterator[tuple[Framing, Ends]]:
        """Yield the usual centrings that put the window where it was measured, and else any padding that does."""
        delay = ends.frame_padding.left * self.hop if ends.frame_padding else 0
        first, last = self.first + delay, self.last + delay
        slack = 2 + int(UNNOTICED_FRACTION * self.extent)
        for length in range(max(2, self.extent - 1), self.extent + 2 * slack):
            starts = range(max(first - slack, last + 1 - length), min(first, last + slack - length) + 2)
            for uncentred in _with_each_fft_size(recipe, length, self.hop):
                paddings = _paddings_that_give(self.counts, ends, uncentred.frame)
                if not paddings:
                    continue
                has_the_recipes_size = uncentred.n_fft == max(recipe.framing.n_fft, length)
                for framing in (replace(uncentred, center=center) for center in NAMED_CENTRINGS):
                    missing = paddings[0] - sum(framing.margins)
                    if framing.window_start in starts and sum(framing.margins) in paddings:
                        yield framing, ends
                    elif framing.window_start in starts and framing.center and missing > 0 and not ends.clip_padding:
                        yield framing, replace(ends, clip_padding=Pad(right=missing))  # zeros follow the clip
                    elif framing.window_start + 1 in starts and framing.center and missing == -1:
                        yield framing, replace(ends, dropped_samples=Pad(left=-1))  # as x[1:] - c * x[:-1] does
                if has_the_recipes_size and uncentred.frame.length == length and not ends.dropped_frames:
                    for start in starts:
                        right = min((padding + start for padding in paddings), key=abs)
                        yield replace(uncentred, center=(-start, right)), ends


@functools.lru_cache(4096)
def _paddings_that_give(counts: Counts, ends: Ends, frame: Frame) -> range:
    """Return the total paddings of the clip with which every count is the measured one."""
    widest = frame.length + 20 * frame.hop
    paddings = range(-widest, widest)
    for samples, frames in counts:
        count: Callable[[int], int] = functools.partial(ends.count, samples, frame=frame)
        paddings = paddings[bisect.bisect_left(paddings, frames, key=count) :]
        paddings = paddings[: bisect.bisect_right(paddings, frames, key=count)]
    return paddings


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
