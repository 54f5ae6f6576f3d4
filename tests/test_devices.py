"""What only the simulation, or a stand-in for NVML, can show about devices."""

import contextlib
from dataclasses import replace
from types import SimpleNamespace

import pynvml
import pytest

from helpers import ONE_SHAPE, Runtime, make_case, make_suite
from spectrobench.report import terminal
from spectrobench.results import GpuState, Report, Timing, Verdict, worst_state
from spectrobench.results.messages import TakeMeasures
from spectrobench.verification import nvml
from spectrobench.verification.verifier import Verifier
from spectrobench.worker.checks.limits import Limits

pytestmark = pytest.mark.xdist_group("cuda")

SMALL = {"declares": ONE_SHAPE, "input": {"batch": 2, "samples": 500}}


@pytest.mark.slow
def test_worker_of_a_cpu_case_leaves_the_driver_alone(simulated):
    on_cpu, on_cuda = simulated.verify("gpu_subjects:without_the_driver", **SMALL, devices=["cpu", "cuda"])
    assert on_cpu.status == "pass", on_cpu.reason
    assert "the CUDA driver was started" in on_cuda.reason


@pytest.mark.slow
def test_each_device_is_named_after_its_own_card(simulated):
    second, third = simulated.verify("algorithms:stock", **SMALL, devices=["cuda:1", "cuda:2"])
    assert (second.status, second.run.gpu) == ("pass", "simulated (second card)")
    assert (third.status, third.reason) == ("skipped", "only 2 CUDA device(s) are visible")
    named = [simulated.interpreter.environment(make_suite(devices=each))["gpu"] for each in ("cpu", "cuda", "cuda:1")]
    assert named == ["simulated", "simulated", "simulated (second card)"]


@pytest.mark.slow
def test_older_torch_runs_and_a_small_card_is_shared_with_care(simulation, tmp_path):
    variables = {"SIMULATED_CUDA_OLD": "1", "SIMULATED_CUDA_GB": "1.5", "HOLDER": str(tmp_path / "holder")}
    suite = make_suite("gpu_subjects:needs_the_card_alone", params={"n_fft": [64, 128]}, **SMALL, devices="cuda")
    with contextlib.closing(Runtime(simulation | variables)) as small:
        assert Verifier(small.interpreter, small.sources, suite)._room_for(list(suite.cases)) == 1
        crowded = small.verify(suite=replace(suite, jobs=2))
        mel = {"transform": "mel_spectrogram", "params": {"n_fft": 512, "n_mels": 40}, "declares": ONE_SHAPE}
        (strict,) = small.verify("spectrobench.builtin:MelSpectrogram", **mel, modes="deterministic")
    assert strict.status == "pass", strict.reason
    assert [verdict.status for verdict in crowded] == ["pass", "pass"], [verdict.reason for verdict in crowded]


@pytest.mark.slow
def test_card_that_admits_one_process_gets_one_and_ratios_exit_4_with_the_remedy(simulation, folder, tmp_path):
    entry = '{factory: "spectrobench.builtin:Spectrogram", unsupported: [backward, other_shapes]}'
    folder.write("spectrobench.yaml", f"""
        benchmarks:
          spec:
            transform: spectrogram
            implementations: {{one: {entry}, two: {entry}}}
            input: {{batch: 1, samples: 1000}}
            devices: cuda
    """)  # fmt: skip
    with contextlib.closing(Runtime(simulation | {"SIMULATED_CUDA_EXCLUSIVE": str(tmp_path / "card")})) as runtime:
        assert "2 passed" in folder.call("verify", "--jobs", 2, on=runtime.interpreter)
        assert "--compute-mode=DEFAULT" in folder.call("compare", expect=4, on=runtime.interpreter)


@pytest.mark.slow
def test_backward_is_timed_without_the_forward_that_is_queued_before_it(simulated):
    case = make_case("gpu_subjects:slow_kernel", devices="cuda", input={"batch": 1, "samples": 500})
    with simulated.interpreter.first.worker_for(case, simulated.sources) as worker:
        figures = worker.call(TakeMeasures(case)).figures
    assert {name: round(1000 * some["device_time"]) for name, some in figures.items()} == {
        "forward": 30,
        "backward": 0,
        "forward_backward": 30,
    }
    assert figures["forward"]["with_copies"] > 0.03 < figures["forward_backward"]["first_call"]


def test_determinism_limit_grows_with_the_root_of_the_terms_unless_it_is_bitwise():
    single, double = (Limits(make_case(dtypes=[dtype])) for dtype in ("float32", "float64"))
    assert [single.repeat(False, terms) for terms in (1, 16)] == [4 * 2.0**-23, 16 * 2.0**-23]
    assert (single.repeat(True, 16), double.repeat(False, 16)) == (0, 1e-10)


@pytest.fixture
def card(monkeypatch):
    """An idle card behind a stand-in for NVML."""
    card = SimpleNamespace(reasons=0x1, clock=1980, processes=["ours"])
    monkeypatch.setattr(nvml, "_handle", lambda uuid: card)
    for name in nvml.REASON_FUNCTIONS:
        monkeypatch.setattr(pynvml, name, lambda card: card.reasons)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetClockInfo", lambda card, clock: card.clock)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetMaxClockInfo", lambda card, clock: 1980)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetComputeRunningProcesses", lambda card: card.processes)
    return card


def not_supported(*arguments):
    raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)


@pytest.mark.parametrize("name", nvml.REASON_FUNCTIONS)
@pytest.mark.parametrize("is_removed", [False, True])
def test_either_of_nvmls_functions_gives_the_throttle_reasons(card, monkeypatch, name, is_removed):
    monkeypatch.setattr(pynvml, name, not_supported)
    if is_removed:
        monkeypatch.delattr(pynvml, name)
    card.reasons = 0x600
    assert nvml.read("GPU-0", own_processes=1) == GpuState(1980, 1980, ("board limit", "reliability limit"), 0)


def test_nvml_call_that_fails_is_named_and_drops_no_other_reading(card, monkeypatch):
    monkeypatch.setattr(pynvml, "nvmlDeviceGetClockInfo", not_supported)
    card.reasons = 0x4
    state = worst_state(nvml.read("GPU-0", own_processes=1))
    assert state == GpuState(None, 1980, ("power cap",), 0, unread=("clock",))
    report = Report("suite.yaml", {}, (Verdict.of(make_case(), "pass").with_speed(gpu_state=state),), "host")
    assert "NVML could not read the card's clock" in terminal.render(report)


def test_nvml_reading_flags_a_throttled_or_shared_card(card):
    quiet = nvml.read("GPU-0", own_processes=1)
    vars(card).update(reasons=0x4, clock=1200, processes=["ours", "theirs"])
    state = worst_state(quiet, nvml.read("GPU-0", own_processes=1), None)
    assert (quiet.disturbances, state) == ([], GpuState(1200, 1980, ("power cap",), 1))
    verdict = Verdict.of(make_case(), "pass").with_speed(timings={"forward": Timing.of([0.002] * 3)}, gpu_state=state)
    text = terminal.render(Report("suite.yaml", {}, (verdict,), "host"))
    assert all(part in text for part in ("!2.00 ms", "throttled (power cap)", "1 other process"))


def test_card_that_nvml_does_not_know_gives_no_reading():
    assert nvml.read("GPU-none", own_processes=1) is None


@pytest.mark.slow
def test_cpu_peak_memory_is_what_the_call_itself_needs(interpreter, sources):
    case = make_case(params={"n_fft": 512}, input={"batch": 8, "samples": 64000})
    with interpreter.first.worker(sources, 60) as worker:
        found = worker.call(TakeMeasures(case)).figures
    output = 4 * 8 * 257 * 251
    assert 2 * output < found["forward"]["peak_memory"] < found["forward_backward"]["peak_memory"] < 20 * output
