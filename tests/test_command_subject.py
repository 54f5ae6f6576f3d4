"""A program as the implementation: its text, its files, its faults, and the ways in which it can misbehave."""

import json
import subprocess
import time
from dataclasses import replace

import numpy as np
import psutil
import pytest
import soundfile

from helpers import ROOT, check_fully, check_with, failed, shared_interpreter, verify_on
from spectrobench.errors import (
    BadInput,
    FactoryNotFound,
    Malformed,
    MissingRuntime,
    ProgramCrashed,
    ProgramFailed,
    ProgramStopped,
    SuiteError,
)
from spectrobench.results.messages import Diagnose
from spectrobench.suite import command
from spectrobench.suite.document import Document
from spectrobench.suite.load import build
from spectrobench.worker import user_imports
from spectrobench.worker.causes.diagnose import diagnose
from spectrobench.worker.checks.trial import Trial
from spectrobench.worker.subjects import command_files, command_process, command_subject
from spectrobench.worker.subjects.workload import Workload

SOURCE = (ROOT / "tests/programs/log_mel.c").read_text()
FILES = "{input.raw} {output.raw}"
PORT = f"./log_mel {FILES} $sample_rate $n_fft $hop_length $n_mels"
COUNTED_PORT = f"""sh -c 'echo >> starts; exec "$@"' sh {PORT}"""
FRAMES, BANDS = 84, 12  # of the clip that `suite_for` times


@pytest.fixture
def place(tmp_path, monkeypatch):
    """The suite's folder. Its path has a space, and so has that of the temporary files, which must all be removed."""
    scratch = tmp_path / "temporary files"
    scratch.mkdir()
    monkeypatch.setenv("SPECTROBENCH_SCRATCH", str(scratch))
    (tmp_path / "my port").mkdir()
    yield tmp_path / "my port"
    assert list(scratch.iterdir()) == []


def suite_for(place, text, declares=None, **settings):
    implementation = {"command": text, "layout": "frames_bands", "takes_log": True, **(declares or {})}
    benchmark = {
        "transform": "log_mel",
        "log": {"floor": 1e-10},
        "params": {"n_fft": 128, "hop_length": 48, "n_mels": BANDS},
        "input": {"batch": 64, "samples": 4000},
        "implementations": {"port": {key: value for key, value in implementation.items() if value is not None}},
        **settings,
    }
    benchmark = {key: value for key, value in benchmark.items() if value is not None}
    return build(Document("test", {"benchmarks": {"bench": benchmark}}), None, place)


def case_for(*arguments, **keywords):
    (case,) = suite_for(*arguments, **keywords).cases
    return case


def compile_port(place, right="", wrong="", flags=()):
    assert not right or SOURCE.count(right) == 1
    source = SOURCE.replace(right, wrong) if right else SOURCE
    compiler = ["cc", "-O1", *flags, "-x", "c", "-", "-o", place / "log_mel", "-lm"]
    subprocess.run(compiler, input=source, text=True, check=True)


def script(place, body, files=FILES, **settings):
    """Return the case of a shell script, whose input is $1 and whose output is $2."""
    (place / "port").write_text(f"#!/bin/sh\n{body}\n")
    (place / "port").chmod(0o755)
    return case_for(place, f"./port {files}", **settings)


def output_of(case):
    return Trial(Workload(case)).first_inference


def writes(count):
    return f'head -c {count} /dev/zero > "$2"'


def starts(place):
    return len((place / "starts").read_text())


# The text


def test_a_value_stays_within_its_own_argument(place):
    value = "a b; $(touch x) {output.raw} $n_fft 'q"
    chain = [{"frame": {"length": 128, "hop": 48}}]
    text = f"""'./my prog' --name=$name ${{size}}x '{{"f": $f}}' $$HOME "|" \\\n {FILES} $on $threads"""
    params = {"name": value, "size": 8000.0, "f": 1e-10, "on": True}
    case = replace(case_for(place, f"prog {FILES}", {"takes_log": None}, transform=chain, params=None, log=None))
    case = replace(case, keywords=params, implementation=replace(case.implementation, source=text))
    command.check(case)
    assert command.arguments(case, {"input.raw": "in put", "output.raw": "$on"}) == [
        *("./my prog", f"--name={value}", "8000x", '{"f": 1e-10}', "$HOME", "|", "in put", "$on", "true", "1")
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("./p {input.flac} {output.raw}", "{input.flac} is not a placeholder. Use one of: {input.wav}"),
        (f"./p {FILES} {{n_fft}}", "Write a parameter as $n_fft"),
        (f"./p {FILES} $nfft", "$nfft is not in params"),
        ("./p {output.raw}", "where the program reads the clip"),
        ("./p {input.wav}", "where the program writes the features"),
        (f"./p {FILES} {{output.npy}}", "exactly one of"),
        (f"./p '{FILES}", "a quote is never closed"),
        ("./p {input.raw} >{output.raw}", 'no shell runs the command, so ">"'),
        ("cat {input.raw} | ./p {output.raw}", '"|"'),
        (f"make && ./p {FILES}", '"&&"'),
        (f"./p {FILES} $(nproc)", '"$("'),
        (f"N=1 ./p {FILES}", "Start the command with `env`"),
        (FILES, "must start with a program"),
        (f"./p {FILES} \0", "NUL"),
    ],
)
def test_a_text_that_cannot_run_is_refused_when_the_suite_loads(place, text, message):
    with pytest.raises(SuiteError, match="implementations.port.command") as caught:
        suite_for(place, text)
    assert message in str(caught.value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"transform": "stft_loss", "params": None}, "a loss"),
        ({"transform": "inverse_spectrogram", "params": {"n_fft": 128}}, "an inverse"),
        ({"transform": "spectral_loss", "params": None}, "a training step"),
        ({"transform": "mel_spectrogram", "input": {"lengths": "ragged"}}, "ragged"),
    ],
)
def test_a_transform_that_one_clip_cannot_state_is_refused(place, settings, message):
    with pytest.raises(SuiteError, match=message):
        suite_for(place, f"./p {FILES}", {"takes_log": None, "layout": None}, log=None, **settings)


# The files and the process


def test_each_kind_of_input_holds_the_clip(place):
    copies = f'cp "$1" "$3" "$4" . && {writes(4 * FRAMES * BANDS)}'
    case = script(place, copies, FILES + " {input.wav} {input.npy}")
    trial = Trial(Workload(case))
    trial.infer(trial.x)
    (clip,) = trial.x
    samples, rate = soundfile.read(place / "input.wav", dtype="float32")
    assert (rate, soundfile.info(place / "input.wav").subtype) == (16000, "FLOAT")
    for found in (samples, np.load(place / "input.npy"), np.fromfile(place / "input.raw", "<f4")):
        assert np.array_equal(found, clip)


@pytest.mark.parametrize("dtype", ["<f4", ">f8"])
def test_an_npy_output_may_have_either_precision_and_order(place, dtype):
    features = np.arange(FRAMES * BANDS).reshape(1, FRAMES, BANDS)
    np.save(place / "features.npy", np.asfortranarray(features, dtype))
    found = output_of(script(place, 'cp features.npy "$2"', "{input.wav} {output.npy}"))
    assert np.array_equal(found, features.swapaxes(1, 2))


def test_a_raw_output_of_a_complex_transform_holds_pairs(tmp_path):
    np.arange(12, dtype="<f4").tofile(tmp_path / "output.raw")
    found = command_files.read_features(tmp_path / "output.raw", (2, 3), -1, is_complex=True)
    assert np.array_equal(found, [[1j, 2 + 3j, 4 + 5j], [6 + 7j, 8 + 9j, 10 + 11j]])


def test_the_program_gets_the_threads_and_no_standard_input(place):
    case = script(place, f'echo "$OMP_NUM_THREADS [$(cat)]" > seen; {writes(4 * FRAMES * BANDS)}', threads=3)
    trial = Trial(Workload(case))
    trial.infer(trial.x)
    assert (place / "seen").read_text() == "3 []\n"
    assert trial.subject.remarks == [command_subject.THREADS_NOT_BOUND]


def test_an_earlier_output_is_never_read(place):
    trial = Trial(Workload(script(place, f"test -e ran || {writes(4 * FRAMES * BANDS)}; touch ran")))
    trial.infer(trial.x)
    with pytest.raises(Malformed, match="was never written"):
        trial.infer(trial.x)


def test_the_program_and_the_files_that_it_names_but_does_not_write_count_as_code(place, monkeypatch):
    noted = []
    monkeypatch.setattr(user_imports, "note_file", lambda path: noted.append(str(path)))
    for name in ("bank.bin", "unnamed.bin", "old.log"):
        (place / name).touch()
    (place / "my port.sh").write_text("echo ran | tee -a old.log new.log; exit 1")
    with pytest.raises(ProgramFailed):
        output_of(case_for(place, f"/bin/sh 'my port.sh' --bank=bank.bin --fast . old.log --log=new.log {FILES}"))
    assert set(noted) == {"/bin/sh", str(place / "my port.sh"), str(place / "bank.bin")}


@pytest.mark.parametrize(
    ("program", "mode", "error", "message"),
    [
        ("./absent", 0o755, FactoryNotFound, "Build it"),
        ("no-such-program", 0o755, MissingRuntime, "is not on PATH. Install it"),
        ("my-port", 0o755, BadInput, "write ./my-port"),
        ("./my-port", 0o644, BadInput, "is not executable"),
        ("./my-port", 0o755, BadInput, "cannot be started: Exec format error"),
    ],
)
def test_a_program_that_cannot_start_gets_advice(place, program, mode, error, message):
    (place / "my-port").write_text("print('a script that names no interpreter')")
    (place / "my-port").chmod(mode)
    with pytest.raises(error, match=message):
        output_of(case_for(place, f"{program} {FILES}"))


@pytest.mark.parametrize(
    ("body", "error", "message"),
    [
        ("exit 3", ProgramFailed, "./port exited with status 3"),
        (f"{writes(4 * FRAMES * BANDS)}; exit 1", ProgramFailed, "status 1"),
        ("exit 127", MissingRuntime, "is not installed"),
        ("kill -SEGV $$", ProgramCrashed, "crashed with SIGSEGV"),
        ("exit 134", ProgramCrashed, "how a shell reports SIGABRT"),
        ("exec sleep 60", ProgramStopped, "timed out after 0.5 s"),
        ("exec yes", ProgramStopped, "printed more than 1 MB"),
        ('exec yes > "$2"', ProgramStopped, "too large an output: more than 1 MB"),
        ("true", Malformed, "the {output.raw} of ./port was never written"),
        ('mkfifo "$2"', Malformed, "was never written"),
        (writes(0), Malformed, "is empty"),
        (writes(4001), Malformed, "ends within a number"),
        (writes(4004), Malformed, "does not hold whole frames: it has 4,004 bytes, expected 4,032"),
        ('cp doubles "$2"', Malformed, "seems to hold float64"),
        ('mv huge "$2"', ProgramStopped, "where 1,008 numbers are expected"),
    ],
)
def test_a_program_that_misbehaves_is_quoted(place, monkeypatch, body, error, message):
    monkeypatch.setattr(command_process, "SPARE_BYTES", 10**6)
    np.random.default_rng(0).standard_normal(FRAMES * BANDS).tofile(place / "doubles")
    with (place / "huge").open("wb") as sparse:
        sparse.truncate(10**11)
    timeout = 0.5 if "sleep" in body else 60
    with pytest.raises(error) as caught:
        output_of(script(place, f'printf "bad \\033[31m$1\\n" >&2; {body}', timeout=timeout))
    (place / "huge").unlink(missing_ok=True)
    assert message in str(caught.value)
    assert r'it printed "bad \x1b[31minput.raw' in str(caught.value)
    assert len(str(caught.value)) < 500


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (np.zeros((FRAMES, BANDS), np.int16), "has dtype int16, expected float32"),
        (np.array([{}]), "is not a whole .npy array"),
        (b"not an array", "is not a whole .npy array"),
        (None, "is not a whole .npy array"),
    ],
)
def test_a_bad_npy_output_is_described(place, content, message):
    path = place / "features.npy"
    if content is None:  # a header that claims a terabyte
        with path.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, {"descr": "<f4", "fortran_order": False, "shape": (2**38,)})
    elif isinstance(content, bytes):
        path.write_bytes(content)
    else:
        np.save(path, content)
    with pytest.raises(Malformed, match=message):
        output_of(script(place, 'cp features.npy "$2"', "{input.raw} {output.npy}"))


@pytest.mark.parametrize("layout", ["frames_bands", "bands_frames"])
@pytest.mark.parametrize(("bands", "frames"), [(BANDS, FRAMES - 1), (BANDS, 7 * FRAMES), (BANDS + 1, FRAMES)])
def test_a_raw_output_of_another_size_has_another_shape(place, layout, bands, frames):
    with pytest.raises(Malformed, match=rf"has shape \(1, {bands}, {frames}\)"):
        output_of(script(place, writes(4 * bands * frames), declares={"layout": layout}))


@pytest.mark.slow
def test_a_hang_ends_the_case_with_the_programs_children_and_files(place):
    script(place, 'echo "waiting for a lock"; sleep 600 & echo "$! $1" > child; wait')
    (verdict,) = verify_on(shared_interpreter(), suite=suite_for(place, f"./port {FILES}", timeout=0.5))
    assert (verdict.status, verdict.kind) == ("error", "timeout")
    assert 'timed out after 0.5 s on a clip of 4,000 samples; it printed "waiting for a lock"' in verdict.reason
    child, clip = (place / "child").read_text().strip().split(" ", 1)
    assert not (place / clip).parents[1].exists()
    for _ in range(100):
        if not psutil.pid_exists(int(child)) or psutil.Process(int(child)).status() == psutil.STATUS_ZOMBIE:
            return
        time.sleep(0.05)
    pytest.fail("the program's child is still running")


# A port in C


@pytest.mark.slow
@pytest.mark.parametrize("flags", [[], ["-DFFT", "-O3", "-ffast-math"], ["-DREAL=double"], ["-DFFT", "-DREAL=double"]])
def test_a_correct_port_passes(place, flags):
    compile_port(place, flags=flags)
    verdict = check_fully(case_for(place, PORT))
    assert verdict.status == "pass", verdict.reason
    passed = {check.name for check in verdict.checks if check.passed}
    assert passed == {"value", "determinism", "sensitivity", "levels", "layout", "quiet_cells", "shapes", "non_finite"}
    assert all(check.status == "unsupported" for check in verdict.checks if not check.passed)


@pytest.mark.slow
def test_a_whole_case_takes_150_starts_at_most(place):
    compile_port(place, flags=["-DFFT"])
    soundfile.write(place / "speech.wav", np.random.default_rng(0).uniform(-1, 1, 300_000), 16000)
    recorded = {"batch": 500, "samples": 500, "file": "speech.wav"}
    suite = suite_for(place, COUNTED_PORT, input=recorded, repeats=1000, extra_checks="subnormals")
    (verdict,) = verify_on(shared_interpreter(), suite=suite)
    assert verdict.status == "pass", verdict.reason
    assert "it ran 16 of 500 clips" in verdict.check("value").notes[-1]
    assert starts(place) <= 150


SAMPLE = "return clip[index];"
# By name: the right line, the wrong one, the check that catches it, and its cause.
FAULTS = {
    "symmetric_window": (
        "0.5 * cos(2 * PI * i / n_fft)",
        "0.5 * cos(2 * PI * i / (n_fft - 1))",
        "value",
        "periodic: false",
    ),
    "lost_last_frame": ("long frames = 1 + ", "long frames = ", "value", "lacks its last frame"),
    "zero_padding": (
        "if (index < 0) index = -index;",
        "if (index < 0 || index >= samples) return 0;",
        "value",
        "`pad_mode: constant`",
    ),
    "other_layout": ("features[t * n_mels + band]", "features[band * frames + t]", "value", "`layout: bands_frames`"),
    "log_floor": ("LOG_FLOOR 1e-10", "LOG_FLOOR 1e-6", "levels", "`floor: 1e-6`"),
    "uninitialised_bank": (
        "calloc(n_mels * bins, sizeof(REAL))",
        "malloc(n_mels * bins * sizeof(REAL))",
        "determinism",
        "uninitialised memory",
    ),
    "uninitialised_sum": (
        "REAL mel = 0;",
        "REAL mel = features[t * n_mels + band];",
        "determinism",
        "uninitialised memory",
    ),
    "dither": (
        "REAL mel = 0;",
        'unsigned char r; fread(&r, 1, 1, t + band ? stdin : freopen("/dev/urandom", "r", stdin)); REAL mel = r;',
        "determinism",
        "is random",
    ),
    "int16_clipped": (
        SAMPLE,
        "return (short)lrint(fmax(-32768, fmin(32767, clip[index] * 32768))) / 32768.0;",
        "value",
        "rounded to 16-bit integers, and clipped",
    ),
    "int16_wrapped": (
        SAMPLE,
        "return (short)(int)(clip[index] * 32767) / 32768.0;",
        "value",
        "truncated to 16-bit integers, which wrap",
    ),
    "int16_steps": (SAMPLE, "return rintf(clip[index] * 32767) / 32767;", "levels", "rounded to 16-bit integers:"),
    "clipped": (SAMPLE, "return fmax(-1, fmin(1, clip[index]));", "value", "clipped at ±1"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("right", "wrong", "check", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_fault_of_a_port_is_caught_with_its_cause(place, right, wrong, check, cause):
    compile_port(place, right, wrong, ["-DFFT"])
    case = case_for(place, COUNTED_PORT)
    verdict = check_fully(case)
    assert check in failed(verdict)
    diagnosis = diagnose(Diagnose(case, tuple(failed(verdict)), seconds=20))
    assert cause in diagnosis.cause
    assert check in diagnosis.explains
    assert diagnosis.picture or check != "value"
    assert starts(place) <= 150


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right", "wrong", "check", "probe"),
    [
        ("t * hop + i", "(unsigned short)(t * hop) + i", "layout", "a clip of 70,001 samples"),
        ("t < frames;", "t < frames - (frames % 64 == 1);", "shapes", "frames"),
        ("samples <= n_fft / 2) fail(", "samples < n_fft) abort(), fail(", "shapes", "crashed with SIGABRT"),
        (SAMPLE, "if (isnan(clip[index])) abort(); return clip[index];", "non_finite", "crashed with SIGABRT"),
        ("REAL mel = 0;", "static REAL mel; mel *= 0;", "non_finite", "the frames away from"),
        (SAMPLE, "return fabs(clip[index]) < 1e-7 ? 0 : clip[index];", "quiet_cells", "a wide range"),
    ],
)
def test_what_one_clip_can_show_is_caught(place, right, wrong, check, probe):
    compile_port(place, right, wrong, ["-DFFT"])
    result = check_with(case_for(place, PORT), check).check(check)
    assert result.status == "fail"
    assert probe in result.probe


@pytest.mark.slow
def test_a_port_may_refuse_a_short_clip(place):
    compile_port(place, "samples <= n_fft / 2", "samples < n_fft", ["-DFFT"])
    result = check_with(case_for(place, PORT), "shapes").check("shapes")
    assert result.status == "pass"
    assert "a clip of 65 samples" in result.refused
    assert any("the clip is too short" in note for note in result.notes)


@pytest.mark.slow
def test_verify_shows_a_failed_ports_words_and_picture(folder):
    compile_port(folder.path, "LOG_FLOOR 1e-10", 'LOG_FLOOR (t + band || puts("floor is 1e-6") < 0 ? 1e-6 : 1e-6)')
    benchmark = {
        "transform": "log_mel",
        "log": {"floor": 1e-10},
        "params": {"n_fft": 64, "n_mels": 6},
        "input": {"samples": 1000},
        "implementations": {"c": {"command": PORT, "layout": "frames_bands", "takes_log": True}},
    }
    folder.write("spectrobench.yaml", json.dumps({"benchmarks": {"mel": benchmark}}))
    output = folder.call("verify", "--json", "report.json", expect=1)
    assert "cause: it matches with `floor: 1e-6` in `log`" in output
    assert "| floor is 1e-6" in output
    assert folder.json("report.json")["cases"][0]["picture"]
