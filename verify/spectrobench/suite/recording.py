"""Finding and reading the recording that `input.file` names: one file, or a folder or glob of clips."""

import contextlib
import glob
import hashlib
import io
import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from spectrobench.errors import one_line
from spectrobench.suite.case import Recording
from spectrobench.suite.schema import InputSection
from spectrobench.suite.values import BadValue

SUFFIXES = (".wav", ".flac")
BLOCK = 2**16  # samples to read at a time while skipping
CANCELLED = 1e-2  # channels cancel if their mix is below this fraction of their own amplitude
NO_LENGTH = 2**63 - 1  # the samples that libsndfile counts in a FLAC whose header gives no length
ANY_DEPTH = "**"
_FILE = ("input", "file")

BYTE_ORDERS: dict[bytes, Literal["little", "big"]] = {b"RIFF": "little", b"RF64": "little", b"RIFX": "big"}
NO_SIZE = 0xFFFFFFFF
# A program that writes a WAV to a pipe cannot go back to fill in the size. It puts 0, or the largest signed or
# unsigned 32-bit number, which sox and others round down a little.
PLACEHOLDERS = (range(0x7FFF0000, 0x80000001), range(0xFFFF0000, NO_SIZE + 1))


def find(folder: Path, name: str) -> list[Path]:
    """Return the clips in the order of their names. Hidden files are passed over."""
    path = folder / name
    if os.path.isfile(path):
        return [path]
    pattern = Path(glob.escape(name), ANY_DEPTH) if os.path.isdir(path) else Path(name)
    clips = [
        each for each in sorted(_glob(folder, pattern.parts)) if each.suffix.lower() in SUFFIXES and each.is_file()
    ]
    if not clips:
        remedy = "Give a WAV or FLAC file, or a folder or glob of them, relative to the suite file."
        raise BadValue(_FILE, f"no recording at {path}. {remedy}")
    return clips


def rate(path: Path) -> int:
    with _opened(path) as sound:
        return sound.samplerate


def read(paths: list[Path], given: InputSection, shapes: list[tuple[int, int]]) -> Recording:
    """Read as much of the clips as the largest of these batch shapes needs."""
    rows, lengths = zip(*shapes)
    paths = paths[: max(rows)]
    first_rate = rate(paths[0])
    wanted = math.ceil(max(rows) / len(paths)) * max(lengths)  # samples of each clip
    clips, remarks, digests = [], [], []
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
    return Recording(
        digest=" ".join(digests),
        paths=tuple(map(str, paths)),
        remarks=tuple(one_line(remark) for remark in remarks if remark)[:3],
        clips=tuple(clip.tobytes() for clip in clips),
    )


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    import soundfile  # here, because suites without a recording must load fast

    class Unseekable(soundfile.SoundFile):
        def seekable(self) -> bool:
            """soundfile would seek after each read, which fails in a FLAC whose header gives no length."""
            return False

    try:
        data = _data_chunk(path)
        if data and data.is_truncated:
            raise _truncated(path, f"its header gives {data.declared:,} bytes of audio, and it holds {data.present:,}")
        with path.open("rb", buffering=0) as file:
            source = io.BytesIO(_to_end_of_file(path, data)) if data and data.declared is None else file.fileno()
            with Unseekable(source, closefd=False) as sound:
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
    """Read up to this many samples after the offset, as an array of (samples, channels)."""
    if (given.channel or 0) >= sound.channels:
        raise BadValue(("input", "channel"), f"{path} has {sound.channels} channel(s), counted from 0. Lower it.")
    to_skip = round(given.offset * sound.samplerate)
    while to_skip:
        skipped = len(_next(sound, min(to_skip, BLOCK), None))
        if not skipped:
            break
        to_skip -= skipped
    audio = _next(sound, samples, given.channel)
    if not audio.size and given.offset:
        raise BadValue(("input", "offset"), f"{path} ends before {given.offset:g} s. Lower it; it is in seconds.")
    if not audio.size or not np.isfinite(audio).all():
        raise BadValue(_FILE, f"{path} holds {'NaN or infinite' if audio.size else 'no'} samples. Use another file.")
    return audio


def _why_silent(sound: Any, path: Path, given: InputSection, channels: np.ndarray, row_length: int) -> str | None:
    """Explain why the mix of these channels, or the first row made of it, is silent. Return None if neither is."""
    if np.abs(channels.mean(axis=1)).max() < CANCELLED * np.abs(channels).max():
        return f"the channels of {path.name} cancel, so the timed input is silent. Choose one: `input.channel: 0`."
    if channels[:row_length].any():
        return None
    skipped = 0
    while len(channels) and not channels.any():
        skipped += len(channels)
        channels = _next(sound, BLOCK, given.channel)
    if not len(channels):
        return f"{path.name} gives only zeros, so the timed input is silent. Choose another file, channel or offset."
    first_sound = skipped + channels.any(axis=1).argmax()
    start = math.floor(1000 * (given.offset + first_sound / sound.samplerate)) / 1000
    return (
        f"{path.name} is all zero up to {start:g} s, so the timed input starts silent. Set `input.offset: {start:g}`."
    )


def _glob(folder: Path, parts: Sequence[str]) -> list[Path]:
    """List what a pattern, split into its parts, matches from a folder. Hidden files are passed over.

    Python's own recursive glob follows loops of symbolic links, which takes exponential time.
    """
    if not parts:
        return [folder]
    if ANY_DEPTH not in parts:
        return [folder / each for each in glob.glob(os.path.join(*parts), root_dir=folder)]
    position = parts.index(ANY_DEPTH)
    folders = [below for top in _glob(folder, parts[:position]) if top.is_dir() for below in _folders_under(top)]
    return [match for below in folders for match in _glob(below, parts[position + 1 :] or ["*"])]


def _folders_under(top: Path) -> list[Path]:
    """List a folder and all below it. Two links to one folder both count, unless that folder is part of a loop."""
    found: list[Path] = []
    may_loop: set[Path] = set()  # the folders that are being walked, and those in which a loop was met

    def walk(folder: Path) -> bool:
        """Return whether no loop was met."""
        real = folder.resolve()
        leads_upwards = folder != top and folder.parent.resolve().is_relative_to(real)
        if real in may_loop or leads_upwards:
            return False
        found.append(folder)
        may_loop.add(real)
        outcomes = [walk(folder / name) for name in sorted(glob.glob("*/", root_dir=folder))]
        if all(outcomes):
            may_loop.remove(real)
        return all(outcomes)

    walk(top)
    return found


@dataclass(frozen=True)
class _DataChunk:
    """What a WAV's header says about its length. libsndfile reads a truncated WAV as a shorter one, with no error."""

    start: int  # of the samples. The four bytes before them hold the size
    declared: int | None  # in bytes. None where the header holds a placeholder
    present: int  # the bytes from `start` to the end of the file

    @property
    def is_truncated(self) -> bool:
        return self.declared is not None and self.present < self.declared


def _data_chunk(path: Path) -> _DataChunk | None:
    """Find the samples of a WAV. Return None for another format, and for a file that ends before they begin."""
    with path.open("rb") as file:
        header = file.read(12)
        length = os.fstat(file.fileno()).st_size
        if header[:4] not in BYTE_ORDERS or header[8:] != b"WAVE":
            return None
        order = BYTE_ORDERS[header[:4]]
        long_size = None
        while len(chunk := file.read(8)) == 8:
            name = chunk[:4]
            size = int.from_bytes(chunk[4:], order)
            start = file.tell()
            if name == b"ds64":  # RF64 keeps its sizes here, in 64 bits
                long_size = int.from_bytes(file.read(16)[8:], order)
            if name == b"data":
                present = length - start
                is_unfilled = size == 0 and not _is_chunk_header(file.read(8), order, present)
                is_streamed = is_unfilled or any(size in sizes for sizes in PLACEHOLDERS)
                return _DataChunk(start, long_size or (None if is_streamed else size), present)
            file.seek(start + size + size % 2)
    return None


def _is_chunk_header(content: bytes, order: Literal["little", "big"], room: int) -> bool:
    """Tell the tags that follow an empty recording from the samples that follow a size of 0."""
    return bool(re.fullmatch(rb"[\w ]{4}", content[:4])) and 8 + int.from_bytes(content[4:], order) <= room


def _to_end_of_file(path: Path, data: _DataChunk) -> bytes:
    """Return a streamed WAV with the one placeholder that libsndfile reads as "up to the end of the file"."""
    content = path.read_bytes()
    return content[: data.start - 4] + NO_SIZE.to_bytes(4) + content[data.start :]
