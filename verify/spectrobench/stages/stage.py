"""What every stage knows about itself.

With J the Jacobian at x: tangent is J dx, adjoint is J^T g, and curvature is the change of J^T g along
dx. Complex values are pairs of reals, as in torch: the loss is Re <g, y>.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, ClassVar

import numpy as np

from spectrobench.stages.port import WAVEFORM, Array, Kind, Port, Reach
from spectrobench.stages.rounding import Rounding

Problems = Iterator[tuple[str, str]]  # the suite key to blame, and what is wrong with it

FRAMED: tuple[Kind, ...] = ("frames", "spectrum", "bands", "coefficients")


@dataclass(frozen=True, kw_only=True)
class Stage(ABC):
    """Its fields are its keys. It is linear unless `tangent` and `curvature` are overridden."""

    takes: ClassVar[tuple[Kind, ...]] = ("waveform", *FRAMED)
    takes_complex: ClassVar[bool] = False
    required: ClassVar[tuple[str, ...]] = ()  # keys whose defaults a suite does not get
    cancels: ClassVar[bool] = False  # it takes differences, so the rounding of what it is given can grow
    joins_branch: ClassVar[bool] = False  # its x is the `given` port's values, and then those of the open `branch`

    given: Port = WAVEFORM  # set by the chain
    rounding: Rounding | None = None  # set by an oracle that is to be disturbed
    clip_length: int = 0  # of the row's audio, without a batch's padding; set by the oracle unless the stage is local

    @property
    @abstractmethod
    def reach(self) -> Reach: ...

    @abstractmethod
    def forward(self, x: Array) -> Array: ...

    @abstractmethod
    def adjoint(self, x: Array, g: Array, /) -> Array: ...

    def tangent(self, x: Array, dx: Array, /) -> Array:
        return self.forward(dx)

    def curvature(self, x: Array, dx: Array, g: Array) -> Array | float:
        return 0.0

    @classmethod
    def word(cls) -> str:
        """Its name in a suite."""
        return re.sub(r"\B(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def refusal(cls, port: Port) -> str | None:
        """Why it cannot follow a stage that makes this."""
        if port.kind not in cls.takes:
            return f"{cls.word()} takes {' or '.join(cls.takes)}, but is given {port.kind}"
        if port.is_complex and not cls.takes_complex:
            return f"{cls.word()} needs real values, but is given a complex spectrum. Put `power` before it"
        return None

    @classmethod
    def key_names(cls) -> list[str]:
        return [key.name for key in fields(cls)[len(fields(Stage)) :]]

    @property
    def keys(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.key_names()}

    def for_clip(self, length: int) -> "Stage":
        return self if self.is_local else replace(self, clip_length=length)

    @property
    def analysis(self) -> "tuple[Stage, ...]":
        """The stages that it undoes. As the first of a chain, it is given what they make of audio."""
        return ()

    @property
    def branch(self) -> "tuple[Stage, ...]":
        """Stages that also take its input. Their result bypasses the chain, up to the stage that joins it."""
        return ()

    @property
    def restores_length(self) -> bool:
        """Whether its output is as long as the clip, whatever it is given."""
        return False

    @property
    def overlap(self) -> int:
        """How many frames add into one of its outputs."""
        return 1

    @property
    def output(self) -> Port:
        return replace(self.given, mask=None) if self.given.mask else self.given

    @property
    def is_local(self) -> bool:
        """Whether a stretch of its output can be made from the `source` of that stretch alone."""
        return self.reach <= Reach.FRAME

    def source(self, stretch: slice) -> slice:
        return stretch

    def output_length(self, given: int) -> int:
        return given

    def shortest(self, wanted: int) -> int:
        """The shortest input that gives an output this long."""
        return wanted

    @property
    def shortest_clip(self) -> int:
        """The least `clip_length` with which it works."""
        return 1

    def readers(self, counts: Array, length: int) -> Array:
        """How often each of `length` positions of its input is read, if those of its output are this often."""
        return counts if self.reach <= Reach.FRAME else np.full(length, counts.sum())

    @property
    def purpose(self) -> str:
        """What a clip may be too short for."""
        return f"the {self.word()} stage"

    @property
    def constants(self) -> int:
        """How many numbers it holds, where they are many."""
        return 0

    @property
    def guard(self) -> str | None:
        """What a report calls its floor, clamp or epsilon, if it has one."""
        return None

    def guarded(self, x: Array) -> Array:
        """Where the guard is active."""
        raise NotImplementedError

    def kink(self, order: int) -> str | None:
        """Why it has no derivative of this order at silence, if it has none."""
        return None

    def problems(self) -> Problems:
        """Settings with which it cannot work."""
        return iter(())

    def warnings(self) -> Iterator[str]:
        """Settings that work, but are probably not meant."""
        return iter(())


class Projection(Stage):
    """y = x T, for each frame x"""

    reach = Reach.FRAME

    @property
    @abstractmethod
    def table(self) -> Array: ...

    def forward(self, x: Array) -> Array:
        return x @ self.table

    def adjoint(self, x: Array, g: Array) -> Array:
        return g @ self.table.T
