"""`verify`, `run`, `init` and the Python API, as a user meets them."""

import json
import shlex
import subprocess
import sys
import zipfile
from xml.etree import ElementTree

import pytest
import yaml

import preloaded
import spectrobench
from helpers import FEATURES, ROOT, SUITE, adopt, preloaders
from spectrobench.cli import main
from spectrobench.project.project import Project
from spectrobench.suite.load import load


def quick_command():
    """Return what a shell runs for `spectrobench`, with fork servers that have imported torch already."""
    return f"{preloaded.SOCKETS}={preloaders()} {sys.executable} -P {preloaded.__file__} run spectrobench"


@pytest.mark.parametrize(
    "arguments",
    [
        ["nowhere.yaml"],
        ["--shard", "3/2"],
        ["--require", "gpu"],
        ["--json", "."],
        ["--json", "new/" + "x" * 300],
        ["--junit", "x" * 300],
        ["x" * 300],
        ["--baseline", ""],
        ["--threshold", "-5"],
    ],
)
def test_bad_arguments_exit_2(tmp_path, monkeypatch, capsys, arguments):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(SystemExit) as stopped:
        sys.exit(main(["gate", *arguments]))
    assert stopped.value.code == 2
    assert capsys.readouterr().err


@pytest.mark.parametrize(("arguments", "code"), [("--help", 0), ("run broken.yaml", 2)])
def test_help_and_a_suites_errors_wait_for_no_large_import(folder, arguments, code):
    folder.write("broken.yaml", "benchmarks: {spec: {transform: nothing}}")
    done = folder.shell(f"PYTHONPROFILEIMPORTTIME=1 $SB {arguments}")
    imported = {line.split()[-1] for line in done.stderr.splitlines() if line.startswith("import time:")}
    assert done.returncode == code and "argparse" in imported
    assert imported.isdisjoint({"asv", "scipy", "torch"})


@pytest.mark.parametrize("reports", ["--json spectrobench.yaml", "--junit ./asv.conf.json", "--json r --markdown r"])
def test_report_may_not_overwrite_an_input_or_another_report(folder, reports):
    adopt(folder)
    assert "would overwrite" in folder.call("verify", *reports.split(), expect=2)
    assert folder.git("status", "--porcelain") == ""


NOTHING = ("verify", "--case", "nothing")  # writes its reports, and exits 4
MARKDOWN = "## BLOCKED: not measured\n\n0 passed.\n\n### Measured on\n\n- Code: `abc`\n"


@pytest.mark.parametrize("option", ["--json", "--junit", "--markdown"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("nightly.yaml", SUITE),
        ("impl.py", "def build(): ..."),
        ("package.json", '{"schema": 1, "cases": []}'),
        ("junit.xml", '<testsuites><testsuite name="pytest"><testcase classname="mine"/></testsuite></testsuites>'),
        ("NOTES.md", f"{MARKDOWN}\nMy own notes.\n"),
        (".asv/results/host/1-of-1.gate", (ROOT / "tests/format_1/gate.json").read_text()),
        ("job/host/abc-env.verdicts", (ROOT / "tests/format_1/run.verdicts").read_text()),
    ],
    ids=lambda value: value[:12],
)
def test_report_replaces_no_file_of_the_users_and_no_stored_record(folder, option, name, text):
    folder.write(name, text)
    (folder.path / "link").symlink_to(name)
    for path in (name, "link"):
        assert f"{option} {path} would overwrite" in folder.call(*NOTHING, option, path, expect=2)
    assert (folder.path / name).read_text() == text


def test_report_replaces_an_empty_file_and_an_earlier_report_of_any_format(folder):
    for earlier in ("", MARKDOWN, (ROOT / "tests/format_1/gate.json").read_text()):
        folder.write("report", earlier)
        for option in ("--json", "--junit", "--markdown", "--json"):
            folder.call(*NOTHING, option, "report", expect=4)
        assert folder.json("report")["reasons"] == ["no case was selected"]


@pytest.mark.parametrize(
    "keys", [{"plugins": None}, {"spectrobench": "s.yaml"}, {"spectrobench": {"suite": 1}}, {"results_dir": ["a"]}]
)
def test_wrong_type_in_asvs_configuration_is_named(folder, keys):
    adopt(folder)
    folder.configure(**keys)
    assert f'"{next(iter(keys))}" should be written' in folder.call("list", expect=2)


@pytest.mark.slow
def test_report_to_standard_output_joins_the_file_that_it_is_redirected_to(folder):
    folder.shell(
        f"{{ echo before; {quick_command()} verify quick --case nothing --json /dev/stdout; echo after; }} > log"
    )
    log = (folder.path / "log").read_text()
    assert log.startswith('before\n{\n "schema": 1')
    assert log.endswith("no case was selected\nafter\n")


def test_cases_can_be_listed_and_selected(capsys):
    assert main(["verify", "default", "--list", "--case", "mel/builtin/*/cpu", "--shard", "1/3"]) == 0
    assert capsys.readouterr().out.split() == [f"mel/builtin/n_fft={n}/cpu/float32" for n in (256, 1024)]


@pytest.mark.slow
def test_failure_is_reported_in_every_format_and_its_rerun_command_works(folder):
    folder.write("my suite/s.yaml", SUITE.replace("mylib.", "").replace("spec:", '"it\'s <b>|`x":'))
    folder.write("my suite/features.py", FEATURES.format(fault="gradient"))
    outputs = "--json", "out/r.json", "--junit", "r.xml", "--markdown", "r.md"
    output = folder.spectrobench("verify", "my suite/s.yaml", *outputs, expect=1)
    wrong, skipped, right, _ = folder.json("out/r.json")["cases"]
    assert [case["status"] for case in (wrong, skipped, right)] == ["fail", "skipped", "pass"]
    assert [(c["name"], c["passed"]) for c in wrong["checks"]] == [
        ("memory", True),
        ("value", True),
        ("gradient", False),
        ("determinism", True),
    ]
    assert wrong["timings"] is None
    assert "gradient: error 1.0e-02" in output
    assert "\r" not in output
    assert ElementTree.parse(folder.path / "r.xml").find("testsuite").get("failures") == "2"
    assert (folder.path / "r.md").read_text().startswith("## BLOCKED")
    assert "0 passed, 1 failed\n" in folder.call(*shlex.split(wrong["rerun"])[1:], expect=1)
    assert f"more:  {wrong['explain']}\n" in output
    assert shlex.split(wrong["explain"]) == ["spectrobench", "explain", *shlex.split(wrong["rerun"])[2:]]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["verify", "run", "gate"])
def test_required_device_that_is_absent_is_refused_before_any_case_runs(folder, command):
    adopt(folder)
    output = folder.call(command, "--require", "cuda", "--json", "../out.json", expect=4)
    assert "cuda is required" in output
    cases = folder.json("../out.json")["cases"]
    assert {(case["device"], case["status"]) for case in cases} == {("cuda", "skipped")}


WALL_TIMES = ("--rounds", "1", "--no-turns")  # the quickest run that stores timings


@pytest.mark.slow
def test_run_files_only_committed_code_under_a_commit(folder):
    commit = adopt(folder)
    folder.call("run", *WALL_TIMES, "--case", "n_fft=64", "--json", "out.json")
    before = folder.stored(commit)["spec.mine.time_forward"][64]
    assert folder.json("out.json")["cases"][0]["timings"]["forward"]["median"] == pytest.approx(before)
    folder.write("src/mylib/features.py", FEATURES.format(fault="gradient"))
    folder.call("run", *WALL_TIMES, "--case", "n_fft=64", expect=1)
    assert folder.stored(commit)["spec.mine.time_forward"][64] == before
    assert folder.stored("worktree")["spec.mine.time_forward"][64] is None
    assert "with uncommitted changes" in (folder.path / ".asv/html/report.html").read_text()


@pytest.mark.parametrize(
    ("files", "uncommitted"),
    [
        ({}, False),
        ({"out.json": "{}"}, False),
        ({"src/mylib.egg-info/PKG-INFO": "", "build/lib/mylib/features.py": ""}, False),
        ({"src/mylib/extra.py": ""}, True),
        ({"src/mylib/__init__.py": "#"}, True),
    ],
)
def test_what_counts_as_uncommitted_code(folder, monkeypatch, files, uncommitted):
    adopt(folder)
    for name, text in files.items():
        folder.write(name, text)
    monkeypatch.chdir(folder.path)
    assert Project(load("spectrobench.yaml")).uncommitted == uncommitted


@pytest.mark.slow
def test_two_runs_in_one_directory_outside_git_keep_both_results(folder):
    folder.write("spectrobench.yaml", SUITE.replace("mylib.", ""))
    folder.write("features.py", FEATURES.format(fault=""))
    run = f"{quick_command()} run {' '.join(WALL_TIMES)}"
    done = folder.shell(f"{run} --shard 1/2 & {run} --shard 2/2 && wait $!")
    assert done.returncode == 0, done.stdout + done.stderr
    assert all(value > 0 for value in folder.stored("worktree")["spec.mine.time_backward"].values())


@pytest.mark.slow
def test_wheel_has_one_top_level_name_and_runs_in_an_empty_directory(folder, tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    parts = [ROOT / name for name in ("verify", "benchmarks", "configs", "pyproject.toml", "README.md")]
    subprocess.run(["cp", "-r", *parts, source], check=True)
    pip = [sys.executable, "-m", "pip", "wheel", "--quiet", "--no-deps", "--no-build-isolation", "--no-index"]
    subprocess.run([*pip, "--wheel-dir", tmp_path, source], check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0].split("-")[0] for name in wheel.namelist()} == {"spectrobench"}
        wheel.extractall(site)
    installed = {"PYTHONPATH": str(site), "ASV_PYTHONPATH": str(site)}
    assert "1 passed" in folder.spectrobench("run", "quick", "--case", "builtin/n_fft=400", *WALL_TIMES, **installed)
    assert (folder.path / ".asv/html/report.html").exists()
    folder.spectrobench("init", **installed)
    assert "mel/torchaudio" in folder.spectrobench("list", **installed)


@pytest.mark.slow
def test_init_fits_beside_an_asv_suite_and_overwrites_nothing(folder):
    theirs = {
        "asv.conf.json": '{"version": 1, "repo": "."} // mine',
        "benchmarks/__init__.py": "# mine",
        "spectrobench.yaml": SUITE,
    }
    for name, text in theirs.items():
        folder.write(name, text)
    folder.commit()
    assert "asv run --config asv.spectrobench.json" in folder.call("init")
    assert "wrote" not in folder.call("init")
    assert {name: (folder.path / name).read_text() for name in theirs} == theirs
    assert [path.name for path in (folder.path / "benchmarks").iterdir()] == ["__init__.py"]
    assert "No problems found" in folder.asv("check", "--config", "asv.spectrobench.json")
    workflow = yaml.safe_load((folder.path / ".github/workflows/spectrobench.yml").read_text())
    assert ".asv/spectrobench/html" in json.dumps(workflow["jobs"])


def plain(n_fft):
    from torchaudio.transforms import Spectrogram

    return Spectrogram(n_fft)


SMALL = {"transform": "spectrogram", "params": {"n_fft": 128}, "input": {"batch": 2, "samples": 2000}}


@pytest.fixture
def shared_servers(monkeypatch, interpreter):
    monkeypatch.setattr("spectrobench.verification.interpreter.Interpreter", lambda: interpreter)


def test_api_verifies_a_function_of_the_calling_test_module(shared_servers):
    assert spectrobench.assert_verified(plain, **SMALL).counts == {"pass": 1}


def test_api_fails_with_the_message_of_the_command_line(shared_servers):
    with pytest.raises(
        AssertionError, match=r"FAIL  spectrogram / one_wrong_bin / n_fft=128 / cpu / float32\n  value: error"
    ):
        spectrobench.assert_verified("faults:one_wrong_bin", **SMALL)


def test_api_does_not_pass_what_it_did_not_measure(shared_servers):
    with pytest.raises(spectrobench.VerificationError, match="no case was selected"):
        spectrobench.assert_suite_passes("quick", cases=["nothing"])


def test_api_refuses_what_another_process_cannot_import():
    with pytest.raises(spectrobench.SuiteError, match="top level"):
        spectrobench.assert_verified(lambda n_fft: None)
