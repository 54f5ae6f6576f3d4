"""Kaldi's energy, which is a branch beside the chain, and its 16-bit scale."""

import itertools

import numpy as np
import pytest
import torch
from torchaudio.compliance import kaldi

from differences import error
from front_ends import ENERGY_FAULTS, OTHERS
from helpers import check_fully, check_here, check_seed, failed, make_case
from spectrobench.errors import SuiteError
from spectrobench.report import failures
from spectrobench.results.messages import Diagnose
from spectrobench.transforms.transform import Row
from spectrobench.worker.causes.diagnose import diagnose

FUNCTIONS = {"kaldi_fbank": kaldi.fbank, "kaldi_mfcc": kaldi.mfcc}
SHORT = {"batch": 2, "samples": 4000}
FRAMES = {"frame": {"length": 64, "hop": 32}}
BANDS = ["fourier", "power", {"mel": {"n_mels": 8}}]
BOTH = (True, False)


def torchaudios_case(name, params, keywords=None, **settings):
    entry = OTHERS[name][0] | ({"keywords": keywords} if keywords else {})
    return make_case(None, name, params, implementations={"torchaudio": entry}, **{"input": SHORT} | settings)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize(("raw", "htk", "floor"), list(itertools.product(BOTH, BOTH, (1, 0, 1e-3))))
def test_value_and_derivatives_are_torchaudios(name, raw, htk, floor):
    rng = np.random.default_rng([raw, htk, int(1000 * floor)])
    params = {"use_energy": True, "raw_energy": raw, "htk_compat": htk, "energy_floor": floor}
    others = "subtract_mean", "remove_dc_offset", "snip_edges", *(["use_log_fbank"] if name == "kaldi_fbank" else [])
    params |= {key: bool(rng.integers(2)) for key in others}
    scale = int(rng.choice([1, 32768]))
    chain = make_case(None, name, params | {"input_scale": scale}).transform
    x, v = rng.normal(size=(2, 3000)) * np.logspace(0, -7, 3000) / scale  # through every floor
    g = rng.normal(size=chain.output_shape(x.shape))

    def theirs(audio):
        torch.set_default_dtype(torch.float64)  # in which it makes its tables
        try:
            return FUNCTIONS[name](scale * audio[None], **params).T
        finally:
            torch.set_default_dtype(torch.float32)

    leaf, direction = torch.tensor(x, requires_grad=True), torch.tensor(v)
    value, tangent = torch.autograd.functional.jvp(theirs, leaf, direction)
    (gradient,) = torch.autograd.grad(theirs(leaf), leaf, torch.tensor(g), create_graph=True)
    (curvature,) = torch.autograd.grad(gradient, leaf, direction)
    ours = chain.oracle().evaluate(x, g, v)
    for quantity, found in {"value": value, "gradient": gradient, "tangent": tangent, "curvature": curvature}.items():
        assert error(ours[quantity], found.detach().numpy()) < 1e-9, (quantity, params)


@pytest.mark.slow
@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("seed", range(2, 6))
def test_torchaudio_passes_with_its_energy(name, seed):
    params = {"use_energy": True, "raw_energy": seed % 2 == 0, "htk_compat": seed > 3, "energy_floor": seed % 3}
    verdict = check_seed(torchaudios_case(name, params, input=SHORT | {"seed": seed}))
    assert verdict.status == "pass", failures.failure(verdict)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "params", "lengths"),
    [
        ("kaldi_fbank", {"raw_energy": False, "htk_compat": True, "subtract_mean": True}, "ragged"),
        ("kaldi_mfcc", {"energy_floor": 0, "input_scale": 32768}, "equal"),
    ],
)
def test_builtin_passes_every_check(name, params, lengths):
    case = make_case(None, name, params | {"use_energy": True}, input=SHORT | {"lengths": lengths})
    for verdict in (check_fully(case), check_here(case, gradcheck=True)):
        assert verdict.status == "pass", failures.failure(verdict)


@pytest.mark.parametrize("name", FUNCTIONS)
@pytest.mark.parametrize("fault", ENERGY_FAULTS)
def test_planted_fault_is_caught(name, fault):
    case = make_case(f"front_ends:{fault}", name, {"use_energy": True}, input=SHORT | {"seed": 2})
    assert ENERGY_FAULTS[fault] in failed(check_seed(case))


def test_code_that_leaves_out_the_16_bit_scale_fails():
    assert "value" in failed(check_seed(torchaudios_case("kaldi_fbank", {"input_scale": 32768}, {"dither": 0})))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "stated", "real", "said"),
    [
        ("kaldi_mfcc", {}, {"use_energy": True}, "`use_energy: true`"),
        ("kaldi_fbank", {}, {"use_energy": True}, "`use_energy: true`"),
        ("kaldi_fbank", {"use_energy": True}, {"use_energy": False}, "`use_energy: false`"),
        ("kaldi_fbank", {"use_energy": True}, {"raw_energy": False}, "`raw_energy: false`"),
        ("kaldi_mfcc", {"use_energy": True}, {"htk_compat": True}, "`htk_compat: true`"),
        ("kaldi_mfcc", {"use_energy": True}, {"energy_floor": 0.01}, "`energy_floor: 0.01`"),
        ("kaldi_fbank", {"input_scale": 32768}, {"dither": 0}, "`input_scale: 1`"),
    ],
)
def test_diagnosis_names_kaldis_key(name, stated, real, said):
    keywords = {key: value for key, value in (stated | real).items() if key != "input_scale"}
    task = Diagnose(torchaudios_case(name, stated, keywords), ("value", "levels"), seconds=20)
    assert diagnose(task).cause.endswith(f"it matches with {said}")


def spectral_energy(**keys):
    tail = [{"mel": {"n_mels": 8}}, {"log": keys}, "join_energy"]
    return [FRAMES, "fourier", "power", {"frame_energy": {"floor": 0} | keys}, *tail]


def test_energy_of_a_power_spectrum_is_the_sum_of_its_bins_and_only_an_exact_zero_is_replaced():
    x = np.concatenate([np.zeros(64), 1e-20 * np.random.default_rng(0).normal(size=64)])
    oracle = make_case(None, spectral_energy(at_zero=1e-16), {}).transform.oracle()
    silent, _, quiet = oracle.evaluate(x)["value"].T
    np.testing.assert_allclose(silent, np.log(1e-16))
    np.testing.assert_allclose(quiet[0], np.log(np.sum(np.abs(np.fft.rfft(x[64:])) ** 2)))


def test_builtin_passes_with_the_energy_of_a_power_spectrum():
    verdict = check_fully(make_case(None, spectral_energy(at_zero=2.0**-52), {}, input=SHORT))
    assert verdict.status == "pass", failures.failure(verdict)


def test_terms_of_a_loss_may_part_while_the_energy_is_on_its_way():
    chains = [[FRAMES, "frame_energy", *BANDS, *rest, "join_energy"] for rest in ([], ["log"])]
    terms = [{"distance": "l2", "of": chain} for chain in chains]
    x, v, target = np.random.default_rng(0).normal(size=(3, 500))

    def evaluate(chosen):
        oracle = make_case(None, {"loss": chosen}, {}).transform.oracle()
        return oracle.of_batch([Row(x, np.ones(1), v, target=target)])[0]

    together, alone = evaluate(terms), [evaluate([term]) for term in terms]
    assert all(error(together[name], alone[0][name] + alone[1][name]) < 1e-12 for name in together)


@pytest.mark.parametrize(
    ("chain", "message"),
    [
        ([FRAMES, "frame_energy", *BANDS], "1.frame_energy: the energy is never used. Add `join_energy`"),
        ([FRAMES, *BANDS, "join_energy"], "4.join_energy: no energy has been measured"),
        ([FRAMES, "frame_energy", "frame_energy"], "2.frame_energy: the energy of an earlier"),
        ([FRAMES, "frame_energy", *BANDS, "deltas", "join_energy"], "5.deltas: between `frame_energy` and"),
        ([FRAMES, "frame_energy", {"pad": {"right": -1}}], "2.pad: between `frame_energy` and"),
    ],
    ids=range(5),
)
def test_chain_whose_energy_cannot_be_joined_is_refused(chain, message):
    with pytest.raises(SuiteError, match=message):
        make_case(None, chain, {})
