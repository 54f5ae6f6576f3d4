"""A gate's ratios as bars in SVG, all on one scale that holds the largest of them."""

import math
from collections.abc import Mapping
from html import escape

from spectrobench.report import wording
from spectrobench.results import Ratio, Report
from spectrobench.results.measurements import METRIC_TITLES
from spectrobench.results.speedup import times_in_words

# In pixels.
TITLE_WIDTH = 112
HALF_SCALE = 100
ROW_HEIGHT = 12
ROUND_FACTORS = (1.5, 2, 3, 5, 10)  # times a power of ten, at which the scale may end


class RatioBars:
    def __init__(self, gate: Report) -> None:
        self._threshold = 1 + gate.baseline.threshold / 100 if gate.baseline else 1
        ratios = [each.ratio for case in gate.cases if case.comparison for each in case.comparison.passes.values()]
        largest = 1.05 * max([self._threshold, *ratios, *(1 / ratio for ratio in ratios)])
        power = 10 ** math.floor(math.log10(largest))
        self._end = next(factor * power for factor in ROUND_FACTORS if factor * power >= largest)

    def draw(self, ratios: Mapping[str, Ratio]) -> str:
        """Draw a case's intervals one below the other, with a solid line at 1 and a dashed one at the threshold."""
        bottom = ROW_HEIGHT * len(ratios) + 2
        parts = [f'<path class="level" d="M{self._x(1)} 0V{bottom}M{TITLE_WIDTH} {bottom}h{2 * HALF_SCALE}"/>']
        parts.append(f'<path class="threshold" d="M{self._x(self._threshold)} 0V{bottom}"/>')
        parts += [self._bar(ROW_HEIGHT * row + 7, *each) for row, each in enumerate(ratios.items())]
        scale = {"start": 1 / self._end, "middle": 1, "end": self._end}
        for anchor, value in scale.items():
            text = "same" if value == 1 else times_in_words(value, "g")
            parts.append(f'<text class="{anchor}" x="{self._x(value)}" y="{bottom + 11}">{text}</text>')
        label = "; ".join(f"{METRIC_TITLES[name]} {wording.ratio(ratio)}" for name, ratio in ratios.items())
        width = TITLE_WIDTH + 2 * HALF_SCALE + 6
        size = f'viewBox="0 0 {width} {bottom + 14}" width="{width}"'
        return f'<svg class="interval" {size} role="img" aria-label="{escape(label)}">{"".join(parts)}</svg>'

    def _bar(self, y: int, name: str, ratio: Ratio) -> str:
        """An interval that goes on beyond the scale ends in an arrow."""
        line = f"M{self._x(ratio.low)} {y}H{self._x(ratio.high)}"
        if ratio.high > self._end:
            line += "m-4 -3l4 3l-4 3"
        if ratio.low < 1 / self._end:
            line += f"M{TITLE_WIDTH + 4} {y - 3}l-4 3l4 3"
        title = METRIC_TITLES[name].replace("forward + backward, on", "both, on")  # the whole title would not fit
        dot = f'<circle cx="{self._x(ratio.ratio)}" cy="{y}" r="3"/>'
        return f'<text class="end" x="{TITLE_WIDTH - 4}" y="{y + 3}">{title}</text><path d="{line}"/>{dot}'

    def _x(self, ratio: float) -> int:
        fraction = max(-1, min(1, math.log(ratio) / math.log(self._end)))
        return round(TITLE_WIDTH + HALF_SCALE * (1 + fraction))
