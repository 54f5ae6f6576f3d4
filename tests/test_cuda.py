"""Run where a GPU exists. Timings are printed, never asserted."""

import statistics

import pytest
import torch
from torch.utils.benchmark import Timer

from helpers import Folder, make_case
from spectrobench.workload import training
from spectrobench.workload.passes import Pass

pytestmark = pytest.mark.cuda

MEL = {"transform": "mel_spectrogram", "params": {"n_fft": 512, "n_mels": 40}, "devices": ["cuda"]}
LARGE = {"input": {"batch": 8, "samples": 64000}}


def test_forked_workers_can_use_cuda(isolated):
    verdicts = isolated(**MEL, dtypes=["float32", "float64"], threads=[1, 2])
    assert [verdict.status for verdict in verdicts] == ["pass"] * 4, [verdict.reason for verdict in verdicts]


@pytest.mark.parametrize("mode", ["tf32", "bfloat16", "deterministic", "compile"])
def test_builtin_passes_in_each_mode(isolated, mode):
    (verdict,) = isolated("spectrobench.builtin:MelSpectrogram", **MEL, modes=[mode])
    assert verdict.status == "pass" or (mode == "tf32" and torch.cuda.get_device_capability()[0] < 8), verdict.reason


def test_builtin_complex_backward_is_right_with_cufft(isolated):
    verdicts = isolated(
        "spectrobench.builtin:Spectrogram", params={"n_fft": [255, 2048], "power": None}, devices=["cuda"]
    )
    assert [verdict.status for verdict in verdicts] == ["pass"] * 2, [verdict.reason for verdict in verdicts]


def test_builtin_repeats_bitwise(isolated):
    (verdict,) = isolated(
        "spectrobench.builtin:MelSpectrogram", **MEL, **LARGE, tolerances={"determinism": 0}, repeats=50
    )
    assert (verdict.status, verdict.check("determinism").error) == ("pass", 0)


def test_reflect_paddings_spread_is_measured_and_within_its_tolerance(isolated):
    for verdict in isolated(**MEL, **LARGE, dtypes=["float32", "float64"], repeats=50):
        spread = verdict.check("determinism")
        print(f"\n{verdict.id}: spread {spread.error:.1e}, limit {spread.limit:.1e}; strict mode {verdict.strict_mode}")
        assert spread.status == "pass"


def test_side_stream_work_is_waited_for_and_withholds_device_time(interpreter, sources):
    case = make_case("misbehaving:on_a_side_stream", **MEL)
    with interpreter.first.worker(sources, 120) as worker:
        assert "device_time" not in worker.call("measure", case)["forward"]
    streams, stream = [], torch.cuda.Stream
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(torch.cuda, "Stream", lambda *arguments: streams.append(stream(*arguments)) or streams[-1])
        workload = training.build(case)
    Pass(workload, "forward").time_once()
    assert streams[0].query()


def test_run_times_cuda_and_reports_the_speed_up(tmp_path):
    folder = Folder(tmp_path, hide_gpu=False)
    folder.spectrobench("run", "quick", "--case", "builtin/n_fft=400", "--require", "cuda", "--json", "out.json")
    report = folder.json("out.json")
    assert len(report["speedups"]) == 3
    assert {"device_time", "with_copies", "peak_memory"} <= set(report["cases"][1]["measures"]["forward"])


@pytest.mark.parametrize("name", ["forward", "forward_backward"])
def test_timings_beside_torch_and_triton(name):
    do_bench = pytest.importorskip("triton.testing").do_bench
    timed = Pass(training.build(make_case(**MEL, **LARGE)), name)
    timed.warm_up()
    flushed = [timed.workload.device.device_time(timed.launch, flush=True) for _ in range(30)]
    found = {
        "wall": statistics.median(timed.time_for(0.5)),
        "torch.utils.benchmark": Timer("run()", globals={"run": timed.run}).blocked_autorange().median,
        "events, flushed": statistics.median(filter(None, flushed)),
        "do_bench": do_bench(timed.launch, return_mode="median") / 1000,
    }
    print(f"\n{name}: " + ", ".join(f"{label} {seconds * 1e6:.0f} us" for label, seconds in found.items()))
    assert min(found.values()) > 0
