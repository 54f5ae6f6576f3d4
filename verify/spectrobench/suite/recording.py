"""Reading the user's recording: one file, or a folder or glob of clips. Each function raises `BadValue`."""

import contextlib
import glob
import hashlib
import io
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spectrobench.errors import one_line
from spectrobench.suite import globbing, wav
from spectrobench.suite.case import Recording
from spectrobench.suite.schema import InputSection
from spectrobench.suite.values import BadValue

SUFFIXES = (".wav", ".flac")
BLOCK = 2**16  # samples at a time, of what is passed over
CANCELLED = 1e-2  # of the channels' own amplitude
NO_LENGTH = 2**63 - 1  # the samples that libsndfile counts in a FLAC whose header gives no length
_FILE = ("input", "file")


def find(folder: Path, name: str) -> list[Path]:
    """Return the clips in the order of their names. Hidden files are passed over."""
    if os.path.isfile(path := folder / name):
        return [path]
    pattern = Path(glob.escape(name), globbing.ANY_DEPTH) if os.path.isdir(path) else Path(name)
    found = sorted(globbing.matches(folder, pattern.parts))
    if not (clips := [each for each in found if each.suffix.lower() in SUFFIXES and each.is_file()]):
        remedy = "Give a WAV or FLAC file, or a folder or glob of them, relative to the suite file."
        raise BadValue(_FILE, f"no recording at {path}. {remedy}")
    return clips


def rate(path: Path) -> int:
    with _opened(path) as sound:
        return sound.samplerate


def read(paths: list[Path], given: InputSection, shapes: list[tuple[int, int]]) -> Recording:
    """As much as the largest of these batches needs."""
    rows, lengths = zip(*shapes)
    paths, first_rate = paths[: max(rows)], rate(paths[0])
    wanted, clips, remarks, digests = math.ceil(max(rows) / len(paths)) * max(lengths), [], [], []
    for path in paths:
        with _opened(path) as sound:
            if sound.samplerate != first_rate:
                problem = f"{path} is at {sound.samplerate} Hz, and {paths[0].name} at {first_rate}"
                raise BadValue(_FILE, f"{problem}. Resample one.")
            channels = _channels(sound, path, given, wanted)
            clips.append(channels.mean(axis=1))
            remarks.append(_why_silent(sound, path, given, channels, min(lengths)))
        with path.open("rb") as file:
            digests.append(hashlib.file_digest(file, "sha256").hexdigest())
    if given.channel is not None or given.offset:
        digests.append(f"channel {given.channel} from {given.offset}")
    said = tuple(one_line(remark) for remark in remarks if remark)[:3]
    return Recording(" ".join(digests), tuple(map(str, paths)), said, tuple(clip.tobytes() for clip in clips))


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import soundfile  # here, because suites without a recording must load fast

    class Stream(soundfile.SoundFile):
        def seekable(self) -> bool:
            """soundfile would seek after each read, which fails in a FLAC whose header gives no length."""
            return False

    try:
        data = wav.data_chunk(path)
        if data and data.is_truncated:
            raise _truncated(path, f"its header gives {data.declared:,} bytes of audio, and it holds {data.present:,}")
        with path.open("rb", buffering=0) as file:
            source = io.BytesIO(wav.to_end_of_file(path, data)) if data and data.declared is None else file.fileno()
            with Stream(source, closefd=False) as sound:
                if sound.format == "FLAC" and sound.frames != NO_LENGTH:
                    _require_last_sample(sound, path)
                yield sound
    except (OSError, soundfile.SoundFileError) as error:
        cause = getattr(error, "error_string", error)
        raise BadValue(_FILE, f"cannot read {path}: {cause} Give a whole WAV or FLAC file.") from None


def _require_last_sample(sound: Any, path: Path) -> None:
    """Seek to the end of a FLAC and back. Reading notices a cut only if the cases need that much of the clip."""
    import soundfile

    try:
        sound.seek(sound.frames - 1)
    except soundfile.SoundFileError:
        raise _truncated(path, f"its header gives {sound.frames:,} samples, and the last cannot be read") from None
    sound.seek(0)


def _truncated(path: Path, evidence: str) -> BadValue:
    return BadValue(_FILE, f"{path} is truncated: {evidence}. Copy or download it again.")


def _next(sound: Any, samples: int, channel: int | None) -> np.ndarray:
    audio = sound.read(samples, dtype="float32", always_2d=True)
    return audio if channel is None else audio[:, [channel]]


def _channels(sound: Any, path: Path, given: InputSection, samples: int) -> np.ndarray:
    if (given.channel or 0) >= sound.channels:
        raise BadValue(("input", "channel"), f"{path} has {sound.channels} channel(s), counted from 0. Lower it.")
    to_skip = round(given.offset * sound.samplerate)
    while to_skip and (skipped := len(_next(sound, min(to_skip, BLOCK), None))):
        to_skip -= skipped
    audio = _next(sound, samples, given.channel)
    if not audio.size and given.offset:
        raise BadValue(("input", "offset"), f"{path} ends before {given.offset:g} s. Lower it; it is in seconds.")
    if not audio.size or not np.isfinite(audio).all():
        raise BadValue(_FILE, f"{path} holds {'NaN or infinite' if audio.size else 'no'} samples. Use another file.")
    return audio


def _why_silent(sound: Any, path: Path, given: InputSection, channels: np.ndarray, row: int) -> str | None:
    """If the mix of these channels is, or its first row."""
    if np.abs(channels.mean(axis=1)).max() < CANCELLED * np.abs(channels).max():
        return f"the channels of {path.name} cancel, so the timed input is silent. Choose one: `input.channel: 0`."
    if channels[:row].any():
        return None
    passed = 0
    while len(channels) and not channels.any():
        passed, channels = passed + len(channels), _next(sound, BLOCK, given.channel)
    if not len(channels):
        return f"{path.name} gives only zeros, so the timed input is silent. Choose another file, channel or offset."
    start = math.floor(1000 * (given.offset + (passed + channels.any(axis=1).argmax()) / sound.samplerate)) / 1000
    return (
        f"{path.name} is all zero up to {start:g} s, so the timed input starts silent. Set `input.offset: {start:g}`."
    )
