"""The CUDA path through real workers: on a GPU where there is one, and else on the simulation."""

import pytest

from gate_projects import adopt, shorten_passes
from helpers import ONE_SHAPE, failed, make_case
from spectrobench.report import failures
from spectrobench.results.messages import PreparePasses, TakeMeasures, TimeBlock

# One group keeps these on one worker, so that the fork servers start once.
pytestmark = [pytest.mark.xdist_group("cuda"), pytest.mark.slow]

MEL = {"transform": "mel_spectrogram", "params": {"n_fft": 512, "n_mels": 40}}
FEW_FRAMES = {"input": {"batch": 2, "samples": 1000}}
REPLICATE = {"params": {"n_fft": 2048, "hop_length": 512, "pad_mode": "replicate"}, "input": {"samples": 16000}}


def assert_pass(verdicts):
    assert {verdict.status for verdict in verdicts} == {"pass"}, "\n".join(map(failures.failure, verdicts))


def shapes_on_a_real_gpu(cuda):
    """Leave other shapes out on the simulation. Its kernels are the CPU's, on which other tests try every shape."""
    return ONE_SHAPE if cuda.is_simulated else {}


def measure(cuda, factory, **settings):
    case = make_case(f"gpu_subjects:{factory}", devices="cuda", declares={"unsupported": "backward"}, **settings)
    with cuda.interpreter.first.worker_for(case, cuda.sources) as worker:
        return worker.call(TakeMeasures(case))


def test_forked_workers_can_use_cuda(cuda):
    assert_pass(cuda.verify("algorithms:stock", **MEL, declares=ONE_SHAPE, dtypes=["float32", "float64"], threads=2))


def test_builtin_passes_in_each_mode(cuda):
    modes = ["tf32", "bfloat16", "float16", "deterministic"]
    assert_pass(cuda.verify("spectrobench.builtin:MelSpectrogram", **MEL, declares=ONE_SHAPE, modes=modes))


@pytest.mark.parametrize(("name", "lengths"), [("whisper", "equal"), ("kaldi_mfcc", "equal"), ("nemo", "ragged")])
def test_builtin_front_end_passes(cuda, name, lengths):
    assert_pass(cuda.verify(None, name, {}, input={"batch": 2, "samples": 12000, "lengths": lengths}))


def test_builtin_passes_compiled(cuda):
    if cuda.is_simulated:
        pytest.skip("inductor does not run on the simulation")
    assert_pass(cuda.verify("spectrobench.builtin:MelSpectrogram", **MEL, modes="compile"))


def test_training_step_is_unsupported_under_tf32(cuda):
    (verdict,) = cuda.verify(None, "spectral_loss", {}, modes=["tf32"])
    assert (verdict.status, verdict.reason.partition(",")[0]) == ("unsupported", "TF32 flips ReLUs near zero")


def test_tf32_is_on_in_its_mode_alone_and_strict_mode_refuses_reflect_padding(cuda):
    eager, tf32, strict = cuda.verify(
        "algorithms:matrix_dft", declares=ONE_SHAPE, modes=["eager", "tf32", "deterministic"]
    )
    assert eager.check("value").error < 1e-5 < tf32.check("value").error
    assert_pass([eager, tf32])
    assert strict.status == "unsupported"
    assert "does not have a deterministic implementation" in strict.reason


def test_builtin_complex_backward_is_right_and_repeats_bitwise(cuda):
    params = {"n_fft": [255, 2048], "power": None}
    settings = {"params": params, "declares": shapes_on_a_real_gpu(cuda), "tolerances": {"determinism": 0}}
    assert_pass(cuda.verify("spectrobench.builtin:Spectrogram", **settings))


def test_code_that_reads_torchs_older_precision_flags_passes(cuda):
    assert_pass(cuda.verify("gpu_subjects:uses_cudnn_flags", **FEW_FRAMES, declares=ONE_SHAPE))


def test_convolution_passes(cuda):
    assert_pass(cuda.verify("algorithms:convolution", declares=ONE_SHAPE))


def test_fft_that_pairs_frames_passes(cuda):
    assert_pass(cuda.verify(params={"n_fft": 128, "power": 1}))
    assert_pass(cuda.verify("algorithms:stock", params={"n_fft": 255, "power": 2}, declares=shapes_on_a_real_gpu(cuda)))
    assert_pass(cuda.verify(transform="log_mel", params={"n_fft": 128, "n_mels": 20}))


def test_atomic_adds_pass_and_a_race_beside_them_fails(cuda):
    (right,), (racing,) = (
        cuda.verify(each, declares=ONE_SHAPE, **REPLICATE) for each in ("algorithms:stock", "gpu_subjects:racing")
    )
    assert_pass([right])
    assert right.check("determinism").error > 0
    assert "determinism" in failed(racing)


def test_case_that_never_fits_is_blamed(cuda):
    verdicts = cuda.verify("gpu_subjects:never_fits", params={"n_fft": [64, 128]})
    assert all(verdict.status == "error" and "out of memory" in verdict.reason for verdict in verdicts)


@pytest.mark.parametrize("cache", ["warm", "flushed"])
def test_device_time_is_the_kernels_however_slow_the_launch(cuda, cache):
    figures = measure(cuda, "slow_to_launch", l2_cache=cache).figures["forward"]
    assert 0.0015 < figures["device_time"] < 0.006 < figures["launch_time"]


@pytest.mark.parametrize(
    ("factory", "reason"), [("synchronises", "synchronises"), ("on_a_side_stream", "another stream")]
)
def test_device_time_is_withheld_with_the_reason(cuda, factory, reason):
    measured = measure(cuda, factory)
    assert "device_time" not in measured.figures["forward"]
    assert reason in measured.notes[0]


def test_wall_time_waits_for_every_stream(cuda):
    case = make_case("gpu_subjects:on_a_side_stream", devices="cuda")
    with cuda.interpreter.first.worker_for(case, cuda.sources) as worker:
        worker.call(PreparePasses(case, ["forward"]))
        (reading,) = worker.call(TimeBlock("forward"))["forward"].readings
    assert reading.wall > 0.02


def test_run_reports_speed_up_and_crossover_with_one_cuda_case_for_two_thread_counts(cuda, folder):
    folder.write("spectrobench.yaml", """
        benchmarks:
          spec:
            transform: spectrogram
            implementations:
              mine: {factory: "spectrobench.builtin:Spectrogram", unsupported: [backward, other_shapes]}
            input: {batch: [1, 4], samples: 2000}
            devices: [cpu, cuda]
            threads: [1, 2]
    """)  # fmt: skip
    selection = "--case", "cpu", "--case", "threads=1/cuda"
    arguments = "--rounds", "1", "--require", "cuda", "--json", "out.json"
    output = folder.call("run", *selection, *arguments, on=cuda.interpreter)
    report = folder.json("out.json")
    card = cuda.interpreter.card("cuda").name
    assert [crossover["cpu_threads"] for crossover in report["crossovers"]] == [1, 2]
    for case in (case for case in report["cases"] if case["device"] == "cuda"):
        assert {"device_time", "launch_time", "with_copies"} <= set(case["measures"]["forward"])
        assert case["measures"]["forward"]["peak_memory"] >= 4 * case["batch"] * 201 * 11
        assert case["timings"]["forward"]["relative_low"] > 0
        assert (case["gpu"], case["launch_bound"]) == (card, ["forward"])
        assert bool(case["gpu_state"]) != cuda.is_simulated
    assert all(text in output for text in ("launch-bound", "(2 CPU threads)", f"GPU: {card}"))
    records = [*folder.path.glob(".asv/results/host/worktree*"), folder.path / ".asv/html/report.html"]
    assert [card in path.read_text() for path in records] == [True] * 3


HIDDEN_KERNEL = """
import time, torch
from spectrobench.builtin import Spectrogram

def build(n_fft, device):
    right = Spectrogram(n_fft).to(device)

    def call(x):
        torch.cuda._sleep({cycles})
        time.sleep(0.01)
        return right(x)

    return call
"""


def test_gate_sees_a_slower_kernel_behind_the_cost_of_launching_it(cuda, folder, monkeypatch):
    shorten_passes(monkeypatch)
    adopt(folder)
    folder.write("src/mylib/features.py", HIDDEN_KERNEL.format(cycles=1_000_000))
    folder.commit()
    folder.write("src/mylib/features.py", HIDDEN_KERNEL.format(cycles=4_000_000))
    arguments = "--baseline", "HEAD", "--case", "n_fft=64/cuda", "--threshold", "100", "--json", "../gate.json"
    assert "forward, on device" in folder.call("gate", *arguments, expect=3, on=cuda.interpreter)
    passes = folder.json("../gate.json")["cases"][0]["comparison"]["passes"]
    assert passes["forward_on_device"]["outcome"] == "slower" != passes["forward"]["outcome"]


def test_cause_is_found_on_the_device(cuda):
    (verdict,) = cuda.verify(
        None,
        "mel_spectrogram",
        implementations={
            "mine": {
                "factory": "torchaudio.transforms:MelSpectrogram",
                "keywords": {"n_fft": 128, "n_mels": 16, "power": 1},
            }
        },
        params={"n_fft": 128, "n_mels": 16},
    )
    assert verdict.check("value").cause == "it matches with `power: 1`"
