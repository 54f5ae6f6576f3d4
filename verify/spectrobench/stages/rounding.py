"""Disturbances of the size of rounding errors. How far they move the oracle shows how ill-conditioned an input is."""

import functools
from dataclasses import dataclass

import numpy as np

from spectrobench.stages.port import Array

# The oracle is disturbed three times, a third of a circle apart. Whichever direction matters, one of the three
# disturbances has at least half its size along it.
PHASE_SHIFTS = (0.0, 2 * np.pi / 3, 4 * np.pi / 3)
PERIOD = 8191  # of the jitter. It is prime, so that the jitter does not repeat with the frames


@dataclass(frozen=True)
class Rounding:
    """One disturbance: the size of each kind of error, and the random directions in which they are applied."""

    spectrum: float  # error of a bin, relative to its frame's L2 norm
    underflow: float  # the magnitude whose square leaves the dtype's range
    frequency: float  # relative error of a band edge
    element: float  # relative error of a value that goes into a difference
    kink: float  # relative distance from a floor or a tie within which either side is right
    phase_shift: float  # is added to each of the random phases
    seed: int = 0  # of the phases

    def phases(self, count: int) -> Array:
        """Return random complex numbers of magnitude 1."""
        return _phases(count, self.phase_shift, self.seed)

    def edges(self, edges: Array) -> Array:
        """Disturb band edges in Hz. Converting from mel rounds f + 700, and an edge at 0 Hz is exact."""
        errors = self.frequency * (edges + 700) * self.phases(len(edges)).real
        return np.where(edges > 0, edges + errors, edges)

    def jitter(self, x: Array) -> Array:
        """Give each value a relative error of up to `element`."""
        factors = _jitter_factors(self.element, self.phase_shift, self.seed)
        if x.size <= len(factors):
            return x * factors[: x.size].reshape(x.shape)
        return x * np.resize(factors, x.shape)

    @property
    def kink_shift(self) -> float:
        """The relative distance by which kinks are moved. One of the phase shifts moves them up, and two down."""
        return self.kink if np.cos(self.phase_shift) > 0 else -self.kink


@functools.lru_cache(maxsize=16)
def _jitter_factors(error: float, phase_shift: float, seed: int) -> Array:
    """Return factors near 1. Seventeen periods are enough for one of the oracle's blocks."""
    return np.tile(1 + error * _phases(PERIOD, phase_shift, seed).real, 17)


@functools.lru_cache(maxsize=128)
def _phases(count: int, phase_shift: float, seed: int) -> Array:
    return np.exp(1j * (np.random.default_rng(seed).uniform(0, 2 * np.pi, count) + phase_shift))
