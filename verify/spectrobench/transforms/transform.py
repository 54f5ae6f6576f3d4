"""The function under test. Checks and the suite ask it what it is like, and never for its name.

Lengths are those of audio, in samples, whatever the transform takes.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, ClassVar, NamedTuple

from spectrobench.stages import WAVEFORM, Array, Port, Reach, Rounding, Stage
from spectrobench.transforms.signals import Signals

if TYPE_CHECKING:
    from spectrobench.transforms.chain import Chain

Shape = tuple[int, ...]
# "value", "gradient" (J^T g), "tangent" (J v), "curvature" (the Hessian of <g, y> times v) and `BY_TARGET`
Derivatives = dict[str, Array]
BY_TARGET = "gradient to the target"


class Row(NamedTuple):
    """What an oracle is asked about one row of a batch. A loss has one value and cotangent, which all rows share."""

    x: Array
    g: Array | None = None  # a cotangent
    v: Array | None = None  # a direction
    length: int | None = None  # of its audio, where the rest is a batch's padding
    target: Array | None = None
    by_target: bool = False  # whether the gradient to the target is wanted


class Oracle(ABC):
    @abstractmethod
    def of_batch(self, rows: Sequence[Row]) -> list[Derivatives]: ...

    def evaluate(self, x: Array, g: Array | None = None, v: Array | None = None) -> Derivatives:
        """Of one row alone."""
        return self.of_batch([Row(x, g, v)])[0]


Disturbed = Callable[[Sequence[Row]], Iterable[list[Derivatives]]]  # a batch's answers under each disturbance


@dataclass(frozen=True)
class Footprint:
    """Numbers that a call holds."""

    inner: int  # for each row, at its widest
    ends: int  # for each row, in its input and output
    constants: int


class Transform(ABC):
    # Why it cannot be judged where all of a process's products are rounded, as the end of a sentence.
    upset_by_rounded_products: ClassVar[str | None] = None

    @property
    @abstractmethod
    def output(self) -> Port: ...

    @property
    @abstractmethod
    def reach(self) -> Reach: ...

    @property
    @abstractmethod
    def chains(self) -> "tuple[Chain, ...]":
        """Those that its audio goes through."""

    @abstractmethod
    def output_shape(self, input_shape: Shape) -> Shape: ...

    @abstractmethod
    def summands(self, samples: int) -> Array:
        """How many terms are added into each element of a row's gradient, in an order that a GPU may change."""

    @abstractmethod
    def footprint(self, samples: int) -> Footprint: ...

    @abstractmethod
    def oracle(self, signals: Signals, rounding: Rounding | None = None) -> Oracle: ...

    def disturbed(self, signals: Signals, roundings: Sequence[Rounding]) -> Disturbed:
        oracles = [self.oracle(signals, rounding) for rounding in roundings]
        return lambda rows: (oracle.of_batch(rows) for oracle in oracles)

    def with_stages(self, change: Callable[[Stage], Stage]) -> "Transform":
        return self

    @property
    def probed(self) -> "Transform":
        """The part that takes audio of any length and level. Probes of those go to it alone."""
        return self

    @property
    def input(self) -> Port:
        return replace(WAVEFORM, n_fft=self.n_fft)

    @property
    def has_target(self) -> bool:
        """Whether it is called as f(prediction, target)."""
        return False

    @property
    def reference(self) -> str | None:
        """The user's factory, if that stands in for the oracle."""
        return None

    @property
    def takes_whole_batches(self) -> bool:
        """Whether its oracle must be given all rows at once."""
        return self.reach == Reach.BATCH

    @property
    def every_stage(self) -> list[Stage]:
        return [stage for chain in self.chains for stage in chain.stages]

    @property
    def n_fft(self) -> int:
        """The largest. 0 without a spectrum."""
        return max(chain.n_fft for chain in self.chains)

    @property
    def rounds_like(self) -> int:
        """The size of the FFT whose rounding its limits allow for. Without a spectrum, it still rounds."""
        return self.n_fft or 2

    @property
    def hop(self) -> int:
        return max((chain.hop for chain in self.chains), default=1)

    @property
    def sample_rate(self) -> int | None:
        """None where no stage depends on it."""
        return next(filter(None, (stage.keys.get("sample_rate") for stage in self.every_stage)), None)

    def shortest(self, frames: int = 1) -> int:
        """The shortest clip that gives this many."""
        return max((chain.shortest(frames) for chain in self.chains), default=1)

    def probe_length(self, at_least: int) -> int:
        """Of a short clip. Frame counts are even, so that an FFT that takes frames in pairs keeps the rows apart."""
        samples = max(2 * self.n_fft + 4 * self.hop, self.shortest(4), min(at_least, 400 * self.hop))
        lengths = range(samples, samples + 100 * self.hop, min(chain.hop for chain in self.chains))[:1000]
        return next((n for n in lengths if not any(chain.framing.frames(n) % 2 for chain in self.chains)), samples)

    def lengths_with(self, frames: int) -> list[int]:
        """Of the clips that are cut into this many frames, or that give this many in the end."""
        chain = min(self.chains, key=lambda chain: chain.hop)
        counted = [chain.framing, chain] if self.output.is_framed else [chain.framing]
        return sorted({max(each.shortest(frames), self.shortest()) for each in counted})

    def kink(self, order: int) -> str | None:
        """Why it has no derivative of this order at silence, if it has none."""
        return next(filter(None, (stage.kink(order) for stage in self.every_stage)), None)

    def value_summands(self, shape: Shape) -> int:
        """As `summands`, for an element of the output of a batch of this shape."""
        return 1

    def port(self, quantity: str) -> Port:
        """Where one of `Derivatives` lies."""
        return self.input if quantity in ("gradient", "curvature", BY_TARGET) else self.output

    def input_shape(self, audio_shape: Shape) -> Shape:
        return audio_shape

    def as_input(self, audio: Array) -> Array:
        """What it is given for this audio."""
        return audio

    def sample(self, signals: Signals, draw: int) -> Array:
        """An input of the timed shape. Draw 0 is the one that is timed."""
        return signals.audio(draw)

    def label(self, signals: Signals, draw: int) -> str:
        """What a report calls that input."""
        return "the recording" if signals.clips and not draw else "white noise"

    def target(self, signals: Signals, shape: Shape) -> Array:
        return signals.noise("target", shape)

    def upstream_gradient(self, signals: Signals, input_shape: Shape, draw: int = 0) -> Array:
        shape = self.output_shape(input_shape)
        real = signals.noise(f"cotangent {draw}", shape)
        return real + 1j * signals.noise(f"imaginary {draw}", shape) if self.output.is_complex else real
