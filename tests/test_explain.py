"""`explain` runs one case in the foreground, and saves what it takes to work on its failure."""

import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import onnx_models
from helpers import ROOT, make_case, shared_interpreter
from spectrobench.cli import explain
from spectrobench.results import Verdict
from spectrobench.results.messages import Replayed
from spectrobench.verification.causes import Causes

SUITE = f"""
project: {{paths: [{ROOT / "tests"}]}}
benchmarks:
  mel:
    transform: log_mel
    params: {{n_fft: 256, hop_length: 64, n_mels: 24}}
    input: {{batch: 2, samples: 2000}}
    implementations:
      stock: {{factory: "torchaudio.transforms:MelSpectrogram", unsupported: other_shapes}}
      slow: {{factory: "causes:slow", unsupported: other_shapes}}
      stopping: causes:stopping
      half_gradient: causes:half_gradient
      raising: causes:raising
"""


@pytest.fixture
def project(folder, monkeypatch):
    """With `call`, the replay uses a shared fork server. The test of the debugger starts the real one."""
    foreground = SimpleNamespace(worker_for=lambda *given: shared_interpreter().first.worker_for(*given), close=Mock())
    monkeypatch.setattr(explain, "Server", lambda **_: foreground)
    folder.write("spectrobench.yaml", SUITE)
    return folder


@pytest.mark.slow
def test_failure_is_saved_with_a_picture_and_a_script_that_needs_only_torch_and_numpy(project):
    text = project.call("explain", "--case", "half_gradient", "--out", "out", expect=1)
    assert "the gradient is 0.5 times the right one" in text and "does not show" not in text
    arrays = np.load(project.path / "out/arrays.npz")
    np.testing.assert_allclose(2 * arrays["result"], arrays["expected"], atol=1e-3)
    assert arrays["input"].shape == (2, 2000) and arrays["cotangent"].shape == (2, 24, 32)
    assert (project.path / "out/picture.png").read_bytes().startswith(b"\x89PNG")
    script = (project.path / "out/reproduce.py").read_text()
    assert "spectrobench" not in script.replace(str(project.path), "")
    project.write("out/reproduce.py", script.replace("module.half_gradient(**keywords)", "module.mel"))
    assert subprocess.run([sys.executable, "-B", project.path / "out/reproduce.py"]).returncode == 0


@pytest.mark.slow
def test_script_repeats_an_exception(project):
    text = project.call("explain", "--case", "raising", "--out", "out", expect=1)
    assert "no such band" in text and "script:" in text and "does not show" not in text


@pytest.mark.parametrize(
    ("script", "raised", "reproduces"),
    [
        ("raise SystemExit('WRONG')", "", True),
        ("raise SystemExit(0)", "", False),
        ("raise ValueError('x')", "ValueError", True),
        ("raise KeyError('ValueError: WRONG')", "ValueError", False),
        ("raise ValueError('x')", "", False),
    ],
)
def test_script_counts_only_with_a_wrong_result_or_the_same_type_of_exception(tmp_path, script, raised, reproduces):
    (tmp_path / "script.py").write_text(script)
    case = make_case()
    replayed = Replayed("{}", None, raised=raised)
    assert explain._reproduces(tmp_path / "script.py", case, Verdict.of(case, "fail"), replayed) == reproduces


@pytest.mark.parametrize("name", ["arrays.npz", "picture.png", "reproduce.py"])
def test_users_file_is_not_replaced(project, name):
    project.write(name, "mine")
    output = project.call("explain", "--case", "half_gradient", "--out", ".", expect=2)
    assert f"would overwrite {name}" in output and "gradient" not in output
    assert {path.name for path in project.path.iterdir()} == {name, "spectrobench.yaml"}
    assert (project.path / name).read_text() == "mine"


@pytest.mark.slow
def test_own_files_are_replaced_until_the_user_edits_one(project, monkeypatch):
    monkeypatch.setattr(explain, "_reproduces", lambda *_: True)  # each run of the script would import torch
    command = ("explain", "--case", "half_gradient", "--out", "out")
    out = project.path / "out"
    project.call(*command, expect=1)
    project.call(*command, expect=1)
    (out / explain.CHECKSUMS).unlink()  # as an earlier release left the folder
    project.call(*command, expect=1)
    edited = (out / "reproduce.py").read_text() + "print(x)\n"
    (out / "reproduce.py").write_text(edited)
    assert "would overwrite out/reproduce.py, which" in project.call(*command, expect=2)
    assert (out / "reproduce.py").read_text() == edited


def test_out_that_is_a_file_is_refused(project):
    assert "not a folder" in project.call("explain", "--case", "slow", "--out", "spectrobench.yaml/out", expect=2)


@pytest.mark.slow
def test_prints_breakpoints_and_the_debugger_reach_the_terminal(project):
    keys = "p 6 * x.shape[1]\\nc\\np float(result.shape[1])\\nc\\n"
    done = project.shell(f"printf '{keys}' | $SB explain --case stopping --pdb")
    assert done.returncode == 1, done.stderr
    assert all(text in done.stdout for text in ("called with (2, 2000)", "(Pdb) 12000", "(Pdb) 24.0")), done.stdout


@pytest.mark.slow
def test_profile_names_the_operator_that_makes_the_difference(project):
    table = project.call("explain", "--case", "slow", "--profile").partition("under torch's profiler")[2]
    header, _, first = table.strip().splitlines()[2:5]
    assert header.split() == ["operator", "slow", "calls", "stock", "calls", "difference"]
    assert "aten::sort" in table and first.split()[0].startswith("aten::")


def test_several_cases_are_refused(project):
    assert "5 cases are selected. Name one with --case" in project.call("explain", expect=2)


PORTS = """
benchmarks:
  power:
    transform: spectrogram
    params: {n_fft: 64, hop_length: 16, center: false}
    input: {batch: 2, samples: 1000}
    implementations:
      flat: {function: "port:power", arrays: numpy, one_clip: flat, layout: frames_bands,
             keywords: {}, call_keywords: {gain: 2}}
      program: {command: "PYTHON 'my program.py' {input.wav} {output.raw} $hop_length", layout: frames_bands}
      derivative: {function: "port_in_jax:power", arrays: jax, layout: frames_bands, keywords: {}}
  centred:
    transform: spectrogram
    params: {n_fft: 64, hop_length: 16}
    input: {batch: 2, samples: 1000}
    implementations: {model: model.onnx}
"""
PORT = """
import numpy as np
FAULT = 1
def power(clip, gain):
    frames = np.lib.stride_tricks.sliding_window_view(clip, 64)[::16] * np.hanning(65)[:-1]
    return abs(np.fft.rfft(frames)) ** 2 * gain**FAULT
"""
PROGRAM = """
import sys, numpy as np, port
port.power(np.fromfile(sys.argv[1], "<f4", offset=44), int(sys.argv[3])).astype("<f4").tofile(sys.argv[2])
"""
PORT_IN_JAX = """
import jax, numpy as np
FAULT = 1
square = jax.custom_vjp(lambda y: y * y)
square.defvjp(lambda y: (y * y, y), lambda y, g: ((2 - FAULT) * y * g,))
@jax.jit
def power(x):
    frames = x[:, np.arange(0, x.shape[1] - 63, 16)[:, None] + np.arange(64)] * np.hanning(65)[:-1]
    spectrum = jax.numpy.fft.rfft(frames)
    return square(spectrum.real) + square(spectrum.imag)
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["flat", "program", "derivative", "model"])
def test_script_of_a_port_needs_only_its_runtime_and_passes_once_it_is_mended(project, monkeypatch, name):
    def write(fault):
        project.write("port.py", PORT.replace("FAULT = 1", f"FAULT = {fault}"))
        project.write("port_in_jax.py", PORT_IN_JAX.replace("FAULT = 1", f"FAULT = {fault}"))
        model = onnx_models.spectrogram((1, 1, 1000), window=onnx_models.hann(periodic=not fault))
        model.save(project.path / "model.onnx")

    write(fault=1)
    project.write("my program.py", PROGRAM)
    project.write("spectrobench.yaml", PORTS.replace("PYTHON", sys.executable))
    monkeypatch.setattr(Causes, "added_to", lambda self, case, verdict, start: verdict)  # it would take the longest
    text = project.call("explain", "--case", name, "--out", "out", expect=1)
    assert "picture:" in text and "script:" in text and "does not show" not in text
    script = project.path / "out/reproduce.py"
    assert "import torch" not in script.read_text() and "from spectrobench" not in script.read_text()
    write(fault=0)
    assert subprocess.run([sys.executable, "-B", script]).returncode == 0
