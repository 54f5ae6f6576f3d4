"""Faults of the kinds that public bug reports describe, each with the words that its cause must hold."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
import torchaudio

FAULTS = {}
SMALL = {"n_fft": 256, "hop_length": 64}
BANDS = {"sample_rate": 16000, "n_mels": 24}
PEAKED = [{"stft": SMALL}, {"pad": {"right": -1}}, "power", {"mel": BANDS}, {"log": {"floor": 1e-10}}]
PEAKED += [{"below_peak": {"range": 18}}]
NORMALISED = [{"stft": SMALL}, "power", {"mel": BANDS}, {"log": {"floor": 1e-10}}, {"valid": {"add": 64, "per": 64}}]
NORMALISED += [{"normalize": {"std": True}}]


class Fault(NamedTuple):
    says: tuple[str, ...]
    suite: dict  # the arguments of `make_suite`


def fault(*says, transform="spectrogram", params=None, declares=None, **settings):
    def register(function):
        given = SMALL if isinstance(transform, str) else {}
        entry = {"function": f"typical_faults:{function.__name__}", "keywords": {}} | (declares or {})
        suite = {"transform": transform, "params": given if params is None else params, **settings}
        FAULTS[function.__name__] = Fault(says, suite | {"implementations": {"mine": entry}})
        return function

    return register


def window(x, size=256):
    return torch.hann_window(size, dtype=x.real.dtype)


def power(x, hop=64, **keys):
    z = torch.stft(x.reshape(-1, x.shape[-1]), 256, hop, window=window(x), return_complex=True, **keys)
    return (z.real**2 + z.imag**2).reshape(*x.shape[:-1], *z.shape[1:])


def mel(spectrum):
    return torchaudio.functional.melscale_fbanks(129, 0, 8000, 24, 16000).T.to(spectrum.dtype) @ spectrum


def peaked(spectrum):
    level = mel(spectrum).clamp(min=1e-10).log()
    return torch.maximum(level, level.amax((-2, -1), keepdim=True) - 18)


def overlapped(z, hop, exponent=2):
    """Return the overlapped frames and the overlapped window, with the padding of the centring still on."""
    frames = torch.fft.irfft(z.reshape(-1, *z.shape[-2:]), dim=-2) * window(z)[:, None]
    size = (1, 256 + hop * (z.shape[-1] - 1))
    parts = (frames, (window(z) ** exponent)[None, :, None].expand_as(frames))
    return [F.fold(part, size, (1, 256), stride=(1, hop)).reshape(*z.shape[:-2], -1) for part in parts]


@fault("frames are not centred", "`pad: {right: 256}`", transform=PEAKED)
def padded_at_the_end(x):
    return peaked(power(F.pad(x, (0, 256)), center=False)[..., :-1])


@fault("frames are not centred", "the power is doubled", transform=PEAKED)
def padded_at_the_end_and_doubled(x):
    return peaked(2 * power(F.pad(x, (0, 256)), center=False)[..., :-1])


@fault("frames 62 to 99 are all zero", "features are padded", transform=[{"pad": {"to": 6400}}, *PEAKED])
def features_padded(x):
    y = peaked(power(x[..., :6400])[..., :-1])
    return F.pad(y, (0, 100 - y.shape[-1]))


@fault("the last frame is dropped after the peak is taken", transform=PEAKED)
def dropped_late(x):
    return peaked(power(x))[..., :-1]


@fault("an odd count of frames", input={"samples": 4032})
def pairs_of_frames(x):
    y = power(x)
    return y.unflatten(-1, (y.shape[-1] // 2, 2)).flatten(-2)


@fault("overflow float16 on loud audio", transform=PEAKED, modes=["float16"])
def bank_under_autocast(x):
    level = mel(power(x)[..., :-1]).to(x.dtype).clamp(min=1e-10).log()
    return torch.maximum(level, level.amax((-2, -1), keepdim=True) - 18)


@fault("`div`", "zero by zero", "typical_faults.py:", transform="inverse_spectrogram")
def division_behind_a_mask(z):
    wave, weight = overlapped(z, 64)
    return torch.where(weight > 0, wave / weight, 0)[..., 128:-128]


@fault("`hop_length: 128`", transform="inverse_spectrogram")
def default_hop_of_an_inverse(z):
    wave, weight = (each[..., 128:-128] for each in overlapped(z, 128))
    return wave / weight


def normalised(x, lengths, mean_is_masked):
    level = mel(power(x)).clamp(min=1e-10).log()
    counts = (lengths // 64 + 1)[:, None, None]
    is_own = torch.arange(level.shape[-1]) < counts
    mean = (level * is_own).sum(-1, keepdim=True) / counts if mean_is_masked else level.mean(-1, keepdim=True)
    return level - mean, is_own, counts


@fault("padded frames count in the variance", transform=NORMALISED, input={"lengths": "ragged"})
def variance_over_the_padding(x, lengths):
    centred, is_own, counts = normalised(x, lengths, mean_is_masked=True)
    return centred * is_own / (centred.square().sum(-1, keepdim=True) / counts).sqrt()


@fault("padded frames count in the mean", transform=NORMALISED, input={"lengths": "ragged"})
def mean_over_the_padding(x, lengths):
    centred, is_own, counts = normalised(x, lengths, mean_is_masked=False)
    return centred * is_own / ((centred * is_own).square().sum(-1, keepdim=True) / counts).sqrt()


@fault("away from the clip's ends", "1.5 times", transform="inverse_spectrogram")
def envelope_left_in(z):
    return overlapped(z, 64)[0][..., 128:-128]


@fault("is a copy of the frame before")
def last_frame_repeated(x):
    y = power(x)
    return torch.cat([y[..., :-1], y[..., -2:-1]], -1)


@fault("bin 128")
def nyquist_left_at_zero(x):
    return F.pad(power(x)[..., :-1, :], (0, 0, 0, 1))


@fault("frames 48 to 62 are all zero")
def partial_tile_skipped(x):
    y = power(x)
    return y * (torch.arange(y.shape[-1]) < y.shape[-1] // 16 * 16)


@fault("like rounding", "the clip's length", input={"samples": 64000})
def audio_from_a_running_sum(x):
    total = (x + 1).cumsum(-1).float().to(x.dtype)
    return power(torch.diff(total, prepend=torch.zeros_like(x[..., :1])) - 1)


def by_matrix(x, n_fft, hop_length):
    steps = torch.arange(n_fft, dtype=x.dtype)
    phases = 2 * math.pi / n_fft * steps[:, None] * steps[: n_fft // 2 + 1]
    padded = F.pad(x.reshape(-1, x.shape[-1]), (n_fft // 2,) * 2, "reflect").reshape(*x.shape[:-1], -1)
    frames = padded.unfold(-1, n_fft, hop_length) * window(x, n_fft)
    return ((frames @ phases.cos()) ** 2 + (frames @ phases.sin()) ** 2).mT


_SIZES = {"keywords": {"n_fft": "$n_fft", "hop_length": "$hop_length"}}


@fault("like rounding", "`n_fft`", params={"n_fft": 1024, "hop_length": 256}, declares=_SIZES)
def phases_in_float32(x, n_fft, hop_length):
    return by_matrix(x, n_fft, hop_length)


@fault("`div`", "SqrtBackward", "by zero", params=SMALL | {"power": 1})
def root_at_silence(x):
    return power(x).sqrt()


@fault("divide by zero encountered in log", "typical_faults.py:", transform=[*PEAKED[:-1]],
       declares={"arrays": "numpy"})  # fmt: skip
def log_before_its_floor(x):
    import numpy as np

    bands = mel(power(torch.from_numpy(x))[..., :-1]).numpy()
    return np.log(bands) * (bands > 1e-10) + math.log(1e-10) * (bands <= 1e-10)


@fault("on a batch of 17, but not of 16")
def buffer_for_sixteen_clips(x):
    rows = x.reshape(-1, x.shape[-1])
    return power(rows * torch.ones(16, 1)[: len(rows)]).reshape(*x.shape[:-1], 129, -1)


@fault("`hop_length: 128`", "`window_fn: hamming`")
def default_hop_and_another_window(x):
    return torchaudio.transforms.Spectrogram(256, window_fn=torch.hamming_window).to(x.dtype)(x)


@fault("`hop_length: 128`", "bin 40")
def default_hop_and_a_dead_bin(x):
    return power(x, hop=128) * (torch.arange(129) != 40)[:, None]


@fault("more than 65,536 samples")
def table_for_short_clips(x):
    return power(x * torch.ones(2**16)[: x.shape[-1]])


def stft(x):
    z = torch.stft(x.reshape(-1, x.shape[-1]), 256, 64, window=window(x), return_complex=True)
    return z.reshape(*x.shape[:-1], *z.shape[1:])


LOGGED = [{"stft": SMALL}, "power", {"mel": BANDS}, {"log": {"offset": 1e-6}}]
BANK = torchaudio.functional.melscale_fbanks(129, 0, 8000, 24, 16000)


@fault("the peak of each frame", transform=PEAKED)
def peak_of_each_frame(x):
    level = mel(power(x)[..., :-1]).clamp(min=1e-10).log()
    return torch.maximum(level, level.amax(-2, keepdim=True) - 18)


@fault("the first frame is dropped, and not the last", transform=PEAKED)
def first_frame_dropped(x):
    return peaked(power(x)[..., 1:])


@fault("padded to 256 points", params={"n_fft": 200, "hop_length": 64, "pad_mode": "constant"})
def first_bins_of_a_padded_fft(x):
    z = torch.fft.rfft(F.pad(x, (100, 100)).unfold(-1, 200, 64) * window(x, 200), 256)[..., :101].mT
    return z.real**2 + z.imag**2


@fault("|re| + |im|", params=SMALL | {"power": 1})
def sum_of_the_parts(x):
    return stft(x).real.abs() + stft(x).imag.abs()


@fault("the real part alone")
def real_part_alone(x):
    return stft(x).real ** 2


@fault("frame by frame, and then reshaped")
def reshaped(x):
    return power(x).mT.reshape(power(x).shape)


@fault("the window lies at the start of each frame", params=SMALL | {"win_length": 192})
def window_at_the_start(x):
    frames = F.pad(x.reshape(-1, x.shape[-1]), (128, 128), "reflect").reshape(*x.shape[:-1], -1).unfold(-1, 256, 64)
    return torch.fft.rfft(frames * F.pad(window(x, 192), (0, 64))).abs().square().mT


@fault("subtracts the previous result", transform=["preemphasis", {"stft": SMALL}, "power"],
       declares={"arrays": "numpy"})  # fmt: skip
def preemphasis_in_place(x):
    x = x.copy()
    for index in range(1, x.shape[-1]):
        x[..., index] -= 0.97 * x[..., index - 1]
    return power(torch.from_numpy(x)).numpy()


@fault("`log` before `mel`", transform=LOGGED)
def log_before_the_bank(x):
    return mel((power(x) + 1e-6).log())


@fault("read as (bands, bins)", transform=LOGGED)
def bank_read_by_rows(x):
    return (BANK.to(x.dtype).reshape(24, 129) @ power(x) + 1e-6).log()


@fault("one bin too high", transform=LOGGED)
def bank_off_by_one(x):
    return (BANK.to(x.dtype).roll(1, 0).T @ power(x) + 1e-6).log()


@fault("cut off above 9.21034", transform=LOGGED)
def clamped_from_above(x):
    return (mel(power(x)) + 1e-6).clamp(max=1e4).log()


@fault("not beside other clips", transform=[*LOGGED, "normalize"])
def mean_over_the_batch(x):
    level = (mel(power(x)) + 1e-6).log()
    return level - level.reshape(-1, *level.shape[-2:]).mean((0, 2))[:, None]


@fault("scales each clip to a peak of 1", transform=LOGGED)
def normalised_audio(x):
    return (mel(power(x / x.abs().amax(-1, keepdim=True).clamp(min=1e-30))) + 1e-6).log()


@fault("spectrum lies one bin too high")
def bins_off_by_one(x):
    return power(x).roll(1, -2)


@fault("packs the last bin")
def packed_nyquist(x):
    p = power(x)
    return torch.cat([p[..., :1, :] + p[..., -1:, :], p[..., 1:-1, :], 0 * p[..., -1:, :]], -2)
