"""Whose fault an exception is: a deliberate refusal, a bug in the implementation, or a fault of spectrobench."""

from unittest import mock

import numpy as np
import pytest
import torch

import algorithms
from helpers import check_here, check_only, make_case
from spectrobench.errors import CannotRun
from spectrobench.results.messages import Diagnose
from spectrobench.worker.causes import diagnose

TILES = [1] * 8


def reworded():
    try:
        return TILES[9]
    except Exception as error:
        raise RuntimeError("the kernel failed") from error


def looked_up():
    try:
        return {}["kernel"]
    except KeyError:
        raise ValueError("no kernel for this") from None


def refuses():
    raise ValueError("not this")


def asserts():
    assert not TILES, "not this"


def bug_inside_an_assertion():
    assert TILES[9], "not this"


def misuses_a_library():
    import scipy.signal

    scipy.signal.get_window("no such window", 4)


BUGS = {
    "index": lambda: TILES[9],
    "name": lambda: undefined,  # noqa: F821
    "shape": lambda: torch.ones(3).view(2),
    "dtypes": lambda: torch.ones(1, 1) @ torch.ones(1, 1, dtype=torch.long),
    "raise in torch": lambda: torch.nn.Dropout(2),
    "raise in numpy": lambda: np.stack([]),
    "raise in another library": misuses_a_library,
    "reworded": reworded,
    "inside an assertion": bug_inside_an_assertion,
}
REFUSALS = {
    "raise": refuses,
    "assert": asserts,
    "torch._check": lambda: torch._check(False, lambda: "not this"),
    "looked up": looked_up,
    "no kernel": lambda: torch.ones(2).long().softmax(0),
    "no half FFT": lambda: torch.fft.rfft(torch.ones(4, dtype=torch.bfloat16)),
}
WHEN = {
    "shapes": lambda x: len(x) > 8 and x.ndim == 2,
    "views": lambda x: x.is_contiguous() and x.storage_offset() == 1,
    "bfloat16": lambda x: torch.is_autocast_enabled("cpu"),
}


def build(when, what):
    right = algorithms.stock(n_fft=128)

    def call(x):
        if WHEN[when](x):
            with torch.autocast("cpu", enabled=False):
                (BUGS | REFUSALS)[what]()
        return right(x)

    return call


def case_with(when, what, unsupported=(), **settings):
    declares = {"keywords": {"when": when, "what": what}, "unsupported": ["backward", *unsupported]}
    return make_case(f"{__name__}:build", declares=declares, input={"batch": 2, "samples": 1000}, **settings)


@pytest.mark.parametrize("bug", BUGS)
@pytest.mark.parametrize(
    ("name", "feature"), [pytest.param("shapes", "other_shapes", marks=pytest.mark.slow), ("views", "strided")]
)
def test_bug_on_a_probe_fails_and_names_the_declaration(name, feature, bug):
    check = check_only(case_with(name, bug), name)
    assert check.status == "fail" and check.frames
    assert f"`unsupported: [{feature}]`" in check.advice


@pytest.mark.parametrize(("name", "feature"), [("shapes", "other_shapes"), ("views", "strided")])
def test_declaration_that_a_failure_names_admits_it(name, feature):
    check = check_only(case_with(name, "index", [feature]), name)
    assert check.passed is not False and not check.refused


@pytest.mark.parametrize("refusal", REFUSALS)
@pytest.mark.parametrize("name", [pytest.param("shapes", marks=pytest.mark.slow), "views"])
def test_deliberate_refusal_of_a_probe_passes_and_is_recorded(name, refusal):
    check = check_only(case_with(name, refusal), name)
    assert check.status == "pass" and check.refused


@pytest.mark.parametrize("bug", BUGS)
def test_bug_in_a_mode_fails_and_names_the_declaration(bug):
    verdict = check_here(case_with("bfloat16", bug, modes="bfloat16"))
    assert verdict.status == "fail"
    assert "`unsupported: [bfloat16]`" in verdict.check("value").advice


@pytest.mark.parametrize("refusal", REFUSALS)
def test_deliberate_refusal_of_a_mode_is_unsupported(refusal):
    with pytest.raises(CannotRun):
        check_here(case_with("bfloat16", refusal, modes="bfloat16"))


def typo_on_nan(n_fft):
    right = algorithms.stock(n_fft=n_fft)
    return lambda x: BUGS["name"]() if x.isnan().any() else right(x)


def test_misspelled_name_is_no_refusal_of_any_probe():
    assert check_only(make_case(f"{__name__}:typo_on_nan"), "non_finite").status == "fail"


def test_fault_in_a_step_of_the_diagnosis_is_told_and_the_next_step_still_runs():
    task = Diagnose(make_case("misbehaving:negative_bands"), ("value",), 0.1)
    with mock.patch("spectrobench.diagnosis.chain_search.near", None):
        found = diagnose.diagnose(task)
    assert "spectrobench itself failed at worker/causes/front_end_conventions.py" in found.error
    assert found.cause == diagnose.diagnose(task).cause != ""


SUITE = """
benchmarks:
  spec:
    transform: spectrogram
    implementations: {mine: {factory: "breaking:build", unsupported: other_shapes}}
    params: {n_fft: [64, 100]}
    input: {batch: 1, samples: 1000}
"""
# Plants a fault in spectrobench's own code, in the workers of one case.
BREAKING = """
import torchaudio
from spectrobench.worker.checks import levels
from spectrobench.worker.causes import diagnose
from spectrobench.worker.checks import expected

def build(n_fft):
    right = torchaudio.transforms.Spectrogram(n_fft)
    if n_fft != 64:
        return right
    {planted} = None
    return lambda x: {gain} * right(x)
"""


@pytest.mark.slow
@pytest.mark.parametrize("planted", ["expected.relative", "levels.QUIET"])
def test_fault_of_ours_in_a_worker_exits_4_and_the_other_cases_go_on(folder, planted):
    folder.write("spectrobench.yaml", SUITE)
    folder.write("breaking.py", BREAKING.format(planted=planted, gain=1))
    folder.call("verify", "--json", "out.json", expect=4, our_fault=True)
    assert [case["status"] for case in folder.json("out.json")["cases"]] == ["skipped", "pass"]


@pytest.mark.slow
def test_crash_of_the_diagnosis_is_shown_beside_the_failure(folder):
    folder.write("spectrobench.yaml", SUITE)
    folder.write("breaking.py", BREAKING.format(planted="diagnose.own_trial", gain=2))
    output = folder.call("verify", "--case", "n_fft=64", expect=1, our_fault=True)
    assert "the search for a cause stopped: spectrobench itself failed" in output


def test_fault_of_ours_in_the_driver_exits_4_without_a_traceback(folder):
    with mock.patch("spectrobench.cli.choice.select", side_effect=ZeroDivisionError("planted")):
        output = folder.call("list", "quick", expect=4, our_fault=True)
    assert "cli/choice.py" in output and "ZeroDivisionError: planted" in output
