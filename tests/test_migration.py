"""Records that earlier releases wrote open whole.

Each release's folder in format_1/ holds what it stored for format_1/project/: a run of most cases, then
`asv run --record-samples` of one timing, and one shard of a gate.
"""

import json
import shutil

import pytest

from helpers import ROOT, Folder
from spectrobench.store import archive, json_report, migration
from spectrobench.timing import results_file
from spectrobench.timing.commands import Merge

FORMAT_1 = ROOT / "tests/format_1"
RELEASES = ["b7d2e35", "1698b44"]
RECORDS = sorted([*FORMAT_1.rglob("*.verdicts"), *FORMAT_1.rglob("*.gate"), *FORMAT_1.glob("*.json")])
RECORDS.append(FORMAT_1 / "1698b44/report.json")
SAMPLED = "spec.mine.time_forward"


def holds(new, old):
    """Whether every field of the old JSON stands unchanged in the new."""
    if isinstance(old, dict):
        return all(key in new and holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old))
    return new == old


def asv_file(results):
    (path,) = results.glob("host/*-*.json")
    return path


def rows(path):
    """Read asv's rows with each NaN as a text, so that equal rows compare equal."""
    return json.loads(path.read_text(), parse_constant=str)["results"]


@pytest.mark.parametrize("path", RECORDS, ids=lambda path: f"{path.relative_to(FORMAT_1).parts[0]}{path.suffix}")
def test_every_field_survives_reading_and_rewriting(path, tmp_path):
    report = json_report.read(path)
    (tmp_path / "again.json").write_text(json_report.render(report))
    assert holds(json.loads((tmp_path / "again.json").read_text()), json.loads(path.read_text()))
    assert json_report.read(tmp_path / "again.json") == report


def test_records_of_1698b44_hold_a_picture_a_speed_up_and_samples():
    verdicts = json_report.read(asv_file(FORMAT_1 / "1698b44").with_suffix(".verdicts")).cases
    assert any(verdict.failure.picture for verdict in verdicts)
    assert any(verdict.speed.ratio("forward", "speedup") for verdict in verdicts)
    assert any(rows(asv_file(FORMAT_1 / "1698b44"))[SAMPLED][11])


@pytest.mark.parametrize("release", RELEASES)
def test_merging_keeps_asvs_rows_and_moves_their_figures_into_the_record(release, tmp_path):
    original = rows(asv_file(FORMAT_1 / release))
    merge = Merge(tmp_path / "once")
    list(merge.take([FORMAT_1 / release]))
    assert merge.skipped == {}
    merged = asv_file(tmp_path / "once")
    assert rows(merged) == original

    content = json.loads(merged.read_text())
    for row in content["results"].values():
        row[:] = [None, *row[1:5]]  # only the axes, version, start and duration are left
    emptied = tmp_path / "once/host" / merged.name
    emptied.write_text(json.dumps(content))
    results = results_file.read(emptied)
    results_file.derive_rows(results, json_report.read_summary(merged.with_suffix(".verdicts")).cases)
    results.save(str(tmp_path / "derived"))
    measured = {name: row for name, row in original.items() if set(row[0] or ()) - {"NaN"}}
    assert len(measured) > 20
    assert holds(rows(asv_file(tmp_path / "derived")), measured)


@pytest.mark.parametrize("release", RELEASES)
def test_kinds_are_recovered_from_a_real_record(release):
    stored = json_report.read(asv_file(FORMAT_1 / release).with_suffix(".verdicts")).cases
    verdicts = {verdict.id.removesuffix("/float32"): verdict for verdict in stored}
    assert verdicts["spec/mine/n_fft=32/cpu"].kind == "exception"
    assert verdicts["spec/mine/n_fft=128/cuda"].kind == "device_absent"
    wrong = verdicts["spec/mine/n_fft=64/cpu"]
    assert (wrong.kind, wrong.check("value").kind, wrong.check("value").quantity) == (None, "comparison", "value")


@pytest.mark.parametrize(
    ("status", "step", "reason", "kind"),
    [
        ("pass", None, None, None),
        ("known", "value", "it is too slow to mend", "exception"),
        ("error", "value", "timed out after 60 s. If it needs longer, raise `timeout` (in value)", "timeout"),
        ("error", "timing", "killed by SIGKILL, most likely for lack of memory (in timing)", "out_of_memory"),
        ("error", "value", "OutOfMemoryError: CUDA out of memory (in value)", "out_of_memory"),
        ("error", "value", "crashed with SIGSEGV, Segmentation fault (in value)", "crash"),
        ("error", "lookup", "no module named mylib (in lookup)", "factory_not_found"),
        ("error", "build", "the build step `make` exited with 2: no rule (in build)", "build_failed"),
        ("unsupported", None, "the implementation declares float64 unsupported", "declared_unsupported"),
        ("unsupported", None, "cpu has no FFT in float16", "refused"),
        ("skipped", None, "it uses none of this commit's code", "not_in_commit"),
        ("skipped", "import", "torchaudio does not match torch", "broken_installation"),
        ("skipped", "spectrobench", "spectrobench itself failed", "internal_error"),
    ],
)
def test_verdicts_kind_is_recovered_from_its_words(status, step, reason, kind):
    assert migration.complete_case({"status": status, "stopped_in": step, "reason": reason})["kind"] == kind


@pytest.mark.parametrize(
    ("name", "status", "probe", "kind", "quantity"),
    [
        ("gradient", "pass", "on noise on a ramp", "comparison", "gradient"),
        ("levels", "fail", "non-finite gradient on silence", "non_finite", "gradient"),
        ("second_order", "known", "Hessian-vector product on white noise", "comparison", "curvature"),
        ("layout", "fail", "raised RuntimeError: no view, on a strided input", "exception", ""),
        ("value", "fail", "the output has shape (1, 2), expected (2, 1)", "malformed", ""),
        ("ranks", "unsupported", "it refuses one clip", "refusal", ""),
        ("gradcheck", "unsupported", "", "not_run", ""),
        ("purity", "fail", "the input was changed by the call", "side_effect", ""),
        ("determinism", "pass", "over 11 runs", "comparison", ""),
    ],
)
def test_checks_kind_and_quantity_are_recovered_from_its_label(name, status, probe, kind, quantity):
    check = {"name": name, "status": status, "probe": probe}
    (found,) = migration.complete_case({"status": "fail", "checks": [check | {"probes": [check]}]})["checks"]
    assert [(each["kind"], each["quantity"]) for each in (found, *found["probes"])] == [(kind, quantity)] * 2


def test_shard_of_b7d2e35_is_known_by_its_files_name(tmp_path):
    (tmp_path / "host").mkdir()
    shutil.copy(FORMAT_1 / "gate.json", tmp_path / "host/2-of-3.gate")
    assert "Missing shards: 1/3, 3/3" in archive.gates(tmp_path, {})[0].gaps[0]


def project_with_results(folder: Folder, release):
    """Put a release's results into a new repository, under its commit. Return the path of asv's file."""
    shutil.copytree(FORMAT_1 / "project", folder.path, dirs_exist_ok=True)
    commit = folder.commit()
    old_commit = json.loads(asv_file(FORMAT_1 / release).read_text())["commit_hash"]
    for path in (FORMAT_1 / release / "host").iterdir():
        name = path.name.replace(old_commit[:8], commit[:8])
        folder.write(f".asv/results/host/{name}", path.read_text().replace(old_commit, commit))
    return asv_file(folder.path / ".asv/results")


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_publishing_shows_the_old_timings_and_changes_no_file(folder, release):
    path = project_with_results(folder, release)
    before = {each: each.read_bytes() for each in path.parent.iterdir()}
    assert "skipped" not in folder.call("publish")
    assert {each: each.read_bytes() for each in path.parent.iterdir()} == before
    (graph,) = folder.path.glob(f".asv/html/graphs/arch*/**/{SAMPLED}.json")
    ((_, published),) = json.loads(graph.read_text())
    assert [value for value in published if value] == [pytest.approx(rows(path)[SAMPLED][0][4], rel=1e-3)]


@pytest.mark.slow
@pytest.mark.parametrize("release", RELEASES)
def test_partial_run_on_the_same_commit_keeps_every_older_figure(folder, release, monkeypatch):
    path = project_with_results(folder, release)
    before = rows(path)
    # The file is named after the versions of Python and torch, which may have changed since it was written.
    monkeypatch.setattr("asv.results.get_filename", lambda machine, *_: f"{machine}/{path.name}")
    folder.call("run", "--case", "stock/n_fft=32/cpu", "--rounds", "1", "--no-turns")
    after = rows(path)
    assert after["spec.stock.time_forward"][0][0] > 0
    for name, row in before.items():
        if name.startswith("spec.mine."):
            assert after[name] == row
        else:
            figures = [column[4] for column in (row[0], *row[5:]) if column]  # at n_fft 128, on the CPU
            assert [column[4] for column in (after[name][0], *after[name][5:]) if column] == figures
    suites = {verdict.case.suite for verdict in json_report.read(path.with_suffix(".verdicts")).cases}
    assert suites == {"spectrobench.yaml"}
