"""Comparing an array with the oracle, row by row, within limits that follow the input's conditioning."""

import copy
import itertools
from dataclasses import replace
from typing import Any

import numpy as np

from spectrobench.results import Check, worst
from spectrobench.transforms.transform import Row
from spectrobench.worker.checks.conditioning import Conditioning, Oracles, relative
from spectrobench.worker.checks.evidence import checksum
from spectrobench.worker.checks.failure_data import FailureData, with_data
from spectrobench.worker.checks.limits import CONDITIONING_FACTORS, NARROWLY, Limits
from spectrobench.worker.checks.locate import locate, locate_non_finite

ILL_CONDITIONED = "too ill-conditioned to decide"
NOT_FINITE = "the right answer is not finite"


class Expected:
    """The right answers for a batch."""

    def __init__(self, oracles: Oracles, limits: Limits, inputs: list[Row]) -> None:
        self.oracles, self.limits, self.inputs = oracles, limits, inputs
        groups = [inputs] if oracles.transform.takes_whole_batches else [[row] for row in inputs]
        with np.errstate(all="ignore"):
            self.rows = [row for group in groups for row in oracles.exact.of_batch(group)]
        self.conditioning = Conditioning(oracles, limits, inputs, self.rows)
        self._passed: dict[tuple[object, ...], Check] = {}

    @property
    def is_finite(self) -> bool:
        return all(np.isfinite(array).all() for row in self.rows for array in row.values())

    def repeated(self, count: int) -> "Expected":
        """For a batch that goes round and round these rows, which must not be coupled."""
        longer = copy.copy(self)
        longer.rows = list(itertools.islice(itertools.cycle(self.rows), count))
        return longer

    def stacked(self, quantity: str) -> np.ndarray:
        return np.array([row[quantity] for row in self.rows])

    def compare(self, check: str, quantity: str, found: np.ndarray, probe: str) -> Check:
        """Bits that have passed within the same limits need not be compared again."""
        key = checksum(0, quantity, found), *self.limits.against_oracle(check, quantity, np.ones(2))
        if key in self._passed:
            return replace(self._passed[key], probe=probe)
        result = replace(self._row_by_row(check, quantity, found, probe), quantity=quantity)
        if result.passed and not result.notes:
            self._passed[key] = result
        return result

    def _row_by_row(self, check: str, quantity: str, found: np.ndarray, probe: str) -> Check:
        parts, limits = [], self.limits.against_oracle(check, quantity, np.zeros(2))
        with np.errstate(all="ignore"):
            errors = np.array(
                [self._errors(each, row[quantity]) for each, row in zip(self.by_row(quantity, found), self.rows)]
            )
            order = np.argsort(-np.nan_to_num(errors[:, 0], nan=np.inf)).tolist()
            # Conditioning costs three more evaluations. A row well inside the plain limit needs none.
            is_plain = (errors <= limits / 2).all(axis=1)
            for row in order[:1] if is_plain.all() else order:
                if is_plain[row]:
                    parts.append(replace(_nearer_limit(errors[row], limits, probe), decided=1.0))
                else:
                    parts.append(self._conditioned(check, quantity, found, row, probe))
                # The timed input is long, and keeps to the limits by which its sensitivity is stated.
                if parts[-1].status == "fail" and parts[-1].fraction_of_limit < NARROWLY and check != quantity:
                    self.conditioning.disturb(row, seed=1)
                    parts[-1] = self._conditioned(check, quantity, found, row, probe)
                if parts[-1].status == "fail":
                    break
        result, undecided = worst("", parts), sum(part.passed is None for part in parts)
        notes = tuple(f"{note} in {undecided} of {len(self.rows)} rows" for note in result.notes if result.passed)
        return replace(result, notes=notes, decided=float(np.mean([part.decided or 0.0 for part in parts])))

    def within_rounding(self, quantity: str, found: np.ndarray, probe: str) -> Check:
        """For a right answer of zero, which nothing can be relative to. The error is absolute."""
        with np.errstate(all="ignore"):
            moved = np.linalg.norm([self.conditioning.moved(row)[quantity] for row in range(len(self.rows))])
        if not (self.is_finite and np.isfinite(moved)):
            return Check("undecided", probe=probe, detail=NOT_FINITE)
        if not np.isfinite(found).all():
            return Check("fail", probe=f"non-finite {probe}", detail="it should be 0", kind="non_finite")
        limit = CONDITIONING_FACTORS[1] * moved
        return Check.measured(float(np.linalg.norm(self.by_row(quantity, found))), limit, probe, "it should be 0")

    def sensitivity(self, quantity: str, found: np.ndarray) -> float | None:
        """The smallest relative error that `compare` is sure to catch, shown on the first row that can."""
        with np.errstate(all="ignore"):
            for row, each in enumerate(self.by_row(quantity, found)):
                expected = self.rows[row][quantity]
                if np.abs(expected).max() > 1e4 * self.limits.underflow and (
                    keep := self.conditioning.decidable(quantity, row)
                ):
                    limits = self.limits.against_oracle(quantity, quantity, keep[1])
                    return float((limits + self._errors(each[keep[0]], expected[keep[0]])).min())
        return None

    def by_row(self, quantity: str, found: np.ndarray) -> np.ndarray:
        shape = self.rows[0][quantity].shape
        return np.broadcast_to(found.reshape(-1, *shape), (len(self.rows), *shape))

    def failure_data(self, quantity: str, found: np.ndarray, row: int, *judged_by: Any) -> FailureData:
        return FailureData(
            self.inputs, self.rows, quantity, self.oracles.transform.port(quantity), found, row, *judged_by
        )

    def _conditioned(self, check: str, quantity: str, whole: np.ndarray, row: int, probe: str) -> Check:
        expected, port = self.rows[row][quantity], self.oracles.transform.port(quantity)
        found = self.by_row(quantity, whole)[row]
        if not (np.isfinite(expected).all() and np.isfinite(self.rows[row]["value"]).all()):
            return Check("undecided", probe=probe, detail=NOT_FINITE)
        if np.abs(expected).max() >= self.limits.overflow:
            return Check("undecided", probe=probe, detail=f"too large for {self.limits.case.dtype} to decide")
        if not np.isfinite(found).all():
            result = Check(
                "fail", probe=f"non-finite {probe}", detail=locate_non_finite(port, found, row), kind="non_finite"
            )
            return with_data(result, self.failure_data(quantity, whole, row))
        if not (decidable := self.conditioning.decidable(quantity, row)):
            return Check("undecided", probe=probe, detail=ILL_CONDITIONED)
        keep, widening = decidable
        limits = self.limits.against_oracle(check, quantity, widening)
        result = replace(_nearer_limit(self._errors(found[keep], expected[keep]), limits, probe), decided=keep.mean())
        if result.passed:
            return result
        result = replace(result, detail=locate(port, np.where(keep, np.abs(found - expected), 0), row, expected))
        order = 2 if result.probe == probe else np.inf
        weight = keep / (np.linalg.norm(expected[keep], order) or 1.0)
        return with_data(result, self.failure_data(quantity, whole, row, weight, order))

    def _errors(self, found: np.ndarray, expected: np.ndarray) -> np.ndarray:
        distance = np.abs(found - expected)
        if not distance.max() > 1e9 * self.limits.underflow:  # otherwise those below it add nothing
            np.copyto(distance, 0, where=distance <= self.limits.underflow)
        return relative(distance, expected)


def _nearer_limit(errors: np.ndarray, limits: np.ndarray, probe: str) -> Check:
    """The L2 figures, unless only the maximum norm fails."""
    l2 = Check.measured(errors[0], limits[0], probe)
    peak = Check.measured(errors[1], limits[1], f"{probe} (maximum norm)")
    return peak if l2.passed and not peak.passed else l2
