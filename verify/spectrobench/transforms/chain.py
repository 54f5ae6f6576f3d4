"""A transform that is a sequence of stages. It takes a waveform, or a spectrum if its first stage inverts one."""

import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spectrobench.stages import WAVEFORM, Array, Frame, Pad, Port, Reach, Rounding, Stack, Stage, Valid, lengths_through
from spectrobench.transforms.oracle import ChainOracle
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Footprint, Shape, Transform


def input_port(before: Sequence[Stage], stage: Stage) -> Port:
    """Return what the stage is given if it follows these stages, of which there may be none."""
    if before:
        return before[-1].output
    return stage.analysis[-1].output if stage.analysis else WAVEFORM


@dataclass(frozen=True)
class Chain(Transform):
    stages: tuple[Stage, ...]

    @classmethod
    def of(cls, stages: Iterable[Stage]) -> "Chain":
        """Link the stages, by giving each the port that the one before it makes."""
        linked: list[Stage] = []
        for stage in stages:
            port = input_port(linked, stage)
            if refusal := stage.refusal(port):
                raise ValueError(refusal)
            linked.append(replace(stage, given=port))
        return cls(tuple(linked))

    def with_stages(self, change: Callable[[Stage], Stage]) -> "Chain":
        return Chain.of(map(change, self.stages))

    @cached_property
    def input(self) -> Port:
        return self.stages[0].given if self._analysis else super().input

    @cached_property
    def output(self) -> Port:
        return self.stages[-1].output

    @property
    def reach(self) -> Reach:
        return max(stage.reach for stage in self.stages)

    @property
    def chains(self) -> tuple["Chain"]:
        return (self,)

    @property
    def framing(self) -> "Chain":
        """The stages up to the one that cuts the audio into frames. Later stages may drop or add frames."""
        return Chain(tuple(itertools.takewhile(lambda stage: not stage.given.is_framed, self._from_audio)))

    @cached_property
    def n_fft(self) -> int:
        return max(stage.output.n_fft for stage in self.stages)

    @property
    def hop(self) -> int:
        return next((stage.hop for stage in self._from_audio if isinstance(stage, Frame)), 1)

    def frames(self, samples: int) -> int:
        """Return the length in time of the output for a clip of this many samples."""
        return self._lengths(samples)[-1]

    def shortest(self, frames: int = 1) -> int:
        wanted = frames  # the length that the output of the current stage must have
        shortest_clip = 1
        for stage in reversed(self._from_audio):
            shortest_clip = max(shortest_clip, wanted if stage.restores_length else stage.shortest_clip)
            wanted = stage.shortest(wanted)
        return max(wanted, shortest_clip)

    def too_short_for(self, samples: int) -> str | None:
        """Name what a clip of this many samples is too short for, or return None if it is long enough."""
        for stage, length in zip(self._from_audio, lengths_through(self._from_audio, samples)):
            if length < stage.shortest(1) or samples < stage.shortest_clip:
                return stage.purpose
        return None

    @property
    def fixed_lengths(self) -> list[int]:
        """For each stage that pads or cuts to a fixed length, the length of a clip that needs neither."""
        return [
            Chain(self.stages[:index]).shortest(stage.to)
            for index, stage in enumerate(self.stages)
            if isinstance(stage, Pad) and stage.to
        ]

    def unequal_lengths(self, signals: Signals) -> tuple[int, ...]:
        """Draw the lengths of a ragged batch, from a quarter of its width up. Of several rows, one is full.

        At least one lies in the lower half of that range, so that it has many frames of padding.
        """
        rows, samples = signals.shape
        generator = signals.generator("lengths")
        least = min(samples, max(self.shortest(), samples // 4))
        lengths = least + generator.choice(max(1, samples - least), rows, replace=rows > samples - least)
        if rows > 1:
            lengths[generator.integers(rows)] = samples
        if min(lengths) > (least + samples) // 2:
            shortest = lengths.argmin()
            lengths[shortest] = least + (lengths[shortest] - least) // 2
        return tuple(lengths.tolist())

    def valid_frames(self, length: int, samples: int) -> int:
        """Return how much of the output belongs to a clip of this length, in a batch that is `samples` wide."""
        for index, stage in reversed(list(enumerate(self.stages))):
            if isinstance(stage, Valid) and stage.given.is_framed == self.output.is_framed:
                stacks = [later for later in self.stages[index:] if isinstance(later, Stack)]
                return min(lengths_through(stacks, stage.mask.count(length))[-1], self.frames(samples))
        return self.frames(length)

    def readers(self, samples: int, frames: slice) -> Array:
        """Count how often these frames read each of the input's positions in time, through the padding too."""
        *lengths, count = self._lengths(samples)
        counts = np.zeros(count)
        counts[frames] = 1
        for stage, length in zip(reversed(self.stages), reversed(lengths)):
            counts = stage.for_clip(lengths[0]).readers(counts, length)
        return counts

    def last_samples(self, samples: int) -> Array:
        needed = np.arange(samples)
        for stage in self._from_audio:
            needed = stage.for_clip(samples).last_samples(needed, samples - 1)
        return needed

    def summands(self, samples: int) -> Array:
        own = np.ones(1) if self._analysis else self.framing.readers(samples, slice(None))
        return own * self.value_summands((1, samples))

    def value_summands(self, shape: Shape) -> int:
        return math.prod(stage.overlap for stage in self.stages)

    def input_shape(self, audio_shape: Shape) -> Shape:
        return *audio_shape[:-1], *self.input.shape(self._lengths(audio_shape[-1])[0])

    def output_shape(self, input_shape: Shape) -> Shape:
        leading = input_shape[: -len(self.input.axes)]
        return *leading, *self.output.shape(lengths_through(self.stages, input_shape[-1])[-1])

    def footprint(self, samples: int) -> Footprint:
        lengths = self._lengths(samples)
        inner = max(length * _working_width(stage) for stage, length in zip(self.stages, lengths))
        width = self.n_fft if self.output.kind == "spectrum" else self.output.width  # its bins are complex on the way
        ends = max(lengths) + lengths[-1] * width
        return Footprint(inner, ends, constants=sum(stage.constants for stage in self.stages))

    def as_input(self, audio: Array) -> Array:
        if not self._analysis:
            return audio
        spectra = [ChainOracle(self._analysis).evaluate(row)["value"] for row in audio]
        return np.array(spectra, np.result_type(audio, np.complex64))

    def sample(self, signals: Signals, draw: int) -> Array:
        """An inverse gets noise in every bin, which is a spectrum that no signal has, unless a recording is timed."""
        if self._analysis and (draw or not signals.clips):
            return signals.complex_noise(f"spectra {draw}", self.input_shape(signals.shape))
        return self.as_input(signals.audio(draw))

    def oracle(self, signals: Signals | None = None, rounding: Rounding | None = None) -> ChainOracle:
        # The oracle gets copies, because stages cache arrays, which must not be pickled for another version of NumPy.
        return ChainOracle([replace(stage, rounding=rounding) for stage in self.stages])

    @property
    def _analysis(self) -> tuple[Stage, ...]:
        """The stages that turn audio into the chain's input. There are none if it takes a waveform."""
        return self.stages[0].analysis if self.stages else ()

    @property
    def _from_audio(self) -> tuple[Stage, ...]:
        return self._analysis + self.stages

    def _lengths(self, samples: int) -> list[int]:
        return lengths_through(self.stages, lengths_through(self._analysis, samples)[-1])


def _working_width(stage: Stage) -> int:
    """Return how many values the stage holds for one position in time."""
    return max(stage.given.width, stage.output.n_fft) if stage.given.is_framed else stage.given.width
