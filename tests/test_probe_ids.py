"""Every result names its probe by an id that does not depend on what happened there."""

import re
from collections import defaultdict
from unittest import mock

import pytest
import torch

import algorithms
from helpers import check_here, make_case
from spectrobench.results.check import probe_id_for
from spectrobench.suite.checks import CHECKS, Tier, in_tier
from spectrobench.worker.checks import asking

SMALL = {"batch": 2, "samples": 2000}
SIZES = {"n_fft": 128, "n_mels": 10}
OPT_IN = [check.name for check in in_tier(Tier.OPT_IN) if check.name not in ("huge_clip", "endurance")]
CORRECT = {
    "chain": {"factory": "algorithms:stock", "input": SMALL},
    "opt-in checks": {"factory": "algorithms:stock", "extra_checks": OPT_IN, "input": SMALL},
    "training step": {"transform": "spectral_loss", "params": SIZES, "layers": [50, 8, 50], "input": SMALL},
    "loss": {"transform": "stft_loss", "params": {"fft_sizes": 32, "hop_sizes": 16, "win_lengths": 32}, "input": SMALL},
    "ragged": {"factory": "spectrobench.builtin:FrontEnd", "input": SMALL | {"lengths": "ragged"}},
    "learnable": {"factory": "learnable:Mel", "transform": "mel_spectrogram", "params": SIZES, "input": SMALL},
    "reference": {"factory": "pcen:loudness", "transform": {"reference": "pcen:loudness"}, "params": {}},
}


def results_of(case, only=None, gradcheck=False):
    """Return each check's results, before they are joined into the worst one."""
    found = {}

    def keep(name, results, worst=asking.worst):
        found[name] = results
        return worst(name, results)

    with mock.patch.object(asking, "worst", keep):
        check_here(case, gradcheck, without={check.name for check in in_tier(Tier.DEFAULT) if only} - {only})
    return found


@pytest.mark.parametrize("kind", ["chain", *(pytest.param(kind, marks=pytest.mark.slow) for kind in list(CORRECT)[1:])])
def test_each_probe_has_an_id_of_its_own(kind):
    case = make_case(**CORRECT[kind])
    for name, results in (results_of(case) | results_of(case, gradcheck=True)).items():
        labels = defaultdict(set)
        for result in results:
            assert re.fullmatch(r"[a-z0-9_]+", result.probe_id)
            # The check's own name is the id of a result that no function of probes.py has named.
            assert result.probe_id != name or result.kind == "not_run", result
            labels[result.probe_id, result.quantity].add(result.probe.removesuffix(" (maximum norm)"))
        assert [each for each in labels.values() if len(each) > 1] == [], name


def refuse(y):
    raise ValueError("not 3.14 of these")


def bug(y):
    return [][0]


# What an implementation does on one probe, and the status, kind and quantity that this must give.
OUTCOMES = {
    "right": (lambda y: y, "pass", "comparison", "value"),
    "wrong": (lambda y: y + 1, "fail", "comparison", "value"),
    "nan": (lambda y: y * torch.nan, "fail", "non_finite", "value"),
    "malformed": (lambda y: y[..., 1:], "fail", "malformed", ""),
    "bug": (bug, "fail", "exception", ""),
    "refusal": (refuse, "unsupported", "refusal", ""),
}
# For one probe of a check: its id, how an implementation can recognise it, and the outcomes that it can have.
PROBES = {
    "value": ("timed_input", lambda x: True, ["right", "wrong", "nan", "malformed"]),
    "levels": ("digital_silence", lambda x: not x.any(), ["right", "wrong", "nan", "malformed", "bug"]),
    "shapes": ("batch_of_33", lambda x: len(x) == 33, list(OUTCOMES)),
}


def on_one_probe(check, outcome):
    right = algorithms.stock(n_fft=128)
    return lambda x: OUTCOMES[outcome][0](right(x)) if PROBES[check][1](x) else right(x)


@pytest.mark.parametrize(("check", "outcome"), [(check, each) for check in PROBES for each in PROBES[check][2]])
def test_id_does_not_depend_on_the_outcome(check, outcome):
    declares = {"keywords": {"check": check, "outcome": outcome}, "unsupported": "backward"}
    case = make_case(f"{__name__}:on_one_probe", declares=declares, input=SMALL)
    (result,) = [each for each in results_of(case, only=check)[check] if each.probe_id == PROBES[check][0]]
    assert (result.status, result.kind, result.quantity) == OUTCOMES[outcome][1:]


def raises_on_a_second_call_with_one_tensor(n_fft):
    right = algorithms.stock(n_fft=n_fft)

    def call(x):
        x.calls = getattr(x, "calls", 0) + 1
        return bug(x) if x.calls > 1 else right(x)

    return call


def test_exception_that_ends_a_check_has_the_id_of_the_probe_that_met_it():
    right = results_of(make_case("algorithms:stock", input=SMALL), only="purity")["purity"]
    case = make_case(f"{__name__}:raises_on_a_second_call_with_one_tensor", input=SMALL)
    last = results_of(case, only="purity")["purity"][-1]
    assert (last.kind, last.probe_id) == ("exception", "new_data_at_same_address")
    assert last.probe_id in {result.probe_id for result in right}


def test_id_is_made_of_the_words_of_its_label():
    assert probe_id_for("a clip of 70,001 samples") == "clip_of_70001_samples"
    assert probe_id_for("shape (2, 3, 1000)") == "shape_2_3_1000"


def test_each_row_of_the_table_leads_to_a_function_of_its_name():
    assert [asking.function_of(check).__name__ for check in CHECKS.values()] == list(CHECKS)
