"""Drawing charts as SVG. They take their colours from the page's style sheet, and no series differs by colour alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

from spectrobench.results import Ratio

# The size of a chart and of its margins, in pixels.
WIDTH = 420
HEIGHT = 220
LEFT = 62
RIGHT = 24
TOP = 8
BOTTOM = 24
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
BAR_WIDTH = 180  # pixels
BAR_RANGE = 1.6  # the bars of a gate's ratios show at least this factor to each side of 1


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

    def x(self, value: float) -> int:
        fraction = (value - self._first) / self._span if self._span else 0.5
        return round(LEFT + INSET + fraction * (WIDTH - LEFT - RIGHT - INSET))

    def y(self, value: float) -> int:
        fraction = (self._high - math.log10(value)) / (self._high - self._low)
        return round(TOP + fraction * (HEIGHT - TOP - BOTTOM))

    def grid_values(self) -> list[float]:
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
    has_dots = any(map(any, plot.series.values()))
    values = scales.grid_values() if has_dots else []
    lines = "".join(f"M{LEFT} {scales.y(value)}H{WIDTH}" for value in values)
    parts = [f'<path class="grid" d="{lines}"/>']
    parts += [f'<text class="y" x="{LEFT - 5}" y="{scales.y(value) + 4}">{plot.unit(value)}</text>' for value in values]
    if plot.level:
        parts.append(f'<path class="level" d="M{LEFT} {scales.y(plot.level)}H{WIDTH}"/>')
    return "".join(parts)


def _tick_labels(plot: Plot, scales: _Scales) -> str:
    """Place as many labels as fit. They are placed from the right, so that the last one is always there."""
    parts = []
    free_up_to = math.inf
    for position, label in sorted(plot.ticks.items(), reverse=True):
        x = scales.x(position)
        half_width = HALF_CHARACTER * len(label)
        if x + half_width < free_up_to:
            parts.append(f'<text x="{x}" y="{HEIGHT - 6}">{escape(label)}</text>')
            free_up_to = x - half_width - 6
    return "".join(parts)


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


def ratio_bars(ratios: Sequence[Ratio], threshold: float, label: str) -> str:
    """Draw a gate's intervals one below the other, against a solid line at 1 and a dashed one at the threshold."""
    log_range = math.log(max(BAR_RANGE, threshold**2))

    def x(value: float) -> int:
        fraction = max(-1, min(1, math.log(value) / log_range))
        return round(BAR_WIDTH / 2 + (BAR_WIDTH / 2 - 4) * fraction)

    height = 8 * len(ratios) + 6
    parts = [f'<path class="level" d="M{x(1)} 0V{height}"/><path class="threshold" d="M{x(threshold)} 0V{height}"/>']
    for row, each in enumerate(ratios):
        y = 8 * row + 7
        parts.append(f'<path d="M{x(each.low)} {y}H{x(each.high)}"/><circle cx="{x(each.ratio)}" cy="{y}" r="3"/>')
    size = f'viewBox="0 0 {BAR_WIDTH} {height}" width="{BAR_WIDTH}"'
    return f'<svg class="interval" {size} role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'
