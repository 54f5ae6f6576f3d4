"""A fused power spectrogram without padding, in Triton. n_fft must be a power of two."""

import os

import torch

if not torch.cuda.is_available():
    os.environ["TRITON_INTERPRET"] = "1"  # Triton reads this when it is imported

import triton
import triton.language as tl


@triton.jit
def fused(
    x, cosines, sines, power, upstream, gradient, samples, frames, bins, hop,
    N_FFT: tl.constexpr, FRAMES: tl.constexpr, BINS: tl.constexpr, IS_BACKWARD: tl.constexpr,
):  # fmt: skip
    """One program takes a tile of frames and bins of one row. Backward computes the spectrum again."""
    row = tl.program_id(0)
    frame = tl.program_id(1) * FRAMES + tl.arange(0, FRAMES)
    bin = tl.program_id(2) * BINS + tl.arange(0, BINS)
    n = tl.arange(0, N_FFT)
    is_frame = frame[:, None] < frames
    is_bin = bin[None, :] < bins

    in_audio = row * samples + frame[:, None] * hop + n[None, :]
    in_basis = bin[None, :] * N_FFT + n[:, None]
    in_power = (row * bins + bin[None, :]) * frames + frame[:, None]
    tile = tl.load(x + in_audio, mask=is_frame, other=0.0)
    cosine = tl.load(cosines + in_basis, mask=is_bin, other=0.0)
    sine = tl.load(sines + in_basis, mask=is_bin, other=0.0)
    re = tl.dot(tile, cosine, input_precision="ieee")
    im = tl.dot(tile, sine, input_precision="ieee")
    if IS_BACKWARD:
        g = 2 * tl.load(upstream + in_power, mask=is_frame & is_bin, other=0.0)
        terms = tl.dot(g * re, tl.trans(cosine), input_precision="ieee")
        terms += tl.dot(g * im, tl.trans(sine), input_precision="ieee")
        tl.atomic_add(gradient + in_audio, terms, mask=is_frame)
    else:
        tl.store(power + in_power, re * re + im * im, mask=is_frame & is_bin)


def launch(x, cosines, sines, hop, tile, power=None, upstream=None, gradient=None):
    (rows, samples), (bins, n_fft) = x.shape, cosines.shape
    frames = 1 + (samples - n_fft) // hop
    grid = rows, triton.cdiv(frames, tile), triton.cdiv(bins, 64)
    fused[grid](
        x, cosines, sines, power, upstream, gradient, samples, frames, bins, hop, n_fft, tile, 64, power is None
    )


class Power(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, cosines, sines, hop, tile):
        x = x.contiguous()
        bins, n_fft = cosines.shape
        ctx.settings = hop, tile
        ctx.save_for_backward(x, cosines, sines)
        power = x.new_empty(len(x), bins, 1 + (x.shape[1] - n_fft) // hop)
        launch(x, cosines, sines, hop, tile, power=power)
        return power

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx, upstream):
        x, cosines, sines = ctx.saved_tensors
        gradient = torch.zeros_like(x)
        launch(x, cosines, sines, *ctx.settings, upstream=upstream.contiguous(), gradient=gradient)
        return gradient, None, None, None, None


def build(n_fft, hop_length, device, tile=64):
    angles = 2 * torch.pi / n_fft * torch.outer(torch.arange(n_fft // 2 + 1), torch.arange(n_fft)).double()
    window = torch.hann_window(n_fft, dtype=torch.float64)
    cosines = (angles.cos() * window).to(device, torch.float32)
    sines = (angles.sin() * window).to(device, torch.float32)
    return lambda x: Power.apply(x, cosines, sines, hop_length, tile)
