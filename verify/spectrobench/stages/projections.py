"""Stages that multiply each frame by a matrix: the mel bank, any other bank, and the DCT."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from spectrobench.stages.array_file import ArrayFile, File
from spectrobench.stages.port import Array, Port, Reach
from spectrobench.stages.stage import FRAMED, Amount, Count, Positive, Problems, Stage, Whole

Corners = Literal["exact", "round", "floor", "floor_n_plus_1"]

_STEP = np.log(6.4) / 27  # Slaney's scale above 1 kHz (15 mel): 27 mel for each factor of 6.4
# Each scale's function from Hz, and its inverse. Constant factors are left out, since they change no bank.
_SCALES: dict[str, tuple[Callable[[Array], Array], Callable[[Array], Array]]] = {
    "htk": (lambda f: np.log1p(f / 700), lambda m: 700 * np.expm1(m)),
    "slaney": (
        lambda f: np.where(f < 1000, 3 * f / 200, 15 + np.log(np.maximum(f, 1000) / 1000) / _STEP),
        lambda m: np.where(m < 15, 200 * m / 3, 1000 * np.exp((m - 15) * _STEP)),
    ),
    "linear": (np.array, np.array),
}


class Projection(Stage):
    """y = x T, for each frame x"""

    reach = Reach.FRAME

    @property
    @abstractmethod
    def table(self) -> Array: ...

    def forward(self, x: Array) -> Array:
        return x @ self.table

    def adjoint(self, x: Array, g: Array) -> Array:
        return g @ self.table.T


@dataclass(frozen=True)
class Mel(Projection):
    """y = x B, for a bank B of (bins, bands). Its triangles are straight in Hz or in mel, or symmetric in Hz."""

    sample_rate: Count = 16000
    n_mels: Count = 128
    f_min: Amount = 0.0
    f_max: Positive | None = None
    mel_scale: Literal["htk", "slaney", "linear"] = "htk"
    norm: Literal["slaney"] | None = None
    triangles: Literal["hz", "mel", "symmetric"] = "hz"
    corners: Corners = "exact"  # any other value moves each corner to a whole bin

    takes = ("spectrum",)

    @property
    def output(self) -> Port:
        return Port("bands", self.n_mels, n_fft=self.given.n_fft)

    @property
    def constants(self) -> int:
        return self.n_mels * self.given.n_fft // 2

    def problems(self) -> Problems:
        if self.given.width != self.given.n_fft // 2 + 1:
            yield "onesided", "mel bands need a one-sided spectrogram. Remove it."
        nyquist = self.sample_rate / 2
        if self._f_max > nyquist:
            remedy = "Lower it, or raise sample_rate."
            yield "f_max", f"f_max {self._f_max:g} is above the Nyquist frequency, {nyquist:g} Hz. {remedy}"
        if self.f_min >= self._f_max:
            yield "f_min", f"f_min {self.f_min:g} is not below f_max {self._f_max:g}. Lower it."
        if self.corners != "exact" and self.triangles == "mel":
            yield "triangles", "triangles whose corners lie on whole bins are straight in Hz. Remove it."

    def warnings(self) -> Iterator[str]:
        """Warn about bands that have no bin strictly between their outer edges."""
        n_fft = self.given.n_fft
        if self.corners == "exact":
            low, _, high = self._corners().T * n_fft / self.sample_rate
            empty = np.flatnonzero(np.floor(low) + 1 >= high).tolist()
        else:
            low, peak, high = self._whole_bins().T
            empty = np.flatnonzero((peak == high) & (peak <= low + 1)).tolist()
        if empty:
            bands = ", ".join(map(str, empty[:12])) + (", ..." if len(empty) > 12 else "")
            yield f"mel bands {bands} of {self.n_mels} are empty at n_fft {n_fft}. Lower n_mels, or raise n_fft."

    @cached_property
    def table(self) -> Array:
        # Bin k lies at k * rate / n_fft, which for odd n_fft stops short of Nyquist.
        frequencies = np.arange(self.given.width) * self.sample_rate / self.given.n_fft
        corners = self._corners()
        heights = 2 / (corners[:, 2] - corners[:, 0]) if self.norm == "slaney" else 1
        if self.corners != "exact":
            return heights * _on_whole_bins(np.arange(self.given.width)[:, None], *self._whole_bins().T)
        if self.triangles == "mel":
            to_mel, _ = _SCALES[self.mel_scale]
            corners = to_mel(corners)
            frequencies = to_mel(frequencies)
        return heights * np.stack([np.interp(frequencies, band, [0, 1, 0]) for band in corners], axis=1)

    @property
    def _f_max(self) -> float:
        return self.sample_rate / 2 if self.f_max is None else self.f_max

    def _whole_bins(self) -> Array:
        n_fft = self.given.n_fft + 1 if self.corners == "floor_n_plus_1" else self.given.n_fft
        bins = self._corners() * n_fft / self.sample_rate
        return np.floor(bins + 0.5 if self.corners == "round" else bins)

    def _corners(self) -> Array:
        """Return each triangle's three corners in Hz. They come from n_mels + 2 edges, evenly spaced in mel."""
        to_mel, to_hz = _SCALES[self.mel_scale]
        ends = np.array([self.f_min, self._f_max])
        low_mel, high_mel = to_mel(ends)
        edges = to_hz(np.linspace(low_mel, high_mel, self.n_mels + 2))
        edges[[0, -1]] = ends
        if self.rounding and self.corners == "exact":
            edges = self.rounding.edges(edges)
        high = 2 * edges[1:-1] - edges[:-2] if self.triangles == "symmetric" else edges[2:]
        return np.stack([edges[:-2], edges[1:-1], high], axis=1)


def _on_whole_bins(bins: Array, low: Array, peak: Array, high: Array) -> Array:
    """The rising side holds the bins below the peak, and the falling side the rest. Either may hold none."""
    rising = np.where((low <= bins) & (bins < peak), (bins - low) / np.maximum(peak - low, 1), 0)
    falling = np.where((peak <= bins) & (bins < high), (high - bins) / np.maximum(high - peak, 1), 0)
    return rising + falling


@dataclass(frozen=True)
class Bank(Projection):
    """y = x B, for a matrix B of (bins, bands). One of (bands, bins) is transposed."""

    file: File = ArrayFile.of("", np.ones((1, 1)))

    takes = ("spectrum", "bands")
    required = ("file",)
    cancels = True  # its weights may have either sign

    @property
    def output(self) -> Port:
        return Port("bands", self.table.shape[-1], n_fft=self.given.n_fft)

    @property
    def constants(self) -> int:
        return self.table.size

    def problems(self) -> Problems:
        if len(self.file.shape) != 2 or self.given.width not in self.file.shape:
            wanted = f"a bank for this input is a matrix of ({self.given.width}, bands)"
            yield "file", f"{self.file.name} has shape {self.file.shape}, and {wanted}."

    @property
    def table(self) -> Array:
        values = np.atleast_2d(self.file.values)
        return values if len(values) == self.given.width else values.T


@dataclass(frozen=True)
class Dct(Projection):
    """y[k] = 2 sum_n x[n] cos(pi k (n + 1/2) / N), scaled to be orthonormal, times 1 + (Q/2) sin(pi k / Q)

    k starts at `first`. With `htk_compat`, y[0] comes last and is sqrt(2) times as large.
    """

    n_coefficients: Count = 13
    norm: Literal["ortho"] | None = "ortho"
    lifter: Amount = 0.0
    htk_compat: bool = False
    first: Whole = 0

    takes = FRAMED
    required = ("n_coefficients",)
    cancels = True

    @property
    def output(self) -> Port:
        return Port("coefficients", self.n_coefficients, n_fft=self.given.n_fft)

    @property
    def constants(self) -> int:
        return self.n_coefficients * self.given.width

    def problems(self) -> Problems:
        if self.n_coefficients > self.given.width:
            yield "n_coefficients", f"{self.given.width} bands give no {self.n_coefficients} coefficients. Lower it."
        elif self.first + self.n_coefficients > self.given.width:
            yield "first", f"{self.given.width} bands give no coefficient past {self.given.width - 1}. Lower it."
        if self.first and self.htk_compat:
            yield "first", "`htk_compat` moves coefficient 0, which this leaves out. Remove one."

    @cached_property
    def table(self) -> Array:
        bands = self.given.width
        k = self.first + np.arange(self.n_coefficients)
        angles = np.pi / bands * np.outer(np.arange(bands) + 0.5, k)
        scale = np.sqrt(np.where(k, 2, 1) / bands) if self.norm else 2.0
        if self.lifter:
            scale = scale * (1 + self.lifter / 2 * np.sin(np.pi * k / self.lifter))
        table = scale * np.cos(self.rounding.jitter(angles) if self.rounding else angles)
        return np.hstack([table[:, 1:], np.sqrt(2) * table[:, :1]]) if self.htk_compat else table
