"""`identify` finds how to call a front end, and the chain that it computes."""

import subprocess

import numpy as np
import pytest
import torch
import yaml

import random_front_ends
from front_ends import OTHERS
from helpers import ROOT, identify, make_case, programs
from spectrobench.diagnosis.recipe import Recipe
from spectrobench.suite.transform import WrittenChain


def identified(entry, rate=16000):
    """Identify a front end from its factory or function alone. Return its case, and the chain that is printed."""
    given = {key: value for key, value in entry.items() if key in ("factory", "function", "keywords")}
    case = make_case(
        None, ["affine"], {}, implementations={"mine": given}, input={"samples": 16000, "sample_rate": rate}
    )
    found = identify(case)
    return found.case, WrittenChain(list(map(yaml.safe_load, found.chain)), rate, ROOT).chain({}, rate)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["whisper", "kaldi_mfcc", "nemo", "vocoder_mel", "mfcc"])
def test_named_front_end_is_recovered_from_its_library(name):
    entry, signal = OTHERS[name]
    named = make_case(None, name, {}, implementations={"mine": entry}, input=signal)
    case, chain = identified(entry, named.sample_rate)
    changes = Recipe.of(chain).changes_from(Recipe.of(named.definition.supplied({})))
    assert [change for change in changes if change.key not in ("align", "periodic") or name == "nemo"] == []
    assert (case.ragged, case.implementation.peak_over) == (named.ragged, named.implementation.peak_over)
    assert case.implementation.convention == named.implementation.convention


@pytest.mark.parametrize("seed", [1, *(pytest.param(seed, marks=pytest.mark.slow) for seed in (10, 16))])
def test_random_chain_is_recovered(seed):
    rate, stages = random_front_ends.chain(seed)
    _, chain = identified({"factory": "random_front_ends:build", "keywords": {"seed": seed}}, rate)
    x = np.random.default_rng(0).standard_normal(20_000) * np.logspace(1, -9, 20_000)
    found, right = (
        each.oracle().evaluate(x)["value"] for each in (chain, WrittenChain(stages, rate, ROOT).chain({}, rate))
    )
    np.testing.assert_allclose(found, right, rtol=1e-9, atol=1e-9)


def emphasised_magnitude(x):
    x = torch.cat([x[..., :1], x[..., 1:] - 0.95 * x[..., :-1]], -1)
    z = torch.stft(x, 128, 48, window=torch.hamming_window(128), center=False, return_complex=True)
    return z.abs().clamp(min=1e-4).log10()


@pytest.mark.slow
def test_spectrum_without_a_bank_is_given_none():
    _, chain = identified({"function": "test_identify:emphasised_magnitude"}, 8000)
    recipe = Recipe.of(chain)
    assert recipe["preemphasis"].coefficient == 0.95 and not {"mel", "bank"} & set(recipe.roles)


CRASHES_ON_A_BATCH = """
import os, signal
import numpy as np

def power(x):
    if x.ndim > 1:
        os.kill(os.getpid(), signal.SIGSEGV)
    frames = np.lib.stride_tricks.sliding_window_view(np.asarray(x), 64)[::32]
    return np.abs(np.fft.rfft(frames)) ** 2
"""


@pytest.mark.slow
def test_way_of_calling_that_crashes_does_not_end_the_search(folder):
    folder.write("one_clip.py", CRASHES_ON_A_BATCH)
    suite = folder.identified("one_clip:power", "--function", "--sample-rate", "16000")
    assert "one_clip: flat" in suite and "known_issues" not in suite


@pytest.fixture
def beside_the_tests(folder):
    folder.write("causes.py", (ROOT / "tests/causes.py").read_text().replace("from planting import backward", ""))
    return folder


@pytest.mark.slow
def test_printed_suite_passes_and_declares_what_is_refused(beside_the_tests):
    text = beside_the_tests.identified("causes:float32_alone", "--sample-rate", 16000)
    assert "not that this was meant" in text and "unsupported: [float64]" in text
    beside_the_tests.write("found.yaml", text)
    assert "1 passed" in beside_the_tests.call("verify", "found.yaml")


@pytest.mark.slow
def test_known_issue_that_it_prints_waives_only_that_probe_of_that_implementation(folder):
    folder.write("library.py", """
        import torch, torchaudio
        def build():
            stft = torchaudio.transforms.Spectrogram(64, power=None)
            return lambda x: torch.view_as_real(stft(x)).square().sum(-1).sqrt().square()
        def clipping():
            right = build()
            return lambda x: right(x.clamp(-1e4, 1e4))
    """)  # fmt: skip
    text = folder.identified("library:build", "--sample-rate", 16000)
    suite = yaml.safe_load(text)
    benchmark = suite["benchmarks"]["identified"]
    assert all(issue["case"] == "identified/library" and issue["probe"] for issue in benchmark["known_issues"])
    benchmark["implementations"]["other"] = "library:build"
    folder.write("found.yaml", yaml.safe_dump(suite))
    folder.call("verify", "found.yaml", "--json", "out.json", expect=1)
    assert {case["implementation"]: case["status"] for case in folder.json("out.json")["cases"]} == {
        "library": "known",
        "other": "fail",
    }
    benchmark["implementations"] = {"library": "library:clipping"}
    folder.write("found.yaml", yaml.safe_dump(suite))
    assert "not waived: levels" in folder.call("verify", "found.yaml", expect=1)


@pytest.mark.slow
def test_without_a_fit_it_prints_the_nearest_chain_and_what_is_left_over(beside_the_tests):
    text = beside_the_tests.identified("causes:odd_padding", "--sample-rate", 16000, expect=1)
    assert "NO FIT" in text and "the padding differs" in text and "mel: {sample_rate: 16000, n_mels: 24}" in text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["causes:absent"], "module causes has no absent"),
        (["causes:mel"], "add --function"),
        (["causes:dithered"], "the result is random"),
        (["causes:raising"], "in helper: raise ValueError"),
        (["no colon"], "should be written module:name"),
    ],
)
def test_what_cannot_be_identified_says_why(beside_the_tests, arguments, said):
    assert said in beside_the_tests.call("identify", *arguments, "--sample-rate", 16000, expect=2)


ODD_LIBRARY = """
    import os, warnings, librosa, numpy as np, scipy.fft, scipy.signal
    def pad(x, *how):
        assert x.ndim == 1  # padding each axis of a batch would take gigabytes
        return np.pad(x, *how)
    def spectra(x, window=np.hanning(128)):
        return abs(np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 128)[::48] * window)) ** 2
    def own_bank(x):
        warnings.warn("this library is chatty")
        print("and prints")
        return np.log(spectra(x) @ np.maximum(0, np.cos(np.arange(65)[:, None] / 4 - np.arange(9) * 2)) ** 2 + 1e-9)
    def own_window(x):
        return spectra(x, scipy.signal.windows.tukey(128, 0.7))
    def density(x):
        return scipy.signal.spectrogram(x, 8000, "hann", 128, 80, detrend=False)[2]
    def long_tails(x):
        return spectra(x) @ (1 + np.square(np.arange(65)[:, None] - np.arange(9) * 7.0)) ** -3
    def cepstra(x):
        power = spectra(x)
        bands, energy = power @ librosa.filters.mel(sr=8000, n_fft=128, n_mels=20, dtype=float).T, power.sum(1)
        y = scipy.fft.dct(np.log(np.where(bands == 0, 2.0**-52, bands)), norm="ortho")[:, :13]
        y[:, 0] = np.log(np.where(energy == 0, 2.0**-52, energy))
        return y
    def fixed_length(x):
        return spectra(pad(pad(x, (0, 90_020))[:90_020], 64, "reflect"))
    def cut_at_random(x):
        start = np.random.randint(max(0, len(x) - 96_000) + 1)
        x = pad(pad(x, (0, 96_000))[start : start + 96_000], 512, "reflect")
        return abs(np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 1024)[::960] * np.hanning(1024)))
    def repeated(x):
        return spectra(np.resize(x, 90_000))
    def without_the_first_sample(x):
        return spectra(pad(x[1:] - 0.97 * x[:-1], 64, "reflect"))
    def channel_last(x):
        _, _, channels = x.shape
        return np.stack([spectra(row[:, 0]) for row in x])
    def bands(x):
        return spectra(x) @ librosa.filters.mel(sr=8000, n_fft=128, n_mels=20, dtype=float).T
    def below_the_peak(x):
        return (librosa.power_to_db(bands(x), ref=np.max) + 80) / 80
    def without_c0(x):
        return scipy.fft.dct(np.log(bands(x) + 1e-6), norm="ortho")[:, 1:13]
    def standardised_audio(x):
        return np.log(bands((x - x.mean()) / np.sqrt(x.var() + 1e-7)) + 1e-6)
    def standardised_log1p(x):
        y = np.log1p(np.sqrt(spectra(x)))
        return (y - y.mean()) / (y.std() + 1e-5)
    def reflected_first_sample(x):
        x = pad(x, (1, 0), "reflect")
        return bands(pad(x[1:] - 0.97 * x[:-1], 64, "reflect"))
    def without_the_last_bin(x):
        return np.log(np.sqrt(spectra(x))[:, :-1] + 1e-6)
    def own_bank_centred(x):
        y = own_bank(x)
        return y - y.mean(0)
    def own_bank_stacked(x):
        y = own_bank(x)
        return y[: len(y) // 2 * 2].reshape(-1, 18)
    def own_window_complex(x):
        return np.fft.rfft(np.lib.stride_tricks.sliding_window_view(x, 128)[::48] * scipy.signal.windows.cosine(128))
    def masked(x):
        y = np.log(spectra(pad(x, (0, -len(x) % 100))) + 1e-3)
        y[max(0, (len(x) - 80) // 48) :] = 0
        return y
    def one_more_when_short(x):
        return spectra(pad(x, (0, 48 * (len(x) < 7000))))
    def energy_in_the_first_bin(x):
        frames = np.lib.stride_tricks.sliding_window_view(x, 128)[::48]
        frames = frames - frames.mean(1, keepdims=True)
        power = abs(np.fft.rfft(frames * np.hanning(128))) ** 2
        power[:, 0] = np.square(frames).sum(1)
        return np.log(np.maximum(power, 2.0**-23))
    def last_frame_masked(x):
        y = np.log(spectra(pad(x, 64)) + 1e-3)
        y[len(x) // 48 :] = 0
        return y
    def shrinking_window(x):
        return scipy.signal.stft(x, nperseg=128)[2]
    def stacked(x):
        y = np.log(spectra(x) + 1e-9)
        return y[: len(y) // 3 * 3].reshape(-1, 195)
    def by_shape(x):
        return spectra(np.append(x[0], x[1:] - 0.97 * x[:-1]))
    def crashing_on_silence(x):
        return spectra(x) if x.any() else os.abort()
    def no_spectrum(x):
        return np.sort(np.lib.stride_tricks.sliding_window_view(x, 128)[::48] * np.hamming(128))[:, ::4]
"""


def printed_for(folder, name, expect=0):
    """Return what `identify` prints to stdout, which is the suite, and to stderr."""
    folder.write("odd.py", ODD_LIBRARY)
    ran = subprocess.run(
        [programs() / "spectrobench", "identify", f"odd:{name}", "--function", "--sample-rate", "8000"],
        cwd=folder.path, capture_output=True, text=True,
    )  # fmt: skip
    assert ran.returncode == expect, ran.stdout + ran.stderr
    return ran.stdout, ran.stderr


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("own_bank", "odd_bank_2.npy. It differs from `mel:"),
        ("own_window", "odd_window.npy. It differs from a "),
        ("density", "the first by 0.5 and the last by 0.5 times as much"),
        ("long_tails", "odd_bank_2.npy"),
        ("cepstra", "frame_energy: {floor: 0, at_zero: 2.220446049250313e-16}"),
        ("fixed_length", "pad: {to: 90020}"),
        ("cut_at_random", "hop_length: 960"),
        ("without_the_first_sample", "pad: {left: -1}"),
        ("channel_last", "channel_axis: last"),
        ("below_the_peak", "subtract: true"),
        ("without_c0", "dct: {n_coefficients: 12, first: 1}"),
        ("standardised_audio", "normalize: {over: clip, std: true, eps_inside: 1e-7}"),
        ("standardised_log1p", "log: {offset: 1}"),
        ("reflected_first_sample", "pad: {left: 1, mode: reflect}"),
        ("without_the_last_bin", "It only keeps bins 0 to 63, of 65"),
        ("own_bank_centred", "log: {offset: 1e-9}"),
        ("own_bank_stacked", "odd_bank_2.npy"),
        ("own_window_complex", "odd_window.npy"),
        ("masked", "valid: {add: -80, per: 48}"),
        ("energy_in_the_first_bin", "join_energy: {overwrite: true}"),
        ("last_frame_masked", "valid: {per: 48}"),
        ("shrinking_window", "check: shapes"),
        ("stacked", "stack: {count: 3}"),
        ("by_shape", "It also takes (1, samples), but then gives another result"),
        ("crashing_on_silence", "check: levels"),
    ],
)
def test_untouched_suite_of_an_odd_library_passes(folder, name, said):
    folder.write("odd_bank.npy", "mine")
    suite, progress = printed_for(folder, name)
    assert said in suite and "chatty" not in suite and "identify: searching" in progress
    assert (folder.path / "odd_bank.npy").read_text().strip() == "mine"
    folder.write("found.yaml", suite)
    assert "no longer fails" not in folder.call("verify", "found.yaml")


@pytest.mark.slow
def test_other_count_of_frames_is_no_refusal_of_other_shapes(folder):
    text, _ = printed_for(folder, "one_more_when_short", expect=1)
    assert "NO FIT" in text and "unsupported: [other_shapes" not in text.partition("version: 1")[2]


@pytest.mark.slow
def test_code_that_repeats_a_clip_is_told_what_to_turn_off(folder):
    _, said = printed_for(folder, "repeated", expect=2)
    assert "1,873 frames, and they do not end in padding" in said


@pytest.mark.slow
def test_far_from_every_chain_it_prints_only_what_it_measured(folder):
    text, _ = printed_for(folder, "no_spectrum", expect=1)
    assert "the hop is 48 samples" in text and "32 bands" in text and yaml.safe_load(text) is None
