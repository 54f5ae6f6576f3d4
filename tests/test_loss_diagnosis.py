"""A loss or an inverse names its conventions too, and a loss the terms that its gradient lacks."""

from dataclasses import replace

import numpy as np
import pytest

import other_conventions
from helpers import check_only, make_case
from losses import SIZES
from spectrobench.diagnosis import relations
from spectrobench.report import failures
from spectrobench.results.messages import Diagnose
from spectrobench.stages import Port
from spectrobench.worker.causes import diagnose as diagnosis

SMALL = {"input": {"batch": 2, "samples": 4000}}
AMPLE = 60  # seconds, so that no result depends on the machine's speed
RESOLUTIONS = {"sizes": [list(sizes) for sizes in zip(*SIZES.values())]}
FIT = "on short clips it matches with "


def diagnose(task):
    found = diagnosis.diagnose(task)
    assert found.error is None  # or a test that expects no cause would pass on a crash
    return found


def task_for(case):
    failed = tuple(name for name in ("value", "gradient") if not check_only(case, name).passed) or ("levels",)
    assert check_only(case, failed[0]).passed is False
    return Diagnose(case, failed, AMPLE)


def planted(name, **keywords):
    """Make a case of the named transform, whose implementation has these other conventions."""
    if name == "stft_loss":
        return make_case("other_conventions:stft_loss", name, SIZES, {"keywords": keywords | RESOLUTIONS}, **SMALL)
    return make_case(f"other_conventions:{name}", name, {}, {"keywords": keywords}, **SMALL)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(9))
def test_changed_conventions_are_named_exactly(seed):
    name, _, entry = other_conventions.changed(seed)
    cause = diagnose(task_for(planted(name, **entry["keywords"]))).cause
    assert not other_conventions.misnamed(seed, cause), cause


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "keywords", "said"),
    [
        ("stft_loss", {"eps": 1e-7}, "`eps: 1e-7`"),
        ("stft_loss", {"mean": False, "eps": 1e-6}, "`eps: 1e-6`, `w_sc: 2`, `w_log_mag: 2`"),
        ("stft_loss", {"w_sc": 0, "center": False}, "`w_sc: 0`, `center: false` in `stft` of a written loss"),
        ("mel_loss", {"floor": 1e-3}, "`floor: 0.001` in `log` of a written loss"),
        ("mel_loss", {"f_min": 20, "mel_scale": "htk"}, "`f_min: 20`, `mel_scale: htk`"),
        ("mel_loss", {"weight": 45, "power": 2}, "`power: 2`, 45 times the `weight` of every term"),
        ("inverse_spectrogram", {"window": "hamming", "center": False}, "`window_fn: hamming`, `center: false`"),
    ],
)
def test_floors_weights_and_changes_that_hide_each_other_are_named(name, keywords, said):
    assert diagnose(task_for(planted(name, **keywords))).cause == FIT + said


def test_convention_is_named_where_only_the_gradient_failed():
    task = Diagnose(planted("stft_loss", window="hamming"), ("gradient",), AMPLE)
    assert diagnose(task).cause == FIT + "`window: hamming`"


def test_written_loss_gets_the_keys_of_its_chains():
    chain = [{"stft": {"n_fft": 128, "hop_length": 60, "win_length": 100}}, {"power": {"exponent": 1, "floor": 1e-8}}]
    terms = [{"distance": "relative", "of": chain}, {"distance": "l1", "of": [*chain, "log"]}]
    keywords = {"sizes": [[128, 60, 100]], "window": "blackman", "w_sc": 0.1}
    case = make_case("other_conventions:stft_loss", {"loss": terms}, {}, {"keywords": keywords}, **SMALL)
    said = "`window_fn: blackman` in `stft`, 0.1 times the `weight` of term 1 (`relative`)"
    assert diagnose(task_for(case)).cause == FIT + said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("one_resolution_detached", "the gradient lacks the terms at n_fft 64: on short clips it matches without"),
        ("gradient_off_by_two_percent", "the gradient is 1.02 times the right one"),
        ("normalised_by_the_prediction", ""),
        ("normalised_row_by_row", ""),
    ],
)
def test_fault_of_a_loss_is_named_or_absent(fault, said):
    case = make_case("losses:stft_loss", "stft_loss", SIZES, {"keywords": SIZES | {"fault": fault}}, **SMALL)
    assert diagnose(task_for(case)).cause == said


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("gradient_off_by_two_percent", "on short clips the gradient is 1.02 times the right one"),
        ("gradient_halved_on_long_clips", ""),
    ],
)
def test_loss_of_long_clips_is_diagnosed_on_short_ones_if_they_show_the_fault(fault, said):
    keywords = {"keywords": SIZES | {"fault": fault}}
    case = make_case("losses:stft_loss", "stft_loss", SIZES, keywords, input={"batch": 2, "samples": 16000})
    assert diagnose(task_for(case)).cause == said


def test_factor_is_named_despite_a_few_cells_that_are_far_off():
    right = np.random.default_rng(0).normal(size=(1, 1000))
    found = right / 2
    found[0, :10] *= -1
    assert next(relations.candidates(found, right, Port("waveform"), 1)).text == "is 0.5 times the right one"


@pytest.mark.parametrize("fault", ["envelope_taken_as_constant", "imaginary_part_at_nyquist_leaks"])
def test_fault_of_an_inverse_is_not_taken_for_a_convention(fault):
    params = {"n_fft": 64, "hop_length": 32}
    case = make_case("inverses:istft", "inverse_spectrogram", params, {"keywords": params | {"fault": fault}}, **SMALL)
    assert diagnose(task_for(case)).cause == ""


@pytest.mark.slow
def test_further_case_needs_no_search_for_what_was_found():
    task = task_for(planted("mel_loss", window="hamming"))
    first = diagnose(task)
    assert diagnose(replace(task, seconds=0)).cause == ""
    assert diagnose(replace(task, seconds=0, changes=first.changes)).cause == first.cause != ""


@pytest.mark.slow
def test_cause_reaches_the_failure_through_a_worker(isolated):
    keywords = {"keywords": {"window": "hamming"}}
    (verdict,) = isolated("other_conventions:inverse_spectrogram", "inverse_spectrogram", {}, keywords)
    assert f"cause: {FIT}`window_fn: hamming`" in failures.failure(verdict)


def test_loss_that_is_a_multiple_only_at_one_level_is_not_said_to_be_one():
    case = make_case("losses:half_of_l2", {"loss": [{"distance": "l2"}]}, {}, **SMALL)
    assert diagnose(task_for(case)).cause == ""
