"""Parameters under a library's own names, and defaults that are the library's."""

import json

import jsonschema
import pytest
import torchaudio

from helpers import check_here, check_seed, failed, make_case, make_suite
from spectrobench.errors import SuiteError
from spectrobench.report import failures
from spectrobench.results.messages import Diagnose
from spectrobench.suite.json_schema import json_schema
from spectrobench.transforms.named import NAMED
from spectrobench.worker.causes.diagnose import diagnose
from spectrobench.worker.checks.siblings import _siblings

SHORT = {"batch": 2, "samples": 4000, "seed": 2}  # from this seed on, `check_seed` runs only the numerical checks
HIFI_GAN = {"n_fft": 256, "num_mels": 20, "sampling_rate": 24000, "hop_size": 64, "win_size": 200, "fmin": 30}
HIFI_GAN["fmax"] = None
VOCODER = {"function": "front_ends:hifi_gan_mel", "unsupported": "ranks"}
MFCC = {"factory": "torchaudio.transforms:MFCC", "channel_axis": True}
LFCC = {"factory": "torchaudio.transforms:LFCC", "channel_axis": True}
MELKWARGS = {"n_fft": 256, "hop_length": 100, "n_mels": 20, "norm": "slaney", "mel_scale": "slaney"}
AS_THEY_ARE = {
    "vocoder": ("vocoder_mel", HIFI_GAN, VOCODER),
    "vocoder at an odd rate": ("vocoder_mel", HIFI_GAN | {"sampling_rate": 11025}, VOCODER),
    "vocoder with its own center off": ("vocoder_mel", HIFI_GAN | {"center": False}, VOCODER),
    "vocoder with its own center on": ("vocoder_mel", HIFI_GAN | {"center": True}, VOCODER),
    "loss": ("mel_loss", HIFI_GAN, {"function": "front_ends:hifi_gan_loss"}),
    "mfcc": ("mfcc", {"n_mfcc": 12, "norm": None, "melkwargs": MELKWARGS}, MFCC),
    "lfcc": ("lfcc", {"n_filter": 20, "n_lfcc": 9, "speckwargs": {"n_fft": 128, "power": 1}}, LFCC),
}


def case_of(transform, params, entry=None):
    return make_case(None, transform, params, input=SHORT, **({"implementations": {"own": entry}} if entry else {}))


def cause_of(case):
    return diagnose(Diagnose(case, ("value",), seconds=20)).cause


@pytest.mark.slow
@pytest.mark.parametrize("name", AS_THEY_ARE)
def test_library_and_builtin_pass_with_exactly_the_keys_that_were_written(name):
    transform, params, entry = AS_THEY_ARE[name]
    for case in (case_of(transform, params, entry), case_of(transform, params)):
        assert case.arguments == params
        verdict = check_seed(case)
        assert verdict.status == "pass", failures.failure(verdict)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vocoder", "mfcc"])
def test_gradcheck_works_with_a_librarys_names(name):
    assert check_here(case_of(*AS_THEY_ARE[name]), gradcheck=True).status == "pass"


@pytest.mark.parametrize(
    ("transform", "theirs", "ours"),
    [
        (
            "vocoder_mel",
            {"num_mels": [20, 40], "hop_size": "5ms", "win_size": {"n_fft_ratio": 0.5}, "sampling_rate": 24000},
            {"n_mels": [20, 40], "hop_length": "5ms", "win_length": {"n_fft_ratio": 0.5}, "sample_rate": 24000},
        ),
        ("mel_loss", {"fmin": 20, "fmax_for_loss": [7000, None]}, {"f_min": 20, "f_max": [7000, None]}),
        ("nemo", {"nfilt": 64}, {"features": 64}),
        (
            "mfcc",
            {"melkwargs": {"n_fft": [256, 512], "hop_length": "10ms", "norm": "slaney"}},
            {"n_fft": [256, 512], "hop_length": "10ms", "mel_norm": "slaney"},
        ),
        ("lfcc", {"speckwargs": {"window_fn": "hamming"}}, {"window": "hamming"}),
    ],
    ids=range(5),
)
def test_either_name_gives_the_same_case_and_history(transform, theirs, ours):
    def essentials(params):
        return [(case.id, case.version_hash, case.transform) for case in make_suite(None, transform, params).cases]

    assert essentials(theirs) == essentials(ours)


@pytest.mark.parametrize("params", [{"melkwargs": None}, {"melkwargs": {}}, {"n_mels": 40, "melkwargs": {"pad": 1}}])
def test_factory_gets_each_key_where_it_was_written(params):
    assert case_of("mfcc", params).arguments == params


def test_each_mapping_of_a_list_keeps_its_own_names():
    mappings = [{"num_mels": 20}, {"n_mels": 40}]
    assert [case.arguments for case in make_suite(None, "vocoder_mel", mappings).cases] == mappings


def test_variable_may_have_either_name_or_stand_for_a_whole_mapping():
    def arguments(transform, params, *names):
        entry = {"factory": "mylib:build", "keywords": {name: f"${name}" for name in names}}
        return list(case_of(transform, params, entry).arguments.values())

    names = "n_mels", "num_mels", "hop_size", "fmax", "center"
    assert arguments("vocoder_mel", {"num_mels": 20}, *names) == [20, 20, 256, 8000, False]
    assert arguments("vocoder_mel", {"n_mels": 20}, *names) == [20, 20, 256, 8000, "same"]
    assert arguments("mfcc", {"melkwargs": {"hop_length": "5ms"}}, "melkwargs", "hop_length") == [
        {"hop_length": 80},
        80,
    ]


@pytest.mark.parametrize(
    ("transform", "params", "message"),
    [
        ("vocoder_mel", "{n_mels: 20, num_mels: 20}", ".num_mels: n_mels and num_mels set the same parameter. Remove"),
        ("mel_loss", "{fmax: 8000, fmax_for_loss: null}", ".fmax_for_loss: fmax and fmax_for_loss set the same"),
        ("nemo", "{features: 64, nfilt: 64}", ".nfilt: features and nfilt set the same"),
        ("nemo", "{window_stride: null}", ".window_stride: it comes to 0 samples. Raise it, or give n_window_stride."),
        ("spectrogram", "{window: hann, window_fn: hann}", ".window_fn: window and window_fn set the same"),
        ("mfcc", "{n_fft: 256, melkwargs: {n_fft: 256}}", ".melkwargs.n_fft: n_fft and melkwargs.n_fft set the same"),
        ("mfcc", "{norm: slaney, melkwargs: {norm: null}}", ".norm: slaney is a norm of the mel bank, which is given"),
        ("mfcc", "{melkwargs: {norm: ortho}}", ".melkwargs.norm: should be 'slaney'"),
        ("mfcc", "{melkwargs: {nmels: 20}}", '.melkwargs: unknown key "nmels". Did you mean "n_mels"?'),
        ("mfcc", "{melkwargs: {sample_rate: 8000}}", '.melkwargs: unknown key "sample_rate"'),
        ("mfcc", "{melkwargs: [{n_fft: 256}]}", ".melkwargs: should be one mapping"),
        ("mfcc", "{melkwarg: {}}", ': unknown key "melkwarg". Did you mean "melkwargs"?'),
        ("lfcc", "{speckwargs: {win_length: 999}}", ".speckwargs.win_length: win_length 999 must lie between"),
        ("vocoder_mel", "{hop_size: 0.01ms}", ".hop_size: 0.01ms is less than one sample"),
        ("vocoder_mel", "{num_mels: [20, many]}", ".num_mels.1: should be a number"),
        (
            "vocoder_mel",
            "{fmax: 12000}",
            ".fmax: fmax 12000 is above the Nyquist frequency, 11025 Hz. Lower it, or raise sampling_rate.",
        ),
        ("stft_loss", "{reduction: sum}", ".reduction: only the mean is supported"),
    ],
    ids=range(17),
)
def test_mistake_is_told_in_the_names_that_were_written(loaded, transform, params, message):
    with pytest.raises(SuiteError) as raised:
        loaded(f"benchmarks:\n  a:\n    transform: {transform}\n    params: {params}\n")
    assert f":4: benchmarks.a.params{message}" in str(raised.value)


def test_advice_on_the_rate_uses_the_librarys_name():
    with pytest.raises(SuiteError, match="set sampling_rate: 24000 under params"):
        make_case(None, "vocoder_mel", {"num_mels": 20}, input={"sample_rate": 24000})


@pytest.mark.parametrize("transform", NAMED)
def test_empty_list_under_params_is_refused_at_any_depth(loaded, transform):
    for params, place in (
        ("{fft_sizes: []}", "fft_sizes"),
        ("{fft_sizes: [[512], []]}", "fft_sizes.1"),
        ("[{}, {melkwargs: {n_fft: [[]]}}]", "1.melkwargs.n_fft.0"),
    ):
        with pytest.raises(SuiteError, match=f"params.{place}: the list is empty"):
            loaded(f"benchmarks: {{a: {{transform: {transform}, params: {params}}}}}")


@pytest.mark.parametrize("transform", ["[stft]", "{loss: [distance: l1]}", "{reference: 'a:b'}"])
def test_own_parameter_may_be_an_empty_list_but_not_an_empty_axis(loaded, transform):
    (case,) = loaded(f"benchmarks: {{a: {{transform: {transform}, params: {{taps: [[]]}}}}}}")
    assert case.arguments == {"taps": []}
    with pytest.raises(SuiteError, match="params.taps"):
        loaded(f"benchmarks: {{a: {{transform: {transform}, params: {{taps: []}}}}}}")


def test_json_schema_knows_the_librarys_names():
    validator = jsonschema.Draft202012Validator(json.loads(json_schema()))

    def is_valid(transform, params):
        return validator.is_valid({"benchmarks": {"a": {"transform": transform, "params": params}}})

    assert all(is_valid(transform, params) for transform, params, _ in AS_THEY_ARE.values())
    assert not is_valid("mfcc", {"melkwargs": {"norm": "ortho"}})
    assert not is_valid("lfcc", {"speckwargs": {"n_mels": 20}})


def test_siblings_vary_keys_inside_a_mapping_and_never_give_two_names_for_one():
    def written(case):
        return [case.definition.naming.written(case.keywords | {key: value}) for key, value in others(case)]

    def others(case):
        return [(sibling.key, sibling.value) for sibling in _siblings(case, 4000)]

    mfcc = written(case_of("mfcc", {"melkwargs": {"n_mels": 80}}, MFCC))
    assert {"melkwargs": {"n_mels": 40}} in mfcc
    assert {"melkwargs": {"n_mels": 80, "norm": "slaney"}} in mfcc
    assert all(torchaudio.transforms.MFCC(**each) for each in mfcc[:2])
    assert HIFI_GAN | {"center": True} in written(case_of("vocoder_mel", HIFI_GAN, VOCODER))
    assert "center" not in dict(others(case_of("vocoder_mel", HIFI_GAN, VOCODER)))


@pytest.mark.slow
def test_bank_cached_without_a_librarys_key_is_caught(isolated):
    entry = VOCODER | {
        "function": "front_ends:hifi_gan_mel_cached_without_fmin",
        "unsupported": ["ranks", "other_shapes"],
    }
    (verdict,) = isolated(None, "vocoder_mel", HIFI_GAN, implementations={"own": entry}, input=SHORT)
    assert "a sibling with fmin=15" in verdict.check("siblings").probe


@pytest.mark.parametrize(
    ("transform", "params", "f_max"),
    [
        ("vocoder_mel", {}, 8000),
        ("vocoder_mel", {"fmax": None}, 11025),
        ("vocoder_mel", {"sample_rate": 24000}, 12000),
        ("vocoder_mel", {"sampling_rate": 8000}, 4000),
        ("mel_loss", {}, 11025),
        ("mel_loss", {"sampling_rate": 44100}, 22050),
        ("mel_loss", {"fmax_for_loss": 8000}, 8000),
    ],
)
def test_bands_of_a_vocoder_end_where_the_librarys_do(transform, params, f_max):
    assert case_of(transform, params).transform.every_stage[-2].f_max == f_max


@pytest.mark.slow
@pytest.mark.parametrize(("transform", "function"), [("vocoder_mel", "hifi_gan_mel"), ("mel_loss", "hifi_gan_loss")])
def test_code_that_stops_at_8_khz_fails_and_is_told_the_key_by_its_own_name(transform, function):
    params = {key: value for key, value in HIFI_GAN.items() if key != "fmax"}
    case = case_of(transform, params, {"function": f"front_ends:{function}", "keywords": HIFI_GAN | {"fmax": 8000}})
    assert "value" in failed(check_seed(case))
    assert cause_of(case).endswith("it matches with `fmax: 8000`")


@pytest.mark.slow
def test_diagnosis_names_the_mapping_that_a_key_belongs_in():
    case = case_of(
        "mfcc", {"n_mfcc": 12, "melkwargs": MELKWARGS | {"norm": None}},
        MFCC | {"keywords": {"n_mfcc": 12, "melkwargs": MELKWARGS}},
    )  # fmt: skip
    assert cause_of(case).endswith("it matches with `norm: slaney` in `melkwargs`")


@pytest.mark.slow
@pytest.mark.parametrize(("stated", "real"), [(True, True), (False, True), (True, False)])
def test_nemo_with_gradients_passes_only_where_the_suite_says_so(stated, real):
    entry = {"factory": "front_ends:nemo", "keywords": {"use_grads": real}}
    settings = {"input": SHORT | {"lengths": "ragged"}, "implementations": {"own": entry}}
    verdict = check_seed(make_case(None, "nemo", {"use_grads": stated}, **settings))
    assert verdict.status == ("pass" if stated == real else "fail")


def test_nemo_takes_its_window_in_samples_as_the_library_does():
    params = {"window_size": None, "n_window_size": 400, "stft_conv": False, "rng": None}
    case = case_of("nemo", params)
    assert (case.arguments, case.transform) == (params, case_of("nemo", {}).transform)
