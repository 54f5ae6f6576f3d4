import json
import re

import jsonschema
import pytest
import yaml

from helpers import ROOT
from spectrobench.errors import SuiteError
from spectrobench.suite.json_schema import json_schema
from spectrobench.suite.load import load, shipped, warnings
from spectrobench.suite.select import select
from spectrobench.timing import definitions

CLEAN = """version: 1
benchmarks:
  mel:
    transform: mel_spectrogram
    params:
      n_fft: [256, 512]
      n_mels: 40
    input: {batch: 2, samples: 4000}
    devices: [cpu, cuda]
    tolerances: {determinism: 0.0000000001}
"""
ALIAS_BOMB = "a0: &a0 [x, x, x, x]\n" + "".join(f"a{i}: &a{i} [{f'*a{i - 1}, ' * 9}]\n" for i in range(1, 12))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("0.0000000001", "1e-10"),
        CLEAN.replace("512", "512.0"),
        CLEAN.replace("512", '"512"'),
        CLEAN.replace("512", "0512"),
        CLEAN.replace("4000", "4_000"),
        CLEAN.replace("4000", "4e3"),
        CLEAN.replace("cuda", "CUDA").replace("determinism", "DETERMINISM"),
        CLEAN.replace("      n_mels: 40", "      <<: {n_mels: 40, n_fft: 64}"),
        CLEAN + "    dtypes: torch.float32\n    known_issues:\n",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-16"),
    ],
    ids=range(11),
)
def test_other_spellings_give_the_same_cases(loaded, text):
    assert loaded(text) == loaded(CLEAN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("n_fft", "nfft", 'suite.yaml:6: benchmarks.mel.params: unknown key "nfft". Did you mean "n_fft"?'),
        ("n_mels: 40", "n_fft: 40", 'suite.yaml:7: benchmarks.mel.params: duplicate key "n_fft", first on line 6'),
        ("n_mels: 40", "win_length: 300", "suite.yaml:7: benchmarks.mel.params.win_length: win_length 300 must lie"),
        ("n_mels: 40", "hop_length: {ratio: 2}", 'suite.yaml:7: benchmarks.mel.params.hop_length: unknown key "ratio"'),
        ("n_mels: 40", "hop_length: 0", "suite.yaml:7: benchmarks.mel.params.hop_length: should be greater"),
        ("n_mels: 40", "f_max: 9000", "suite.yaml:7: benchmarks.mel.params.f_max: f_max 9000 is above the Nyquist"),
        ("n_mels: 40", "power: complex", "suite.yaml:7: benchmarks.mel.params.power: mel bands need a real"),
        ("n_mels: 40", "n_mels: yes", "suite.yaml:7: benchmarks.mel.params.n_mels: should be a number"),
        ("n_mels: 40", "f_min: .nan", "suite.yaml:7: benchmarks.mel.params.f_min: should be a number"),
        ("n_mels: 40", "wkwargs: {beta: x}", "suite.yaml:7: benchmarks.mel.params.wkwargs.beta: should be a number"),
        ("512", "512.5", "suite.yaml:6: benchmarks.mel.params.n_fft.1: should be a valid integer"),
        ("512", "256.0", "suite.yaml:6: benchmarks.mel.params.n_fft: should list each value once"),
        ("4000", "200", "suite.yaml:8: benchmarks.mel.input.samples: 200 samples are too short"),
        ("4000", "1e11", "suite.yaml:8: benchmarks.mel.input: mel/torchaudio/n_fft=256/cpu/float32 needs about"),
        ("batch: 2", "file: gone.wav", "suite.yaml:8: benchmarks.mel.input.file: no recording at"),
        ("batch: 2", "file: suite.yaml", "suite.yaml:8: benchmarks.mel.input.file: cannot read"),
        (
            "batch: 2",
            f"batch: {list(range(1, 2502))}",
            "suite.yaml:3: benchmarks.mel: 10,004 cases; the limit is 10,000",
        ),
        ("cuda", "gpu", "suite.yaml:9: benchmarks.mel.devices.1: should be cpu, cuda, cuda:N or mps"),
        (
            "mel_spectrogram",
            "spectrogram",
            "suite.yaml:7: benchmarks.mel.params.n_mels: a spectrogram takes no such key",
        ),
        ("    transform: mel_spectrogram\n", "", 'suite.yaml:3: benchmarks.mel: missing key "transform"'),
        ("version: 1", "version: 2", "suite.yaml:1: version: this spectrobench reads version 1"),
        ("    params", "\tparams", "suite.yaml:5: not valid YAML"),
        ("40\n", "!!python/object/apply:os.getcwd []\n", "is not supported"),
        (CLEAN, "", 'suite.yaml:1: missing key "benchmarks"'),
        (CLEAN, "[1]", "suite.yaml:1: should be a mapping"),
        (CLEAN, ALIAS_BOMB, "aliases expand past"),
        (CLEAN, f"a: &a {'x' * 120_000}\nb: [{'*a,' * 30_000}]", "aliases expand past 4 MB"),
        ("version: 1", 'project: {build: "a\\0"}', "suite.yaml:1: project.build: should not hold a NUL"),
        ("n_fft", '"\\e[31m"', r'unknown key "\x1b[31m"'),
        (CLEAN, "a: &a [*a]", "aliases expand past"),
        (CLEAN, "[" * 5000, "nested more than 20 deep"),
        (CLEAN, "#" * 300_000, "larger than 256 KB"),
    ],
    ids=range(32),
)
def test_bad_suite_names_file_line_key_and_remedy(loaded, old, new, message):
    with pytest.raises(SuiteError) as raised:
        loaded(CLEAN.replace(old, new))
    assert message in str(raised.value)


def test_text_in_another_encoding_is_named(loaded):
    with pytest.raises(SuiteError, match=r"suite.yaml:11: not UTF-8"):
        loaded((CLEAN + "# größe\n").encode("cp1252"))


def test_factory_gets_exactly_the_written_keywords(loaded):
    cases = loaded(CLEAN.replace("n_mels: 40", "hop_length: {n_fft_ratio: 0.25}"))
    assert [case.keywords for case in cases[::2]] == [
        {"n_fft": 256, "hop_length": 64},
        {"n_fft": 512, "hop_length": 128},
    ]


def test_known_issue_that_matches_no_case_is_warned_about(loaded):
    issues = "[{case: n_fft=256, check: levels, reason: a}, {case: n_fft=25, check: levels, reason: b}]"
    cases = loaded(f"{CLEAN}    known_issues: {issues}")
    assert list(warnings(load("suite.yaml"), cases[-1:])) == [
        "the known issue for n_fft=25 matches no case. Correct or remove it."
    ]


def test_pad_mode_without_centring_is_warned_about(loaded):
    cases = loaded(CLEAN.replace("n_mels: 40", "n_mels: 40\n      center: false\n      pad_mode: constant"))
    assert "pad_mode has no effect" in "".join(warnings(load("suite.yaml"), cases))


def test_empty_mel_bands_are_warned_about(loaded):
    cases = loaded("benchmarks: {mel: {transform: mel_spectrogram}}")
    assert list(warnings(load("suite.yaml"), cases)) == [
        "mel: mel bands 0, 3, 6, 13 of 128 are empty at n_fft 400. Lower n_mels, or raise n_fft."
    ]


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("512]", "512, 1024]", True),
        ("[cpu, cuda]", "[cpu]", True),
        ("devices", "dtypes: [float32, float64]\n    modes: [eager, compile]\n    devices", True),
        ("0.0000000001", "0.001", True),
        ("4000", "5000", False),
        ("n_mels: 40", "n_mels: 41", False),
        ("devices", "threads: 2\n    devices", False),
        ("batch: 2", "batch: 2, seed: 1", False),
        ("devices", "implementations: {torchaudio: other:build}\n    devices", False),
    ],
)
def test_history_continues_only_while_the_same_thing_is_measured(loaded, old, new, kept):
    before, after = (
        definitions.asv_benchmarks(loaded(text))["mel.torchaudio.time_forward"]
        for text in (CLEAN, CLEAN.replace(old, new))
    )
    assert (before.attributes()["version"] == after.attributes()["version"]) == kept


def test_selection_matches_whole_parts():
    cases = load("default").cases
    assert len(select(cases, ["mel"])) == 24
    assert len(select(cases, ["n_fft=400"])) == len(select(cases, ["*/n_fft=400/*"])) == 8
    assert select(cases, ["n_fft=40"]) == []
    assert select(cases, [cases[5].id]) == [cases[5]]


@pytest.mark.parametrize(
    ("pattern", "count"),
    [("mel/*/power=0.5", 4), ("torchaudio/power=1/cpu", 2), ("n_fft=256/cpu", 2), ("n_fft=256,power=1", 2), ("0.5", 0)],
)
def test_pattern_passes_over_axes_that_it_does_not_name(loaded, pattern, count):
    assert len(select(loaded(CLEAN.replace("n_mels: 40", "power: [0.5, 1]")), [pattern])) == count


def test_shards_partition_the_suite_and_get_equal_parts_of_each_device():
    cases = load("default").cases
    shards = [select(cases, shard=(index, 2)) for index in (1, 2)]
    assert sorted(case.id for shard in shards for case in shard) == sorted(case.id for case in cases)
    assert [sum(case.device == "cpu" for case in shard) for shard in shards] == [12, 12]


def test_schema_states_its_bounds_in_standard_words():
    assert not re.search('"(le|lt|ge|gt)"', json_schema())  # pydantic's words, which no validator knows


@pytest.fixture(scope="module")
def validator():
    schema = json.loads(json_schema())
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.xdist_group("schema")
@pytest.mark.parametrize(
    "path", [*shipped().values(), ROOT / "verify/spectrobench/cli/scaffold/suite.yaml"], ids=lambda p: p.name
)
def test_shipped_suite_loads_and_satisfies_the_schema(path, validator):
    assert load(path).cases
    validator.validate(yaml.safe_load(path.read_text().replace("1e-", "1.0e-")))


def test_names_and_versions_of_released_histories_do_not_change():
    entries = definitions.asv_benchmarks(load("full").cases)
    names = ["mel.torchaudio.time_forward", "spectral_loss.builtin.float64.track_value_error"]
    assert [entries[name].attributes()["version"] for name in names] == ["8232865d471cec8d", "58bf4f48d4ca72d3"]
    assert definitions.parameter_values(entries[names[0]].cases[1]) == ("200", "'cuda'")
