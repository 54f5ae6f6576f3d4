"""ONNX models as implementations."""

import json
import os
from pathlib import Path
from unittest import mock

import numpy as np
import onnxruntime
import pytest
import torch

import onnx_models as models
from helpers import check_fully, check_here, check_with, failed, make_case
from onnx_models import BINS, HOP, PARAMS, Graph
from spectrobench.errors import BadInput, CannotRun, DeviceAbsent, MissingRuntime
from spectrobench.results.messages import Diagnose
from spectrobench.worker import user_imports
from spectrobench.worker.causes.diagnose import diagnose
from spectrobench.worker.sampling.timed_pass import pass_of
from spectrobench.worker.subjects import devices, onnx_file, onnx_session
from spectrobench.worker.subjects.workload import Workload

SMALL = {"batch": 3, "samples": 600}
MASKED = ["valid", {"stft": PARAMS}, "power"]
RAGGED = {"transform": MASKED, "params": {}, "input": {"lengths": "ragged"}}
LOSS = {"transform": {"loss": [{"distance": "l1", "of": [{"stft": PARAMS}, "power"]}]}, "params": {}}


def case_for(source, declares=None, transform="spectrogram", params=PARAMS, **settings):
    settings["input"] = SMALL | settings.get("input", {})
    entry = {"onnx": str(source), **(declares or {})}
    return make_case(None, transform, params, implementations={"mine": entry}, **settings)


@pytest.fixture
def case_of(tmp_path):
    """The case of a graph, which is saved first."""
    return lambda graph, *arguments, **keywords: case_for(graph.save(tmp_path / "model.onnx"), *arguments, **keywords)


def assert_passes(verdict):
    assert verdict.status == "pass", verdict.reason


def why_unusable(case, error=BadInput):
    with pytest.raises(error) as raised:
        Workload(case)
    return str(raised.value)


# Shapes and element types


@pytest.mark.parametrize("compute", [models.power, models.power_by_convolution])
def test_right_model_passes_and_says_what_was_not_asked(case_of, compute):
    verdict = check_fully(case_of(models.spectrogram(compute=compute)))
    assert_passes(verdict)
    assert verdict.check("shapes").status == "pass"
    assert verdict.check("gradient").detail == "an ONNX model has no gradient"
    assert verdict.check("ranks").detail == "an ONNX model takes inputs of one rank"


@pytest.mark.parametrize(
    ("shape", "declares", "takes_other_shapes"),
    [
        ((1, "samples"), {}, True),
        ((3, "samples"), {}, False),
        (("batch", 600), {}, False),
        ((1, 600), {}, False),
        (("samples",), {}, True),
        ((600,), {}, False),
        (("batch", 1, "samples"), {}, True),
        (("batch", "channels", "samples"), {}, True),
        (("batch", "samples", 1), {}, True),
        ((1, 1, 1, 600), {}, False),
        (None, {}, True),
        (("batch", 1, "samples"), {"channel_axis": True}, True),
        (("batch", "samples"), {"one_clip": "flat"}, True),
    ],
)
def test_shape_of_the_input_needs_no_declaration(case_of, shape, declares, takes_other_shapes):
    case = case_of(models.spectrogram(shape), declares)
    assert (Workload(case).subject.lacks("other_shapes") is None) == takes_other_shapes
    assert_passes(check_with(case, "layout"))


def test_no_check_calls_a_model_of_one_shape_with_another(case_of):
    verdict = check_fully(case_of(models.spectrogram((3, 600))))
    assert_passes(verdict)
    assert verdict.check("shapes").detail == "the model's input is `audio`, a tensor(float) of shape (3, 600)"
    assert not any(check.refused for check in verdict.checks)


@pytest.mark.parametrize(
    ("shape", "declares", "advice"),
    [
        ((1, 800), {}, "Write `input: {samples: 800}`"),
        ((2, "samples"), {}, "Write `input: {batch: 2}`"),
        ((2, 1, 600), {}, "Write `input: {batch: 2, samples: 600}`"),
        ((3, 600), {"one_clip": True}, "Remove `one_clip`"),
        (("batch", 2, "samples"), {}, "is not mono audio, such as (batch, samples)"),
    ],
)
def test_input_that_cannot_fit_is_told_what_to_write(case_of, shape, declares, advice):
    assert why_unusable(case_of(models.spectrogram(shape), declares)).endswith(advice)


def test_model_in_float64_runs_in_both_dtypes(case_of):
    graph = models.spectrogram(dtype=np.float64)
    assert_passes(check_here(case_of(graph, dtypes="float64")))
    assert_passes(check_here(case_of(graph)))
    assert "rounded to float32" in Workload(case_of(graph)).subject.remarks[0]


def test_model_that_widens_inside_passes_in_float32_and_is_not_asked_for_float64(case_of):
    graph = Graph(np.float64)
    graph.output("power", models.power(graph, graph.cast(graph.input("audio", ["b", "n"], np.float32), np.float64)))
    assert_passes(check_here(case_of(graph)))
    assert why_unusable(case_of(graph, dtypes="float64"), CannotRun).endswith("float32, and not float64")


def test_model_in_half_precision_is_judged_in_that_mode_alone(case_of):
    graph = Graph()
    x = graph.cast(graph.input("audio", ["b", "n"], np.float16), np.float32)
    graph.output("power", graph.cast(models.power(graph, x), np.float16), dtype=np.float16)
    assert why_unusable(case_of(graph), CannotRun).endswith("write `modes: [float16]`")
    assert_passes(check_with(case_of(graph, modes="float16")))
    assert "no mode changes" in why_unusable(case_of(models.spectrogram(), modes="float16"), CannotRun)


def test_model_for_integer_samples_is_not_called_wrong(case_of):
    graph = Graph()
    graph.output("power", models.power(graph, graph.cast(graph.input("pcm", ["b", "n"], np.int16), np.float32)))
    assert "`pcm`, a tensor(int16) of shape (any, any), but its first input must be" in why_unusable(case_of(graph))


def test_last_axis_of_two_is_a_complex_output(case_of):
    graph = Graph()
    graph.output("stft", models.spectrum(graph, graph.input("audio", ["b", "n"])))
    assert_passes(check_here(case_of(graph, {"layout": "frames_bands"}, params=PARAMS | {"power": None})))


# Outputs and further inputs


def with_three_outputs():
    graph = Graph()
    x = graph.input("audio", ["b", "n"])
    graph.output("echo", x)
    graph.output("power", models.power(graph, x), ["b", BINS, "frames"])
    graph.output("doubled", graph.Mul("power", 2.0), ["b", BINS, "frames"])
    return graph


@pytest.mark.parametrize(("select", "status"), [(None, "pass"), ("power", "pass"), (1, "pass"), (-1, "fail")])
def test_select_names_or_numbers_an_output(case_of, select, status):
    assert check_with(case_of(with_three_outputs(), {"select": select})).status == status


def test_report_says_which_of_several_outputs_was_checked(case_of):
    (remark,) = Workload(case_of(with_three_outputs())).subject.remarks
    assert remark.endswith("`power` is checked. `select` names another")
    assert why_unusable(case_of(with_three_outputs(), {"select": "mel"})).endswith("has `echo`, `power`, `doubled`")


@pytest.mark.parametrize("options", [{}, {"rows": 1}, {"name": "n", "dtype": np.int32}])
def test_lengths_input_works_with_and_without_a_ragged_batch(case_of, options):
    assert_passes(check_with(case_of(models.with_lengths(**options)), "layout"))
    verdict = check_with(case_of(models.with_lengths(**options), **RAGGED), "lengths")
    assert_passes(verdict)
    assert verdict.check("lengths").status == "pass"


@pytest.mark.parametrize(
    ("fault", "said"), [({"masks": False}, "loud noise in the padding"), ({"more_frames": 0}, "wrong returned lengths")]
)
def test_fault_in_a_ragged_batch_is_caught(case_of, fault, said):
    verdict = check_with(case_of(models.with_lengths(**fault), **RAGGED), "lengths")
    assert failed(verdict) == {"lengths"} and said in verdict.reason


def test_ragged_batch_needs_an_input_for_the_lengths(case_of):
    assert why_unusable(case_of(models.spectrogram(), **RAGGED)).endswith("Remove `lengths: ragged`")


def test_loss_gets_its_target_and_is_never_split_into_rows(case_of):
    assert check_with(case_of(models.loss(), **LOSS), "target").check("target").status == "pass"
    assert why_unusable(case_of(models.loss(rows=1), **LOSS)).endswith("Write `input: {batch: 1}`")
    assert_passes(check_with(case_of(models.loss(rows=1), **LOSS, input={"batch": 1}), "layout"))
    assert why_unusable(case_of(models.spectrogram(), **LOSS)).endswith("must be the loss's target")


def test_other_inputs_come_from_call_keywords(case_of):
    graph = Graph()
    x = graph.Mul(graph.input("audio", ["b", "n"]), graph.input("gain", [1]))
    graph.output("power", models.power(graph, x, hop=graph.input("hop", [], np.int64)))

    def given(**keywords):
        return case_of(graph, {"call_keywords": keywords})

    assert_passes(check_with(given(gain=1, hop="$hop_length")))
    assert failed(check_with(given(gain=1.01, hop=HOP))) == {"value"}
    assert why_unusable(given()).endswith("Write `call_keywords: {gain: ..., hop: ...}`")
    assert why_unusable(given(gian=1)).endswith("Beside the audio it takes `gain`, `hop`")
    for unfit in ({"hop": 1.5}, {"hop": "wide"}, {"gain": [1, 1]}, {"gain": None}):
        assert "under `call_keywords` does not fit" in why_unusable(given(**{"gain": 1, "hop": HOP} | unfit))


# Faults


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "fault", "cause"),
    [
        (("batch", "samples"), {"window": models.hann(periodic=False)}, "periodic: false"),
        (("samples",), {"pad_mode": "constant"}, "`pad_mode: constant`"),
        ((3, 4000), {"pad_mode": "edge"}, "`pad_mode: replicate`"),
        ((1, 1, 4000), {"window": models.hann(periodic=False)}, "periodic: false"),
    ],
)
def test_planted_fault_is_caught_with_its_cause(case_of, shape, fault, cause):
    case = case_of(models.spectrogram(shape, **fault), input={"samples": 4000})
    assert failed(check_with(case)) == {"value"}
    assert cause in diagnose(Diagnose(case, ("value",), seconds=3)).cause


def test_report_warns_of_the_runtimes_inexact_dft_and_its_remedy_works(case_of):
    params = {"n_fft": 400, "hop_length": HOP}
    (remark,) = Workload(case_of(models.spectrogram(window=models.hann(400)), params=params)).subject.remarks
    assert "400 is not a power of two" in remark and "cast to float64" in remark
    assert Workload(case_of(models.spectrogram())).subject.remarks == []
    assert (
        Workload(case_of(models.spectrogram(compute=models.power_by_convolution), params=params)).subject.remarks == []
    )
    graph = Graph(np.float64)
    x = graph.cast(graph.input("audio", ["b", "n"], np.float32), np.float64)
    graph.output("power", graph.cast(models.power(graph, x, window=models.hann(400)), np.float32), dtype=np.float32)
    assert_passes(check_with(case_of(graph, params=params), "quiet_cells"))


def test_size_that_an_export_baked_in_is_caught(case_of):
    graph = Graph()
    y = models.power(graph, graph.input("audio", ["batch", "samples"]))
    graph.output("power", graph.Reshape(y, [-1, BINS, 600 // HOP + 1]))
    verdict = check_with(case_of(graph), "layout")
    assert "layout" in failed(verdict)
    assert "(any, any), but failed on shape (1, " in verdict.reason
    assert "while running Reshape node. The input tensor cannot be reshaped" in verdict.reason


@pytest.mark.slow
def test_published_model_passes_on_a_ragged_batch():
    keys = {"transform": "nemo", "params": {"features": 80}, "input": {"samples": 4000, "lengths": "ragged"}}
    assert_passes(check_with(case_for("onnx_asr:preprocessors/data/nemo80_conv.onnx", **keys), "lengths"))


# Files


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (None, "cannot be read: No such file or directory"),
        (b"", "is empty"),
        (b"PK\x03\x04 a checkpoint", "is not a model that ONNX Runtime"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "`git lfs pull`"),
    ],
)
def test_unusable_file_is_bad_input(tmp_path, content, said):
    if content is not None:
        (tmp_path / "model.onnx").write_bytes(content)
    assert said in why_unusable(case_for(tmp_path / "model.onnx"))


def test_model_in_a_missing_package_is_not_measured():
    assert "no_such_package" in why_unusable(case_for("no_such_package:model.onnx"), MissingRuntime)


def save_with_external_data(graph, path, location):
    path.with_name(location).unlink(missing_ok=True)  # onnx would append to it
    graph.save(path, save_as_external_data=True, location=location, size_threshold=200)


@pytest.mark.parametrize("location", ["weights.bin", "w" * 200])
def test_external_data_counts_as_code(tmp_path, location):
    path = tmp_path / "model.onnx"
    save_with_external_data(models.spectrogram(), path, location)
    implementation = case_for(path).implementation
    with mock.patch.object(user_imports, "note_file") as note_file:
        onnx_file.note_files(implementation)
    assert note_file.call_args_list == [mock.call(path), mock.call(tmp_path / location)]
    (tmp_path / location).unlink()
    assert "which holds weights of" in why_unusable(case_for(path))


SUITE = f"""
benchmarks:
  spec:
    transform: spectrogram
    params: {json.dumps(PARAMS)}
    input: {{batch: 2, samples: 600}}
    implementations: {{mine: {{onnx: model.onnx}}}}
"""


@pytest.mark.slow
def test_gate_runs_each_commits_own_model_and_weights(folder):
    folder.write("ports/suite.yaml", SUITE)
    folder.commit()
    path = folder.path / "ports/model.onnx"
    save_with_external_data(models.spectrogram((1, 600), window=2 * models.hann()), path, "weights.bin")
    folder.commit()
    model = path.read_bytes()
    save_with_external_data(models.spectrogram((1, 600)), path, "weights.bin")
    assert path.read_bytes() == model
    folder.commit()
    assert "wrong in baseline" in folder.call("gate", "ports/suite.yaml", "--baseline", "HEAD~1", expect=4)
    assert "not have ports/model.onnx" in folder.call("gate", "ports/suite.yaml", "--baseline", "HEAD~2", expect=4)


@pytest.mark.slow
def test_command_line_exits_2_for_an_input_that_cannot_fit(folder):
    folder.write("spectrobench.yaml", SUITE)
    models.spectrogram((1, 800)).save(folder.path / "model.onnx")
    assert "Write `input: {samples: 800}`" in folder.call("verify", expect=2)
    models.spectrogram((1, 600)).save(folder.path / "model.onnx")
    folder.call("verify", "--json", "report.json")
    (checks,) = [case["checks"] for case in folder.json("report.json")["cases"]]
    (siblings,) = [check for check in checks if check["name"] == "siblings"]
    assert siblings["status"] == "unsupported" and "no sibling to build" in siblings["detail"]


# Sessions


def test_threads_bind_the_sessions_pools(case_of):
    def started_by_building(threads):
        case = case_of(models.spectrogram(), threads=threads)
        with mock.patch("torch.set_num_threads"):
            before = set(os.listdir("/proc/self/task"))
            workload = Workload(case)
            return len(set(os.listdir("/proc/self/task")) - before), workload

    assert [started_by_building(threads)[0] for threads in (1, 2)] == [0, 1]


def test_timed_call_converts_nothing(case_of):
    workload = Workload(case_of(models.with_lengths(rows=1)))
    timed = pass_of(workload, "forward")
    timed.warm_up()
    timed.prepare()
    with mock.patch.multiple(workload.subject, to_array=None, to_tensor=None):
        timed.run()
    assert torch.equal(timed.results["value"], workload.forward(timed.x))


class MockGpu(devices.Device):
    """A device that is not the host, although its tensors lie there."""


@pytest.fixture
def cuda(monkeypatch):
    """A CUDA provider that really runs on the CPU. It leaves the operators in `on_cpu` to the CPU provider."""
    state = mock.Mock(on_cpu=set(), starts=True, requests=[])

    class Session(onnxruntime.InferenceSession):
        def __init__(self, path, options, providers, **keywords):
            state.requests.append((providers, keywords))
            super().__init__(path, options, [onnx_session.CPU])

        def get_providers(self):
            return [onnx_session.CUDA, onnx_session.CPU] if state.starts else [onnx_session.CPU]

        def run(self, *_):
            raise AssertionError("this would copy the operands from the host")

        def end_profiling(self):
            path = Path(super().end_profiling())
            events = json.loads(path.read_text())
            for event in events:
                if event["cat"] == "Node" and event["args"]["op_name"] not in state.on_cpu:
                    event["args"]["provider"] = onnx_session.CUDA
            path.write_text(json.dumps(events))
            return str(path)

    monkeypatch.setattr(devices, "get", MockGpu)
    monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [onnx_session.CUDA, onnx_session.CPU])
    return state


def test_cuda_provider_runs_on_bound_tensors_without_tf32_or_fallback(case_of, cuda):
    cuda.on_cpu = {"Squeeze", "Div"}  # arithmetic on sizes
    assert_passes(check_with(case_of(models.with_lengths(), **RAGGED), "lengths", "purity", "layout"))
    assert_passes(check_with(case_of(models.with_lengths(rows=1))))
    asked = [(onnx_session.CUDA, {"device_id": 0, "use_tf32": 0})], {"enable_fallback": False}
    assert cuda.requests and all(request == asked for request in cuda.requests)


def test_node_that_computes_on_the_cpu_makes_a_cuda_case_unsupported(case_of, cuda):
    cuda.on_cpu = {"STFT", "Squeeze"}
    assert "leaves STFT in" in why_unusable(case_of(models.with_lengths()), CannotRun)


def test_cuda_provider_that_does_not_start_is_an_absent_device(case_of, cuda):
    cuda.starts = False
    assert "could not start its CUDA provider" in why_unusable(case_of(models.spectrogram()), DeviceAbsent)


def test_runtime_without_a_cuda_provider_is_an_absent_device(case_of, cuda, monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [onnx_session.CPU])
    assert "onnxruntime-gpu" in why_unusable(case_of(models.spectrogram()), DeviceAbsent)
    assert cuda.requests == []
