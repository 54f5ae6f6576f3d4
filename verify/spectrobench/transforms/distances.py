"""How far a prediction's features p lie from a target's t, over a whole batch. With r = p - t.

The first axis of each array counts disturbances, and the second holds all of a batch's values.
"""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from spectrobench.stages import Array

LANES = (4, 8, 16)  # of a CPU's vector registers
WORST_SUM = 5e-4  # a sum that is further off is the implementation's fault, and leaves the loss decidable


class Distance(ABC):
    def __init__(self, p: Array, t: Array, dtype: np.dtype) -> None:
        """`dtype` is the implementation's."""
        self.p, self.t, self.r, self.count, self.dtype = p, t, p - t, p.shape[1], dtype

    @property
    @abstractmethod
    def value(self) -> Array: ...

    @property
    @abstractmethod
    def slope(self) -> Array:
        """The gradient by p."""

    @abstractmethod
    def bend(self, dp: Array) -> Array:
        """The change of `slope` along dp."""

    @property
    def slope_by_target(self) -> Array:
        return -self.slope

    def norm(self, a: Array, sign: int = 1) -> Array:
        """Disturbed, it is off by as much as a running sum of these very squares. That is how torch's `norm` adds."""
        norms = np.sqrt(inner(a, a))
        if len(a) == 1 or not norms[0]:
            return norms
        squares = (np.abs(a[0]) / norms[0]).astype(self.dtype) ** 2
        sums = (np.pad(squares, (0, -len(squares) % lanes)).reshape(-1, lanes).sum(axis=0) for lanes in LANES)
        error = max(abs(np.sqrt(each.sum(dtype=float)) - 1) for each in sums)
        return norms * (1 + sign * min(error, WORST_SUM))


class L1(Distance):
    """mean |r|"""

    @property
    def value(self) -> Array:
        return np.abs(self.r).mean(axis=1, keepdims=True)

    @cached_property
    def slope(self) -> Array:
        """Where the disturbances could carry a real r across zero, the first has one sign and the rest the other."""
        if np.iscomplexobj(self.r):
            return _over(self.r, np.abs(self.r)) / self.count
        if len(self.r) == 1:
            return np.sign(self.r) / self.count
        margin, r = (np.ptp(self.p, axis=0) + np.ptp(self.t, axis=0)) / 2, self.r.mean(axis=0)
        below, above = (np.sign(r + shift) / self.count for shift in (-margin, margin))
        return np.stack([below, *[above] * (len(self.r) - 1)])

    def bend(self, dp: Array) -> Array:
        unit = _over(self.r, np.abs(self.r))
        return _over(dp - unit * (unit.conj() * dp).real, np.abs(self.r)) / self.count


class L2(Distance):
    """mean |r|^2"""

    @property
    def value(self) -> Array:
        return self.norm(self.r) ** 2 / self.count

    @cached_property
    def slope(self) -> Array:
        return self.r * (2 / self.count)

    def bend(self, dp: Array) -> Array:
        return dp * (2 / self.count)


class Relative(Distance):
    """||r|| / ||t||. Its slope is 0 where r is."""

    def __init__(self, p: Array, t: Array, dtype: np.dtype) -> None:
        super().__init__(p, t, dtype)
        self.size, self.scale = self.norm(self.r), self.norm(t, -1)
        self.factor = _over(1 / self.scale, self.size)

    @property
    def value(self) -> Array:
        return self.size / self.scale

    @cached_property
    def slope(self) -> Array:
        return self.r * self.factor

    def bend(self, dp: Array) -> Array:
        return (dp - self.r * _over(inner(self.r, dp), self.size**2)) * self.factor

    @property
    def slope_by_target(self) -> Array:
        return -self.slope - self.t * (self.size / self.scale**3)


DISTANCES: dict[str, type[Distance]] = {"l1": L1, "l2": L2, "relative": Relative}


def inner(a: Array, b: Array) -> Array:
    """Of complex values as pairs of reals."""
    return np.array([[np.vdot(left, right).real] for left, right in zip(a, b)])


def _over(a: Array, b: Array) -> Array:
    """0 where b is."""
    return a / np.where(b == 0, np.inf, b)
