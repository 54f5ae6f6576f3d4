"""Streams in the gate, in `compare` and in every report."""

import json
from dataclasses import replace
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest
import yaml

from browser import chromium, open_report
from gate_projects import shorten_passes
from helpers import ROOT, make_suite
from spectrobench.gate.baseline import find_predecessors
from spectrobench.gate.streams import with_delays
from spectrobench.report import junit, markdown, page, plots, svg, terminal, wording
from spectrobench.results import Baseline, Comparison, Interval, Ratio, Report, Selection, Timing, Verdict
from spectrobench.store import archive, gate_records, json_report
from spectrobench.suite.select import select
from spectrobench.timing.commands import Merge

STREAM = {"factory": "live:Stream", "stream": True}
OFFLINE = {"factory": "offline:build"}
FIGURES = {"chunk_median": 52e-6, "chunk_p99": 310e-6, "real_time_factor": 0.0061, "delay": 0.0}
SHOWN = ["10 ms (160 samples)", "52.0 µs", "310 µs", "0.00610", "0 ms"]


def suite_of(chunk="10ms", **implementations):
    has_stream = any("stream" in each for each in implementations.values())
    return make_suite(implementations=implementations, input={"chunk": chunk} if has_stream else {})


SUITE = suite_of(offline=OFFLINE, live=STREAM)
OFFLINE_CASE, STREAM_CASE = SUITE.cases


def timed(case, against=None, **figures):
    timing = Timing.of([0.002]).with_interval("speedup", Interval(0.25, 0.2, 0.3) if against else None)
    measures = {"forward": FIGURES | figures} if case.chunk else None
    return Verdict.of(case, "pass").with_speed(timings={"forward": timing}, measures=measures, against=against)


def gated(old, new, speed="same", case=STREAM_CASE, accepted=None):
    """The verdict that a gate gives a case with these delays, and this outcome of its timing."""
    ratio = {"faster": 0.5, "slower": 2.0}.get(speed, 1.0)
    comparison = Comparison(speed, passes={"forward": Ratio(speed, ratio, ratio - 0.05, ratio + 0.05, 4, 0.01)})
    case = replace(case, accepted=accepted)
    sides = [SimpleNamespace(case=case, delay=delay) for delay in (old, new)]
    return replace(timed(case, delay=new), comparison=with_delays(comparison, *sides))


def report(*verdicts, **fields):
    return Report("suite.yaml", {}, verdicts, "host", "c" * 40, **fields)


def gate(*verdicts, suite=SUITE, threshold=10):
    selection = Selection.of("suite.yaml", suite, {verdict.id for verdict in verdicts})
    return report(*verdicts, baseline=Baseline("v1", threshold), command="gate", selections=(selection,))


@pytest.mark.parametrize("speed", ["same", "faster", "inconclusive"])
def test_one_more_sample_of_delay_blocks_whatever_the_timing_and_the_threshold(speed):
    found = gate(gated(0.01, 0.01 + 1 / 16000, speed), threshold=1000)
    assert found.exit_code == 3 and found.cases[0].comparison.outcome == "longer delay"
    assert "its delay rose from 10 ms to 10.062 ms" in found.objections[0].reason
    assert wording.decision(found) == "BLOCKED: a longer delay than the baseline's"


@pytest.mark.parametrize(
    ("old", "new", "speed", "accepted", "outcome", "blocked_by"),
    [
        (0.0, 0.0, "same", None, "same", []),
        (0.01, 0.0, "same", None, "same", []),
        (0.0, 0.01, "same", None, "longer delay", ["its delay rose from 0 ms to 10 ms"]),
        (0.01, 0.0, "slower", None, "slower", ["forward is 2.00 times slower"]),
        (0.0, 0.01, "slower", None, "slower", ["forward is 2.00 times slower", "its delay rose"]),
        (0.0, 0.01, "same", "it looks ahead", "accepted", []),
        (0.0, 0.01, "slower", "it looks ahead", "slower", ["forward is 2.00 times slower"]),
    ],
)
def test_each_reason_to_block_is_named_and_accept_waives_only_the_delay(old, new, speed, accepted, outcome, blocked_by):
    found = gate(gated(old, new, speed, accepted=accepted))
    assert found.cases[0].comparison.outcome == outcome
    assert found.exit_code == (3 if blocked_by else 0)
    assert all(words in each.reason for words, each in zip(blocked_by, found.objections, strict=True))
    if accepted:
        assert "it looks ahead (its delay rose from 0 ms to 10 ms)" in terminal.render(found, gate=True)


@pytest.mark.parametrize("new", [None, 0.01])
def test_last_line_says_where_a_delay_could_not_be_compared(new):
    found = gate(gated(None, new))
    assert found.exit_code == 0
    assert terminal.render(found, gate=True).endswith("delay not compared: bench/live")


def test_longer_delay_is_a_failure_in_every_format():
    found = gate(gated(0.002, 0.012, "faster"))
    for text in (terminal.render(found, gate=True), markdown.render(found)):
        assert "its delay rose from 2 ms to 12 ms" in text and "12 ms, was 2 ms" in text
        assert "backward" not in text
    failure = ElementTree.fromstring(junit.render(found)).find(f".//testcase[@name='{STREAM_CASE.id}']/failure")
    assert failure.get("type") == "slower" and failure.get("message").startswith("a longer delay")
    content = json.loads(json_report.render(found))
    (case,) = content["cases"]
    assert content["exit_code"] == 3
    assert case["comparison"]["delay"] == {"baseline": 0.002, "candidate": 0.012, "accepted": False}
    assert (case["stream"], case["chunk"], case["chunk_seconds"]) == (True, 160, 0.01)


def test_longer_delay_in_one_shard_blocks_the_merged_decision(tmp_path):
    suite = suite_of(chunk=["10ms", "20ms"], live=STREAM)
    for index, new in ((1, 0.01), (2, 0.0)):
        (case,) = select(suite.cases, (), (index, 2))
        part = gate(gated(0.0, new, case=case), suite=replace(suite, shard=(index, 2)))
        gate_records.store(tmp_path / f"job{index}", part)
    lines = list(Merge(tmp_path / "all").take([tmp_path / "job1", tmp_path / "job2"]))
    (decision,) = archive.gates(tmp_path / "all", {})
    assert len(lines) == 2 and not decision.gaps and decision.exit_code == 3
    assert "its delay rose from 0 ms to 10 ms" in decision.objections[0].reason


@pytest.mark.parametrize("render", [terminal.render, markdown.render, junit.render])
def test_figures_of_a_stream_are_shown_only_if_one_passed(render):
    offline, live = timed(OFFLINE_CASE), timed(STREAM_CASE, against="offline")
    text = render(report(offline, live))
    assert all(figure in text for figure in [*SHOWN, "99th percentile", "real-time factor"])
    assert "real-time" not in render(report(offline))
    assert "real-time" not in render(report(offline, replace(live, status="fail", reason="wrong")))


def test_ranking_of_streams_beside_one_offline_implementation_has_no_backward():
    first, *others = suite_of(offline=OFFLINE, live=STREAM, ring=STREAM).cases
    text = terminal.render(report(timed(first), *(timed(case, against="offline") for case in others)))
    comparisons = text[text.index("live against offline") :]
    assert "4.00 times slower" in comparisons and "all against offline" in comparisons
    assert "backward" not in comparisons


def test_only_the_chart_of_the_forward_pass_names_a_stream():
    offline = timed(OFFLINE_CASE).with_speed(timings=dict.fromkeys(["forward", "backward"], Timing.of([0.001])))
    (gallery,) = plots.over_size([timed(STREAM_CASE), offline])
    assert ["live, cpu" in svg.figure(plot) for plot in gallery.plots] == [True, False]


def test_records_from_before_streams_hold_none():
    verdicts = [
        verdict for path in (ROOT / "tests/format_1").rglob("*.gate") for verdict in json_report.read(path).cases
    ]
    assert verdicts and not any(verdict.case.is_stream for verdict in verdicts)


def predecessors(new, old):
    def short(case_id):
        return case_id.replace("n_fft=128,", "").replace("/n_fft=128", "").removesuffix("/cpu/float32")

    found = find_predecessors(new.cases, old.cases)
    return {short(case_id): [short(each.id) for each in cases] for case_id, cases in found.items()}


@pytest.mark.parametrize("name", ["offline", "renamed"])
def test_offline_case_continues_the_one_beside_the_same_chunk_size(name):
    chunks = ["10ms", "20ms"]
    found = predecessors(
        suite_of(chunks, **{name: OFFLINE}, live=STREAM), suite_of(chunks, offline=OFFLINE, live=STREAM)
    )
    for chunk in chunks:
        assert found[f"bench/{name}/chunk={chunk}"] == [f"bench/offline/chunk={chunk}"]


def test_renamed_stream_continues_a_stream_even_at_another_chunk_but_never_an_offline_case():
    assert predecessors(suite_of("20ms", renamed=STREAM), SUITE) == {"bench/renamed": ["bench/live"]}
    assert predecessors(suite_of(live=STREAM), suite_of(offline=OFFLINE)) == {}


@pytest.mark.slow
@pytest.mark.parametrize("width", [1300, 360])
def test_page_shows_the_figures_of_a_stream_and_why_it_blocks(tmp_path, width):
    run = report(timed(OFFLINE_CASE), timed(STREAM_CASE, against="offline"))
    pages = {
        "with": archive.Archive([run], {}, [gate(gated(0.002, 0.012))], {}),
        "without": archive.Archive([report(timed(OFFLINE_CASE))], {}, [], {}),
    }
    for name, content in pages.items():
        (tmp_path / f"{name}.html").write_text(page.render("demo", content))
    with chromium() as browser:
        opened, problems = open_report(browser, tmp_path / "with.html", width)
        assert "BLOCKED: a longer delay" in opened.inner_text(".gate .banner")
        assert "from 2 ms to 12 ms" in opened.inner_text(".gate .reason")
        assert opened.inner_text(".gate .mark.fail") == "longer delay"
        assert opened.inner_text("#gate td[data-title=delay]") == "12 ms, was 2 ms"
        assert opened.locator("#streams tbody td").all_inner_texts() == [STREAM_CASE.id, *SHOWN]
        assert opened.evaluate("document.documentElement.scrollWidth") <= width
        opened.click("#streams tbody a")
        assert "99th percentile: 310 µs" in opened.inner_text("dialog")
        assert "delay: 12 ms, was 2 ms" in opened.inner_text("dialog")
        without, its_problems = open_report(browser, tmp_path / "without.html", width)
        assert "Streams" not in without.inner_text("body")
        assert problems == its_problems == []


# A user's module. Its frames have 64 samples, and one ends every 32.
LIVE = """
import torch

class Stream:
    def __init__(self, n_fft, center, dtype=torch.float32):
        self.window = torch.hann_window(n_fft, dtype=dtype)
        self.pending = None

    def __call__(self, chunk):
        assert {takes}
        self.pending = torch.cat([chunk] if self.pending is None else [self.pending, chunk], -1)
        return self.frames(held_back={held_back})

    def flush(self):
        return None if self.pending is None else self.frames(held_back=0)

    def frames(self, held_back):
        count = (self.pending.shape[-1] - 32) // 32 - held_back
        if count < 1:
            return None
        audio, self.pending = self.pending[:, : 32 * count + 32], self.pending[:, 32 * count :]
        return torch.fft.rfft(audio.unfold(-1, 64, 32) * self.window).abs().square().mT

def offline(n_fft, center, dtype=torch.float32):
    window = torch.hann_window(n_fft, dtype=dtype)
    return lambda x: torch.stft(x, n_fft, 32, window=window, center=center, return_complex=True).abs().square()
"""
ONE_SIZE = STREAM | {"unsupported": ["other_shapes", "other_chunks"]}
ANY_SIZE = STREAM | {"unsupported": ["other_shapes"]}
NO_STREAM = {"factory": "live:offline", "unsupported": ["other_shapes", "backward", "ranks"]}
GATE = ("gate", "--baseline", "HEAD", "--threshold", "5000", "--budget", "0.01", "--json", "../gate.json")


def write_project(folder, implementations, chunk=None, held_back=0, takes=True, accept=()):
    given = {"batch": 1, "samples": 1920} | ({"chunk": chunk} if chunk else {})
    benchmark = {"transform": "spectrogram", "params": {"n_fft": 64, "center": False}, "input": given}
    suite = {"benchmarks": {"spec": benchmark | {"implementations": implementations}}}
    suite["gate"] = {"accept": [{"case": pattern, "reason": "it is meant"} for pattern in accept]}
    folder.write("spectrobench.yaml", yaml.safe_dump(suite))
    folder.write("live.py", LIVE.format(held_back=held_back, takes=takes))


def comparisons(folder):
    return {case["implementation"]: case["comparison"] for case in folder.json("../gate.json")["cases"]}


@pytest.mark.slow
def test_gate_blocks_a_renamed_stream_that_holds_a_frame_back(folder, monkeypatch):
    shorten_passes(monkeypatch)
    write_project(folder, {"live": ANY_SIZE}, chunk=160)
    folder.commit()
    # Longer chunks lengthen the delay in both versions alike. Holding back a frame adds its hop of 2 ms.
    write_project(folder, {"renamed": ANY_SIZE}, chunk=320, held_back=1)
    output = folder.call(*GATE, expect=3)
    assert "its delay rose from 18 ms to 20 ms" in output and "99th percentile" in output
    assert "its chunk went from 160 to 320 samples. Both versions ran with 320" in output
    assert comparisons(folder)["renamed"]["predecessor"] == "spec/live"


@pytest.mark.slow
def test_gate_calls_each_version_as_its_own_suite_says(folder, monkeypatch):
    shorten_passes(monkeypatch)
    write_project(
        folder, {"fixed": ONE_SIZE, "became": NO_STREAM, "ceased": ONE_SIZE}, 160, takes="len(chunk.T) <= 160"
    )
    folder.commit()
    write_project(folder, {"fixed": ONE_SIZE, "became": ONE_SIZE, "ceased": NO_STREAM}, 320, accept=["spec/fixed"])
    output = folder.call(*GATE, expect=4)
    found = comparisons(folder)
    assert found["fixed"]["outcome"] == "accepted" and "its delay rose from 8 ms to 18 ms" in found["fixed"]["reason"]
    assert found["became"]["delay"]["baseline"] is None and list(found["became"]["passes"]) == ["forward"]
    assert found["ceased"]["outcome"] == "lost" and "it is no longer a stream" in output
    assert output.endswith("delay not compared: spec/became\n")
