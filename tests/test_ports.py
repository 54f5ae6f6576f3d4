"""The shipped suite `ports`, the defects that were found in those libraries, and the page "Check a port"."""

import multiprocessing
import shutil
import subprocess
from concurrent.futures import ProcessPoolExecutor

import pytest

import guides
from helpers import ROOT, check_with, failed, programs
from spectrobench.suite.load import load
from spectrobench.suite.select import select

MEYDA_SCRIPT = ROOT / "configs/meyda_spectrum.js"


def only(suite_name, pattern):
    (case,) = select(load(suite_name).cases, [pattern])
    return case


@pytest.mark.slow
def test_published_model_and_numpy_library_pass_every_check(folder):
    output = folder.call("verify", "ports", "--case", "wespeaker", "--case", "faster_whisper")
    assert "2 passed, 0 failed" in output


@pytest.mark.slow
@pytest.mark.parametrize("implementation", ["meyda", "onnx_asr_conv"])
def test_port_passes_the_core_checks(implementation):
    assert check_with(only("ports", implementation)).status == "pass"


@pytest.mark.slow
def test_inaccurate_dft_shows_in_quiet_cells():
    assert failed(check_with(only("findings", "onnx_dft_at_400"), "quiet_cells")) == {"quiet_cells"}


@pytest.mark.slow
def test_peak_over_the_batch_shows_in_the_padded_frames():
    assert failed(check_with(only("findings", "onnx_whisper_couples_clips"))) == {"value"}


@pytest.mark.slow
def test_jax_stft_and_its_gradient_pass_but_a_short_clip_gets_fewer_bins():
    cases = [only("ports", "jax"), only("findings", "jax")]
    # This process must not run JAX, since later tests fork it.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        long_clip, short_clip = pool.map(check_with, cases)
    assert [long_clip.check(name).status for name in ("value", "gradient")] == ["pass", "pass"]
    assert "shape (2, 101, 3), expected (2, 129, 2)" in short_clip.reason


@pytest.mark.slow
def test_installed_script_finds_meyda_where_the_user_is_or_says_how_to_install_it(tmp_path):
    def run_from(users_folder):
        command = [shutil.which("node"), MEYDA_SCRIPT.name, "clip.raw", "spectrum.raw", "8", "4"]
        return subprocess.run(command, cwd=package, env={"OLDPWD": users_folder}, capture_output=True, text=True)

    package = tmp_path / "site-packages"
    package.mkdir()
    shutil.copy(MEYDA_SCRIPT, package)
    (package / "clip.raw").write_bytes(bytes(4 * 12))

    without_meyda = run_from(tmp_path)
    assert without_meyda.returncode == 127
    assert "npm install meyda" in without_meyda.stderr

    assert run_from(ROOT / ".venv").returncode == 0
    assert (package / "spectrum.raw").read_bytes() == bytes(2 * 5 * 8)  # two frames of five complex bins


@pytest.mark.slow
def test_check_a_port_works_as_it_is_written(folder):
    assert "1 passed, 0 failed" in guides.follow(folder.path, programs(), folder.env, ROOT / "docs/ports.md")
