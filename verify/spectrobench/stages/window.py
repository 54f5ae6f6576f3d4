"""The stage that tapers each frame, with windows defined as torch defines them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from spectrobench.stages.array_file import File
from spectrobench.stages.port import Array, Reach
from spectrobench.stages.stage import Amount, KaiserBeta, Length, Positive, Problems, Stage

TorchWindow = Literal["hann", "hamming", "blackman", "bartlett", "kaiser", "rectangular"]
Normalisation = Literal[True, False, "window", "frame_length"]

_OPTIONS = {"hamming": ("alpha", "beta"), "blackman": ("alpha",), "kaiser": ("beta",)}


@dataclass(frozen=True)
class Window(Stage):
    """y[n] = w[n] x[n]. A window shorter than the frame lies in its middle."""

    name: Literal[TorchWindow, "povey"] = "hann"
    periodic: bool = True
    exponent: Positive = 1.0
    length: Length | None = None
    alpha: Amount | None = None
    beta: KaiserBeta | None = None
    normalized: Normalisation = False
    file: File | None = None  # its values, in place of a name

    takes = ("frames",)
    reach = Reach.ELEMENT

    def forward(self, x: Array) -> Array:
        return x * self.table

    def adjoint(self, x: Array, g: Array) -> Array:
        return g * self.table

    def problems(self) -> Problems:
        if self.file:
            size = self.file.values.size
            if size not in self.file.shape or size > self.given.width:
                wanted = f"a window for these frames is one row of at most {self.given.width} values"
                yield "file", f"{self.file.name} has shape {self.file.shape}, and {wanted}."
            if self.length not in (None, size):
                yield "length", f"{self.file.name} holds {size} values. Remove it."
        if self.length and self.length > self.given.width:
            yield "length", f"a window of {self.length} does not fit a frame of {self.given.width}. Shorten it."
        for option in ("alpha", "beta"):
            if self.keys[option] is not None and option not in _OPTIONS.get(self.name, ()):
                yield option, f"the {self.name} window takes no {option}. Remove it."

    @cached_property
    def table(self) -> Array:
        size = self.given.width
        taper = self._taper(self.length or size)
        if self.exponent != 1:
            taper = taper.clip(min=0) ** self.exponent
        scale = 1.0
        if self.normalized:
            scale = size**-0.5 if self.normalized == "frame_length" else 1 / float(np.linalg.norm(taper))
        if self.rounding:  # a window's own rounding does not taper with it
            taper = taper + self.rounding.spectrum * self.rounding.phases(len(taper)).real
        left = (size - len(taper)) // 2
        return np.pad(scale * taper, (left, size - len(taper) - left))

    def _taper(self, length: int) -> Array:
        if self.file:
            return self.file.values.ravel()
        if length == 1 or self.name == "rectangular":
            return np.ones(length)
        is_periodic = self.periodic and self.name != "povey"
        t = np.arange(length) / (length if is_periodic else length - 1)
        cosine = np.cos(2 * np.pi * t)
        match self.name:
            case "hann":
                return 0.5 - 0.5 * cosine
            case "povey":
                return (0.5 - 0.5 * cosine) ** 0.85
            case "hamming":
                return _or_default(self.alpha, 0.54) - _or_default(self.beta, 0.46) * cosine
            case "blackman":
                alpha = _or_default(self.alpha, 0.42)
                return alpha - 0.5 * cosine + (0.5 - alpha) * np.cos(4 * np.pi * t)
            case "bartlett":
                return 1 - np.abs(2 * t - 1)
        beta = _or_default(self.beta, 12.0)  # kaiser
        return np.i0(beta * np.sqrt(1 - (2 * t - 1) ** 2)) / np.i0(beta)


def _or_default(value: float | None, default: float) -> float:
    return default if value is None else value
