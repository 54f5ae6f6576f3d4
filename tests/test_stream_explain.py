"""A stream's failure names its cause, a wrong declaration gets a hint, and `explain` repeats the failing chunks."""

import runpy
import sys
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

import spectrobench
import stream_causes
from helpers import SOURCES, check_with, identify, make_case
from spectrobench.cli import explain
from spectrobench.report import failures, png
from spectrobench.results.messages import Replay
from spectrobench.suite.checks import CHECKS
from spectrobench.verification.causes import Causes
from spectrobench.verification.judgement import Crash, judge
from spectrobench.worker.causes import replay
from spectrobench.worker.causes.diagnose import diagnose

NUMPY = {"arrays": "numpy", "one_clip": "flat", "layout": "frames_bands"}
JAX = NUMPY | {"arrays": "jax"}
INPUT = {"batch": 2, "samples": 4000}
HINT = "add `stream: true`"


def case_of(name, stream=True, declares=None, **settings):
    settings = {"params": stream_causes.PARAMS, "input": INPUT} | settings
    return make_case(f"stream_causes:{name}", declares={"stream": stream, **(declares or {})}, **settings)


def with_causes(case, verdict):
    """Diagnose as a run does, but in this process."""
    worker = Mock(__enter__=lambda _: SimpleNamespace(call=diagnose), __exit__=lambda *_: None)
    verdict = Causes().added_to(case, verdict, lambda: worker)
    assert verdict.wrong and verdict.failure.diagnosis_error is None
    return failures.failure(verdict)


def failure_of(case):
    try:
        verdict = check_with(case)
    except RuntimeError as error:  # as when one stream gets row after row, and their frames cannot be joined
        verdict = judge(case, [], Crash("exception", "value", str(error)))
    return with_causes(case, verdict)


@pytest.mark.parametrize(
    ("name", "declares", "is_right"),
    [
        ("Right", {}, True),
        ("ReturnsNone", {}, True),
        ("InNumpy", NUMPY, True),
        ("NoFlush", {}, False),
        ("Symmetric", {}, False),
        ("ForgetsItsOverlap", {}, False),
    ],
)
def test_undeclared_stream_gets_the_hint_and_no_shape_error(name, declares, is_right):
    text = failure_of(case_of(name, False, declares))
    assert HINT in text and "shape" not in text
    assert ("frames are then right" in text) == is_right


def test_hint_includes_the_layout():
    assert "`stream: true` and `layout: frames_bands`" in failure_of(case_of("FramesFirst", False))


def test_hint_replaces_an_exception_that_whole_clips_caused():
    case = case_of("Right", False)
    text = with_causes(case, judge(case, [], Crash("exception", "gradient", "RuntimeError: backward a second time")))
    assert text.startswith("FAIL") and HINT in text and "RuntimeError" not in text


def test_exception_of_offline_code_stays():
    case = case_of("offline", False)
    text = with_causes(case, judge(case, [], Crash("exception", "gradient", "RuntimeError: no backward")))
    assert text.startswith("ERROR") and "no backward" in text and "stream" not in text


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("SeededDither", "random"),
        ("StaleCache", "gradient"),
        ("ReturnsAllSoFar", "state that outlives a call"),
        ("LacksAFrame", "lacks its last frame"),
    ],
)
def test_flush_and_reset_do_not_make_a_stream(name, said):
    text = failure_of(case_of(name, False))
    assert said in text and "stream" not in text


def test_offline_function_that_is_declared_a_stream_is_told_so():
    text = failure_of(case_of("offline"))
    assert "remove `stream: true`" in text and "shape" not in text


def test_stream_that_needs_no_state_gets_its_real_cause():
    params = {"n_fft": 128, "hop_length": 128, "center": False}
    sizes = {"batch": 2, "samples": 4096, "chunk": 512}
    case = case_of("without_overlap", declares={"unsupported": "other_chunks"}, params=params, input=sizes)
    assert "keeps nothing" not in failure_of(case)


def test_factory_that_returns_one_object_is_told_so():
    stream_causes.one_for_all.cache_clear()
    case = case_of("one_for_all")
    text = with_causes(case, judge(case, [], Crash("exception", "determinism", "Malformed: another shape")))
    assert "the same object each time" in text


@pytest.mark.parametrize(
    ("name", "declares", "said"),
    [
        ("Symmetric", {}, "it matches with `wkwargs: {periodic: false}`"),
        ("SymmetricInNumpy", NUMPY, "it matches with `wkwargs: {periodic: false}`"),
        ("FramesFirst", {}, "declare `layout: frames_bands`"),
        ("NoFlush", {}, "lacks its last 2 frames, and the rest is right: it has no `flush()`"),
        ("ShortFlush", {}, "`flush()` returns 1 of the 2"),
        ("PadsTheEndWithOnes", {}, "all is right until `flush()`"),
        ("ForgetsItsOverlap", {}, "right when it gets the clip in one chunk"),
        ("ForgetsItsOverlap", {}, "samples are carried wrongly at the cut"),
        ("ForgetsItsOverlap", {}, "that spoils frame"),
    ],
)
def test_wrong_stream_gets_its_cause(name, declares, said):
    assert said in failure_of(case_of(name, declares=declares))


@pytest.mark.slow
def test_stream_with_other_padding_gets_the_usual_cause():
    case = case_of("Right", params=stream_causes.PARAMS | {"pad_mode": "reflect"})
    assert "it matches with `pad_mode: constant`" in failure_of(case)


def test_stream_of_a_chain_that_needs_the_whole_clip_is_told_so():
    decibels = {"log": {"floor": 1e-10, "base": 10, "gain": 10}}
    chain = [{"stft": stream_causes.PARAMS}, "power", decibels, {"below_peak": {"range": 20}}]
    text = failure_of(case_of("RunningPeak", transform=chain, params={}))
    assert "`below_peak` needs the whole clip" in text and "right frames early" in text


def replayed_script(case, check, folder, post_mortem=False):
    replayed = replay.replay(Replay(case, check, str(folder / explain.ARRAYS), post_mortem))
    script = folder / explain.SCRIPT
    script.write_text(explain._script(case, CHECKS[check], replayed, SOURCES))
    return script, replayed


def exit_of(script, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))  # the script adds to it
    with pytest.raises(SystemExit) as stopped:
        runpy.run_path(str(script))
    return stopped.value.code


@pytest.mark.parametrize(
    ("name", "declares", "check", "mended"),
    [
        ("Symmetric", {}, "value", "Right"),
        ("NoFlush", {}, "value", "Right"),
        ("FramesFirst", {}, "value", "Right"),
        ("SymmetricInNumpy", NUMPY, "value", "InNumpy"),
        ("DropsShortChunks", {}, "chunking", "Right"),
        *(
            pytest.param(*each, marks=pytest.mark.slow)
            for each in [
                ("symmetric_in_jax", JAX, "value", "InNumpy"),
                ("KeepsTheCallersBuffer", NUMPY, "chunking", "InNumpy"),
                ("SharesItsSamples", {}, "chunking", "Right"),
                ("ClearsItsChunk", {}, "chunking", "Right"),
                ("ReusesItsOutput", {}, "chunking", "Right"),
                ("ResetsNothing", {}, "chunking", None),
            ]
        ),
    ],
)
def test_script_shows_the_failure_until_it_is_mended(name, declares, check, mended, tmp_path, monkeypatch):
    script, replayed = replayed_script(case_of(name, declares=declares), check, tmp_path)
    arrays = np.load(tmp_path / explain.ARRAYS)
    assert arrays["chunks"].sum() == arrays["input"].shape[-1]
    assert name == "FramesFirst" or png.render(replayed.picture).startswith(b"\x89PNG")
    assert exit_of(script, monkeypatch).startswith("WRONG")
    if mended:
        script.write_text(script.read_text().replace(f"module.{name}(", f"module.{mended}("))
        assert exit_of(script, monkeypatch) == 0


def test_script_repeats_an_exception_on_the_chunks_that_raised(tmp_path, monkeypatch):
    script, replayed = replayed_script(case_of("RaisesOnEmptyChunks"), "chunking", tmp_path)
    assert replayed.raised == "IndexError" and 0 in np.load(tmp_path / explain.ARRAYS)["chunks"]
    with pytest.raises(IndexError):
        exit_of(script, monkeypatch)


@pytest.mark.slow
def test_saved_chunks_are_those_that_the_report_names(tmp_path):
    case = case_of("DropsShortChunks")
    failed = check_with(case, "chunking").check("chunking")
    assert len({each.boundary.chunks for each in failed.failures}) > 1
    for each in failed.failures[0], failed.failures[-1]:
        replay.replay(Replay(case, "chunking", str(tmp_path / explain.ARRAYS), False, each))
        assert tuple(np.load(tmp_path / explain.ARRAYS)["chunks"]) == each.boundary.chunks


def test_debugger_has_the_chunks_and_the_factory(tmp_path, monkeypatch):
    monkeypatch.setattr(replay.pdb, "run", Mock())
    replayed_script(case_of("Symmetric"), "value", tmp_path, post_mortem=True)
    at_hand = replay.pdb.run.call_args.args[1]
    assert at_hand["chunks"].tolist() == [1600, 1600, 800]
    assert isinstance(at_hand["new_stream"](), stream_causes.Symmetric)


@pytest.mark.slow
def test_identify_declares_a_stream_and_finds_its_chain():
    identity = identify(case_of("InNumpy", False, params={"n_fft": 16}, input={"batch": 4, "samples": 32000}))
    assert identity.case.implementation.convention.stream
    assert identity.chain == ("stft: {n_fft: 128, hop_length: 32, pad_mode: constant}", "power")


@pytest.mark.slow
def test_assert_verified_takes_a_stream():
    settings = {"transform": "spectrogram", "params": stream_causes.PARAMS, "input": INPUT | {"chunk": "10ms"}}
    report = spectrobench.assert_verified(stream_causes.Right, stream=True, unsupported="other_shapes", **settings)
    assert report.cases[0].check("chunking").passed
