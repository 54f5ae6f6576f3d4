"""`relative` and `speedup`: the yardstick, intervals, `compare` and asv's regression list."""

from dataclasses import replace

import numpy as np
import pytest

from gate_projects import FEATURES
from helpers import make_case, renamed
from spectrobench.measure.intervals import interval
from spectrobench.report import tables, wording
from spectrobench.results import Interval, Timing
from spectrobench.results.speedup import speedup_summaries
from spectrobench.store import records
from spectrobench.timing import definitions
from spectrobench.worker.sampling.timed_pass import first_fft_size_and_hop
from test_formats import PASSED, report

SUITE = """
benchmarks:
  spec:
    transform: spectrogram
    implementations:
      stock: {factory: "spectrobench.builtin:Spectrogram", unsupported: other_shapes}
      mine: {factory: "features:build", unsupported: other_shapes}
    params: {n_fft: [64, 128]}
    input: {batch: 1, samples: 1000}
    devices: [cpu, cuda]
"""


@pytest.mark.parametrize(
    ("transform", "expected"),
    [
        ("kaldi_fbank", (512, 160)),
        ("stft_loss", (1024, 120)),
        ("inverse_spectrogram", (400, 200)),
        (["preemphasis"], (512, 128)),
    ],
)
def test_yardstick_follows_the_first_fft(transform, expected):
    assert first_fft_size_and_hop(make_case(None, transform, {})) == expected


@pytest.mark.parametrize("spreads", [[], [0.04] * 4, [0.03, 0.05, 0.06]])
def test_interval_covers_the_truth_95_times_in_100(spreads):
    rng = np.random.default_rng(0)
    found = [
        interval(rng.normal(0, 0.04, 4).tolist(), [rng.normal(1, s, 4).tolist() for s in spreads]) for _ in range(600)
    ]
    assert 0.92 < np.mean([each.low <= 1 <= each.high for each in found]) < 0.985


def test_only_a_wide_interval_is_flagged_and_one_around_1_shows_no_difference():
    noisy = Timing(1.0, 0.5, 2.0, 9, 0.75)
    flags = [wording.sign(PASSED, noisy.with_interval("relative", Interval(1, 1 / by, by))) for by in (1.05, 1.2)]
    assert flags == ["", "~"]
    assert wording.speedup(Interval(1.31, 1.27, 1.35)) == "1.31 times faster (1.27 to 1.35)"
    assert wording.speedup(Interval(1.02, 0.99, 1.05)) == "no difference shown (0.95 to 1.01)"


def test_speed_up_goes_when_the_other_side_fails_later():
    timing = Timing.of([1.0]).with_interval("speedup", Interval(2, 1.9, 2.1))
    ours = renamed(PASSED, id="ours", implementation="ours").with_speed(
        against=PASSED.case.implementation, timings={"forward": timing}
    )
    assert "2.00 times faster" in str(tables.speedups(*speedup_summaries([PASSED, ours])).rows)
    joined = records.join([report(PASSED, ours), report(replace(PASSED, status="fail"))])
    assert [verdict.speed.ratio("forward", "speedup") for verdict in joined.cases] == [None, None]


@pytest.mark.slow
def test_compare_needs_no_git_sees_a_sleep_and_gives_a_wrong_case_no_ratio(folder):
    folder.write("spectrobench.yaml", SUITE)
    folder.write("features.py", FEATURES.format(fault="slow"))
    arguments = "--case", "stock", "--against", "mine", "--json", "a.json", "--markdown", "a.md"
    text = folder.call("compare", *arguments, "--budget", 1)
    cases = {case["id"]: case for case in folder.json("a.json")["cases"]}
    forward = cases["spec/stock/n_fft=64/cpu/float32"]["timings"]["forward"]
    assert 3 < forward["speedup_low"] < forward["speedup"] < forward["speedup_high"]
    assert cases["spec/mine/n_fft=64/cpu/float32"]["timings"]["forward"]["speedup"] is None
    assert "cuda: 4 skipped" in text and "/cuda/" not in text.partition("Code:")[2] and "MB against" in text
    assert "geometric mean" in (folder.path / "a.md").read_text() and not (folder.path / ".asv").exists()
    folder.write("features.py", FEATURES.format(fault="gradient"))
    text = folder.call("compare", expect=1)
    assert "no ratio: fail" in text and "geometric mean" not in text
    assert "the implementations are stock, mine" in folder.call("compare", "--against", "other", expect=2)


def test_relative_has_a_version_of_its_own():
    case = make_case()
    versions = {
        name.rpartition(".")[2]: entry.attributes()["version"]
        for name, entry in definitions.asv_benchmarks([case]).items()
    }
    assert versions["time_forward"] == case.version_hash != versions["track_forward_relative"]
