"""Stages that take differences between neighbours in time."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from spectrobench.stages.framing import Pad
from spectrobench.stages.port import Array, Reach
from spectrobench.stages.stage import FRAMED, Count, Problems, Stage

MAX_DELTA_WINDOW = 99  # each of its positions costs one more sum over the whole clip


@dataclass(frozen=True)
class Preemphasis(Stage):
    """y[j] = x[j] - c x[j-1], along a waveform or inside each frame. x[-1] is 0, or x[0] for `replicate`."""

    coefficient: float = 0.97
    first: Literal["keep", "replicate"] = "keep"

    takes = ("waveform", "frames")
    cancels = True

    @property
    def reach(self) -> Reach:
        return Reach.FRAME if self.given.is_framed else Reach.NEARBY_FRAMES

    def forward(self, x: Array) -> Array:
        y = x.copy()
        y[..., 1:] -= self.coefficient * x[..., :-1]
        if self.first == "replicate":
            y[..., 0] -= self.coefficient * x[..., 0]
        return y

    def adjoint(self, x: Array, g: Array) -> Array:
        gradient = g.copy()
        gradient[..., :-1] -= self.coefficient * g[..., 1:]
        if self.first == "replicate":
            gradient[..., 0] -= self.coefficient * g[..., 0]
        return gradient

    def readers(self, counts: Array, length: int) -> Array:
        return counts if self.is_local else counts + np.append(counts[1:], 0)


@dataclass(frozen=True)
class Deltas(Stage):
    """y[t] = sum_j j x[t+j] / sum_j j^2, with the first and last frames repeated"""

    win_length: Count = 5

    takes = FRAMED
    cancels = True
    reach = Reach.NEARBY_FRAMES

    def forward(self, x: Array) -> Array:
        padded = self.padding.forward(x)
        half = self.padding.left
        y = np.zeros(x.shape)
        for j, weight in self.weights.items():
            y += weight * (padded[half + j :][: len(x)] - padded[half - j :][: len(x)])
        return y

    def adjoint(self, x: Array, g: Array) -> Array:
        return self._spread(g, self.weights | {-j: -weight for j, weight in self.weights.items()})

    def readers(self, counts: Array, length: int) -> Array:
        return self._spread(counts, dict.fromkeys(range(-self.padding.left, self.padding.left + 1), 1.0))

    def last_samples(self, given: Array, final: int) -> Array:
        return self.padding.last_samples(given, final)[2 * self.padding.left :]

    @property
    def padding(self) -> Pad:
        half = (self.win_length - 1) // 2
        return Pad(half, half, "replicate")

    @property
    def weights(self) -> dict[int, float]:
        """The weight of x[t+j] - x[t-j], for each j."""
        steps = range(1, self.padding.left + 1)
        return {j: j / (2 * sum(step**2 for step in steps)) for j in steps}

    def problems(self) -> Problems:
        if not 3 <= self.win_length <= MAX_DELTA_WINDOW:
            yield "win_length", f"deltas need a win_length from 3 to {MAX_DELTA_WINDOW} frames."

    def _spread(self, g: Array, weights: dict[int, float]) -> Array:
        """Add weights[j] g[t] to position t + j, and fold what falls into the padding back onto the ends."""
        half = self.padding.left
        padded = np.zeros((len(g) + 2 * half, *g.shape[1:]))
        for j, weight in weights.items():
            padded[half + j :][: len(g)] += weight * g
        return self.padding.readers(padded, len(g))
