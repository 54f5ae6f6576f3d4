"""The oracle of a loss.

All disturbances are computed together, so the first axis of every array here counts roundings. A batch is worked
through in parts of a few rows, which stay in the CPU's cache and are spread over the cores.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from spectrobench.stages import Rounding, Stage, open_branch
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.distances import DISTANCES, Distance, Features, inner
from spectrobench.transforms.oracle import Dual
from spectrobench.transforms.parallel import in_parallel
from spectrobench.transforms.transform import BY_TARGET, Derivatives, Oracle, Row

PART = 2**15  # samples. A part of the batch has as many rows as fit, and at least one


@dataclass(frozen=True)
class Term:
    distance: str  # a key of `DISTANCES`
    weight: float
    of: Chain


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
        step = max(1, PART // len(rows[0].x))
        parts = [rows[first : first + step] for first in range(0, len(rows), step)]
        xs = [self._for_each_rounding([Dual(row.x, row.v) for row in part]) for part in parts]
        targets = [self._for_each_rounding([Dual(np.asarray(row.target), None) for row in part]) for part in parts]
        totals: Derivatives = {}
        for group in self._groups:
            for name, addition in group.additions(xs, targets, rows[0]).items():
                totals[name] = totals.get(name, 0) + addition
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
        self._of_prediction = _Branches(head, tails, roundings)
        self._of_target = _Branches(head, tails, opposite)
        self._recent_targets: dict[tuple[bytes, ...], list[Dual]] = {}

    def additions(self, xs: list[Dual], targets: list[Dual], row: Row) -> Derivatives:
        """Return what the terms add to each quantity that `row` asks for, with an upstream gradient of 1."""
        spectra = in_parallel(self._of_prediction.after_the_head, xs)
        target_spectra = self._targets_after_the_head(targets)
        samples = len(row.x)

        def features_of(index: int) -> list[tuple[Dual, Dual]]:
            ours = self._of_prediction.after_each_tail(spectra[index], samples)
            return list(zip(ours, self._of_target.after_each_tail(target_spectra[index], samples)))

        by_part = in_parallel(features_of, range(len(xs)))
        distances = [
            DISTANCES[term.distance]([_flattened(*pair) for pair in pairs], row.x.dtype)
            for term, pairs in zip(self._terms, zip(*by_part))
        ]
        found: dict[str, Any] = {
            "value": sum(term.weight * distance.value for term, distance in zip(self._terms, distances))
        }

        def derivatives_of(index: int) -> Derivatives:
            shapes = [features.value.shape for features, _ in by_part[index]]
            slopes = [_slopes(distance, index, row) for distance in distances]

            def upstream(which: int) -> list[Dual]:
                return [
                    _weighted(each[which], term.weight, shape) for each, term, shape in zip(slopes, self._terms, shapes)
                ]

            of_part: dict[str, Any] = {}
            if row.v is not None:
                changes = (
                    inner(each[0].value, np.asarray(distance.parts[index].dp))
                    for each, distance in zip(slopes, distances)
                )
                of_part["tangent"] = sum(term.weight * change for term, change in zip(self._terms, changes))
            if row.g is not None:
                gradient = self._of_prediction.backward(xs[index], spectra[index], upstream(0))
                of_part |= {"gradient": gradient.value, "curvature": gradient.change}
            if row.by_target:
                of_part[BY_TARGET] = self._of_target.backward(targets[index], target_spectra[index], upstream(1)).value
            return {name: array for name, array in of_part.items() if array is not None}

        if row.g is not None or row.v is not None or row.by_target:
            derivatives = in_parallel(derivatives_of, range(len(xs)))
            for name in derivatives[0]:
                arrays = [each[name] for each in derivatives]
                found[name] = sum(arrays) if name == "tangent" else np.concatenate(arrays, axis=1)
        return found

    def _targets_after_the_head(self, targets: list[Dual]) -> list[Dual]:
        """Many probes have the same target, so the results for the last three targets are kept."""
        key = (*(target.value[0].tobytes() for target in targets), bytes(str(targets[0].value.shape), "ascii"))
        spectra = self._recent_targets.get(key) or in_parallel(self._of_target.after_the_head, targets)
        others = [item for item in self._recent_targets.items() if item[0] != key]
        self._recent_targets = dict([*others[-2:], (key, spectra)])
        return spectra


class _Branches:
    """The common head of some terms and their tails, for the prediction or for the target."""

    def __init__(
        self, head: Sequence[Stage], tails: Sequence[Sequence[Stage]], roundings: Sequence[Rounding | None]
    ) -> None:
        self._head = _Path(head, roundings)
        self._tails = [_Path(tail, roundings) for tail in tails]

    def after_the_head(self, x: Dual) -> Dual:
        return self._head.forward(x, x.value.shape[-1])

    def after_each_tail(self, spectrum: Dual, samples: int) -> list[Dual]:
        return [tail.forward(spectrum, samples) for tail in self._tails]

    def backward(self, x: Dual, spectrum: Dual, gs: list[Dual]) -> Dual:
        """Return the gradient to x, given the upstream gradient of each tail."""
        samples = x.value.shape[-1]
        to_spectrum = functools.reduce(
            Dual.plus, (tail.backward(spectrum, g, samples) for tail, g in zip(self._tails, gs))
        )
        return self._head.backward(x, to_spectrum, samples)


def _slopes(distance: Distance, index: int, row: Row) -> list[Dual]:
    """Return the slope of one part by the prediction and, if the row asks for it, by the target."""
    part = distance.parts[index]
    by_prediction = Dual(distance.slope(part), None if part.dp is None else distance.slope_change(part, part.dp))
    return [by_prediction, Dual(distance.slope_by_target(part), None)] if row.by_target else [by_prediction]


def _up_to_its_spectrum(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    return next((stages[: index + 1] for index, stage in enumerate(stages) if stage.output.is_complex), stages)


def _common_head(chains: list[tuple[Stage, ...]]) -> list[Stage]:
    head = []
    for stages in zip(*chains):
        if len(set(stages)) > 1:
            break
        head.append(stages[0])
    return head[: open_branch(head)]  # a frame's energy must be measured and joined on the same path


def _flattened(prediction: Dual, target: Dual) -> Features:
    p, t = (each.map(lambda array: array.reshape(len(array), -1)) for each in (prediction, target))
    return Features(p.value, t.value, p.change)


def _weighted(slope: Dual, weight: float, shape: tuple[int, ...]) -> Dual:
    return slope.map(lambda array: weight * array.reshape(shape))
