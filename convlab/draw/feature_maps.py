"""A tensor as pictures or signals, one for each channel, and a receptive field drawn on an input.

Every picture is an <svg> in which a cell is one unit wide, stretched to the size of its box.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from convlab.core.graph import Graph
from convlab.core.tensors import Array
from convlab.draw.grids import image_address, shaded_image
from convlab.draw.markup import Html, h, join, stretches
from convlab.draw.planes import Index, Plane, is_channels_first
from convlab.draw.tiles import phase_colour
from convlab.support.text import count

_COLOUR_CHANNELS = (1, 3, 4)
_MOST_LINES = 10  # channels; more are drawn as a heat map
_MOST_POINTS = 1200
_MOST_PHOTO_PIXELS = 320  # on a side
_LEAST_RING = 0.03  # of a side
_COARSE = 32  # cells on a side
_VEIL, _TINT = (0, 0, 0, 150), (255, 190, 0, 90)


@dataclass(frozen=True)
class Layout:
    """What a tensor's axes mean. A signal has no `rows`, and a lone number no `columns` either."""

    shape: Index
    rows: int | None
    columns: int | None
    channel: int | None

    @staticmethod
    def of(graph: Graph, tensor: str, shape: Index) -> "Layout":
        takes_pictures = any(len(graph.type(name).shape or ()) == 4 for name in graph.inputs)
        if takes_pictures and len(shape) == 3 and min(shape[1], max(shape[::2])) > 1:
            # It lacks its channels, as a segmentation does, or else its batch.
            return Layout(shape, 1, 2, None) if shape[0] == 1 else Layout(shape, 0, 1, 2)
        first = is_channels_first(graph, tensor)
        if tensor in graph.inputs and len(shape) == 4 and shape[3] not in _COLOUR_CHANNELS:
            first = first or shape[1] in _COLOUR_CHANNELS[1:]
        plane = Plane.of(shape, first)
        rows, columns = (None, None, *plane.drawn)[-2:]
        return Layout(shape, rows, columns, plane.selectors.get("channel"))

    @property
    def drawn(self) -> tuple[int | None, ...]:
        return self.channel, self.rows, self.columns

    @property
    def names(self) -> list[str]:
        """Of each axis."""
        known = {0: "batch", self.channel: "channel", self.rows: "row"}
        known[self.columns] = "step" if self.rows is None and self.channel is not None else "column"
        other = "depth" if len(self.shape) == 5 else None
        return [known.get(axis) or other or f"axis {axis}" for axis in range(len(self.shape))]

    def planes(self, array: Array, through: Index) -> Array:
        """Channels × rows × columns, at a cell's place on all other axes."""
        axes = [axis for axis in self.drawn if axis is not None]
        index = tuple(slice(None) if axis in axes else at for axis, at in enumerate(through))
        taken = array[(*index, ...)].transpose([sorted(axes).index(axis) for axis in axes])
        return taken.reshape([1 if axis is None else self.shape[axis] for axis in self.drawn])

    def place(self, cell: Index) -> Index:
        """A cell's channel, row and column."""
        return tuple(0 if axis is None else cell[axis] for axis in self.drawn)


def _picture(size: Sequence[int], label: str, *layers: Any, **attrs: Any) -> Html:
    """Cells are square, unless that would make a picture more than four times as wide as tall."""
    rows, columns = size
    return h(
        f"svg.cl-cells.{'cl-signal' * (rows == 1)}",
        layers,
        viewBox=f"0 0 {columns} {rows}",
        preserveAspectRatio="none",
        style=f"--aspect: {min(max(columns / rows, 1 / 4), 4):.3f}",
        aria_label=label,
        **attrs,
    )


def _image(address: str, size: Sequence[int], kind: str = "") -> Html:
    sharp = "cl-sharp" * (max(size) <= 256)  # a larger one would lose cells when it is shrunk
    shape = {"height": size[0], "width": size[1], "preserveAspectRatio": "none"}
    return h(f"image.{sharp}.{kind}", href=address, **shape)


def _ring(size: Sequence[int], box: Sequence[range], kind: str) -> Html:
    """Around some rows and columns, and no smaller than can be seen."""
    least = 0 if size[0] == 1 else _LEAST_RING
    tall, wide = (max(len(side), least * length) for side, length in zip(box, size))
    y, x = ((side.start + side.stop - length) / 2 for side, length in zip(box, (tall, wide)))
    place = {"x": f"{x:.2f}", "y": f"{y:.2f}", "width": f"{wide:.2f}", "height": f"{tall:.2f}"}
    return join(h("rect.cl-halo", **place), h(f"rect.{kind}", **place))


def _cell_ring(size: Sequence[int], cell: Index) -> Html:
    return _ring(size, [range(at, at + 1) for at in cell], "cl-chosen-cell")


def _peak(values: Array, axis: tuple[int, ...] | None = None) -> Array:
    finite = np.where(np.isfinite(values), np.abs(values), 0)
    peak = finite.max(axis, keepdims=True)
    return np.where(peak > 0, peak, 1)


def _unit_range(values: Array) -> Array:
    """From 0 for the least to 1 for the greatest."""
    finite = values[np.isfinite(values)].astype("float32")
    low, high = (finite.min(), finite.max()) if finite.size else (0, 0)
    return np.asarray(np.nan_to_num((values - low) / (high - low or 1)).clip(0, 1))


def _lines(signals: Array) -> Html:
    """Where there are more steps than points, a line runs through each stretch's extremes."""
    length, heights = signals.shape[1], 0.95 - 0.9 * _unit_range(signals)
    starts = np.arange(0, length, -(-length // _MOST_POINTS))
    if len(starts) < length:
        extremes = [f.reduceat(heights, starts, 1) for f in (np.minimum, np.maximum)]
        starts, heights = starts.repeat(2), np.stack(extremes, 2).reshape(len(heights), -1)
    if length == 1:
        starts, heights = np.array([-0.5, 0.5]), heights.repeat(2, 1)
    return join(
        h(
            "polyline",
            points=" ".join(f"{x + 0.5},{y:.3f}" for x, y in zip(starts.tolist(), line)),
            stroke=phase_colour(channel),
        )
        for channel, line in enumerate(heights.tolist())
    )


def feature_map(
    values: Array, label: str, ring: Index | None = None, pixels: int = 640, **attrs: Any
) -> Html:
    """Rows and columns on a scale of their own, or one row as a line."""
    if len(values) == 1:
        body = _lines(values)
    else:
        body = _image(shaded_image(values / _peak(values), 1, pixels), values.shape)
    marked = ring and _cell_ring(values.shape, ring)
    return _picture(values.shape, label, body, marked, **attrs)


def channel_rows(signals: Array, label: str, ring: Index, **attrs: Any) -> Html:
    """Signals as the rows of a heat map, each on its own scale."""
    body = _image(shaded_image(signals / _peak(signals, (1,)), 1), signals.shape, "cl-sharp")
    marked = _cell_ring(signals.shape, ring)
    return _picture(signals.shape, label, body, marked, **attrs)


@dataclass(frozen=True, eq=False)
class FieldOnInput:
    """An input's values and the mask of the cells that are read. It shows the first such plane."""

    layout: Layout
    values: Array
    mask: Array

    def _planes(self, array: Array) -> Array:
        first = np.unravel_index(np.argmax(self.mask), self.mask.shape)
        return self.layout.planes(array, tuple(map(int, first)))

    @cached_property
    def read(self) -> Array:
        """The rows and columns at which any channel is read."""
        return np.asarray(self._planes(self.mask).any(0))

    @cached_property
    def box(self) -> list[range]:
        """The rows and the columns from the first to the last that is read."""
        return [
            range(at.min(), at.max() + 1) if at.size else range(0) for at in self.read.nonzero()
        ]

    @property
    def summary(self) -> str:
        read, (rows, columns), layout = self.read, self.box, self.layout
        if not read.any():
            return "no cell"
        places, cells = int(read.sum()), int(self.mask.sum())
        axis = "cell" if layout.columns is None else layout.names[layout.columns]
        noun, where = "step" if axis == "step" else "cell", _span(axis, columns)
        if layout.rows is not None:
            noun, where = "pixel", f"{_span('row', rows)} and {where}"
        unread = len(rows) * len(columns) - places
        gaps = f"with gaps of {count(unread, noun)} in all" if unread else "with no gap"
        total = f". Over all channels, that is {count(cells, 'cell')}" if cells != places else ""
        return f"{places:,} of {count(read.size, noun)}, in {where}, {gaps}{total}"

    def whole(self, label: str) -> Html:
        ring = _ring(self.read.shape, self.box, "cl-box") if self.read.any() else None
        return self._drawn(np.s_[:, :], label, ring)

    @property
    def is_fine(self) -> bool:
        """Whether the input's cells are too many to tell apart unless they are enlarged."""
        return any(size > _COARSE for size in self.read.shape)

    def enlarged(self, label: str) -> Html:
        """The field's box, with a margin."""
        if not self.read.any():
            return self.whole(label)
        margins = [1 + len(side) // 16 for side in self.box]
        cut = [slice(max(s.start - m, 0), s.stop + m) for s, m in zip(self.box, margins)]
        return self._drawn(tuple(cut), label)

    def _drawn(self, cut: tuple[slice, ...], label: str, *above: Any) -> Html:
        planes, read = self._planes(self.values), self.read[cut]
        if self.layout.rows is None:
            signals = planes[:, 0, cut[1]]
            band = h("path.cl-field", d=stretches(np.flatnonzero(read).tolist(), 1))
            if len(signals) <= _MOST_LINES:
                return _picture(read.shape, label, band, _lines(signals))
            heat = _image(shaded_image(signals / _peak(planes), 1), read.shape, "cl-sharp")
            return _picture(read.shape, label, heat, band)
        colours = (
            planes[:3] if len(planes) in (3, 4) else planes.mean(0, keepdims=True).repeat(3, 0)
        )
        pixels = np.moveaxis(255 * _unit_range(colours), 0, -1)[cut].astype("uint8")
        step = -(-max(read.shape) // _MOST_PHOTO_PIXELS)
        photo = image_address(pixels[::step, ::step])
        veil = image_address(np.array([_VEIL, _TINT], "uint8")[read.astype(int)])
        layers = _image(photo, read.shape), _image(veil, read.shape, "cl-veil")
        return _picture(read.shape, label, layers, above)


def _span(noun: str, places: range) -> str:
    first, last = places[0], places[-1]
    return f"{noun} {first:,}" if first == last else f"{noun}s {first:,} to {last:,}"
