"""What a failed check had before it. That stays in its process, for a picture or a debugger."""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from spectrobench.diagnosis.drawing import draw
from spectrobench.errors import describe
from spectrobench.results import Check
from spectrobench.results.check import Picture
from spectrobench.stages import Port
from spectrobench.transforms.transform import Derivatives, Row
from spectrobench.worker.checks.blame import frames_of


@dataclass(frozen=True)
class FailureData:
    """The check's error is the norm of this order of (found - right) * weight, in that row."""

    inputs: list[Row]  # which the batch goes round
    right: list[Derivatives]
    quantity: str
    port: Port
    found: np.ndarray
    row: int
    weight: np.ndarray | float = 1.0
    order: float = np.inf

    def picture(self, title: str) -> Picture | None:
        right = self.right[self.row][self.quantity]
        rows = self.found.reshape(-1, *self.found.shape[-right.ndim :])
        return draw(f"{title}, row {self.row}", self.port, right, rows[self.row % len(rows)])


@dataclass(frozen=True)
class CheckWithData(Check):
    data: FailureData | None = None
    exception: BaseException | None = None

    def given(self, **batches: Any) -> Check:
        """With these in place of the inputs' fields of their names."""
        assert self.data
        rows = enumerate(self.data.inputs)
        inputs = [row._replace(**{name: a[index % len(a)] for name, a in batches.items()}) for index, row in rows]
        return replace(self, data=replace(self.data, inputs=inputs))

    def __reduce__(self) -> tuple[Any, ...]:
        """Any other process gets a plain check."""
        return Check, tuple(getattr(self, field.name) for field in fields(Check))


def with_data(check: Check, data: FailureData) -> Check:
    return CheckWithData(**vars(check), data=data) if check.passed is False else check


def raised(error: BaseException, where: str = "", detail: str = "") -> Check:
    probe = f"raised {describe(error)}{where}"
    return CheckWithData("fail", probe=probe, detail=detail, frames=frames_of(error), kind="exception", exception=error)


def picture_of(check: Check) -> Picture | None:
    return (
        check.data.picture(f"{check.name}: {check.probe}") if isinstance(check, CheckWithData) and check.data else None
    )
