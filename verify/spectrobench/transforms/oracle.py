"""The chain rule over stages.

A run of local stages is worked through in blocks, so that the framed clip never exists whole. Any other stage sees
all of a row, or all rows if it reaches that far.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spectrobench.stages import Array, Reach, Stage
from spectrobench.transforms.transform import Derivatives, Oracle, Row

BLOCK = 2**15  # values at a time; a block's arrays stay in the CPU's cache


class Dual(NamedTuple):
    """An array and, if a direction was given, its change along that."""

    value: Array
    change: Array | None

    @classmethod
    def stacked(cls, rows: Sequence["Dual"]) -> "Dual":
        values, changes = zip(*rows)
        return cls(np.stack(values), None if changes[0] is None else np.stack(changes))

    def map(self, function: Callable[[Array], Array]) -> "Dual":
        return Dual(function(self.value), None if self.change is None else function(self.change))

    def cut(self, stretch: slice | int | tuple[slice, slice]) -> "Dual":
        return self.map(lambda array: array[stretch])

    def beside(self, other: "Dual") -> "Dual":
        """Append the other's values to each frame."""
        value = np.hstack([self.value, other.value])
        if self.change is None or other.change is None:
            return Dual(value, None)
        return Dual(value, np.hstack([self.change, other.change]))

    def plus(self, other: "Dual") -> "Dual":
        if self.change is None or other.change is None:
            return Dual(self.value + other.value, None)
        return Dual(self.value + other.value, self.change + other.change)

    def put(self, stretch: slice, part: "Dual") -> None:
        self.value[stretch] = part.value
        if self.change is not None:
            self.change[stretch] = part.change

    def add(self, stretch: slice, part: "Dual") -> None:
        self.value[stretch] += part.value
        if self.change is not None:
            self.change[stretch] += part.change


class Sweep(NamedTuple):
    output: Dual
    gradient: Dual | None  # if a cotangent was given


class ChainOracle(Oracle):
    def __init__(self, stages: Sequence[Stage]) -> None:
        runs = itertools.groupby(stages, lambda stage: (stage.is_local, stage.reach == Reach.BATCH))
        self._runs = [list(run) for _, run in runs]

    def of_batch(self, rows: Sequence[Row]) -> list[Derivatives]:
        xs = [Dual(row.x, row.v).map(lambda array: array.T.astype(np.result_type(array, float), "C")) for row in rows]
        lengths = [row.length or row.x.shape[-1] for row in rows]
        return [_named(*sweep) for sweep in self.sweep(xs, list(map(_cotangent, rows)), lengths)]

    def sweep(self, xs: list[Dual], gs: Sequence[Dual | None], lengths: list[int]) -> list[Sweep]:
        """In the stages' own layout, with time first."""
        (*earlier, last), inputs = self._runs, [xs]
        for run in earlier:
            inputs.append([sweep.output for sweep in _sweep(run, inputs[-1], [None] * len(xs), lengths)])
        outputs, gradients = zip(*_sweep(last, inputs.pop(), gs, lengths))
        for run in reversed(earlier) if any(gradients) else ():
            gradients = tuple(sweep.gradient for sweep in _sweep(run, inputs.pop(), gradients, lengths))
        return list(map(Sweep, outputs, gradients))


def _cotangent(row: Row) -> Dual | None:
    if row.g is None:
        return None
    return Dual(row.g, None if row.v is None else np.broadcast_to(0.0, row.g.shape)).map(np.transpose)


def _named(output: Dual, gradient: Dual | None) -> Derivatives:
    arrays = zip(("value", "tangent", "gradient", "curvature"), (*output, *(gradient or ())))
    return {name: array.T for name, array in arrays if array is not None}


def _sweep(run: list[Stage], xs: Sequence[Dual], gs: Sequence[Dual | None], lengths: list[int]) -> list[Sweep]:
    if run[0].is_local:
        return [_in_blocks(run, x, g) for x, g in zip(xs, gs)]
    if run[0].reach < Reach.BATCH:
        return [_at_once([stage.for_clip(n) for stage in run], x, g) for x, g, n in zip(xs, gs, lengths)]
    output, gradient = _at_once(run, Dual.stacked(xs), Dual.stacked(list(filter(None, gs))) if any(gs) else None)
    return [Sweep(output.cut(row), gradient and gradient.cut(row)) for row in range(len(xs))]


def _at_once(run: Sequence[Stage], x: Dual, g: Dual | None) -> Sweep:
    """A branch starts and is joined within one run, since all stages between are local."""
    tape, branches = [], []
    for stage in run:
        if stage.branch:
            branches.append(_at_once(stage.branch, x, None).output)
        if stage.joins_branch:
            x = x.beside(branches.pop())
        tape.append(_as_rounded(stage, x))
        value, change = tape[-1]
        x = Dual(stage.forward(value), None if change is None else stage.tangent(value, change))
    if g is None:
        return Sweep(x, None)
    g = g.map(lambda array: array.astype(x.value.dtype, order="C", copy=False))
    to_branch = None
    for stage, (value, change) in zip(reversed(run), reversed(tape)):
        g, second = _as_rounded(stage, g), None
        if change is not None and g.change is not None:  # the Hessian-vector product
            second = stage.adjoint(value, g.change) + stage.curvature(value, change, g.value)
        g = Dual(stage.adjoint(value, g.value), second)
        if stage.joins_branch:
            g, to_branch = g.cut(np.s_[:, : stage.given.width]), g.cut(np.s_[:, stage.given.width :])
        if stage.branch and (through_branch := _at_once(stage.branch, Dual(value, change), to_branch).gradient):
            g = g.plus(through_branch)
    return Sweep(x, g)


def _as_rounded(stage: Stage, given: Dual) -> Dual:
    return given.map(stage.rounding.jitter) if stage.rounding and stage.cancels else given


def _in_blocks(run: list[Stage], x: Dual, g: Dual | None) -> Sweep:
    length = functools.reduce(lambda given, stage: stage.output_length(given), run, len(x.value))
    port = run[-1].output
    widest = max(port.width, *(stage.given.width for stage in run))
    step = 2 * max(1, BLOCK // (2 * widest))  # even, so that no pair of frames is split
    output = x.map(lambda _: np.empty(port.shape(length)[::-1], complex if port.is_complex else float))
    gradient = None if g is None else x.map(np.zeros_like)
    for start in range(0, length, step):
        block = slice(start, min(start + step, length))
        source = functools.reduce(lambda stretch, stage: stage.source(stretch), reversed(run), block)
        part = _at_once(run, x.cut(source), None if g is None else g.cut(block))
        output.put(block, part.output)
        if gradient and part.gradient:
            gradient.add(source, part.gradient)
    return Sweep(output, gradient)
