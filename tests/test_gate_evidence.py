"""The gate passes only on evidence about the project's own code."""

import re
from dataclasses import replace

import pytest
import yaml

from gate_projects import FEATURES, shorten_passes
from helpers import make_suite
from spectrobench.gate.baseline import find_predecessors

BRIEF = ("--threshold", "100", "--budget", "5", "--json", "../gate.json")
GATE = ("gate", "--baseline", "HEAD", *BRIEF)
LEFT_OUT = ["other_shapes", "backward"]
LIBRARY = "spectrobench.builtin:Spectrogram"  # to the projects of these tests, it is third-party code


@pytest.fixture(autouse=True)
def short_passes(monkeypatch):
    shorten_passes(monkeypatch)


def write_suite(folder, implementations, accept=(), benchmark="spec", **settings):
    entries = {
        name: {"factory": entry, "unsupported": LEFT_OUT} if isinstance(entry, str) else entry
        for name, entry in implementations.items()
    }
    usual = {"transform": "spectrogram", "params": {"n_fft": 64}, "input": {"batch": 1, "samples": 1000}}
    suite = {"benchmarks": {benchmark: usual | settings | {"implementations": entries}}}
    suite["gate"] = {"accept": [{"case": pattern, "reason": "it is meant"} for pattern in accept]}
    folder.write("spectrobench.yaml", yaml.safe_dump(suite))


def outcomes(folder):
    cases = folder.json("../gate.json")["cases"]
    return {case["implementation"]: case["comparison"]["outcome"] for case in cases if case["comparison"]}


@pytest.mark.slow
def test_renamed_implementation_is_compared_with_its_predecessor(folder):
    write_suite(folder, {"library": LIBRARY, "mine": "features:build"})
    folder.write("features.py", FEATURES.format(fault=""))
    folder.commit()
    write_suite(folder, {"library": LIBRARY, "fused": "fused:build"})
    folder.write("fused.py", FEATURES.format(fault="slow"))
    output = folder.call(*GATE, expect=3)
    assert outcomes(folder) == {"library": "same", "fused": "slower"}
    assert "compared with spec/mine, as it is called in the baseline" in output
    assert folder.json("../gate.json")["baseline"]["dropped"] == []


@pytest.mark.slow
def test_third_party_code_compared_with_itself_is_no_evidence(folder):
    write_suite(folder, {"library": LIBRARY, "other": "torchaudio.transforms:Spectrogram"})
    folder.commit()
    folder.write("features.py", FEATURES.format(fault="slow"))
    write_suite(folder, {"library": LIBRARY, "mine": "features:build"})
    assert "only third-party code was compared" in folder.call(*GATE, expect=4)
    assert outcomes(folder) == {"library": "same", "mine": "new"}
    assert folder.json("../gate.json")["baseline"]["dropped"] == ["spec/other/n_fft=64/cpu/float32"]
    write_suite(folder, {"library": LIBRARY, "mine": "features:build"}, accept=["mine"])
    folder.call(*GATE)


@pytest.mark.slow
def test_implementation_that_may_continue_either_of_two_is_not_compared(folder):
    folder.write("features.py", FEATURES.format(fault="") + "first = second = third = build")
    write_suite(folder, {"kept": "features:build", "a": "features:first", "b": "features:second"})
    folder.commit()
    write_suite(folder, {"kept": "features:build", "c": "features:third"})
    assert "it may be any of spec/a/" in folder.call(*GATE, expect=4)
    assert outcomes(folder) == {"kept": "same", "c": "not compared"}


@pytest.mark.parametrize(
    ("benchmark", "implementations", "params", "expected"),
    [
        ("bench", {"x": "m:b", "y": "m:a"}, {}, {"x": ["b"], "y": ["a"]}),  # by their factories
        ("renamed", {"a": "m:c", "b": "m:d"}, {}, {"a": ["a"], "b": ["b"]}),  # by their names
        ("renamed", {"x": "m:a", "y": "m:c"}, {}, {"x": ["a"], "y": ["b"]}),  # the one that is left
        ("bench", {"a": "m:a", "y": "m:c"}, {"hop_length": 32}, {"a": ["a"], "y": ["b"]}),  # at the same point
        ("bench", {"a": "m:a", "b": "m:b", "added": "m:a"}, {}, {"a": ["a"], "b": ["b"]}),
        ("bench", {"x": "m:a"}, {"n_fft": 64}, {}),
    ],
)
def test_predecessor_is_found_through_any_renaming(benchmark, implementations, params, expected):
    old = make_suite(implementations={"a": "m:a", "b": "m:b"}).cases
    new = make_suite(implementations=implementations, params={"n_fft": 128} | params).cases
    found = find_predecessors([replace(case, benchmark=benchmark) for case in new], old)
    assert {key.split("/")[1]: [each.implementation.name for each in found[key]] for key in found} == expected


@pytest.mark.slow
def test_implementation_that_ran_nowhere_blocks_until_it_is_accepted(folder):
    implementations = {"library": LIBRARY, "kernel": {"factory": "zeros:build", "unsupported": ["cpu"]}}
    write_suite(folder, implementations, devices=["cpu", "cuda"])
    folder.commit()
    folder.write("zeros.py", "")
    for arguments in (GATE, ("gate", *BRIEF)):
        output = folder.call(*arguments, expect=4)
        assert re.search("no case of kernel ran here: (no CUDA|this torch)", output)
        assert outcomes(folder)["kernel"] == "not run"
    assert "PASS for this selection only" in folder.call("gate", "--case", "cpu")
    assert folder.call("verify").endswith("; not run on cuda; never run: spec/kernel\n")
    write_suite(folder, implementations, devices=["cpu", "cuda"], accept=["kernel/*/cuda"])
    last_line = folder.call("gate").splitlines()[-1]
    assert last_line.startswith("PASS") and last_line.endswith("; not run on cuda; never run: spec/kernel")
    write_suite(folder, implementations, devices=["cpu"])
    assert "the implementation declares cpu unsupported" in folder.call("gate", expect=4)


@pytest.mark.slow
def test_shard_with_only_the_skipped_cases_of_an_implementation_leaves_it_to_the_other(folder):
    write_suite(folder, {"a": LIBRARY, "b": LIBRARY, "c": LIBRARY}, devices=["cpu", "cuda"])
    assert "never run: spec/a, spec/c" in folder.call("gate", "--shard", "2/2")


@pytest.mark.slow
def test_baseline_that_is_the_clean_commit_itself_is_no_evidence(folder):
    write_suite(folder, {"mine": "features:build"})
    folder.write("features.py", FEATURES.format(fault=""))
    folder.commit()
    folder.git("tag", "--annotate", "--message", "release", "v1")
    output = folder.call("gate", "--baseline", folder.git("describe"), expect=4)
    assert "v1 is the commit that is checked out" in output and "1 passed" in output


SHARED_CONSTANT = """
GAIN = {gain}

def reference():
    return lambda x: (GAIN * x).tanh()

def build():
    return lambda x: {formula}
"""


def test_results_that_move_with_their_reference_block_until_they_are_accepted(folder):
    def write(gain, formula="(GAIN * x).tanh()", module="code_of_mine", accept=()):
        folder.write(f"{module}.py", SHARED_CONSTANT.format(gain=gain, formula=formula))
        transform = {"reference": f"{module}:reference"}
        write_suite(folder, {"mine": f"{module}:build"}, accept, transform=transform, params={})

    write(0.5)
    folder.commit()
    write(0.5, formula="(GAIN * x).tanh() * (1 + 2**-23)")  # it differs by a rounding error
    folder.call(*GATE, "--threshold", "10000")
    assert folder.json("../gate.json")["cases"][0]["comparison"]["moved"]["value"] > 0
    write(0.5001, module="renamed")
    assert "and the reference moved with it" in folder.call(*GATE, expect=4)
    assert outcomes(folder) == {"mine": "moved"}
    write(0.8, accept=["mine"])
    assert "1 waived" in folder.call(*GATE)


@pytest.mark.slow
def test_probe_that_passed_in_the_baseline_and_is_now_refused_is_lost(folder):
    def write(most_rows, **suite):
        refusal = f"assert x[..., 0].numel() <= {most_rows}, 'too many rows'\n        y = right"
        folder.write("features.py", FEATURES.replace("y = right", refusal).format(fault=""))
        write_suite(folder, {"mine": {"factory": "features:build", "unsupported": ["backward"]}}, **suite)

    write(64)
    folder.commit()
    write(32)
    output = folder.call(*GATE, expect=4)
    assert (
        "lost: it now refuses what passed in the baseline: a batch of 33 in shapes; a batch of 64 in shapes." in output
    )
    write(32, accept=["mine"])
    assert folder.call(*GATE).endswith("; probes refused in shapes\n")
