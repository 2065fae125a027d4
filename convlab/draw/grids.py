"""Values as SVG: heatmaps, line plots and histograms.

Blue is positive and orange negative. Magnitude is opacity, so one picture suits both themes.
"""

import base64
import io
import math
from collections.abc import Sequence

import numpy as np
import png

from convlab.core.tensors import Array
from convlab.draw.markup import Html, h, join, svg, text
from convlab.draw.tiles import Box, cell_text, ems, tile
from convlab.support.text import number

POSITIVE, NEGATIVE, NOT_FINITE = "#1f88d0", "#e8701a", "#cc79a7"
_STRONGEST = 0.8
_WIDTH = 260
_MOST_NUMBERED = 12  # columns
_LEAST_FONT = 6.5
_MOST_AS_CELLS = 1024
_MOST_PIXELS = 640  # on a side


def largest(*arrays: Array) -> float:
    """The largest finite magnitude, by which arrays share a scale."""
    return max(float(np.abs(a[np.isfinite(a)]).max(initial=0)) for a in arrays)


def heatmap(values: Array, limit: float, label: str, ring: tuple[int, int] | None = None) -> Html:
    """Rows and columns of values on the scale ±limit, with a ring around one cell."""
    rows, columns = values.shape
    numbered = columns <= _MOST_NUMBERED and rows <= 2 * _MOST_NUMBERED
    wide = min(36, _WIDTH / max(columns, 1 if numbered else rows))
    widest = max(map(ems, map(cell_text, values.ravel().tolist())), default=1) if numbered else 1
    font = min(12, wide / 2.7, wide / widest)
    font = font if numbered and font >= _LEAST_FONT else 0
    tall = max(wide, 24 / rows)
    if values.size > _MOST_AS_CELLS:
        size = {"width": columns * wide, "height": rows * tall, "preserveAspectRatio": "none"}
        body = h("image", href=shaded_image(values, limit), **size)
    else:
        body = join(
            _shaded(Box(column * wide, row * tall, wide, tall), value, limit, font)
            for row, line in enumerate(values.tolist())
            for column, value in enumerate(line)
        )
    frame = h("rect.cl-frame", width=columns * wide, height=rows * tall, fill="none")
    if ring:
        side = max(wide, 8), max(tall, 8)
        x, y = (ring[1] + 0.5) * wide - side[0] / 2, (ring[0] + 0.5) * tall - side[1] / 2
        frame = join(frame, h("rect.cl-ring", x=x, y=y, width=side[0], height=side[1], fill="none"))
    shifted = h("g", body, frame, transform="translate(2 2)")
    return svg("cl-grid", columns * wide + 4, rows * tall + 4, label, shifted)


def _shaded(box: Box, value: float, limit: float, font: float = 0) -> Html:
    """A heatmap's cell, with its number if there is a `font` size."""
    finite = math.isfinite(value)
    colour = (POSITIVE if value > 0 else NEGATIVE) if finite else NOT_FINITE
    strength = _STRONGEST * (abs(value) / (limit or 1) if finite else 1)
    classes, words = "cl-tile" if value else "cl-tile zero", cell_text(value) if font else ""
    tip = f"<title>{value:.7g}</title>"
    return tile(box, colour, classes, words, font=font, opacity=strength, inner=tip)


def shaded_image(values: Array, limit: float, most_pixels: int = _MOST_PIXELS) -> str:
    """The address of a heatmap. A pixel shows the strongest value under it, so none is lost."""
    for axis, size in enumerate(values.shape):
        if size > most_pixels:
            starts = np.arange(most_pixels) * size // most_pixels
            high, low = (f.reduceat(values, starts, axis) for f in (np.maximum, np.minimum))
            values = np.where(high >= -low, high, low)
    finite = np.isfinite(values)
    colours = np.array([[*bytes.fromhex(c[1:]), 0] for c in (NEGATIVE, POSITIVE, NOT_FINITE)])
    pixels = colours.astype("uint8")[np.where(finite, values > 0, 2)]
    strength = np.where(finite, np.minimum(abs(values) / (limit or 1), 1), 1)
    pixels[..., 3] = 255 * _STRONGEST * strength
    return image_address(pixels)


def image_address(pixels: Array) -> str:
    """A data address for rows × columns × RGB or RGBA."""
    file = io.BytesIO()
    png.from_array(pixels.reshape(len(pixels), -1), "RGBA"[: pixels.shape[2]]).write(file)
    return f"data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"


def _fitted(x: float, y: float, words: str, room: float, anchor: str, kind: str = "") -> Html:
    """A number, in smaller type if it would otherwise be cut off."""
    return h("g", text(x, y, words, kind, anchor), font_size=f"{min(11, room / ems(words)):.1f}")


def scale_bar(limit: float) -> Html:
    shades = (
        _shaded(Box(60 + 8 * i, 3, 8, 10), v, 1) for i, v in enumerate(np.linspace(-1, 1, 15))
    )
    low, high = number(-limit, 2), number(limit, 2)
    ends = _fitted(54, 12, low, 54, "end"), _fitted(186, 12, high, 54, "start")
    return svg("cl-scale", 240, 16, f"colour scale up to {limit:g}", shades, ends, font_size=11)


def _axes(left: str, right: str, top: str, bottom: str, width: int) -> Html:
    return join(
        h("path.cl-frame", d=f"M50 8V118H{width - 6}", fill="none"),
        _fitted(46, 16, top, 46, "end", "cl-faint"),
        _fitted(46, 118, bottom, 46, "end", "cl-faint"),
        text(50, 132, left, "cl-faint"),
        text(width - 6, 132, right, "cl-faint", "end"),
    )


def line_plot(signals: Sequence[tuple[str, Array]], width: int = 520) -> Html:
    """Named signals on one pair of axes; the second is dashed."""
    finite = np.concatenate([signal[np.isfinite(signal)] for _, signal in signals])
    low, high = float(finite.min(initial=0)), float(finite.max(initial=0))
    length = max(len(signal) for _, signal in signals)
    lines = []
    for index, (name, signal) in enumerate(signals):
        at = np.flatnonzero(np.isfinite(signal))
        xs = 54 + (width - 64) * at / max(length - 1, 1)
        ys = 114 - 102 * (signal[at] - low) / (high - low or 1)
        look = {"fill": "none", "stroke": (POSITIVE, NEGATIVE)[index], "stroke_width": 2}
        look["stroke_dasharray"] = "5 4" if index else "none"
        points = " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys))
        key = width / 2 - 70 + 100 * index
        lines += [h("polyline", points=points, **look), h("path", d=f"M{key} 128h22", **look)]
        lines.append(text(key + 27, 132, name))
    axes = _axes("0", str(length - 1), number(high, 3), number(low, 3), width)
    return svg("cl-plot", width, 138, "line plot", axes, lines, font_size=11)


def histogram(errors: Array) -> Html:
    """How many elements have which error. Heights are logarithmic, so one outlier shows."""
    limit = largest(errors) or 1.0
    counts, edges = np.histogram(errors[np.isfinite(errors)] / limit, 21, (-1, 1))
    heights = 106 * np.log1p(counts) / np.log1p(max(counts.max(), 1))
    bars = (
        h(
            "rect",
            h("title", f"{count:,} from {edge * limit:.3g}"),
            x=f"{52 + 9.6 * index:g}",
            y=f"{118 - height:.1f}",
            width=8.6,
            height=f"{height:.1f}",
            fill=NEGATIVE if index < 10 else POSITIVE if index > 10 else "#9ca3af",
        )
        for index, (count, edge, height) in enumerate(zip(counts, edges, heights))
    )
    axes = _axes(number(-limit, 2), number(limit, 2), number(counts.max(), 3), "0", _WIDTH)
    zero = text(152, 132, "0", "cl-faint", "middle")
    return svg("cl-plot", _WIDTH, 138, "histogram of errors", axes, zero, bars, font_size=11)
