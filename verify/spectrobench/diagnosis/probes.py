"""Audio on which the conventions of a front end can be told apart."""

from collections.abc import Callable

import numpy as np

from spectrobench.stages import Array

Box = Callable[[Array], Array]  # the code under test: from one clip to (frames, bands)

LOUD = 300.0  # about the RMS of 16-bit integers, at which no floor or epsilon matters
COLOURS = 10
OFFSET = 0.15  # of the texture, so that a removed mean shows
GAINS = (1.0, 1e-2, 1e-4, 1e-5, 1e-6, 1e-8, 1e-10, 1e-12, 0.0)
FADE = 4.5, -6.5  # powers of ten: from the peak of 16-bit integers


def noise(samples: int, seed: int = 0) -> Array:
    return np.random.default_rng(seed).standard_normal(samples)


def texture(samples: int) -> Array:
    """Loud noise whose level and colour wander, slowly and quickly.

    Under a logarithm, the level shows where the frames lie whatever the bank is, and the colour shows the bank
    wherever the frames lie. So each right guess lowers the misfit, even while others are wrong.
    """
    rng, time = np.random.default_rng(1), np.linspace(0, 1, samples)
    spectrum = np.fft.rfft(rng.standard_normal(samples))
    pitch = np.sqrt(np.linspace(0, 1, len(spectrum)))

    def wandering(axis: Array, knots: tuple[int, ...], decibels: float) -> Array:
        parts = [np.interp(axis, np.linspace(0, 1, count), rng.uniform(-decibels, decibels, count)) for count in knots]
        return 10 ** (np.sum(parts, axis=0) / 20)

    shares = (np.maximum(0, 1 - np.abs((COLOURS - 1) * time - index)) for index in range(COLOURS))
    coloured = sum(share * np.fft.irfft(spectrum * wandering(pitch, (4, 9, 19, 40), 8), samples) for share in shares)
    x = (coloured / np.std(coloured) + OFFSET) * wandering(time, (11, 37), 6)
    return LOUD * x / x.std()


def levels(samples: int, fade_samples: int) -> list[Array]:
    """Noise from full scale down to silence, which shows fixed floors, and a fade for one that hangs from the peak."""
    fade = noise(fade_samples) * np.logspace(*FADE, fade_samples)
    return [fade, *(gain * noise(samples) for gain in GAINS)]
