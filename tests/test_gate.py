"""`spectrobench gate` on real repositories."""

import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from gate_projects import FEATURES, FORWARD_ONLY_SUITE, adopt, change, shorten_passes
from helpers import SUITE
from spectrobench.errors import NotMeasured
from spectrobench.project.project import Project
from spectrobench.suite.load import load

pytestmark = pytest.mark.slow

# The threshold is so wide that the tests beside these cannot turn a gate red. The planted slowdown is tenfold.
BRIEF = ("--threshold", "100", "--budget", "8", "--json", "../gate.json")
ONE = ("--case", "n_fft=64/cpu")


@pytest.fixture(autouse=True)
def short_passes(monkeypatch):
    shorten_passes(monkeypatch)


def outcomes(folder):
    cases = folder.json("../gate.json")["cases"]
    return {case["params"]["n_fft"]: case["comparison"] for case in cases if case["device"] == "cpu"}


def test_new_repository_from_init_to_every_exit_code(folder):
    adopt(folder, SUITE)
    folder.git("tag", "v1")
    folder.write("README", "harmless")
    folder.commit()
    assert "PASS" in folder.call("gate", "--baseline", "v1", *ONE, *BRIEF)
    assert (outcomes(folder)[64]["outcome"], outcomes(folder)[64]["moved"]) == ("same", {"value": 0, "gradient": 0})

    change(folder, "gradient")
    assert "gradient: error" in folder.call("gate", "--baseline", "v1", *ONE, *BRIEF, expect=1)

    folder.write("src/mylib/features.py", FEATURES.format(fault="slow"))  # not even committed
    folder.write("spectrobench.yaml", FORWARD_ONLY_SUITE)
    folder.git("commit", "--quiet", "--message", "forward only", "spectrobench.yaml")
    index = (folder.path / ".git/index").read_bytes()
    arguments = "--baseline", "v1", "--threshold", "100", "--json", "../gate.json"
    output = folder.spectrobench("gate", *arguments, expect=3)
    assert "spec/mine/n_fft=64/cpu/float32: forward" in output
    assert [outcomes(folder)[size]["outcome"] for size in (64, 128)] == ["slower", "same"]
    assert (folder.path / ".git/index").read_bytes() == index
    assert folder.git("status", "--porcelain") == "M src/mylib/features.py"
    assert not list(folder.temporary.glob("spectrobench-*"))


def test_new_repaired_and_dropped_cases_have_no_ratio(folder):
    adopt(folder, SUITE)
    change(folder, "gradient")
    folder.write("spectrobench.yaml", SUITE.replace("128", "256"))
    change(folder, "")
    output = folder.call("gate", "--baseline", "HEAD~1", "--case", "cpu", *BRIEF, expect=4)
    assert "no case was compared" in output
    assert {n: (c["outcome"], c["passes"]) for n, c in outcomes(folder).items()} == {
        64: ("wrong in baseline", {}),
        256: ("new", {}),
    }
    assert "spec/mine/n_fft=128/cpu/float32: dropped" in output


def test_baseline_that_cannot_be_imported_exits_4(folder):
    adopt(folder)
    folder.write("src/mylib/__init__.py", "import no_such_dependency")
    folder.commit()
    folder.write("src/mylib/__init__.py", "")
    assert "No module named 'no_such_dependency'" in folder.call("gate", "--baseline", "HEAD", *ONE, expect=4)


def test_case_that_raises_in_the_baseline_blocks_until_it_is_accepted(folder):
    adopt(folder)
    refusal = FEATURES.replace("    right =", "    assert n_fft > 64, 'too small'\n    right =")
    folder.write("src/mylib/features.py", refusal.format(fault=""))
    folder.commit()
    change(folder, "")
    output = folder.call("gate", "--baseline", "HEAD~1", *ONE, *BRIEF, expect=4)
    assert "n_fft=64/cpu/float32: not compared: an error in the baseline: AssertionError: too small" in output
    folder.write(
        "spectrobench.yaml", FORWARD_ONLY_SUITE + "gate: {accept: [{case: n_fft=64, reason: small sizes are new}]}"
    )
    output = folder.call("gate", "--baseline", "HEAD~1", *BRIEF)
    assert "1 compared, 0 new, 0 undecided, 1 waived, 2 skipped" in output.splitlines()[-1]


def test_mode_that_stops_working_is_lost_coverage_unless_declared(folder):
    adopt(folder)
    suite = FORWARD_ONLY_SUITE.replace("[64, 128]", "128") + "    modes: [eager, bfloat16]\n"
    folder.write("spectrobench.yaml", suite)
    folder.commit()
    refusal = "import torch\n        assert not torch.is_autocast_enabled('cpu')\n        y = right"
    folder.write("src/mylib/features.py", FEATURES.replace("y = right", refusal).format(fault=""))
    output = folder.call("gate", "--baseline", "HEAD", "--case", "bfloat16", *BRIEF, expect=4)
    assert "bfloat16: lost: it passed in the baseline" in output
    assert "declare `unsupported: [bfloat16]`" in output
    folder.write("spectrobench.yaml", suite.replace("backward", "backward, bfloat16"))
    folder.call("gate", "--baseline", "HEAD", *BRIEF)


def test_no_budget_is_too_small_to_see_a_large_change_and_no_part_replaces_it(folder):
    adopt(folder)
    change(folder, "slow")
    arguments = "gate", "--baseline", "HEAD~1", *BRIEF, "--budget", "0.001"
    folder.call(*arguments, *ONE, expect=3)
    assert {ratio["pairs"] for ratio in outcomes(folder)[64]["passes"].values()} == {4}
    assert "PASS for this selection only" in folder.call(*arguments, "--case", "n_fft=128")
    folder.call("publish")
    assert "BLOCKED: slower" in folder.page()
    change(folder, "")
    folder.call(*arguments, *ONE)
    assert outcomes(folder)[64]["outcome"] == "faster"


def test_gate_in_which_all_fails_or_nothing_builds_is_stored(folder):
    adopt(folder)
    folder.write("spectrobench.yaml", SUITE + "project: {build: 'test ! -e broken.c'}")
    folder.write("broken.c", "")
    assert "the build step `test ! -e broken.c` exited with 1" in folder.call("gate", "--baseline", "HEAD", expect=1)
    assert folder.json(".asv/results/host/1-of-1.gate")["exit_code"] == 1


def test_build_step_runs_in_a_copy_of_each_side(folder):
    adopt(folder)
    folder.git("mv", "src/mylib/features.py", "features.in")
    folder.write("spectrobench.yaml", FORWARD_ONLY_SUITE + "project: {build: cp features.in src/mylib/features.py}")
    folder.commit()
    folder.write("features.in", FEATURES.format(fault="slow"))
    folder.call("gate", "--baseline", "HEAD", *ONE, *BRIEF, expect=3)
    assert not (folder.path / "src/mylib/features.py").exists()


def test_other_python_needs_only_torch_numpy_and_the_implementation(folder, tmp_path):
    venv.create(tmp_path / "old", symlinks=True)
    site_packages = next(tmp_path.glob("old/lib/*/site-packages"))
    needed = ("torch", "functorch", "numpy", "nvidia", "cuda", "sympy", "mpmath", "typing_extensions")
    for package in Path(sysconfig.get_path("purelib")).iterdir():
        if package.name.startswith(needed):
            (site_packages / package.name).symlink_to(package)
    (site_packages / "gain.py").write_text("GAIN = 1 + 2e-6")
    folder.write("spectrobench.yaml", SUITE.replace("mylib.", ""))
    folder.write("features.py", """
        from spectrobench.builtin import Spectrogram
        try:
            from gain import GAIN
        except ImportError:
            GAIN = 1
        def build(n_fft):
            right = Spectrogram(n_fft)
            return lambda x: right(x) * GAIN
    """)  # fmt: skip
    folder.call("gate", "--baseline-python", tmp_path / "old/bin/python", *ONE, *BRIEF)
    assert outcomes(folder)[64]["moved"] == pytest.approx({"value": 2e-6, "gradient": 2e-6}, rel=0.1)


def test_python_without_torch_is_an_unusable_baseline(folder, tmp_path):
    venv.create(tmp_path / "bare", symlinks=True)
    adopt(folder)
    output = folder.call("gate", *ONE, "--baseline-python", tmp_path / "bare/bin/python", expect=4)
    assert "cannot run torch and NumPy: ModuleNotFoundError" in output


def test_unknown_revision_and_shallow_clone_name_the_remedy(folder, tmp_path, monkeypatch, interpreter):
    adopt(folder)
    head = change(folder, "slow")
    subprocess.run(["git", "clone", "--quiet", "--depth=1", folder.path.as_uri(), tmp_path / "shallow"], check=True)
    for where, revision, remedy in (
        (folder.path, "--all", "Check the name"),
        (tmp_path / "shallow", "HEAD~1", "shallow"),
    ):
        monkeypatch.chdir(where)
        project = Project(load("spectrobench.yaml"))
        with pytest.raises(NotMeasured, match=remedy):
            project.resolve(revision)
        with project.code(interpreter, head) as sources:
            assert "slow" in sources.translate("src/mylib/features.py").read_text()


def test_ctrl_c_during_a_build_leaves_no_checkout(folder):
    adopt(folder)
    folder.write("spectrobench.yaml", SUITE + f"project: {{build: 'touch {folder.temporary}/started; sleep 600'}}")
    process = folder.start("spectrobench", "gate", "--baseline", "HEAD")
    assert "interrupted" in folder.stop_once(folder.temporary / "started", process)[0]
    assert process.returncode == 130
    assert not list(folder.temporary.glob("spectrobench-*"))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_full_disk_is_named_and_not_green(folder):
    adopt(folder)
    output = folder.call("gate", *ONE, "--json", "/dev/full", expect=4)
    assert "No space left on device" in output
