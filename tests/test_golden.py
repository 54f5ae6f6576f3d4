"""What users' histories, patterns and known issues hang on. The files in golden/ are never regenerated to get green."""

import json

import pytest

from helpers import ROOT
from spectrobench.stages import Mel
from spectrobench.store import json_report
from spectrobench.suite.load import load
from spectrobench.timing import definitions
from spectrobench.transforms.named import Definition

GOLDEN = ROOT / "tests/golden"
NAMES = json.loads((GOLDEN / "names.json").read_text())


@pytest.mark.parametrize("name", NAMES)
def test_case_ids_asv_names_and_version_hashes_are_those_of_b7d2e35(name):
    cases = load(GOLDEN / name if name.endswith(".yaml") else name).cases
    pinned_ids = NAMES[name]["ids"]
    assert [case.id for case in cases][: len(pinned_ids)] == pinned_ids  # a suite may gain benchmarks at its end
    benchmarks = definitions.asv_benchmarks(cases)
    for prefix, pinned in NAMES[name]["benchmarks"].items():
        for last_part in pinned["names"]:
            found = benchmarks[f"{prefix}.{last_part}"].attributes()
            assert found["version"] == pinned["version"]
            assert dict(zip(found["param_names"], found["params"])) == pinned["params"]


NAMED = json.loads((GOLDEN / "named.json").read_text())


@pytest.fixture(scope="module")
def named_cases():
    return load(GOLDEN / "named.yaml").cases


@pytest.mark.parametrize("benchmark", NAMED)
def test_version_hash_is_that_of_1698b44_unless_the_computation_was_corrected(benchmark, named_cases):
    cases, pinned = [case for case in named_cases if case.benchmark == benchmark], NAMED[benchmark]
    assert [case.id for case in cases] == pinned["ids"]
    assert f"{pinned['asv_name']}.time_forward" in definitions.asv_benchmarks(cases)
    f_max = [next((each.f_max for each in case.transform.every_stage if isinstance(each, Mel)), None) for case in cases]
    (version,) = {case.version_hash for case in cases}
    assert (version == pinned["version"]) == (f_max == pinned["f_max"]) == benchmark.startswith("kept_")


def test_corrected_history_continues_when_its_axis_gains_a_rate(loaded):
    suite = "benchmarks: {a: {transform: vocoder_mel, params: {sample_rate: [22050, 24000]}}}"
    assert loaded(suite)[0].version_hash == loaded(suite.replace("24000", "24000, 44100, 8000"))[0].version_hash


@pytest.mark.slow
def test_results_under_the_old_hash_still_publish_and_stay_out_of_the_new_history(folder, monkeypatch):
    """Both commits' results are made from one real run."""

    def store(commit, version_hash):
        for name, text in real_files.items():
            text = text.replace(old_commit, commit).replace(new_hash, version_hash)
            folder.write(name.replace(old_commit[:8], commit[:8]), text)

    def stored_verdict(commit):
        (path,) = folder.path.glob(f".asv/results/host/{commit[:8]}-*.verdicts")
        return json_report.read(path).cases[0]

    def published_points():
        assert "warning" not in folder.call("publish")
        (graph,) = folder.path.glob(".asv/html/graphs/**/machine-host/**/corrected_loss.builtin.time_forward.json")
        return [revision for revision, times in json.loads(graph.read_text()) if times and all(times)]

    suite = "{input: {batch: 2, samples: 4000}, benchmarks: {corrected_loss: {transform: mel_loss}}}"
    folder.write("spectrobench.yaml", suite)
    folder.write(".gitignore", ".asv")
    with monkeypatch.context() as earlier_release:
        earlier_release.setattr(Definition, "correction", lambda *_: None)
        old_hash = load(folder.path / "spectrobench.yaml").cases[0].version_hash
    old_commit = folder.commit()
    folder.call("run", "--rounds=1", "--no-turns")
    new_hash = stored_verdict(old_commit).case.version_hash
    assert old_hash == NAMED["corrected_loss"]["version"] != new_hash
    real_files = {str(path): path.read_text() for path in folder.path.glob(".asv/results/**/[!.]*.*")}

    store(old_commit, old_hash)
    (old_point,) = published_points()
    store(folder.commit(), new_hash)
    (new_point,) = published_points()
    assert new_point != old_point
    assert stored_verdict(old_commit).case.version_hash == old_hash
    assert stored_verdict(old_commit).speed.timings
