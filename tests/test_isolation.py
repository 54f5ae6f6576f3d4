import signal
import subprocess
import sys

import psutil
import pytest

from helpers import ONE_SHAPE, failed

pytestmark = pytest.mark.slow

SIZES = {"params": {"n_fft": [64, 128]}, "declares": ONE_SHAPE}


@pytest.mark.parametrize(
    ("factory", "settings", "reason"),
    [
        ("segfault", {}, "crashed with SIGSEGV"),
        ("real_time_signal", {}, "crashed with signal 40"),
        ("hang", {"timeout": 4}, "timed out after 4 s"),
        ("exception", {}, r"ValueError: bad \x1b[31m<b>kernel</b>"),
        ("missing_kernel", {}, "NotImplementedError: no kernel"),
        ("exits", {}, "SystemExit"),
        ("exits_hard", {}, "the process exited with status 0"),
        ("hoards_memory", {"memory_limit": 1.5}, "out of memory"),
        ("asks_for_too_much", {}, "allocate memory"),
    ],
)
def test_misbehaviour_is_that_cases_error_and_the_others_go_on(isolated, factory, settings, reason):
    broken, neighbour = isolated(f"misbehaving:{factory}", **SIZES, **settings)
    assert (broken.status, neighbour.status) == ("error", "pass"), neighbour.reason
    assert reason in broken.reason


@pytest.mark.parametrize("factory", ["nowhere:build", "algorithms:nothing"])
def test_missing_factory_is_an_error_that_names_it(isolated, factory):
    (verdict,) = isolated(factory)
    assert (verdict.status, verdict.failure.stopped_in) == ("error", "lookup")
    assert factory.partition(":")[0] in verdict.reason


def test_case_runs_at_its_own_thread_count_whatever_the_factory_sets(isolated):
    (verdict,) = isolated("misbehaving:sets_flags", threads=2, declares=ONE_SHAPE)
    assert verdict.status == "pass", verdict.reason


def test_absent_device_is_skipped_with_the_reason(isolated):
    (verdict,) = isolated(devices=["cuda:99"])
    assert verdict.status == "skipped"
    assert "CUDA" in verdict.reason


def test_spawned_workers_verify_like_forked_ones(isolated, monkeypatch):
    monkeypatch.setenv("SPECTROBENCH_LAUNCH", "spawn")
    (verdict,) = isolated("faults:one_wrong_bin")
    assert "value" in failed(verdict)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_interruption_leaves_no_process_and_no_half_written_file(folder, number):
    folder.write("slow.py", """
        import pathlib, subprocess, time
        def build():
            subprocess.Popen(["sleep", "600"])
            pathlib.Path("started").touch()
            time.sleep(600)
    """)  # fmt: skip
    folder.write("spectrobench.yaml", "benchmarks: {s: {transform: spectrogram, implementations: {slow: slow:build}}}")
    earlier = '{"schema": 1, "exit_code": 0, "environment": {}, "cases": []}'
    folder.write("out.json", earlier)
    process = folder.start("spectrobench", "run", "--json", "out.json")
    output, children = folder.stop_once(folder.path / "started", process, number)
    assert len(children) >= 4
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=5)[1])
    assert (folder.path / "out.json").read_text() == earlier
    if number == signal.SIGINT:
        assert (process.returncode, "Traceback" in output) == (130, False)
        assert not list(folder.temporary.glob("spectrobench-*"))


def test_importing_the_workers_code_leaves_cuda_untouched():
    code = """
import torch
torch._C._cuda_getDeviceCount = torch._C._cuda_init = lambda: print("touched")
import spectrobench.worker.tasks, torch.fx.experimental.symbolic_shapes, asv_runner.run
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == ""
