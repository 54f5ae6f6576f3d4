"""Gradients of a module's trainable parameters."""

from dataclasses import replace

import pytest

from helpers import NOT_NUMERICAL, STRUCTURAL, check_here, check_seed, failed, make_case
from learnable import FAULTS
from spectrobench.suite.load import load
from spectrobench.suite.select import select
from spectrobench.worker.sampling.timed_pass import Pass
from spectrobench.worker.subjects.workload import workload_for

SIZES = {"n_fft": 128, "n_mels": 10}
# Declaring float64 unsupported changes nothing in these, so they run once for each fault and not twice.
OTHER_CHECKS = NOT_NUMERICAL | {"levels", "quiet_cells", "second_order"}


def case_of(transform="mel_spectrogram", unsupported=(), seed=0, settings=(), **keywords):
    declares = {"keywords": SIZES | keywords, "unsupported": list(unsupported)}
    given = {"batch": 2, "samples": 2000, "seed": seed}
    return make_case("learnable:Mel", transform, SIZES, declares, input=given, **dict(settings))


@pytest.mark.parametrize(
    "unsupported", [[], pytest.param(["float64"], marks=pytest.mark.slow)], ids=["float64", "float32"]
)
@pytest.mark.parametrize("fault", FAULTS)
def test_planted_fault_is_caught_and_its_parameter_named(fault, unsupported):
    verdict = check_here(
        case_of(unsupported=unsupported, fault=fault), without=OTHER_CHECKS if unsupported else STRUCTURAL
    )
    assert failed(verdict) == {"parameters"}
    assert FAULTS[fault] in verdict.reason


@pytest.mark.slow
def test_correct_modules_pass_in_each_combination_of_transform_guard_and_dtype():
    for seed in range(12):
        transform, guard = ["mel_spectrogram", "log_mel"][seed // 2 % 2], ["none", "relu", "abs"][seed % 3]
        verdict = check_seed(case_of(transform, ["float64"][: seed % 2], seed, guard=guard))
        assert (verdict.status, verdict.check("parameters").status) == ("pass", "pass"), (seed, verdict.reason)


def test_module_without_parameters_is_not_asked():
    assert check_here(make_case()).check("parameters") is None


@pytest.mark.parametrize("asked", [False, True])
def test_timed_backward_includes_them_only_when_the_suite_asks(asked):
    case = case_of(settings={"parameter_gradients": asked}, fault="bank_gradient_wanders")
    timed = Pass(workload_for(case), "backward")
    timed.time_once()
    assert len(timed.workload.learned) == (3 if asked else 0)
    assert ("determinism" in failed(check_here(case))) == asked
    assert (case.version_hash == case_of(fault="bank_gradient_wanders").version_hash) != asked


@pytest.mark.parametrize("asked", [False, True])
def test_known_issue_withholds_a_timing_that_includes_them(asked):
    known = [{"case": "*", "check": "parameters", "reason": "it is spare"}]
    verdict = check_here(case_of(settings={"parameter_gradients": asked, "known_issues": known}, fault="gain_unused"))
    assert (verdict.status, verdict.counts) == ("known", not asked)


@pytest.mark.slow
def test_shipped_suite_passes_for_each_library():
    for case in select(load("training").cases, ["nnaudio/*/cpu", "torchaudio/n_fft=400/cpu", "auraloss/*/cpu"]):
        verdict = check_here(replace(case, batch=2, samples=4000), without=NOT_NUMERICAL | {"levels", "second_order"})
        assert verdict.status == "pass", verdict.reason
