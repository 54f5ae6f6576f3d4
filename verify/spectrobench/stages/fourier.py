"""The stage that makes a spectrum of each frame."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spectrobench.stages.port import Array, Port, Reach
from spectrobench.stages.stage import Problems, Size, Stage


@dataclass(frozen=True)
class Fourier(Stage):
    """z[k] = sum_n x[n] exp(-2 pi i k n / N), of the frame with zeros around or after it

    Two real frames may share one complex FFT, so its rounding follows the loudest of a frame and its neighbours.
    """

    n_fft: Size | None = None
    align: Literal["center", "left"] = "center"
    onesided: bool = True

    takes = ("frames",)
    reach = Reach.FRAME

    def forward(self, x: Array) -> Array:
        padded = np.pad(x, ((0, 0), (self.start, 0))) if self.start else x
        fft = np.fft.rfft if self.onesided else np.fft.fft
        z = fft(padded, self.size)
        if self.rounding:
            underflow = np.where(x.any(axis=-1, keepdims=True), self.rounding.underflow, 0)
            z += (self.rounding.spectrum * _loudest_nearby(x) + underflow) * self.rounding.phases(z.shape[-1])
        return z

    def adjoint(self, x: Array, g: Array) -> Array:
        # Re sum_k g[k] exp(2 pi i k n / N); irfft counts the bins between DC and Nyquist twice
        if self.onesided:
            gradient = np.fft.irfft(g * (1 / self.bin_counts), self.size, norm="forward")
        else:
            gradient = np.fft.ifft(g, norm="forward").real
        gradient = gradient[:, self.start : self.start + self.given.width]
        if not self.rounding:
            return gradient
        # The inverse FFT rounds too, which shows where the bins of the upstream gradient cancel.
        return gradient + self.rounding.spectrum * _loudest_nearby(g) * self.rounding.phases(self.given.width).real

    @property
    def size(self) -> int:
        return self.n_fft or self.given.width

    @property
    def bin_counts(self) -> Array:
        """How many bins of the two-sided spectrum each one-sided bin stands for: 1 at DC and Nyquist, and else 2."""
        return np.where(2 * np.arange(self.size // 2 + 1) % self.size == 0, 1, 2)

    @property
    def start(self) -> int:
        """The number of zeros before the frame."""
        return (self.size - self.given.width) // 2 if self.align == "center" else 0

    @property
    def output(self) -> Port:
        bins = self.size // 2 + 1 if self.onesided else self.size
        return Port("spectrum", bins, is_complex=True, n_fft=self.size)

    def problems(self) -> Problems:
        least = max(self.given.width, 2)
        if self.size < least:
            yield "n_fft", f"n_fft {self.size} is too small for frames of {self.given.width}. Give {least} or more."


def _loudest_nearby(frames: Array) -> Array:
    """Return, for each frame, the largest L2 norm among it and its two neighbours."""
    reals = np.ascontiguousarray(frames).view(float)
    norms = np.concatenate([[0], np.sqrt(np.einsum("ij,ij->i", reals, reals)), [0]])
    return np.maximum(np.maximum(norms[:-2], norms[2:]), norms[1:-1])[:, None]
