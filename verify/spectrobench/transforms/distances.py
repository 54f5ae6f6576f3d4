"""The distances that the terms of a loss take, with their derivatives.

All disturbances are computed together, so the first axis of every array here counts roundings.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spectrobench.stages import Array
from spectrobench.transforms.parallel import in_parallel

LANES = (4, 8, 16)  # of a CPU's vector registers
# The most error that a sum is allowed. More is the implementation's fault, and must not make the loss undecidable.
WORST_SUM = 5e-4


class Features(NamedTuple):
    """The features of some rows of a batch, all along axis 1: the prediction's p, the target's t, and a change of p."""

    p: Array
    t: Array
    dp: Array | None

    @property
    def r(self) -> Array:
        return self.p - self.t


class Distance(ABC):
    """How far p lies from t over a whole batch, with r = p - t. Its slopes are worked out for one part at a time."""

    def __init__(self, parts: Sequence[Features], dtype: np.dtype) -> None:
        self.parts = parts
        self.count = sum(part.p.shape[1] for part in parts)
        self.dtype = dtype  # of the implementation

    @property
    @abstractmethod
    def value(self) -> Array: ...

    @abstractmethod
    def slope(self, part: Features) -> Array:
        """Return the gradient with respect to p."""

    @abstractmethod
    def slope_change(self, part: Features, dp: Array) -> Array:
        """Return the change of `slope` along dp."""

    def slope_by_target(self, part: Features) -> Array:
        return -self.slope(part)

    def total(self, of_part: Callable[[Features], Array]) -> Array:
        return np.sum(in_parallel(of_part, self.parts), axis=0)

    def norm(self, of_part: Callable[[Features], Array], sign: int = 1) -> Array:
        """Return the L2 norm. If disturbed, it is off by as much as torch's running sum of these squares would be."""
        norms = np.sqrt(self.total(lambda part: _squared_norm(of_part(part))))
        if len(norms) == 1 or not norms[0]:
            return norms

        def squares_of(part: Features) -> Array:
            return (np.abs(of_part(Features(part.p[0], part.t[0], None))) / norms[0]).astype(self.dtype) ** 2

        squares = np.concatenate(in_parallel(squares_of, self.parts))
        squares = np.pad(squares, (0, -len(squares) % max(LANES)))
        sums = in_parallel(lambda lanes: squares.reshape(-1, lanes).sum(axis=0).sum(dtype=float), LANES)
        return norms * (1 + sign * min(np.abs(np.sqrt(sums) - 1).max(), WORST_SUM))


class L1(Distance):
    """mean |r|"""

    @property
    def value(self) -> Array:
        return self.total(lambda part: np.abs(part.r).sum(axis=1, keepdims=True)) / self.count

    def slope(self, part: Features) -> Array:
        """Where rounding could carry a real r across zero, the first disturbance takes -1 and the others +1."""
        r = part.r
        if np.iscomplexobj(r):
            return _divide(r, np.abs(r)) / self.count
        if len(r) == 1:
            return np.sign(r) / self.count
        margin = (np.ptp(part.p, axis=0) + np.ptp(part.t, axis=0)) / 2
        mean = r.mean(axis=0)
        below = np.sign(mean - margin) / self.count
        above = np.sign(mean + margin) / self.count
        return np.stack([below, *[above] * (len(r) - 1)])

    def slope_change(self, part: Features, dp: Array) -> Array:
        r = part.r
        unit = _divide(r, np.abs(r))
        return _divide(dp - unit * (unit.conj() * dp).real, np.abs(r)) / self.count


class L2(Distance):
    """mean |r|^2"""

    @property
    def value(self) -> Array:
        return self.norm(lambda part: part.r) ** 2 / self.count

    def slope(self, part: Features) -> Array:
        return part.r * (2 / self.count)

    def slope_change(self, part: Features, dp: Array) -> Array:
        return dp * (2 / self.count)


class Relative(Distance):
    """||r|| / ||t||. Its slope is 0 where r is."""

    def __init__(self, parts: Sequence[Features], dtype: np.dtype) -> None:
        super().__init__(parts, dtype)
        self.size = self.norm(lambda part: part.r)
        self.scale = self.norm(lambda part: part.t, sign=-1)
        self.factor = _divide(1 / self.scale, self.size)

    @property
    def value(self) -> Array:
        return self.size / self.scale

    def slope(self, part: Features) -> Array:
        return part.r * self.factor

    def slope_change(self, part: Features, dp: Array) -> Array:
        return (dp - part.r * self._change_along_r) * self.factor

    def slope_by_target(self, part: Features) -> Array:
        return -self.slope(part) - part.t * (self.size / self.scale**3)

    @cached_property
    def _change_along_r(self) -> Array:
        return _divide(self.total(lambda part: inner(part.r, np.asarray(part.dp))), self.size**2)


DISTANCES: dict[str, type[Distance]] = {"l1": L1, "l2": L2, "relative": Relative}


def inner(a: Array, b: Array) -> Array:
    """Return the inner product under each rounding, taking complex values as pairs of reals."""
    return np.array([[np.vdot(left, right).real] for left, right in zip(a, b)])


def _squared_norm(a: Array) -> Array:
    return inner(a, a)


def _divide(a: Array, b: Array) -> Array:
    """Return a / b, and 0 where b is 0."""
    return a / np.where(b == 0, np.inf, b)
