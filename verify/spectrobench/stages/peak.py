"""The stage that clamps values at a fixed distance below the loudest one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spectrobench.stages.port import Array, Reach
from spectrobench.stages.stage import Positive, Stage

PeakOver = Literal["clip", "batch"]


@dataclass(frozen=True)
class BelowPeak(Stage):
    """y = max(x, P - range), less P if `subtract`, with P = max x. It is linear between its kinks."""

    range: Positive = 8.0
    over: PeakOver = "clip"
    subtract: bool = False

    required = ("range",)
    cancels = True
    guard = "the floor below the peak"

    @property
    def reach(self) -> Reach:
        return Reach.BATCH if self.over == "batch" else Reach.CLIP

    @property
    def from_whole_clip(self) -> str:
        return "its loudest value"

    def forward(self, x: Array) -> Array:
        floor = x.max() - self.range
        if self.rounding:
            floor *= 1 + self.rounding.element
        y = np.maximum(x, floor)
        return y - x.max() if self.subtract else y

    def adjoint(self, x: Array, g: Array) -> Array:
        """Each clamped value sends its upstream gradient to the peak."""
        direct = np.where(self.guarded(x), 0, g)
        to_peak = -direct.sum() if self.subtract else (g - direct).sum()
        if self.rounding:  # a long sum, whose terms may cancel
            to_peak += self.rounding.element * np.abs(g if self.subtract else g - direct).sum()
        return direct + self._peak_gradient(x) * to_peak

    def tangent(self, x: Array, dx: Array) -> Array:
        peak_change = np.vdot(self._peak_gradient(x), dx)
        dy = np.where(self.guarded(x), peak_change, dx)
        return dy - peak_change if self.subtract else dy

    def guarded(self, x: Array) -> Array:
        return x <= x.max() - self.range + self._kink_shift(x)

    def _kink_shift(self, x: Array) -> float:
        """Return how far a disturbance moves the floor, and how close to the peak a value counts as tied."""
        if not self.rounding:
            return 0.0
        # The peak and the floor are rounded at their own size. A quarter of the usual shift holds several such errors.
        return self.rounding.kink_shift * max(abs(x.max()), abs(x.max() - self.range)) / 4

    def _peak_gradient(self, x: Array) -> Array:
        """Return dP/dx. Among values that tie within rounding, any one may get all of it, or none."""
        shift = self._kink_shift(x)
        tied = x >= x.max() - abs(shift)
        if self.rounding and tied.sum() > 1:
            return np.where(tied, max(np.sign(shift), 0), 0)
        return tied / tied.sum()
