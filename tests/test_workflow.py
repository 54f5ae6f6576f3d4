"""The workflow that `init` writes. Its shell steps run for real, against a bare repository that stands for GitHub."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
import yaml

import preloaded
from helpers import SUITE, Folder, adopt, change, preloaders
from spectrobench.cli.init import installed_from
from spectrobench.project.workspace import PLUGIN

FILE = ".github/workflows/spectrobench.yml"
KEEP = "Add the run to the history"
PUBLISH = "Publish with the history"
BRANCH = "spectrobench-history"


def evaluated(text):
    """Return a value as GitHub reads it. Only an expression that is one string may occur in it."""

    def value(expression):
        assert expression[1] is not None, f"{text} holds an expression"
        return expression[1]

    return re.sub(r"\$\{\{(?: '([^']*)' \}\})?", value, text)


class Runner:
    """A job's machine, with a fresh clone. `commands` are scripts that stand in for programs."""

    def __init__(self, parent, remote, *clone_options, **commands):
        parent.mkdir()
        self.folder = Folder(parent)
        self.path = self.folder.path
        self.temporary = self.folder.temporary
        self.folder.git("clone", "--quiet", *clone_options, remote.as_uri(), ".")
        self.workflow = yaml.safe_load((self.path / FILE).read_text())
        (parent / "bin").mkdir()
        for name, script in commands.items():
            (parent / "bin" / name).write_text(f"#!/bin/sh\n{script}\n")
            (parent / "bin" / name).chmod(0o755)
        self.env = self.folder.env | {
            "PATH": f"{parent / 'bin'}:{self.folder.env['PATH']}",
            "RUNNER_TEMP": str(self.temporary),
            "GITHUB_WORKSPACE": str(self.path),
            "GITHUB_SHA": self.folder.git("rev-parse", "HEAD"),
            "GITHUB_STEP_SUMMARY": str(parent / "summary"),
        }

    def start(self, name, **env):
        steps = [(job, step) for job in self.workflow["jobs"].values() for step in job["steps"]]
        ((job, step),) = [(job, step) for job, step in steps if step.get("name", "").startswith(name)]
        variables = {key: evaluated(value) for key, value in (self.workflow["env"] | job.get("env", {})).items()}
        folder = evaluated(job["defaults"]["run"]["working-directory"]) if "defaults" in job else "."
        return subprocess.Popen(
            ["bash", "-e", "-c", evaluated(step["run"])], cwd=self.path / folder, env=self.env | variables | env,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
        )  # fmt: skip

    def step(self, name, expect=0, **env):
        process = self.start(name, **env)
        output = process.communicate(timeout=300)[0]
        assert process.returncode == expect, output
        return output


@pytest.fixture
def remote(folder, tmp_path):
    """Return the bare repository of a project that has run `init`."""
    adopt(folder)
    folder.git("branch", "--move", "main")
    folder.git("clone", "--quiet", "--bare", ".", tmp_path / "remote.git")
    folder.git("remote", "add", "origin", tmp_path / "remote.git")
    return tmp_path / "remote.git"


def source_of(origin):
    installed = mock.Mock(read_text=lambda name: json.dumps(origin) if origin else None)
    with mock.patch("importlib.metadata.distributions", return_value=[installed]):
        return installed_from()


GIT = {"vcs_info": {"vcs": "git", "commit_id": "abc"}}


@pytest.mark.parametrize(
    ("origin", "source"),
    [
        (None, None),
        ({"url": "file:///nowhere", "dir_info": {}}, None),
        ({"url": "file:///spectrobench.whl", "archive_info": {}}, None),
        ({"url": "ssh://git@host.example/s.git", **GIT}, None),
        ({"url": "https://host.example/s.whl?token=secret", "archive_info": {}}, None),
        ({"url": "https://host.example/s.whl", "archive_info": {}}, "https://host.example/s.whl"),
        ({"url": "https://me:secret@host.example/s.git", **GIT}, "git+https://host.example/s.git@abc"),
        ({"url": "https://h.example/s", "subdirectory": "a", **GIT}, "git+https://h.example/s@abc#subdirectory=a"),
    ],
)
def test_source_is_an_https_address_without_credentials_or_nothing(origin, source):
    assert source_of(origin) == source


def test_source_of_a_folder_is_the_https_remote_and_commit_of_its_own_clone(folder):
    folder.write("pyproject.toml", "")
    commit = folder.commit()
    origin = {"url": folder.path.as_uri(), "dir_info": {}}
    folder.git("remote", "add", "origin", "git@host.example:me/s.git")
    assert source_of(origin) is None
    folder.git("remote", "add", "public", "https://me:secret@host.example/me/s.git")
    assert source_of(origin) == f"git+https://host.example/me/s.git@{commit}"
    folder.write("unpacked/pyproject.toml", "")
    assert source_of({"url": (folder.path / "unpacked").as_uri(), "dir_info": {}}) is None


def test_workflow_without_a_source_stops_before_it_installs_anything(folder, tmp_path):
    folder.git("init", "--quiet")
    with mock.patch("importlib.metadata.distributions", return_value=[]):
        assert "The workflow stops until you set SPECTROBENCH_SOURCE" in folder.call("init")
    folder.commit()
    runner = Runner(tmp_path / "runner", folder.path, pip='echo pip "$@"')
    output = runner.step("Install", expect=1)
    assert "::error::Set SPECTROBENCH_SOURCE" in output and "pip install" not in output
    address = "git+https://host.example/s@abc"
    assert runner.step("Install", SPECTROBENCH_SOURCE=address) == f"pip install {address}\n"


def test_only_the_job_that_keeps_the_history_may_write_and_none_needs_a_secret(folder):
    adopt(folder)
    text = (folder.path / FILE).read_text()
    found = yaml.safe_load(text)
    assert found["permissions"] == {"contents": "read"}
    permissions = {name: job.get("permissions") for name, job in found["jobs"].items()}
    assert permissions == {"spectrobench": None, "history": {"contents": "write"}}
    assert set(found[True]) == {"pull_request", "push"}  # YAML 1.1 reads `on` as true
    assert not re.search(r"secrets\.|vars\.|actions/cache", text)


def test_pull_request_is_compared_with_the_first_parent_of_its_merge_and_a_tag_with_the_last(folder, remote, tmp_path):
    folder.git("tag", "v1")
    folder.git("switch", "--quiet", "--create", "topic")
    change(folder, "slow")
    folder.git("switch", "--quiet", "main")
    moved_on = folder.commit()
    folder.git("merge", "--quiet", "--no-ff", "--no-edit", "topic")
    folder.git("tag", "v2")
    folder.git("push", "--quiet", "--tags", "origin", "main")
    runner = Runner(tmp_path / "runner", remote, spectrobench='echo "$@"; exit 3')
    assert f"gate --baseline {moved_on} " in runner.step("Gate", expect=3, GITHUB_EVENT_NAME="pull_request")
    assert "gate --baseline v1 " in runner.step("Gate", expect=3, GITHUB_EVENT_NAME="push")


@pytest.mark.parametrize("name", ["${{ github.sha }}", 'it\'s $HOME "`id`" [*]: #\n\U0001f3b5'])
def test_folders_name_stays_text(folder, tmp_path, name):
    folder.git("init", "--quiet")
    top, folder.path = folder.path, folder.path / name
    folder.write("asv.conf.json", json.dumps({"plugins": [PLUGIN], "results_dir": name}, ensure_ascii=False))
    folder.call("init")
    folder.path = top
    folder.commit()
    runner = Runner(tmp_path / "runner", top, spectrobench='mkdir "$RESULTS"; printf %s "$PWD" > "$RESULTS/ran in"')
    runner.step("Run")
    assert (runner.path / name / name).is_dir()
    assert (runner.temporary / "results/ran in").read_text() == str(runner.path / name)


def history_runner(parent, remote, results, run_id):
    """Return the runner of the history job, once it has downloaded a run's results."""
    runner = Runner(parent, remote, "--depth=1")
    shutil.copytree(results, runner.temporary / f"history/runs/{run_id}-1", ignore=shutil.ignore_patterns(".*"))
    return runner


@pytest.mark.slow
def test_concurrent_pushes_lose_no_history(folder, remote, tmp_path):
    folder.write("results/host/machine.json", "{}")
    runners = [history_runner(tmp_path / str(run_id), remote, folder.path / "results", run_id) for run_id in range(5)]
    for process in [runner.start(KEEP) for runner in runners]:
        output = process.communicate(timeout=120)[0]
        assert process.returncode == 0, output
    kept = folder.git("--git-dir", remote, "ls-tree", "-r", "--name-only", BRANCH).split()
    assert kept == [f"runs/{run_id}-1/host/machine.json" for run_id in range(5)]


@pytest.mark.slow
def test_history_job_fails_with_a_remedy_where_it_may_not_push(folder, remote, tmp_path):
    folder.write("results/host/machine.json", "{}")
    runner = history_runner(tmp_path / "runner", remote, folder.path / "results", 1)
    runner.folder.git("remote", "set-url", "--push", "origin", tmp_path / "absent.git")
    (tmp_path / "runner/bin/sleep").symlink_to(shutil.which("true"))
    assert f"::error::Cannot push to {BRANCH}" in runner.step(KEEP, expect=1)


@pytest.mark.slow
def test_site_of_a_push_holds_the_earlier_ones_and_a_failure_is_kept(folder, remote, tmp_path):
    quick = '[ "$1" = run ] && set -- run --rounds 1 --no-turns --case n_fft=64'
    command = f'{quick}\nexec {sys.executable} -P {preloaded.__file__} run spectrobench "$@"'
    commits = []
    for run_id, (fault, samples, code) in enumerate([("gradient", "1000", 1), ("", "1200", 0)]):
        folder.write("spectrobench.yaml", SUITE.replace("1000", samples))
        commits.append(change(folder, fault))
        folder.git("push", "--quiet", "origin", "main")
        runner = Runner(tmp_path / f"run {run_id}", remote, spectrobench=command)
        runner.step("Run", expect=code, **{preloaded.SOCKETS: preloaders()})
        assert "warning" not in runner.step(PUBLISH, **{preloaded.SOCKETS: preloaders()})
        history_runner(tmp_path / f"history {run_id}", remote, runner.temporary / "results", run_id).step(KEEP)
    index = json.loads(Path(runner.temporary, "site/index.json").read_text())
    assert list(index["revision_to_hash"].values()) in (commits, commits[::-1])
    (newest,) = runner.temporary.glob("results/github-ubuntu/*.benchmarks")
    name = "spec.mine.time_forward"
    assert index["benchmarks"][name]["version"] == json.loads(newest.read_text())[name]["version"]
    assert '"runs":[{"status":"fail",' in (runner.temporary / "site/report.html").read_text()
