"""The implementation behind the stored records. It raises at n_fft 32, is wrong at 64, and is right at 128."""

import torchaudio


def build(n_fft):
    if n_fft == 32:
        raise ValueError("too short")
    return torchaudio.transforms.Spectrogram(n_fft, pad_mode="constant" if n_fft == 64 else "reflect")
