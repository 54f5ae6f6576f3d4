"""nnAudio and auraloss behind torchaudio's keywords and defaults."""

from collections.abc import Callable

import torch
from torch import Tensor


def nnaudio_mel(
    n_fft: int = 400, hop_length: int | None = None, n_mels: int = 128, sample_rate: int = 16000, power: float = 2
) -> torch.nn.Module:
    from nnAudio.features import MelSpectrogram

    hop = hop_length or n_fft // 2
    return MelSpectrogram(
        sr=sample_rate, n_fft=n_fft, hop_length=hop, n_mels=n_mels, power=power, htk=True, norm=None, verbose=False
    )


def auraloss_magnitude(
    device: torch.device, n_fft: int = 400, hop_length: int | None = None, power: float = 1
) -> Callable[[Tensor], Tensor]:
    """The magnitude inside auraloss's STFT loss."""
    from auraloss.freq import STFTLoss

    if power != 1:
        raise ValueError("auraloss computes magnitudes: set power to 1")
    loss = STFTLoss(fft_size=n_fft, hop_size=hop_length or n_fft // 2, win_length=n_fft)
    loss.window = loss.window.to(device)
    return lambda x: loss.stft(x)[0]
