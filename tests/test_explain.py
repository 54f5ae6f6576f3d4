"""`explain` runs one case in the foreground, and saves what it takes to work on its failure."""

import subprocess
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from helpers import ROOT, make_case, shared_interpreter
from spectrobench.cli import explain
from spectrobench.results import Verdict
from spectrobench.results.messages import Replayed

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
