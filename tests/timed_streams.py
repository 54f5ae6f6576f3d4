"""Correct streams of a power spectrogram whose delay or time is known."""

import time

import numpy as np
import torch

from streams import Concatenating

SLOW_SECONDS = 0.002


class HoldsBack(Concatenating):
    """Keeps its latest `frames` complete frames until more have come, or the clip ends."""

    def __init__(self, n_fft, hop_length=None, center=True, frames=0):
        self.frames = frames
        super().__init__(n_fft, hop_length, center)

    def reset(self):
        super().reset()
        self.held = self.frames

    def flush(self):
        self.held = 0
        return super().flush()

    def complete_frames(self):
        return max(0, super().complete_frames() - self.held)


class SometimesSlow(Concatenating):
    """Sleeps in every twentieth call."""

    def reset(self):
        super().reset()
        self.calls = 0

    def __call__(self, chunk):
        self.calls += 1
        if self.calls % 20 == 0:
            time.sleep(SLOW_SECONDS)
        return super().__call__(chunk)


class Recording(Concatenating):
    """Notes the bytes of every chunk that any such stream gets, and refuses a chunk after `flush`."""

    chunks = []

    def reset(self):
        super().reset()
        self.has_ended = False

    def __call__(self, chunk):
        assert not self.has_ended
        self.chunks.append(chunk.numpy().tobytes())
        return super().__call__(chunk)

    def flush(self):
        self.has_ended = True
        return super().flush()


class RecordingWithoutReset:
    def __init__(self, n_fft, hop_length=None, center=True):
        self.stream = Recording(n_fft, hop_length, center)
        self.flush = self.stream.flush

    def __call__(self, chunk):
        return self.stream(chunk)


class BusyOnTheDevice(Concatenating):
    """Each call keeps a CUDA device busy for about SLOW_SECONDS, and returns at once."""

    def __call__(self, chunk):
        torch.cuda._sleep(int(SLOW_SECONDS * 2e9))
        return super().__call__(chunk)


class InJax:
    """It has no padding. Its step is compiled once for each pair of sizes."""

    def __init__(self, n_fft, hop_length=None, center=False):
        import jax
        from jax import numpy as jnp

        hop = hop_length or n_fft // 2
        window = np.hanning(n_fft + 1)[:-1].astype(np.float32)

        def step(pending, chunk):
            audio = chunk if pending is None else jnp.concatenate([pending, chunk], -1)
            starts = np.arange(0, audio.shape[-1] - n_fft + 1, hop)
            frames = audio[:, starts[:, None] + np.arange(n_fft)]
            return audio[:, len(starts) * hop :], jnp.abs(jnp.fft.rfft(frames * window)).mT ** 2

        self.step = jax.jit(step)
        self.reset()

    def reset(self):
        self.pending = None

    def __call__(self, chunk):
        self.pending, frames = self.step(self.pending, chunk)
        return frames


def reference(n_fft):
    def power(audio):
        window = torch.hann_window(n_fft, dtype=audio.dtype)
        return torch.stft(audio, n_fft, n_fft // 2, window=window, return_complex=True).abs() ** 2

    return power
