"""Limits, conditioning, declarations and known issues."""

import re
from dataclasses import replace

import numpy as np
import pytest
import soundfile

from helpers import check_fully, check_here, check_with, failed, make_case
from spectrobench.report import failures
from spectrobench.suite.load import load
from spectrobench.suite.select import select
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import workload_for

SCALED = "faults:gradient_scaled_by_a_twentieth_of_a_percent"
MEL = {"n_fft": 200, "n_mels": 64}


def recorded(tmp_path, audio):
    soundfile.write(tmp_path / "clip.wav", audio, 16000, subtype="FLOAT")
    return {"file": str(tmp_path / "clip.wav"), "batch": 2, "samples": 3000}


TONE = 0.5 * np.sin(2 * np.pi * 1000 * np.arange(6000) / 16000)


def test_magnitude_gradient_on_a_tone_is_undecided_and_fails_nothing():
    verdict = check_here(make_case(params={"n_fft": 128, "power": 1}))
    assert verdict.status == "pass"
    assert "gradient on a full-scale tone: too ill-conditioned to decide" in verdict.check("levels").notes


def test_cotangent_whose_bins_cancel_is_undecided_not_wrong():
    verdict = check_here(make_case(params={"n_fft": 123, "win_length": 95, "power": "complex", "onesided": False}))
    assert verdict.status == "pass", verdict.reason
    assert "gradient on a zero-stride cotangent: too ill-conditioned to decide" in verdict.check("layout").notes


def test_ill_conditioned_recording_decides_little_so_noise_is_checked_too(tmp_path):
    settings = {"params": {"n_fft": 128, "power": 1}, "input": recorded(tmp_path, TONE)}
    verdict = check_here(make_case(**settings))
    assert (verdict.status, verdict.check("gradient").decided < 0.2) == ("pass", True)
    assert verdict.check("sensitivity").error < 1e-4
    assert failed(check_here(make_case(SCALED, **settings))) == {"gradient"}


def test_silent_recording_is_no_evidence_either(tmp_path):
    assert failed(check_here(make_case(SCALED, input=recorded(tmp_path, np.zeros(6000))))) == {"gradient"}


def test_the_recording_is_what_gets_verified(tmp_path):
    verdict = check_here(make_case("misbehaving:wrong_on_quiet_recordings", input=recorded(tmp_path, TONE)))
    assert verdict.check("value").status == "fail"
    assert verdict.check("value").probe == "on the recording"


@pytest.mark.parametrize("transform", ["mel_spectrogram", "log_mel"])
def test_reported_sensitivity_is_really_caught(transform):
    case = make_case(None, transform, MEL)
    smallest = check_here(case).check("sensitivity").error
    trial = Trial(workload_for(case))
    gradient = trial.run(trial.x, trial.g)["gradient"]
    outcomes = [
        trial.drawn(0).compare("gradient", "gradient", gradient * (1 + size), "").status
        for size in (0, 1.01 * smallest)
    ]
    assert outcomes == ["pass", "fail"]
    assert smallest < 0.01


def test_declared_tolerance_replaces_the_limit_and_widens_the_other_checks():
    verdict = check_here(make_case(SCALED, tolerances={"gradient": "2e-3", "finite_differences": 5e-3}))
    assert (verdict.status, verdict.check("gradient").limit) == ("pass", 2e-3)
    assert failed(check_here(make_case(tolerances={"value": 1e-9}))) == {"value"}


def test_tolerance_for_another_device_or_dtype_does_not_apply():
    elsewhere = [{"device": "cuda", "limit": 1e-3}, {"dtype": "float64", "limit": 1e-3}]
    assert failed(check_here(make_case(SCALED, tolerances=elsewhere))) == {"gradient"}


@pytest.mark.parametrize("check", ["value", "gradient", "determinism", None])
def test_limits_that_let_one_percent_through_yield_no_pass(check):
    assert failed(check_here(make_case(tolerances=[{"check": check, "limit": 0.02}]))) == {"sensitivity"}


def test_failure_says_where_the_error_lies():
    padding = check_here(make_case("faults:padding_backward_wrong_above_65536_samples"))
    assert re.search(
        r"worst at row 0, sample 69,9\d\d; all errors lie in the last 128 samples", failures.failure(padding)
    )
    assert "all errors lie in bin 37" in check_here(make_case("faults:one_wrong_bin")).check("value").detail


@pytest.mark.parametrize(
    ("factory", "stage"), [("nan_in_backward", "mel stage, backward"), ("negative_bands", "log stage, forward")]
)
def test_nan_in_a_training_step_is_reported_with_its_stage(factory, stage):
    assert f"first non-finite in the {stage}" in failures.failure(
        check_here(make_case(f"misbehaving:{factory}", "spectral_loss", MEL))
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_training_step_passes_every_check(seed):
    verdict = check_fully(make_case(None, "spectral_loss", {}, input={"samples": 4100, "seed": seed}))
    assert {check.status for check in verdict.checks} == {"pass"}, verdict.reason


@pytest.mark.parametrize(
    ("factory", "check"),
    [
        ("second_order_scaled", "second_order"),
        ("zero_weighted_loss_still_sends_gradient", "zero_gradient"),
        ("wrong_backward_in_float64_alone", "finite_differences"),
    ],
)
@pytest.mark.slow
def test_training_step_catches(factory, check):
    assert check in failed(check_here(make_case(f"faults:{factory}", "spectral_loss", MEL)))


def test_implementation_may_take_the_log_itself():
    settings = {"transform": "log_mel", "params": MEL, "log": {"offset": 1e-5, "base": 10}}
    assert check_here(make_case("misbehaving:takes_the_log", declares={"takes_log": True}, **settings)).status == "pass"


def test_declared_floor_enters_the_oracle():
    settings = {"factory": "misbehaving:floor_added", "params": {"n_fft": 128, "power": 1}}
    assert check_here(make_case(**settings, declares={"floor": {"add": 1e-8}})).status == "pass"
    assert failed(check_here(make_case(**settings))) == {"levels", "quiet_cells"}


@pytest.mark.parametrize(
    ("factory", "feature", "check"),
    [
        ("faults:second_order_silently_dropped", "second_order", "second_order"),
        ("faults:clips_mixed_across_leading_axes", "ranks", "ranks"),
        ("faults:wrong_backward_in_float64_alone", "float64", "finite_differences"),
        ("misbehaving:forward_only", "backward", "gradient"),
    ],
)
def test_declared_gap_shows_as_unsupported_never_as_passed(factory, feature, check):
    verdict = check_here(make_case(factory, declares={"unsupported": [feature]}))
    assert verdict.status == "pass", verdict.reason
    assert (verdict.check(check).status, verdict.check(check).passed) == ("unsupported", None)


def test_backward_that_refuses_to_run_twice_is_noted_not_failed():
    verdict = check_here(make_case("misbehaving:backward_only_once", declares={"unsupported": ["second_order"]}))
    assert verdict.status == "pass", verdict.reason
    (note,) = verdict.check("purity").notes
    assert note == "it refuses a second backward through one graph: IndexError: pop from empty list"


@pytest.mark.slow
def test_declared_gaps_make_whole_cases_unsupported(isolated):
    declares = {"unsupported": ["odd_sizes", "float64", "cuda"]}
    verdicts = isolated(
        "algorithms:stock",
        params={"n_fft": [63, 64]},
        declares=declares,
        dtypes=["float32", "float64"],
        devices=["cpu", "cuda"],
    )
    assert [v.id for v in verdicts if v.status != "unsupported"] == ["bench/mine/n_fft=64/cpu/float32"]


@pytest.mark.slow
def test_gradcheck_catches_a_fault_of_its_small_configuration(isolated):
    verdicts = isolated("misbehaving:wrong_when_small", params={"n_fft": [64, 128]})
    assert all("gradcheck" in failed(verdict) for verdict in verdicts)


def test_gradgradcheck_catches_a_wrong_second_order():
    assert failed(check_here(make_case("faults:second_order_silently_dropped"), gradcheck=True)) == {"gradgradcheck"}


def test_kernel_for_one_size_is_not_blamed_for_the_small_configuration():
    verdict = check_here(make_case("misbehaving:only_the_suites_size"), gradcheck=True)
    assert [check.status for check in verdict.checks] == ["unsupported"] * 2


def known(check, case="mine"):
    return {"known_issues": [{"case": case, "check": check, "reason": "tracked upstream"}]}


def test_known_issue_off_the_timed_input_keeps_the_timing():
    verdict = check_with(make_case("faults:nan_gradient_at_silence", **known("levels")), "levels")
    assert (verdict.status, verdict.reason, verdict.counts) == ("known", "tracked upstream", True)


def test_known_issue_on_the_timed_input_withholds_the_timing():
    verdict = check_here(make_case(SCALED, **known("gradient")))
    assert (verdict.status, verdict.counts) == ("known", False)


@pytest.mark.parametrize("issue", [known("levels"), known("gradient", case="n_fft=12")])
def test_known_issue_excuses_nothing_else(issue):
    assert check_here(make_case(SCALED, **issue)).status == "fail"


def test_known_issue_is_flagged_once_it_no_longer_fails():
    verdict = check_here(make_case(**known("levels", case="*")))
    assert verdict.status == "pass"
    assert "no longer fails" in verdict.warnings[0]


@pytest.mark.parametrize("transform", ["Spectrogram", "MelSpectrogram"])
@pytest.mark.slow
def test_builtin_passes_the_opt_in_checks(transform):
    kind = "spectrogram" if transform == "Spectrogram" else "mel_spectrogram"
    extra = ["subnormals", "second_order_at_silence", "default_dtype", "two_threads", "in_place"]
    verdict = check_here(make_case(f"spectrobench.builtin:{transform}", kind, {}, extra_checks=extra))
    assert [verdict.check(name).status for name in extra] == ["pass"] * len(extra)
    assert verdict.status == "pass"


@pytest.mark.slow
def test_findings_suite_reproduces_each_defect(isolated):
    suite = load("findings")
    in_torch = replace(suite, cases=select(suite.cases, ["torchaudio", "nnaudio", "openai"]))  # see also test_ports.py
    found = {verdict.case.benchmark: failed(verdict) for verdict in isolated(suite=in_torch)}
    assert found.pop("subnormal_tail") <= {"subnormals"}  # only where torch uses AVX-512
    assert found == {
        "odd_mel_bank": {"value", "gradient"},
        "second_order_at_silence": {"second_order_at_silence"},
        "singular_power": {"levels"},
        "float16_overflow": {"levels"},
        "nan_at_silence": {"levels"},
        "mel_at_11025_hz": {"value", "gradient"},
        "mfcc_couples_clips": {"levels", "quiet_cells", "non_finite"},
        "whisper_couples_clips": {"levels", "quiet_cells", "non_finite", "life"},
    }


@pytest.mark.slow
def test_real_libraries_pass_with_their_declarations():
    verdicts = [check_fully(case) for case in select(load("libraries").cases, ["n_fft=512/cpu"])]
    assert {v.case.implementation: v.status for v in verdicts} == {
        "torchaudio": "pass",
        "nnaudio": "known",
        "auraloss": "pass",
    }
    assert all(verdict.counts for verdict in verdicts)


@pytest.mark.parametrize(
    ("window", "options"), [("kaiser", {"beta": 8}), ("hamming", {"alpha": 0.6}), ("hamming", {"beta": 0.4})]
)
def test_each_window_option_works_alone(window, options):
    assert check_here(make_case(params={"n_fft": 64, "window": window, "wkwargs": options})).status == "pass"
