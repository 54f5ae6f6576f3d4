"""Stages that move values along time, or mask them."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from spectrobench.stages.port import Array, Mask, Port, Reach
from spectrobench.stages.stage import Count, Length, Problems, Shift, Stage

TorchPadMode = Literal["reflect", "constant", "replicate", "circular"]

_NUMPY_MODES: dict[str, Any] = {"replicate": "edge", "circular": "wrap"}


@dataclass(frozen=True)
class Pad(Stage):
    """Pads along time. A negative number cuts, after the other end has been padded.

    `to` and `multiple` choose `right` so that the output has that length, or a multiple of it.
    """

    left: Shift = 0
    right: Shift = 0
    mode: Literal[TorchPadMode, "symmetric"] = "constant"
    value: float = 0.0
    to: Length | None = None
    multiple: Length | None = None

    takes_complex = True
    reach = Reach.ELEMENT

    def forward(self, x: Array) -> Array:
        return self._padded(x, self.value)

    def tangent(self, x: Array, dx: Array) -> Array:
        return self._padded(dx, 0.0)

    def adjoint(self, x: Array, g: Array) -> Array:
        return self.readers(g, len(x))

    def readers(self, counts: Array, length: int) -> Array:
        """Add the count of each padded position to the position that it copied."""
        (before, after), cuts = self.ends(length)
        other_axes = [(0, 0)] * (counts.ndim - 1)
        uncut = np.pad(counts, [cuts, *other_axes]) if any(cuts) else counts
        total = uncut[before : before + length].copy()
        if self.mode != "constant":
            added = np.concatenate([uncut[:before], uncut[before + length :]])
            np.add.at(total, _copied(length, before, after, self.mode), added)
        return total

    def last_samples(self, given: Array, final: int) -> Array:
        """What is added on the right needs the clip's end. A constant on the left needs no sample, which is -1."""
        (before, after), (cut_left, cut_right) = self.ends(len(given))
        on_the_left = -1
        if before and self.mode != "constant":
            on_the_left = final if self.from_whole_clip else given[_copied(len(given), before, 0, self.mode)].max()
        padded = np.concatenate([np.full(before, on_the_left), given.clip(min=on_the_left), np.full(after, final)])
        return padded[cut_left : len(padded) - cut_right]

    @property
    def from_whole_clip(self) -> str | None:
        return "its end, to put before its start" if self.mode == "circular" and self.left > 0 else None

    def ends(self, given: int) -> tuple[tuple[int, int], tuple[int, int]]:
        """Return how much is added at the two ends of an input of this length, and how much is then cut there."""
        right = self.output_length(given) - given - self.left
        return (max(self.left, 0), max(right, 0)), (max(-self.left, 0), max(-right, 0))

    @property
    def is_local(self) -> bool:
        """A pad is local only if it does nothing but cut. What it copies may lie at the other end of the clip."""
        return max(self.left, self.right) <= 0 and not (self.to or self.multiple)

    def for_clip(self, length: int) -> "Pad":
        return self

    def source(self, stretch: slice) -> slice:
        return slice(stretch.start, stretch.stop - self.left - self.right)

    def output_length(self, given: int) -> int:
        length = self.left + given + self.right
        if self.to:
            return self.to
        up_to_a_multiple = -length % self.multiple if self.multiple else 0
        return length + up_to_a_multiple

    def shortest(self, wanted: int) -> int:
        widest = max(self.left, self.right)
        to_copy_from = {"reflect": widest + 1, "symmetric": widest, "circular": widest}.get(self.mode, 1)
        enough = 1 if self.to else wanted - (wanted - 1) % (self.multiple or 1) - self.left - self.right
        return max(enough, to_copy_from, 1)

    @property
    def purpose(self) -> str:
        return "what pad cuts" if self.is_local else f"{self.mode} padding"

    def problems(self) -> Problems:
        given = [key for key in ("right", "to", "multiple") if self.keys[key]]
        if len(given) > 1:
            yield given[1], f"{given[0]} and {given[1]} both say where it ends. Remove one."
        if self.value and self.mode != "constant":
            yield "value", f"{self.mode} padding takes no value. Remove it."

    def _padded(self, x: Array, value: float) -> Array:
        (before, after), (cut_left, cut_right) = self.ends(len(x))
        if not (before or after):
            return x[cut_left : len(x) - cut_right]
        if self.mode == "constant":
            added = np.full((before + after, *x.shape[1:]), value, x.dtype)
        else:
            added = x[_copied(len(x), before, after, self.mode)]
        padded = np.concatenate([added[:before], x, added[before:]])
        return padded[cut_left : len(padded) - cut_right]


@functools.lru_cache(maxsize=16)  # all rows have one length
def _copied(length: int, before: int, after: int, mode: str) -> Array:
    """Return the positions that the padding copies, first for the left end and then for the right."""
    padded = np.pad(np.arange(length), (before, after), _NUMPY_MODES.get(mode, mode))
    return np.delete(padded, slice(before, before + length))


@dataclass(frozen=True)
class Frame(Stage):
    """y[t, n] = x[t hop + n], for whole frames only"""

    length: Length = 400
    hop: Length = 200

    takes = ("waveform",)
    required = ("length", "hop")
    reach = Reach.FRAME
    purpose = "one frame"

    def forward(self, x: Array) -> Array:
        shape = (self.output_length(len(x)), self.length)
        step = x.strides[0]
        return np.lib.stride_tricks.as_strided(x, shape, (self.hop * step, step), writeable=False)

    def adjoint(self, x: Array, g: Array) -> Array:
        """Overlap and add the frames."""
        return np.bincount(_positions(len(g), self.length, self.hop), g.ravel(), len(x))

    def readers(self, counts: Array, length: int) -> Array:
        starts = np.arange(len(counts)) * self.hop
        steps = np.zeros(length + 1)
        steps[starts] += counts
        steps[starts + self.length] -= counts
        return np.cumsum(steps[:-1])

    def last_samples(self, given: Array, final: int) -> Array:
        return given[self.length - 1 :: self.hop]

    @property
    def output(self) -> Port:
        return Port("frames", self.length)

    def source(self, stretch: slice) -> slice:
        return slice(stretch.start * self.hop, self.shortest(stretch.stop))

    def output_length(self, given: int) -> int:
        return 1 + (given - self.length) // self.hop

    def shortest(self, wanted: int) -> int:
        return self.length + (wanted - 1) * self.hop


@functools.lru_cache(maxsize=4)  # most blocks have one size
def _positions(count: int, length: int, hop: int) -> Array:
    return (np.arange(count)[:, None] * hop + np.arange(length)).ravel()


@dataclass(frozen=True)
class Stack(Stage):
    """y[t] = (x[t stride], ..., x[t stride + count - 1]), for whole stacks only"""

    count: Count = 2
    stride: Count | None = None

    takes = ("spectrum", "bands", "coefficients")
    takes_complex = True
    required = ("count",)
    reach = Reach.NEARBY_FRAMES
    purpose = "one stack of frames"

    def forward(self, x: Array) -> Array:
        return np.hstack([x[self._frames_at(place, len(x))] for place in range(self.count)])

    def adjoint(self, x: Array, g: Array) -> Array:
        gradient = np.zeros(x.shape, g.dtype)
        for place, part in enumerate(np.hsplit(g, self.count)):
            gradient[self._frames_at(place, len(x))] += part
        return gradient

    def readers(self, counts: Array, length: int) -> Array:
        return self.in_time.readers(counts, length)

    def last_samples(self, given: Array, final: int) -> Array:
        return self.in_time.last_samples(given, final)

    def output_length(self, given: int) -> int:
        return self.in_time.output_length(given)

    def shortest(self, wanted: int) -> int:
        return self.in_time.shortest(wanted)

    @property
    def output(self) -> Port:
        kind = "bands" if self.given.kind == "spectrum" else self.given.kind
        return replace(super().output, kind=kind, width=self.count * self.given.width)

    @property
    def in_time(self) -> Frame:
        """Along time, a stack is to frames what a frame is to samples."""
        return Frame(self.count, self.stride or self.count)

    def _frames_at(self, place: int, frames: int) -> slice:
        """Return the frames that stand at this place of a stack."""
        return slice(place, place + (self.output_length(frames) - 1) * self.in_time.hop + 1, self.in_time.hop)


@dataclass(frozen=True)
class Valid(Stage):
    """Keeps the first (clip length + add) // per positions, and sets the rest to `value`."""

    add: Shift = 0
    per: Length = 1
    value: float = 0.0

    takes_complex = True
    reach = Reach.ELEMENT
    is_local = False  # a block does not know where it lies

    def forward(self, x: Array) -> Array:
        return self._masked(x, self.value)

    def adjoint(self, x: Array, g: Array) -> Array:
        return self._masked(g, 0.0)

    tangent = adjoint

    @property
    def mask(self) -> Mask:
        return Mask(self.add, self.per)

    @property
    def output(self) -> Port:
        return replace(self.given, mask=self.mask)

    def _masked(self, x: Array, value: float) -> Array:
        masked = x.copy()
        masked[max(0, self.mask.count(self.clip_length)) :] = value
        return masked
