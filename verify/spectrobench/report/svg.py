"""The report's drawings. They take their colours from its style sheet, and no series differs by colour alone."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from html import escape
from typing import NamedTuple

WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM = 420, 220, 62, 24, 8, 24
SYMBOLS = "●■▲◆▼○□"
FEW = 30  # points in a series, up to which each has a symbol and a tooltip
BAR_WIDTH, BAR_RANGE = 180, 1.6  # an interval's bar spans this factor to each side of 1


class Dot(NamedTuple):
    x: float
    y: float
    low: float
    high: float
    label: str


@dataclass(frozen=True)
class Plot:
    """Upwards is logarithmic. None in a series breaks its line."""

    title: str
    series: dict[str, list[Dot | None]]
    ticks: dict[float, str]  # every place along the bottom, with its label
    unit: Callable[[float], str]
    failures: Sequence[tuple[float, str]] = ()
    level: float | None = None  # gets a line


class _Scales:
    def __init__(self, plot: Plot) -> None:
        ends = [end for dots in plot.series.values() for dot in dots if dot for end in (dot.low, dot.high)]
        ends += [plot.level] if plot.level else []
        self.low, self.high = math.log10(min(ends, default=1)) - 0.12, math.log10(max(ends, default=1)) + 0.06
        self._first, self._span = min(plot.ticks), max(plot.ticks) - min(plot.ticks)

    def x(self, value: float) -> int:
        share = (value - self._first) / self._span if self._span else 0.5
        return round(LEFT + 12 + share * (WIDTH - LEFT - RIGHT - 12))

    def y(self, value: float) -> int:
        return round(TOP + (self.high - math.log10(value)) / (self.high - self.low) * (HEIGHT - TOP - BOTTOM))

    def round_values(self) -> list[float]:
        """At least three lie in any range, and no two labels touch."""
        powers, found = range(math.floor(self.low), math.ceil(self.high)), list[float]()
        for steps in (
            (1,),
            (1, 2, 5),
            (1, 1.5, 2, 3, 5, 7),
            (1, 1.1, 1.2, 1.4, 1.6, 1.8, 2, 2.5, 3, 3.5, 4, 4.5, 5, 6, 7, 8, 9),
        ):
            found = [step * 10.0**p for p in powers for step in steps if self.low <= p + math.log10(step) <= self.high]
            if len(found) >= 3:
                break
        return found[:: 1 + len(found) // 9]


def figure(plot: Plot) -> str:
    scales, title = _Scales(plot), escape(plot.title)
    parts = [_axes(plot, scales), *(_series(index, dots, scales) for index, dots in enumerate(plot.series.values()))]
    for x, label in plot.failures:
        cross = f'<text x="{scales.x(x)}" y="{HEIGHT - BOTTOM - 3}">✕<title>{escape(label)}</title></text>'
        parts.append(f'<g class="failed"><path d="M{scales.x(x)} {TOP}V{HEIGHT - BOTTOM - 16}"/>{cross}</g>')
    keys = [_key(index, name) for index, name in enumerate(plot.series)]
    keys += ['<li class="bad">✕ failed</li>'] if plot.failures else []
    drawing = f'<svg viewBox="0 0 {WIDTH} {HEIGHT}" role="img" aria-label="{title}">{"".join(parts)}</svg>'
    legend = f'<ul class="legend">{"".join(keys)}</ul>'
    return f'<figure class="chart"><figcaption>{title}</figcaption>{drawing}{legend}</figure>'


def _axes(plot: Plot, scales: _Scales) -> str:
    values = scales.round_values() if any(map(any, plot.series.values())) else []
    parts = [f'<path class="grid" d="{"".join(f"M{LEFT} {scales.y(value)}H{WIDTH}" for value in values)}"/>']
    parts += [f'<text class="y" x="{LEFT - 5}" y="{scales.y(value) + 4}">{plot.unit(value)}</text>' for value in values]
    if plot.level:
        parts.append(f'<path class="level" d="M{LEFT} {scales.y(plot.level)}H{WIDTH}"/>')
    free = math.inf  # labels are placed from the right, so that the last one is always there
    for x, label in sorted(plot.ticks.items(), reverse=True):
        if scales.x(x) + 3.6 * len(label) < free:
            parts.append(f'<text x="{scales.x(x)}" y="{HEIGHT - 6}">{escape(label)}</text>')
            free = scales.x(x) - 3.6 * len(label) - 6
    return "".join(parts)


def _series(index: int, dots: list[Dot | None], scales: _Scales) -> str:
    line, bars, marks = "", "", ""
    shift = (0, 3, -3)[index % 3] if len(dots) <= FEW else 0  # so that equal intervals do not hide each other
    for before, dot in zip([None, *dots], dots):
        if dot:
            x, y = scales.x(dot.x) + shift, scales.y(dot.y)
            line += f"{' ' if before else 'M'}{x} {y}"
            bars += f"M{x} {scales.y(dot.low)}V{scales.y(dot.high)}"
            if len(dots) <= FEW:
                marks += f'<text x="{x}" y="{y + 3}">{_symbol(index)}<title>{escape(dot.label)}</title></text>'
    return f'<g class="series s{index % len(SYMBOLS)}"><path class="bars" d="{bars}"/><path d="{line}"/>{marks}</g>'


def _key(index: int, name: str) -> str:
    sample = f'<path d="M0 6H34"/><text x="17" y="9">{_symbol(index)}</text>'
    drawing = f'<svg viewBox="0 0 34 12" class="series s{index % len(SYMBOLS)}" aria-hidden="true">{sample}</svg>'
    return f"<li>{drawing}{escape(name)}</li>"


def _symbol(index: int) -> str:
    return SYMBOLS[(index + index // len(SYMBOLS)) % len(SYMBOLS)]


def bars(intervals: Sequence[tuple[float, float, float]], threshold: float, label: str) -> str:
    """Ratios with their ends, one below the other, against a line at 1 and a dashed one at the threshold."""
    reach = math.log(max(BAR_RANGE, threshold**2))

    def x(ratio: float) -> int:
        return round(BAR_WIDTH / 2 + (BAR_WIDTH / 2 - 4) * max(-1, min(1, math.log(ratio) / reach)))

    height = 8 * len(intervals) + 6
    parts = [f'<path class="level" d="M{x(1)} 0V{height}"/><path class="threshold" d="M{x(threshold)} 0V{height}"/>']
    for row, (ratio, low, high) in enumerate(intervals):
        parts.append(f'<path d="M{x(low)} {8 * row + 7}H{x(high)}"/><circle cx="{x(ratio)}" cy="{8 * row + 7}" r="3"/>')
    size = f'viewBox="0 0 {BAR_WIDTH} {height}" width="{BAR_WIDTH}"'
    return f'<svg class="interval" {size} role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'
