"""The oracle of a loss, and the distances that its terms take.

All disturbances are computed together, so the first axis of every array here counts roundings.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spectrobench.stages import Array, Rounding, Stage, open_branch
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.oracle import Dual
from spectrobench.transforms.transform import BY_TARGET, Derivatives, Oracle, Row

LANES = (4, 8, 16)  # of a CPU's vector registers
# The most error that a sum is allowed. More is the implementation's fault, and must not make the loss undecidable.
WORST_SUM = 5e-4


@dataclass(frozen=True)
class Term:
    distance: str  # a key of `DISTANCES`
    weight: float
    of: Chain


class Distance(ABC):
    """How far a prediction's features p lie from a target's t, with r = p - t. Axis 1 holds the whole batch."""

    def __init__(self, p: Array, t: Array, dtype: np.dtype) -> None:
        self.p = p
        self.t = t
        self.r = p - t
        self.count = p.shape[1]
        self.dtype = dtype  # of the implementation

    @property
    @abstractmethod
    def value(self) -> Array: ...

    @property
    @abstractmethod
    def slope(self) -> Array:
        """The gradient with respect to p."""

    @abstractmethod
    def slope_change(self, dp: Array) -> Array:
        """Return the change of `slope` along dp."""

    @property
    def slope_by_target(self) -> Array:
        return -self.slope

    def norm(self, a: Array, sign: int = 1) -> Array:
        """Return the L2 norm. If disturbed, it is off by as much as torch's running sum of these squares would be."""
        norms = np.sqrt(inner(a, a))
        if len(a) == 1 or not norms[0]:
            return norms
        squares = (np.abs(a[0]) / norms[0]).astype(self.dtype) ** 2
        errors = []
        for lanes in LANES:
            lane_sums = np.pad(squares, (0, -len(squares) % lanes)).reshape(-1, lanes).sum(axis=0)
            errors.append(abs(np.sqrt(lane_sums.sum(dtype=float)) - 1))
        return norms * (1 + sign * min(max(errors), WORST_SUM))


class L1(Distance):
    """mean |r|"""

    @property
    def value(self) -> Array:
        return np.abs(self.r).mean(axis=1, keepdims=True)

    @cached_property
    def slope(self) -> Array:
        """Where rounding could carry a real r across zero, the first disturbance takes -1 and the others +1."""
        if np.iscomplexobj(self.r):
            return _divide(self.r, np.abs(self.r)) / self.count
        if len(self.r) == 1:
            return np.sign(self.r) / self.count
        margin = (np.ptp(self.p, axis=0) + np.ptp(self.t, axis=0)) / 2
        r = self.r.mean(axis=0)
        below = np.sign(r - margin) / self.count
        above = np.sign(r + margin) / self.count
        return np.stack([below, *[above] * (len(self.r) - 1)])

    def slope_change(self, dp: Array) -> Array:
        unit = _divide(self.r, np.abs(self.r))
        return _divide(dp - unit * (unit.conj() * dp).real, np.abs(self.r)) / self.count


class L2(Distance):
    """mean |r|^2"""

    @property
    def value(self) -> Array:
        return self.norm(self.r) ** 2 / self.count

    @cached_property
    def slope(self) -> Array:
        return self.r * (2 / self.count)

    def slope_change(self, dp: Array) -> Array:
        return dp * (2 / self.count)


class Relative(Distance):
    """||r|| / ||t||. Its slope is 0 where r is."""

    def __init__(self, p: Array, t: Array, dtype: np.dtype) -> None:
        super().__init__(p, t, dtype)
        self.size = self.norm(self.r)
        self.scale = self.norm(t, sign=-1)
        self.factor = _divide(1 / self.scale, self.size)

    @property
    def value(self) -> Array:
        return self.size / self.scale

    @cached_property
    def slope(self) -> Array:
        return self.r * self.factor

    def slope_change(self, dp: Array) -> Array:
        return (dp - self.r * _divide(inner(self.r, dp), self.size**2)) * self.factor

    @property
    def slope_by_target(self) -> Array:
        return -self.slope - self.t * (self.size / self.scale**3)


DISTANCES: dict[str, type[Distance]] = {"l1": L1, "l2": L2, "relative": Relative}


def inner(a: Array, b: Array) -> Array:
    """Return the inner product under each rounding, taking complex values as pairs of reals."""
    return np.array([[np.vdot(left, right).real] for left, right in zip(a, b)])


def _divide(a: Array, b: Array) -> Array:
    """Return a / b, and 0 where b is 0."""
    return a / np.where(b == 0, np.inf, b)


class LossOracle(Oracle):
    def __init__(self, terms: Sequence[Term], roundings: Sequence[Rounding | None]) -> None:
        by_spectrum: dict[tuple[Stage, ...], list[Term]] = {}
        for term in terms:
            if term.weight:
                by_spectrum.setdefault(_up_to_its_spectrum(term.of.stages), []).append(term)
        self._groups = [_TermGroup(group, roundings) for group in by_spectrum.values()]
        self._rounding_count = len(roundings)

    def of_batch(self, rows: Sequence[Row]) -> list[Derivatives]:
        return self.under_each_rounding(rows)[0]

    def under_each_rounding(self, rows: Sequence[Row]) -> list[list[Derivatives]]:
        x = self._for_each_rounding([Dual(row.x, row.v) for row in rows])
        target = self._for_each_rounding([Dual(np.asarray(row.target), None) for row in rows])
        totals: Derivatives = {}
        for group in self._groups:
            for name, part in group.parts(x, target, rows[0]):
                totals[name] = totals.get(name, 0) + part
        g = 1.0 if rows[0].g is None else float(rows[0].g[0])
        for name, total in totals.items():
            if name in ("value", "tangent"):  # the batch has one, and each row reports it
                totals[name] = np.repeat(total[:, None], len(rows), axis=1)
            else:
                totals[name] = g * total
        return [
            [{name: total[rounding, row] for name, total in totals.items()} for row in range(len(rows))]
            for rounding in range(self._rounding_count)
        ]

    def _for_each_rounding(self, rows: list[Dual]) -> Dual:
        batch = Dual.stacked(rows)
        return batch.map(lambda array: np.broadcast_to(array.astype(float), (self._rounding_count, *array.shape)))


class _Path:
    """A part of a chain, perhaps an empty one, that works on arrays of (rounding, row, time, ...)."""

    def __init__(self, stages: Sequence[Stage], roundings: Sequence[Rounding | None]) -> None:
        self._is_empty = not stages
        self._oracles = [Chain(tuple(stages)).oracle(None, rounding) for rounding in roundings]

    def forward(self, x: Dual, samples: int) -> Dual:
        return x if self._is_empty else self._sweep(x, None, samples)

    def backward(self, x: Dual, g: Dual, samples: int) -> Dual:
        return g if self._is_empty else self._sweep(x, g, samples)

    def _sweep(self, x: Dual, g: Dual | None, samples: int) -> Dual:
        """Return the gradient if an upstream gradient is given, and otherwise the output."""
        rows = range(x.value.shape[1])
        found = []
        for rounding, oracle in enumerate(self._oracles):
            xs = [x.cut(rounding).cut(row) for row in rows]
            gs = [g.cut(rounding).cut(row) if g else None for row in rows]
            found += [sweep.gradient or sweep.output for sweep in oracle.sweep(xs, gs, [samples] * len(rows))]
        return Dual.stacked(found).map(lambda array: array.reshape(-1, len(rows), *array.shape[1:]))


class _TermGroup:
    """Terms that start with the same stages. That common head is computed once, and each term's tail after it."""

    def __init__(self, terms: list[Term], roundings: Sequence[Rounding | None]) -> None:
        # The target is disturbed in the opposite direction, so that the two do not cancel where the inputs are equal.
        opposite = [replace(each, phase_shift=each.phase_shift + np.pi) if each else None for each in roundings]
        head = _common_head([term.of.stages for term in terms])
        tails = [term.of.stages[len(head) :] for term in terms]
        self._terms = terms
        self._head = _Path(head, roundings)
        self._tails = [_Path(tail, roundings) for tail in tails]
        self._target_head = _Path(head, opposite)
        self._target_tails = [_Path(tail, opposite) for tail in tails]
        self._recent_targets: dict[tuple[bytes, int], Dual] = {}

    def parts(self, x: Dual, target: Dual, row: Row) -> Iterator[tuple[str, Array]]:
        """Yield what the terms add to each quantity that `row` asks for, with an upstream gradient of 1."""
        samples = len(row.x)
        spectrum = self._head.forward(x, samples)
        target_spectrum = self._target_after_head(target)
        to_spectrum = spectrum.map(_zeros)
        to_target_spectrum = target_spectrum.map(_zeros)
        for term, tail, target_tail in zip(self._terms, self._tails, self._target_tails):
            features = tail.forward(spectrum, samples)
            p = features.map(_flattened)
            t = target_tail.forward(target_spectrum, samples).map(_flattened)
            distance = DISTANCES[term.distance](p.value, t.value, row.x.dtype)
            yield "value", term.weight * distance.value
            if p.change is not None:
                yield "tangent", term.weight * inner(distance.slope, p.change)
            if row.g is not None:
                slope = Dual(distance.slope, None if p.change is None else distance.slope_change(p.change))
                g = _weighted(slope, term.weight, features.value.shape)
                to_spectrum.add(np.s_[:], tail.backward(spectrum, g, samples))
            if row.by_target:
                g = _weighted(Dual(distance.slope_by_target, None), term.weight, features.value.shape)
                to_target_spectrum.add(np.s_[:], target_tail.backward(target_spectrum, g, samples))
        if row.g is not None:
            gradient = self._head.backward(x, to_spectrum, samples)
            yield "gradient", gradient.value
            if gradient.change is not None:
                yield "curvature", gradient.change
        if row.by_target:
            yield BY_TARGET, self._target_head.backward(target, to_target_spectrum, samples).value

    def _target_after_head(self, target: Dual) -> Dual:
        """Many probes have the same target, so the results for the last three targets are kept."""
        _, rows, samples = target.value.shape
        key = (target.value[0].tobytes(), rows)
        if key not in self._recent_targets:
            self._recent_targets = dict(list(self._recent_targets.items())[-2:])
            self._recent_targets[key] = self._target_head.forward(target, samples)
        return self._recent_targets[key]


def _up_to_its_spectrum(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    return next((stages[: index + 1] for index, stage in enumerate(stages) if stage.output.is_complex), stages)


def _common_head(chains: list[tuple[Stage, ...]]) -> list[Stage]:
    head = []
    for stages in zip(*chains):
        if len(set(stages)) > 1:
            break
        head.append(stages[0])
    return head[: open_branch(head)]  # a frame's energy must be measured and joined on the same path


def _zeros(array: Array) -> Array:
    return np.zeros(array.shape, array.dtype)


def _flattened(array: Array) -> Array:
    return array.reshape(len(array), -1)


def _weighted(slope: Dual, weight: float, shape: tuple[int, ...]) -> Dual:
    return slope.map(lambda array: weight * array.reshape(shape))
