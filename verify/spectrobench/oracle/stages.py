"""Stages of a transform, each a forward beside its derivatives, and the chain rule over them.

With J the Jacobian at x: tangent is J dx, adjoint is J^T g, and curvature is the change of J^T g along
dx. Complex values are pairs of reals, as in torch: the loss is Re <g, y>.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

Array = np.ndarray


class Stage:
    """Linear unless `tangent` and `curvature` are overridden."""

    def forward(self, x: Array) -> Array:
        raise NotImplementedError

    def adjoint(self, x: Array, g: Array) -> Array:
        raise NotImplementedError

    def tangent(self, x: Array, dx: Array) -> Array:
        return self.forward(dx)

    def curvature(self, x: Array, dx: Array, g: Array) -> Any:
        return 0.0


@dataclass(frozen=True)
class Fourier(Stage):
    """z[k] = sum_n w[n] x[n] exp(-2 pi i k n / N)"""

    window: Array
    onesided: bool

    def forward(self, x: Array) -> Array:
        return (np.fft.rfft if self.onesided else np.fft.fft)(x * self.window)

    def adjoint(self, x: Array, g: Array) -> Array:
        # w[n] Re sum_k g[k] exp(2 pi i k n / N); irfft counts the bins between DC and Nyquist twice
        size = len(self.window)
        if not self.onesided:
            return np.fft.ifft(g, norm="forward").real * self.window
        weights = np.where(2 * np.arange(g.shape[-1]) % size == 0, 1.0, 0.5)
        return np.fft.irfft(g * weights, size, norm="forward") * self.window


class Energy(Stage):
    """s = |z|^2"""

    def forward(self, x: Array) -> Array:
        return x.real**2 + x.imag**2

    def adjoint(self, x: Array, g: Array) -> Array:
        return 2 * g * x

    def tangent(self, x: Array, dx: Array) -> Array:
        return 2 * (x.real * dx.real + x.imag * dx.imag)

    def curvature(self, x: Array, dx: Array, g: Array) -> Array:
        return 2 * g * dx


@dataclass(frozen=True)
class Matrix(Stage):
    """y = x M"""

    matrix: Array

    def forward(self, x: Array) -> Array:
        return x @ self.matrix

    def adjoint(self, x: Array, g: Array) -> Array:
        return g @ self.matrix.T


@dataclass(frozen=True)
class Pointwise(Stage):
    """y = f(max(x + offset, floor)), with slope zero wherever the floor holds or the argument is zero."""

    f: Callable[[Array], Array]
    first: Callable[[Array], Array]
    second: Callable[[Array], Array]
    offset: float
    floor: float

    def forward(self, x: Array) -> Array:
        return self.f(np.maximum(x + self.offset, self.floor))

    def adjoint(self, x: Array, g: Array) -> Array:
        return g * self._above_floor(self.first, x)

    def tangent(self, x: Array, dx: Array) -> Array:
        return self.adjoint(x, dx)

    def curvature(self, x: Array, dx: Array, g: Array) -> Array:
        return g * dx * self._above_floor(self.second, x)

    def _above_floor(self, derivative: Callable[[Array], Array], x: Array) -> Array:
        free = x + self.offset > self.floor
        return derivative(np.where(free, x + self.offset, 1.0)) * free


def power(a: float, offset: float, floor: float) -> Pointwise:
    """s^a"""
    return Pointwise(lambda s: s**a, lambda s: a * s ** (a - 1), lambda s: a * (a - 1) * s ** (a - 2), offset, floor)


def logarithm(base: float, offset: float, floor: float) -> Pointwise:
    """ln(s) / ln(base)"""
    c = 1 / np.log(base)
    return Pointwise(lambda s: c * np.log(s), lambda s: c / s, lambda s: -c / s**2, offset, floor)


def push(stages: Sequence[Stage], x: Array, dx: Array | None) -> list[tuple[Array, Any]]:
    """Each stage's input and its tangent, then the output and its tangent."""
    tape = [(x, dx)]
    for stage in stages:
        x, dx = stage.forward(x), None if dx is None else stage.tangent(x, dx)
        tape.append((x, dx))
    return tape


def pull(stages: Sequence[Stage], tape: list[tuple[Array, Any]], g: Array, dg: Any) -> tuple[Array, Any]:
    """The gradient and, given the cotangent's own change `dg`, its change: the Hessian-vector product."""
    for stage, (x, dx) in reversed(list(zip(stages, tape))):
        g, dg = stage.adjoint(x, g), None if dg is None else stage.adjoint(x, dg) + stage.curvature(x, dx, g)
    return g, dg
