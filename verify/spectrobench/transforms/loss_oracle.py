"""A loss and its derivatives. Terms that start with the same spectrum compute it once, in both directions."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from spectrobench.stages import Array, Rounding, Stage, open_branch
from spectrobench.transforms.chain import Chain
from spectrobench.transforms.distances import DISTANCES, inner
from spectrobench.transforms.oracle import Dual
from spectrobench.transforms.transform import BY_TARGET, Derivatives, Oracle, Row


@dataclass(frozen=True)
class Term:
    distance: str
    weight: float
    of: Chain


class _Path:
    """Stages under each rounding, on arrays of (rounding, row, time, ...)."""

    def __init__(self, stages: Sequence[Stage], roundings: Sequence[Rounding | None]) -> None:
        self._is_empty = not stages
        self._oracles = [Chain(tuple(stages)).oracle(None, rounding) for rounding in roundings]

    def forward(self, x: Dual, samples: int) -> Dual:
        return x if self._is_empty else self._sweep(x, None, samples)

    def backward(self, x: Dual, g: Dual, samples: int) -> Dual:
        return g if self._is_empty else self._sweep(x, g, samples)

    def _sweep(self, x: Dual, g: Dual | None, samples: int) -> Dual:
        rows, found = range(x.value.shape[1]), []
        for turn, oracle in enumerate(self._oracles):
            xs, gs = [x.cut(turn).cut(row) for row in rows], [g and g.cut(turn).cut(row) for row in rows]
            found += [sweep.gradient or sweep.output for sweep in oracle.sweep(xs, gs, [samples] * len(rows))]
        return Dual.stacked(found).map(lambda array: array.reshape(-1, len(rows), *array.shape[1:]))


class _Family:
    """Terms with a common trunk. Each pair of paths is the prediction's and the target's."""

    def __init__(self, terms: list[Term], roundings: Sequence[Rounding | None]) -> None:
        # The target's rounding is the opposite, so that the two do not cancel where the inputs are equal.
        sides = roundings, [rounding and replace(rounding, turn=rounding.turn + np.pi) for rounding in roundings]
        side_by_side = zip(*(term.of.stages for term in terms))
        trunk = [stages[0] for stages in itertools.takewhile(lambda stages: len(set(stages)) == 1, side_by_side)]
        trunk = trunk[: open_branch(trunk)]  # a frame's energy must be measured and joined on the same path
        self._trunks = [_Path(trunk, side) for side in sides]
        self._branches = [(term, [_Path(term.of.stages[len(trunk) :], side) for side in sides]) for term in terms]
        self._targets: dict[tuple[bytes, int], Dual] = {}

    def _of_target(self, target: Dual) -> Dual:
        """Through the trunk. Many probes share their target, so the last few are kept."""
        if (key := (target.value[0].tobytes(), target.value.shape[1])) not in self._targets:
            self._targets = dict(list(self._targets.items())[-2:])
            self._targets[key] = self._trunks[1].forward(target, target.value.shape[2])
        return self._targets[key]

    def parts(self, x: Dual, target: Dual, row: Row) -> Iterator[tuple[str, Array]]:
        """What it adds to each quantity. `row` says which are wanted; gradients are for a cotangent of 1."""
        samples, (our_trunk, their_trunk) = len(row.x), self._trunks
        ours, theirs = our_trunk.forward(x, samples), self._of_target(target)
        to_ours, to_theirs = (each.map(lambda array: np.zeros(array.shape, array.dtype)) for each in (ours, theirs))
        for term, (our_branch, their_branch) in self._branches:
            features = our_branch.forward(ours, samples)
            shape = features.value.shape
            p, t = (
                each.map(lambda a: a.reshape(len(a), -1)) for each in (features, their_branch.forward(theirs, samples))
            )
            distance = DISTANCES[term.distance](p.value, t.value, row.x.dtype)
            yield "value", term.weight * distance.value
            if p.change is not None:
                yield "tangent", term.weight * inner(distance.slope, p.change)
            if row.g is not None:
                slope = Dual(distance.slope, None if p.change is None else distance.bend(p.change))
                to_ours.add(np.s_[:], our_branch.backward(ours, _weighted(slope, term, shape), samples))
            if row.by_target:
                slope = Dual(distance.slope_by_target, None)
                to_theirs.add(np.s_[:], their_branch.backward(theirs, _weighted(slope, term, shape), samples))
        if row.g is not None:
            gradient = our_trunk.backward(x, to_ours, samples)
            yield "gradient", gradient.value
            if gradient.change is not None:
                yield "curvature", gradient.change
        if row.by_target:
            yield BY_TARGET, their_trunk.backward(target, to_theirs, samples).value


def _weighted(slope: Dual, term: Term, shape: tuple[int, ...]) -> Dual:
    return slope.map(lambda array: term.weight * array.reshape(shape))


class LossOracle(Oracle):
    def __init__(self, terms: Sequence[Term], roundings: Sequence[Rounding | None]) -> None:
        families: dict[tuple[Stage, ...], list[Term]] = {}
        for term in terms:
            if term.weight:
                families.setdefault(_up_to_its_spectrum(term.of.stages), []).append(term)
        self._families = [_Family(family, roundings) for family in families.values()]
        self._turns = len(roundings)

    def of_batch(self, rows: Sequence[Row]) -> list[Derivatives]:
        return self.in_each_turn(rows)[0]

    def in_each_turn(self, rows: Sequence[Row]) -> list[list[Derivatives]]:
        x = self._for_each_turn([Dual(row.x, row.v) for row in rows])
        target = self._for_each_turn([Dual(np.asarray(row.target), None) for row in rows])
        totals: Derivatives = {}
        for family in self._families:
            for name, part in family.parts(x, target, rows[0]):
                totals[name] = totals.get(name, 0) + part
        g = 1.0 if rows[0].g is None else float(rows[0].g[0])
        for name, total in totals.items():
            totals[name] = np.repeat(total[:, None], len(rows), axis=1) if total.ndim == 2 else g * total
        places = range(len(rows))
        return [
            [{name: total[turn, row] for name, total in totals.items()} for row in places]
            for turn in range(self._turns)
        ]

    def _for_each_turn(self, rows: list[Dual]) -> Dual:
        return Dual.stacked(rows).map(lambda array: np.broadcast_to(array.astype(float), (self._turns, *array.shape)))


def _up_to_its_spectrum(stages: tuple[Stage, ...]) -> tuple[Stage, ...]:
    return next((stages[: index + 1] for index, stage in enumerate(stages) if stage.output.is_complex), stages)
