"""How far rounding can move the right answers for a batch, and which of them it leaves decidable."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spectrobench.transforms.transform import Derivatives, Disturbed, Oracle, Row, Transform
from spectrobench.worker.checks.limits import CONDITIONING_FACTORS, STEADY_SHARE, UNDECIDABLE_SHARE, Limits


@dataclass(frozen=True)
class Oracles:
    transform: Transform
    exact: Oracle
    disturbed: Callable[[int], Disturbed]  # by the seed of their phases


class Conditioning:
    """Worked out for a row when it is first asked for. Row numbers past the batch go round it."""

    def __init__(self, oracles: Oracles, limits: Limits, inputs: list[Row], exact: list[Derivatives]) -> None:
        self._oracles, self._case, self._inputs, self._exact = oracles, limits.case, inputs, exact
        self._moved: dict[int, Derivatives] = {}

    def moved(self, row: int) -> Derivatives:
        """How far the disturbances move each element."""
        if row % len(self._inputs) not in self._moved:
            self.disturb(row, seed=0)
        return self._moved[row % len(self._inputs)]

    def disturb(self, row: int, seed: int) -> None:
        whole = self._oracles.transform.takes_whole_batches
        rows = range(len(self._inputs)) if whole else [row % len(self._inputs)]
        for answers in self._oracles.disturbed(seed)([self._inputs[index] for index in rows]):
            for index, found in zip(rows, answers):
                moved = self._moved.setdefault(index, {})
                for name, array in found.items():
                    distance = np.abs(array - self._exact[index][name]).astype(self._case.dtype)
                    moved[name] = np.maximum(moved.get(name, 0), distance)

    def decidable(self, quantity: str, row: int) -> tuple[np.ndarray, np.ndarray] | None:
        """The elements that rounding leaves well defined, and how much it widens their limits."""
        expected, moved = self._exact[row % len(self._inputs)][quantity], self.moved(row)[quantity]
        allowed, keep = UNDECIDABLE_SHARE * self._case.mode.ceiling, np.ones(expected.shape, bool)
        # One sample's disturbances may cancel by chance, in the midst of others that they move a long way.
        around = largest_nearby(moved, 3) if self._oracles.transform.port(quantity).kind == "waveform" else moved
        for _ in range(3):  # the elements that are dropped may have made most of the row's size
            keep &= around <= allowed * np.linalg.norm(expected[keep]) / np.sqrt(keep.sum())
            if keep.mean() < 0.5:
                return None
            if (sizes := relative(moved[keep], expected[keep]))[0] <= allowed:
                return keep, sizes * CONDITIONING_FACTORS
        return None

    def steady_cells(self) -> np.ndarray:
        """The most output cells whose slopes, taken together, rounding leaves well defined. It needs directions."""
        allowed, masks = STEADY_SHARE * self._case.mode.ceiling, []
        with np.errstate(all="ignore"):
            for index, row in enumerate(self._exact):
                moved, slopes = self.moved(index)["tangent"].astype(float), np.abs(row["tangent"])
                order = np.argsort(moved, axis=None)
                fits = np.cumsum(moved.flat[order] ** 2) <= allowed**2 * np.cumsum(slopes.flat[order] ** 2)
                masks.append(moved <= moved.flat[order[fits]].max(initial=-1))
        return np.array(masks)


def relative(distance: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """In L2 and maximum norm. Against a row of zeros, any distance is infinite."""
    if (largest := distance.max()) == 0:
        return np.zeros(2)
    l2 = np.linalg.norm(distance.astype(float, copy=False)) / np.linalg.norm(expected)
    return np.array([l2, largest / np.abs(expected).max()])


def largest_nearby(array: np.ndarray, reach: int) -> np.ndarray:
    """Along time, which is last. Each pass doubles how far it looks."""
    largest, step = array.copy(), 1
    while step <= reach and step < array.shape[-1]:
        earlier, later = largest[..., :-step].copy(), largest[..., step:].copy()
        np.maximum(largest[..., step:], earlier, out=largest[..., step:])
        np.maximum(largest[..., :-step], later, out=largest[..., :-step])
        step *= 2
    return largest
