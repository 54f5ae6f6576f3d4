"""Losses and inverses in plain torch, with a keyword for each convention in which real ones differ."""

import random

import torch
import torchaudio

SIZES = [(1024, 120, 600), (2048, 240, 1200), (512, 50, 240)]
WINDOWS = {"window_fn: hamming": {"window": "hamming"}, "wkwargs: {periodic: false}": {"periodic": False}}
# By named transform: the key that a failure must name, and the keywords that plant it.
CHANGES = {
    "stft_loss": {
        "window: hamming": {"window": "hamming"},
        "wkwargs: {periodic: false}": {"periodic": False},
        "w_sc: 0.5": {"w_sc": 0.5},
        "w_log_mag: 2.5": {"w_log_mag": 2.5},
        "mag_distance: l2": {"distance": "l2"},
        "base: 10": {"log": "log10"},
        "pad_mode: constant": {"pad_mode": "constant"},
    },
    "mel_loss": WINDOWS | {
        "center: true": {"center": True},
        "pad_mode: constant": {"pad_mode": "constant"},
        "power: 2": {"power": 2},
        "f_min: 20": {"f_min": 20},
        "f_max: 8000": {"f_max": 8000},
        "mel_scale: htk": {"mel_scale": "htk"},
    },
    "inverse_spectrogram": WINDOWS | {"normalized: frame_length": {"normalized": True}},
}  # fmt: skip


def changed(seed):
    """Choose a named transform and one to three changes. Return its name, their keys, and an implementation."""
    rng = random.Random(seed)
    name = rng.choice(list(CHANGES))
    keys = rng.sample(list(CHANGES[name]), rng.randint(1, 3))
    keywords = {word: value for key in keys for word, value in CHANGES[name][key].items()}
    return name, keys, {"factory": f"other_conventions:{name}", "keywords": keywords}


def misnamed(seed, cause):
    """Tell whether the cause names other keys or values than those that were changed."""
    return {part for part in cause.split("`") if ": " in part} != {*changed(seed)[1]}


def _spectrum(x, n_fft, hop, length, window="hann", periodic=True, **options):
    table = getattr(torch, f"{window}_window")(length, periodic)
    return torch.view_as_real(torch.stft(x, n_fft, hop, length, table, return_complex=True, **options)).square().sum(-1)


def stft_loss(sizes=SIZES, w_sc=1, w_log_mag=1, eps=1e-8, distance="l1", log="log", mean=True, **options):
    def call(prediction, target):
        total = 0
        for resolution in sizes:
            p, t = (_spectrum(x, *resolution, **options).clamp(min=eps).sqrt() for x in (prediction, target))
            logs = (getattr(torch, log)(each) for each in (p, t))
            apart = {"l1": torch.nn.functional.l1_loss, "l2": torch.nn.functional.mse_loss}[distance](*logs)
            total = total + w_sc * (p - t).norm() / t.norm() + w_log_mag * apart
        return total / len(sizes) if mean else total

    return call


def mel_loss(n_fft=1024, n_mels=80, weight=1, floor=1e-5, center=False, pad_mode="reflect", power=1, **keys):
    of_bank = {"f_min": 0, "f_max": 11025, "norm": "slaney", "mel_scale": "slaney"}
    of_bank = {key: keys.pop(key, usual) for key, usual in of_bank.items()}
    bank = torchaudio.functional.melscale_fbanks(n_fft // 2 + 1, n_mels=n_mels, sample_rate=22050, **of_bank).T
    margin = n_fft // 2 if center else 3 * n_fft // 8

    def features(x):
        x = torch.nn.functional.pad(x[:, None], (margin, margin), pad_mode)[:, 0]
        squares = _spectrum(x, n_fft, n_fft // 4, n_fft, center=False, **keys)
        return (bank @ (squares + 1e-9) ** (power / 2)).clamp(min=floor).log()

    return lambda prediction, target: weight * (features(prediction) - features(target)).abs().mean()


def inverse_spectrogram(n_fft=400, window="hann", periodic=True, **options):
    table = getattr(torch, f"{window}_window")(n_fft, periodic)
    return lambda z: torch.istft(z, n_fft, n_fft // 2, window=table, **options)
