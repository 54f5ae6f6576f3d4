"""Seeded chains in the style of real front ends, and seeded changes of their conventions, as a suite has them."""

import copy
import random
import re
from pathlib import Path

import yaml

from spectrobench.builtin import FrontEnd
from spectrobench.suite.transform import WrittenChain


def chain(seed):
    """Choose a front end, and return its sample rate and its stages."""
    rng = random.Random(seed)
    pick = rng.choice
    rate = pick([8000, 16000, 16000, 22050, 24000, 44100])
    length = pick([rate // 40, rate // 50, 400, 512, 1024, 2048 if rate > 16000 else 256])
    n_fft = pick([length + length % 2, 2 ** (length - 1).bit_length()])
    hop = pick([rate // 100, length // 4, length // 2])
    stages = [{"affine": {"scale": 32768}}] if rng.random() < 0.15 else []
    emphasis = {"coefficient": pick([0.97, 0.97, 0.95, 0.9])}
    if rng.random() < 0.25:
        stages += [{"frame": {"length": length, "hop": hop}}]
        stages += [{"normalize": {"over": "frame"}}] if rng.random() < 0.7 else []
        stages += [{"preemphasis": emphasis | {"first": "replicate"}}] if rng.random() < 0.7 else []
        stages += [{"window": {"name": pick(["povey", "hamming", "hann"]), "periodic": False}}]
        stages += [{"fourier": {"n_fft": n_fft, "align": "left"}}]
    else:
        stages += [{"preemphasis": emphasis}] if rng.random() < 0.25 else []
        stft = {"n_fft": n_fft, "win_length": length, "hop_length": hop, "center": pick([True, True, False, "same"])}
        stft |= {
            "window_fn": pick(["hann", "hann", "hamming", "blackman"]),
            "wkwargs": {"periodic": rng.random() < 0.7},
        }
        stft |= {"pad_mode": pick(["reflect", "reflect", "constant", "replicate"]), "normalized": rng.random() < 0.1}
        stages += [{"stft": stft}] + ([{"pad": {"right": -1}}] if rng.random() < 0.1 else [])
    stages.append({"power": pick([{"exponent": 2}] * 3 + [{"exponent": 1}, {"exponent": 1, "add": 1e-9}])})
    if has_bands := rng.random() < 0.9:
        mel = {"sample_rate": rate, "n_mels": pick([n for n in (23, 40, 64, 80, 100, 128) if n < n_fft / 4])}
        mel |= {
            "f_min": pick([0, 0, 20, 50, 125]),
            "f_max": min(rate / 2, pick([rate / 2, rate / 2, 7600, 8000, 3800])),
        }
        mel |= {"mel_scale": pick(["htk", "slaney"]), "norm": pick([None, "slaney"])}
        stages.append({"mel": mel | {"triangles": pick(["hz", "hz", "mel"])}})
    if rng.random() < 0.85:
        form = pick([{}, {}, {"base": 10}, {"base": 10, "gain": 10}, {"base": 10, "gain": 20}])
        stages.append({"log": form | {pick(["floor", "offset"]): pick([1e-10, 1e-7, 1e-6, 1e-5, 2.0**-24, 1e-2])}})
        if form and rng.random() < 0.4:
            stages.append({"below_peak": {"range": pick([8, 8, 6]) * min(form.get("gain", 1), 10)}})
        stages += [{"affine": {"scale": pick([0.25, 0.2]), "shift": pick([1, 0.9])}}] if rng.random() < 0.15 else []
        if has_bands and rng.random() < 0.2:
            stages.append({"dct": {"n_coefficients": pick([13, 20]), "lifter": pick([0, 22])}})
        if rng.random() < 0.2:
            stages.append({"normalize": pick([{}, {"std": True, "ddof": pick([0, 1]), "eps_outside": 1e-5}])})
    return rate, stages


CHOICES = {
    ("stft", "window_fn"): ["hann", "hamming", "blackman", "bartlett", "rectangular"],
    ("stft", "wkwargs"): [{"periodic": True}, {"periodic": False}],
    ("stft", "normalized"): [False, True, "frame_length"],
    ("stft", "center"): [True, False, "same"],
    ("stft", "pad_mode"): ["reflect", "constant", "replicate", "circular"],
    ("power", "exponent"): [2, 1],
    ("mel", "mel_scale"): ["htk", "slaney"],
    ("mel", "norm"): [None, "slaney"],
    ("mel", "f_min"): [0, 20, 40, 55, 125],
    ("mel", "f_max"): [8000, 7600, 7000, 6400, 4000],
    ("log", "base"): ["e", 10, 2],
    ("log", "floor"): [1e-10, 1e-5, 1e-7, 3e-4],
}


def changed(seed):
    """Return a log-mel chain, the same with one to three conventions changed, and the changed keys."""
    rng = random.Random(seed)
    n_fft = rng.choice([400, 512, 1024, 2048])
    before = {"stft": {"n_fft": n_fft, "hop_length": rng.choice([160, n_fft // 4])}, "power": {}}
    before |= {"mel": {"n_mels": rng.choice([40, 64, 80])}, "log": {}}
    for (word, key), values in CHOICES.items():
        before[word][key] = values[0]
    while True:
        after = copy.deepcopy(before)
        keys = rng.sample(list(CHOICES), 1 + seed % 3)
        for word, key in keys:
            after[word][key] = rng.choice(CHOICES[word, key][1:])
        stft = after["stft"]
        names = {key for _, key in keys}
        padding_is_unused = "pad_mode" in names and not stft["center"]
        periodicity_is_unused = "wkwargs" in names and stft["window_fn"] == "rectangular"
        if not padding_is_unused and not periodicity_is_unused:
            break
    if stft["window_fn"] == "rectangular":
        del stft["wkwargs"]
    before_and_after = ([{word: given} for word, given in each.items()] for each in (before, after))
    return *before_and_after, {key: after[word][key] for word, key in keys}


def _built(stages, rate):
    return FrontEnd(WrittenChain(stages, rate, Path()).chain({}, rate).stages)


def build(seed):
    rate, stages = chain(seed)
    return _built(stages, rate)


def build_changed(seed):
    return _built(changed(seed)[1], 16000)


def misnamed(seed, cause):
    """Tell whether the cause names other keys than those that were changed, or other values."""
    named = {key: yaml.safe_load(value) for key, value in re.findall(r"`(\w+): (.*?)`", cause)}
    named = {key: float(value) if key == "floor" else value for key, value in named.items()}
    return named != changed(seed)[2]
