"""A failure names its cause, once, and names none that is not true."""

import pytest

import causes
import random_front_ends
from front_ends import OTHERS
from helpers import check_here, make_case, make_suite, renamed
from spectrobench.diagnosis.first_wrong_stage import how_the_bank_differs
from spectrobench.report import failures, png
from spectrobench.results import Check, Verdict
from spectrobench.results.messages import Diagnose
from spectrobench.verification.causes import SEARCH_SECONDS
from spectrobench.worker.causes.diagnose import diagnose

OTHER_CHECKS = {"purity", "zero_gradient", "second_order", "finite_differences", "layout", "ranks", "shapes", "views"}
OTHER_CHECKS |= {"live_results", "non_finite", "process", "life"}


def diagnosed(case):
    failed = tuple(check.name for check in check_here(case, without=OTHER_CHECKS).checks if check.status == "fail")
    assert failed
    found = diagnose(Diagnose(case, failed, seconds=SEARCH_SECONDS))
    assert found.error is None  # or a test that expects no cause would pass on a crash
    return found


def test_bank_whose_peaks_lie_to_both_sides_is_not_said_to_have_them_right():
    found, right = (causes.bank(**edges).numpy().T for edges in ({"f_min": 100, "f_max": 7000}, {}))
    assert "% low, and others" in how_the_bank_differs(found, right)


QUICK_CAUSES = {"librosas_conventions", "frames_first", "other_guard", "half_gradient", "dithered", "bins_too_close"}


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK_CAUSES else pytest.mark.slow) for name in causes.CAUSES]
)
def test_cause_is_named_or_absent(name):
    said, arguments = causes.CAUSES[name]
    cause = diagnosed(make_case(f"causes:{name}", **arguments)).cause
    assert all(part in cause for part in said.split(", ")) and bool(cause) == bool(said), cause


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2, 5, 8, 14])
def test_changed_conventions_are_named_exactly(seed):
    chain, _, _ = random_front_ends.changed(seed)
    keys = {"keywords": {"seed": seed}}
    cause = diagnosed(make_case("random_front_ends:build_changed", chain, {}, keys, input={"samples": 8000})).cause
    assert not random_front_ends.misnamed(seed, cause), cause


def test_keys_are_those_of_the_named_front_end():
    entry = OTHERS["kaldi_fbank"][0] | {
        "keywords": {"window_type": "hamming", "low_freq": 60, "remove_dc_offset": False}
    }
    cause = diagnosed(make_case(None, "kaldi_fbank", {}, implementations={"mine": entry})).cause
    assert {*cause.removeprefix("it matches with ").split(", ")} == {
        "`window_type: hamming`", "`low_freq: 60`", "`remove_dc_offset: false`",
    }  # fmt: skip


def test_peak_over_the_batch_is_named_as_its_declaration():
    case = make_case("torchaudio.transforms:MFCC", "mfcc", {})
    assert diagnosed(case).cause == "it matches with `peak_over: batch`"


def test_factor_of_a_loss_is_named():
    case = make_case("causes:doubled_loss", {"loss": [{"distance": "l2"}]}, {})
    assert diagnosed(case).cause == "on short clips the value is 2 times the right one"


@pytest.mark.slow
def test_one_cause_is_told_once_for_all_checks_and_cases_and_has_a_picture(isolated):
    params = causes.PARAMS | {"n_fft": [256, 512]}
    entry = {"factory": "torchaudio.transforms:MelSpectrogram", "keywords": params | {"n_fft": "$n_fft", "power": 1}}
    verdicts = isolated(suite=make_suite(None, "mel_spectrogram", params, implementations={"mine": entry}))
    (text,) = failures.by_cause(verdicts)
    assert text.count("it matches with `power: 1`") == 1 and "also failed: gradient" in text
    assert f"the same in:\n    {verdicts[1].id}" in text
    assert png.render(verdicts[0].failure.picture).startswith(b"\x89PNG")


def test_failures_without_a_known_cause_are_not_folded():
    verdict = Verdict.of(make_case(), "fail", checks=(Check("fail", 1.0, 0.1, name="value"),))
    assert len(failures.by_cause([verdict, renamed(verdict, id="another")])) == 2


@pytest.mark.slow
def test_exception_comes_with_the_users_frames_and_what_was_printed(isolated):
    (verdict,) = isolated("causes:raising")
    text = failures.failure(verdict)
    assert [frame.split(" in ")[1] for frame in verdict.failure.frames] == [
        "call: return helper(x)", 'helper: raise ValueError("no such band")',
    ]  # fmt: skip
    assert "tests/causes.py:" in text and "| built \\x1b[31m<b>" in text and "| line 4999" in text
    assert len(verdict.failure.printed) <= 21


@pytest.mark.slow
@pytest.mark.parametrize(("name", "is_advised"), [("stale_in_float64", False), ("float32_alone", True)])
def test_declaring_float64_is_advised_only_if_a_fresh_process_fails_too(isolated, name, is_advised):
    (verdict,) = isolated(f"causes:{name}", "mel_spectrogram", causes.PARAMS, {"unsupported": "other_shapes"})
    text = failures.failure(verdict)
    assert ("`unsupported: [float64]`" in text, "key lacks the dtype" in text) == (is_advised, not is_advised)
