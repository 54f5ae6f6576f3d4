import contextlib
import os

import pytest
import torch

import preloaded
import simulated_cuda
from helpers import SOURCES, Folder, Runtime, preloaders, shared_interpreter, verify_on
from spectrobench.suite.load import load

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # before any test imports ONNX Runtime
torch.set_num_threads(1)
preloaded.use(preloaders)


@pytest.fixture
def folder(tmp_path):
    return Folder(tmp_path)


@pytest.fixture
def loaded(tmp_path, monkeypatch):
    """The cases of a suite's text, saved in an empty working directory."""
    monkeypatch.chdir(tmp_path)

    def load_text(text):
        (tmp_path / "suite.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load("suite.yaml").cases

    return load_text


@pytest.fixture(scope="session")
def interpreter():
    return shared_interpreter()


@pytest.fixture(scope="session")
def sources():
    return SOURCES


@pytest.fixture(scope="module")
def browser():
    from browser import chromium  # a GPU host runs the CUDA tests without Playwright

    with chromium() as started:
        yield started


@pytest.fixture(scope="session")
def isolated():
    """The whole verify stage, on a suite or on the arguments of `make_suite`."""
    return lambda *arguments, **keywords: verify_on(shared_interpreter(), *arguments, **keywords)


@pytest.fixture(scope="session")
def simulation(tmp_path_factory):
    """The environment variables of the simulated CUDA runtime, with a GPU's ways of rounding turned on."""
    if reason := simulated_cuda.why_unavailable():
        pytest.skip(reason)
    rounding = {"SIMULATED_CUDA_PAIRS": "64", "SIMULATED_CUDA_ATOMICS": "1"}
    return simulated_cuda.build(tmp_path_factory.mktemp("cuda")) | rounding


@pytest.fixture(scope="session")
def simulated(simulation):
    with contextlib.closing(Runtime(simulation)) as runtime:
        yield runtime


@pytest.fixture(scope="session")
def cuda(request):
    """The host's GPU, or else the simulation."""
    if not torch.cuda.is_available() or torch.cuda.get_device_name() == "simulated":
        yield request.getfixturevalue("simulated")
        return
    with contextlib.closing(Runtime({"CUDA_VISIBLE_DEVICES": os.environ.get("CUDA_VISIBLE_DEVICES", "0")})) as runtime:
        yield runtime
