"""The code that is timed is the code that was verified, and the commit that the record names."""

import contextlib
import json
import shutil

import pytest

from asv_in_process import call_asv
from helpers import FEATURES, SUITE, adopt, change, make_case
from spectrobench.errors import Unproven
from spectrobench.project.provenance import Ledger, refuse_copies
from spectrobench.results import Imported, Sources
from spectrobench.verification.interpreter import Interpreter

ONE = ("--case", "n_fft=64/cpu")
GATE = ("gate", *ONE, "--threshold", "100", "--json", "../gate.json", "--baseline")
# Runs a command in the repository the first time that the case is timed: only then is asv's plan set.
MEDDLING = """
import os, subprocess
from mylib import core
try:
    import faster
except ImportError:
    pass

def build(n_fft):
    right = core.build(n_fft)

    def call(x):
        if "SPECTROBENCH_TIMED" not in os.environ and os.environ.get("SPECTROBENCH_PLAN", "").startswith({scratch!r}):
            os.environ["SPECTROBENCH_TIMED"] = "1"
            subprocess.run({command!r}, shell=True)
        return right(x)

    return call
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("echo '#' >> src/mylib/core.py", "core.py changed during the run"),
        ("git checkout --quiet other", "core.py changed during the run"),
        ("touch src/faster.py", "faster.py appeared during the run"),
    ],
)
def test_code_that_changes_after_it_was_verified_is_not_stored(folder, monkeypatch, command, message):
    adopt(folder)
    monkeypatch.setattr("tempfile.tempdir", str(folder.temporary))
    folder.write("src/mylib/features.py", MEDDLING.format(command=command, scratch=str(folder.temporary)))
    folder.write("src/mylib/core.py", FEATURES.format(fault="slow"))
    folder.git("branch", "other", folder.commit())
    folder.write("src/mylib/core.py", FEATURES.format(fault=""))
    folder.commit()
    assert message in folder.call("run", *ONE, "--rounds", "1", "--no-turns", "--json", "out.json", expect=4)
    assert [path.name for path in folder.path.glob(".asv/results/host/*")] == ["machine.json"]
    assert (folder.json("out.json")["exit_code"], folder.json("out.json")["cases"]) == (4, [])


@pytest.mark.slow
def test_ignored_module_behind_a_tracked_factory_is_filed_under_worktree(folder):
    folder.write(".gitignore", "local.py")
    folder.write("src/mylib/local.py", FEATURES.format(fault=""))
    adopt(folder)
    folder.write("src/mylib/features.py", "from mylib.local import build")
    commit = folder.commit()
    assert "local.py was imported, and is not in the commit" in folder.call("run", *ONE, "--rounds", "1", "--no-turns")
    assert folder.stored("worktree")["spec.mine.time_forward"][64] > 0
    assert not list(folder.path.glob(f".asv/results/host/{commit[:8]}*"))


@pytest.mark.slow
def test_edit_that_git_status_does_not_show_is_uncommitted(folder):
    adopt(folder)
    folder.git("update-index", "--assume-unchanged", "src/mylib/__init__.py")
    folder.write("src/mylib/__init__.py", "#")
    folder.call("verify", *ONE, "--json", "out.json")
    assert folder.json("out.json")["uncommitted"]


@pytest.mark.slow
def test_installed_copy_of_the_repositorys_package_is_refused_until_its_folder_is_named(folder, tmp_path):
    adopt(folder)
    folder.git("mv", "src", "python")
    folder.commit()
    shutil.copytree(folder.path / "python", site := tmp_path / "site-packages")
    folder.write("python/mylib/features.py", FEATURES.format(fault="slow"))
    with contextlib.closing(Interpreter(variables={"PYTHONPATH": str(site)})) as python:
        assert "Set `project.paths: [python]`" in folder.call(*GATE, "HEAD", expect=4, on=python)
        folder.write("spectrobench.yaml", SUITE + "project: {paths: python}")
        folder.call(*GATE, "HEAD", expect=3, on=python)
    report = folder.json("../gate.json")
    assert report["baseline"]["origins"] == report["cases"][0]["origins"] == {"mylib": "python/mylib"}
    folder.write("spectrobench.yaml", SUITE)
    assert "project.paths" in folder.asv("run", "HEAD^!", "-b", r"time_forward\(64", expect=4, ASV_PYTHONPATH=str(site))
    assert not list(folder.path.glob(".asv/results/host/*-*.json"))


def installed(folder, site, *files):
    ledger = Ledger()
    for name in files:
        module = name.partition(".")[0].removesuffix("/__init__").replace("/", ".")
        ledger.note(make_case(), Imported(module, str(site / name), "installed", ""), timed=False)
    folder.commit()
    refuse_copies(ledger, Sources(str(folder.path), (), str(folder.path)))


def test_stub_or_inner_module_with_a_dependencys_name_is_no_copy(folder, tmp_path):
    for name in ("tests/stubs/audio/__init__.py", "mylib/__init__.py", "mylib/six.py"):
        folder.write(name, "")
    installed(folder, tmp_path, "audio/__init__.py", "audio/a.py", "audio/b.py", "six.py")
    with pytest.raises(Unproven, match=r"\[tests/stubs\]"):
        installed(folder, tmp_path, "audio/__init__.py")


def test_compiled_module_that_pip_installed_from_the_repository_is_a_copy(folder, tmp_path):
    (about := tmp_path / "kernel-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: kernel")
    (about / "RECORD").write_text("kernel.so,,")
    (about / "direct_url.json").write_text(json.dumps({"url": folder.path.as_uri(), "dir_info": {}}))
    (tmp_path / "kernel.so").touch()
    with pytest.raises(Unproven, match="project.build"):
        installed(folder, tmp_path, "kernel.so")


@pytest.mark.slow
def test_suite_of_third_party_code_alone_passes_and_says_so(folder):
    folder.write("spectrobench.yaml", SUITE.replace("mylib.features:build", "torchaudio.transforms:Spectrogram"))
    earlier = folder.commit()
    folder.commit()
    assert "uses no code of this repository" in folder.call(*GATE, earlier)


def library_then_adapter(folder, adapter):
    """Returns a commit from before `init`, in which the library was slow."""
    folder.write("src/mylib/__init__.py", "VERSION = 1")
    old = change(folder, "slow")
    adopt(folder)
    folder.write("spectrobench.yaml", SUITE.replace("mylib.features", adapter))
    folder.write(f"src/{adapter.replace('.', '/')}.py", "from mylib.features import build")
    folder.commit()
    return old


@pytest.mark.slow
@pytest.mark.parametrize("adapter", ["adapter", "mylib.adapter", "bench.adapter"])
def test_factory_that_the_baseline_lacks_runs_the_baselines_library(folder, adapter):
    output = folder.call(*GATE, library_then_adapter(folder, adapter))
    assert folder.json("../gate.json")["cases"][0]["comparison"]["outcome"] == "faster"
    assert f"lacks the module of {adapter}:build, so that came from the working tree" in output


@pytest.mark.slow
@pytest.mark.parametrize(("adapter", "code"), [("mylib.adapter", FEATURES), ("adapter", "from newlib import build")])
def test_factory_that_uses_none_of_the_baselines_code_is_new(folder, adapter, code):
    old = library_then_adapter(folder, adapter)
    folder.write("src/newlib.py", FEATURES.format(fault=""))
    folder.write(f"src/{adapter.replace('.', '/')}.py", code.format(fault=""))
    assert "no case was compared" in folder.call(*GATE, old, expect=4)
    assert folder.json("../gate.json")["cases"][0]["comparison"]["outcome"] == "new"


@pytest.mark.slow
def test_asv_times_a_commit_from_before_init(folder):
    old = library_then_adapter(folder, "adapter")
    output = call_asv(folder, "run", f"{old}^!", "-b", r"time_forward\(64", "-a", "repeat=3", "-a", "rounds=1")
    assert folder.stored(old)["spec.mine.time_forward"][64] >= 0.01
    assert "adapter is not in this commit, so it came from the working tree" in output


@pytest.mark.slow
def test_submodules_come_from_their_local_copies_with_uncommitted_edits(folder, tmp_path):
    adopt(folder)
    folder.write("src/mylib/features.py", "from vendored.kernel import build")
    folder.write("spectrobench.yaml", SUITE + "project: {build: 'true'}")
    folder.write("../gone/kernel.py", FEATURES.format(fault=""))
    add = "git -c protocol.file.allow=always submodule add ../gone src/vendored"
    assert not folder.shell(
        f"(cd ../gone; git init; git add .; git commit -m one) && {add} && rm -rf ../gone"
    ).returncode
    earlier = folder.commit()
    folder.commit()
    folder.call(*GATE, earlier)
    folder.write("src/vendored/kernel.py", FEATURES.format(fault="gradient"))
    assert "gradient: error" in folder.call("verify", *ONE, expect=1)
