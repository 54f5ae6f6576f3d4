"""Hosts and installations that differ from ours: containers, coarse clocks, flags, and a mismatched torchaudio."""

import contextlib
import sys

import psutil
import pytest
import torch

from helpers import make_case
from spectrobench.errors import SuiteError
from spectrobench.system import host
from spectrobench.verification.interpreter import Interpreter

GB = 10**9
CONTAINERS = {
    "v2": (
        "0::/",
        {
            "cpu.max": "150000 100000",
            "memory.max": 2 * GB,
            "memory.current": 2 * GB,
            "memory.stat": f"anon 5\nactive_file {GB // 4}\ninactive_file {GB // 4}",
        },
    ),
    "v2, limited further up": (
        "0::/pod/job",
        {
            "pod/cpu.max": "50000 100000",
            "pod/memory.max": 2 * GB,
            "pod/memory.current": 3 * GB // 2,
            "pod/job/cpu.max": "max 100000",
            "pod/job/memory.max": "max",
        },
    ),
    "v1": (
        "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc",
        {
            "cpu/cpu.cfs_quota_us": 100000,
            "cpu/cpu.cfs_period_us": 100000,
            "memory/memory.limit_in_bytes": 2 * GB,
            "memory/memory.usage_in_bytes": 2 * GB,
            "memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {GB // 2}",
        },
    ),
}
UNLIMITED = {"cpu/cpu.cfs_quota_us": -1, "cpu/cpu.cfs_period_us": 100000, "memory/memory.limit_in_bytes": 2**63}


@pytest.fixture
def container(tmp_path, monkeypatch):
    def enter(membership, files):
        for name, content in {"membership": membership, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{content}\n")

    monkeypatch.setattr(host, "MEMBERSHIP", tmp_path / "membership")
    monkeypatch.setattr(host, "CGROUPS", tmp_path)
    monkeypatch.setattr(host, "_control_groups", host._control_groups.__wrapped__)
    monkeypatch.setattr("os.sched_getaffinity", lambda pid: range(64), raising=False)
    return enter


@pytest.mark.parametrize("kind", CONTAINERS)
def test_containers_limits_are_honoured(container, kind):
    container(*CONTAINERS[kind])
    assert (host.cores(), host.memory()) == (1, (2 * GB, GB // 2))
    with pytest.raises(SuiteError, match="the limit is 2.0 GB"):
        make_case(input={"batch": 64, "samples": 1_000_000})


def test_without_limits_the_machine_counts(container):
    container("4:memory:/\n2:cpu:/\n0::/", UNLIMITED)
    assert (host.cores(), host.memory().total) == (64, psutil.virtual_memory().total)


def write_suite(folder, factories, transform="spectrogram", params="{n_fft: 64}", left_out="other_shapes"):
    entries = ", ".join(f"{name}: {{factory: '{each}', unsupported: {left_out}}}" for name, each in factories.items())
    benchmark = f"transform: {transform}, params: {params}, implementations: {{{entries}}}"
    folder.write("spectrobench.yaml", f"input: {{batch: 1, samples: 1000}}\nbenchmarks: {{spec: {{{benchmark}}}}}")


@pytest.mark.slow
def test_compare_works_where_the_cpu_clock_ticks_at_10_ms(folder):
    folder.write("coarse.py", """
        import time
        from spectrobench.builtin import Spectrogram
        exact = time.process_time
        time.process_time = lambda: exact() // 0.01 * 0.01
    """)  # fmt: skip
    write_suite(folder, {"a": "coarse:Spectrogram", "b": "coarse:Spectrogram"}, left_out="[other_shapes, backward]")
    folder.call("compare", "--json", "out.json")
    assert all(case["timings"]["forward"]["relative"] > 0 for case in folder.json("out.json")["cases"])


AT_IMPORT = """
import numpy, torch
from spectrobench.builtin import Spectrogram
{statement}

def build(n_fft):
    right = Spectrogram(n_fft)

    def call(x):
        backends = torch.backends
        operators = backends.cudnn.conv, backends.cuda.matmul, backends.mkldnn.conv, backends.mkldnn.matmul
        assert {{each.fp32_precision for each in operators}} <= {{"none", "ieee"}}
        return right(x)

    return call
"""


@pytest.mark.parametrize(
    ("statement", "changed"),
    [
        ("torch.autograd.set_detect_anomaly(True)", "anomaly detection"),
        ("torch.manual_seed(0); torch.set_default_dtype(torch.float64)", "the default dtype, torch's seed"),
    ],
)
@pytest.mark.slow
def test_import_that_changes_the_process_fails(folder, statement, changed):
    folder.write("mine.py", AT_IMPORT.format(statement=statement))
    write_suite(folder, {"mine": "mine:build"})
    assert f"process: importing changed {changed}" in folder.call("verify", expect=1)


@pytest.mark.slow
def test_precision_that_an_import_sets_does_not_reach_the_case(folder):
    statement = "numpy.random.rand(); torch.backends.fp32_precision = torch.backends.cudnn.fp32_precision = 'tf32'"
    folder.write("mine.py", AT_IMPORT.format(statement=statement))
    write_suite(folder, {"mine": "mine:build"})
    assert "1 passed" in folder.call("verify")


@pytest.mark.slow
def test_torchaudio_that_does_not_match_torch_exits_4_and_takes_no_other_library_down(folder):
    folder.write(
        "../site-packages/torchaudio/__init__.py", "raise OSError('libtorchaudio.so: undefined symbol: _ZN3c10')"
    )
    factories = {"stock": "torchaudio.transforms:MelSpectrogram", "builtin": "spectrobench.builtin:MelSpectrogram"}
    factories["nnAudio"] = "spectrobench.configs.adapters:nnaudio_mel"
    write_suite(folder, factories, "mel_spectrogram", "{n_fft: 64, n_mels: 8}")
    with contextlib.closing(Interpreter(variables={"PYTHONPATH": str(folder.path.parent / "site-packages")})) as python:
        output = folder.call("verify", "--case", "stock", "--case", "builtin", expect=4, on=python)
        assert "1 passed, 0 failed, 1 skipped" in output and "undefined symbol" in output
        wanted = f"'torchaudio<={torch.__version__.partition('+')[0]}'"
        assert f"{sys.executable} -m pip install --force-reinstall --no-deps {wanted}" in output
        assert "undefined symbol" not in folder.call("verify", "--case", "nnAudio", expect=1, on=python)  # its own NaN
        assert "pip install" in folder.call("identify", factories["stock"], "--sample-rate", 16000, expect=4, on=python)
