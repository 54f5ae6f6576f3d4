"""Mel spectrograms that are wrong for a known reason, each with what its failure must say."""

import torch
import torchaudio
from torch.nn import functional

from planting import backward

N_FFT, HOP = 256, 64
PARAMS = {"n_fft": N_FFT, "hop_length": HOP, "n_mels": 24}
CAUSES = {}


def bank(**changes):
    keys = {"n_freqs": N_FFT // 2 + 1, "f_min": 0, "f_max": 8000, "n_mels": 24, "sample_rate": 16000}
    return torchaudio.functional.melscale_fbanks(**keys | changes).T


def spectrum(x, window=None, **options):
    window = torch.hann_window(N_FFT) if window is None else window
    z = torch.stft(x.reshape(-1, x.shape[-1]), N_FFT, HOP, window=window, return_complex=True, **options)
    return z.reshape(*x.shape[:-1], *z.shape[1:])


def power(x, *window, **options):
    return torch.view_as_real(spectrum(x, *window, **options)).square().sum(-1)


def mel(x, *window, **options):
    return bank() @ power(x, *window, **options)


def wrong(name, said, function, transform="mel_spectrogram", params=PARAMS, declares=None, **settings):
    """Make `function` the factory of this name, and note what its failure must say."""
    globals()[name] = lambda **_: function
    CAUSES[name] = said, {"transform": transform, "params": params, "declares": declares, **settings}


def spectrogram(**params):
    return {"transform": "spectrogram", "params": {"n_fft": N_FFT, "hop_length": HOP, **params}}


def padded(x, ends):
    return mel(
        torch.cat([ends(x[..., 1 : N_FFT // 2 + 1]).flip(-1), x, ends(x[..., -N_FFT // 2 - 1 : -1]).flip(-1)], -1),
        center=False,
    )


def bank_of_bins_at(hertz):
    edges = 700 * ((1 + 8000 / 700) ** torch.linspace(0, 1, 26, dtype=torch.float64)[:, None] - 1)
    low, peak, high = edges[:-2], edges[1:-1], edges[2:]
    return torch.minimum((hertz - low) / (peak - low), (high - hertz) / (high - peak)).clamp(min=0).float()


def rough_log(y):
    return (y + 1e-8).log() * (1 + 0.01 * (y + 1e-8).log().tanh())


BINS = torch.arange(N_FFT // 2 + 1, dtype=torch.float64)
LOG = {"transform": "log_mel", "declares": {"takes_log": True}}

wrong(
    "librosas_conventions", "`norm: slaney`, `mel_scale: slaney`, `pad_mode: constant`",
    lambda x: bank(norm="slaney", mel_scale="slaney") @ power(x, pad_mode="constant"),
)  # fmt: skip
wrong("other_edges", "it matches with `f_min: 20`, `f_max: 7600`", lambda x: bank(f_min=20, f_max=7600) @ power(x))
wrong("symmetric", "`wkwargs: {periodic: false}`", lambda x: mel(x, torch.hann_window(N_FFT, periodic=False)))
wrong("uncentred", "it matches with `center: false`", lambda x: mel(x, center=False))
wrong("other_rate", "`sample_rate: 22050`", lambda x: bank(sample_rate=22050, f_max=11025) @ power(x))
wrong("frames_first", "its last two axes are swapped: declare `layout: frames_bands`", lambda x: mel(x).mT)
wrong("first_and_slaney", "`layout: frames_bands`, `norm: slaney`", lambda x: (bank(norm="slaney") @ power(x)).mT)
wrong("decibels", "it matches with `base: 10` in `log`", lambda x: (mel(x) + 1e-8).log10(), **LOG)
wrong("other_guard", "`offset: 0` in `log`, `floor: 1e-5` in `log`", lambda x: mel(x).clamp(min=1e-5).log(), **LOG)
wrong("hidden_epsilon", "`floor: {add: 1e-9}` on the", lambda x: (power(x) + 1e-9).sqrt(), **spectrogram(power=1))
wrong("halved", "the value is 0.5 times the right one", lambda x: mel(x) / 2)
wrong("half_gradient", "the gradient is 0.5 times the right one", lambda x: backward(mel(x), lambda g: g / 2))
wrong("raised", "the value is the right one plus 0.25", lambda x: (mel(x) + 1e-8).log() + 0.25, **LOG)
wrong("late", "it comes 2 frames late", lambda x: mel(x).roll(2, -1))
wrong("conjugate", "is the conjugate of the right one", lambda x: spectrum(x).conj(), **spectrogram(power=None))
wrong("short", "the value lacks its last frame", lambda x: mel(x)[..., :-1])
wrong(
    "doubled", "bin 0 is 1 times it", lambda x: power(x) * torch.where(BINS % 128 > 0, 2, 1)[:, None], **spectrogram()
)
wrong("rounded_input", "the input is rounded to bfloat16", lambda x: mel(x.bfloat16().float()))
wrong("half_inside", "precision is near that of float16", lambda x: bank() @ power(x).half().float())
wrong("dithered", "the result is random. If it dithers", lambda x: mel(x + 1e-3 * torch.randn_like(x)))
wrong("detached_padding", "lacks what flows back through the padding", lambda x: padded(x, torch.detach))
wrong("odd_padding", "the padding differs: only the first 2 frames", lambda x: padded(x, torch.neg))
wrong(
    "bins_too_close", "framing, window and power are right; the mel bank differs, its peaks lying 0.77% high",
    lambda x: bank_of_bins_at(BINS * 8000 / len(BINS)) @ power(x),
)  # fmt: skip
wrong("welch", "the window differs", lambda x: mel(x, 1 - torch.linspace(-1, 1, N_FFT) ** 2))
wrong("other_curve", "mel bank are right; the log differs", lambda x: rough_log(mel(x)), **LOG)

# No cause on the list is theirs, so none may be named.
wrong(
    "one_cell",
    "",
    lambda x: mel(x) * (1 + (torch.arange(x.shape[-1] // HOP + 1) == 7) * (torch.arange(24)[:, None] == 3)),
)
wrong("smeared", "a frame reads about", lambda x: functional.avg_pool1d(mel(x), 3, 1, 1))
wrong("gradient_cut_short", "", lambda x: mel(backward(x, lambda g: g * (torch.arange(g.shape[-1]) > 40))))


def raising(**_):
    print("built \x1b[31m<b>")

    def call(x):
        for line in range(5000):
            print("line", line)
        return helper(x)

    return call


def helper(x):
    raise ValueError("no such band")


def stopping(**_):
    def call(x):
        print("called with", tuple(x.shape))
        breakpoint()
        return mel(x) / 2

    return call


def slow(**_):
    return lambda x: (x.detach().repeat(20, 1).sort(), mel(x))[1]


def stale_in_float64(cache={}, **_):  # noqa: B006
    return lambda x: cache.setdefault("bank", bank().to(x.dtype)) @ power(x)


def float32_alone(**_):
    single = bank().float()
    return lambda x: single @ power(x)


def doubled_loss():
    return lambda prediction, target: 2 * (prediction - target).square().mean()
