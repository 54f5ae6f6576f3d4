"""What every format shows of a stream that was timed: its chunk, the time of a chunk, and its delay."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from spectrobench.report import wording
from spectrobench.results import Verdict
from spectrobench.results.measurements import milliseconds

LEGEND = (
    "chunk median, 99th percentile: the time that one call takes",
    "real-time factor: the time for the whole clip over the clip's duration; lower is faster",
    "delay: the longest that a frame waits after its last sample has arrived, without computing time",
)


class Figure(NamedTuple):
    value: float
    text: str


def _real_time_factor(value: float) -> str:
    return f"{value:#.3g}".rstrip(".") if 1e-4 <= value < 999 else f"{value:f}".rstrip("0").rstrip(".")


# For each title, the name of the measure, and how to write it.
_MEASURES: dict[str, tuple[str, Callable[[float], str]]] = {
    "chunk median": ("chunk_median", wording.seconds),
    "99th percentile": ("chunk_p99", wording.seconds),
    "real-time factor": ("real_time_factor", _real_time_factor),
    "delay": ("delay", milliseconds),
}
TITLES = ("chunk size", *_MEASURES)


def figures(verdict: Verdict) -> dict[str, Figure]:
    """Return a stream's figures by title. There are none unless it passed and was measured."""
    case = verdict.case
    if not (case.is_stream and verdict.is_timed and verdict.speed.measures):
        return {}
    chunk = f"{milliseconds(case.chunk_seconds)} ({wording.plural(case.chunk, 'sample')})"
    found = {TITLES[0]: Figure(case.chunk_seconds, chunk)}
    for title, (name, in_words) in _MEASURES.items():
        value = verdict.speed.measure("forward", name)
        if value is not None:  # a delay may be zero
            found[title] = Figure(value, in_words(value))
    return found


def measured(verdicts: Iterable[Verdict]) -> list[Verdict]:
    return [verdict for verdict in verdicts if figures(verdict)]


def in_one_line(verdict: Verdict) -> str:
    return "; ".join(f"{title} {figure.text}" for title, figure in figures(verdict).items())
