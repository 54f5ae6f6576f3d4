"""What a WAV's header says about its length. libsndfile reads a truncated WAV as a shorter one, without an error."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

BYTE_ORDERS: dict[bytes, Literal["little", "big"]] = {b"RIFF": "little", b"RF64": "little", b"RIFX": "big"}
NO_SIZE = 0xFFFFFFFF
# A program that writes to a pipe cannot go back to fill in the size. It puts 0, or the largest signed or unsigned
# 32-bit number, which sox and others round down a little.
PLACEHOLDERS = (range(0x7FFF0000, 0x80000001), range(0xFFFF0000, NO_SIZE + 1))


@dataclass(frozen=True)
class DataChunk:
    start: int  # of the samples. The four bytes before them hold the size
    declared: int | None  # in bytes. None where the header holds a placeholder
    present: int  # the bytes from `start` to the end of the file

    @property
    def is_truncated(self) -> bool:
        return self.declared is not None and self.present < self.declared


def data_chunk(path: Path) -> DataChunk | None:
    """Find the samples of a WAV. Return None for another format, and for a file that ends before they begin."""
    with path.open("rb") as file:
        header, length = file.read(12), os.fstat(file.fileno()).st_size
        if header[:4] not in BYTE_ORDERS or header[8:] != b"WAVE":
            return None
        order, long_size = BYTE_ORDERS[header[:4]], None
        while len(chunk := file.read(8)) == 8:
            name, size, start = chunk[:4], int.from_bytes(chunk[4:], order), file.tell()
            if name == b"ds64":  # RF64 keeps its sizes here, in 64 bits
                long_size = int.from_bytes(file.read(16)[8:], order)
            if name == b"data":
                present = length - start
                is_unfilled = size == 0 and not _is_chunk_header(file.read(8), order, present)
                is_streamed = is_unfilled or any(size in sizes for sizes in PLACEHOLDERS)
                return DataChunk(start, long_size or (None if is_streamed else size), present)
            file.seek(start + size + size % 2)
    return None


def _is_chunk_header(content: bytes, order: Literal["little", "big"], room: int) -> bool:
    """Tell the tags that follow an empty recording from the samples that follow a size of 0."""
    return bool(re.fullmatch(rb"[\w ]{4}", content[:4])) and 8 + int.from_bytes(content[4:], order) <= room


def to_end_of_file(path: Path, data: DataChunk) -> bytes:
    """Return a streamed WAV with the one placeholder that libsndfile reads as "up to the end of the file"."""
    content = path.read_bytes()
    return content[: data.start - 4] + NO_SIZE.to_bytes(4) + content[data.start :]
