"""Streams that are right on the timed clip in the timed chunks, and wrong if it is cut in some other way."""

import torch

from helpers import make_suite
from streams import STREAMS, Concatenating, Ring

EVENTS = {}  # by name, what the check should say that happened
SUITES = {}  # by name, a function that makes the suite


def stream_fault(event, params=(), declares=()):
    """Registers a faulty stream. Its timed clip is three chunks of 1,600 samples."""

    def register(stream):
        EVENTS[stream.__name__] = event
        SUITES[stream.__name__] = lambda: make_suite(
            f"{__name__}:{stream.__name__}",
            params={"n_fft": 128, **dict(params)},
            declares={"stream": True, **dict(declares)},
            input={"samples": 4800},
        )
        return stream

    return register


@stream_fault("shifted", params={"center": False})
class DropsChunksShorterThanAFrame(Concatenating):
    def __call__(self, chunk):
        return super().__call__(chunk) if chunk.shape[-1] >= self.n_fft else None


@stream_fault("shifted", params={"center": False})
class KeepsAFixedOverlap(Concatenating):
    """It assumes that every chunk is a whole number of hops."""

    def deliver(self, count):
        overlap = self.pending[:, self.hop - self.n_fft :]
        frames = super().deliver(count)
        if count:
            self.pending = overlap
        return frames


@stream_fault("shifted")
class DropsAnOddSample(Concatenating):
    """It copies samples in pairs."""

    def __call__(self, chunk):
        size = chunk.shape[-1]
        return super().__call__(chunk[:, : size - size % 2] if size > self.n_fft else chunk)


@stream_fault("repeated")
class RepeatsItsLastFramesOnAnEmptyChunk(Concatenating):
    def reset(self):
        super().reset()
        self.latest = None

    def __call__(self, chunk):
        if chunk.shape[-1]:
            self.latest = super().__call__(chunk)
        return self.latest


@stream_fault("repeated")
class StaysPutAfterASingleFrame(Concatenating):
    """After a call that completes exactly one frame, the next delivery begins with it again."""

    def reset(self):
        super().reset()
        self.again = []

    def deliver(self, count):
        frames = super().deliver(count)
        if frames is None:
            return None
        earlier, self.again = self.again, [frames.clone()] if count == 1 else []
        return torch.cat([*earlier, frames], -1)


@stream_fault("lost")
class DeliversAtMost256Frames(Concatenating):
    def deliver(self, count):
        frames = super().deliver(count)
        return frames[..., :256] if count else None


@stream_fault("carried")
class ReflectsTheFirstChunkAlone(Concatenating):
    """A first chunk that is shorter than the padding gets zeros before it."""

    def __call__(self, chunk):
        if self.pending is None and 0 < chunk.shape[-1] <= self.padding:
            self.pending, self.tail = chunk.new_zeros(len(chunk), self.padding), chunk[:, :0].clone()
            self.is_padded = True
        return super().__call__(chunk)


@stream_fault("carried")
class ReflectsTheLastChunkAlone(Concatenating):
    """A last chunk that is shorter than the padding is extended by zeros."""

    def __call__(self, chunk):
        frames = super().__call__(chunk)
        if 0 < chunk.shape[-1] <= self.padding:
            self.tail[:, : -chunk.shape[-1]] = 0
        return frames


@stream_fault("carried")
class KeepsIncompleteFramesInHalfPrecision(Concatenating):
    def __call__(self, chunk):
        frames = super().__call__(chunk)
        if frames is None:
            self.pending = self.pending.half().to(chunk.dtype)
        return frames


@stream_fault("lost", params={"center": False, "hop_length": 50})
class WaitsForOneSampleTooMany(Concatenating):
    """So a last frame that ends exactly with the clip never comes."""

    def complete_frames(self):
        return max(0, 1 + (self.pending.shape[-1] - self.n_fft - 1) // self.hop)


@stream_fault("extra")
class FlushesAPartialFrame(Concatenating):
    def flush(self):
        self.tail = torch.cat([self.tail.new_zeros(len(self.tail), self.hop - 1), self.tail], -1)
        return super().flush()


@stream_fault("lost")
class FlushesNothingBeforeAWholeFrame(Concatenating):
    def reset(self):
        super().reset()
        self.received = 0

    def __call__(self, chunk):
        self.received += chunk.shape[-1]
        return super().__call__(chunk)

    def flush(self):
        return super().flush() if self.received >= self.n_fft else None


@stream_fault("shifted", params={"center": False, "hop_length": 200})
class ForgetsTheGapBetweenFrames(Concatenating):
    """It skips the samples between two frames only as far as the next chunk reaches."""

    def __call__(self, chunk):
        frames = super().__call__(chunk)
        if frames is None:
            self.to_skip = min(self.to_skip, self.pending.shape[-1])
        return frames


@stream_fault("raised")
class IndexesAnEmptyChunk(Concatenating):
    def __call__(self, chunk):
        self.last_sample = chunk[:, -1].clone()
        return super().__call__(chunk)


@stream_fault("shifted")
class TakesAnEmptyChunkForTheStart(Concatenating):
    def __call__(self, chunk):
        if not chunk.shape[-1]:
            self.reset()
        return super().__call__(chunk)


@stream_fault("wrong", declares=STREAMS["Ring"])
class OverrunsItsRing(Ring):
    """It writes a whole chunk before it reads a frame."""

    def __init__(self, n_fft):
        super().__init__(n_fft)
        self.ring = self.ring.repeat(32)

    def __call__(self, chunk):
        self.dtype = chunk.dtype
        self.write(chunk)
        return self.as_array(self.frames_up_to(self.received) if self.received > self.padding else [])


@stream_fault("carried", declares=STREAMS["Ring"])
class MissesTheWrapOfASingleSample(Ring):
    """Its short cut for one sample clamps the position where it should wrap it."""

    def write(self, samples):
        if len(samples) == 1 and self.received % self.n_fft:
            self.ring[min(self.received, len(self.ring) - 1)] = samples[0]
            self.received += 1
        else:
            super().write(samples)
