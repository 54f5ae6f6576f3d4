"""Reading chains, named front ends, durations and lists of params."""

import json

import pytest

from spectrobench.errors import SuiteError
from spectrobench.stages import Frame, Mel
from spectrobench.timing import definitions

CHAIN = """benchmarks:
  mine:
    transform:
      - stft: {n_fft: $n_fft, hop_length: 256, center: same}
      - power: {exponent: 1}
      - mel: {sample_rate: 24000, n_mels: 20}
      - log: {floor: 1e-7}
    params: {n_fft: [512, 1024], tile: 8}
    implementations: {mine: {factory: "mylib:build"}}
    input: {batch: 2, samples: 4000}
"""


def named(transform, rest=""):
    return f"benchmarks:\n  mine:\n    transform: {transform}\n    {rest}\n"


def test_chain_takes_its_variables_from_params_and_the_factory_gets_them_all(loaded):
    cases = loaded(CHAIN)
    assert [case.id for case in cases] == [f"mine/mine/n_fft={size}/cpu/float32" for size in (512, 1024)]
    assert cases[1].arguments == {"n_fft": 1024, "tile": 8}
    assert " ".join(stage.word() for stage in cases[1].transform.stages) == "pad frame window fourier power mel log"
    assert cases[1].audio_seconds == 8000 / 24000


@pytest.mark.parametrize(
    ("old", "new"),
    [("512,", "512.0,"), ("256", '"256"'), ("1e-7", "0.0000001"), ("- power", "- Power"), ("same", "SAME")],
)
def test_other_spellings_give_the_same_cases(loaded, old, new):
    assert loaded(CHAIN.replace(old, new)) == loaded(CHAIN)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (
            "- stft:",
            "- mel\n      - stft:",
            ":4: benchmarks.mine.transform.0.mel: mel takes spectrum, but is given wave",
        ),
        ("power: {exponent: 1}", "affine", ":6: benchmarks.mine.transform.2.mel: mel needs real values"),
        ("power: {exponent: 1}", "stft", ":5: benchmarks.mine.transform.1.stft: stft takes waveform"),
        ("power:", "powr:", ':5: benchmarks.mine.transform.1: unknown stage "powr". Did you mean "power"?'),
        ("n_mels", "nmels", ':6: benchmarks.mine.transform.2.mel: unknown key "nmels". Did you mean "n_mels"?'),
        ("{exponent: 1}", "\n        exponent: 1", ":5: benchmarks.mine.transform.1: a stage is one word"),
        ("{exponent: 1}", "1", ":5: benchmarks.mine.transform.1.power: should be a mapping"),
        ("{exponent: 1}", "{exponent: [1, 2]}", ":5: benchmarks.mine.transform.1.power.exponent: should be a valid"),
        ("$n_fft", "$size", ":4: benchmarks.mine.transform.0.stft.n_fft: $size is not in params"),
        ("[512,", "[big,", ":4: benchmarks.mine.transform.0.stft.n_fft: should be a number"),
        ("256", "0.01ms", ":4: benchmarks.mine.transform.0.stft.hop_length: 0.01ms is less than one sample"),
        ("center: same", "win_length: 600", ":4: benchmarks.mine.transform.0.stft.win_length: win_length 600 must"),
        ("n_mels: 20", "f_max: 13000", ":6: benchmarks.mine.transform.2.mel.f_max: f_max 13000 is above the Nyq"),
        ("log: {floor: 1e-7}", "below_peak", ':7: benchmarks.mine.transform.3.below_peak: missing key "range"'),
        ("log: {floor: 1e-7}", "dct: {n_coefficients: 21}", "dct.n_coefficients: 20 bands give no 21"),
        ("log: {floor: 1e-7}", "pad: {to: 1s}", "pad.to: after `frame`, time is counted in frames"),
        ("log: {floor: 1e-7}", "pad: {right: 1, to: 9}", "pad.to: right and to both say where it ends"),
        ("log: {floor: 1e-7}", "normalize: {eps_outside: 1}", "eps_outside has no effect without `std: true`"),
        ("log: {floor: 1e-7}", "pad: {right: -20}", ":10: benchmarks.mine.input.samples: 4000 samples are too short"),
        ("- stft:", "- pad: {to: 9}\n      - stft:", ":3: benchmarks.mine.transform: a pad's `to` leaves too little"),
        ("- stft:", "- pad: {to: 1e12}\n      - stft:", "GB of memory"),
        ("- log:", "- affine\n      " * 30 + "- log:", ":3: benchmarks.mine.transform: a chain has 1 to 32 stages"),
        ("samples: 4000", "samples: 100", ":10: benchmarks.mine.input.samples: 100 samples are too short for reflect"),
        ("samples: 4000", "seconds: 1ms", ":10: benchmarks.mine.input.seconds: 24 samples are too short"),
        ("samples: 4000", "samples: 9, seconds: 1", ":10: benchmarks.mine.input: should give samples or seconds"),
        ("batch: 2", "sample_rate: 8000", ":10: benchmarks.mine.input.sample_rate: the transform's sample rate is 24"),
        ("batch: 2", "offset: 2", ":10: benchmarks.mine.input.offset: it applies to a recording"),
        ("tile: 8", ", ".join(f"p{i}: 1" for i in range(64)), ":8: benchmarks.mine.params: 65 names; the limit is 64"),
        ("tile: 8", "a b: 8", "should be a name of letters, digits and _"),
        ("{n_fft: [512, 1024], tile: 8}", "[]", ":8: benchmarks.mine.params: the list is empty"),
        ('build"', 'build", function: "a:b"', ":9: benchmarks.mine.implementations.mine: give exactly one of: fac"),
        ('build"', 'build", keywords: {a: [$b]}', ":9: benchmarks.mine.implementations.mine.keywords.a.0: $b is not"),
        ('build"', 'build", peak_over: batch', "peak_over: the transform has no below_peak stage"),
    ],
    ids=range(33),
)
def test_chain_that_cannot_work_names_its_line_and_cause(loaded, old, new, message):
    with pytest.raises(SuiteError) as raised:
        loaded(CHAIN.replace(old, new))
    assert message in str(raised.value)


@pytest.mark.parametrize(
    ("transform", "rest", "message"),
    [
        ("whispr", "", "should be a list of stages, or one of: spectrogram"),
        ("whisper", "params: {n_fft: 512}", ':4: benchmarks.mine.params: unknown key "n_fft"'),
        ("kaldi_fbank", "params: {vtln_warp: 1.1}", ":4: benchmarks.mine.params.vtln_warp: VTLN is not supported"),
        ("kaldi_fbank", "params: {dither: 1}", "params.dither: dither is random, and so has no oracle. Set it to 0."),
        ("nemo", "params: {dither: 1e-5}", "params.dither: dither is random, and so has no oracle. Set it to 0."),
        ("kaldi_mfcc", "params: {num_ceps: 24}", "params.num_ceps: 23 bands give no 24"),
        ("kaldi_fbank", "params: {high_freq: 9000}", "params.high_freq: high_freq 9000 is above the Nyquist"),
        ("kaldi_fbank", "params: {frame_length: 0.025}", "It is in milliseconds"),
        ("nemo", "params: [{}, {n_fft: 256}]", "params.1.n_fft: n_fft 256 is too small for a window of 400"),
        ("nemo", "input: {samples: 319}", "too short for the normalize stage at n_fft 512. Give at least 320"),
        ("log_mel", "input: {lengths: ragged}", "input.lengths: torchaudio takes no lengths"),
    ],
    ids=range(11),
)
def test_named_front_end_refuses_by_its_own_names(loaded, transform, rest, message):
    with pytest.raises(SuiteError) as raised:
        loaded(named(transform, rest))
    assert message in str(raised.value)


def test_durations_and_seconds_are_whole_samples_at_the_transforms_rate(loaded):
    params = "params: {sample_rate: [11025, 16000], win_length: 25ms, hop_length: 0.01 s, n_mels: 20}"
    cases = loaded("input: {samples: 9}\n" + named("log_mel", f"{params}\n    input: {{seconds: 2}}"))
    found = [(case.keywords["win_length"], case.keywords["hop_length"], case.samples) for case in cases]
    assert found == [(275, 110, 22050), (400, 160, 32000)]
    assert loaded(named("kaldi_fbank", "params: {frame_length: 20ms}"))[0].keywords == {"frame_length": 20}


def test_input_gives_the_rate_where_no_stage_does(loaded):
    chain = "[frame: {length: 32ms, hop: 10ms}, fourier, power, mel: {n_mels: 9}]"
    (case,) = loaded(named(chain, "input: {sample_rate: 8000, seconds: 1}"))
    frame, *_, mel = case.transform.stages
    assert (frame.keys, mel.keys, case.samples) == (Frame(256, 80).keys, Mel(8000, 9).keys, 8000)


def test_sizes_that_go_together_are_one_of_asvs_parameters(loaded):
    pairs = "params: [{n_fft: 1024, hop_length: 256}, {n_fft: 2048, hop_length: [512, 300]}]"
    cases = loaded(named("spectrogram", pairs))
    labels = ["n_fft=1024,hop_length=256", "n_fft=2048,hop_length=512", "n_fft=2048,hop_length=300"]
    assert [case.id.split("/")[2] for case in cases] == labels
    entry = definitions.asv_benchmarks(cases)["mine.torchaudio.time_forward"]
    assert (entry.axes, entry.cases) == ({"params": labels, "device": ["cpu"]}, cases)


def test_size_that_follows_from_an_axis_goes_together_with_it(loaded):
    cases = loaded(named("kaldi_fbank", "params: {sample_frequency: [8000, 16000]}"))
    axes = definitions.asv_benchmarks(cases)["mine.builtin.time_forward"].axes
    assert axes["params"] == ["n_fft=256,sample_frequency=8000", "n_fft=512,sample_frequency=16000"]


def test_any_name_and_text_may_be_an_axis(loaded):
    cases = loaded(named("[preemphasis]", "params: {batch: [1, 2], tag: ['<b>/', x]}"))
    assert cases[0].id == "mine/builtin/params_batch=1,tag=%3Cb%3E%2F/cpu/float32"
    assert (cases[0].batch, cases[0].arguments) == (8, {"batch": 1, "tag": "<b>/"})


@pytest.mark.parametrize(
    ("old", "new", "kept"),
    [
        ("1024]", "1024, 2048]", True),
        ("1e-7", "1e-6", False),
        ("tile: 8", "tile: 9", False),
        ("batch: 2", "batch: 2, lengths: ragged", False),
        ('build"', 'build", keywords: {}', False),
        ('build"', 'build", one_clip: true', False),
    ],
)
def test_history_continues_only_while_the_same_thing_is_measured(loaded, old, new, kept):
    assert (loaded(CHAIN)[0].version_hash == loaded(CHAIN.replace(old, new))[0].version_hash) == kept


@pytest.mark.slow
def test_run_times_and_publishes_chains_and_says_in_every_report_that_clips_are_coupled(folder):
    peak = "[stft: {n_fft: $n_fft, hop_length: $hop}, power, below_peak: {range: 30, over: batch}]"
    suite = named(peak, "params: [{n_fft: 32, hop: 8}, {n_fft: 64, hop: 16}]") + "  wave: {transform: [preemphasis]}\n"
    folder.write("spectrobench.yaml", suite + "input: {batch: 2, samples: 500}")
    reports = {"json": "out.json", "markdown": "out.md", "junit": "out.xml"}
    printed = folder.spectrobench("run", "--rounds=1", *(f"--{kind}={name}" for kind, name in reports.items()))
    for text in (printed, folder.page(), *((folder.path / name).read_text() for name in reports.values())):
        assert "clips are coupled" in text
    assert "skipped" not in printed
    assert all(case["timings"]["backward"]["median"] > 0 for case in folder.json("out.json")["cases"])
    (graph,) = folder.path.glob(".asv/html/graphs/**/machine-host/**/mine.builtin.time_forward.json")
    assert all(json.loads(graph.read_text())[0][1])
