"""Correct streams of an uncentred power spectrogram, in the other forms in which people write them."""

import functools

import numpy as np
import torch


def hann(size):
    return np.hanning(size + 1)[:-1]


class Module(torch.nn.Module):
    """Has a layer, which draws its first weights when it is built, and keeps its samples in a buffer."""

    def __init__(self, n_fft, hop_length, center):
        super().__init__()
        self.n_fft, self.hop = n_fft, hop_length
        basis = torch.fft.rfft(torch.hann_window(n_fft, dtype=torch.float64).diag()).T
        self.dft = torch.nn.Conv1d(1, 2 * len(basis), n_fft, hop_length, bias=False)
        self.dft.weight.data.copy_(torch.cat([basis.real, basis.imag])[:, None])
        self.register_buffer("rest", None)

    def reset(self):
        self.rest = None

    def forward(self, chunk):
        audio = chunk.clone() if self.rest is None else torch.cat([self.rest, chunk], -1)
        count = max(0, 1 + (audio.shape[-1] - self.n_fft) // self.hop)
        self.rest = audio[:, count * self.hop :]
        if not count:
            return None
        real, imaginary = self.dft(audio[:, None]).chunk(2, 1)
        return real**2 + imaginary**2


def closure(n_fft, hop_length, center):
    """A plain function with neither `flush` nor `reset`. Its window has torch's default dtype."""
    window = torch.hann_window(n_fft)
    rest = []

    def call(chunk):
        audio = torch.cat([*rest, chunk], -1)
        count = max(0, 1 + (audio.shape[-1] - n_fft) // hop_length)
        rest[:] = [audio[:, count * hop_length :]]
        if not count:
            return ()
        return {"power": torch.fft.rfft(audio.unfold(-1, n_fft, hop_length) * window).abs().mT ** 2}

    return call


class ListOfFrames:
    """Takes one flat clip in NumPy, and returns a list with an array for each frame."""

    def __init__(self, n_fft, hop_length, center):
        self.window, self.hop = hann(n_fft), hop_length
        self.rest = np.zeros(0)

    def __call__(self, chunk):
        self.rest = np.concatenate([self.rest, chunk])
        frames = []
        while len(self.rest) >= len(self.window):
            frames.append(np.abs(np.fft.rfft(self.rest[: len(self.window)] * self.window)) ** 2)
            self.rest = self.rest[self.hop :]
        return frames


class OneChunkSize(Module):
    def forward(self, chunk):
        assert chunk.shape[-1] == 800
        return super().forward(chunk)


class Jax:
    """Jits its step when it is built, so that each new stream has a function of its own. It keeps its first chunk."""

    def __init__(self, n_fft, hop_length, center):
        import jax

        self.step = jax.jit(functools.partial(jax_step, n_fft, hop_length))
        self.reset()

    def reset(self):
        self.rest = None

    def __call__(self, chunk):
        frames, self.rest = self.step(self.rest, chunk)
        return frames


def jax_step(n_fft, hop, rest, chunk):
    import jax.numpy as jnp

    audio = chunk if rest is None else jnp.concatenate([rest, chunk], -1)
    count = max(0, 1 + (audio.shape[-1] - n_fft) // hop)
    frames = audio[:, np.arange(count)[:, None] * hop + np.arange(n_fft)]
    spectrum = jnp.fft.rfft(frames * jnp.asarray(hann(n_fft), audio.dtype)).mT
    return spectrum.real**2 + spectrum.imag**2, audio[:, count * hop :]
