"""Streams of a power spectrogram with one fault each, and code that only looks like a stream."""

import functools

import numpy as np
import torch
from torch.nn import functional

N_FFT, HOP = 128, 32
PARAMS = {"n_fft": N_FFT, "hop_length": HOP, "pad_mode": "constant"}


def power(audio, window=None):
    window = torch.hann_window(N_FFT, dtype=audio.dtype) if window is None else window.to(audio.dtype)
    if audio.shape[-1] < N_FFT:
        return audio.new_zeros(len(audio), N_FFT // 2 + 1, 0)
    return torch.fft.rfft(audio.unfold(-1, N_FFT, HOP) * window).abs().square().mT


class NoFlush:
    window = None

    def __init__(self, **_):
        self.kept = None

    def __call__(self, chunk):
        if self.kept is None:
            self.kept = chunk.new_zeros(len(chunk), N_FFT // 2)
        audio = torch.cat([self.kept, chunk], -1)
        frames = power(audio, self.window)
        self.kept = audio[:, frames.shape[-1] * HOP :]
        return frames


class Right(NoFlush):
    def flush(self):
        return power(functional.pad(self.kept, (0, N_FFT // 2)), self.window)


class Symmetric(Right):
    window = torch.hann_window(N_FFT, periodic=False)


class ShortFlush(Right):
    def flush(self):
        return super().flush()[..., :-1]


class PadsTheEndWithOnes(Right):
    def flush(self):
        return power(functional.pad(self.kept, (0, N_FFT // 2), value=1.0))


class FramesFirst(Right):
    def __call__(self, chunk):
        return super().__call__(chunk).mT

    def flush(self):
        return super().flush().mT


class ForgetsItsOverlap(Right):
    """It starts each later chunk with zeros in place of the samples that it kept."""

    def __call__(self, chunk):
        if self.kept is not None:
            self.kept = torch.zeros_like(self.kept)
        return super().__call__(chunk)


class DropsShortChunks(Right):
    def __call__(self, chunk):
        return super().__call__(chunk[:, :0] if self.kept is not None and chunk.shape[-1] < HOP else chunk)


class RaisesOnEmptyChunks(Right):
    def __call__(self, chunk):
        self.latest = chunk[0, -1].item()
        return super().__call__(chunk)


class SharesItsSamples(Right):
    """All instances keep their samples in one place."""

    shared = [None]

    @property
    def kept(self):
        return self.shared[0]

    @kept.setter
    def kept(self, samples):
        self.shared[0] = samples


class ResetsNothing(Right):
    def reset(self):
        pass


class ClearsItsChunk(Right):
    def __call__(self, chunk):
        frames = super().__call__(chunk)
        chunk.zero_()
        return frames


class ReusesItsOutput(Right):
    output = None

    def __call__(self, chunk):
        frames = super().__call__(chunk)
        if self.output is None or self.output.shape != frames.shape:
            self.output = torch.empty_like(frames)
        return self.output.copy_(frames)


class ReturnsNone(Right):
    """It holds all frames until `flush`."""

    held = ()

    def __call__(self, chunk):
        self.held = (*self.held, super().__call__(chunk))

    def flush(self):
        return torch.cat([*self.held, super().flush()], -1)


class InNumpy:
    """It takes one flat clip, and returns frames before bands."""

    library = np
    periodic = True
    copies = True

    def __init__(self, **_):
        self.parts = [np.zeros(N_FFT // 2, np.float32)]
        self.window = np.hanning(N_FFT + self.periodic)[:N_FFT].astype(np.float32)

    def __call__(self, chunk):
        audio = np.concatenate([*self.parts, chunk])
        starts = np.arange(0, len(audio) - N_FFT + 1, HOP)
        if len(starts) or self.copies:
            self.parts = [audio[len(starts) * HOP :]]
        else:
            self.parts.append(chunk)
        spectrum = np.fft.rfft(audio[starts[:, None] + np.arange(N_FFT)] * self.window)
        return self.library.asarray(np.abs(spectrum) ** 2, np.float32)

    def flush(self):
        return self(np.zeros(N_FFT // 2, np.float32))


class SymmetricInNumpy(InNumpy):
    periodic = False


class KeepsTheCallersBuffer(InNumpy):
    copies = False


def symmetric_in_jax(**_):
    import jax.numpy as jnp

    stream = SymmetricInNumpy()
    stream.library = jnp
    return stream


class RunningPeak(Right):
    """In decibels, and clamped 20 dB below the loudest value so far."""

    peak = None

    def __call__(self, chunk):
        return self.clamped(super().__call__(chunk))

    def flush(self):
        return self.clamped(super().flush())

    def clamped(self, frames):
        if not frames.numel():
            return frames
        decibels = 10 * frames.clamp(min=1e-10).log10()
        peak = decibels.amax((1, 2), keepdim=True)
        self.peak = peak if self.peak is None else torch.maximum(self.peak, peak)
        return torch.maximum(decibels, self.peak - 20)


@functools.cache
def one_for_all(**_):
    return Right()


# None of these is a stream.


def whole(x):
    return power(functional.pad(x, (N_FFT // 2, N_FFT // 2)))


def offline(**_):
    return whole


def without_overlap(**_):
    """In chunks of whole frames this needs no state. Its window is wrong."""
    return lambda x: power(x, Symmetric.window)[..., :: N_FFT // HOP]


class SeededDither:
    def __init__(self, **_):
        self.generator = torch.Generator().manual_seed(0)

    def __call__(self, x):
        return whole(x + 1e-2 * torch.randn(x.shape, generator=self.generator))

    def flush(self):
        return None

    def reset(self):
        self.generator.manual_seed(0)


class StaleCache(SeededDither):
    def __init__(self, **_):
        self.cache = {}

    def __call__(self, x):
        return self.cache.setdefault(x.shape, whole(x).detach()) + 0 * x.sum()


class ReturnsAllSoFar(SeededDither):
    results = ()

    def __call__(self, x):
        self.results = (*self.results, whole(x).detach())
        return torch.cat(self.results, -1)


class LacksAFrame(SeededDither):
    def __call__(self, x):
        return whole(x)[..., :-1]
