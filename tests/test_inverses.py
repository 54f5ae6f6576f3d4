"""The inverse STFT, on complex input and in the middle of a chain."""

import numpy as np
import pytest
import soundfile

from helpers import check_here, check_seed, check_with, failed, make_case
from inverses import FAULTS
from spectrobench.errors import SuiteError

SIZES = {"n_fft": 64, "hop_length": 16}
SMALL = {"batch": 2, "samples": 1000}
TORCHAUDIO = "torchaudio.transforms:InverseSpectrogram"
CORRECT = [
    (TORCHAUDIO, {"n_fft": 64}),
    (TORCHAUDIO, {"n_fft": 65, "win_length": 40, "hop_length": 13, "normalized": True}),
    (TORCHAUDIO, SIZES | {"window_fn": "bartlett", "wkwargs": {"periodic": False}, "normalized": "frame_length"}),
    (TORCHAUDIO, SIZES | {"window_fn": "hamming", "center": False}),
    ("inverses:istft", SIZES),
    ("inverses:istft", {"n_fft": 64, "hop_length": 32, "center": "same"}),
    (None, {"n_fft": 63, "hop_length": 20, "window_fn": "blackman", "center": "same"}),
]


@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught_by_its_check(fault):
    case = make_case(
        "inverses:istft", "inverse_spectrogram", SIZES, {"keywords": SIZES | {"fault": fault}}, input=SMALL
    )
    assert FAULTS[fault] in failed(check_with(case, FAULTS[fault]))


@pytest.mark.slow
def test_correct_inverses_pass_over_ten_seeds():
    for seed in range(10):
        factory, params = CORRECT[seed % len(CORRECT)]
        verdict = check_seed(make_case(factory, "inverse_spectrogram", params, input=SMALL | {"seed": seed}))
        assert verdict.status == "pass", (seed, verdict.reason)


def test_timed_spectrum_is_one_that_no_signal_has_unless_it_is_a_recordings(tmp_path):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-1, 1, 2000), 16000)
    noise, recorded = (
        make_case(TORCHAUDIO, "inverse_spectrogram", SIZES, input=SMALL | more)
        for more in ({}, {"file": str(tmp_path / "a.wav")})
    )
    assert noise.transform.sample(noise.signals, 0)[:, [0, -1]].imag.all()
    z = recorded.transform.sample(recorded.signals, 0)
    back = recorded.transform.oracle().evaluate(z[0])["value"]
    assert back == pytest.approx(recorded.signals.audio(0)[0, : len(back)], abs=1e-6)
    assert check_here(recorded).status == "pass"


@pytest.mark.slow
@pytest.mark.parametrize("function", [{"function": "inverses:there_and_back"}, "spectrobench.builtin:FrontEnd"])
def test_chain_may_go_there_and_back(function):
    chain = [{"stft": SIZES}, {"affine": {"scale": 0.5}}, {"istft": {"hop_length": 16, "length": "clip"}}]
    case = make_case(None, chain, {"n_fft": 64}, implementations={"mine": function}, input=SMALL)
    assert [check_here(case, gradcheck).status for gradcheck in (False, True)] == ["pass", "pass"]


@pytest.mark.slow
def test_chain_may_go_back_and_there():
    chain = [{"istft": SIZES}, {"stft": {"n_fft": 128}}, "power", {"log": {"floor": 1e-5}}]
    assert check_here(make_case(None, chain, {}, input=SMALL)).status == "pass"


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ("[istft: {center: false}]", "istft.center: the hann windows add up to zero at some samples"),
        ("[istft: {n_fft: 64, hop_length: 64}]", "istft.hop_length: the hann windows add up to zero"),
        ("[istft: {hop_length: 1e9}]", "istft.hop_length: the hann windows add up to zero"),
        ("[istft: {win_length: 500}]", "istft.win_length: a window of 500 does not fit"),
        ("[stft, istft: {n_fft: 512}]", "istft.n_fft: n_fft 512 has 257 bins, not 201"),
        ("[stft, power, istft]", "istft needs a complex spectrum"),
        ("[preemphasis, istft]", "istft takes spectrum, but is given waveform"),
        ("[istft: {length: clip}]", "`length: clip` needs a chain that starts from a clip"),
        ("[istft], input: {lengths: ragged}", "an inverse has no ragged form"),
    ],
)
def test_inverse_that_cannot_work_names_its_cause(loaded, chain, message):
    with pytest.raises(SuiteError, match=message):
        loaded(f"benchmarks: {{mine: {{transform: {chain}}}}}")
