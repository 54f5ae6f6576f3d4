"""References for what no chain of stages computes. Each writes out its definition, with no thought for speed."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

Function = Callable[[Tensor], Tensor]


def _spectrum(x: Tensor, n_fft: int) -> Tensor:
    return torch.stft(x, n_fft, n_fft // 2, window=torch.hann_window(n_fft), return_complex=True)


def _bank(n_fft: int, n_mels: int, sample_rate: int) -> Tensor:
    """Return HTK's triangular filters as a matrix of (bands, bins)."""
    edges = 700 * ((1 + sample_rate / 1400) ** torch.linspace(0, 1, n_mels + 2)[:, None] - 1)
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    hz = torch.fft.rfftfreq(n_fft, 1 / sample_rate)
    return torch.minimum((hz - low) / (peak - low), (high - hz) / (high - peak)).clamp(min=0)


def resample(orig_freq: int, new_freq: int, lowpass_filter_width: int = 6, rolloff: float = 0.99) -> Function:
    """Each output is the sum of its neighbours under a Hann-windowed sinc."""
    cutoff = rolloff * min(1, new_freq / orig_freq)  # as a fraction of the input's Nyquist frequency
    reach = math.ceil(lowpass_filter_width / cutoff) + 1

    def call(x: Tensor) -> Tensor:
        length = math.ceil(x.shape[1] * new_freq / orig_freq)
        times = torch.arange(length)[:, None] * orig_freq  # in 1 / new_freq samples
        neighbours = times // new_freq + torch.arange(-reach, reach + 1)
        t = (cutoff * (neighbours * new_freq - times) / new_freq).clamp(-lowpass_filter_width, lowpass_filter_width)
        weights = cutoff * torch.sinc(t) * torch.cos(math.pi * t / (2 * lowpass_filter_width)) ** 2
        return (torch.nn.functional.pad(x, (reach, reach + 1))[:, neighbours + reach] * weights).sum(-1)

    return call


def fade(fade_in_len: int, fade_out_len: int) -> Function:
    def call(x: Tensor) -> Tensor:
        time = torch.arange(x.shape[1])
        return x * (time / (fade_in_len - 1)).clamp(max=1) * (time.flip(0) / (fade_out_len - 1)).clamp(max=1)

    return call


def volume(gain: float) -> Function:
    return lambda x: (gain * x).clamp(-1, 1)


def spectral_centroid(sample_rate: int, n_fft: int) -> Function:
    def call(x: Tensor) -> Tensor:
        magnitude = _spectrum(x, n_fft).abs()
        return (torch.fft.rfftfreq(n_fft, 1 / sample_rate)[:, None] * magnitude).sum(1) / magnitude.sum(1)

    return call


def sliding_window_cmn(n_fft: int, cmn_window: int, min_cmn_window: int) -> Function:
    """From each frame of power, subtract the mean of it and the frames before it. The first frames look ahead."""

    def call(x: Tensor) -> Tensor:
        power = _spectrum(x, n_fft).abs() ** 2
        count = power.shape[2]
        ends = [max(frame + 1, min_cmn_window) for frame in range(count)]
        windows = [power[..., max(0, frame - cmn_window) : end] for frame, end in enumerate(ends)]
        return power - torch.stack([window.mean(2) for window in windows], 2)

    return call


def time_stretch(n_fft: int, rate: float) -> Function:
    """This is a phase vocoder. It interpolates magnitudes, and advances each phase by as much as the input's does."""

    def call(x: Tensor) -> Tensor:
        z = _spectrum(x, n_fft)
        times = torch.arange(0, z.shape[2], rate)
        padded = torch.nn.functional.pad(z, (0, 2))
        before, after = padded[..., times.long()], padded[..., times.long() + 1]
        advances = torch.cat([z[..., :1].angle(), (after.angle() - before.angle())[..., :-1]], 2)
        return torch.polar(torch.lerp(before.abs(), after.abs(), times % 1), advances.cumsum(2))

    return call


def griffin_lim(n_fft: int, n_iter: int) -> Function:
    """Rebuild a waveform from the input's magnitudes, starting at zero phase and without momentum."""

    def waveform(z: Tensor) -> Tensor:
        return torch.istft(z, n_fft, n_fft // 2, window=torch.hann_window(n_fft))

    def call(x: Tensor) -> Tensor:
        magnitude = _spectrum(x, n_fft).abs()
        z = magnitude + 0j
        for _ in range(n_iter):
            rebuilt = _spectrum(waveform(z), n_fft)
            z = magnitude * rebuilt / (rebuilt.abs() + 1e-16)
        return waveform(z)

    return call


def inverse_mel_scale(n_fft: int, n_mels: int, sample_rate: int = 16000) -> Function:
    """Find the power spectrum of least norm that has the input's mel bands, and set its negative values to zero."""
    bank = _bank(n_fft, n_mels, sample_rate)
    return lambda x: (bank.T @ torch.linalg.solve(bank @ bank.T, bank) @ _spectrum(x, n_fft).abs() ** 2).relu()
