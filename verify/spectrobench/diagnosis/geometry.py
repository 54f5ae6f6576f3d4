"""Where a front end's frames lie."""

from dataclasses import dataclass
from typing import Any, Literal

from spectrobench.stages import Frame, Pad

# As `stft` has it, as Kaldi pads when it does not snip the edges, or as samples before and after.
Centring = bool | Literal["same", "kaldi"] | tuple[int, int]
CENTRINGS: tuple[Centring, ...] = (True, False, "same", "kaldi")


@dataclass(frozen=True)
class Geometry:
    n_fft: int
    win_length: int
    hop_length: int
    frame_length: int | None = None  # where a frame is shorter than its FFT, as in Kaldi
    center: Centring = True
    pad_mode: Any = "reflect"

    @property
    def frame(self) -> Frame:
        return Frame(self.frame_length or self.n_fft, self.hop_length)

    @property
    def pad(self) -> Pad | None:
        return Pad(*self.margins(self.center), self.pad_mode) if self.center else None

    @property
    def start(self) -> int:
        """The sample at which the first window begins."""
        return (self.frame.length - self.win_length) // 2 - self.margins(self.center)[0]

    def margins(self, center: Centring) -> tuple[int, int]:
        length, hop = self.frame.length, self.hop_length
        if isinstance(center, tuple):
            return center
        if center == "kaldi":
            return length // 2 - hop // 2, length - length // 2 - hop % 2
        margin = {True: length // 2, "same": (length - hop) // 2, False: 0}[center]
        return margin, margin

    def frames(self, samples: int) -> int:
        return self.frame.output_length(samples + sum(self.margins(self.center)))
