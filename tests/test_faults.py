import pytest

from algorithms import ALGORITHMS, SETTINGS
from faults import CATALOGUE
from helpers import NOT_NUMERICAL, check_here, check_with, failed, make_case
from spectrobench.suite.checks import CHECKS, Tier


def marks(fault):
    takes_long = fault.needs_isolation or CHECKS[fault.check].tier is Tier.OPT_IN
    return [pytest.mark.slow] if takes_long else []


@pytest.mark.parametrize("name", [pytest.param(name, marks=marks(fault)) for name, fault in CATALOGUE.items()])
def test_planted_fault_is_caught_by_its_check(name, isolated):
    factory, check, needs_isolation, arguments = CATALOGUE[name]
    if needs_isolation:
        (verdict,) = isolated(factory, **arguments)
    else:
        verdict = check_with(make_case(factory, **arguments), check)
    assert check in failed(verdict) | {verdict.failure.stopped_in}, verdict.reason
    assert not verdict.counts


@pytest.mark.slow
@pytest.mark.parametrize(("index", "name"), list(enumerate(ALGORITHMS)), ids=ALGORITHMS)
def test_correct_algorithm_passes(index, name):
    """Each has its own seeds. `perf.faults` runs every check on all of them."""
    for number, setting in enumerate(SETTINGS):
        case = make_case(f"algorithms:{name}", **setting, input={"seed": 5 * index + number, "batch": 2})
        verdict = check_here(case, without=() if number == 2 + index % 2 else NOT_NUMERICAL)
        assert verdict.status == "pass", (number, verdict.reason)


@pytest.mark.slow
@pytest.mark.parametrize(("index", "name"), list(enumerate(ALGORITHMS)), ids=ALGORITHMS)
def test_correct_algorithm_passes_torchs_own_checks(index, name):
    verdict = check_here(make_case(f"algorithms:{name}", **SETTINGS[index % 2 * 3]), gradcheck=True)
    expected = "unsupported" if name == "reentrant_checkpoint" else "pass"
    assert [check.status for check in verdict.checks] == [expected] * 2
