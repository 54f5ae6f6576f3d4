"""The measures of a stream have the right values, and reach asv only for a stream that passed."""

import pytest

import timed_streams
from asv_in_process import call_asv
from helpers import Folder, make_case, make_suite
from spectrobench.results.messages import MeasureStream, PreparePasses, TakeMeasures
from spectrobench.timing import definitions
from spectrobench.worker.sampling import measures, stream_measures
from spectrobench.worker.sampling.timed_pass import pass_of
from spectrobench.worker.subjects.workload import Workload
from streams import stream_case
from timed_streams import SLOW_SECONDS

RATE, SAMPLES, SIZE, HOP = 16_000, 4000, 128, 64
NO_PADDING = {"n_fft": SIZE, "center": False}
TRACKS = {"track_chunk_median", "track_chunk_p99", "track_real_time_factor", "track_delay"}


def timed_stream(name, chunk, declares=None, samples=SAMPLES, **settings):
    case = stream_case(name, declares, input={"batch": 2, "chunk": chunk, "samples": samples}, **settings)
    timed = pass_of(Workload(case), "forward")
    timed.time_once()
    return timed


def delay_in_samples(*arguments, **keywords):
    return stream_measures.read_delay(timed_stream(*arguments, **keywords)) * RATE


# The delay


@pytest.mark.parametrize("frames", [0, 1, 5])
def test_each_frame_held_back_adds_a_hop(frames):
    declares = {"keywords": NO_PADDING | {"frames": frames}}
    assert delay_in_samples("timed_streams:HoldsBack", HOP, declares, params=NO_PADDING) == frames * HOP


@pytest.mark.parametrize(
    ("name", "chunk", "delay"),
    [
        ("Concatenating", 1, 0),
        ("Concatenating", 100, 96),  # a frame ends at 704, and its chunk at 800
        ("Concatenating", 1600, 1600 - HOP),
        ("Ring", 1600, 1600 - HOP),
        ("InBlocks", HOP, 3 * HOP),
        ("UntilFlush", HOP, SAMPLES - SIZE),
        ("Concatenating", SAMPLES, SAMPLES - SIZE),
    ],
)
def test_frame_waits_for_the_end_of_the_chunk_that_delivers_it(name, chunk, delay):
    assert delay_in_samples(name, chunk, params=NO_PADDING) == pytest.approx(delay)


def test_centre_padding_is_no_delay():
    assert delay_in_samples("Concatenating", 1) == 0


def test_first_centred_frame_needs_the_sample_that_its_padding_reflects():
    """It needs 65 samples, so it comes with the second chunk of 64. Every other frame ends with a chunk."""
    assert delay_in_samples("Concatenating", HOP) == pytest.approx(HOP - 1)


@pytest.mark.parametrize(("chunk", "delay"), [(HOP, 0), (4 * HOP, 3 * HOP)])
def test_lookahead_that_the_chain_needs_is_no_delay(chunk, delay):
    chain = [{"stft": NO_PADDING | {"hop_length": HOP}}, "power", {"deltas": {"win_length": 9}}]
    found = delay_in_samples("spectrobench.builtin:FrontEndStream", chunk, transform=chain, params={})
    assert found == pytest.approx(delay)


def test_stream_of_a_reference_has_no_delay_and_says_why():
    timed = timed_stream("Concatenating", HOP, transform={"reference": "timed_streams:reference"})
    found = stream_measures.measure_stream(timed)
    assert set(found.figures["forward"]) == {"chunk_median", "chunk_p99"}
    assert found.notes == (stream_measures.NO_DELAY,)


# The time of a chunk


@pytest.mark.slow
def test_percentile_shows_a_rare_slow_chunk_and_the_median_does_not():
    timed = timed_stream("timed_streams:SometimesSlow", 16)
    figures = stream_measures.measure_stream(timed).figures["forward"]
    assert figures["chunk_median"] < SLOW_SECONDS <= figures["chunk_p99"]


def test_only_whole_chunks_are_timed():
    assert len(timed_stream("Concatenating", 1600).time_chunks()) == 2
    assert len(timed_stream("Concatenating", SAMPLES).time_chunks()) == 1


def test_percentile_of_too_few_chunks_is_withheld_with_the_reason(monkeypatch):
    monkeypatch.setattr(stream_measures, "CHUNK_SECONDS", 0)
    found = stream_measures.measure_stream(timed_stream("Concatenating", 1000))
    assert set(found.figures["forward"]) == {"chunk_median", "delay"}
    assert "only 4" in found.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Recording", "RecordingWithoutReset"])
def test_no_timed_call_gets_an_earlier_chunk_or_a_stream_that_has_ended(name, monkeypatch):
    monkeypatch.setattr(timed_streams.Recording, "chunks", chunks := [])
    monkeypatch.setattr(stream_measures, "ENOUGH_CHUNKS", 50)
    timed = timed_stream(f"timed_streams:{name}", 250)
    timed.warm_up()
    measures.profile_operators(timed)
    stream_measures.measure_stream(timed)
    measures.take_measures(timed.workload)
    assert len(set(chunks)) == len(chunks) > stream_measures.ENOUGH_CHUNKS


@pytest.mark.parametrize("run", ["time_once", "time_chunks"])
def test_each_chunk_is_waited_for_before_the_next_is_fed(run, monkeypatch):
    timed = timed_stream("Concatenating", 2000)
    events = []
    feed = timed.stream.feed
    monkeypatch.setattr(timed.stream, "feed", lambda chunk: events.append("feed") or feed(chunk))
    monkeypatch.setattr(timed.subject, "wait", lambda arrays: events.append("wait"))
    getattr(timed, run)()
    assert events[events.index("feed") :] == ["feed", "wait", "feed", "wait", "wait"]


@pytest.mark.slow
def test_jax_stream_has_every_measure(interpreter, sources):
    size = {"samples": 8 * HOP, "chunk": 2 * HOP}
    case = stream_case("timed_streams:InJax", {"arrays": "jax"}, params=NO_PADDING, input=size)
    with interpreter.first.worker_for(case, sources) as worker:
        assert worker.call(TakeMeasures(case)).figures["forward"]["first_call"] > 0
        worker.call(PreparePasses(case, ["forward"]))
        figures = worker.call(MeasureStream()).figures["forward"]
    assert 0 < figures["chunk_median"] <= figures["chunk_p99"]
    assert figures["delay"] == HOP / RATE


@pytest.mark.slow
@pytest.mark.xdist_group("cuda")
def test_chunk_on_cuda_includes_the_wait_for_the_device(cuda):
    case = stream_case("timed_streams:BusyOnTheDevice", params=NO_PADDING, input={"chunk": 1000}, devices="cuda")
    with cuda.interpreter.first.worker_for(case, cuda.sources) as worker:
        figures = worker.call(TakeMeasures(case)).figures["forward"]
        worker.call(PreparePasses(case, ["forward"]))
        figures |= worker.call(MeasureStream()).figures["forward"]
    at_least = 0.75 * SLOW_SECONDS  # a card's clock may be faster than 2 GHz
    assert figures["chunk_median"] > at_least
    assert min(figures["device_time"], figures["with_copies"]) > 4 * at_least
    assert figures["peak_memory"] > 0


# asv


def test_only_streams_have_the_tracks():
    entries = {"offline": "a:b", "live": {"factory": "a:c", "stream": True}}
    names = set(definitions.asv_benchmarks(make_suite(implementations=entries).cases))
    offline, live = ({definitions.last_part(name) for name in names if f".{each}." in name} for each in entries)
    assert live - offline == TRACKS
    assert offline == set(map(definitions.last_part, definitions.asv_benchmarks([make_case("a:b")])))


def test_of_the_tracks_only_the_delay_can_be_a_regression():
    assert {track for track in TRACKS if not definitions.is_diagnostic(f"a.b.{track}")} == {"track_delay"}


SUITE = """
benchmarks:
  spec:
    transform: spectrogram
    params: {n_fft: 128, center: false}
    input: {batch: 2, samples: 1600, chunk: 64}
    implementations:
      offline: {factory: "torchaudio.transforms:Spectrogram", unsupported: [other_shapes, backward]}
      live: {factory: "live:Stream", stream: true, unsupported: [other_shapes, other_chunks]}
"""
STREAM = """
import os
import torch

class Stream:
    def __init__(self, n_fft, center):
        self.size, self.hop, self.window = n_fft, n_fft // 2, torch.hann_window(n_fft)
        if os.path.exists("{mark}"):
            self.window *= 1.01
        self.pending = None

    def __call__(self, chunk):
        self.pending = chunk.clone() if self.pending is None else torch.cat([self.pending, chunk], -1)
        return self.deliver(held={held})

    def flush(self):
        return self.deliver(held=0)

    def deliver(self, held):
        count = 1 + (self.pending.shape[-1] - self.size) // self.hop - held
        if count > 0:
            frames = self.pending.unfold(-1, self.size, self.hop)[:, :count]
            self.pending = self.pending[:, count * self.hop :]
            return torch.fft.rfft(frames * self.window).abs().square().mT
"""


def commit_stream(folder, held=0):
    """The stream is wrong whenever the file `../wrong` exists."""
    folder.write("live.py", STREAM.format(held=held, mark=folder.path.parent / "wrong"))
    return folder.commit()


def adopt(folder):
    folder.git("init", "--quiet")
    folder.call("init")
    folder.write("spectrobench.yaml", SUITE)
    return commit_stream(folder)


def stream_tracks(folder, commit):
    stored = folder.stored(commit)
    return {track: stored[f"spec.live.{track}"][SIZE] for track in TRACKS if f"spec.live.{track}" in stored}


@pytest.mark.slow
def test_figures_are_stored_and_merged_and_a_failure_withdraws_them(folder, tmp_path):
    commit = adopt(folder)
    folder.call("run", "--rounds", "1", "--json", "../out.json")
    _, live = folder.json("../out.json")["cases"]
    figures, timing = live["measures"]["forward"], live["timings"]["forward"]
    assert figures["delay"] == 0
    assert 0 < figures["chunk_median"] <= figures["chunk_p99"]
    assert figures["real_time_factor"] == pytest.approx(timing["median"] / 0.1)  # whatever the batch
    assert min(timing["speedup"], timing["relative"], figures["first_call"], figures["floor_ratio"]) > 0
    stored = stream_tracks(folder, commit)
    assert stored == pytest.approx({track: figures[track.removeprefix("track_")] for track in TRACKS})

    (tmp_path / "elsewhere").mkdir()
    elsewhere = Folder(tmp_path / "elsewhere")
    elsewhere.call("merge", folder.path)
    assert stream_tracks(elsewhere, commit) == stored

    (tmp_path / "wrong").touch()
    folder.call("run", "--rounds", "1", "--case", "live", expect=1)
    assert stream_tracks(folder, commit) == dict.fromkeys(TRACKS)
    elsewhere.call("merge", folder.path)
    assert stream_tracks(elsewhere, commit) == dict.fromkeys(TRACKS)


@pytest.mark.slow
def test_asv_calls_a_rise_from_no_delay_a_regression(folder):
    commits = [adopt(folder), commit_stream(folder, held=2)]
    call_asv(folder, "run", "--bench", "track_(delay|chunk)", "ALL")
    assert [stream_tracks(folder, commit)["track_delay"] for commit in commits] == [0, 2 * HOP / RATE]
    folder.call("publish")
    listed = [entry[0].partition("(")[0] for entry in folder.json(".asv/html/regressions.json")["regressions"]]
    assert listed == ["spec.live.track_delay"]
    worse = [line for line in call_asv(folder, "compare", *commits).splitlines() if line.startswith("| +")]
    assert len(worse) == 1 and "track_delay" in worse[0]
