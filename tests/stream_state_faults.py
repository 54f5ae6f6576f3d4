"""Streams with a fault of state. Each is right on a clip that a new stream gets in chunks of the timed size."""

import collections
import ctypes

import numpy as np
import torch

from stream_ports import ListOfFrames, Module
from streams import Concatenating


class KeepsItsFirstChunk(Concatenating):
    def __call__(self, chunk):
        is_first = self.pending is None
        frames = super().__call__(chunk)
        if is_first and self.pending.shape[-1] <= chunk.shape[-1]:
            self.pending = chunk[:, -self.pending.shape[-1] :]
        return frames


class QueuesShortChunks(ListOfFrames):
    """Copies a chunk only once it has enough for a frame, which every chunk of the timed size is."""

    def __init__(self, n_fft, hop_length, center):
        super().__init__(n_fft, hop_length, center)
        self.queue = []

    def __call__(self, chunk):
        self.queue.append(chunk)
        if len(self.rest) + sum(map(len, self.queue)) < len(self.window):
            return []
        audio, self.queue = np.concatenate(self.queue), []
        return super().__call__(audio)


class ScalesItsChunk(Concatenating):
    def __call__(self, chunk):
        return super().__call__(chunk.mul_(2) / 2)


class ReusesItsOutput(Concatenating):
    buffers = 1

    def reset(self):
        super().reset()
        self.pool = collections.deque(torch.empty(0) for _ in range(self.buffers))

    def power(self, audio):
        frames = super().power(audio)
        self.pool.rotate()
        return self.pool[0].resize_(frames.shape).copy_(frames)


class HasAPoolOfOutputs(ReusesItsOutput):
    buffers = 16


class ReusesItsList(ListOfFrames):
    def __call__(self, chunk):
        frames = vars(self).setdefault("frames", [])
        frames[:] = super().__call__(chunk)
        return frames


class SharesItsSamples(Concatenating):
    shared = {}
    pending = property(lambda self: self.shared["pending"], lambda self, value: self.shared.update(pending=value))


class SharesItsSamplesInNumpy(ListOfFrames):
    shared = {}
    rest = property(lambda self: self.shared["rest"], lambda self, value: self.shared.update(rest=value))


class ResetKeepsSamples(Concatenating):
    def reset(self):
        kept = getattr(self, "pending", None)
        super().reset()
        self.pending = self.tail = kept


class ResetStaysFlushed(Concatenating):
    is_flushed = False

    def flush(self):
        frames = None if self.is_flushed else super().flush()
        self.is_flushed = True
        return frames


class ResetKeepsItsPeak(Concatenating):
    """Clears what lies far below the loudest value so far, which only louder audio before the reset makes matter."""

    peak = 0.0

    def power(self, audio):
        frames = super().power(audio)
        earlier, self.latest = self.peak, max(getattr(self, "latest", 0.0), float(frames.max()))
        return frames * (frames > 1e-9 * earlier)

    def reset(self):
        super().reset()
        self.peak = getattr(self, "latest", 0.0)


class SlipsLate(Concatenating):
    """Repeats one sample once it has had 2^19, as a buffer that wraps wrongly does."""

    received = 0

    def __call__(self, chunk):
        if self.received < 2**19 <= self.received + chunk.shape[-1]:
            self.pending = torch.cat([self.pending[:, :1], self.pending[:, :-1]], -1)
        self.received += chunk.shape[-1]
        return super().__call__(chunk)


class KeepsAHistory(Concatenating):
    """The base of streams that keep something of each call. This one keeps 30 seconds, which is no fault."""

    def reset(self):
        super().reset()
        self.history = collections.deque()

    def __call__(self, chunk):
        self.keep(chunk)
        return super().__call__(chunk)

    def keep(self, chunk):
        self.history.append(chunk.clone())
        while len(self.history) * chunk.shape[-1] > 480_000:
            self.history.popleft()


class ClearsItsHistory(KeepsAHistory):
    """Its memory rises and falls, which is no fault either."""

    def keep(self, chunk):
        self.history.append(chunk.clone())
        if len(self.history) * chunk.shape[-1] > 900_000:
            self.history.clear()


class KeepsTensors(KeepsAHistory):
    def keep(self, chunk):
        self.history.append(chunk.clone())


class KeepsFloats(KeepsAHistory):
    def keep(self, chunk):
        self.history.extend(chunk[0, ::50].tolist())


class KeepsNativeMemory(KeepsAHistory):
    """Its memory is known neither to Python nor to torch."""

    libc = ctypes.CDLL(None)
    libc.malloc.restype = ctypes.c_void_p

    def keep(self, chunk):
        self.libc.malloc(chunk.shape[-1])


class CountsInFloat32(Module):
    """Finds the samples that are left over from a count of all that it has had."""

    received = used = 0

    def forward(self, chunk):
        audio = chunk.clone() if self.rest is None else torch.cat([self.rest, chunk], -1)
        self.received = int(np.float32(self.received + chunk.shape[-1]))
        count = max(0, 1 + (audio.shape[-1] - self.n_fft) // self.hop)
        self.used += count * self.hop
        self.rest = audio[:, audio.shape[-1] - (self.received - self.used) :]
        window = torch.hann_window(self.n_fft)
        return torch.fft.rfft(audio.unfold(-1, self.n_fft, self.hop) * window).abs().mT ** 2 if count else None
