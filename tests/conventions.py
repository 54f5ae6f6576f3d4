"""One power spectrogram, behind each way of calling it."""

import collections
import time

import numpy as np
import torch

from spectrobench.builtin import Spectrogram

Result = collections.namedtuple("Result", "count spectrum")


def plain(x, n_fft):
    return Spectrogram(n_fft)(x)


def frames_first(x, n_fft):
    return plain(x, n_fft).mT.contiguous()


def with_extra_axes(x, n_fft):
    return plain(x, n_fft)[None, ..., None, :, :]


def in_a_tuple(x, n_fft):
    return Result(len(x), plain(x, n_fft))


def in_a_mapping(x, n_fft):
    return {"spectrum": plain(x, n_fft), "made": time.time()}


def first_clip_alone(x, n_fft):
    return plain(x[0], n_fft)


def with_a_channel(x, n_fft):
    (channel,) = x.unbind(1)
    return plain(channel, n_fft)[:, None]


def with_the_channel_last(x, n_fft):
    (channel,) = x.unbind(2)
    return plain(channel, n_fft)


def in_numpy(*, y, options):
    assert isinstance(y, np.ndarray)
    assert options == {"sizes": [128, 160], "rate": 16000, "name": "a b", "gain": 1.0, "norm": None}
    spectra = plain(torch.from_numpy(y), options["sizes"][0]).numpy().astype(np.float64)
    return list(spectra)
