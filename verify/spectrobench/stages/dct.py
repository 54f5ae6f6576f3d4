"""From bands to cepstral coefficients."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from spectrobench.stages.keys import Amount, Count
from spectrobench.stages.port import Array, Port
from spectrobench.stages.stage import FRAMED, Problems, Projection


@dataclass(frozen=True)
class Dct(Projection):
    """y[k] = 2 sum_n x[n] cos(pi k (n + 1/2) / N), scaled to be orthonormal, times 1 + (Q/2) sin(pi k / Q)

    With `htk_compat`, y[0] comes last and is sqrt(2) times as large.
    """

    n_coefficients: Count = 13
    norm: Literal["ortho"] | None = "ortho"
    lifter: Amount = 0.0
    htk_compat: bool = False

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

    @cached_property
    def table(self) -> Array:
        bands, k = self.given.width, np.arange(self.n_coefficients)
        angles = np.pi / bands * np.outer(np.arange(bands) + 0.5, k)
        scale = np.sqrt(np.where(k, 2, 1) / bands) if self.norm else 2.0
        if self.lifter:
            scale = scale * (1 + self.lifter / 2 * np.sin(np.pi * k / self.lifter))
        table = scale * np.cos(self.rounding.jitter(angles) if self.rounding else angles)
        return np.hstack([table[:, 1:], np.sqrt(2) * table[:, :1]]) if self.htk_compat else table
