"""Stages that act on each value alone. Their slope is zero wherever a floor clamps the value."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from spectrobench.stages.port import Array, Port, Reach
from spectrobench.stages.rounding import Rounding
from spectrobench.stages.stage import Amount, Base, Positive, Stage


@dataclass(frozen=True)
class Power(Stage):
    """y = max(s, floor)^a, with s = |z|^2 + add and a = exponent / 2. Its slope is 0 where s is."""

    exponent: Positive = 2.0
    add: Amount = 0.0
    floor: Amount = 0.0

    takes_complex = True
    reach = Reach.ELEMENT

    def forward(self, x: Array) -> Array:
        if self._is_quadratic:
            return _dot(x, x)
        return np.maximum(self._squares(x), self.floor) ** (self.exponent / 2)

    def adjoint(self, x: Array, g: Array) -> Array:
        return 2 * self._slope(x) * g * x

    def tangent(self, x: Array, dx: Array) -> Array:
        return 2 * self._slope(x) * _dot(x, dx)

    def curvature(self, x: Array, dx: Array, g: Array) -> Array:
        if self._is_quadratic:
            return 2 * g * dx
        a = self.exponent / 2
        second = _zero_at_floor(self.floor, self.rounding, self._squares(x), lambda s: a * (a - 1) * s ** (a - 2))
        return 4 * g * _dot(x, dx) * second * x + 2 * self._slope(x) * g * dx

    @property
    def output(self) -> Port:
        return replace(super().output, is_complex=False)

    @property
    def guard(self) -> str | None:
        return "the floor under the power" if self.add or self.floor else None

    def guarded(self, x: Array) -> Array:
        return _dot(x, x) < max(self.add, self.floor)

    def kink(self, order: int) -> str | None:
        if order == 1 and self.exponent < 1:
            return f"power {self.exponent:g} is singular where a bin is zero"
        if order == 2 and self.exponent < 2 and not self.add:
            return f"power {self.exponent:g} has no second derivative at silence"
        return None

    @property
    def _is_quadratic(self) -> bool:
        """Whether y is simply |z|^2, which is smooth at zero too."""
        return self.exponent == 2 and not (self.add or self.floor)

    def _squares(self, x: Array) -> Array:
        return _dot(x, x) + self.add if self.add else _dot(x, x)

    def _slope(self, x: Array) -> Array | float:
        """Return dy/ds."""
        if self._is_quadratic:
            return 1.0
        a = self.exponent / 2
        # For a magnitude, s ** (1 - a) is a square root, which NumPy computes quickly.
        return _zero_at_floor(self.floor, self.rounding, self._squares(x), lambda s: a / s ** (1 - a))


@dataclass(frozen=True)
class Log(Stage):
    """y = gain ln(max(x + offset, floor)) / ln(base). With no floor, it has no slope where it has no value.

    `at_zero` takes the place of an argument that is exactly 0. Unlike a floor, it leaves smaller arguments alone.
    """

    offset: Amount = 0.0
    floor: Amount = 0.0
    base: Base = math.e
    gain: float = 1.0
    at_zero: Amount = 0.0

    cancels = True  # ln(s) is about s - 1 near 1
    reach = Reach.ELEMENT

    def forward(self, x: Array) -> Array:
        s = x + self.offset if self.offset else x
        if self.floor:
            s = np.maximum(s, self.floor)
        if self.at_zero:
            s = np.where(s == 0, self.at_zero, s)
        if self.rounding:
            s = self.rounding.jitter(s)
        return self.factor * np.log(s)

    def adjoint(self, x: Array, g: Array) -> Array:
        return g * self._derivative(x, lambda s: self.factor / s)

    tangent = adjoint  # the Jacobian is diagonal, and so its own transpose

    def curvature(self, x: Array, dx: Array, g: Array) -> Array:
        return g * dx * self._derivative(x, lambda s: -self.factor / s**2)

    @property
    def factor(self) -> float:
        return self.gain / math.log(self.base)

    @property
    def guard(self) -> str | None:
        if self.floor > self.offset:
            return "the log's floor"
        return "the log's offset" if self.offset else None

    def guarded(self, x: Array) -> Array:
        return x < max(self.offset, self.floor - self.offset)

    def _derivative(self, x: Array, formula: Callable[[Array], Array]) -> Array:
        s = x + self.offset
        return _zero_at_floor(self.floor, self.rounding, s, formula) if self.floor or self.at_zero else formula(s)


@dataclass(frozen=True)
class Affine(Stage):
    """y = scale x + shift"""

    scale: float = 1.0
    shift: float = 0.0

    takes_complex = True
    cancels = True
    reach = Reach.ELEMENT

    def forward(self, x: Array) -> Array:
        return self.scale * x + self.shift

    def adjoint(self, x: Array, g: Array) -> Array:
        return self.scale * g

    tangent = adjoint  # the Jacobian is diagonal, and so its own transpose


def _dot(a: Array, b: Array) -> Array:
    """Multiply element by element, taking complex values as pairs of reals."""
    return a.real * b.real + a.imag * b.imag if np.iscomplexobj(a) else a * b


def _zero_at_floor(floor: float, rounding: Rounding | None, s: Array, derivative: Callable[[Array], Array]) -> Array:
    """Evaluate the derivative where s is above the floor, and give 0 elsewhere."""
    if rounding:
        floor *= 1 + rounding.kink_shift
    above = s > floor
    if above.all():
        return derivative(s)
    return np.where(above, derivative(np.where(above, s, 1.0)), 0.0)
