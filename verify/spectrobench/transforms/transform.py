"""The function under test. Checks and the suite ask a transform what it is like, and never test its name.

Every length here is that of audio, in samples, even where the transform takes a spectrum or weights.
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
# Results by quantity. With J the Jacobian, g an upstream gradient and v a direction, the quantities are "value",
# "gradient" (J^T g), "tangent" (J v), "curvature" (the Hessian of <g, y> times v) and `BY_TARGET`.
Derivatives = dict[str, Array]
BY_TARGET = "gradient to the target"


class Row(NamedTuple):
    """An oracle's inputs for one row of a batch. The rows of a loss share one value and one upstream gradient."""

    x: Array
    g: Array | None = None  # the upstream gradient
    v: Array | None = None  # the direction of a tangent or a curvature
    length: int | None = None  # the samples that are audio, if the rest is the padding of a ragged batch
    target: Array | None = None
    by_target: bool = False  # whether the gradient to the target is wanted


class Oracle(ABC):
    """Computes the right answers in float64."""

    @abstractmethod
    def of_batch(self, rows: Sequence[Row]) -> list[Derivatives]: ...

    def evaluate(self, x: Array, g: Array | None = None, v: Array | None = None) -> Derivatives:
        """Return the right answers for a batch of one row."""
        return self.of_batch([Row(x, g, v)])[0]


# Gives a batch's right answers several times over, each time disturbed as rounding might disturb them.
Disturbed = Callable[[Sequence[Row]], Iterable[list[Derivatives]]]


@dataclass(frozen=True)
class Footprint:
    """How many numbers a call holds in memory."""

    inner: int  # for each row, in the largest intermediate result
    ends: int  # for each row, in its input and output
    constants: int  # for all rows together, in windows, banks and weights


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
        """The chains of stages that its audio goes through."""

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
        """Return the same transform with `change` applied to each of its stages."""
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
        """The largest FFT size in its chains, or 0 if it has no spectrum."""
        return max(chain.n_fft for chain in self.chains)

    @property
    def rounds_like(self) -> int:
        """The size of the FFT whose rounding its limits allow for. A transform without one still rounds a little."""
        return self.n_fft or 2

    @property
    def hop(self) -> int:
        return max((chain.hop for chain in self.chains), default=1)

    @property
    def sample_rate(self) -> int | None:
        """The sample rate that its stages assume, or None if no stage depends on it."""
        return next(filter(None, (stage.keys.get("sample_rate") for stage in self.every_stage)), None)

    def shortest(self, frames: int = 1) -> int:
        """Return the length of the shortest clip that gives this many frames."""
        return max((chain.shortest(frames) for chain in self.chains), default=1)

    def probe_length(self, at_least: int) -> int:
        """Return the length of a short clip for a probe.

        It has an even number of frames, so that an FFT that takes frames in pairs keeps the rows apart.
        """
        samples = max(2 * self.n_fft + 4 * self.hop, self.shortest(4), min(at_least, 400 * self.hop))
        lengths = range(samples, samples + 100 * self.hop, min(chain.hop for chain in self.chains))[:1000]
        return next((n for n in lengths if not any(chain.framing.frames(n) % 2 for chain in self.chains)), samples)

    def lengths_with(self, frames: int) -> list[int]:
        """Return the lengths of the clips that are cut into this many frames, or whose output has this many."""
        chain = min(self.chains, key=lambda chain: chain.hop)
        counted = [chain.framing, chain] if self.output.is_framed else [chain.framing]
        return sorted({max(each.shortest(frames), self.shortest()) for each in counted})

    def last_samples(self, samples: int) -> Array | None:
        """Return the index of the last sample that each output frame needs, or None if that is not known.

        A frame also needs what the frames before it need. One that reads past the clip's end needs the clip's last
        sample, and one that is all constant padding on the left has -1.
        """
        return None

    @property
    def why_no_stream(self) -> str | None:
        """Say why no stream can give right frames before the clip ends, or return None if one may."""
        return next(filter(None, (stage.why_no_stream for stage in self.every_stage)), None)

    def kink(self, order: int) -> str | None:
        """Why it has no derivative of this order at silence, if it has none."""
        return next(filter(None, (stage.kink(order) for stage in self.every_stage)), None)

    def value_summands(self, shape: Shape) -> int:
        """How many terms are added into one element of the output, for a batch of this shape."""
        return 1

    def port(self, quantity: str) -> Port:
        """Return the port whose axes this quantity has: the input's or the output's."""
        return self.input if quantity in ("gradient", "curvature", BY_TARGET) else self.output

    def input_shape(self, audio_shape: Shape) -> Shape:
        return audio_shape

    def as_input(self, audio: Array) -> Array:
        """Return the input that stands for this audio. For an inverse, that is the audio's spectrum."""
        return audio

    def sample(self, signals: Signals, draw: int) -> Array:
        """Return an input of the timed shape. Draw 0 is the one that is timed."""
        return signals.audio(draw)

    def label(self, signals: Signals, draw: int) -> str:
        """Return what a report calls the input of this draw."""
        return "the recording" if signals.clips and not draw else "white noise"

    def target(self, signals: Signals, shape: Shape) -> Array:
        return signals.noise("target", shape)

    def upstream_gradient(self, signals: Signals, input_shape: Shape, draw: int = 0) -> Array:
        shape = self.output_shape(input_shape)
        real = signals.noise(f"cotangent {draw}", shape)
        return real + 1j * signals.noise(f"imaginary {draw}", shape) if self.output.is_complex else real
