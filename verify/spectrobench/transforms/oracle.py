"""The oracle of a chain, which applies the chain rule to its stages.

Consecutive stages are grouped into runs. A run of local stages is worked through in blocks, so that the framed clip
never exists whole. Any other run sees all of a row, or all rows if it reaches that far. In names, x is an input and
g an upstream gradient.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from spectrobench.stages import Array, Reach, Stage
from spectrobench.transforms.parallel import Item, Result, cores, in_parallel
from spectrobench.transforms.transform import Derivatives, Oracle, Row

LEAST_FOR_A_THREAD = 2**14  # values in a row. Threads that work on shorter rows mostly wait for the GIL
BLOCKS_FOR_A_THREAD = 2  # of a row, which it takes at a time
BLOCK = 2**17  # values at a time. Its arrays stay in the CPU's cache, and smaller ones keep threads waiting for the GIL


class Dual(NamedTuple):
    """An array of dual numbers: values and, if a direction was given, their change along it."""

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
    gradient: Dual | None  # if an upstream gradient was given. Its change is the Hessian-vector product


class ChainOracle(Oracle):
    def __init__(self, stages: Sequence[Stage]) -> None:
        runs = itertools.groupby(stages, lambda stage: (stage.is_local, stage.reach == Reach.BATCH))
        self._runs = [list(run) for _, run in runs]

    def of_batch(self, rows: Sequence[Row]) -> list[Derivatives]:
        xs = [Dual(row.x, row.v).map(_as_stages_take_it) for row in rows]
        gs = [_upstream_gradient(row) for row in rows]
        lengths = [row.length or row.x.shape[-1] for row in rows]
        return [_derivatives(sweep) for sweep in self.sweep(xs, gs, lengths)]

    def sweep(self, xs: list[Dual], gs: Sequence[Dual | None], lengths: list[int]) -> list[Sweep]:
        """Go forward through the runs and, if upstream gradients are given, back. All arrays have time first."""
        *earlier, last = self._runs
        inputs = [xs]
        for run in earlier:
            inputs.append([sweep.output for sweep in _sweep(run, inputs[-1], [None] * len(xs), lengths)])
        final = _sweep(last, inputs.pop(), gs, lengths)
        gradients = [sweep.gradient for sweep in final]
        if any(gradients):
            for run in reversed(earlier):
                gradients = [sweep.gradient for sweep in _sweep(run, inputs.pop(), gradients, lengths)]
        return [Sweep(sweep.output, gradient) for sweep, gradient in zip(final, gradients)]


def _as_stages_take_it(array: Array) -> Array:
    """Copy the array, with time first and in double precision."""
    return array.T.astype(np.result_type(array, float), order="C")


def _upstream_gradient(row: Row) -> Dual | None:
    if row.g is None:
        return None
    change = None if row.v is None else np.broadcast_to(0.0, row.g.shape)  # g does not depend on x
    return Dual(row.g, change).map(np.transpose)


def _derivatives(sweep: Sweep) -> Derivatives:
    """Name the arrays that were computed, and put time last again."""
    arrays = {"value": sweep.output.value, "tangent": sweep.output.change}
    if sweep.gradient:
        arrays |= {"gradient": sweep.gradient.value, "curvature": sweep.gradient.change}
    return {name: array.T for name, array in arrays.items() if array is not None}


def _sweep(run: list[Stage], xs: Sequence[Dual], gs: Sequence[Dual | None], lengths: list[int]) -> list[Sweep]:
    """Take the rows through one run: in blocks, row by row, or all together, as its reach requires."""
    if run[0].is_local:
        return each_row(lambda row: _in_blocks(run, *row), list(zip(xs, gs)), xs[0].value.size)
    if run[0].reach < Reach.BATCH:
        return [_at_once([stage.for_clip(length) for stage in run], x, g) for x, g, length in zip(xs, gs, lengths)]
    g = Dual.stacked([each for each in gs if each]) if any(gs) else None
    output, gradient = _at_once(run, Dual.stacked(xs), g)
    return [Sweep(output.cut(row), gradient.cut(row) if gradient else None) for row in range(len(xs))]


def each_row(function: Callable[[Item], Result], rows: Sequence[Item], row_size: int) -> list[Result]:
    """Spread long rows over the cores. Where there are fewer rows than cores, each row spreads its blocks."""
    if len(rows) >= cores() and row_size >= LEAST_FOR_A_THREAD:
        return in_parallel(function, rows)
    return list(map(function, rows))


def _at_once(run: Sequence[Stage], x: Dual, g: Dual | None) -> Sweep:
    output, inputs = _forward(run, x)
    if g is None:
        return Sweep(output, None)
    g = g.map(lambda array: array.astype(output.value.dtype, order="C", copy=False))
    return Sweep(output, _backward(run, inputs, g))


def _forward(run: Sequence[Stage], x: Dual) -> tuple[Dual, list[Dual]]:
    """Return the output, and each stage's input. A branch is joined within its run, as all stages between are local."""
    inputs, branches = [], []
    for stage in run:
        if stage.branch:
            branches.append(_at_once(stage.branch, x, None).output)
        if stage.joins_branch:
            x = x.beside(branches.pop())
        x = _as_rounded(stage, x)
        inputs.append(x)
        x = Dual(stage.forward(x.value), None if x.change is None else stage.tangent(x.value, x.change))
    return x, inputs


def _backward(run: Sequence[Stage], inputs: list[Dual], g: Dual) -> Dual:
    to_branch = None
    for stage, x in zip(reversed(run), reversed(inputs)):
        g = _as_rounded(stage, g)
        change = None
        if x.change is not None and g.change is not None:  # d(J^T g) = J^T dg + dJ^T g
            change = stage.adjoint(x.value, g.change) + stage.curvature(x.value, x.change, g.value)
        g = Dual(stage.adjoint(x.value, g.value), change)
        if stage.joins_branch:
            to_branch = g.cut(np.s_[:, stage.given.width :])
            g = g.cut(np.s_[:, : stage.given.width])
        if stage.branch:
            through_branch = _at_once(stage.branch, x, to_branch).gradient
            if through_branch:  # it is None in a part of a chain that ends before the branch is joined
                g = g.plus(through_branch)
    return g


def _as_rounded(stage: Stage, given: Dual) -> Dual:
    return given.map(stage.rounding.jitter) if stage.rounding and stage.cancels else given


def _in_blocks(run: list[Stage], x: Dual, g: Dual | None) -> Sweep:
    length = len(x.value)
    for stage in run:
        length = stage.output_length(length)
    port = run[-1].output
    widest = max(port.width, *(stage.given.width for stage in run))
    step = 2 * max(1, BLOCK // (2 * widest))  # even, so that no pair of frames is split
    output = x.map(lambda _: np.empty(port.shape(length)[::-1], complex if port.is_complex else float))
    gradient = None if g is None else x.map(np.zeros_like)

    def sweep_blocks(starts: range) -> list[tuple[slice, Dual]]:
        """Write these blocks of the output, and return what each adds to the gradient."""
        additions = []
        for start in starts:
            source = block = slice(start, min(start + step, length))
            for stage in reversed(run):
                source = stage.source(source)
            part = _at_once(run, x.cut(source), None if g is None else g.cut(block))
            output.put(block, part.output)
            if part.gradient:
                additions.append((source, part.gradient))
        return additions

    starts = range(0, length, step)
    shares = [starts[first : first + BLOCKS_FOR_A_THREAD] for first in range(0, len(starts), BLOCKS_FOR_A_THREAD)]
    for first in range(0, len(shares), cores()):
        for source, addition in itertools.chain(*in_parallel(sweep_blocks, shares[first : first + cores()])):
            assert gradient
            gradient.add(source, addition)
    return Sweep(output, gradient)
