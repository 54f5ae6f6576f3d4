"""A stream's keys, and what the checks other than `chunking` make of a stream."""

import json

import jsonschema
import pytest
import torch

import stream_ports
from helpers import STRUCTURAL, check_here, check_with, failed, make_suite
from spectrobench.errors import SuiteError
from spectrobench.report import failures
from spectrobench.suite.json_schema import json_schema
from streams import Concatenating, stream_case

UNCENTRED = {"n_fft": 128, "hop_length": 80, "center": False}
IN_NUMPY = {"arrays": "numpy", "one_clip": "flat", "layout": "frames_bands"}
OPT_IN = ["default_dtype", "two_threads", "subnormals"]


def port_case(name, declares=None, **settings):
    return stream_case(f"stream_ports:{name}", declares, params=UNCENTRED, **settings)


def assert_passes(verdict):
    assert verdict.status == "pass", failures.failure(verdict)


def suite_with(chunk, stream=True):
    return make_suite("streams:Concatenating", declares={"stream": stream}, input={"chunk": chunk})


# Keys


@pytest.mark.parametrize(
    ("chunk", "problem"),
    [
        (0, "greater than or equal to 1"),
        ("0ms", "longer than zero"),
        (1.5, "fractional part"),
        ("0.01ms", "less than one sample"),
        (4001, "longer than the clip of 4000"),
        ([160, "1s"], "a chunk of 16000 samples is longer"),
        ([], "at least 1 item"),
    ],
)
def test_bad_chunk_is_refused(chunk, problem):
    with pytest.raises(SuiteError, match=f"input.chunk: .*{problem}"):
        suite_with(chunk)


def test_chunk_without_a_stream_is_refused():
    with pytest.raises(SuiteError, match="no implementation is a stream"):
        suite_with(160, stream=False)


def test_list_of_chunks_is_an_axis():
    cases = suite_with([100, "10ms"]).cases
    assert [(case.axes["chunk"], case.chunk) for case in cases] == [("100", 100), ("10ms", 160)]


def test_default_chunk_may_be_longer_than_a_short_clip():
    assert stream_case("Concatenating", input={"samples": 1000}).chunk == 1600


def test_tiny_chunks_get_more_time():
    timeouts = [stream_case("Concatenating", input={"samples": 64000, "chunk": size}).timeout for size in (160, 1)]
    assert timeouts == [60, 640]


def test_json_schema_takes_the_keys_of_a_stream():
    schema = json.loads(json_schema())
    mine = {"factory": "my:Stream", "stream": True, "unsupported": ["other_chunks"]}

    def suite(chunk):
        benchmark = {"transform": "spectrogram", "implementations": {"mine": mine}, "input": {"chunk": chunk}}
        return {"benchmarks": {"live": benchmark}}

    for chunk in (160, "10ms", [160, "0.1s"]):
        jsonschema.validate(suite(chunk), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(suite("soon"), schema)


# Correct streams


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize(
    ("name", "declares"), [("Module", {}), ("closure", {"select": "power"}), ("ListOfFrames", IN_NUMPY)]
)
def test_correct_stream_passes_every_check(name, declares):
    verdict = check_here(port_case(name, declares, extra_checks=OPT_IN), without=())
    assert_passes(verdict)
    assert {verdict.check(name).status for name in STRUCTURAL - {"live_results"}} == {"pass"}
    assert not verdict.check("life").refused
    assert "`chunking` holds those" in verdict.check("live_results").detail


@pytest.mark.slow
def test_stream_of_one_chunk_size_gets_only_whole_chunks():
    case = port_case("OneChunkSize", {"unsupported": ["other_chunks"]}, input={"chunk": 800})
    verdict = check_here(case, without=())
    assert_passes(verdict)
    assert not any(check.refused for check in verdict.checks)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [{"modes": "bfloat16"}, {"modes": "deterministic"}, {"dtypes": "float64"}], ids=str
)
def test_stream_passes_in_another_mode_or_dtype(settings):
    assert_passes(check_with(stream_case("InBlocks", **settings), "levels", "life", "chunking"))


@pytest.mark.slow
def test_jax_stream_may_keep_its_chunk_and_jit_when_it_is_built():
    pytest.importorskip("jax")
    from spectrobench.worker.checks.stream_state import stream_state
    from spectrobench.worker.checks.trial import Trial
    from spectrobench.worker.subjects.workload import Workload

    trial = Trial(Workload(port_case("Jax", {"arrays": "jax"})))
    with trial.subject.compiling_quickly():
        assert {result.status for result in stream_state(trial)} == {"pass"}


@pytest.mark.slow
@pytest.mark.xdist_group("cuda")
def test_streams_on_cuda(cuda):
    settings = {"params": UNCENTRED, "declares": {"stream": True}, "input": {"batch": 2}}
    (right,) = cuda.verify("stream_ports:Module", **settings)
    assert_passes(right)
    (growing,) = cuda.verify("stream_state_faults:KeepsTensors", **settings)
    assert growing.check("chunking").probe_id == "memory_of_long_stream"


# Faults that the older checks find in a stream


class WrongInEval(stream_ports.Module):
    def forward(self, chunk):
        return super().forward(chunk if self.training else 2 * chunk)


class Dithers(stream_ports.ListOfFrames):
    streams = 0

    def __init__(self, n_fft, hop_length, center):
        super().__init__(n_fft, hop_length, center)
        Dithers.streams += 1
        self.window *= 1 + 1e-7 * Dithers.streams


class Seeds(Concatenating):
    def __call__(self, chunk):
        torch.rand(1)
        return super().__call__(chunk)


class IgnoresStrides(Concatenating):
    def __call__(self, chunk):
        return super().__call__(chunk.as_strided(chunk.shape, (chunk.stride(0), 1)))


class SpreadsNan(Concatenating):
    def power(self, audio):
        return super().power(audio + 0 * audio.sum())


@pytest.mark.parametrize(
    ("name", "check"),
    [
        ("WrongInEval", "life"),
        ("Dithers", "determinism"),
        ("Seeds", "process"),
        ("IgnoresStrides", "layout"),
        ("SpreadsNan", "non_finite"),
    ],
)
def test_older_check_finds_its_fault_in_a_stream(name, check):
    case = stream_case(f"{__name__}:{name}", IN_NUMPY if name == "Dithers" else {}, params=UNCENTRED)
    assert failed(check_with(case, check)) == {check}
