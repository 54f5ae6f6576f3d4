import json

import numpy as np
import pytest
import torch

from helpers import check_only, check_with, failed, make_case
from spectrobench.results.boundary import Boundary
from spectrobench.worker.checks.boundary import failure_at_boundary
from spectrobench.worker.checks.shrinking import shrunk
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload
from stream_faults import EVENTS, SUITES, KeepsAFixedOverlap
from streams import OF_BOUNDED_MEMORY, Concatenating, seeded_suite, stream_case

BELOW_THE_PEAK = [{"stft": {"n_fft": "$n_fft"}}, "power", {"log": {"floor": 1e-20}}, {"below_peak": {"range": 20}}]


def here(stream, declares=None, **settings):
    return stream_case(f"{stream.__module__}:{stream.__name__}", declares, **settings)


def planted(name):
    return SUITES[name]().cases[0]


class OnlyTheTimedChunk(Concatenating):
    def __call__(self, chunk):
        return super().__call__(chunk.view(len(chunk), 1600))


class OnlyWholeHops(Concatenating):
    def __call__(self, chunk):
        if chunk.shape[-1] % self.hop:
            raise ValueError("a chunk must be a whole number of hops")
        return super().__call__(chunk)


class DropsAShortLastChunk(Concatenating):
    def __call__(self, chunk):
        return super().__call__(chunk) if chunk.shape[-1] >= 100 else None


class PeakSoFar(Concatenating):
    def reset(self):
        super().reset()
        self.peak = torch.tensor(-torch.inf)

    def power(self, audio):
        y = super().power(audio).clamp(min=1e-20).log()
        self.peak = torch.maximum(self.peak, y.amax((1, 2), keepdim=True))
        return torch.maximum(y, self.peak - 20)


class PeakInFlush(PeakSoFar):
    def reset(self):
        super().reset()
        self.has_ended = False

    def complete_frames(self):
        return super().complete_frames() if self.has_ended else 0

    def flush(self):
        self.has_ended = True
        return super().flush()


@pytest.mark.slow
@pytest.mark.parametrize("name", EVENTS)
def test_planted_fault_is_right_as_it_is_timed_and_its_event_is_named(name):
    verdict = check_with(planted(name), "chunking")
    assert failed(verdict) == {"chunking"}
    assert verdict.check("chunking").boundary.event == EVENTS[name], verdict.check("chunking").cause


@pytest.mark.slow
@pytest.mark.parametrize("name", OF_BOUNDED_MEMORY)
def test_correct_stream_passes_over_20_seeds(name, monkeypatch):
    """Only the first seed gets the probes of state too. `perf.faults` runs every check on all of them."""
    for seed in range(20):
        if seed == 1:
            monkeypatch.setattr("spectrobench.worker.checks.chunking.stream_state", lambda trial: ())
        check = check_only(seeded_suite(name, seed).cases[0], "chunking")
        assert (check.status, check.refused) == ("pass", ()), (seed, check.summary)


def test_stream_may_hold_every_frame_until_flush():
    assert check_only(stream_case("UntilFlush"), "chunking").status == "pass"


def test_case_that_is_no_stream_is_not_asked():
    assert check_only(make_case("algorithms:stock"), "chunking") is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "chunks", "cause"),
    [
        (
            "RepeatsItsLastFramesOnAnEmptyChunk",
            (65, 0),
            "frames are repeated at the cut before sample 65: frame 0 came",
        ),
        ("DeliversAtMost256Frames", (16448,), "frames are lost: frame 256 of 258 never came"),
        ("WaitsForOneSampleTooMany", (128,), "frames are lost at the end: frame 0 of 1 never came"),
        ("IndexesAnEmptyChunk", (1, 0, 64), "it fails in chunk 1 (empty)"),
    ],
)
def test_failure_gives_the_smallest_chunking_and_the_numbers(name, chunks, cause):
    check = check_only(planted(name), "chunking")
    assert check.boundary.chunks == chunks
    assert check.boundary.chunking in check.probe
    assert check.cause.startswith(cause)


def test_shift_is_measured_in_samples():
    trial = Trial(Workload(here(KeepsAFixedOverlap, params={"n_fft": 128, "center": False})))
    check = failure_at_boundary(trial, trial.x[:1, :1000], (130, 870))
    first = check.boundary.chunks[0]
    assert (check.boundary.event, check.boundary.cut, check.boundary.shift) == ("shifted", first, first % 64)
    assert check.feeding.sizes == check.boundary.chunks
    assert np.array_equal(check.feeding.x, trial.x[:1, : sum(check.boundary.chunks)])


def test_shrinking_keeps_only_what_fails():
    def fails(sizes):
        return any(first >= 7 and second == 0 for first, second in zip(sizes, sizes[1:]))

    assert shrunk((3, 1, 50, 20, 0, 9, *[1] * 500), fails) == (7, 0)


def test_long_chunking_is_described_briefly():
    assert Boundary((1,) * 500 + (7, 7), "wrong").chunking == "a clip of 514 samples in chunks of 1 (500 times), 7, 7"
    assert Boundary(tuple(range(100)), "wrong").chunking.endswith("0, 1, 2, 3, 4, 5, 6, 7, ...")


@pytest.mark.slow
def test_chain_that_needs_the_whole_clip_cannot_deliver_early():
    verdict = check_with(here(PeakSoFar, transform=BELOW_THE_PEAK), "chunking")
    check = verdict.check("chunking")
    assert failed(verdict) == {"chunking"}
    assert check.boundary.event == "early"
    assert check.cause.startswith("`below_peak` needs the whole clip")
    assert check_only(here(PeakInFlush, transform=BELOW_THE_PEAK), "chunking").status == "pass"


@pytest.mark.slow
def test_accidental_exception_fails_until_other_chunks_is_declared():
    whole_chunks = {"input": {"samples": 4800}}
    check = check_only(here(OnlyTheTimedChunk, **whole_chunks), "chunking")
    assert (check.status, check.kind) == ("fail", "exception")
    assert "unsupported: [other_chunks]" in check.advice
    declared = check_only(here(OnlyTheTimedChunk, {"unsupported": "other_chunks"}, **whole_chunks), "chunking")
    assert declared.status == "pass"
    assert any("other_chunks" in note for note in declared.notes)


def test_shorter_last_chunk_is_asked_for_if_the_timed_clip_has_one():
    check = check_only(here(DropsAShortLastChunk, {"unsupported": "other_chunks"}), "chunking")
    assert check.status == "fail"
    assert all(set(each.boundary.chunks[:-1]) <= {1600} for each in check.failures if each.boundary)


def test_deliberate_refusal_is_named_and_the_other_chunkings_are_still_tried():
    check = check_only(here(OnlyWholeHops, input={"samples": 4800}), "chunking")
    assert check.status == "pass"
    assert "one sample at a time" in check.refused
    assert "chunks of a hop" not in check.refused


@pytest.mark.slow
def test_stream_of_one_shape_is_cut_in_other_ways_too():
    one_shape = {"declares": {"unsupported": "other_shapes"}, "params": {"n_fft": 128, "center": False}}
    assert check_only(stream_case("Concatenating", **one_shape), "chunking").status == "pass"
    check = check_only(here(KeepsAFixedOverlap, **one_shape), "chunking")
    assert (check.status, sum(check.boundary.chunks)) == ("fail", 4000)


@pytest.mark.slow
def test_command_prints_the_boundary_and_the_report_holds_it(folder):
    folder.write(
        "mine.py",
        """
        import torch

        class Stream:
            def __init__(self):
                self.rest = None

            def __call__(self, chunk):
                audio = chunk if self.rest is None else torch.cat([self.rest, chunk], -1)
                if audio.shape[-1] < 64:
                    return None  # and it forgets the chunk
                self.rest = audio[:, audio.shape[-1] // 64 * 64 :].clone()
                return torch.fft.rfft(audio.unfold(-1, 64, 64)).abs().mT ** 2
        """,
    )
    folder.write(
        "spectrobench.yaml",
        """
        benchmarks:
          live:
            transform: spectrogram
            params: {n_fft: 64, hop_length: 64, window_fn: rectangular, center: false}
            input: {batch: 1, samples: 3200, chunk: 100}
            devices: cpu
            implementations:
              mine: {factory: "mine:Stream", stream: true, keywords: {}}
        """,
    )
    output = folder.call("verify", "--json", "report.json", expect=1)
    (case,) = json.loads((folder.path / "report.json").read_text())["cases"]
    (check,) = [check for check in case["checks"] if check["name"] == "chunking"]
    assert sum(check["boundary"]["chunks"]) == 64
    assert Boundary(**check["boundary"]).cause in output
