"""Front ends to verify: planted faults in the built-in, and correct ones that share no code with it."""

import functools
from dataclasses import replace

import torch
import torchaudio
from torch.nn import functional

from spectrobench import stages
from spectrobench.builtin import FrontEnd

PEAKED, CENTRED = ("whisper", "mfcc", "lfcc"), ("kaldi_fbank", "kaldi_mfcc", "nemo")
FLOORED = (*PEAKED, "kaldi_fbank", "kaldi_mfcc", "vocoder_mel")
ALL = (*FLOORED, "nemo")
FAULTS = {}  # by name: the front ends that can have it, and the check that must catch it


def plant(name, front_ends, check, kind, keys=None, instead=None):
    """Define a factory of this name, which makes the built-in with a fault in each stage of this kind.

    Either `keys(stage)` gives the stage other keys, or `instead(right, stage, x)` computes it in another way.
    """

    def factory(spectrobench_stages, **_):
        built = FrontEnd([replace(s, **keys(s)) if keys and type(s) is kind else s for s in spectrobench_stages])
        for index, (right, stage, table) in enumerate(built.steps):
            if instead and type(stage) is kind:
                built.steps[index] = in_place_of(right), stage, table
        return built

    def in_place_of(right):
        return lambda stage, x, extras: instead(lambda y: right(stage, y, extras), stage, x)

    FAULTS[name] = (front_ends, check)
    globals()[name] = factory


def with_the_gradient_of(value, other):
    return value.detach() + (other - other.detach())


def without_the_means_gradient(right, stage, x):
    """The right backward subtracts the mean of the upstream gradient, and this adds it again."""
    y = right(x)
    axis = 2 if stage.over == "frame" else 1
    mean = x.mean(axis, keepdim=True) / (x.detach().std(axis, keepdim=True) + 1e-5 if stage.std else 1)
    return y + (mean - mean.detach())


def root_of_a_zero_variance(right, stage, x):
    return right(x) + 0 * (x - x[:, :1])[:, :-1].square().sum(1, keepdim=True).sqrt()


def other_padding(stage):
    return {"mode": {"reflect": "symmetric", "symmetric": "reflect"}.get(stage.mode, "replicate")}


plant(
    "detached_peak", PEAKED, "levels", stages.BelowPeak,
    instead=lambda _, stage, x: torch.maximum(x, x.detach().amax((1, 2), keepdim=True) - stage.range),
)  # fmt: skip
plant("peak_over_the_batch", PEAKED, "levels", stages.BelowPeak, lambda _: {"over": "batch"})
plant("range_wider_by_a_hundredth", PEAKED, "levels", stages.BelowPeak, lambda stage: {"range": 1.01 * stage.range})
plant("detached_mean", CENTRED, "gradient", stages.Normalize, instead=without_the_means_gradient)
plant("wrong_padding", ALL, "value", stages.Pad, other_padding)
plant("other_epsilon_in_the_log", ALL, "levels", stages.Log, lambda s: {"floor": s.floor / 2, "offset": s.offset / 1.1})
plant("offset_for_a_floor", FLOORED, "levels", stages.Log, lambda stage: {"floor": 0, "offset": stage.floor / 1e3})
plant(
    "floor_passes_the_gradient", FLOORED, "levels", stages.Log,
    instead=lambda _, stage, x: stage.factor * with_the_gradient_of(x.clamp(min=stage.floor), x).log(),
)  # fmt: skip
plant("other_epsilon_under_the_root", ["vocoder_mel"], "levels", stages.Power, lambda _: {"add": 1e-12})
plant("other_epsilon_in_normalize", ["nemo"], "levels", stages.Normalize, lambda _: {"eps_outside": 1e-4})
plant("epsilon_inside", ["nemo"], "levels", stages.Normalize, lambda _: {"eps_outside": 0, "eps_inside": 1e-5})
plant("biased_variance", ["nemo"], "value", stages.Normalize, lambda _: {"ddof": 0})
plant("nan_gradient_on_a_constant_band", ["nemo"], "levels", stages.Normalize, instead=root_of_a_zero_variance)
plant("first_sample_kept", CENTRED[:2], "value", stages.Preemphasis, lambda _: {"first": "keep"})

# These are in both of Kaldi's front ends, but only with `use_energy`.
plant("detached_energy", (), "gradient", stages.FrameEnergy, instead=lambda right, _, x: x + 0 * right(x.detach()))
plant("energy_floor_halved", (), "levels", stages.FrameEnergy, lambda stage: {"floor": stage.floor / 2})
plant("energy_at_the_other_end", (), "value", stages.JoinEnergy, lambda _: {"place": "last"})
ENERGY_FAULTS = {name: check for name, (_, check) in FAULTS.items() if "energy" in name}

# Kaldi pads only when told to, and its usual window is zero at the first sample.
PARAMS = {name: {"snip_edges": False, "window_type": "hamming"} for name in CENTRED[:2]}
PARAMS["mfcc"] = {"n_mels": 40}  # so that no band is empty, and noise reaches no floor


def _slaney_bank(n_fft, rate, f_max):
    return torchaudio.functional.melscale_fbanks(n_fft // 2 + 1, 0, f_max, 80, rate, "slaney", "slaney").T


def _energy(x, n_fft, hop, window, **options):
    z = torch.stft(x, n_fft, hop, len(window), window, return_complex=True, **options)
    return z.real**2 + z.imag**2


def vocoder():
    window = torch.hann_window(1024)
    bank = _slaney_bank(1024, 22050, 8000)

    def call(x):
        energy = _energy(functional.pad(x[:, None], (384, 384), "reflect")[:, 0], 1024, 256, window, center=False)
        return (bank @ (energy + 1e-9).sqrt()).clamp(min=1e-5).log()

    return call


@functools.cache
def _librosas_bank(**keywords):
    import librosa

    return librosa.filters.mel(**keywords, dtype=float)


def hifi_gan_mel(y, n_fft, num_mels, sampling_rate, hop_size, win_size, fmin, fmax, center=False):
    """It has the signature of HiFi-GAN's and BigVGAN's function, and librosa's bank as they do."""
    bank = _librosas_bank(sr=sampling_rate, n_fft=n_fft, n_mels=num_mels, fmin=fmin, fmax=fmax)
    padded = functional.pad(y[:, None], [(n_fft - hop_size) // 2] * 2, "reflect")[:, 0]
    energy = _energy(padded, n_fft, hop_size, torch.hann_window(win_size, dtype=y.dtype), center=center)
    return (torch.tensor(bank, dtype=y.dtype) @ (energy + 1e-9).sqrt()).clamp(min=1e-5).log()


_FIRST_FMIN = {}


def hifi_gan_mel_cached_without_fmin(y, fmin, **keywords):
    return hifi_gan_mel(y, fmin=_FIRST_FMIN.setdefault(repr(keywords), fmin), **keywords)


def hifi_gan_loss(prediction, target, **keywords):
    return functional.l1_loss(hifi_gan_mel(prediction, **keywords), hifi_gan_mel(target, **keywords))


def nemo(fault=None, use_grads=False):
    """Build NeMo's front end, which masks by multiplying, and returns the lengths beside the features."""
    window = torch.hann_window(400, periodic=False)
    bank = _slaney_bank(512, 16000, 8000)
    masks = {}

    def mask(lengths, size):
        if fault == "mask_cached_by_shape":
            return masks.setdefault((len(lengths), size), torch.arange(size) < lengths[:, None])
        return torch.arange(size) < lengths[:, None]

    def call(x, lengths):
        emphasised = torch.cat([x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]], 1)
        emphasised = emphasised * mask(lengths + (fault == "padding_leaks") * (x[:, -1] != 0), x.shape[1])
        energy = _energy(emphasised, 512, 160, window, pad_mode="constant") + (1e-5 if use_grads else 0)
        y = (bank @ energy + 2.0**-24).log()
        frames = (lengths - (fault == "one_frame_short_at_a_multiple") * (lengths < x.shape[1]).long()) // 160
        valid = mask(frames, y.shape[-1])[:, None]
        count = frames[:, None, None]
        counted = torch.ones_like(valid) if fault == "mean_over_the_padding" else valid
        centred = (y - (y * counted).sum(-1, keepdim=True) / counted.sum(-1, keepdim=True)) * valid
        spread = (centred.square().sum(-1, keepdim=True) / (count - 1) + 1e-30).sqrt()
        if fault == "lengths_changed":
            lengths += lengths % 160 == 0
        return centred / (spread + 1e-5), frames + (fault == "returned_lengths_off_by_one")

    return call


_KALDI = {"one_clip": True, "layout": "frames_bands"}
# For each front end, an implementation and an input, as a suite has them.
OTHERS = {
    "whisper": ({"function": "whisper:log_mel_spectrogram", "peak_over": "batch", "unsupported": "float64"}, {}),
    "kaldi_fbank": ({"function": "torchaudio.compliance.kaldi:fbank", **_KALDI}, {}),
    "kaldi_mfcc": ({"function": "torchaudio.compliance.kaldi:mfcc", **_KALDI}, {}),
    "nemo": ({"factory": "front_ends:nemo"}, {"lengths": "ragged"}),
    "vocoder_mel": ({"factory": "front_ends:vocoder", "unsupported": "ranks"}, {}),
    "mfcc": ({"factory": "torchaudio.transforms:MFCC", "peak_over": "batch"}, {}),
    "lfcc": ({"factory": "torchaudio.transforms:LFCC", "channel_axis": True}, {}),
}
