"""An inverse STFT by `fold`, as vocoders write it, with switches for faults."""

import torch
from torch.nn.functional import fold

from planting import backward, scaled

FAULTS = {
    "imaginary_part_at_nyquist_leaks": "value",
    "envelope_taken_as_constant": "value",
    "epsilon_in_the_envelope": "value",
    "gradient_to_the_imaginary_part_at_dc": "gradient",
    "conjugated_gradient": "gradient",
    "inner_bins_counted_once_in_backward": "gradient",
    "divides_by_the_windows_zero_before_cutting": "gradient",
    "output_clipped": "levels",
}


def istft(n_fft, hop_length, center=True, fault=""):
    margin = (n_fft - hop_length if center == "same" else n_fft) // 2
    changes = {
        "gradient_to_the_imaginary_part_at_dc": lambda g: g + 0.01j * (g - scaled(g, (..., 0, slice(None)), 0)),
        "conjugated_gradient": lambda g: g.conj(),
        "inner_bins_counted_once_in_backward": lambda g: scaled(g, (..., slice(1, -1), slice(None)), 0.5),
    }

    def call(z):
        window = torch.hann_window(n_fft, device=z.device)[:, None]
        rows = z.reshape(-1, *z.shape[-2:])
        if fault in changes:
            rows = backward(rows, changes[fault])
        if fault == "imaginary_part_at_nyquist_leaks":
            rows = torch.cat([rows[:, :-1], rows[:, -1:] + rows[:, -1:].imag], 1)
        length = n_fft + hop_length * (z.shape[-1] - 1)
        frames = torch.fft.irfft(rows, n_fft, dim=1) * window, window.square().expand(1, -1, z.shape[-1])
        total, envelope = (fold(each, (1, length), (1, n_fft), stride=(1, hop_length))[:, 0, 0] for each in frames)
        kept = slice(margin, length - margin)
        if fault == "envelope_taken_as_constant":
            envelope = envelope.max().expand_as(envelope)
        y = total[:, kept] / (envelope[:, kept] + (1e-4 if fault == "epsilon_in_the_envelope" else 0))
        if fault == "divides_by_the_windows_zero_before_cutting":
            y = (total / envelope)[:, kept]
        return (y.clamp(-1, 1) if fault == "output_clipped" else y).reshape(*z.shape[:-2], -1)

    return call


def there_and_back(x, n_fft):
    window = torch.hann_window(n_fft, device=x.device)
    z = torch.stft(x.reshape(-1, x.shape[-1]), n_fft, n_fft // 4, window=window, return_complex=True)
    return torch.istft(0.5 * z, n_fft, n_fft // 4, window=window, length=x.shape[-1]).reshape(x.shape)
