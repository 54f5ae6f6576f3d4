"""Judging each cell against its own size and conditioning, so that no loud one hides a quiet one."""

import numpy as np

from spectrobench.results import Check
from spectrobench.worker.checks.conditioning import largest_nearby
from spectrobench.worker.checks.expected import Expected
from spectrobench.worker.checks.failure_data import with_data
from spectrobench.worker.checks.limits import CELL_CONDITIONING, UNSTEADY_SLOPE
from spectrobench.worker.checks.locate import locate_non_finite

NEARBY = {True: 1, False: 15}  # frames or samples on each side. One cell's disturbances may cancel by chance


def movement(expected: Expected, quantity: str) -> np.ndarray:
    """How far rounding can move each cell."""
    moved = np.array([expected.conditioning.moved(row)[quantity] for row in range(len(expected.rows))], float)
    return largest_nearby(moved, NEARBY[expected.oracles.transform.port(quantity).is_framed])


def compare_cells(expected: Expected, check: str, quantity: str, found: np.ndarray, label: str) -> Check:
    """The error is relative to the cell, plus as much as makes the plain limit allow for its conditioning."""
    limits, port, probe = expected.limits, expected.oracles.transform.port(quantity), f"{quantity} on {label}"
    right, moved, found = expected.stacked(quantity), movement(expected, quantity), expected.by_row(quantity, found)
    size = np.abs(right) if port.is_framed else largest_nearby(np.abs(right), NEARBY[False])
    if port.is_framed:  # a cell that is zero by construction may hold its frame's rounding
        moved = np.where(size + moved == 0, moved.max(axis=-2, keepdims=True), moved)
    decidable = np.isfinite(size + moved) & (size < limits.overflow)
    if (bad := decidable & ~np.isfinite(found)).any():
        first = int(np.argwhere(bad)[0][0])
        result = Check("fail", probe=f"non-finite {probe}", detail=locate_non_finite(port, found[first], first))
        return with_data(result, expected.failure_data(quantity, found, first))
    if quantity == "gradient":
        decidable &= moved <= UNSTEADY_SLOPE * size
    distance = np.abs(found - right)
    judged = decidable & (distance > limits.underflow)
    weights = np.where(judged, 1 / (size + moved * (CELL_CONDITIONING / limits.derived[1])), 0)
    errors = np.where(judged, distance * weights, 0)
    worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
    limit = limits.against_oracle(check, quantity, np.zeros(2))[0 if limits.declared(check) else 1]
    detail = f"worst at {port.position(worst[0], worst[1:])}: {found[worst]:.3g} where {right[worst]:.3g} is right"
    result = Check.measured(errors[worst], limit, probe, detail)
    return with_data(result, expected.failure_data(quantity, found, worst[0], weights[worst[0]]))
