"""Under real asv commands, only what has passed is timed, and a failure withdraws older timings."""

import json
import math
import shutil
import signal
from unittest import mock

import pytest

from asv_in_process import call_asv
from helpers import SUITE, Folder, adopt, change
from spectrobench.errors import NotMeasured
from spectrobench.store import json_report

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("history")]  # one worker, so that the fixture is made once

TIMES = [f"spec.mine.time_{name}" for name in ("forward", "backward", "forward_backward")]
BRIEF = ("-a", "repeat=3", "-a", "rounds=1")


@pytest.fixture(scope="module")
def history(tmp_path_factory):
    """A right commit, one with a wrong gradient at n_fft 64, and a slower one, all run by one `asv run`."""
    folder = Folder(tmp_path_factory.mktemp("history"))
    commits = [adopt(folder), change(folder, "gradient"), change(folder, "slow")]
    # Uncommitted, and first on the path as an editable install would be: no commit may be measured with it.
    folder.write("src/mylib/features.py", "raise SystemExit('uncommitted')")
    output = folder.asv("run", "ALL", *BRIEF, expect=2, ASV_PYTHONPATH=str(folder.path / "src"))
    folder.git("checkout", ".")
    return folder, commits, output


@pytest.fixture
def measured(history, folder):
    """A copy, with HEAD at the right commit."""
    shutil.copytree(history[0].path, folder.path, dirs_exist_ok=True)
    folder.git("checkout", "--quiet", "--detach", history[1][0])
    return folder, history[1][0]


def timed_sizes(stored):
    return [[size for size, value in stored[name].items() if value and not math.isnan(value)] for name in TIMES]


def test_commit_range_times_only_what_passed(history):
    folder, (right, wrong, slow), output = history
    assert timed_sizes(folder.stored(right)) == timed_sizes(folder.stored(slow)) == [[64, 128]] * 3
    assert timed_sizes(folder.stored(wrong)) == [[128]] * 3
    assert "FAIL  spec / mine / n_fft=64 / cpu / float32" in output


def test_errors_are_tracked_for_a_failed_case_but_its_measures_are_not(history):
    stored = history[0].stored(history[1][1])
    assert stored["spec.mine.track_gradient_error"][64] == pytest.approx(0.01, rel=1e-3)
    assert stored["spec.mine.track_forward_throughput"][64] is None
    assert stored["spec.mine.track_forward_throughput"][128] == pytest.approx(1000 / 16000 / stored[TIMES[0]][128])


def test_backward_is_timed_without_forward(history):
    stored = history[0].stored(history[1][2])  # forward sleeps for 10 ms
    assert stored[TIMES[1]][64] < 0.01 <= min(stored[TIMES[0]][64], stored[TIMES[2]][64])


def test_results_carry_torch_torchaudio_and_gpu(history):
    params = json.loads(next(history[0].path.glob(".asv/results/host/*-*.json")).read_text())["params"]
    assert params["torch"].startswith("2.")
    assert params["torchaudio"].startswith("2.")
    assert params["gpu"] == "none"


def test_failure_under_a_filter_removes_every_older_timing_of_that_case(measured):
    folder, commit = measured
    before = folder.stored(commit)
    folder.asv("run", "-b", r"time_forward\(64", *BRIEF, expect=2, FAULT="gradient")
    after = folder.stored(commit)
    assert timed_sizes(after) == [[128]] * 3
    assert [after[name][128] for name in TIMES] == [before[name][128] for name in TIMES]
    record = json.loads(next(folder.path.glob(f".asv/results/host/{commit[:8]}*.verdicts")).read_text())
    assert {c["params"]["n_fft"]: bool(c["timings"]) for c in record["cases"] if c["device"] == "cpu"} == {
        64: False,
        128: True,
    }


def test_failure_removes_older_timings_even_if_the_run_is_killed_while_timing(measured):
    folder, commit = measured
    before, mark = folder.stored(commit), folder.temporary / "mark"
    process = folder.start_preloaded("asv", "run", "-a", "repeat=200", FAULT="gradient", STALL=str(mark))
    folder.stop_once(mark, process, signal.SIGKILL)
    assert [folder.stored(commit)[name] for name in TIMES] == [{64: None, 128: before[name][128]} for name in TIMES]


def test_quick_verifies_too_and_leaves_real_timings_alone(measured):
    folder, commit = measured
    before = folder.stored(commit)
    folder.asv("run", "--quick", "--parallel=2", "-b", r"\.time_", expect=2, FAULT="gradient")
    assert timed_sizes(folder.stored(commit)) == [[128]] * 3
    assert folder.stored(commit)[TIMES[0]][128] == before[TIMES[0]][128]


def test_failure_in_one_round_outlasts_later_rounds(measured):
    folder, commit = measured
    arguments = "--interleave-rounds", "-a", "rounds=2", "-a", "repeat=200", "-b", r"time_forward\("
    output = folder.asv("run", *arguments, expect=2, FAULT="once", MARK=str(folder.temporary / "mark"))
    assert "NotImplementedError: only this once" in output
    assert timed_sizes(folder.stored(commit)) == [[128]] * 3


def test_samples_come_from_the_record_and_are_pooled_over_interleaved_rounds(measured):
    folder, commit = measured
    (path,) = folder.path.glob(f".asv/results/host/{commit[:8]}*.json")

    def stored_timing():
        verdicts = json_report.read(path.with_suffix(".verdicts")).cases
        return next(each.asv["time_forward"] for each in verdicts if each.id == "spec/mine/n_fft=64/cpu/float32")

    assert stored_timing().samples is None
    arguments = "-a", "repeat=3", "-b", r"time_forward\(64"
    call_asv(folder, "run", "--record-samples", "--interleave-rounds", *arguments)
    first = stored_timing().samples
    assert len(first) == 6
    path.unlink()
    call_asv(folder, "run", "--append-samples", "-a", "rounds=1", *arguments)
    assert (stored_timing().samples[:6], stored_timing().count) == (first, 9)
    row = json.loads(path.read_text())["results"][TIMES[0]]
    assert (row[0][0], row[11][0]) == (stored_timing().median, list(stored_timing().samples))
    assert timed_sizes(folder.stored(commit)) == [[64, 128]] * 3


def test_record_of_a_newer_release_is_set_aside_with_its_timings(measured):
    folder, commit = measured
    text = '{"schema": 99}'
    (path,) = folder.path.glob(f".asv/results/host/{commit[:8]}*.json")
    timings = path.read_text()
    path.with_suffix(".verdicts").write_text(text)
    call_asv(folder, "run", "-b", r"time_forward\(64", *BRIEF)
    assert sorted(each.read_text() for each in path.parent.glob("*.unreadable")) == sorted([timings, text])
    assert [size for size, value in folder.stored(commit)[TIMES[0]].items() if value > 0] == [64]


def test_callable_that_goes_wrong_while_timed_loses_its_timing(measured):
    folder, commit = measured
    arguments = "--python=same", "--set-commit-hash", commit, "-a", "repeat=200", "-a", "rounds=1"
    arguments += "-b", r"time_forward\("
    shutil.rmtree(folder.path / ".asv")
    assert "after_timing" in folder.asv("run", *arguments, expect=2, FAULT="tires")
    assert folder.stored(commit)[TIMES[0]][64] is None
    assert folder.stored(commit)[TIMES[0]][128] > 0


def test_without_the_plugin_there_is_no_timing(measured):
    folder, _ = measured
    folder.write("asv.conf.json", json.dumps(folder.json("asv.conf.json") | {"plugins": []}))
    folder.asv("machine", "--yes", "--machine", "host")
    process = folder.start("asv", "run", "--python=same", "--machine", "host")
    assert "no verdict, so no timing" in process.communicate()[0]
    assert process.returncode == 1


@pytest.mark.parametrize(
    "options",
    [
        ["--skip-existing"],
        ["--skip-existing-commits"],
        ["--skip-existing-failed", "-b", r"time_forward\(64"],
        ["--skip-existing-successful", "-b", "track_gradient_error"],
    ],
    ids=lambda options: options[0],
)
def test_skipping_a_commit_that_is_stored_as_failed_exits_2(measured, history, options):
    output = call_asv(measured[0], "run", f"{history[1][1]}^!", *options, expect=2)
    assert "stored as failed" in output and "FAIL  spec / mine / n_fft=64" in output


def test_skipping_only_what_passed_exits_0(measured, history):
    folder, (_, wrong, slow) = measured[0], history[1]
    assert "FAIL" not in call_asv(folder, "run", f"{slow}^!", "--skip-existing")
    assert "FAIL" not in call_asv(folder, "run", f"{wrong}^!", "--skip-existing", "-b", r"\(128")


@pytest.mark.parametrize(
    ("error", "code"),
    [(ZeroDivisionError(), 4), (NotMeasured("no room"), 4), (OSError("no room"), 4), (KeyboardInterrupt(), 130)],
    ids=repr,
)
@pytest.mark.parametrize(("command", "step"), [("run", "plugin.load"), ("publish", "site.publish")])
def test_error_that_is_not_the_implementations_never_exits_1(measured, monkeypatch, command, step, error, code):
    monkeypatch.setattr(f"spectrobench.timing.{step}", mock.Mock(side_effect=error))
    call_asv(measured[0], command, expect=code)


def test_interruption_while_asv_times_exits_130(measured):
    folder, _ = measured
    mark = folder.temporary / "mark"
    process = folder.start_preloaded("asv", "run", "-a", "repeat=200", "-b", r"time_forward\(128", STALL=str(mark))
    output, _ = folder.stop_once(mark, process)
    assert (process.returncode, "Traceback" in output) == (130, False)


def test_damaged_results_stop_asv_with_exit_4(measured):
    folder, commit = measured
    next(folder.path.glob(f".asv/results/host/{commit[:8]}*.json")).write_text("[]")
    assert "damaged. Restore or remove it" in call_asv(folder, "run", expect=4)


def test_bad_suite_stops_asv_with_exit_2(measured):
    folder, _ = measured
    folder.write("spectrobench.yaml", "benchmark: {}")
    assert 'spectrobench.yaml:1: unknown key "benchmark"' in folder.asv("run", expect=2)


def test_matrix_env_sets_the_variables_that_label_its_results(measured):
    folder, commit = measured
    shutil.rmtree(folder.path / ".asv")
    folder.configure(matrix={"env": {"FAULT": ["slow", "gradient"]}})
    folder.commit()
    output = folder.spectrobench("run", "--case", "n_fft=64/cpu", "--rounds", "1", "--no-turns", expect=1)
    assert "n_fft=64/cpu/float32 [FAULT=gradient]  fail" in output
    stored = [json.loads(path.read_text()) for path in folder.path.glob(".asv/results/host/*-*.json")]
    times = {each["env_vars"]["FAULT"]: each["results"][TIMES[0]][0][0] for each in stored}
    assert times["gradient"] is None
    assert times["slow"] >= 0.01


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"matrix": {"req": {"torch": ["2.4.1"]}}}, '"matrix.req"'),
        ({"matrix": {"torch": ["2.4.1"]}}, '"matrix.req"'),
        ({"pythons": ["3.8"]}, '"pythons"'),
        ({"build_command": ["make"]}, '"build_command"'),
    ],
)
def test_what_the_environment_cannot_do_is_refused_by_name(measured, keys, name):
    folder, _ = measured
    folder.configure(**keys)
    assert name in call_asv(folder, "run", expect=2)


def test_existing_is_refused_by_name_where_it_includes_the_working_tree(measured):
    folder, commit = measured
    (path,) = folder.path.glob(f".asv/results/host/{commit[:8]}*.json")
    path.with_name("worktree-env.json").write_text(path.read_text().replace(commit, "worktree"))
    assert "EXISTING includes results of the working tree" in call_asv(folder, "run", "EXISTING", expect=2)


def test_working_tree_cannot_be_filed_under_another_commit(measured, history):
    arguments = "--python=same", "--set-commit-hash", history[1][2], "-b", r"time_forward\(64"
    assert "is not the commit that" in call_asv(measured[0], "run", *arguments, expect=4)


def test_profile_shows_the_users_call_and_what_it_printed(measured):
    folder, _ = measured
    folder.write("spectrobench.yaml", SUITE.replace("[64, 128]", "64"))
    folder.write("src/mylib/__init__.py", "print('hello from mylib')")
    folder.commit()
    output = call_asv(folder, "profile", TIMES[0])
    assert "(call)" in output
    assert "hello from mylib" in output  # it runs with --show-stderr
    assert "has no profile" in folder.asv("profile", TIMES[0], expect=1, FAULT="gradient")


def test_check_compare_and_publish(history):
    folder, (right, wrong, slow), _ = history
    assert "No problems found" in call_asv(folder, "check")
    table = call_asv(folder, "compare", right, wrong)
    assert any("failed" in line and "time_forward(64, 'cpu')" in line for line in table.splitlines())
    assert "track_noise" not in table
    call_asv(folder, "publish")
    assert len(folder.json(".asv/html/index.json")["revision_to_hash"]) == 3
    assert 'href="report.html"' in (folder.path / ".asv/html/index.html").read_text()
    assert folder.git("status", "--porcelain") == ""


def test_continuous_and_find_see_the_slow_commit(history, measured):
    folder, (right, _, slow) = measured[0], history[1]
    selection = r"time_forward\(64, 'cpu'"
    assert "PERFORMANCE DECREASED" in folder.asv("continuous", "-a", "rounds=1", "-b", selection, right, slow, expect=1)
    commits = [change(folder, fault) for fault in ("", "", "slow", "slow")]
    assert f"Greatest regression found: {commits[2][:8]}" in folder.asv("find", f"{right}..HEAD", selection)
