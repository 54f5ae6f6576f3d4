"""A transform that is whatever the user's own code computes.

Only a worker can run that code, so the shapes, the reach and the oracle are known only there.
"""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from spectrobench.stages import Array, Port, Reach, Rounding
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Footprint, Oracle, Shape, Transform

# The length of a reference's sums is unknown. The limits allow for this many terms, or for `n_fft` if that is more.
ASSUMED_SUM = 1024


@dataclass(frozen=True)
class Reference(Transform):
    factory: str
    has_target: bool = False
    n_fft: int = 0  # that of `params`, if they have one

    chains = ()
    takes_whole_batches = True  # slow code is often a loop over time, which costs the same for any number of rows

    @property
    def reference(self) -> str:
        return self.factory

    @property
    def rounds_like(self) -> int:
        return max(self.n_fft, ASSUMED_SUM)

    def summands(self, samples: int) -> Array:
        return np.full(1, ASSUMED_SUM)

    def value_summands(self, shape: Shape) -> int:
        return ASSUMED_SUM

    def footprint(self, samples: int) -> Footprint:
        """Guess that it needs as much as a spectrogram whose frames overlap by half."""
        return Footprint(inner=2 * samples, ends=3 * samples, constants=0)

    @property
    def output(self) -> Port:
        _unmeasured()

    @property
    def reach(self) -> Reach:
        _unmeasured()

    def output_shape(self, input_shape: Shape) -> Shape:
        _unmeasured()

    def oracle(self, signals: Signals, rounding: Rounding | None = None) -> Oracle:
        _unmeasured()


def _unmeasured() -> NoReturn:
    raise NotImplementedError("ask the workload's transform, which has run the reference")
