"""What a failure looks like, small enough to be stored with its verdict."""

from dataclasses import dataclass

LEVELS = 255  # of a cell. The one above them marks a value that is not finite
ERROR_RANGE = 60  # dB below the largest error


@dataclass(frozen=True)
class Picture:
    title: str
    axes: tuple[str, str]  # what lies across, and what upwards
    shape: tuple[int, int]  # of each panel: rows, the lowest first, and columns
    cells: str  # base64 of a byte each: expected, found and error
    scale: str  # what the levels of the first two span
    largest_error: str
