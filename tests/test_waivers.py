"""A case shows only evidence that applies to it, and a waiver hides nothing."""

import pytest

from helpers import check_with, failed, make_case
from spectrobench.report import failures


def waived(factory, **issue):
    known = [{"case": "*", "check": "LEVELS", "reason": "silence", **issue}]
    return check_with(make_case(f"misbehaving:{factory}", known_issues=known), "levels")


@pytest.mark.parametrize("factory", ["nan_at_silence_and_clips_integers", "refuses_silence_and_clips_integers"])
def test_waived_check_lists_every_failing_probe(factory):
    verdict = waived(factory)
    assert verdict.status == "known"
    assert all(probe in failures.failure(verdict) for probe in ("on digital silence", "on 16-bit integer scale"))


def test_probe_narrows_a_waiver():
    verdict = waived("nan_at_silence_and_clips_integers", probe="Non-finite")
    assert failed(verdict) == {"levels"}
    assert "non-finite" not in verdict.reason
    assert "  waived: levels: non-finite gradient on digital silence" in failures.failure(verdict)
    patterns = ["non-finite*", "integer scale", "rows of very * loudness"]
    assert waived("nan_at_silence_and_clips_integers", probe=patterns).status == "known"


def test_whole_id_of_a_probe_narrows_a_waiver_and_a_part_of_one_does_not():
    by_id = waived("nan_at_silence_and_clips_integers", probe="digital_silence").check("levels")
    assert {probe.probe_id for probe in by_id.failures if probe.status == "known"} == {"digital_silence"}
    by_part = waived("nan_at_silence_and_clips_integers", probe="digital_s").check("levels")
    assert {probe.status for probe in by_part.failures} == {"fail"}


def test_probe_that_matches_no_failure_waives_nothing_and_is_named():
    verdict = waived("nan_at_silence_and_clips_integers", probe="quiet")
    assert verdict.status == "fail"
    assert verdict.warnings == ("the known issue on levels (quiet) no longer fails here. Remove it.",)


@pytest.mark.parametrize("powers", [[1, 2], [2, 1]])
@pytest.mark.slow
def test_gradcheck_is_not_shared_between_cases_that_differ(isolated, powers):
    verdicts = isolated("misbehaving:wrong_when_small_at_power_1", params={"n_fft": 64, "power": powers})
    assert {v.case.params["power"]: v.check("gradcheck").passed for v in verdicts} == {1: False, 2: True}
