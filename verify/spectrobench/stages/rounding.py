"""Disturbances the size of rounding errors. How far they move the oracle is the input's conditioning."""

import functools
from dataclasses import dataclass

import numpy as np

from spectrobench.stages.port import Array

# Three turns a third of a circle apart: whichever direction matters, one has half its size along it.
PHASE_SHIFTS = (0.0, 2 * np.pi / 3, 4 * np.pi / 3)
PERIOD = 8191  # of the jitter; prime, so that it does not repeat with the frames


@dataclass(frozen=True)
class Rounding:
    spectrum: float  # error of a bin, relative to its frame's L2 norm
    underflow: float  # the magnitude whose square leaves the dtype's range
    frequency: float  # relative error of a band edge
    element: float  # relative error of a value that goes into a difference
    kink: float  # relative distance from a floor or a tie within which either side is right
    turn: float
    seed: int = 0  # of the phases

    def phases(self, count: int) -> Array:
        return _phases(count, self.turn, self.seed)

    def edges(self, edges: Array) -> Array:
        """The way back from mel rounds f + 700. An edge at 0 Hz is exact."""
        errors = self.frequency * (edges + 700) * self.phases(len(edges)).real
        return np.where(edges > 0, edges + errors, edges)

    def jitter(self, x: Array) -> Array:
        factors = _factors(self.element, self.turn, self.seed)
        return x * (factors[: x.size].reshape(x.shape) if x.size <= len(factors) else np.resize(factors, x.shape))

    @property
    def lean(self) -> float:
        """How far kinks are moved: up in one turn, and down in the others."""
        return self.kink if np.cos(self.turn) > 0 else -self.kink


@functools.lru_cache(maxsize=16)
def _factors(size: float, turn: float, seed: int) -> Array:
    """Enough for one of the oracle's blocks."""
    return np.tile(1 + size * _phases(PERIOD, turn, seed).real, 5)


@functools.lru_cache(maxsize=128)
def _phases(count: int, turn: float, seed: int) -> Array:
    return np.exp(1j * (np.random.default_rng(seed).uniform(0, 2 * np.pi, count) + turn))
