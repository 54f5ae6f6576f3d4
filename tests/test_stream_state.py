"""The probes of `chunking` that are about a stream's state."""

import pytest

from helpers import check_only, check_with
from spectrobench.worker.checks import stream_state as probes
from spectrobench.worker.checks.timed_call import value
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects.workload import Workload
from streams import stream_case

pytestmark = pytest.mark.slow

SIZES = {"n_fft": 128, "hop_length": 96}
UNCENTRED = SIZES | {"center": False}
IN_NUMPY = {"arrays": "numpy", "one_clip": "flat", "layout": "frames_bands"}


def case_of(name, params=SIZES, declares=None, **settings):
    return stream_case(f"stream_state_faults:{name}", declares, params=params, **settings)


def failures(case):
    """What the probes find, in a stream that is right at the timed chunk size."""
    trial = Trial(Workload(case))
    assert all(result.passed for result in value(trial))
    return [result for result in probes.stream_state(trial) if result.passed is False]


@pytest.fixture
def without_the_long_stream(monkeypatch):
    monkeypatch.setattr(probes, "LONG_STREAM", 1)


@pytest.mark.usefixtures("without_the_long_stream")
@pytest.mark.parametrize(
    ("name", "in_numpy", "probe_id", "words"),
    [
        ("KeepsItsFirstChunk", False, "overwritten_buffer", "of 1,600 samples in one buffer"),
        ("QueuesShortChunks", True, "overwritten_buffer", "on 3 chunks of 47 samples in one buffer"),
        ("ScalesItsChunk", False, "chunk", "call 1 changed the chunk that it was given, on 1 chunk"),
        ("ReusesItsOutput", False, "frames_that_are_kept", "from call 1 were overwritten later"),
        ("HasAPoolOfOutputs", False, "frames_that_are_kept", "from call 1 were overwritten later"),
        ("ReusesItsList", True, "frames_that_are_kept", "from call 1 were overwritten later, on 2 chunks"),
        ("SharesItsSamples", False, "two_streams", "interleaved with those of a second stream"),
        ("SharesItsSamplesInNumpy", True, "two_streams", "on 2 chunks of 1,600 samples, interleaved"),
        ("ResetKeepsSamples", False, "after_reset", "after 32 samples and `reset()`"),
        ("ResetStaysFlushed", False, "after_reset", "samples, `flush()` and `reset()`"),
        ("ResetKeepsItsPeak", False, "after_reset", "loud samples and `reset()`"),
    ],
)
def test_fault_is_named_with_its_smallest_case(name, in_numpy, probe_id, words):
    (failure,) = failures(case_of(name, UNCENTRED, IN_NUMPY) if in_numpy else case_of(name))
    assert (failure.probe_id, failure.name) == (probe_id, "chunking")
    assert words in failure.probe
    assert failure.cause
    assert failure.feeding.x.shape[1] == sum(failure.feeding.sizes)


@pytest.mark.usefixtures("without_the_long_stream")
def test_reused_output_is_found_although_spectrobench_takes_its_log():
    params = {"n_fft": 128, "n_mels": 8}
    (failure,) = failures(stream_case(f"{__name__}:ReusedMel", transform="log_mel", params=params))
    assert failure.probe_id == "frames_that_are_kept"


def ReusedMel(n_fft, n_mels):
    import torchaudio

    from stream_state_faults import Concatenating, ReusesItsOutput

    class Mel(Concatenating):
        def power(self, audio):
            return bank(super().power(audio))

    bank = torchaudio.transforms.MelScale(n_mels, n_stft=n_fft // 2 + 1)
    return type("Reused", (ReusesItsOutput, Mel), {})(n_fft)


def test_late_slip_is_found_at_the_chunk_where_it_happens():
    (failure,) = failures(case_of("SlipsLate"))
    assert failure.probe_id == "long_stream"
    assert 0 <= sum(failure.feeding.sizes) - 2**19 < failure.feeding.sizes[0]


@pytest.mark.parametrize("name", ["KeepsTensors", "KeepsFloats", "KeepsNativeMemory"])
def test_growing_memory_is_found_wherever_it_lies(name):
    (failure,) = failures(case_of(name))
    assert failure.probe_id == "memory_of_long_stream"
    assert failure.probe.startswith("memory grew by")


@pytest.mark.parametrize("name", ["KeepsAHistory", "ClearsItsHistory"])
def test_bounded_history_is_no_growth(name):
    assert not failures(case_of(name))


def normalized_at_the_end():
    from streams import UntilFlush

    class Normalized(UntilFlush):
        def flush(self):
            power = super().flush()
            return power - power.mean(-1, keepdim=True)

    return Normalized(128, center=False)


def test_stream_may_hold_a_clip_that_its_chain_needs_whole():
    chain = [{"frame": {"length": 128, "hop": 64}}, "window", "fourier", "power", "normalize"]
    assert not failures(stream_case(f"{__name__}:normalized_at_the_end", transform=chain, params={}))


def test_count_in_float32_fails_only_past_2_to_the_24_samples():
    case = case_of("CountsInFloat32", {"n_fft": 32, "hop_length": 32, "center": False}, extra_checks="huge_clip")
    verdict = check_with(case)
    assert verdict.check("value").passed
    assert verdict.check("huge_clip").passed is False


def test_chunking_reports_a_fault_of_state():
    result = check_only(case_of("ResetKeepsSamples"), "chunking")
    assert (result.status, result.cause) == ("fail", probes.INCOMPLETE_RESET)
