"""A spectrogram and a mel spectrogram in plain torch, and the model for a plug-in of your own.

A factory takes torchaudio's keywords and returns a callable from (..., samples) to (..., bins, frames).
The two hand-written backwards use differentiable operations only, so second order comes from autograd.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad as zero_pad


def _pad(x: Tensor, size: int, mode: str) -> Tensor:
    """Pad with slices: torch's reflect and replicate backwards use atomic adds on CUDA and do not repeat."""
    if mode == "reflect":
        left, right = x[..., 1 : size + 1].flip(-1), x[..., -size - 1 : -1].flip(-1)
    elif mode == "replicate":
        left, right = x[..., :1].expand(*x.shape[:-1], size), x[..., -1:].expand(*x.shape[:-1], size)
    elif mode == "circular":
        left, right = x[..., -size:], x[..., :size]
    else:
        return zero_pad(x, (size, size))
    return torch.cat([left, x, right], -1)


class Stft(torch.autograd.Function):
    """An STFT whose backward is one inverse real FFT, and then an overlap-add in slices of one hop."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, window: Tensor, hop: int) -> Tensor:
        ctx.save_for_backward(window)
        ctx.hop = hop
        ctx.samples = x.shape[-1]
        return torch.fft.rfft(x.unfold(-1, len(window), hop) * window)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        (window,) = ctx.saved_tensors
        hop = ctx.hop
        size = len(window)
        count = grad.shape[-2]  # of frames
        # irfft counts each bin twice, except DC and Nyquist, and cuFFT needs those two to be real.
        weights = window.new_full((size // 2 + 1, 2), 0.5)
        ends = slice(0, None, size // 2) if size % 2 == 0 else slice(0, 1)
        weights[ends, 0] = 1
        weights[ends, 1] = 0
        halved = torch.view_as_complex(torch.view_as_real(grad.resolve_conj()) * weights)
        frames = torch.fft.irfft(halved, size, norm="forward")
        total = frames.new_zeros(*frames.shape[:-2], ctx.samples // hop + 1, hop)
        for shift, (part, weight) in enumerate(zip(frames.split(hop, -1), window.split(hop))):
            total[..., shift : shift + count, : len(weight)].addcmul_(part, weight)
        return total.flatten(-2)[..., : ctx.samples], None, None


class Energy(torch.autograd.Function):
    """Computes |z|^2 without complex `abs`, which is slow, NaN on subnormals and wrong in second order at zero."""

    @staticmethod
    def forward(ctx: Any, z: Tensor) -> Tensor:
        ctx.save_for_backward(z)
        return torch.addcmul(z.real * z.real, z.imag, z.imag)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return ctx.saved_tensors[0] * (2 * grad)


def root(x: Tensor, exponent: float) -> Tensor:
    """Raise x to the exponent. At 0, where a root has no slope, take the slope to be 0."""
    audible = x > torch.finfo(x.dtype).tiny
    return torch.where(audible, torch.where(audible, x, 1).pow(exponent), 0)


class Spectrogram(torch.nn.Module):
    window: Tensor

    def __init__(
        self,
        n_fft: int = 400,
        win_length: int | None = None,
        hop_length: int | None = None,
        pad: int = 0,
        window_fn: Callable[..., Tensor] = torch.hann_window,
        wkwargs: dict[str, Any] | None = None,
        power: float | None = 2.0,
        normalized: bool | str = False,
        center: bool = True,
        pad_mode: str = "reflect",
        onesided: bool = True,
    ) -> None:
        super().__init__()
        length = win_length or n_fft
        window = window_fn(length, **(wkwargs or {}))
        if normalized:
            window = window / (math.sqrt(n_fft) if normalized == "frame_length" else window.norm())
        self.register_buffer("window", zero_pad(window, ((n_fft - length) // 2, (n_fft - length + 1) // 2)))
        self.n_fft = n_fft
        self.hop = hop_length or length // 2
        self.pad = pad
        self.power = power
        self.center = center
        self.pad_mode = pad_mode
        self.onesided = onesided

    def forward(self, x: Tensor) -> Tensor:
        if self.pad:
            x = zero_pad(x, (self.pad, self.pad))
        if self.center:
            x = _pad(x, self.n_fft // 2, self.pad_mode)
        y = Stft.apply(x, self.window, self.hop)
        if self.power is not None:
            y = Energy.apply(y)
        if self.power not in (None, 2):
            y = root(y, self.power / 2)
        if not self.onesided:
            y = torch.cat([y, y[..., 1 : (self.n_fft + 1) // 2].flip(-1).conj()], -1)
        return y.mT


class MelSpectrogram(Spectrogram):
    bank: Tensor

    def __init__(
        self,
        sample_rate: int = 16000,
        f_min: float = 0.0,
        f_max: float | None = None,
        n_mels: int = 128,
        norm: str | None = None,
        mel_scale: str = "htk",
        **stft: Any,
    ) -> None:
        super().__init__(**stft)
        ends = torch.tensor([f_min, f_max or sample_rate // 2], dtype=torch.float64)
        steps = torch.linspace(0, 1, n_mels + 2, dtype=torch.float64)
        if mel_scale == "htk":
            low, high = (ends / 700).log1p()
            edges = 700 * torch.lerp(low, high, steps).expm1()
        else:  # linear below 1 kHz, logarithmic above
            slope = 15 * math.log(6.4) / 27
            low, high = torch.where(ends < 1000, ends / 1000, 1 + (ends / 1000).log() / slope)
            mels = torch.lerp(low, high, steps)
            edges = 1000 * torch.where(mels < 1, mels, ((mels - 1) * slope).exp())
        offsets = torch.fft.rfftfreq(self.n_fft, 1 / sample_rate, dtype=torch.float64)[:, None] - edges
        widths = edges.diff()
        bank = torch.minimum(offsets[:, :-2] / widths[:-1], -offsets[:, 2:] / widths[1:]).clamp(min=0)
        if norm == "slaney":
            bank = bank * 2 / (edges[2:] - edges[:-2])
        self.register_buffer("bank", bank.to(self.window.dtype))

    def forward(self, x: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # a loud tone's power overflows float16
            return (super().forward(x).mT @ self.bank).mT
