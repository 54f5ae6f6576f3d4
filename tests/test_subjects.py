"""The seam to the implementation: its kinds, and what a subject says that it lacks."""

import re
from dataclasses import replace
from unittest import mock

import pytest

from helpers import NOT_NUMERICAL, ROOT, check_here, failed, make_case
from spectrobench.suite.checks import CHECKS, FEATURES, IMPLICIT_FEATURES
from spectrobench.suite.kinds import KINDS, SubjectKind
from spectrobench.suite.modes import MODES
from spectrobench.worker.subjects import workload
from spectrobench.worker.subjects.subject import Subject

PACKAGE = ROOT / "verify/spectrobench"
SMALL = {"batch": 2, "samples": 300}


class ListSubject(Subject):
    """A kind of implementation that takes and returns nested lists."""

    def invoke(self, arguments):
        (x,) = arguments
        return x.new_tensor(self.selected(self.function(x.tolist())))


def times(x, factor):
    return [times(each, factor) for each in x] if isinstance(x, list) else factor * x


def doubling(factor, **keys):
    entry = {"function": f"{__name__}:times", "keywords": {"factor": factor}, **keys}
    return make_case(None, [{"affine": {"scale": 2}}], {}, implementations={"mine": entry}, input=SMALL)


@pytest.mark.parametrize(("factor", "failing"), [(2, set()), (2.01, {"value"})])
def test_new_kind_needs_only_a_class_and_a_row(factor, failing):
    kind = SubjectKind(name="lists", subject="", lacks={"backward": "a list has no gradient"})
    case = doubling(factor)
    convention = replace(case.implementation.convention, arrays="lists")
    case = replace(case, implementation=replace(case.implementation, convention=convention))
    with mock.patch.dict(KINDS, lists=kind), mock.patch.dict(workload._SUBJECT_CLASSES, lists=ListSubject):
        verdict = check_here(case, without=NOT_NUMERICAL)
        assert case.passes == ("forward",)
    assert failed(verdict) == failing
    assert verdict.check("gradient").detail == "a list has no gradient"


def test_numpy_code_lacks_a_gradient_and_torchs_modes_without_declaring_that():
    case = doubling(2, arrays="numpy")
    assert check_here(case, without=NOT_NUMERICAL).check("gradient").detail == "NumPy code has no gradient"
    supported = [name for name, mode in MODES.items() if not replace(case, mode=mode).declared_unsupported]
    assert supported == ["eager", "deterministic"]
    assert replace(case, device="cuda").declared_unsupported == "cuda"


def test_every_feature_that_is_needed_or_lacked_is_a_known_one():
    """A misspelled one would be a feature that every subject has."""
    named = {feature for check in CHECKS.values() for feature in check.needs}
    named |= {feature for each in (*KINDS.values(), *MODES.values()) for feature in each.lacks}
    for path in PACKAGE.glob("worker/checks/*.py"):
        named |= set(re.findall(r'\.(?:has|lacks)\("([^"]+)"\)', path.read_text()))
    assert named <= {*FEATURES, *IMPLICIT_FEATURES, *MODES}


def test_checks_ask_the_subject_and_never_test_its_kind():
    asks_elsewhere = re.compile(r"convention\.arrays|\.supports\(|implementation\.kind|(torch|numpy)_subject")
    assert [path.name for path in PACKAGE.glob("worker/checks/*.py") if asks_elsewhere.search(path.read_text())] == []


def test_few_files_know_that_a_training_step_is_more_than_its_front_end():
    looks_inside = re.compile(r"(?<!builtin)\.front_end\b|training import .*front_end_of")
    assert len([path for path in PACKAGE.rglob("*.py") if looks_inside.search(path.read_text())]) <= 5
