"""A transform that is whatever the user's own code computes. Only a worker can run that, and measure the rest."""

from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from spectrobench.stages import Array, Port, Reach, Rounding
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Footprint, Oracle, Shape, Transform

# Nothing says how long its sums are. This is the length that limits allow for, unless `n_fft` is more.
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
        """A guess: that of a spectrogram whose frames overlap by half."""
        return Footprint(2 * samples, 3 * samples, 0)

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
