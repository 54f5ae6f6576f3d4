"""`sweep`: an implementation for each combination of a factory's own settings, and the fastest right one."""

from dataclasses import replace

import pytest

from helpers import make_suite
from spectrobench.errors import SuiteError
from spectrobench.results import Interval, Timing, Verdict
from spectrobench.results.sweeps import fastest_settings
from spectrobench.suite.select import select
from spectrobench.timing.definitions import name_prefix

SLEEPY = """
import time, torchaudio

def build(n_fft, wait, gain):
    right = torchaudio.transforms.Spectrogram(n_fft)
    def call(x):
        time.sleep(wait / 1000)
        return gain * right(x)
    return call
"""
SUITE = """
benchmarks:
  power:
    transform: spectrogram
    params: {n_fft: 64}
    input: {batch: 1, samples: 1000}
    implementations:
      mine: {factory: "sleepy:build", sweep: {gain: [2, 1], wait: [30, 0]}, unsupported: [other_shapes, backward]}
"""


def cases_of(sweep, **declares):
    return make_suite("kernels:build", declares={"sweep": sweep, **declares}).cases


def test_each_combination_is_an_implementation_with_its_own_history():
    cases = cases_of({"tile": [16, 64.0], "warps": 4, "order": ["rows", "bins"]})
    assert cases[0].id == "bench/mine/tile=16,warps=4,order=rows/n_fft=128/cpu/float32"
    assert cases[3].arguments == {"n_fft": 128, "tile": 64, "warps": 4, "order": "bins"}
    assert len(set(map(name_prefix, cases))) == len({case.identity for case in cases}) == 4


def test_patterns_select_by_the_entry_or_by_a_setting():
    cases = cases_of({"tile": [16, 64], "warps": [4, 8]})
    counts = [len(select(cases, [pattern])) for pattern in ("mine", "mine/n_fft=128/cpu", "warps=8", "tile=16,warps=4")]
    assert counts == [4, 4, 2, 1]


def test_settings_join_the_entrys_own_keywords():
    (case,) = cases_of({"tile": 8}, keywords={"size": "$n_fft"})
    assert case.arguments == {"size": 128, "tile": 8}


@pytest.mark.parametrize(
    ("sweep", "message"),
    [
        ({"n_fft": [64]}, "sweep.n_fft: n_fft is already a parameter"),
        ({"hop_length": [64]}, "hop_length is already a parameter"),
        ({"tile": []}, "sweep.tile"),
        ({"tile": [8, 8]}, "sweep.tile"),
        ({}, "mine.sweep"),
        ([8, 16], "mine.sweep"),
        ({name: list(range(100)) for name in "abcdef"}, "the limit is 10,000"),
    ],
)
def test_bad_sweep_is_refused_with_its_place(sweep, message):
    with pytest.raises(SuiteError, match=message):
        cases_of(sweep)


def timed(case, ratio, interval, against="other"):
    timing = Timing.of([1.0]).with_interval(ratio, Interval(*interval))
    return Verdict.of(case, "pass").with_speed(timings={"forward": timing}, against=against)


def test_fastest_is_named_with_those_whose_intervals_overlap_its_own():
    a, b, c, d = cases_of({"tile": [1, 2, 3, 4]})
    verdicts = [
        timed(a, "speedup", (1.5, 1.4, 1.6)),
        timed(b, "speedup", (2.0, 1.9, 2.1)),
        timed(c, "speedup", (1.9, 1.8, 2.0)),
        replace(timed(d, "speedup", (9.0, 8.0, 10.0)), status="fail"),
    ]
    (found,) = fastest_settings(verdicts)
    assert (found.fastest, found.tied, found.right, found.settings) == ("tile=2", ("tile=3",), 3, 4)


def test_settings_are_compared_through_the_yardstick_if_the_other_side_has_no_timing():
    a, b = cases_of({"tile": [1, 2]})
    (found,) = fastest_settings([timed(a, "relative", (3.0, 2.9, 3.1)), timed(b, "relative", (2.0, 1.9, 2.1))])
    assert (found.fastest, found.tied) == ("tile=2", ())


@pytest.mark.slow
def test_compare_names_the_fastest_right_setting_even_if_the_first_is_wrong(folder):
    folder.write("sleepy.py", SLEEPY)
    folder.write("spectrobench.yaml", SUITE)
    # Any budget above 0 gives four rounds. After two, an interval may be too wide to tell any settings apart.
    output = folder.call("compare", "--budget", 1, "--json", "out.json", "--markdown", "out.md", expect=1)
    (found,) = folder.json("out.json")["fastest"]
    assert (found["fastest"], found["tied"], found["right"]) == ("gain=1,wait=0", [], 2)
    for text in (output, (folder.path / "out.md").read_text()):
        assert "the fastest right setting of mine" in text and "2 of 4" in text


@pytest.mark.slow
def test_selected_settings_are_compared_with_each_other_and_not_with_the_sweeps_first(folder):
    folder.write("sleepy.py", SLEEPY)
    folder.write("spectrobench.yaml", SUITE)
    folder.call("compare", "--case", "gain=1", "--json", "out.json")
    first, second = folder.json("out.json")["cases"]
    assert (first["against"], second["against"]) == (None, "mine/gain=1,wait=30")
    assert second["timings"]["forward"]["speedup"] > 1
