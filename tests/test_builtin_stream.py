"""The built-in stream, what a transform says about streams, the shipped suite `streams`, and its guide."""

import itertools

import numpy as np
import pytest
import torch

import guides
import random_front_ends
from differences import error
from helpers import ROOT, check_fully, check_with, make_case, programs
from spectrobench.builtin import FrontEndStream
from spectrobench.errors import SuiteError
from spectrobench.report import failures
from spectrobench.stages import STAGES
from spectrobench.suite.load import load
from spectrobench.suite.select import select
from spectrobench.suite.transform import WrittenChain
from spectrobench.transforms.named import NAMED
from test_stages import draw

STFT = {"stft": {"n_fft": 16, "hop_length": 4}}
FRAMES = {"frame": {"length": 8, "hop": 3}}
PAD_MODES = ("constant", "reflect", "replicate", "symmetric")
WRITTEN = {
    **{mode: [{"pad": {"left": 5, "right": 7, "mode": mode}}, FRAMES] for mode in PAD_MODES},
    **{f"{mode} frames": [FRAMES, {"pad": {"left": 2, "right": 3, "mode": mode}}] for mode in PAD_MODES},
    **{f"{mode} to": [{"pad": {"left": -2, "to": 40, "mode": mode}}, FRAMES] for mode in (*PAD_MODES, "circular")},
    "circular on the right": [{"pad": {"right": 6, "mode": "circular"}}, FRAMES],
    "multiple": [FRAMES, {"pad": {"multiple": 8, "mode": "reflect"}}],
    "cuts": [{"pad": {"left": -5, "right": -3}}, FRAMES, {"pad": {"right": -1}}, "deltas"],
    "long hop": [{"frame": {"length": 4, "hop": 11}}],
    "preemphasis": [{"preemphasis": {"first": "replicate"}}, STFT],
    "two deltas": [STFT, "power", "deltas", {"deltas": {"win_length": 9}}],
    "mask": [STFT, "power", {"valid": {"per": 4, "add": -9, "value": 2}}, {"normalize": {"over": "frame"}}],
    "round trip": [STFT, {"istft": {"hop_length": 4}}],
    "round trip to the clip's length": [STFT, {"istft": {"hop_length": 4, "length": "clip"}}],
    "round trip to a fixed length": [STFT, {"istft": {"hop_length": 4, "length": 30}}],
}
NAMED_WITH_A_STREAM = [
    ("spectrogram", {"power": None, "pad": 3}),
    ("mel_spectrogram", {"n_mels": 20}),
    ("kaldi_fbank", {}),
    ("kaldi_fbank", {"snip_edges": False, "use_energy": True}),
    ("kaldi_fbank", {"snip_edges": False, "frame_shift": 40}),
    ("kaldi_mfcc", {"use_energy": True, "raw_energy": False, "htk_compat": True}),
    ("nemo", {"normalize": None}),
    ("vocoder_mel", {}),
    ("mfcc", {"n_mels": 40, "log_mels": True}),
]


@pytest.fixture(autouse=True)
def float64():
    before = torch.get_default_dtype()
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(before)


def written(stages, rate=16000):
    return WrittenChain(stages, rate, ROOT).chain({}, rate)


def noise(samples, rows=2):
    return np.random.default_rng(samples).normal(size=(rows, samples))


def random_sizes(seed, largest):
    """Chunks of up to this many samples, of which one in five is empty."""
    rng = np.random.default_rng(seed)
    while True:
        yield int(rng.integers(1, largest + 1)) if rng.random() < 0.8 else 0


def deliveries(stream, audio, sizes):
    """Feed the audio as a careless caller does, who overwrites both its chunk and the frames that it was given."""
    delivered = []
    start = 0
    while start < audio.shape[-1]:
        size = next(sizes)
        chunk = torch.tensor(audio[..., start : start + size])
        frames = stream(chunk)
        delivered.append(frames.numpy().copy())
        chunk.fill_(torch.nan)
        frames.fill_(torch.nan)
        start += size
    return [*delivered, stream.flush().numpy()]


def assert_gives_the_oracles_frames(chain, audio, sizes, stream=None):
    got = np.concatenate(deliveries(stream or FrontEndStream(chain.stages), audio, sizes), -1)
    expected = np.array([chain.oracle().evaluate(row)["value"] for row in audio])
    about = [(stage.word(), stage.keys) for stage in chain.stages]
    assert got.shape == expected.shape, about
    assert error(got, expected) < 1e-9, about


@pytest.mark.parametrize("name", WRITTEN)
def test_clip_of_any_length_gets_the_oracles_frames_however_it_is_cut(name):
    chain = written(WRITTEN[name])
    stream = FrontEndStream(chain.stages)  # `flush` makes it ready for the next clip
    for samples in [*range(chain.shortest(), chain.shortest() + 13), 61]:
        for sizes in (itertools.repeat(samples), random_sizes(samples, 12)):
            assert_gives_the_oracles_frames(chain, noise(samples), sizes, stream)
    assert_gives_the_oracles_frames(chain, noise(61), itertools.repeat(1), stream)


@pytest.mark.parametrize(("name", "params"), NAMED_WITH_A_STREAM)
def test_named_transform_gets_the_oracles_frames(name, params):
    chain = NAMED[name].supplied(params)
    for samples in (chain.shortest(), 3001):
        assert_gives_the_oracles_frames(chain, noise(samples), random_sizes(samples, 500))


@pytest.mark.slow
def test_random_front_end_gets_the_oracles_frames_or_is_refused():
    refused = 0
    for seed in range(60):
        rate, stages = random_front_ends.chain(seed)
        chain = written(stages, rate)
        if chain.why_no_stream:
            refused += 1
            with pytest.raises(ValueError, match="needs the whole clip"):
                FrontEndStream(chain.stages)
        else:
            assert_gives_the_oracles_frames(chain, noise(5000 + seed), random_sizes(seed, 3 * chain.hop))
    assert 0 < refused < 30


@pytest.mark.slow
@pytest.mark.xdist_group("stages")  # it shares the drawn chains with those tests
def test_random_chain_of_any_stages_gets_the_oracles_frames():
    streamed = set()
    for kind, seed in itertools.product(STAGES, range(6)):
        chain, x, _, _ = draw(kind, seed)
        if not chain.why_no_stream:
            assert_gives_the_oracles_frames(chain, x[None], random_sizes(seed, 200))
            streamed |= {stage.word() for stage in chain.stages}
    assert {kind.word() for kind in STAGES} - streamed <= {"below_peak", "normalize"}


@pytest.mark.parametrize("name", WRITTEN)
def test_frame_does_not_depend_on_samples_after_its_last(name):
    chain = written(WRITTEN[name])
    (x,) = noise(61, rows=1)
    last = chain.last_samples(len(x))
    right = chain.oracle().evaluate(x)["value"]
    assert len(last) == right.shape[-1]
    for sample in range(len(x)):
        changed = chain.oracle().evaluate(x + (np.arange(len(x)) >= sample))["value"]
        assert np.array_equal(changed[..., last < sample], right[..., last < sample])


def test_last_samples_go_through_padding_and_deltas():
    chain = written([{"pad": {"left": 5, "right": 7, "mode": "reflect"}}, FRAMES])
    assert chain.last_samples(14).tolist() == [5, 5, 8, 11, 13, 13, 13]
    assert written([FRAMES, "deltas"]).last_samples(21).tolist() == [13, 16, 19, 20, 20]
    assert written([{"pad": {"left": 9}}, FRAMES]).last_samples(5).tolist() == [-1, 1, 4]


# In the others a frame also waits until the clip is known to be long enough for it to count.
@pytest.mark.parametrize("name", [name for name in WRITTEN if name not in ("cuts", "mask")])
def test_frame_is_delivered_with_its_last_sample(name):
    chain = written(WRITTEN[name])
    delivered = deliveries(FrontEndStream(chain.stages), noise(61), itertools.repeat(1))
    arrivals = np.repeat(np.arange(62).clip(max=60), [each.shape[-1] for each in delivered])
    assert arrivals.tolist() == chain.last_samples(61).clip(min=0).tolist()


def test_dropping_the_last_centred_frame_delays_no_other():
    chain = written([STFT, {"pad": {"right": -1}}])
    delivered = deliveries(FrontEndStream(chain.stages), noise(9), itertools.repeat(9))
    assert [each.shape[-1] for each in delivered] == [1, 1]


@pytest.mark.parametrize("name", WRITTEN)
def test_long_stream_keeps_no_more_than_a_short_one(name):
    def bytes_kept_after(chunks):
        for _ in range(chunks):
            stream(torch.ones(1, 132))
        kept = [each for step in stream.steps for each in vars(step).values() if isinstance(each, torch.Tensor)]
        return sum(each.untyped_storage().nbytes() for each in kept)

    stream = FrontEndStream(written(WRITTEN[name]).stages)
    assert bytes_kept_after(3) == bytes_kept_after(20) > 0


@pytest.mark.parametrize("name", WRITTEN)
def test_reset_forgets_a_clip_that_was_cut_short(name):
    chain = written(WRITTEN[name])
    stream = FrontEndStream(chain.stages)
    stream(torch.ones(3, 23))
    stream.reset()
    assert_gives_the_oracles_frames(chain, noise(40), random_sizes(0, 12), stream)


@pytest.mark.parametrize("name", WRITTEN)
def test_clip_that_is_too_short_raises_nothing(name):
    stream = FrontEndStream(written(WRITTEN[name]).stages)
    assert stream.flush().shape[-1] == 0
    stream(torch.ones(2, 1))
    assert len(stream.flush()) == 2


@pytest.mark.parametrize(
    ("name", "params", "reason"),
    [
        ("whisper", {}, "`below_peak` needs the whole clip, for its loudest value"),
        ("nemo", {}, "`normalize` needs the whole clip, for its mean and standard deviation"),
        ("spectrogram", {"pad_mode": "circular"}, "`pad` needs the whole clip, for its end"),
    ],
)
def test_chain_that_needs_the_whole_clip_is_refused_with_the_stage_and_the_reason(name, params, reason):
    chain = NAMED[name].supplied(params)
    assert set(chain.last_samples(2000)) == {1999}
    with pytest.raises(ValueError, match=reason):
        FrontEndStream(chain.stages)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("offline", "transform", "params"),
    [
        ("FrontEnd", "kaldi_mfcc", {"snip_edges": False, "use_energy": True}),
        ("MelSpectrogram", "log_mel", {"n_fft": 256, "n_mels": 20}),
    ],
)
def test_offline_name_with_stream_true_selects_the_stream_which_passes_every_check(offline, transform, params):
    case = make_case(f"spectrobench.builtin:{offline}", transform, params, {"stream": True}, input={"batch": 2})
    verdict = check_fully(case)
    assert verdict.status == "pass", failures.failure(verdict)
    assert verdict.check("chunking").status == "pass"


def test_suite_that_asks_for_a_stream_of_whisper_is_bad_input():
    with pytest.raises(SuiteError, match="`below_peak` needs the whole clip"):
        make_case("spectrobench.builtin:FrontEnd", "whisper", {}, {"stream": True})


@pytest.mark.slow
@pytest.mark.xdist_group("cuda")
def test_stream_passes_on_cuda(cuda):
    chain = ["preemphasis", {"stft": {"n_fft": 256}}, "power", {"valid": {"per": 128}}, "deltas"]
    # The simulation is slow for each call, and its kernels are the CPU's, on which other tests try every chunking.
    declares = {"stream": True, "unsupported": ["other_chunks", "other_shapes"] if cuda.is_simulated else []}
    sizes = {"batch": 2, "samples": 700, "chunk": 100}
    (verdict,) = cuda.verify("spectrobench.builtin:FrontEnd", chain, {}, declares, input=sizes)
    assert verdict.status == "pass", failures.failure(verdict)


@pytest.mark.slow
@pytest.mark.parametrize("snip_edges", ["true", "false"])
def test_kaldi_native_fbank_passes_however_the_clip_is_cut(snip_edges):
    (case,) = select(load("streams").cases, [f"kaldi_native_fbank/snip_edges={snip_edges}/chunk=10ms"])
    verdict = check_with(case, "chunking")
    assert verdict.status == "pass", failures.failure(verdict)
    assert verdict.check("chunking").status == "pass"


@pytest.mark.slow
def test_check_a_stream_works_as_it_is_written(folder):
    assert "delay" in guides.follow(folder.path, programs(), folder.env, ROOT / "docs/streams.md")
