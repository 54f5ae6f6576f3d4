"""The stage that makes a waveform of spectra."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from spectrobench.stages.fourier import Fourier
from spectrobench.stages.framing import Frame, Pad
from spectrobench.stages.port import Array, Port, Reach
from spectrobench.stages.stage import Amount, KaiserBeta, Length, Problems, Size, Stage
from spectrobench.stages.window import Normalisation, TorchWindow, Window

LEAST_ENVELOPE = 1e-11  # torch refuses to divide by less


@dataclass(frozen=True)
class Istft(Stage):
    """y = overlap_add(w irfft(z)) / overlap_add(w^2), less the padding that centring added

    The imaginary parts at DC and Nyquist belong to no signal, and are ignored.
    """

    n_fft: Size | None = None
    hop_length: Length | None = None
    win_length: Length | None = None
    window: TorchWindow = "hann"
    periodic: bool = True
    alpha: Amount | None = None
    beta: KaiserBeta | None = None
    normalized: Normalisation = False
    center: bool | Literal["same"] = True
    length: Length | Literal["clip"] | None = None

    takes = ("spectrum",)
    takes_complex = True
    reach = Reach.NEARBY_FRAMES

    def forward(self, x: Array) -> Array:
        frames = self._fourier.adjoint(x, x * self._weights)
        waveform = self._overlap_add(frames * self.table) * self._gain(len(x))
        return self._cut(len(x)).forward(waveform)

    def adjoint(self, x: Array, g: Array) -> Array:
        gain = self._gain(len(x))
        frames = self._frame.forward(self._cut(len(x)).adjoint(gain, g) * gain)
        return self._fourier.forward(frames * self.table) * self._weights

    def readers(self, counts: Array, length: int) -> Array:
        uncut = self._cut(length).readers(counts, self._frame.shortest(length))
        return self._frame.forward(uncut).sum(axis=1)

    def last_samples(self, given: Array, final: int) -> Array:
        """A sample is complete once the last frame that starts at or before it has been added."""
        last_frames = (self.margin + np.arange(self.output_length(len(given)))) // self.hop
        return np.append(given, final)[last_frames.clip(max=len(given))]

    @classmethod
    def refusal(cls, port: Port) -> str | None:
        if port.kind == "spectrum" and not port.is_complex:
            return "istft needs a complex spectrum, but is given a real one"
        return super().refusal(port)

    @property
    def analysis(self) -> tuple[Stage, ...]:
        window = replace(self._window, rounding=None)
        return Pad(self.margin, self.margin), self._frame, window, Fourier(given=window.given)

    @property
    def size(self) -> int:
        return self.n_fft or self.given.n_fft or 400

    @property
    def hop(self) -> int:
        return self.hop_length or max(1, (self.win_length or self.size) // 2)

    @property
    def margin(self) -> int:
        """The samples that centring added at each end."""
        if self.center == "same":
            return (self.size - self.hop) // 2
        return self.size // 2 if self.center else 0

    @property
    def restores_length(self) -> bool:
        return self.length == "clip"

    @property
    def overlap(self) -> int:
        return math.ceil(self.size / self.hop)

    @property
    def output(self) -> Port:
        return Port("waveform", n_fft=self.size)

    @cached_property
    def table(self) -> Array:
        return self._window.table

    def output_length(self, given: int) -> int:
        if self.length == "clip":
            return self.clip_length
        return self.length or self.size + (given - 1) * self.hop - 2 * self.margin

    def shortest(self, wanted: int) -> int:
        return 1 if self.length else max(1, self._frame.output_length(wanted + 2 * self.margin + self.hop - 1))

    def problems(self) -> Problems:
        bins = self.size // 2 + 1
        if self.given.width != bins:
            remedy = "Give the n_fft of a one-sided spectrum."
            yield "n_fft", f"n_fft {self.size} has {bins} bins, not {self.given.width}. {remedy}"
        elif any(self._window.problems()):
            for key, problem in self._window.problems():
                yield "win_length" if key == "length" else key, problem
        elif self.hop > self.size or self._least_envelope() < LEAST_ENVELOPE:
            problem = f"the {self.window} windows add up to zero at some samples, which nothing can restore"
            if self.center:
                yield "hop_length", f"{problem}. Lower it."
            else:
                yield "center", f"{problem}. Centre it, or use hamming."

    def _least_envelope(self) -> float:
        """Return the least sum of squared windows in a long clip, including its ends, where fewer frames overlap."""
        squares = replace(self._window, normalized=False).table ** 2
        least = []
        for from_one_end in (squares, squares[::-1]):
            hops = np.pad(from_one_end, (0, 2 * self.hop - self.size % self.hop)).reshape(-1, self.hop)
            envelope = hops.cumsum(axis=0).ravel()
            least.append(envelope[self.margin :].min())
        return min(least)

    @property
    def _frame(self) -> Frame:
        return Frame(self.size, self.hop)

    @property
    def _window(self) -> Window:
        return Window(
            name=self.window,
            periodic=self.periodic,
            length=self.win_length,
            alpha=self.alpha,
            beta=self.beta,
            normalized=self.normalized,
            given=self._frame.output,
            rounding=self.rounding,
        )

    @property
    def _fourier(self) -> Fourier:
        return Fourier(given=self._frame.output, rounding=self.rounding)

    @property
    def _weights(self) -> Array:
        """The inverse DFT is the adjoint of the DFT over N, with each bin between DC and Nyquist counted twice."""
        return self._fourier.bin_counts / self.size

    def _overlap_add(self, frames: Array) -> Array:
        return self._frame.adjoint(np.empty(self._frame.shortest(len(frames))), frames)

    def _gain(self, count: int) -> Array:
        """Return 1 / overlap_add(w^2) for this many frames, and 0 where no window reaches."""
        envelope = self._overlap_add(np.broadcast_to(self.table**2, (count, self.size)))
        return np.divide(1, envelope, out=np.zeros_like(envelope), where=envelope > 0)

    def _cut(self, count: int) -> Pad:
        return Pad(-self.margin, to=self.output_length(count))
