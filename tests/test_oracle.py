from dataclasses import replace

import librosa
import numpy as np
import pytest
import scipy.signal

from differences import assert_derivatives_match_differences, error
from helpers import check_here, make_case
from spectrobench.stages import Port, Window
from spectrobench.transforms.params import MelParams

WINDOWS = {"hann": "hann", "hamming": "hamming", "blackman": "blackman", "bartlett": "bartlett"}
WINDOWS |= {"kaiser": ("kaiser", 12.0), "rectangular": "boxcar"}


def random_case(seed, factory=None, even=False, dtype="float64"):
    rng = np.random.default_rng(seed)

    def pick(*options):
        return options[rng.integers(len(options))]

    kind = pick("spectrogram", "mel_spectrogram", "log_mel")
    n_fft = int(rng.integers(16, 300))
    if even and kind != "spectrogram":
        n_fft += n_fft % 2
    params = {
        "n_fft": n_fft,
        "win_length": int(rng.integers(n_fft // 2, n_fft + 1)),
        "hop_length": int(rng.integers(4, n_fft + 20)),
        "pad": pick(0, 0, 7),
        "window_fn": pick(*WINDOWS),
        "power": pick(1, 2, 2, 1.5, 3, *([None] if kind == "spectrogram" else [])),
        "normalized": pick(False, True, "window", "frame_length"),
        "center": pick(True, True, False),
        "pad_mode": pick("reflect", "constant", "replicate", "circular"),
    }
    if kind == "spectrogram":
        params["onesided"] = pick(True, False)
    else:
        params |= {"sample_rate": pick(8000, 16000, 44100), "f_min": pick(0, 90.5), "f_max": pick(None, 3800)}
        params |= {"n_mels": pick(5, 12), "norm": pick(None, "slaney"), "mel_scale": pick("htk", "slaney")}
    log = {"log": pick({"offset": 1e-6}, {"floor": 1e-2, "base": 10})} if kind == "log_mel" else {}
    shape = {"batch": 1, "samples": int(rng.integers(900, 2500)), "seed": seed}
    if factory:
        factory += "Spectrogram" if kind == "spectrogram" else "MelSpectrogram"
    return make_case(factory, kind, params, input=shape, dtypes=[dtype], **log)


def by_librosa(case, x):
    p = MelParams(**case.keywords)
    log = case.definition.log
    window = scipy.signal.get_window(WINDOWS[p.window_fn], p.win_length)
    mode = {"replicate": "edge", "circular": "wrap"}.get(p.pad_mode, p.pad_mode)
    padded = np.pad(np.pad(x, p.pad), p.n_fft // 2 if p.center else 0, mode)
    y = librosa.stft(
        padded, n_fft=p.n_fft, hop_length=p.hop_length, win_length=p.win_length, window=window, center=False
    )
    y /= {False: 1, "frame_length": np.sqrt(p.n_fft)}.get(p.normalized, np.sqrt(np.sum(window**2)))
    if not p.onesided:
        y = np.concatenate([y, y[1 : (p.n_fft + 1) // 2][::-1].conj()])
    y = y if p.power is None else np.abs(y) ** p.power
    if case.definition.name != "spectrogram":
        scale = {"fmin": p.f_min, "fmax": p.f_max, "htk": p.mel_scale == "htk", "norm": p.norm}
        y = librosa.filters.mel(sr=p.sample_rate, n_fft=p.n_fft, n_mels=p.n_mels, dtype=float, **scale) @ y
    return np.log(np.maximum(y + log.offset, log.floor)) / np.log(log.base) if log else y


@pytest.mark.slow
@pytest.mark.xdist_group("librosa")  # its first import compiles for a quarter of a minute
@pytest.mark.filterwarnings("ignore:Empty filters")
@pytest.mark.parametrize("seed", range(40))
def test_value_matches_librosa(seed):
    case = random_case(seed)
    x = case.signals.audio(0)[0]
    assert error(case.transform.oracle().evaluate(x)["value"], by_librosa(case, x)) < 1e-12


def test_training_step_matches_finite_differences():
    case = make_case(None, "spectral_loss", {"n_fft": 32, "n_mels": 4}, layers=[10, 7, 6, 10])
    oracle = case.transform.oracle(replace(case.signals, dtype="float64", shape=(2, 95)))
    weights, v = np.random.default_rng(0).normal(size=(2, 77 + 48 + 70))
    assert_derivatives_match_differences(oracle, weights, np.array([0.7]), v)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(16))
@pytest.mark.parametrize("factory", ["torchaudio.transforms:", "spectrobench.builtin:"])
def test_implementations_agree_with_it_over_random_parameters(factory, seed):
    case = random_case(seed, factory, even="torchaudio" in factory, dtype="float64" if seed % 4 == 0 else "float32")
    verdict = check_here(case)
    assert verdict.status == "pass", (case.keywords, verdict.reason)


@pytest.mark.parametrize("name", list(WINDOWS)[:5])
def test_symmetric_windows_match_scipy(name):
    ours = Window(name, periodic=False, given=Port("frames", 33)).table
    assert error(ours, scipy.signal.get_window(WINDOWS[name], 33, fftbins=False)) < 1e-14


def test_second_derivative_at_silence_is_18():
    oracle = make_case(params={"n_fft": 16}).transform.oracle()
    direction = np.eye(64)[32]
    assert oracle.evaluate(np.zeros(64), np.ones((9, 9)), direction)["curvature"][32] == pytest.approx(18)


def test_empty_bands_of_torchaudios_defaults():
    (warning,) = make_case(None, "mel_spectrogram", {}).transform.stages[-1].warnings()
    assert warning.startswith("mel bands 0, 3, 6, 13 of 128 are empty")
