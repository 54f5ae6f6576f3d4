"""Every tolerance, and where its size comes from. Errors are relative to each row."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spectrobench.stages import PHASE_SHIFTS, Rounding
from spectrobench.suite.case import Case, Tolerance
from spectrobench.suite.checks import CHECK_OF_QUANTITY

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
# Elements that the disturbance moves by this fraction of the mode's ceiling cannot be decided. With the L2
# factor above, what remains always has a limit under the ceiling.
UNDECIDABLE_FRACTION = 0.3
# Where a gradient is decided on some cells alone, they are chosen to move by this fraction. It is well under the
# one above, since one random direction may underrate a cell.
STEADY_FRACTION = 0.05
# One cell may be off by this many times as far as the disturbance moves it. Correct algorithms use up to a sixth.
CELL_CONDITIONING = 8
# A gradient that the disturbance moves by this fraction belongs to a bin near zero. Rounding can move it any amount.
UNSTEADY_SLOPE = 0.1
# Where one bin near zero decides a short row, its disturbances now and then cancel by chance. So a probe
# that fails by less than this factor is disturbed again, with other phases.
NARROW_FAILURE = 10
# Atomic adds reorder a sum. The roundings of its n terms walk at random, so it moves by this many times sqrt(n).
REORDERING = 4
LEAST_REORDERING = 1e-10  # torchaudio's own allowance in float64
# Central differences with a step of 1e-6 lose about 1e-9 to cancellation; the rest is headroom.
FINITE_DIFFERENCES = 1e-6
# |a - b| / (|a| + |b|) between one weight's gradient and its central difference.
WEIGHT_DIFFERENCES = 1e-2


@dataclass(frozen=True)
class Limits:
    case: Case

    @cached_property
    def rounding_error(self) -> float:
        """The rounding error of one bin: that of an FFT's log2(n) stages, plus a float64 DFT matrix's phase error."""
        n_fft = self.case.transform.rounds_like
        return float(np.finfo(self.case.dtype).eps) * math.sqrt(math.log2(n_fft)) + 2.0**-52 * n_fft

    @cached_property
    def derived(self) -> np.ndarray:
        """The limits in the L2 and the maximum norm for a well-conditioned input."""
        reduced = REDUCED_HEADROOM * self.case.mode.eps
        return HEADROOM * self.rounding_error * np.array([1, MAX_NORM_FACTOR]) + reduced * np.array([1, 2])

    @cached_property
    def underflow(self) -> float:
        """A smaller difference counts as none: the dtype cannot hold its square, or a narrow mode cannot hold it."""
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
        """Return the suite's last tolerance that names this check. For None, it is the last that names no check."""
        return next((each for each in reversed(self.case.tolerances) if each.check == check), None)

    def repeat(self, bitwise: bool, terms: float) -> float:
        """Return how far rounding may move a sum of this many terms between runs, relative to the peak of its row."""
        if bitwise:
            return 0.0
        return max(REORDERING * float(np.finfo(self.case.dtype).eps) * math.sqrt(terms), LEAST_REORDERING)

    @property
    def shared_rounding(self) -> float:
        """What a frame can inherit from another that shares its complex FFT, relative to that one's peak."""
        return DISTURBANCE * (self.rounding_error + self.case.mode.eps)

    def against_oracle(self, check: str, quantity: str, conditioning: np.ndarray) -> np.ndarray:
        """Return the limits in the L2 and the maximum norm, given how much the input's conditioning widens them.

        A tolerance for this very check is final. One for the timed value or gradient widens that quantity in every
        check. One that names no check replaces the derived limits.
        """
        own = self.declared(check)
        if own:
            return np.array([own.limit, own.max_limit])
        limits = self.derived + conditioning
        for_the_quantity = self.declared(CHECK_OF_QUANTITY["value" if quantity == "value" else "gradient"])
        if for_the_quantity:
            return np.maximum(limits, [for_the_quantity.limit, for_the_quantity.max_limit])
        for_all = self.declared(None)
        if for_all:
            is_the_timed_call = CHECK_OF_QUANTITY.get(quantity) == check
            return np.array([for_all.limit, for_all.max_limit]) + (0 if is_the_timed_call else conditioning)
        return limits
