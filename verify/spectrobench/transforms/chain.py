"""A transform that is a row of stages, from a waveform or from the spectrum that its first stage inverts."""

import itertools
import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spectrobench.stages import WAVEFORM, Array, Frame, Pad, Port, Reach, Rounding, Stage, Valid
from spectrobench.transforms.oracle import ChainOracle
from spectrobench.transforms.signals import Signals
from spectrobench.transforms.transform import Footprint, Shape, Transform


def first_port(first: Stage) -> Port:
    return first.analysis[-1].output if first.analysis else WAVEFORM


@dataclass(frozen=True)
class Chain(Transform):
    stages: tuple[Stage, ...]

    @classmethod
    def of(cls, stages: Iterable[Stage]) -> "Chain":
        """Gives each stage the port that the one before it makes."""
        linked: list[Stage] = []
        for stage in stages:
            port = linked[-1].output if linked else first_port(stage)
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
        """The stages from audio up to its first frames, of which a later one may drop or add some."""
        return Chain(tuple(itertools.takewhile(lambda stage: not stage.given.is_framed, self._from_audio)))

    @cached_property
    def n_fft(self) -> int:
        return max(stage.output.n_fft for stage in self.stages)

    @property
    def hop(self) -> int:
        return next((stage.hop for stage in self._from_audio if isinstance(stage, Frame)), 1)

    def frames(self, samples: int) -> int:
        return self._lengths(samples)[-1]

    def shortest(self, frames: int = 1) -> int:
        wanted, least = frames, 1
        for stage in reversed(self._from_audio):
            least = max(least, wanted if stage.restores_length else stage.shortest_clip)
            wanted = stage.shortest(wanted)
        return max(wanted, least)

    def too_short_for(self, samples: int) -> str | None:
        given = zip(self._from_audio, _lengths(self._from_audio, samples))
        return next((s.purpose for s, length in given if length < s.shortest(1) or samples < s.shortest_clip), None)

    @property
    def fixed_lengths(self) -> list[int]:
        """Of the clips that a stage neither pads nor cuts, if it does one or the other to all others."""
        fixing = ((index, stage) for index, stage in enumerate(self.stages) if isinstance(stage, Pad))
        return [Chain(self.stages[:index]).shortest(pad.to) for index, pad in fixing if pad.to]

    def unequal_lengths(self, signals: Signals) -> tuple[int, ...]:
        """For a ragged batch: from a quarter of its width, and of several rows one fills it."""
        (rows, samples), rng = signals.shape, signals.generator("lengths")
        least = min(samples, max(self.shortest(), samples // 4))
        lengths = least + rng.choice(max(1, samples - least), rows, replace=rows > samples - least)
        if rows > 1:
            lengths[rng.integers(rows)] = samples
        return tuple(lengths.tolist())

    def valid_frames(self, length: int, samples: int) -> int:
        """How much of the output belongs to a clip of this length, in a batch of that width."""
        masks = [s.mask for s in self.stages if isinstance(s, Valid) and s.given.is_framed == self.output.is_framed]
        return min(masks[-1].count(length), self.frames(samples)) if masks else self.frames(length)

    def readers(self, samples: int, frames: slice) -> Array:
        """How often these frames read each of the input's positions in time, padding included."""
        *lengths, count = self._lengths(samples)
        counts = np.zeros(count)
        counts[frames] = 1
        for stage, length in zip(reversed(self.stages), reversed(lengths)):
            counts = stage.for_clip(lengths[0]).readers(counts, length)
        return counts

    def summands(self, samples: int) -> Array:
        own = np.ones(1) if self._analysis else self.framing.readers(samples, slice(None))
        return own * self.value_summands((1, samples))

    def value_summands(self, shape: Shape) -> int:
        return math.prod(stage.overlap for stage in self.stages)

    def input_shape(self, audio_shape: Shape) -> Shape:
        return *audio_shape[:-1], *self.input.shape(self._lengths(audio_shape[-1])[0])

    def output_shape(self, input_shape: Shape) -> Shape:
        leading = input_shape[: -len(self.input.axes)]
        return *leading, *self.output.shape(_lengths(self.stages, input_shape[-1])[-1])

    def footprint(self, samples: int) -> Footprint:
        lengths = self._lengths(samples)
        inner = max(length * max(s.given.width, _fft_size(s)) for s, length in zip(self.stages, lengths))
        width = self.n_fft if self.output.kind == "spectrum" else self.output.width  # its bins are complex on the way
        return Footprint(inner, max(lengths) + lengths[-1] * width, sum(stage.constants for stage in self.stages))

    def as_input(self, audio: Array) -> Array:
        if not self._analysis:
            return audio
        spectra = [ChainOracle(self._analysis).evaluate(row)["value"] for row in audio]
        return np.array(spectra, np.result_type(audio, np.complex64))

    def sample(self, signals: Signals, draw: int) -> Array:
        """Noise in every bin is a spectrum that no signal has."""
        if self._analysis and (draw or not signals.clips):
            return signals.complex_noise(f"spectra {draw}", self.input_shape(signals.shape))
        return self.as_input(signals.audio(draw))

    def oracle(self, signals: Signals | None = None, rounding: Rounding | None = None) -> ChainOracle:
        # On copies: stages cache arrays, and these must not be pickled for another NumPy.
        return ChainOracle([replace(stage, rounding=rounding) for stage in self.stages])

    @property
    def _analysis(self) -> tuple[Stage, ...]:
        """What makes its input of audio."""
        return self.stages[0].analysis if self.stages else ()

    @property
    def _from_audio(self) -> tuple[Stage, ...]:
        return self._analysis + self.stages

    def _lengths(self, samples: int) -> list[int]:
        return _lengths(self.stages, _lengths(self._analysis, samples)[-1])


def _lengths(stages: Iterable[Stage], given: int) -> list[int]:
    """Of each stage's input, and of the output."""
    lengths = [given]
    for stage in stages:
        lengths.append(stage.for_clip(given).output_length(lengths[-1]))
    return lengths


def _fft_size(stage: Stage) -> int:
    return stage.output.n_fft if stage.given.is_framed else 0
