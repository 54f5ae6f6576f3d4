import json

import pytest

from algorithms import ALGORITHMS, SETTINGS
from faults import CATALOGUE
from helpers import NOT_NUMERICAL, ROOT, STRUCTURAL, check_here, failed, make_case

FAILING_CHECKS = json.loads((ROOT / "tests/golden/faults.json").read_text())
PINNED_CHECKS = {"sensitivity"}.union(*FAILING_CHECKS.values())
# Which other checks these spoil depends on the order of the calls, or on how a probe's array happens to lie in memory.
BY_CHANCE = {"one_bad_call_in_ten", "frame_count_remembered_from_the_first_call", "input_strides_ignored"}


@pytest.mark.parametrize("name", CATALOGUE)
def test_planted_fault_is_caught_by_its_check(name, isolated):
    factory, check, needs_isolation, arguments = CATALOGUE[name]
    spared = STRUCTURAL | {"quiet_cells"} if name in FAILING_CHECKS else NOT_NUMERICAL | {"levels", "quiet_cells"}
    if needs_isolation:
        (verdict,) = isolated(factory, **arguments)
    else:
        verdict = check_here(make_case(factory, **arguments), without=spared - {check})
    failing = (failed(verdict) | {verdict.failure.stopped_in}) - {None}
    assert check in failing, verdict.reason
    assert not verdict.counts
    if name in FAILING_CHECKS.keys() - BY_CHANCE:
        assert sorted(failing & PINNED_CHECKS) == FAILING_CHECKS[name]


@pytest.mark.parametrize(("index", "name"), list(enumerate(ALGORITHMS)), ids=ALGORITHMS)
def test_correct_algorithm_passes(index, name):
    """Each has its own seeds. `perf.faults` runs every check on all of them."""
    for turn, setting in enumerate(SETTINGS):
        case = make_case(f"algorithms:{name}", **setting, input={"seed": 5 * index + turn, "batch": 2})
        verdict = check_here(case, without=() if turn == 2 + index % 2 else NOT_NUMERICAL)
        assert verdict.status == "pass", (turn, verdict.reason)


@pytest.mark.parametrize(("index", "name"), list(enumerate(ALGORITHMS)), ids=ALGORITHMS)
def test_correct_algorithm_passes_torchs_own_checks(index, name):
    verdict = check_here(make_case(f"algorithms:{name}", **SETTINGS[index % 2 * 3]), gradcheck=True)
    expected = "unsupported" if name == "reentrant_checkpoint" else "pass"
    assert [check.status for check in verdict.checks] == [expected] * 2
