"""Two suites with the same benchmark names, in one results folder."""

import itertools
import shutil

import pytest

from asv_in_process import call_asv
from helpers import SUITE, Folder, adopt
from spectrobench.suite.load import load, shipped
from spectrobench.timing import definitions

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("clashes")]  # one worker, so that the fixture is made once

FIRST = SUITE.replace("[cpu, cuda]", "[cpu]")
LONGER = FIRST.replace("1000", "2000")
BRIEF = ("--rounds", "1", "--no-turns", "--case", "n_fft=64")
TIME = "spec.mine.time_forward"


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("clashes"))
    adopt(folder)
    folder.write("suites/first.yaml", FIRST)
    folder.write("spectrobench.yaml", LONGER)
    folder.call("run", "suites/first.yaml", *BRIEF)
    return folder


@pytest.fixture
def project(first_run, folder):
    """suites/first.yaml has run, and is not committed. spectrobench.yaml has the same names and longer clips."""
    shutil.copytree(first_run.path, folder.path, dirs_exist_ok=True)
    folder.git("commit", "--quiet", "--all", "--message", "longer clips")
    return folder


@pytest.fixture(scope="module")
def second_job(tmp_path_factory):
    """The results of spectrobench.yaml, from a job of its own."""
    folder = Folder(tmp_path_factory.mktemp("job"))
    adopt(folder)
    folder.write("spectrobench.yaml", LONGER)
    folder.call("run", *BRIEF)
    return folder.path


def contents(folder):
    return {path: path.read_bytes() for path in (folder.path / ".asv").rglob("*") if path.is_file()}


def is_refusal(output):
    return all(part in output for part in ("spectrobench.yaml", "suites/first.yaml", "spec.mine", "Rename"))


@pytest.mark.parametrize("machine", ["host", "other"])
def test_run_of_a_clashing_suite_is_refused_on_any_machine_before_anything_is_written(project, machine):
    before = contents(project)
    assert is_refusal(project.call("run", "--machine", machine, expect=2))
    assert contents(project) == before


@pytest.mark.parametrize("command", ["run", "run --dry-run", "continuous HEAD~1 HEAD", f"find HEAD~1..HEAD {TIME}"])
def test_bare_asv_refuses_a_clashing_suite(project, command):
    before = contents(project)
    assert is_refusal(call_asv(project, *command.split(), expect=2))
    assert contents(project) == before


def test_suite_of_another_machine_whose_file_is_absent_clashes_until_its_list_is_deleted(project):
    (project.path / "suites/first.yaml").unlink()
    (stored,) = project.path.glob(".asv/results/host/*.benchmarks")
    assert f"delete {stored.relative_to(project.path)}" in project.call("run", "--machine", "other", expect=2)
    stored.unlink()
    project.call("run", "--machine", "other", *BRIEF)


@pytest.mark.parametrize(
    ("edit", "suite"),
    [
        ("cp spectrobench.yaml suites/first.yaml", "suites/first.yaml"),
        ("cp spectrobench.yaml suites/first.yaml", "spectrobench.yaml"),
        ("rm suites/first.yaml", "spectrobench.yaml"),
        ("sed -i s/spec:/short:/ suites/first.yaml", "spectrobench.yaml"),
    ],
    ids=["edited", "both edited alike", "renamed and edited", "benchmark renamed in the other"],
)
def test_editing_or_renaming_a_suite_is_no_clash(project, edit, suite):
    project.shell(edit)
    project.call("run", suite, *BRIEF)
    version_hash = load(project.path / suite).cases[0].version_hash
    assert project.json(".asv/html/index.json")["benchmarks"][TIME]["version"] == version_hash


def test_suites_with_other_values_on_an_axis_keep_each_others_timings(project):
    project.git("reset", "--quiet", "--hard", "HEAD~1")
    project.write("second.yaml", FIRST.replace("[64, 128]", "[32, 256]"))
    project.call("run", "suites/first.yaml", *BRIEF)
    commit = project.git("rev-parse", "HEAD")
    before = project.stored(commit)
    assert "skipped" not in project.call("run", "second.yaml", *BRIEF[:-1], "n_fft=32")
    after = project.stored(commit)
    assert after[TIME][32] > 0
    assert all(after[name][64] == before[name][64] for name in (TIME, "spec.mine.track_value_error"))


def test_merge_refuses_clashing_suites_before_anything_is_written(project, second_job, first_run, tmp_path):
    before = contents(project)
    assert is_refusal(project.call("merge", second_job, expect=2))
    assert contents(project) == before
    (tmp_path / "empty").mkdir()
    empty = Folder(tmp_path / "empty")
    assert is_refusal(empty.call("merge", first_run.path, second_job, expect=2))
    assert not any(empty.path.iterdir())
    empty.call("merge", first_run.path)
    assert is_refusal(empty.call("merge", second_job, expect=2))


def test_merge_joins_the_results_of_a_suite_from_before_and_after_it_was_renamed(project, second_job, first_run):
    project.commit()
    project.git("mv", "--force", "suites/first.yaml", "spectrobench.yaml")
    project.write("spectrobench.yaml", LONGER)
    project.commit()
    shutil.rmtree(project.path / ".asv")
    project.call("merge", first_run.path, second_job)
    assert len(list(project.path.glob(".asv/results/host/*.benchmarks"))) == 2


def test_no_two_shipped_suites_clash():
    paths = shipped().values()
    versions = [
        {name: row.cases[0].version_hash for name, row in definitions.asv_benchmarks(load(path).cases).items()}
        for path in paths
    ]
    for one, other in itertools.combinations(versions, 2):
        assert [name for name in one.keys() & other.keys() if one[name] != other[name]] == []
