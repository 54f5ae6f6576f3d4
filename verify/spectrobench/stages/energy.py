"""A frame's log energy, as in Kaldi: it is measured on the frames, and joins the features further down the chain.

Between the two stages it is a branch beside the chain.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from spectrobench.stages.framing import Pad
from spectrobench.stages.pointwise import Log, Power
from spectrobench.stages.port import Array, Port, Reach
from spectrobench.stages.stage import Amount, Stage


@dataclass(frozen=True)
class _FrameSum(Stage):
    """y = sum_n x[n], for each frame"""

    reach = Reach.FRAME

    def forward(self, x: Array) -> Array:
        return x.sum(axis=1, keepdims=True)

    def adjoint(self, x: Array, g: Array) -> Array:
        return np.broadcast_to(g, x.shape)

    @property
    def output(self) -> Port:
        return Port("bands")


@dataclass(frozen=True)
class FrameEnergy(Stage):
    """y = x, and its branch is e = ln(max(sum_n x[n]^2, floor)) for each frame

    A power spectrum holds squares already, so its bins are added as they are.
    """

    floor: Amount = 2.0**-23  # float32's epsilon, as in Kaldi
    at_zero: Amount = 0.0  # as in `Log`

    takes = ("frames", "spectrum")
    reach = Reach.FRAME

    def forward(self, x: Array) -> Array:
        return x

    def adjoint(self, x: Array, g: Array) -> Array:
        return g

    @property
    def branch(self) -> tuple[Stage, ...]:
        squaring = (Power(),) if self.squares else ()
        return *squaring, _FrameSum(), Log(floor=self.floor, at_zero=self.at_zero, rounding=self.rounding)

    @property
    def squares(self) -> bool:
        return self.given.kind != "spectrum"

    @property
    def guard(self) -> str | None:
        return "the energy's floor" if self.floor else None

    def guarded(self, x: Array) -> Array:
        return (np.square(x) if self.squares else x).sum(axis=1) < self.floor


@dataclass(frozen=True)
class JoinEnergy(Stage):
    """y = (e, x) or (x, e) for each frame. With `overwrite`, e takes the place of the value at that end."""

    place: Literal["first", "last"] = "first"
    overwrite: bool = False

    takes = ("spectrum", "bands", "coefficients")
    joins_branch = True
    reach = Reach.FRAME

    def forward(self, x: Array) -> Array:
        return x[:, self._columns]

    def adjoint(self, x: Array, g: Array) -> Array:
        gradient = np.zeros(x.shape)
        gradient[:, self._columns] = g
        return gradient

    @property
    def output(self) -> Port:
        return Port(self.given.kind, len(self._columns), n_fft=self.given.n_fft)

    @property
    def kept(self) -> slice:
        """The features that are not overwritten."""
        if not self.overwrite:
            return slice(None)
        return slice(1, None) if self.place == "first" else slice(-1)

    @property
    def _columns(self) -> list[int]:
        """The columns of x that make up y. The energy is the last column of x."""
        features = range(self.given.width)[self.kept]
        energy = self.given.width
        return [energy, *features] if self.place == "first" else [*features, energy]


def open_branch(stages: Sequence[Stage]) -> int | None:
    """Return the index of the stage whose branch has not been joined by the end of these, if there is one."""
    for index in reversed(range(len(stages))):
        if stages[index].branch:
            return index
        if stages[index].joins_branch:
            return None
    return None


def branch_refusal(before: Sequence[Stage], stage: Stage) -> str | None:
    """Say why the stage cannot follow these. Until the energy is joined, no stage may mix, add or drop frames."""
    start, end = FrameEnergy.word(), JoinEnergy.word()
    if open_branch(before) is None:
        return f"no energy has been measured. Put `{start}` before `fourier`" if stage.joins_branch else None
    if stage.branch:
        return f"the energy of an earlier `{start}` has not been joined. Remove one"
    if not stage.is_local or isinstance(stage, Pad):
        return f"between `{start}` and `{end}`, a stage must work on each frame alone. Move it after `{end}`"
    return None
