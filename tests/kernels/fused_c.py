"""The kernel of spectrogram.c as a torch function."""

import ctypes
from pathlib import Path

import torch

library = ctypes.CDLL(str(Path(__file__).with_name("spectrogram.so")))


class Sizes(ctypes.Structure):
    _fields_ = [(name, ctypes.c_long) for name in ("rows", "samples", "frames", "bins", "n_fft", "hop", "tile")]


def pointers(*tensors):
    return [ctypes.c_void_p(tensor.data_ptr()) for tensor in tensors]


class Power(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, cosines, sines, hop, tile):
        x = x.contiguous()
        (rows, samples), (bins, n_fft) = x.shape, cosines.shape
        frames = 1 + (samples - n_fft) // hop
        ctx.sizes = Sizes(rows, samples, frames, bins, n_fft, hop, tile)
        ctx.save_for_backward(x, cosines, sines)
        power = x.new_empty(rows, bins, frames)
        library.forward(ctx.sizes, *pointers(x, cosines, sines, power))
        return power

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, upstream):
        x, cosines, sines = ctx.saved_tensors
        upstream = upstream.contiguous()
        gradient = torch.zeros_like(x)
        library.backward(ctx.sizes, *pointers(x, cosines, sines, upstream, gradient))
        return gradient, None, None, None, None


def build(n_fft, hop_length, device, tile=8):
    angles = 2 * torch.pi / n_fft * torch.outer(torch.arange(n_fft // 2 + 1), torch.arange(n_fft)).double()
    window = torch.hann_window(n_fft, dtype=torch.float64)
    cosines = (angles.cos() * window).to(device, torch.float32)
    sines = (angles.sin() * window).to(device, torch.float32)
    return lambda x: Power.apply(x, cosines, sines, hop_length, tile)
