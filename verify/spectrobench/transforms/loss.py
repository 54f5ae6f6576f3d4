"""A transform that is a weighted sum of distances between what chains make of a prediction and of a target."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spectrobench.stages import Array, Port, Reach, Rounding, Stage
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.loss_oracle import LossOracle, Term
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Disturbed, Footprint, Shape, Transform

BLOCK = 1024  # values that a GPU sums in a fixed order, before it adds that sum atomically


@dataclass(frozen=True)
class Loss(Transform):
    """The input of a loss is the prediction. A term of weight zero is left out, even where it would not be finite."""

    terms: tuple[Term, ...]

    output = Port("scalar")
    reach = Reach.BATCH
    has_target = True

    @property
    def chains(self) -> tuple[Chain, ...]:
        return tuple(dict.fromkeys(term.of for term in self.terms))

    def with_stages(self, change: Callable[[Stage], Stage]) -> "Loss":
        return Loss(tuple(replace(term, of=term.of.with_stages(change)) for term in self.terms))

    def output_shape(self, input_shape: Shape) -> Shape:
        return 1, 1

    def summands(self, samples: int) -> Array:
        """Count the sum over the batch too, since it scales the gradient of a relative term."""
        own = np.sum([chain.summands(samples) for chain in self.chains], axis=0)
        return np.where(own > 0, own + self.value_summands((1, samples)), 0)

    def value_summands(self, shape: Shape) -> int:
        return 1 + shape[0] * self.footprint(shape[-1]).inner // BLOCK

    def footprint(self, samples: int) -> Footprint:
        parts = [chain.footprint(samples) for chain in self.chains]
        return Footprint(
            inner=sum(part.inner for part in parts),
            ends=sum(part.ends for part in parts),
            constants=sum(part.constants for part in parts),
        )

    def oracle(self, signals: Signals | None = None, rounding: Rounding | None = None) -> LossOracle:
        return LossOracle(self.terms, [rounding])

    def disturbed(self, signals: Signals, roundings: Sequence[Rounding]) -> Disturbed:
        """Apply all disturbances at once. Only together do they show which differences may have either sign."""
        return LossOracle(self.terms, roundings).under_each_rounding
