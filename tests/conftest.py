import pytest
import torch

from helpers import ROOT, Folder, make_suite, shared_interpreter
from spectrobench.isolation.sources import Sources
from spectrobench.verification import Verifier

torch.set_num_threads(1)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("cuda") and not torch.cuda.is_available():
            item.add_marker(pytest.mark.skip(reason="no CUDA device"))


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture(scope="session")
def interpreter():
    return shared_interpreter()


@pytest.fixture(scope="session")
def sources():
    return Sources(str(ROOT), (str(ROOT / "tests"),))


@pytest.fixture(scope="session")
def isolated(interpreter, sources):
    """The whole verify stage, on a suite or on the arguments of `make_suite`."""

    def verify(*arguments, suite=None, **keywords):
        suite = suite or make_suite(*arguments, **keywords)
        return [each.verdict for each in Verifier(interpreter, sources, suite).verify(suite.cases, None)]

    return verify
