"""Drawing charts as SVG. They take their colours from the page's style sheet, and no series differs by colour alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

# The size of a chart and of its margins, in pixels.
WIDTH = 420
HEIGHT = 220
LEAST_LEFT = 62
RIGHT = 24
TOP = 8
BOTTOM = 26
INSET = 12  # from the left margin to the first point
HALF_CHARACTER = 3.6  # half the width of a character in a label

SYMBOLS = "●■▲◆▼○□"
MOST_SYMBOLS = 30  # in a series of up to this many points, each has a symbol and a tooltip
# The values within a decade at which grid lines may lie, from the coarsest choice to the finest.
GRID_STEPS = (
    (1,),
    (1, 2, 5),
    (1, 1.5, 2, 3, 5, 7),
    (1, 1.1, 1.2, 1.4, 1.6, 1.8, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9),
)


class Dot(NamedTuple):
    x: float
    y: float
    low: float  # the ends of its error bar
    high: float
    label: str


@dataclass(frozen=True)
class Plot:
    """A line chart whose vertical axis is logarithmic."""

    title: str
    series: dict[str, list[Dot | None]]  # None leaves a gap in the line
    ticks: dict[float, str]  # every position on the horizontal axis, with its label
    unit: Callable[[float], str]  # writes a value of the vertical axis
    failures: Sequence[tuple[float, str]] = ()  # the position and tooltip of each cross
    level: float | None = None  # where to draw a horizontal line
    # Where the labels of all ticks do not fit, only these are given. Any other would seem to name what lies above it.
    key_ticks: Sequence[float] | None = None


class _Scales:
    """Converts a plot's values to pixels."""

    def __init__(self, plot: Plot) -> None:
        values = [end for dots in plot.series.values() for dot in dots if dot for end in (dot.low, dot.high)]
        if plot.level:
            values.append(plot.level)
        # The vertical range is in decades. It leaves more room below, where the crosses go.
        self._low = math.log10(min(values, default=1)) - 0.12
        self._high = math.log10(max(values, default=1)) + 0.06
        self._first = min(plot.ticks)
        self._span = max(plot.ticks) - self._first
        self.grid = self._grid_values() if values else []
        longest_label = max((len(plot.unit(value)) for value in self.grid), default=0)
        self.left = max(LEAST_LEFT, round(2 * HALF_CHARACTER * longest_label))

    def x(self, value: float) -> int:
        fraction = (value - self._first) / self._span if self._span else 0.5
        return round(self.left + INSET + fraction * (WIDTH - self.left - RIGHT - INSET))

    def y(self, value: float) -> int:
        fraction = (self._high - math.log10(value)) / (self._high - self._low)
        return round(TOP + fraction * (HEIGHT - TOP - BOTTOM))

    def _grid_values(self) -> list[float]:
        """Choose at least three round values in the vertical range, but so few that no two labels touch."""
        powers = range(math.floor(self._low), math.ceil(self._high))
        for steps in GRID_STEPS:
            candidates = [step * 10.0**power for power in powers for step in steps]
            values = [value for value in candidates if self._low <= math.log10(value) <= self._high]
            if len(values) >= 3:
                break
        return values[:: 1 + len(values) // 9]


def figure(plot: Plot) -> str:
    """Return a plot as an HTML figure, with its caption and legend."""
    scales = _Scales(plot)
    parts = [_grid(plot, scales), _tick_labels(plot, scales)]
    parts += [_series(index, dots, scales) for index, dots in enumerate(plot.series.values())]
    parts += [_cross(scales.x(position), label) for position, label in plot.failures]
    entries = [_legend_entry(index, name) for index, name in enumerate(plot.series) if plot.series[name]]
    if plot.failures:
        entries.append('<li class="bad">✕ failed</li>')
    title = escape(plot.title)
    drawing = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{"".join(parts)}</svg>'
    legend = f'<ul class="legend">{"".join(entries)}</ul>'
    return f'<figure class="chart"><figcaption>{title}</figcaption>{drawing}{legend}</figure>'


def _grid(plot: Plot, scales: _Scales) -> str:
    left = scales.left
    lines = "".join(f"M{left} {scales.y(value)}H{WIDTH}" for value in scales.grid)
    parts = [f'<path class="grid" d="{lines}"/>']
    for value in scales.grid:
        parts.append(f'<text class="y" x="{left - 5}" y="{scales.y(value) + 4}">{plot.unit(value)}</text>')
    if plot.level:
        parts.append(f'<path class="level" d="M{left} {scales.y(plot.level)}H{WIDTH}"/>')
    return "".join(parts)


def _tick_labels(plot: Plot, scales: _Scales) -> str:
    labels = _those_that_fit({scales.x(position): label for position, label in plot.ticks.items()})
    if plot.key_ticks is not None and len(labels) < len(plot.ticks):
        labels = _key_labels(plot, scales)
    marks = "".join(f"M{x} {HEIGHT - BOTTOM}v6" for x in labels)
    texts = (f'<text class="x" x="{x}" y="{HEIGHT - 6}">{escape(label)}</text>' for x, label in labels.items())
    return f'<path class="level" d="{marks}"/>{"".join(texts)}'


def _those_that_fit(labels: dict[int, str]) -> dict[int, str]:
    """Keep labels from the right, so that the last one is always there."""
    kept = {}
    free_up_to = math.inf
    for x, label in sorted(labels.items(), reverse=True):
        if x + _half_width(label) < free_up_to:
            kept[x] = label
            free_up_to = x - _half_width(label)
    return kept


def _key_labels(plot: Plot, scales: _Scales) -> dict[int, str]:
    """Label each key tick that has no other above its label, and name the two ends where there is room."""
    keys = {scales.x(position): plot.ticks[position] for position in plot.key_ticks or ()}
    labels = {
        x: text for x, text in keys.items() if all(abs(x - other) > _half_width(text) for other in keys.keys() - {x})
    }
    labels = _those_that_fit(labels)
    for position, text in ((min(plot.ticks), "oldest"), (max(plot.ticks), "newest")):
        x = scales.x(position)
        if all(abs(x - other) > _half_width(text) + _half_width(label) for other, label in keys.items()):
            labels[x] = text
    return labels


def _half_width(label: str) -> float:
    return HALF_CHARACTER * len(label) + 3


def _series(index: int, dots: list[Dot | None], scales: _Scales) -> str:
    has_symbols = len(dots) <= MOST_SYMBOLS
    shift = (0, 3, -3)[index % 3] if has_symbols else 0  # so that equal error bars do not hide each other
    line = error_bars = symbols = ""
    for previous, dot in zip([None, *dots], dots):
        if not dot:
            continue
        x = scales.x(dot.x) + shift
        y = scales.y(dot.y)
        line += f" {x} {y}" if previous else f"M{x} {y}"
        error_bars += f"M{x} {scales.y(dot.low)}V{scales.y(dot.high)}"
        if has_symbols:
            symbols += f'<text x="{x}" y="{y + 3}">{_symbol(index)}<title>{escape(dot.label)}</title></text>'
    return f'<g class="{_style(index)}"><path class="bars" d="{error_bars}"/><path d="{line}"/>{symbols}</g>'


def _cross(x: int, label: str) -> str:
    cross = f'<text x="{x}" y="{HEIGHT - BOTTOM - 3}">✕<title>{escape(label)}</title></text>'
    return f'<g class="failed"><path d="M{x} {TOP}V{HEIGHT - BOTTOM - 16}"/>{cross}</g>'


def _legend_entry(index: int, name: str) -> str:
    sample = f'<path d="M0 6H34"/><text x="17" y="9">{_symbol(index)}</text>'
    return f'<li><svg viewBox="0 0 34 12" class="{_style(index)}" aria-hidden="true">{sample}</svg>{escape(name)}</li>'


def _style(index: int) -> str:
    return f"series s{index % len(SYMBOLS)}"


def _symbol(index: int) -> str:
    """Once the styles repeat, each is paired with another symbol than before."""
    return SYMBOLS[(index + index // len(SYMBOLS)) % len(SYMBOLS)]
