"""A mel spectrogram whose window, bank and gain learn, with switches for faults."""

import torch
import torchaudio

from planting import backward

FAULTS = {
    "window_detached": "parameter window never learns",
    "gain_unused": "parameter gain never learns",
    "bank_copied_when_built": "parameter bank never learns",
    "bank_learns_from_one_row": "parameter bank against central differences",
    "window_gradient_off_by_a_percent": "parameter window against central differences",
    "small_gradient_beside_large_ones_is_wrong": "parameter gain against central differences",
    "inference_keeps_the_first_bank": "parameter bank against central differences",
    "nan_where_the_bank_is_zero": "non-finite gradient of parameter bank",
}


class Mel(torch.nn.Module):
    def __init__(self, n_fft, n_mels, fault="", guard="none"):
        super().__init__()
        self.window = torch.nn.Parameter(torch.hann_window(n_fft))
        self.bank = torch.nn.Parameter(torchaudio.functional.melscale_fbanks(n_fft // 2 + 1, 0, 8000, n_mels, 16000))
        self.gain = torch.nn.Parameter(torch.zeros(()))
        self.frozen = torch.nn.Parameter(torch.ones(1), requires_grad=False)
        self.register_buffer("first_bank", self.bank.detach().clone())
        self.fault, self.guard = fault, {"none": torch.positive, "relu": torch.relu, "abs": torch.abs}[guard]

    def forward(self, x):
        window, bank, gain = self.window, self.guard(self.bank), self.gain
        match self.fault:
            case "window_detached":
                window = window.detach()
            case "gain_unused":
                gain = torch.zeros_like(gain)
            case "bank_copied_when_built":
                bank = self.first_bank + 0 * bank
            case "inference_keeps_the_first_bank" if not torch.is_grad_enabled():
                bank = self.first_bank
            case "window_gradient_off_by_a_percent":
                window = backward(window, lambda g: 1.01 * g)
            case "small_gradient_beside_large_ones_is_wrong":
                gain = backward(gain, lambda g: 2 * g)
            case "nan_where_the_bank_is_zero":
                bank = bank.sqrt() ** 2
            case "bank_gradient_wanders":
                bank = backward(bank, lambda g: g * (1 + 1e-6 * torch.rand_like(g)))
        z = torch.stft(x.reshape(-1, x.shape[-1]), len(window), len(window) // 2, window=window, return_complex=True)
        power = (z.real**2 + z.imag**2).mT
        y = power @ bank
        if self.fault == "bank_learns_from_one_row":
            y = torch.cat([y[:1], power[1:] @ bank.detach()])
        return (y * (1 + 1e-2 * gain) * self.frozen).mT.reshape(*x.shape[:-1], -1, y.shape[1])
