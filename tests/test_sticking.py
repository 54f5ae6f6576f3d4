"""A failure sticks, whatever happens next."""

import shutil
import signal

import psutil
import pytest

from helpers import SUITE, Folder, adopt

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("passed")]  # one worker, so that the fixture is made once

BRIEF = ("--rounds", "1", "--no-turns")


@pytest.fixture(scope="module")
def first_run(tmp_path_factory):
    folder = Folder(tmp_path_factory.mktemp("passed"))
    adopt(folder)
    folder.call("run", *BRIEF)
    return folder


@pytest.fixture
def passed(first_run, folder):
    """A repository whose one commit has a stored pass."""
    shutil.copytree(first_run.path, folder.path, dirs_exist_ok=True)
    return folder, folder.git("rev-parse", "HEAD")


def test_failure_found_while_timing_is_stored_and_printed_though_sigterm_follows(passed):
    folder, commit = passed
    before, mark = folder.stored(commit), folder.temporary / "mark"
    process = folder.start_preloaded("spectrobench", "run", FAULT="tires", STALL=str(mark))
    output, _ = folder.stop_once(mark, process, signal.SIGTERM)
    assert "FAIL  spec / mine / n_fft=64" in output
    assert folder.verdicts(commit) == {64: "fail", 128: "pass"}
    assert folder.stored(commit)["spec.mine.time_forward"] == {64: None, 128: before["spec.mine.time_forward"][128]}


def test_failure_exits_1_and_leaves_no_pass_when_files_cannot_grow(passed):
    folder, commit = passed
    (record,) = folder.path.glob(".asv/results/host/*.verdicts")
    record.write_text(record.read_text().replace("on white noise", "on white noise" + "." * 20000))
    done = folder.shell("ulimit -f 15; FAULT=gradient $SB run")
    assert (done.returncode, "File too large" in done.stdout, "gradient: error" in done.stdout) == (1, True, True)
    assert folder.verdicts(commit) == {64: "fail"}
    assert folder.stored(commit)["spec.mine.time_forward"][64] is None
    assert "a later failure could not be written into it" in folder.call("publish")


def test_failure_exits_1_and_is_stored_when_nothing_can_be_printed(passed):
    folder, commit = passed
    assert folder.shell("FAULT=gradient $SB run --case n_fft=64 > /dev/full 2>&1").returncode == 1
    assert folder.verdicts(commit)[64] == "fail"


def test_reports_say_4_when_publishing_fails(passed):
    folder, _ = passed
    folder.configure(branches=["gone"])
    folder.call("run", "--case", "n_fft=64", *BRIEF, "--json", "r.json", "--markdown", "r.md", expect=4)
    assert folder.json("r.json")["exit_code"] == 4
    assert (folder.path / "r.md").read_text().startswith("## BLOCKED: not measured")


def test_run_that_times_nothing_exits_4(passed):
    folder, _ = passed
    wrong = SUITE.replace("mylib.features:build", "wrong:build")
    folder.write("spectrobench.yaml", wrong + "known_issues: [{case: spec, check: value, reason: doubled}]")
    folder.write("wrong.py", "from mylib.features import build as b\nbuild = lambda n_fft: lambda x: 2 * b(n_fft)(x)")
    assert "no case was timed" in folder.call("run", "--case", "n_fft=64", expect=4)


def test_partial_run_neither_turns_the_page_green_nor_hides_an_earlier_failure(passed):
    folder, _ = passed
    assert "✓ No case failed" in folder.page()
    folder.shell("FAULT=gradient $SB run --case n_fft=64")
    folder.write("src/mylib/__init__.py", "# edited")
    assert "covers 2 of 4 cases" in folder.call("run", "--case", "n_fft=128", *BRIEF)
    assert "✓ No case failed" not in folder.page()
    assert "and did not run since" in folder.page()


def test_two_suites_with_one_file_name_keep_both_verdicts(passed):
    folder, commit = passed
    folder.write("other/spectrobench.yaml", SUITE.replace("spec:", "other:").replace("[64, 128]", "32"))
    folder.call("run", "other/spectrobench.yaml", *BRIEF)
    assert folder.verdicts(commit) == {32: "pass", 64: "pass", 128: "pass"}
    assert {"spec.mine.time_forward", "other.mine.time_forward"} <= set(
        folder.json(".asv/html/index.json")["benchmarks"]
    )


def test_sigterm_to_bare_asv_leaves_no_checkout_or_build_step(passed):
    folder, _ = passed
    folder.write("spectrobench.yaml", SUITE + f"project: {{build: 'touch {folder.temporary}/started; sleep 600'}}")
    output, children = folder.stop_once(
        folder.temporary / "started", folder.start_preloaded("asv", "run"), signal.SIGTERM
    )
    assert "Traceback" not in output
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in psutil.wait_procs(children, timeout=5)[1])
    assert not list(folder.temporary.glob("spectrobench-*"))
