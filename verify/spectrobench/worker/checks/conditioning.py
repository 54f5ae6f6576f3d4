"""How far rounding can move the right answers for a batch, and which of them it leaves decidable."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spectrobench.transforms.transform import Derivatives, Disturbed, Oracle, Row, Transform
from spectrobench.worker.checks.limits import CONDITIONING_FACTORS, STEADY_FRACTION, UNDECIDABLE_FRACTION, Limits
from spectrobench.worker.checks.shared_answers import shared


@dataclass(frozen=True)
class Oracles:
    """A transform's exact oracle, and those that are disturbed as rounding might disturb an implementation."""

    transform: Transform
    exact: Oracle
    disturbed: Callable[[int], Disturbed]  # by the seed of their phases


class Conditioning:
    """Works out a row's conditioning when that is first asked for. Row numbers past the batch start over at 0."""

    def __init__(
        self,
        oracles: Oracles,
        limits: Limits,
        inputs: list[Row],
        exact: list[Derivatives],
        shared_as: Path | None = None,
    ) -> None:
        self._shared_as = shared_as
        self._oracles = oracles
        self._case = limits.case
        self._inputs = inputs
        self._exact = exact
        self._moved: dict[int, Derivatives] = {}

    def moved(self, row: int) -> Derivatives:
        """Return how far the disturbances move each element of a row, by quantity."""
        if row % len(self._inputs) not in self._moved:
            self.disturb(row, seed=0)
        return self._moved[row % len(self._inputs)]

    def disturb(self, row: int, seed: int) -> None:
        """Run the disturbed oracles of this seed, and keep the furthest that each element has moved so far."""
        whole = self._oracles.transform.takes_whole_batches
        rows = range(len(self._inputs)) if whole else [row % len(self._inputs)]
        part = functools.partial(self._movements, rows, seed)
        stem = self._shared_as and self._shared_as.with_name(f"{self._shared_as.name}-moved-{rows[0]}-{seed}")
        for index, movements in zip(rows, shared([part], stem)[0] if stem else part()):
            self._moved[index] = _furthest(self._moved.get(index, {}), movements)

    def _movements(self, rows: Sequence[int], seed: int) -> list[Derivatives]:
        moved: list[Derivatives] = [{} for _ in rows]
        for answers in self._oracles.disturbed(seed)([self._inputs[index] for index in rows]):
            for place, (index, found) in enumerate(zip(rows, answers)):
                exact = self._exact[index]
                distances = {name: np.abs(each - exact[name]).astype(self._case.dtype) for name, each in found.items()}
                moved[place] = _furthest(moved[place], distances)
        return moved

    def decidable(self, quantity: str, row: int) -> tuple[np.ndarray, np.ndarray] | None:
        """Return a mask of the elements that rounding leaves well defined, and how much it widens their limits.

        Return None if the row is too ill-conditioned to decide.
        """
        expected = self._exact[row % len(self._inputs)][quantity]
        moved = self.moved(row)[quantity]
        allowed = UNDECIDABLE_FRACTION * self._case.mode.ceiling
        keep = np.ones(expected.shape, bool)
        # One sample's disturbances may cancel by chance, in the midst of others that they move a long way.
        around = largest_nearby(moved, 3) if self._oracles.transform.port(quantity).kind == "waveform" else moved
        for _ in range(3):  # the elements that are dropped may have made most of the row's size
            keep &= around <= allowed * np.linalg.norm(expected[keep]) / np.sqrt(keep.sum())
            if keep.mean() < 0.5:
                return None
            sizes = relative(moved[keep], expected[keep])
            if sizes[0] <= allowed:
                return keep, sizes * CONDITIONING_FACTORS
        return None

    def steady_cells(self) -> np.ndarray:
        """Return a mask of as many output cells as rounding leaves with well-defined slopes, taken together.

        The inputs must have directions.
        """
        allowed = STEADY_FRACTION * self._case.mode.ceiling
        masks = []
        with np.errstate(all="ignore"):
            for index, row in enumerate(self._exact):
                moved = self.moved(index)["tangent"].astype(float)
                slopes = np.abs(row["tangent"])
                order = np.argsort(moved, axis=None)
                fits = np.cumsum(moved.flat[order] ** 2) <= allowed**2 * np.cumsum(slopes.flat[order] ** 2)
                masks.append(moved <= moved.flat[order[fits]].max(initial=-1))
        return np.array(masks)


def _furthest(earlier: Derivatives, distances: Derivatives) -> Derivatives:
    return {name: np.maximum(earlier.get(name, 0), distance) for name, distance in distances.items()}


def relative(distance: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Return the relative error in the L2 and the maximum norm. Against a row of zeros, any distance is infinite."""
    largest = distance.max()
    if largest == 0:
        return np.zeros(2)
    l2 = np.linalg.norm(distance.astype(float, copy=False)) / np.linalg.norm(expected)
    return np.array([l2, largest / np.abs(expected).max()])


def largest_nearby(array: np.ndarray, reach: int) -> np.ndarray:
    """Replace each element with the largest one near it along the last axis, which is time."""
    largest = array.copy()
    step = 1  # each step doubles how far it looks
    while step <= reach and step < array.shape[-1]:
        earlier, later = largest[..., :-step].copy(), largest[..., step:].copy()
        np.maximum(largest[..., step:], earlier, out=largest[..., step:])
        np.maximum(largest[..., :-step], later, out=largest[..., :-step])
        step *= 2
    return largest
