"""`identify`, the diagnosis and the Python API take ONNX models, commands, JAX code and code for one flat clip."""

import functools
import shlex
import subprocess
import sys

import numpy as np
import pytest
import yaml

import onnx_models
import spectrobench
from helpers import ROOT, identify, make_case, shared_interpreter
from spectrobench import api
from spectrobench.diagnosis.raw_output import RawShape, measure_raw_shape
from spectrobench.diagnosis.suite_text import inline_yaml
from spectrobench.errors import Malformed
from spectrobench.results.messages import Diagnose
from spectrobench.worker.causes.calling import with_a_way_to_call
from spectrobench.worker.causes.diagnose import diagnose

STAND_IN = [{"stft": {"n_fft": 16}}]


def unknown(**entry):
    return make_case(None, STAND_IN, {}, implementations={"mine": entry}, input={"samples": 16000})


def spectra(clip, n_fft=64, hop=24):
    return np.fft.rfft(np.lib.stride_tricks.sliding_window_view(clip, n_fft)[::hop] * np.hanning(n_fft))


def log_power(clip):
    return np.log(np.abs(spectra(clip)[:, :30]) ** 2 + 1e-10)


def normalised(clip):
    y = log_power(clip)
    return (y - y.mean(axis=0)) / y.std(axis=0)


def padded(clip):
    return log_power(np.pad(clip, (0, 60_000 - len(clip))))


@pytest.mark.parametrize("is_frame_by_frame", [True, False])
@pytest.mark.parametrize(
    ("front_end", "only_length", "bands"),
    [(log_power, None, 30), (normalised, None, 30), (padded, None, 30), (log_power, 4000, 30), (spectra, None, 33)],
)
def test_shape_of_a_raw_output_is_measured(front_end, only_length, bands, is_frame_by_frame):
    def box(clip):
        assert only_length in (None, len(clip))
        y = front_end(clip)
        return (y if is_frame_by_frame else y.T).ravel().view(float)

    assert measure_raw_shape(box, only_length) == RawShape(bands, is_frame_by_frame, front_end is spectra)


def test_raw_output_with_a_header_is_refused():
    with pytest.raises(Malformed, match="no header"):
        measure_raw_shape(lambda clip: np.append(30, log_power(clip)))


@pytest.mark.parametrize("text", ["a 'b c' \"d\" \\e #f: {g}", "\U0001f3b5 \x85\x7f\u2028\n\t", "null", "- x"])
def test_any_text_survives_in_a_printed_suite(text):
    assert yaml.safe_load(f"key: {inline_yaml(text)}") == {"key": text}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    """The start of a command that runs the C port, whose path has a space and a quote."""
    path = tmp_path_factory.mktemp("program") / "it's log mel"
    subprocess.run(["cc", "-O1", "-DFFT", "-o", path, ROOT / "tests/programs/log_mel.c", "-lm"], check=True)
    return f"{shlex.quote(str(path))} {{input.raw}} {{output.raw}} $sample_rate"


@pytest.mark.slow
def test_suite_printed_for_a_command_passes(folder, program):
    text = folder.identified("--command", f"{program} 128 64 12", "--sample-rate", 8000)
    assert "n_mels: 12" in text and "layout: frames_bands" in text and "known_issues" not in text
    folder.write("found.yaml", text)
    assert "1 passed" in folder.call("verify", "found.yaml")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sizes", "layout", "cause"),
    [("128 64 12", "bands_frames", "`layout: frames_bands`"), ("128 64 24", "frames_bands", "`n_mels: 24` in `mel`")],
)
def test_cause_is_found_although_a_raw_output_has_no_shape(program, sizes, layout, cause):
    chain = [{"stft": {"n_fft": 128}}, "power", {"mel": {"sample_rate": 8000, "n_mels": 12}}, {"log": {"floor": 1e-10}}]
    case = make_case(None, chain, {}, implementations={"mine": {"command": f"{program} {sizes}", "layout": layout}})
    diagnosis = diagnose(Diagnose(case, ("value",), seconds=10))
    assert cause in diagnosis.cause and diagnosis.error is None


@pytest.mark.slow
@pytest.mark.parametrize(("shape", "batch"), [((2, 601), 2), ((1, 1, 8000), 4)])
def test_model_of_one_shape_is_identified_at_that_shape(tmp_path, shape, batch):
    """The first has fewer frames than bins, and the second is long enough to be observed on shorter clips."""
    path = onnx_models.spectrogram(shape, hop=20, pad_mode="constant").save(tmp_path / "fixed.onnx")
    found = identify(unknown(onnx=str(path)))
    assert found.chain == ("stft: {n_fft: 64, hop_length: 20, pad_mode: constant}", "power")
    assert (found.case.batch, found.case.samples) == (batch, shape[-1])


@pytest.mark.slow
def test_suite_printed_for_a_model_with_lengths_passes(folder):
    onnx_models.with_lengths().save(folder.path / "my #1 model.onnx")
    text = folder.identified("my #1 model.onnx", "--sample-rate", 8000)
    assert "- valid" in text and "lengths: ragged" in text and "known_issues" not in text
    folder.write("found.yaml", text)
    assert "1 passed" in folder.call("verify", "found.yaml")


@pytest.mark.slow
def test_failing_model_of_one_shape_gets_its_cause(tmp_path):
    path = onnx_models.spectrogram((3, 4000), pad_mode="edge").save(tmp_path / "fixed.onnx")
    case = make_case(None, params=onnx_models.PARAMS, implementations={"mine": str(path)}, input={"batch": 3})
    assert "`pad_mode: replicate`" in diagnose(Diagnose(case, ("value",), seconds=10)).cause


def padded_to_a_second(clip):
    return abs(spectra(np.pad(clip[:8000], (0, max(0, 8000 - len(clip)))), hop=32)) ** 2


@pytest.mark.slow
def test_padding_of_every_clip_to_one_length_is_named():
    entry = {"function": "test_identify_ports:padded_to_a_second", "keywords": {}}
    entry |= {"arrays": "numpy", "one_clip": "flat", "layout": "frames_bands"}
    params = {"n_fft": 64, "center": False, "wkwargs": {"periodic": False}}
    case = make_case(None, params=params, implementations={"mine": entry})
    assert "`pad: {to: 8000}`" in diagnose(Diagnose(case, ("value",), seconds=10)).cause


def emphasised(clip, coefficient):
    """Like python_speech_features, this also takes (1, samples), and then does not emphasise."""
    return np.abs(spectra(np.append(clip[0], clip[1:] - coefficient * clip[:-1])))


def test_code_for_one_clip_is_called_flat_with_its_call_keywords():
    case, _ = with_a_way_to_call(unknown(function="test_identify_ports:emphasised", call_keywords={"coefficient": 0.9}))
    assert (case.implementation.convention.one_clip, case.implementation.convention.arrays) == ("flat", "numpy")


BESIDE_JAX = """
import functools, jax.numpy as jnp, numpy as np
from test_identify_ports import unknown, with_a_way_to_call

def power(library, x):
    return "rate", abs(library.fft.rfft(library.asarray(x).reshape(len(x), -1, 64))) ** 2

in_jax, in_numpy = functools.partial(power, jnp), functools.partial(power, np)
for name in ("in_jax", "in_numpy"):
    found = with_a_way_to_call(unknown(function=f"__main__:{name}"))[0].implementation
    print(found.convention.arrays, found.convention.select, found.unsupported)
"""


@pytest.mark.slow
def test_jax_code_is_told_from_numpy_code_beside_it():
    """It has a process of its own, since one in which JAX has computed must not fork."""
    printed = subprocess.check_output([sys.executable, "-B", "-c", BESIDE_JAX], cwd=ROOT / "tests", text=True)
    assert printed.splitlines() == ["jax 1 ()", "numpy 1 ()"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [(["a.onnx", "--function"], "is for Python code"), (["--command", "./mel in.wav"], "{input.wav}")],
)
def test_options_that_cannot_work_are_refused(folder, arguments, said):
    assert said in folder.call("identify", *arguments, "--sample-rate", 16000, expect=2)


@pytest.fixture
def shared_servers(monkeypatch):
    monkeypatch.setattr(api, "_interpreter", functools.cache(shared_interpreter))


@pytest.mark.slow
def test_assert_verified_takes_a_model_and_a_command(tmp_path, program, shared_servers):
    small = {"input": {"batch": 1, "samples": 1000}}
    model = onnx_models.spectrogram((1, 1000)).save(tmp_path / "model.onnx")
    assert spectrobench.assert_verified(model, "spectrogram", onnx_models.PARAMS, **small).counts == {"pass": 1}
    command = [*shlex.split(program), "$n_fft", 64, 12]
    with pytest.raises(spectrobench.VerificationError, match="shape"):
        spectrobench.assert_verified(command=command, params={"n_fft": 128}, layout="frames_bands", **small)


def test_assert_verified_needs_exactly_one_thing_to_verify():
    for arguments, keywords in [((), {}), (("whisper",), {"command": "./mel {input.raw} {output.raw}"})]:
        with pytest.raises(spectrobench.SuiteError, match="give either"):
            spectrobench.assert_verified(*arguments, **keywords)


wrapped = functools.wraps(log_power)(lambda clip: 2 * log_power(clip))  # as `jax.jit` and `jax.vmap` do


def test_wrapper_is_never_taken_for_the_function_inside_it():
    assert api._importable(wrapped) == "test_identify_ports:wrapped"
    with pytest.raises(spectrobench.SuiteError, match="wraps test_identify_ports:log_power"):
        api._importable(functools.cache(log_power))
