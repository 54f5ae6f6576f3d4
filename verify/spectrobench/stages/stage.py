"""The base class of all stages, and the types of their keys.

Throughout this folder, x is a stage's input, y its output, dx a direction in which x changes, and g the upstream
gradient. Arrays hold one row of a batch, with time first. With J the Jacobian at x, `tangent` is J dx, `adjoint` is
J^T g, and `curvature` is the change of J^T g along dx. Complex values count as pairs of reals, as in torch, so the
loss is Re <g, y>.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Annotated, Any, ClassVar

import numpy as np

from spectrobench.stages.port import WAVEFORM, Array, Kind, Port, Reach
from spectrobench.stages.rounding import Rounding

# The types of keys. `suite/schema.py` reads each by its label, and enforces its range.
Whole = Annotated[int, "whole"]  # 0 or more
Count = Annotated[int, "count"]  # 1 or more
Amount = Annotated[float, "amount"]  # 0 or more
Positive = Annotated[float, "positive"]
Base = Annotated[float, "base"]  # of a logarithm
KaiserBeta = Annotated[float, "kaiser beta"]
# A stage gets the next three in samples. A suite may also give them as a duration, such as 25ms.
Length = Annotated[int, "length"]
Size = Annotated[int, "size"]  # of an FFT
Shift = Annotated[int, "shift"]  # of either sign

Problems = Iterator[tuple[str, str]]  # the suite key to blame, and what is wrong with it

FRAMED: tuple[Kind, ...] = ("frames", "spectrum", "bands", "coefficients")


@dataclass(frozen=True, kw_only=True)
class Stage(ABC):
    """One step of a transform. The fields of a subclass are the keys that a suite can give it.

    A linear stage needs only `reach`, `forward` and `adjoint`. Any other also overrides `tangent` and `curvature`.
    """

    takes: ClassVar[tuple[Kind, ...]] = ("waveform", *FRAMED)
    takes_complex: ClassVar[bool] = False
    required: ClassVar[tuple[str, ...]] = ()  # the keys that a suite must give, although they have defaults here
    # Whether it subtracts nearly equal values. A disturbed oracle then adds rounding errors to the stage's input.
    cancels: ClassVar[bool] = False
    joins_branch: ClassVar[bool] = False  # whether each frame of x has the result of an earlier `branch` appended

    given: Port = WAVEFORM  # describes its input. The chain sets it
    # The tolerances are found by running the oracle again with this set. Where float32 code would round a value of
    # the stage's own and then magnify that error, pass the value through `rounding.jitter`, as `Log` does.
    rounding: Rounding | None = None
    clip_length: int = 0  # the samples of the row's audio, without a batch's padding. `for_clip` sets it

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
        """Return the stage's name in a suite."""
        return re.sub(r"\B(?=[A-Z])", "_", cls.__name__).lower()

    @classmethod
    def refusal(cls, port: Port) -> str | None:
        """Say why the stage cannot take this input, or return None if it can."""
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
        """Return the stage as it acts on a clip of this many samples."""
        return self if self.is_local else replace(self, clip_length=length)

    @property
    def analysis(self) -> "tuple[Stage, ...]":
        """The stages that this one undoes. If it starts a chain, its input is what they make of the audio."""
        return ()

    @property
    def branch(self) -> "tuple[Stage, ...]":
        """Further stages that take the same input. Their result bypasses the chain, up to the stage that joins it."""
        return ()

    @property
    def restores_length(self) -> bool:
        """Whether the output is as long as the clip, whatever the length of the input."""
        return False

    @property
    def overlap(self) -> int:
        """The number of frames that are added into one output value."""
        return 1

    @property
    def output(self) -> Port:
        return replace(self.given, mask=None) if self.given.mask else self.given

    @property
    def is_local(self) -> bool:
        """Whether a stretch of its output can be made from the `source` of that stretch alone."""
        return self.reach <= Reach.FRAME

    def source(self, stretch: slice) -> slice:
        """Return the stretch of the input from which this stretch of the output is made."""
        return stretch

    def output_length(self, given: int) -> int:
        return given

    def shortest(self, wanted: int) -> int:
        """Return the length of the shortest input that gives an output of the wanted length."""
        return wanted

    @property
    def shortest_clip(self) -> int:
        """The least `clip_length` with which the stage works."""
        return 1

    def readers(self, counts: Array, length: int) -> Array:
        """Count how often each of the `length` input positions is read, given how often each output position is."""
        return counts if self.reach <= Reach.FRAME else np.full(length, counts.sum())

    def last_samples(self, given: Array, final: int) -> Array:
        """Return the last sample of the audio that each output position needs, given that of each input position.

        `final` is the clip's last sample. In the input and in the result, no value is below the one before it.
        """
        return np.full(len(given), final) if self.from_whole_clip else given

    @property
    def from_whole_clip(self) -> str | None:
        """What it takes from the whole clip for even its first output, if anything. Such a stage has no stream."""
        return "values from all of it" if self.reach >= Reach.CLIP else None

    @property
    def why_no_stream(self) -> str | None:
        """Say why no stream can give this stage's output before the clip ends, or return None if one can."""
        return f"`{self.word()}` needs the whole clip, for {self.from_whole_clip}" if self.from_whole_clip else None

    @property
    def purpose(self) -> str:
        """The words that complete the message "the clip is too short for ..."."""
        return f"the {self.word()} stage"

    @property
    def constants(self) -> int:
        """The number of entries in the stage's matrix, for the estimate of memory."""
        return 0

    @property
    def guard(self) -> str | None:
        """What a report calls the stage's floor, clamp or epsilon, if it has one."""
        return None

    def guarded(self, x: Array) -> Array:
        """Return a mask of the places where the guard is active."""
        raise NotImplementedError

    def kink(self, order: int) -> str | None:
        """Say why the stage has no derivative of this order at silence, or return None if it has one."""
        return None

    def problems(self) -> Problems:
        """Find the settings with which the stage cannot work."""
        return iter(())

    def warnings(self) -> Iterator[str]:
        """Find the settings that work, but are probably not meant."""
        return iter(())


def lengths_through(stages: Iterable[Stage], given: int) -> list[int]:
    """Return the length in time of each stage's input, followed by that of the last output."""
    lengths = [given]
    for stage in stages:
        lengths.append(stage.for_clip(given).output_length(lengths[-1]))
    return lengths
