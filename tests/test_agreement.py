"""`compare` and the gate on real processes, with slowdowns so large that no load can hide them."""

import pytest

pytestmark = pytest.mark.slow

SUITE = """
benchmarks:
  spec:
    transform: spectrogram
    implementations:
      new: {factory: "features:build", unsupported: [other_shapes, backward]}
      old: {factory: "before:build", unsupported: [other_shapes, backward]}
    params: {n_fft: 64}
    input: {batch: 1, samples: 1000}
"""
# It spends CPU time, which the corrected clock reads the same on a busy machine.
FEATURES = """
import itertools, time
from spectrobench.builtin import Spectrogram

def build(n_fft):
    right, calls = Spectrogram(n_fft), itertools.count(1)

    def call(x):
        end = time.thread_time() + 0.001 + ({extra} if next(calls) % {period} == 0 else 0)
        y = right(x)
        while time.thread_time() < end:
            pass
        return y

    return call
"""


def gate_on_extra_work(folder, period, extra):
    """Add `extra` seconds to every so many calls of 1 ms. Return the gate's output and its ratio."""
    folder.write("spectrobench.yaml", SUITE)
    for module in ("before.py", "features.py"):
        folder.write(module, FEATURES.format(period=period, extra=0))
    folder.commit()
    folder.write("features.py", FEATURES.format(period=period, extra=extra))
    arguments = "--baseline", "HEAD", "--case", "new", "--threshold", 50, "--json", "../gate.json"
    output = folder.call("gate", *arguments, expect=3)
    comparison = folder.json("../gate.json")["cases"][0]["comparison"]
    assert comparison["outcome"] == "slower"
    return output, comparison["passes"]["forward"]


@pytest.mark.parametrize(("period", "extra"), [(1, 0.003), (10, 0.03)])
def test_compare_and_gate_both_see_a_fourfold_mean_time(folder, period, extra):
    output, by_gate = gate_on_extra_work(folder, period, extra)
    assert ("by the mean" in output) == (period > 1)
    folder.call("compare", "--budget", 1, "--json", "../compare.json")
    by_compare = folder.json("../compare.json")["cases"][1]["timings"]["forward"]
    assert 2 < by_gate["ratio"] < 8 and 2 < by_compare["speedup"] < 8


def test_gate_sees_extra_work_that_is_rarer_than_its_shortest_pass(folder):
    output, _ = gate_on_extra_work(folder, period=25, extra=0.075)
    assert "by the mean" in output
