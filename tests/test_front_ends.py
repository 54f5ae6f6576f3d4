"""Named front ends and chains: their definitions, planted faults, correct code and ragged batches."""

import numpy as np
import pytest
import torch
import torchaudio
import yaml
from torchaudio.compliance import kaldi

from differences import error
from front_ends import ALL, FAULTS, OTHERS, PARAMS
from helpers import ROOT, check_fully, check_here, check_seed, check_with, failed, make_case
from spectrobench.report import failures
from spectrobench.suite.load import load
from spectrobench.transforms.transform import Row

SHORT = {"batch": 2, "samples": 4000}
NOISE = np.random.default_rng(0).normal(size=5000)


def value(transform, params, x=NOISE):
    return make_case(None, transform, params).transform.oracle().evaluate(x)["value"]


def documented_chains():
    text = (ROOT / "docs/front-ends.md").read_text().partition("```yml\n")[2].partition("```")[0]
    return yaml.load(text, yaml.BaseLoader)


@pytest.mark.parametrize("name", ALL)
def test_named_front_end_is_the_chain_that_the_docs_give(name):
    x = NOISE * np.logspace(0, -9, len(NOISE))  # through every floor
    assert error(value(name, {}, x), value(documented_chains()[name], {}, x)) < 1e-12


@pytest.fixture
def in_float64():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize("seed", range(30))
def test_kaldis_keys_mean_what_they_do_in_torchaudio(seed, in_float64):
    rng = np.random.default_rng(seed)
    choices = {
        "sample_frequency": [8000, 16000, 22050],
        "frame_length": [25, 20.5, 9],
        "frame_shift": [10, 7.3, 30],
        "snip_edges": [True, False],
        "remove_dc_offset": [True, False],
        "preemphasis_coefficient": [0.97, 0, 0.5],
        "window_type": ["povey", "hanning", "hamming", "blackman", "rectangular"],
        "blackman_coeff": [0.42, 0.4],
        "num_mel_bins": [23, 15],
        "low_freq": [20, 0, 133],
        "high_freq": [0, -400, 3700],
        "subtract_mean": [True, False],
        "htk_compat": [True, False],
    }
    choices |= {"num_ceps": [13, 5], "cepstral_lifter": [22, 0]} if seed % 2 else {"use_power": [True, False]}
    params = {key: options[rng.integers(len(options))] for key, options in choices.items()}
    name, function = ("kaldi_mfcc", kaldi.mfcc) if seed % 2 else ("kaldi_fbank", kaldi.fbank)
    assert error(value(name, params), function(torch.tensor(NOISE)[None], **params).T.numpy()) < 1e-9, params


@pytest.mark.parametrize("own", [{"norm": None}, {"log": True}, {}], ids=str)
def test_cepstral_keys_mean_what_they_do_in_torchaudio(own, in_float64):
    x = NOISE * np.logspace(0, -6, len(NOISE))
    stft = {"n_fft": 256, "hop_length": 100}
    norm = own.get("norm", "ortho")
    log = own.get("log", False)
    mfcc = torchaudio.transforms.MFCC(8000, 12, norm=norm, log_mels=log, melkwargs={**stft, "n_mels": 20})
    lfcc = torchaudio.transforms.LFCC(8000, 20, 50, 3000, 12, norm=norm, log_lf=log, speckwargs=stft)
    shared = {**stft, "sample_rate": 8000, "norm": norm}
    ours = value("mfcc", {**shared, "n_mfcc": 12, "n_mels": 20, "log_mels": log}, x)
    assert error(ours, mfcc(torch.tensor(x)).numpy()) < 1e-9
    ours = value("lfcc", {**shared, "n_lfcc": 12, "n_filter": 20, "f_min": 50, "f_max": 3000, "log_lf": log}, x)
    assert error(ours, lfcc(torch.tensor(x)).numpy()) < 1e-9


def test_deltas_are_torchaudios():
    spectrum = torch.tensor(value(["stft", "power"], {}))
    theirs = torchaudio.functional.compute_deltas(spectrum, 7).numpy()
    assert error(value(["stft", "power", {"deltas": {"win_length": 7}}], {}), theirs) < 1e-12


def test_symmetric_triangles_fall_as_they_rise():
    stage = {"mel": {"n_mels": 3, "triangles": "symmetric"}}
    bank = make_case(None, ["stft", "power", stage], {}).transform.stages[-1].table
    edges = 700 * (np.geomspace(1, 1 + 8000 / 700, 5) - 1)
    expected = 1 - np.abs(40 * np.arange(201)[:, None] - edges[1:-1]) / np.diff(edges)[:-1]
    assert error(bank, expected.clip(min=0)) < 1e-12


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "name"), [(fault, name) for fault in FAULTS for name in FAULTS[fault][0]])
def test_planted_fault_is_caught(fault, name):
    _, check = FAULTS[fault]
    verdict = check_with(make_case(f"front_ends:{fault}", name, PARAMS.get(name, {}), input=SHORT), check)
    assert failed(verdict) & {check, "value", "gradient"}, verdict.reason


@pytest.mark.slow
@pytest.mark.parametrize("name", ALL)
def test_correct_front_end_passes_over_ten_seeds(name):
    """Even seeds run the built-in, and odd seeds another implementation."""
    other, given = OTHERS[name]
    for seed in range(10):
        settings = {"implementations": {"other": other}} if seed % 2 else {}
        verdict = check_seed(make_case(None, name, {}, input=SHORT | given | {"seed": seed}, **settings))
        assert verdict.status == "pass", (seed, failures.failure(verdict))


FRAMES = {"frame": {"length": 64, "hop": 24}}
BANDS = [{"stft": {"n_fft": 128}}, "power", {"mel": {"n_mels": 12}}]
CHAINS = {
    "waveform": [{"normalize": {"over": "clip", "std": True, "eps_inside": 1e-7}}, "preemphasis"],
    "frames": [{"pad": {"left": -5, "multiple": 100, "mode": "circular"}}, FRAMES, {"window": {"exponent": 0.5}}],
    "complex": [FRAMES, {"fourier": {"n_fft": 75}}, {"pad": {"left": 2, "mode": "reflect"}}, {"affine": {"shift": 1}}],
    "bare log": [*BANDS, "log", {"below_peak": {"range": 9, "subtract": True}}],
    "deltas": [*BANDS, {"log": {"offset": 1e-6}}, {"dct": {"n_coefficients": 12, "norm": None}}, "deltas", "deltas"],
    "fixed": [{"pad": {"to": 3000}}, *BANDS, {"pad": {"to": 60, "value": -1}}, {"normalize": {"over": "clip"}}],
    "no epsilon": [*BANDS, {"power": {"exponent": 0.3, "floor": 1e-12}}, {"normalize": {"std": True}}],
    "only the peak is free": [{"below_peak": {"range": 5, "subtract": True}}, {"below_peak": {"range": 4}}],
    "log near 1": [{"stft": {"n_fft": 64}}, {"power": {"exponent": 1}}, {"log": {"offset": 1}}],
    "view": [FRAMES],
    "coupled": [*BANDS, {"log": {"floor": 1e-10}}, {"below_peak": {"range": 4, "over": "batch"}}, "normalize"],
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CHAINS)
@pytest.mark.parametrize("settings", [{}, {"dtypes": "float64", "input": {"lengths": "ragged"}}], ids=["32", "64"])
def test_every_check_works_on_every_kind_of_chain(name, settings):
    case = make_case(None, CHAINS[name], {}, extra_checks="second_order_at_silence", **settings)
    check = check_here if settings else check_fully
    verdicts = [check(case), check_here(case, gradcheck=True)]
    assert [verdict.status for verdict in verdicts] == ["pass", "pass"], list(map(failures.failure, verdicts))
    passed = {check.name for verdict in verdicts for check in verdict.checks if check.passed}
    assert passed >= {"gradient", "second_order", "finite_differences", "levels", "layout", "gradgradcheck"}


@pytest.mark.parametrize("factory", ["one_wrong_element", "gradient_scaled_by_a_twentieth_of_a_percent"])
def test_released_fault_is_caught_in_a_chain_too(factory):
    assert failed(check_here(make_case(f"faults:{factory}", [{"stft": {"n_fft": "$n_fft"}}, "power"])))


@pytest.mark.parametrize(
    ("fault", "check", "text"),
    [
        ("mean_over_the_padding", "value", "on white noise"),
        ("padding_leaks", "lengths", "loud noise in the padding"),
        ("mask_cached_by_shape", "lengths", "other lengths"),
        ("one_frame_short_at_a_multiple", "lengths", "other lengths"),
        ("returned_lengths_off_by_one", "lengths", "wrong returned lengths"),
        ("lengths_changed", "lengths", "the lengths were changed"),
    ],
)
def test_fault_in_a_ragged_batch_is_caught(fault, check, text):
    case = make_case("front_ends:nemo", "nemo", {}, {"keywords": {"fault": fault}}, input={"lengths": "ragged"})
    assert any(text in each.probe for each in check_with(case, check).check(check).failures)


def test_ragged_row_is_that_row_alone_whatever_lies_in_the_padding():
    case = make_case(None, "nemo", {}, input={"lengths": "ragged"})
    lengths = case.signals.lengths
    oracle = case.transform.oracle()
    assert len(set(lengths)) == case.batch
    assert max(lengths) == case.samples
    assert [np.count_nonzero(row) for row in case.signals.audio(0)] == list(lengths)
    (padded,) = oracle.of_batch([Row(NOISE, length=1000)])
    assert error(padded["value"][:, :7], oracle.evaluate(NOISE[:1000])["value"]) < 1e-12
    assert not padded["value"][:, 6:].any()


@pytest.mark.slow
def test_shipped_suite_passes_or_fails_for_a_finding():
    verdicts = [check_here(case) for case in load("front-ends").cases if case.device == "cpu"]
    assert {v.id: v.status for v in verdicts if v.status != "pass"} == {"mfcc/nnaudio/n_fft=512/cpu/float32": "known"}
    assert all(verdict.counts for verdict in verdicts)
    coupled = {v.case.implementation for v in verdicts if any("clips are coupled" in text for text in v.warnings)}
    assert coupled == {"openai", "librosa"}


@pytest.mark.slow
@pytest.mark.parametrize("name", ["whisper", "mfcc"])
def test_finding_that_a_loud_clip_changes_a_quiet_one_holds_without_the_oracle(name):
    import whisper

    function = (
        whisper.log_mel_spectrogram if name == "whisper" else torchaudio.transforms.MFCC(melkwargs={"n_mels": 40})
    )
    x = torch.tensor(NOISE, dtype=torch.float32) * torch.tensor([[1], [1e-5]])
    assert error(function(x)[1].numpy(), function(x[1:])[0].numpy()) > 0.1
