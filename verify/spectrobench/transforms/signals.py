"""Seeded inputs, made in NumPy so that every device and torch version gets the same numbers."""

import zlib
from dataclasses import dataclass, field

import numpy as np

from spectrobench.stages import Array


@dataclass(frozen=True)
class Signals:
    """The source of a case's random numbers and audio. Each `purpose` names a stream of its own."""

    seed: int
    dtype: str
    shape: tuple[int, int]  # of the timed audio
    clips: tuple[bytes, ...] = field(default=(), repr=False)  # of a recording, in mono float32
    lengths: tuple[int, ...] | None = None  # of the rows of a ragged batch

    def generator(self, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])

    def noise(self, purpose: str, shape: tuple[int, ...]) -> Array:
        return self.generator(purpose).standard_normal(shape, dtype=np.dtype(self.dtype).type)

    def complex_noise(self, purpose: str, shape: tuple[int, ...]) -> Array:
        return self.noise(purpose, shape) + 1j * self.noise(f"imaginary {purpose}", shape)

    def audio(self, draw: int) -> Array:
        """Return a batch of the timed shape. Draw 0 is the audio that is timed, and any other is fresh noise."""
        x = self._recorded() if self.clips and draw == 0 else self.noise(f"audio {draw}", self.shape)
        return np.where(is_padding(self.lengths, self.shape[1]), 0, x) if self.lengths else x

    def _recorded(self) -> Array:
        """Deal the rows out to the clips. Each clip fills its rows with consecutive excerpts, looping if need be."""
        x = np.empty(self.shape, self.dtype)
        for index, clip in enumerate(self.clips[: len(x)]):
            rows = x[index :: len(self.clips)]
            rows[:] = np.resize(np.frombuffer(clip, np.float32), rows.shape)
        return x


def is_padding(lengths: tuple[int, ...], samples: int) -> Array:
    return np.arange(samples) >= np.array(lengths)[:, None]
