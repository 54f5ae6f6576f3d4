"""Recordings as people have them."""

from pathlib import Path

import numpy as np
import pytest
import scipy.signal
import soundfile

from helpers import check_here, failed, make_case
from spectrobench.errors import SuiteError
from spectrobench.suite.load import load, warnings

AUDIO = np.random.default_rng(0).integers(-9000, 9000, (6000, 2)) / 32768


def suite(keys):
    return (
        f"benchmarks:\n  mel:\n    transform: log_mel\n    params: {{n_mels: 20}}\n    input: {{samples: 2000, {keys}}}"
    )


def warnings_for(cases):
    return "\n".join(warnings(load("suite.yaml"), cases))


@pytest.mark.parametrize("name", ["clip.wav", "clip [1].flac"])
def test_recording_is_mixed_down_and_cut_into_rows(loaded, name):
    soundfile.write(name, AUDIO, 16000, subtype="PCM_16")
    cases = loaded(suite(f"batch: 4, file: '{name}'"))
    assert np.array_equal(cases[0].signals.audio(0), np.resize(AUDIO.mean(1), (4, 2000)))
    assert "looped" in warnings_for(cases)


@pytest.mark.parametrize("name", ["[clips]", "'*/**/?.*'"])
def test_clips_of_a_folder_or_glob_fill_the_rows_in_rotation(loaded, name):
    Path("[clips]/deeper").mkdir(parents=True)
    soundfile.write("[clips]/a.WAV", AUDIO[:, 0], 16000)
    soundfile.write("[clips]/deeper/b.flac", AUDIO[:2000, 1], 16000)
    for other in ("._a.wav", "c.txt"):
        Path("[clips]", other).write_text("no audio")
    cases = loaded(suite(f"batch: 3, file: {name.replace('[clips]', repr('[clips]'))}"))
    assert np.array_equal(cases[0].signals.audio(0), [AUDIO[:2000, 0], AUDIO[:2000, 1], AUDIO[2000:4000, 0]])
    assert warnings_for(cases) == ""
    assert {path.name for path in load("suite.yaml").data_files} == {"a.WAV", "b.flac"}


def test_flac_whose_header_gives_no_length_is_read(loaded):
    soundfile.write("clip.flac", AUDIO, 16000)
    content = bytearray(Path("clip.flac").read_bytes())
    # An encoder that writes to a pipe leaves the frame sizes, the count of samples and the checksum at zero.
    content[12:18] = bytes(6)
    content[21] &= 0xF0
    content[22:42] = bytes(20)
    Path("clip.flac").write_bytes(content)
    (case,) = loaded(suite("batch: 4, file: clip.flac, offset: 125ms"))
    assert np.array_equal(case.signals.audio(0), np.resize(AUDIO[2000:].mean(1), (4, 2000)))


@pytest.mark.parametrize("missing", [1, 8000])
@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clip.wav", {}),
        ("clip.wav", {"subtype": "FLOAT"}),
        ("clip.wav", {"endian": "BIG"}),
        ("clip.wav", {"format": "WAVEX"}),
        ("clip.wav", {"format": "RF64"}),
        ("clip.flac", {}),
    ],
)
def test_truncated_recording_is_refused_even_where_the_cases_need_only_its_start(loaded, name, options, missing):
    soundfile.write(name, AUDIO, 16000, **options)
    (case,) = loaded(suite(f"batch: 1, file: {name}"))
    assert np.array_equal(case.signals.audio(0)[0], AUDIO[:2000].mean(1))
    Path(name).write_bytes(Path(name).read_bytes()[:-missing])
    with pytest.raises(SuiteError, match=f"{name} is truncated: its header gives"):
        loaded(suite(f"batch: 1, file: {name}"))


@pytest.mark.parametrize("size", [0, 0xFFFFFFFF, 0x7FFFF000])
def test_wav_whose_header_gives_no_length_is_read(loaded, size):
    soundfile.write("clip.wav", AUDIO, 16000)
    content = bytearray(Path("clip.wav").read_bytes())
    content[4:8] = content[40:44] = size.to_bytes(4, "little")  # as written to a pipe
    Path("clip.wav").write_bytes(content)
    (case,) = loaded(suite("batch: 3, file: clip.wav"))
    assert np.array_equal(case.signals.audio(0).ravel(), AUDIO.mean(1))


def test_tags_after_an_empty_wav_are_not_taken_for_samples(loaded):
    soundfile.write("clip.wav", np.zeros(0), 16000)
    Path("clip.wav").write_bytes(Path("clip.wav").read_bytes() + b"LIST\x04\0\0\0INFO")
    with pytest.raises(SuiteError, match="holds no samples"):
        loaded(suite("file: clip.wav"))


@pytest.mark.parametrize("name", ["clips", "'clips/**/*.wav'", "'cl*/**'"])
def test_loops_of_links_give_each_clip_once(loaded, name):
    folders = [Path("clips", str(index)).absolute() for index in range(14)]
    for folder in folders:
        folder.mkdir(parents=True)
        soundfile.write(folder / "clip.wav", AUDIO, 16000)
        for index, target in enumerate([*folders, ".", "..", "../..", "link17"]):
            (folder / f"link{index}").symlink_to(target)
    soundfile.write("outside.wav", AUDIO, 16000)
    (case,) = loaded(suite(f"batch: 20, file: {name}"))
    assert sorted(Path(path).resolve().parent for path in case.recording.paths) == sorted(folders)


def test_each_link_to_a_folder_without_loops_counts(loaded):
    Path("clips/a").mkdir(parents=True)
    soundfile.write("clips/a/clip.wav", AUDIO, 16000)
    Path("clips/b").symlink_to("a")
    (case,) = loaded(suite("batch: 4, file: clips"))
    assert case.recording.paths == ("clips/a/clip.wav", "clips/b/clip.wav")


def test_channels_that_cancel_are_named_and_one_can_be_chosen(loaded):
    soundfile.write("clip.wav", AUDIO[:, :1] * [1, -1], 16000)
    mixed = loaded(suite("batch: 1, file: clip.wav"))
    assert (
        "the channels of clip.wav cancel, so the timed input is silent. Choose one: `input.channel: 0`"
        in warnings_for(mixed)
    )
    assert "cancel" in check_here(mixed[0]).warnings[0]
    chosen = loaded(suite("batch: 1, file: clip.wav, channel: 1"))
    assert np.array_equal(chosen[0].signals.audio(0)[0], -AUDIO[:2000, 0])
    assert (warnings_for(chosen), chosen[0].version_hash == mixed[0].version_hash) == ("", False)


def test_leading_silence_is_named_with_the_offset_that_passes_it(loaded):
    soundfile.write("clip.wav", np.append(np.zeros(88_000), AUDIO[:, 0]), 16000)
    assert "Set `input.offset: 5.5`" in warnings_for(loaded(suite("batch: 2, file: clip.wav")))
    cases = loaded(suite("batch: 2, file: clip.wav, offset: 5.5"))
    assert np.array_equal(cases[0].signals.audio(0).ravel(), AUDIO[:4000, 0])
    assert warnings_for(cases) == ""


@pytest.mark.parametrize(
    ("audio", "rate", "keys", "message"),
    [
        ([0.1] * 99, 44100, "file: clip.wav", "Set sample_rate: 44100"),
        ([0.1] * 99, 44100, "file: .", "other.wav is at 16000 Hz, and clip.wav at 44100"),
        ([], 16000, "file: clip.wav", "holds no samples"),
        ([np.nan], 16000, "file: clip.wav", "holds NaN"),
        ([0.1], 16000, "file: clip.wav, channel: 1", "input.channel: clip.wav has 1 channel"),
        ([0.1], 16000, "file: clip.wav, offset: 800", "input.offset: clip.wav ends before 800 s"),
        ([0.1], 16000, "file: '*.flac'", "no recording at"),
    ],
)
def test_unfit_recording_is_refused(loaded, audio, rate, keys, message):
    soundfile.write("clip.wav", np.array(audio), rate, subtype="FLOAT")
    soundfile.write("other.wav", AUDIO, 16000)
    text = suite(keys).replace("{n_mels: 20}", "{sample_rate: 44100}") if keys == "file: ." else suite(keys)
    with pytest.raises(SuiteError, match=message):
        loaded(text)


@pytest.fixture
def band_limited(tmp_path):
    """Make a recording whose upper bands hold next to nothing, like telephone speech after resampling."""
    low = scipy.signal.sosfilt(scipy.signal.butter(24, 0.4, output="sos"), np.random.default_rng(0).normal(size=9000))
    soundfile.write(tmp_path / "clip.wav", 0.2 * low[1000:], 16000, subtype="FLOAT")
    given = {"file": str(tmp_path / "clip.wav"), "batch": 2}
    return {"transform": "log_mel", "params": {"n_fft": 400, "n_mels": 40}, "input": given}


def test_log_mel_gradient_on_a_recording_is_decided_on_the_cells_that_can_be(band_limited):
    gradient = check_here(make_case(**band_limited)).check("gradient")
    assert gradient.status == "pass"
    assert 0.6 < gradient.decided < 0.9
    assert gradient.notes == (f"on the recording: decided on {int(100 * gradient.decided)}% of its cells",)


def test_gradient_that_is_wrong_on_such_a_recording_alone_is_caught(band_limited):
    verdict = check_here(make_case("misbehaving:gradient_wrong_on_quiet_recordings", **band_limited))
    assert (failed(verdict), verdict.check("gradient").probe) == ({"gradient"}, "on the recording")
