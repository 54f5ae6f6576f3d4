"""Every tolerance, and where its size comes from. Errors are relative to each row."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spectrobench.stages import PHASE_SHIFTS, Rounding
from spectrobench.suite.case import Case, Tolerance

# 2e-5 in float32 at n_fft 512. Correct FFTs err by 2e-7, convolutions by 1e-6, float32 mel banks by 4e-6.
HEADROOM = 56
# The largest of a million Gaussian errors is about five times the typical one; this doubles that.
MAX_NORM_FACTOR = 10
# The oracle is disturbed by four rounding errors, so that a kink within reach of rounding is crossed.
DISTURBANCE = 4
# A value that goes into a difference is disturbed by two of its own: a logarithm is off by one at most.
ELEMENT_DISTURBANCE = 2
# Within this many plain limits of a floor or a tie, an implementation may be on either side of it.
KINK_MARGIN = 2
# Limits in L2 and maximum norm grow by these multiples of how far the disturbance moved the oracle.
CONDITIONING_FACTORS = (2, 8)
# A half-precision product rounds both factors and its result, each by half of eps.
REDUCED_HEADROOM = 3
# Elements that the disturbance moves by this share of the mode's ceiling cannot be decided. With the L2 factor
# above, what remains always has a limit under the ceiling.
UNDECIDABLE_SHARE = 0.3
# Where a gradient is decided on some cells alone, they are chosen to move by this share. It is well under the one
# above, since one random direction may underrate a cell.
STEADY_SHARE = 0.05
# One cell may be off by this many times as far as the disturbance moves it. Correct algorithms use up to a sixth.
CELL_CONDITIONING = 8
# A gradient that the disturbance moves by this share is that of a bin near zero, which rounding can move any amount.
UNSTEADY_SLOPE = 0.1
# Where one bin near zero decides a short row, its disturbances now and then cancel by chance. So a probe
# that fails by less than this factor is disturbed again, with other phases.
NARROWLY = 10
# Atomic adds reorder a sum. The roundings of its n terms walk at random, so it moves by this many times sqrt(n).
REORDERING = 4
REORDERING_FLOOR = 1e-10  # torchaudio's own allowance in float64
# Central differences with a step of 1e-6 lose about 1e-9 to cancellation; the rest is headroom.
FINITE_DIFFERENCES = 1e-6
# |a - b| / (|a| + |b|) between one weight's gradient and its central difference.
WEIGHT_DIFFERENCES = 1e-2


@dataclass(frozen=True)
class Limits:
    case: Case

    @cached_property
    def rounding_error(self) -> float:
        """Of one bin: an FFT's log2(n) stages, plus the float64 phase error of a DFT matrix."""
        n_fft = self.case.transform.rounds_like
        return float(np.finfo(self.case.dtype).eps) * math.sqrt(math.log2(n_fft)) + 2.0**-52 * n_fft

    @cached_property
    def derived(self) -> np.ndarray:
        """Limits in L2 and maximum norm for a well-conditioned input."""
        reduced = REDUCED_HEADROOM * self.case.mode.eps
        return HEADROOM * self.rounding_error * np.array([1, MAX_NORM_FACTOR]) + reduced * np.array([1, 2])

    @cached_property
    def underflow(self) -> float:
        """Differences below this count as none: their squares, or in a narrow mode they, cannot be held."""
        return self.case.mode.smallest or math.sqrt(np.finfo(self.case.dtype).tiny)

    @property
    def overflow(self) -> float:
        """Results above this leave no room for intermediate sums."""
        return float(np.finfo(self.case.dtype).max) / 1e4

    def roundings(self, seed: int) -> list[Rounding]:
        info = np.finfo(self.case.dtype)
        sizes = self.rounding_error, math.sqrt(info.tiny), float(info.eps)
        spectrum, underflow, frequency = (DISTURBANCE * size for size in sizes)
        element, kink = ELEMENT_DISTURBANCE * float(info.eps), KINK_MARGIN * float(self.derived[0])
        return [Rounding(spectrum, underflow, frequency, element, kink, shift, seed) for shift in PHASE_SHIFTS]

    def declared(self, check: str | None) -> Tolerance | None:
        """The suite's last word on exactly this check."""
        return next((each for each in reversed(self.case.tolerances) if each.check == check), None)

    def repeat(self, bitwise: bool, terms: float) -> float:
        """How far a sum of this many terms may move between runs, relative to the peak of its row."""
        if declared := self.declared("determinism"):
            return declared.limit
        if bitwise:
            return 0.0
        return max(REORDERING * float(np.finfo(self.case.dtype).eps) * math.sqrt(terms), REORDERING_FLOOR)

    @property
    def shared_rounding(self) -> float:
        """What a frame can inherit from another that shares its complex FFT, relative to that one's peak."""
        return DISTURBANCE * (self.rounding_error + self.case.mode.eps)

    def against_oracle(self, check: str, quantity: str, conditioning: np.ndarray) -> np.ndarray:
        """A check's own tolerance is final. One declared for value, gradient or all checks only widens."""
        if own := self.declared(check):
            return np.array([own.limit, own.max_limit])
        limits = self.derived + conditioning
        if wide := self.declared("value" if quantity == "value" else "gradient"):
            return np.maximum(limits, [wide.limit, wide.max_limit])
        if wide := self.declared(None):
            return np.array([wide.limit, wide.max_limit]) + (0 if check == quantity else conditioning)
        return limits
