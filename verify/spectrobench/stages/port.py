"""Descriptions of the data that flows between stages, and of which inputs an output depends on."""

from dataclasses import dataclass
from enum import IntEnum, auto
from typing import Any, Literal

import numpy as np

Array = np.ndarray
Kind = Literal["waveform", "frames", "spectrum", "bands", "coefficients", "weights", "scalar", "array"]

_AXES: dict[Kind, tuple[str, ...]] = {
    "waveform": ("sample",),
    "frames": ("sample", "frame"),
    "spectrum": ("bin", "frame"),
    "bands": ("band", "frame"),
    "coefficients": ("coefficient", "frame"),
    "weights": ("weight",),
    "scalar": (),
    "array": ("index",),  # of three axes or more
}


class Reach(IntEnum):
    """Which inputs one output depends on."""

    ELEMENT = auto()
    FRAME = auto()
    NEARBY_FRAMES = auto()
    CLIP = auto()
    BATCH = auto()


@dataclass(frozen=True)
class Mask:
    """The valid positions in time, which are the first (clip length + add) // per."""

    add: int
    per: int

    def count(self, clip_length: Any) -> Any:
        return (clip_length + self.add) // self.per


@dataclass(frozen=True)
class Port:
    """The kind and shape of one row's data, of any length in time.

    An implementation has time as its last axis, and `axes` and `shape` follow that. A stage has time first.
    """

    kind: Kind
    width: int = 1  # values in one frame
    is_complex: bool = False
    n_fft: int = 0  # of the spectrum that it is, was made from, or is made into
    parts: tuple[tuple[str, int], ...] = ()  # the names and sizes of what one flat vector holds
    mask: Mask | None = None  # is set only straight after the stage that applied it

    @property
    def axes(self) -> tuple[str, ...]:
        return _AXES[self.kind]

    @property
    def is_framed(self) -> bool:
        return "frame" in self.axes

    def shape(self, length: int) -> tuple[int, ...]:
        return (self.width, length) if self.is_framed else (length,)

    def position(self, row: int, index: tuple[int, ...]) -> str:
        """Name an element for a report, as in "row 0, bin 3, frame 7"."""
        offset = index[0]
        for name, size in self.parts:
            if offset < size:
                return f"{name} {offset:,}"
            offset -= size
        if len(index) > len(self.axes):
            return f"row {row}, index {index}"
        return ", ".join([f"row {row}", *(f"{axis} {place:,}" for axis, place in zip(self.axes, index))])


WAVEFORM = Port("waveform")
