"""Ordering and arithmetic of the GPU measures, against a stand-in for torch.cuda with a clock of its own."""

import contextlib
import time
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from helpers import ROOT, make_case, make_suite
from spectrobench.checks.limits import Limits
from spectrobench.project import Project
from spectrobench.suite.case import Case
from spectrobench.timing.cells import Cells
from spectrobench.timing.session import Session
from spectrobench.verdict import judge
from spectrobench.verification import Verified
from spectrobench.workload import devices, measures, training
from spectrobench.workload.passes import Pass


class Gpu:
    """Launching is free. Work takes time only when it is waited for."""

    def __init__(self):
        self.now, self.busy_until, self.log = 0.0, {"main": 0.0, "side": 0.0}, []
        self.allocated = self.peak = 1000

    def launch(self, seconds, stream="main"):
        self.busy_until[stream] = max(self.now, self.busy_until[stream]) + seconds
        self.peak = max(self.peak, self.allocated + 500)
        self.log.append("kernel")

    def clock(self):
        self.now += 1e-9
        return self.now

    def synchronize(self, device=None):
        self.now = max(self.now, *self.busy_until.values())
        self.log.append("wait")

    def event(self, enable_timing):
        event = SimpleNamespace()
        event.record = lambda: setattr(event, "at", max(self.now, self.busy_until["main"]))
        event.synchronize = lambda: setattr(self, "now", max(self.now, event.at))
        event.elapsed_time = lambda end: 1000 * (end.at - event.at)
        return event


@pytest.fixture
def gpu(monkeypatch):
    gpu = Gpu()
    stand_ins = {
        "synchronize": gpu.synchronize,
        "Event": gpu.event,
        "memory_allocated": lambda device: gpu.allocated,
        "max_memory_allocated": lambda device: gpu.peak,
        "reset_peak_memory_stats": lambda device: setattr(gpu, "peak", gpu.allocated),
        "get_device_properties": lambda device: gpu.log.append("flush") or SimpleNamespace(L2_cache_size=8),
    }
    for name, function in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, function)
    monkeypatch.setattr(time, "perf_counter", gpu.clock)
    return gpu


def workload_on(gpu, side=0.0, **settings):
    """Forward takes 1 ms (the first 51 ms) and backward 2 ms. Tensors stay on the CPU."""
    workload = training.build(make_case(**settings))
    workload.device, right, plans = devices.Cuda("cpu"), workload.function, [0.05]
    workload.device.copy_bytes = 4000

    def function(x):
        gpu.launch(0.001 + (plans.pop() if plans else 0))
        gpu.launch(side, "side")
        y = right(x)
        if y.requires_grad:
            y.register_hook(lambda grad: gpu.launch(0.002))
        return y

    workload.function = function
    return workload


@pytest.mark.parametrize(("name", "seconds"), [("forward", 0.001), ("backward", 0.002), ("forward_backward", 0.003)])
def test_wall_time_covers_its_own_pass_and_nothing_queued_before(gpu, name, seconds):
    timed = Pass(workload_on(gpu), name)
    timed.warm_up()
    gpu.launch(5.0)
    assert timed.time_once() == pytest.approx(seconds, rel=1e-3)


def test_side_stream_cannot_make_a_case_look_fast(gpu):
    workload = workload_on(gpu, side=0.02)
    found, _ = measures.measure(workload)
    assert Pass(workload, "forward").time_once() == pytest.approx(0.02, rel=1e-3)
    assert "device_time" not in found["forward"]


def test_measures_keep_first_call_device_time_copies_and_memory_apart(gpu, monkeypatch):
    copy, to_host = torch.Tensor.copy_, torch.Tensor.cpu
    monkeypatch.setattr(torch.Tensor, "copy_", lambda *pair: gpu.launch(0.01) or copy(*pair))
    monkeypatch.setattr(torch.Tensor, "cpu", lambda t: gpu.launch(0.1) or gpu.synchronize() or to_host(t))
    gpu.peak = 10**9  # of something earlier
    found, _ = measures.measure(workload_on(gpu))
    audio, spectrogram, bandwidth = 4 * 4 * 4000, 4 * 4 * 65 * 63, 2 * 4000 / 0.01
    floor = (audio + spectrogram) / bandwidth
    expected = {
        "forward": {"floor": floor, "peak_memory": 500, "device_time": 0.001, "with_copies": 0.111},
        "backward": {"floor": floor, "device_time": 0.002, "with_copies": 0.112},
        "forward_backward": {
            "first_call": 0.053,
            "floor": 2 * floor,
            "peak_memory": 500,
            "device_time": 0.003,
            "with_copies": 0.223,
        },
    }
    for name in expected:
        assert found[name] == pytest.approx(expected[name], rel=1e-3)


@pytest.mark.parametrize(("cache", "flushes"), [("warm", 0), ("flushed", 3 * measures.SAMPLES)])
def test_l2_is_flushed_as_declared_and_before_the_first_event(gpu, cache, flushes):
    measures.measure(workload_on(gpu, l2_cache=cache))
    assert gpu.log.count("flush") == " ".join(gpu.log).count("flush wait kernel") == flushes


@pytest.mark.parametrize(
    ("name", "reason"), [("cuda", None), ("cuda:1", None), ("cuda:2", "only 2 CUDA device(s) are visible")]
)
def test_cuda_index_is_held_against_the_device_count(monkeypatch, name, reason):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    assert devices.get(name).why_absent() == reason


def test_tf32_is_on_in_its_mode_alone(monkeypatch):
    monkeypatch.setattr(torch.cuda, "set_device", lambda index: None)
    for tf32, precision in ((True, "tf32"), (False, "ieee")):
        devices.get("cuda").configure(tf32)
        assert torch.backends.cuda.matmul.fp32_precision == torch.backends.cudnn.conv.fp32_precision == precision


def test_determinism_is_bitwise_on_cpu_and_within_a_tolerance_on_cuda():
    limits = [Limits(make_case(dtypes=[dtype])) for dtype in ("float32", "float64")]
    assert [each.repeat(devices.get("cpu").repeats_bitwise) for each in limits] == [0, 0]
    assert [each.repeat(devices.get("cuda").repeats_bitwise) for each in limits] == [4 * np.finfo("float32").eps, 1e-10]


def test_gpu_case_is_measured_and_timed_in_one_worker(interpreter, sources, tmp_path):
    """The driver sees a CUDA case, and its workers run it on the CPU."""
    tasks = []

    @contextlib.contextmanager
    def on_the_cpu(*limits):
        def call(task, *arguments):
            tasks[-1].append(task)
            return worker.call(task, *(replace(a, device="cpu") if isinstance(a, Case) else a for a in arguments))

        tasks.append([])
        with interpreter.first.worker(*limits) as worker:
            yield SimpleNamespace(call=call)

    suite = make_suite(devices=["cuda"])
    (case,) = suite.cases
    with contextlib.closing(Session(Project(suite))) as session:
        cells = Cells(session.entries, session.plan, ROOT / "benchmarks", SimpleNamespace(worker=on_the_cpu), sources)
        cells.verified = {case.id: Verified(case, judge(case, []))}
        for name in ("time_forward", "track_forward_floor_ratio"):
            cells.run(f"bench.torchaudio.{name}-0", "{}", "None", str(tmp_path / "result"), 60, ".")
    assert tasks == [["measure", "open", "time_with_asv", "recheck"]]
    assert float((tmp_path / "result").read_text()) > 1


def test_cpu_peak_memory_is_the_calls_own_share(interpreter, sources):
    case = make_case(params={"n_fft": 512}, input={"batch": 8, "samples": 64000})
    with interpreter.first.worker(sources, 60) as worker:
        found = worker.call("measure", case)
    output = 4 * 8 * 257 * 251
    assert 2 * output < found["forward"]["peak_memory"] < found["forward_backward"]["peak_memory"] < 20 * output
