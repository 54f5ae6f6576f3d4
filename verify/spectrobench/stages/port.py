"""What flows between stages, and how far a stage looks."""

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
    """Which positions in time are valid: the first `count`."""

    add: int
    per: int

    def count(self, clip_length: Any) -> Any:
        return (clip_length + self.add) // self.per


@dataclass(frozen=True)
class Port:
    """One row's data, of any length in time. An implementation has time last, and a stage has it first."""

    kind: Kind
    width: int = 1  # values in one frame
    is_complex: bool = False
    n_fft: int = 0  # of the spectrum that it is, was made from, or is made into
    parts: tuple[tuple[str, int], ...] = ()  # the names and sizes of what one flat vector holds
    mask: Mask | None = None  # if it comes straight from the stage that applied it

    @property
    def axes(self) -> tuple[str, ...]:
        return _AXES[self.kind]

    @property
    def is_framed(self) -> bool:
        return "frame" in self.axes

    def shape(self, length: int) -> tuple[int, ...]:
        return (self.width, length) if self.is_framed else (length,)

    def position(self, row: int, index: tuple[int, ...]) -> str:
        offset = index[0]
        for name, size in self.parts:
            if offset < size:
                return f"{name} {offset:,}"
            offset -= size
        if len(index) > len(self.axes):
            return f"row {row}, index {index}"
        return ", ".join([f"row {row}", *(f"{axis} {place:,}" for axis, place in zip(self.axes, index))])


WAVEFORM = Port("waveform")
