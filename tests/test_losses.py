"""Losses: reading them, their oracle, and what their checks catch."""

import numpy as np
import pytest

from differences import error
from helpers import check_here, check_only, check_seed, make_case
from losses import FAULTS, SIZES
from spectrobench.errors import SuiteError
from spectrobench.transforms.transform import BY_TARGET, Row

SMALL = {"input": {"batch": 2, "samples": 2000}}
STFT = {"stft": {"n_fft": 64}}
MIXED = [
    {"distance": "l1"},
    {"distance": "l1", "weight": 0.1, "of": [STFT]},
    {"distance": "l2", "weight": 2, "of": [STFT, {"power": {"exponent": 0.3, "add": 1e-6}}]},
]
SUITE = """benchmarks:
  mine:
    transform:
      loss:
        - {distance: relative, weight: $w, of: [stft: {n_fft: $n_fft}, power]}
        - {distance: L1, of: vocoder_mel}
    params: {n_fft: [512, 2048], w: 0.5}
"""


def function(name, terms, **keys):
    implementations = {"mine": {"function": f"losses:{name}", **keys}}
    return make_case(None, {"loss": terms}, {}, implementations=implementations, **SMALL)


@pytest.mark.parametrize("distance", ["l1", "l2", "relative"])
def test_oracles_derivatives_match_its_differences(distance):
    chains = [], [STFT], [STFT, "power"], [STFT, "power", {"log": {"offset": 1}}, {"normalize": {"std": True}}]
    terms = [{"distance": distance, "weight": 1 + index, "of": of} for index, of in enumerate(chains)]
    oracle = make_case(None, {"loss": terms}, {}).transform.oracle()
    x, target, v = np.random.default_rng(0).normal(size=(3, 2, 300))
    g = np.array([0.7])
    step = 1e-6

    def ask(x, target):
        rows = oracle.of_batch([Row(a, g, d, target=b, by_target=True) for a, b, d in zip(x, target, v)])
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    found = ask(x, target)
    above = ask(x + step * v, target)
    below = ask(x - step * v, target)
    slope = (above["value"] - below["value"]) / (2 * step)
    by_target = (ask(x, target + step * v)["value"] - ask(x, target - step * v)["value"]) / (2 * step)
    assert error(found["tangent"], slope) < 1e-6
    assert np.vdot(found["gradient"], v) == pytest.approx(0.7 * slope[0, 0], rel=1e-6)
    assert np.vdot(found[BY_TARGET], v) == pytest.approx(0.7 * by_target[0, 0], rel=1e-6)
    assert error(found["curvature"], (above["gradient"] - below["gradient"]) / (2 * step)) < 1e-5


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught_by_its_check(fault):
    declares = {"keywords": SIZES | {"fault": fault}}
    case = make_case("losses:stft_loss", "stft_loss", SIZES, declares, **SMALL)
    assert check_only(case, FAULTS[fault]).passed is False


@pytest.mark.slow
def test_correct_losses_pass_over_ten_seeds():
    auraloss = "auraloss.freq:MultiResolutionSTFTLoss"
    mel = {"scale": "mel", "sample_rate": 8000, "n_bins": 8, "mag_distance": "l2", "w_lin_mag": 1, "window": "hamming"}
    choices = [
        (auraloss, {"channel_axis": True}, {}),
        ("losses:stft_loss", {}, {}),
        (None, {}, {}),
        (auraloss, {"channel_axis": True}, {"w_sc": 0}),
        (auraloss, {"channel_axis": True, "unsupported": "float64"}, mel),
    ]
    for seed in range(10):
        factory, declares, params = choices[seed % len(choices)]
        case = make_case(factory, "stft_loss", SIZES | params, declares, input={**SMALL["input"], "seed": seed})
        verdict = check_seed(case)
        assert verdict.status == "pass", (seed, verdict.reason)


@pytest.mark.slow
def test_written_loss_of_waveforms_complex_spectra_and_roots_passes_torchs_checks_too():
    for case in (function("mixed", MIXED), make_case(None, {"loss": MIXED}, {}, **SMALL)):
        assert [check_here(case, gradcheck).status for gradcheck in (False, True)] == ["pass", "pass"]


def test_term_of_weight_zero_must_not_spoil_the_loss():
    verdict = check_here(function("times_zero", [{"distance": "l2"}, {"distance": "relative", "weight": 0}]))
    assert "non-finite value on a silent target" in [each.probe for each in verdict.check("target").failures]


@pytest.mark.slow
def test_detached_target_passes_and_is_said_to_get_no_gradient():
    verdict = check_here(make_case("losses:detached_target", "stft_loss", SIZES, **SMALL))
    assert verdict.status == "pass"
    assert "gradient to the target: none flows" in verdict.check("target").notes


def test_terms_take_their_variables_from_params(loaded):
    small, large = loaded(SUITE)
    assert (small.id, small.sample_rate) == ("mine/builtin/n_fft=512/cpu/float32", 22050)
    assert [(term.distance, term.weight, term.of.n_fft) for term in large.transform.terms] == [
        ("relative", 0.5, 2048),
        ("l1", 1, 1024),
    ]
    assert loaded(SUITE.replace("L1,", "l1, weight: 1.0,")) == (small, large)
    assert loaded(SUITE.replace("L1", "l2"))[0].version_hash != small.version_hash


def test_only_a_list_of_lists_of_sizes_is_an_axis(loaded):
    suite = "benchmarks: {a: {transform: stft_loss, params: {fft_sizes: SIZES, hop_sizes: [5ms], win_lengths: 200}}}"
    assert [case.keywords for case in loaded(suite.replace("SIZES", "[256]"))] == [
        {"fft_sizes": [256], "hop_sizes": [80], "win_lengths": [200]}
    ]
    assert [case.transform.n_fft for case in loaded(suite.replace("SIZES", "[[256], [512]]"))] == [256, 512]
    with pytest.raises(SuiteError, match="params.hop_sizes: 1 hop_sizes for 2 fft_sizes"):
        loaded(suite.replace("SIZES", "[256, 512]"))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("L1", "l3", ":6: benchmarks.mine.transform.loss.1.distance: should be 'l1', 'l2' or 'relative'"),
        ("distance: L1, ", "", ':6: benchmarks.mine.transform.loss.1: missing key "distance"'),
        ("weight:", "wieght:", ':5: benchmarks.mine.transform.loss.0: unknown key "wieght". Did you mean "weight"?'),
        ("$w", "-1", ":5: benchmarks.mine.transform.loss.0.weight: should be greater than or equal to 0"),
        ("power]", "mel]", ":5: benchmarks.mine.transform.loss.0.of.1.mel: mel needs real values"),
        ("vocoder_mel", "mel_loss", "loss.1.of: mel_loss is a loss itself"),
        ("vocoder_mel", "[istft]", "loss.1.of: a loss compares waveforms"),
        ("- {distance: L1, of: vocoder_mel}", "- l1", ":6: benchmarks.mine.transform.loss.1: should be a mapping"),
        ("loss:", "los:", "or a mapping with `loss` or `reference`"),
        ("params:", "input: {lengths: ragged}\n    params:", "input.lengths: a loss has no ragged form"),
        ("params:", "input: {samples: 700}\n    params:", "too short for reflect padding at n_fft 2048"),
        ("params:", "implementations: {a: {function: 'a:b', one_clip: true}}\n    params:", "over the whole batch"),
    ],
    ids=range(12),
)
def test_loss_that_cannot_work_names_its_line_and_cause(loaded, old, new, message):
    with pytest.raises(SuiteError) as raised:
        loaded(SUITE.replace(old, new))
    assert message in str(raised.value)
