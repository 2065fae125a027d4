"""A row of bars against a limit, as SVG: one for each layer or channel."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from convlab.draw import cards
from convlab.draw.grids import NEGATIVE, POSITIVE
from convlab.draw.markup import Html, h, svg, text
from convlab.support.text import number

_LEFT, _TOP, _RIGHT, _UNDER = 44, 24, 8, 20  # around the frame
_LETTER = 5.8  # the width of one, in the key
_INK = {"stroke": "currentColor", "stroke_width": 1.5, "fill": "none"}
_DASHED = {"stroke": NEGATIVE, "stroke_width": 1.5, "stroke_dasharray": "5 4"}


class Bar(NamedTuple):
    value: float
    title: str
    failed: bool = False
    nodes: Sequence[str] = ()


class Axis(NamedTuple):
    """It reaches from the first tick to the last, and is even in `scaled` values."""

    ticks: Sequence[float]
    scaled: Callable[[float], float] = float

    def share(self, value: float) -> float:
        low, high = self.ticks[0], self.ticks[-1]
        within = low if math.isnan(value) else min(max(value, low), high)
        return (self.scaled(within) - self.scaled(low)) / (self.scaled(high) - self.scaled(low))


def bar_plot(
    label: str,
    axis: Axis,
    bars: Sequence[Bar],
    key: Mapping[str, str],
    limit: float | None = None,
    line: Sequence[float] = (),
    dashes: Sequence[float] = (),
    first: int = 1,
    size: tuple[int, int] = (720, 178),
) -> Html:
    """`line` and `dashes` have a value for each bar. `key` says what these parts stand for."""
    (width, height), bottom = size, size[1] - _UNDER
    pitch = (width - _LEFT - _RIGHT) / len(bars)
    thick = min(0.6 * pitch, 40)

    def y(value: float) -> float:
        return round(bottom - (bottom - _TOP) * axis.share(value), 1)

    def x(index: float) -> float:
        return round(_LEFT + pitch * (index + 0.5), 1)

    def level(at: float, kind: str = "", /, **look: object) -> Html:
        return h(f"path.{kind}", d=f"M{_LEFT} {y(at)}H{width - _RIGHT}", **look)

    grid = (
        (level(at, "cl-gridline"), text(_LEFT - 6, y(at) + 4, number(at), "cl-faint", "end"))
        for at in axis.ticks
    )
    boxes = (
        h(
            "rect",
            h("title", bar.title),
            x=f"{x(index) - thick / 2:.1f}",
            y=y(bar.value),
            width=f"{thick:.1f}",
            height=f"{bottom - y(bar.value):.1f}",
            fill=NEGATIVE if bar.failed else POSITIVE,
            data_nodes=cards.pointing_at(bar.nodes) if bar.nodes else None,
        )
        for index, bar in enumerate(bars)
    )
    points = [(x(index), y(value)) for index, value in enumerate(line)]
    joined = h("polyline", points=" ".join(f"{a},{b}" for a, b in points), **_INK)
    dots = (h("circle", cx=a, cy=b, r=min(2.5, pitch / 3), fill="currentColor") for a, b in points)
    marks = "".join(
        f"M{x(index) - thick / 2:.1f} {y(value)}h{thick:.1f}"
        for index, value in enumerate(dashes)
        if math.isfinite(value)
    )
    numbers = (
        text(x(index), bottom + 14, str(index + first), "cl-faint", "middle")
        for index in range(0, len(bars), math.ceil(28 / pitch))
    )
    over = limit is not None and level(limit, **_DASHED), joined, dots, _dashes(marks)
    return svg("cl-plot", width, height, label, grid, boxes, over, numbers, _key(key), font_size=11)


def _dashes(path: str) -> Html:
    return h("path", d=path, stroke="#e69f00", stroke_width=2.5)


def _key(meanings: Mapping[str, str]) -> list[Html]:
    parts, left = [], float(_LEFT)
    for part, meaning in meanings.items():
        stroke = f"M{left:.0f} 8h14"
        samples = {
            "bars": h("rect", x=f"{left + 4:.0f}", y=3, width=10, height=10, fill=POSITIVE),
            "line": h("path", d=stroke, **_INK),
            "dashes": _dashes(stroke),
            "limit": h("path", d=stroke, **_DASHED),
        }
        parts += [samples[part], text(round(left) + 19, 12, meaning)]
        left += 19 + _LETTER * len(meaning) + 16
    return parts
