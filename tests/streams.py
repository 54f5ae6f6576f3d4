"""Correct streams of a power spectrogram, which differ in structure. Each takes n_fft, hop_length and center."""

import numpy as np
import torch
from torch.nn import functional

from helpers import make_suite

# By name, what a suite declares of each besides `stream: true`.
STREAMS = {
    "Concatenating": {},
    "Ring": {"arrays": "numpy", "one_clip": "flat", "layout": "frames_bands"},
    "InBlocks": {},
    "UntilFlush": {"unsupported": "other_shapes"},  # it grows, so it takes no long stream
}

OF_BOUNDED_MEMORY = ["Concatenating", "Ring", "InBlocks"]
SETTINGS = [
    {"params": {"n_fft": 64}},
    {"params": {"n_fft": 50, "hop_length": 20, "center": False}},
    {"params": {"n_fft": 31, "hop_length": 45}, "dtypes": ["float64"]},
]


def stream_suite(name, declares=None, **settings):
    """A suite for one of these streams, or for the "module:name" of another. Its timed chunk is 1,600 samples."""
    factory = name if ":" in name else f"streams:{name}"
    return make_suite(factory, declares={"stream": True, **STREAMS.get(name, {}), **(declares or {})}, **settings)


def stream_case(*arguments, **keywords):
    (case,) = stream_suite(*arguments, **keywords).cases
    return case


def seeded_suite(name, seed):
    """Each seed has a chunk size of its own, and takes the next of the settings."""
    return stream_suite(name, **SETTINGS[seed % len(SETTINGS)], input={"seed": seed, "batch": 1, "chunk": 160 + seed})


class Concatenating:
    """Appends each chunk to the samples that are left over, and delivers every frame as soon as it is complete."""

    def __init__(self, n_fft, hop_length=None, center=True, device="cpu", dtype=torch.float32):
        self.n_fft = n_fft
        self.hop = hop_length or n_fft // 2
        self.padding = n_fft // 2 if center else 0
        self.window = torch.hann_window(n_fft, device=device, dtype=dtype)
        self.reset()

    def reset(self):
        self.pending = None  # the samples from the start of the next frame on
        self.tail = None  # the latest samples, which the padding at the end reflects
        self.is_padded = False
        self.to_skip = 0  # the samples before the next frame that have yet to come, if frames leave gaps

    def __call__(self, chunk):
        if self.pending is None:
            self.pending = self.tail = chunk[:, :0].clone()
        self.pending = torch.cat([self.pending, chunk], -1)
        self.tail = torch.cat([self.tail, chunk], -1)[:, -self.padding - 1 :]
        if not self.is_padded:
            if self.pending.shape[-1] <= self.padding:
                return None
            self.pending = torch.cat([self.pending[:, 1 : self.padding + 1].flip(-1), self.pending], -1)
            self.is_padded = True
        return self.deliver(self.complete_frames())

    def flush(self):
        if not self.is_padded:
            return None
        self.pending = torch.cat([self.pending, self.tail[:, :-1].flip(-1)], -1)
        return self.deliver(self.complete_frames())

    def complete_frames(self):
        return max(0, 1 + (self.pending.shape[-1] - self.to_skip - self.n_fft) // self.hop)

    def deliver(self, count):
        if not count:
            return None
        used = self.to_skip + count * self.hop
        audio = self.pending[:, self.to_skip : used - self.hop + self.n_fft]
        self.to_skip = max(0, used - self.pending.shape[-1])
        self.pending = self.pending[:, used:]
        return self.power(audio)

    def power(self, audio):
        spectrum = torch.fft.rfft(audio.unfold(-1, self.n_fft, self.hop) * self.window).mT
        return spectrum.real**2 + spectrum.imag**2


class InBlocks(Concatenating):
    """Delivers frames only four at a time, from a convolution, and an empty tensor in between."""

    def __init__(self, n_fft, hop_length=None, center=True, device="cpu", dtype=torch.float32):
        super().__init__(n_fft, hop_length, center, device, dtype)
        basis = torch.fft.rfft(torch.hann_window(n_fft, dtype=torch.float64).diag()).T
        self.kernels = torch.cat([basis.real, basis.imag])[:, None].to(device, dtype)

    def reset(self):
        super().reset()
        self.block = 4

    def __call__(self, chunk):
        frames = super().__call__(chunk)
        return chunk.new_empty(len(chunk), self.n_fft // 2 + 1, 0) if frames is None else frames

    def flush(self):
        self.block = 1
        return super().flush()

    def complete_frames(self):
        return super().complete_frames() // self.block * self.block

    def power(self, audio):
        real, imaginary = functional.conv1d(audio[:, None], self.kernels, stride=self.hop).chunk(2, 1)
        return real**2 + imaginary**2


class UntilFlush:
    """Keeps the whole clip, and computes every frame in `flush`. It has no `reset`."""

    def __init__(self, n_fft, hop_length=None, center=True, device="cpu", dtype=torch.float32):
        window = torch.hann_window(n_fft, device=device, dtype=dtype)
        self.settings = {"n_fft": n_fft, "hop_length": hop_length or n_fft // 2, "center": center, "window": window}
        self.chunks = []

    def __call__(self, chunk):
        self.chunks.append(chunk.clone())

    def flush(self):
        return torch.stft(torch.cat(self.chunks, -1), **self.settings, return_complex=True).abs() ** 2


class Ring:
    """Keeps one clip's latest samples in a NumPy ring buffer, and reads each frame by its position in the clip."""

    def __init__(self, n_fft, hop_length=None, center=True):
        self.n_fft = n_fft
        self.hop = hop_length or n_fft // 2
        self.padding = n_fft // 2 if center else 0
        self.window = np.hanning(n_fft + 1)[:-1]
        self.ring = np.zeros(4 * n_fft)
        self.reset()

    def reset(self):
        self.received = 0
        self.start = -self.padding  # of the next frame

    def __call__(self, chunk):
        self.dtype = chunk.dtype
        frames = []
        for offset in range(0, len(chunk), 2 * self.n_fft):
            self.write(chunk[offset : offset + 2 * self.n_fft])
            if self.received > self.padding:
                frames += self.frames_up_to(self.received)
        return self.as_array(frames)

    def flush(self):
        return self.as_array(self.frames_up_to(self.received + self.padding))

    def as_array(self, frames):
        return np.array(frames, self.dtype)

    def write(self, samples):
        self.ring.put(np.arange(self.received, self.received + len(samples)), samples, mode="wrap")
        self.received += len(samples)

    def frames_up_to(self, end):
        starts = np.arange(self.start, end - self.n_fft + 1, self.hop)
        if not len(starts):
            return []
        self.start += len(starts) * self.hop
        last = self.received - 1
        reflected = last - np.abs(last - np.abs(starts[:, None] + np.arange(self.n_fft)))
        return list(np.abs(np.fft.rfft(self.ring.take(reflected, mode="wrap") * self.window)) ** 2)
