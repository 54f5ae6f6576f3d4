"""Factories for libraries that the keys of an implementation cannot describe.

Each imports its own library, so that one that is missing or broken does not take the others down.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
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
    """Return the function that computes the magnitude inside auraloss's STFT loss."""
    from auraloss.freq import STFTLoss

    if power != 1:
        raise ValueError("auraloss computes magnitudes: set power to 1")
    loss = STFTLoss(fft_size=n_fft, hop_size=hop_length or n_fft // 2, win_length=n_fft)
    loss.window = loss.window.to(device)
    return lambda x: loss.stft(x)[0]


def behind_a_spectrogram(n_fft: int, power: float | None, name: str, **keywords: Any) -> torch.nn.Module:
    """Put a spectrogram before one of torchaudio's transforms of spectra, so that the two together take audio."""
    from torchaudio import transforms

    return torch.nn.Sequential(transforms.Spectrogram(n_fft, power=power), getattr(transforms, name)(**keywords))


def sliding_window_cmn(n_fft: int, device: torch.device, **keywords: Any) -> Callable[[Tensor], Tensor]:
    spectrogram, normalize = behind_a_spectrogram(n_fft, 2, "SlidingWindowCmn", **keywords).to(device).children()
    return lambda x: normalize(spectrogram(x).mT).mT


def griffin_lim(n_fft: int, n_iter: int) -> torch.nn.Module:
    from torchaudio import transforms

    inverse = transforms.GriffinLim(n_fft, n_iter, power=1, momentum=0, rand_init=False)
    return torch.nn.Sequential(transforms.Spectrogram(n_fft, power=1), inverse)


def inverse_mel_scale(n_fft: int, n_mels: int) -> torch.nn.Module:
    from torchaudio import transforms

    return torch.nn.Sequential(
        transforms.MelSpectrogram(n_fft=n_fft, n_mels=n_mels), transforms.InverseMelScale(n_fft // 2 + 1, n_mels)
    )


class KaldiNativeFbank:
    """kaldi-native-fbank's online filter bank, as a stream. It takes (samples,) and returns (frames, bands)."""

    def __init__(self, num_mel_bins: int = 23, snip_edges: bool = True) -> None:
        from kaldi_native_fbank import FbankOptions, OnlineFbank

        options = FbankOptions()
        options.frame_opts.dither = 0  # its own default adds noise
        options.frame_opts.snip_edges = snip_edges
        options.mel_opts.num_bins = num_mel_bins
        self.fbank = OnlineFbank(options)
        self.returned = 0

    def __call__(self, chunk: np.ndarray) -> np.ndarray:
        self.fbank.accept_waveform(16000, chunk)
        return self._new_frames()

    def flush(self) -> np.ndarray:
        self.fbank.input_finished()
        return self._new_frames()

    def _new_frames(self) -> np.ndarray:
        frames = np.array([self.fbank.get_frame(i) for i in range(self.returned, self.fbank.num_frames_ready)])
        self.fbank.pop(len(frames))  # or it would keep every frame
        self.returned += len(frames)
        return frames
