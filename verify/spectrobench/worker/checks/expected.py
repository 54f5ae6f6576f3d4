"""Comparing an array with the oracle, row by row, within limits that follow the input's conditioning."""

import copy
import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from spectrobench.diagnosis.wrong_region import what_it_holds
from spectrobench.results import Check, worst
from spectrobench.suite.checks import CHECK_OF_QUANTITY
from spectrobench.transforms.oracle import each_row
from spectrobench.transforms.parallel import Item, Result
from spectrobench.transforms.transform import Row
from spectrobench.worker.checks.conditioning import Conditioning, Oracles, relative
from spectrobench.worker.checks.evidence import checksum
from spectrobench.worker.checks.failure_data import FailureData, locate, locate_non_finite, with_data
from spectrobench.worker.checks.limits import CONDITIONING_FACTORS, NARROW_FAILURE, Limits
from spectrobench.worker.checks.shared_answers import shared

ILL_CONDITIONED = "too ill-conditioned to decide"
NOT_FINITE = "the right answer is not finite"


class Expected:
    """The right answers for a batch. Errors and limits come in pairs: in the L2 norm, and in the maximum norm."""

    def __init__(self, oracles: Oracles, limits: Limits, inputs: list[Row], shared_as: Path | None = None) -> None:
        """`shared_as` starts the names of files through which other processes share the work."""
        self.oracles = oracles
        self.limits = limits
        self.inputs = inputs
        groups = [inputs] if oracles.transform.takes_whole_batches else [[row] for row in inputs]
        parts = [functools.partial(oracles.exact.of_batch, group) for group in groups]
        with np.errstate(all="ignore"):
            answers = shared(parts, shared_as) if shared_as else self._each_row(lambda part: part(), parts)
        self.rows = list(itertools.chain(*answers))
        self.conditioning = Conditioning(oracles, limits, inputs, self.rows, shared_as)
        self._passed: dict[tuple[object, ...], Check] = {}

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for row in self.rows for array in row.values())

    def repeated(self, count: int) -> "Expected":
        """Return the answers for a larger batch that repeats these rows. They must not depend on each other."""
        longer = copy.copy(self)
        longer.rows = list(itertools.islice(itertools.cycle(self.rows), count))
        return longer

    def stacked(self, quantity: str) -> np.ndarray:
        return np.array([row[quantity] for row in self.rows])

    def by_row(self, quantity: str, found: np.ndarray) -> np.ndarray:
        """Reshape a result so that it has one row for each of these. A loss's one value is repeated."""
        shape = self.rows[0][quantity].shape
        return np.broadcast_to(found.reshape(-1, *shape), (len(self.rows), *shape))

    def compare(self, check: str, quantity: str, found: np.ndarray, probe: str) -> Check:
        """Compare one result with the right answer, within the limits of this check. `probe` describes it."""
        # Bits that have passed within the same limits need not be compared again.
        key = checksum(0, quantity, found), *self.limits.against_oracle(check, quantity, np.ones(2))
        if key in self._passed:
            return replace(self._passed[key], probe=probe)
        result = replace(self._row_by_row(check, quantity, found, probe), quantity=quantity)
        if result.passed and not result.notes:
            self._passed[key] = result
        return result

    def within_rounding(self, quantity: str, found: np.ndarray, probe: str) -> Check:
        """Compare a result with a right answer of zero. Nothing can be relative to that, so the error is absolute."""
        with np.errstate(all="ignore"):
            moved = np.linalg.norm([self.conditioning.moved(row)[quantity] for row in range(len(self.rows))])
        if not (self.is_finite and np.isfinite(moved)):
            return Check("undecided", probe=probe, detail=NOT_FINITE, quantity=quantity)
        detail = "it should be 0"
        if not np.isfinite(found).all():
            return Check("fail", probe=f"non-finite {probe}", detail=detail, kind="non_finite", quantity=quantity)
        size = float(np.linalg.norm(self.by_row(quantity, found)))
        return replace(Check.measured(size, CONDITIONING_FACTORS[1] * moved, probe, detail, quantity), is_absolute=True)

    def sensitivity(self, quantity: str, found: np.ndarray) -> float | None:
        """Return the smallest relative error that `compare` is sure to catch, on the first row that can decide."""
        with np.errstate(all="ignore"):
            for row, each in enumerate(self.by_row(quantity, found)):
                expected = self.rows[row][quantity]
                is_large_enough = np.abs(expected).max() > 1e4 * self.limits.underflow
                decidable = self.conditioning.decidable(quantity, row) if is_large_enough else None
                if decidable:
                    keep, widening = decidable
                    limits = self.limits.against_oracle(CHECK_OF_QUANTITY[quantity], quantity, widening)
                    return float((limits + self._errors(each[keep], expected[keep])).min())
        return None

    def failure_data(
        self, quantity: str, found: np.ndarray, row: int, weight: np.ndarray | float = 1.0, order: float = np.inf
    ) -> FailureData:
        port = self.oracles.transform.port(quantity)
        return FailureData(self.inputs, self.rows, quantity, port, found, row, weight, order)

    def _each_row(self, function: Callable[[Item], Result], rows: Sequence[Item]) -> list[Result]:
        if self.oracles.transform.reference:  # it runs in torch, whose default dtype belongs to the whole process
            return list(map(function, rows))
        return each_row(function, rows, self.inputs[0].x.size)

    def _row_by_row(self, check: str, quantity: str, found: np.ndarray, probe: str) -> Check:
        """Judge the rows from the largest error down, and stop at the first that fails."""
        limits = self.limits.against_oracle(check, quantity, np.zeros(2))
        # The timed input is long, and keeps to the limits by which its sensitivity is stated.
        may_disturb_again = CHECK_OF_QUANTITY.get(quantity) != check
        parts = []
        with np.errstate(all="ignore"):
            pairs = list(zip(self.by_row(quantity, found), (right[quantity] for right in self.rows)))
            errors = np.array(self._each_row(lambda pair: self._errors(*pair), pairs))
            rows = np.argsort(-np.nan_to_num(errors[:, 0], nan=np.inf)).tolist()
            # Conditioning costs three more evaluations. A row well inside the plain limit needs none.
            is_plain = (errors <= limits / 2).all(axis=1)
            if is_plain.all():
                rows = rows[:1]
            for row in rows:
                if is_plain[row]:
                    part = replace(Check.measured(errors[row, 0], limits[0], probe), decided=1.0)
                else:
                    part = self._conditioned(check, quantity, found, row, probe)
                if part.status == "fail" and part.fraction_of_limit < NARROW_FAILURE and may_disturb_again:
                    self.conditioning.disturb(row, seed=1)
                    part = self._conditioned(check, quantity, found, row, probe)
                parts.append(part)
                if part.status == "fail":
                    break
        result = worst("", parts)
        undecided = sum(part.passed is None for part in parts)
        notes = tuple(f"{note} in {undecided} of {len(self.rows)} rows" for note in result.notes if result.passed)
        return replace(result, notes=notes, decided=float(np.mean([part.decided or 0.0 for part in parts])))

    def _conditioned(self, check: str, quantity: str, whole: np.ndarray, row: int, probe: str) -> Check:
        """Judge one row on the elements that rounding leaves well defined, with limits widened by its conditioning."""
        expected = self.rows[row][quantity]
        found = self.by_row(quantity, whole)[row]
        port = self.oracles.transform.port(quantity)
        if not (np.isfinite(expected).all() and np.isfinite(self.rows[row]["value"]).all()):
            return Check("undecided", probe=probe, detail=NOT_FINITE)
        if np.abs(expected).max() >= self.limits.overflow:
            return Check("undecided", probe=probe, detail=f"too large for {self.limits.case.dtype} to decide")
        if not np.isfinite(found).all():
            detail = locate_non_finite(port, found, row)
            result = Check("fail", probe=f"non-finite {probe}", detail=detail, kind="non_finite")
            return with_data(result, self.failure_data(quantity, whole, row))
        decidable = self.conditioning.decidable(quantity, row)
        if not decidable:
            return Check("undecided", probe=probe, detail=ILL_CONDITIONED)
        keep, widening = decidable
        limits = self.limits.against_oracle(check, quantity, widening)
        errors = self._errors(found[keep], expected[keep])
        # The L2 figures are reported, unless only the maximum norm fails.
        order: float = 2
        result = Check.measured(errors[0], limits[0], probe)
        in_maximum_norm = Check.measured(errors[1], limits[1], f"{probe} (maximum norm)")
        if result.passed and not in_maximum_norm.passed:
            order = np.inf
            result = in_maximum_norm
        result = replace(result, decided=keep.mean())
        if result.passed:
            return result
        detail = locate(port, np.where(keep, np.abs(found - expected), 0), row, expected)
        region = what_it_holds(self.by_row(quantity, whole), expected, row, port)
        result = replace(result, detail=detail, cause=region or "")
        weight = keep / (np.linalg.norm(expected[keep], order) or 1.0)
        return with_data(result, self.failure_data(quantity, whole, row, weight, order))

    def _errors(self, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
        """Return the relative errors, in which a distance below the underflow limit counts as none."""
        distance = np.abs(found - expected)
        if not distance.max() > 1e9 * self.limits.underflow:  # beside a large distance, the tiny ones add nothing
            np.copyto(distance, 0, where=distance <= self.limits.underflow)
        return relative(distance, expected)
