"""The sliding window of one convolution, and the receptive field of a stack of them."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

import numpy as np
import numpy.typing as npt

from convlab.core.builder import Builder, per_axis
from convlab.core.execute import run
from convlab.core.tensors import Array
from convlab.course.boards import MARGIN, SIDE, Board, amounts, canvas, is_margin, small, tile, wire
from convlab.course.pictures import Picture
from convlab.draw.markup import Html, h, join, note, stretches, text
from convlab.draw.planes import Index
from convlab.support.errors import ConvlabError
from convlab.support.text import count, factor, number

_WIDEST_IN_TILES, _WIDEST_FIELD = 128, 50_000
_FIELD_LEFT, _FIELD_SIDE, _FIELD_DROP = MARGIN + 40, 24, 62
_BAND_LEFT, _BAND_WIDTH, _BAND_DROP = 180, 620, 18


def convolve(
    x: Array, w: Array, stride: int = 1, dilation: int = 1, padding: tuple[int, int] = (0, 0)
) -> Array:
    """A convolution of a bare signal or image, with no batch and no channels."""
    b = Builder()
    source = b.input((1, *x.shape, 1))
    pairs = [padding] * x.ndim
    y = b.conv(source, w[..., None, None], stride=stride, dilation=dilation, padding=pairs)
    return run(b.build(y), {source: x[None, ..., None]})[y][0, ..., 0]


def _layout(x: Index, w: Index, y: Index) -> tuple[Board, Board, Board]:
    """Signals flow downwards and images to the right."""
    if len(x) == 1:
        centred = MARGIN + SIDE * (x[0] - y[0]) / 2
        return Board(MARGIN, 16, x), Board(MARGIN, 70, w), Board(centred, 142, y)
    source = Board(0, 22, x)
    weights = Board(source.right + SIDE, 22, w)
    return source, weights, Board(weights.right + SIDE, 22, y)


def window(
    x: npt.ArrayLike,
    w: npt.ArrayLike,
    *,
    stride: int = 1,
    dilation: int = 1,
    padding: tuple[int, int] = (0, 0),
    at: int = 0,
) -> Picture:
    """The filter `w` sliding over the signal or image `x`.

    The window stands at the output cell under the pointer, or else at cell number `at`.
    """
    signal, weights = small(x, "an input"), small(w, "a filter")
    if weights.ndim != signal.ndim:
        raise ConvlabError(f"expected a {signal.ndim}-D filter, found a {weights.ndim}-D one")
    pairs = amounts(padding, signal.ndim, "padding")
    padded = small(np.pad(signal, pairs), "a padded input")
    is_padding = is_margin(signal.shape, pairs)
    y = convolve(signal, weights, stride, dilation, padding)
    source, kernel, result = _layout(padded.shape, weights.shape, y.shape)
    flat, foot = signal.ndim == 1, max(source.bottom, result.bottom) + 38

    def input_tile(cell: Index, kinds: str = "") -> Html:
        return tile(source.at(cell), padded[cell], kinds + " pad" * bool(is_padding[cell]))

    def written(cell: Index) -> str:
        terms = (f"{factor(padded[c])}·{factor(weights[tap])}" for tap, c in reads(cell).items())
        return f"y{list(cell)} = {' + '.join(terms)} = {number(y[cell])}"

    def reads(cell: Index) -> dict[Index, Index]:
        return {
            tap: tuple(stride * start + dilation * k for start, k in zip(cell, tap))
            for tap in np.ndindex(weights.shape)
        }

    def stop(order: int, cell: Index) -> Html:
        over = [input_tile(read, "lit") for read in reads(cell).values()]
        for tap, read in reads(cell).items() if flat else ():
            under = kernel.at(read)
            over += [wire(source.at(read), under), wire(under, result.at(cell))]
            over.append(tile(under, weights[tap], "lit weight"))
        over.append(tile(result.at(cell), y[cell], "lit", 2))
        over.append(text(MARGIN * flat, foot, written(cell)))
        kind = "g.cl-stop" + ".cl-chosen" * (order == at % y.size)
        return h(kind, tile(result.at(cell), y[cell], phase=2), h("g.cl-over", over), tabindex=0)

    parts = [source.title("input x"), kernel.title("filter w"), result.title("output y")]
    parts += map(input_tile, np.ndindex(padded.shape))
    if flat:
        parts += _indices(Board(source.at([padding[0]])[0], 0, signal.shape), source.top - 4)
        parts += _indices(result, result.bottom + 11)
    else:
        parts += [tile(kernel.at(tap), v, "lit weight") for tap, v in np.ndenumerate(weights)]
    parts += [stop(order, cell) for order, cell in enumerate(np.ndindex(y.shape))]
    longest = max(len(written(cell)) for cell in np.ndindex(y.shape))
    width = max(source.right, result.right + SIDE, MARGIN * flat + 7.2 * longest)
    drawing = canvas(width, foot + 6, "a filter sliding over its input", parts)
    hint = note("Point at an output cell to move the window there.")
    return Picture(join(drawing, hint), f"y = {y.tolist()}")


def _indices(board: Board, y: float) -> list[Html]:
    return [
        text(board.at([i])[0] + SIDE / 2, y, str(i), "cl-tiny", "middle")
        for i in range(*board.shape)
    ]


def receptive_field(dilations: Sequence[int], kernel: int = 3) -> Picture:
    """The cells that one output depends on, through a stack of layers with these dilations."""
    if not len(dilations):
        raise ConvlabError("expected the dilation of at least one layer")
    rates = per_axis(dilations, len(dilations), "dilations")
    (kernel,) = per_axis(kernel, 1, "a kernel size")
    width = 1 + (kernel - 1) * sum(rates)
    if width > _WIDEST_FIELD:
        raise ConvlabError(f"expected a field of up to {_WIDEST_FIELD:,} cells, found {width:,}")
    # The fronts add up to half of the whole width, also where a layer's own span is even.
    fronts = [(kernel - 1) * total // 2 for total in (0, *accumulate(rates))]
    offsets = [
        [rate * k - (through - before) for k in range(kernel)]
        for rate, (before, through) in zip(rates, pairwise(fronts))
    ]
    lit = [{fronts[-1] + 1}]  # by layer; one spare cell stands on each side
    for reads in reversed(offsets):
        lit.insert(0, {cell + offset for cell in lit[0] for offset in reads})
    names = ["input", *(f"layer {n}, dilation {rate}" for n, rate in enumerate(rates, 1))]
    summary = (
        f"The field is {count(width, 'cell')} wide, and the output reads {len(lit[0]):,} of them."
    )
    if width > _WIDEST_IN_TILES:
        parts, size = _field_in_bands(names, lit, width + 2)
    else:
        parts, size = _field_in_tiles(names, lit, offsets, width + 2)
    return Picture(join(canvas(*size, summary, parts), note(summary)), summary)


def _field_in_tiles(
    names: Sequence[str], lit: Sequence[set[int]], offsets: Sequence[list[int]], cells: int
) -> tuple[list[Html], tuple[float, float]]:
    def place(layer: int, cell: int) -> tuple[float, float]:
        return _FIELD_LEFT + _FIELD_SIDE * cell, _FIELD_DROP * layer

    parts = []
    for layer, name in enumerate(names):
        parts.append(text(0, place(layer, 0)[1] + 16, name, "cl-strong"))
        for cell in range(cells):
            kinds = "lit" if cell in lit[layer] else "weight"
            parts.append(tile(place(layer, cell), None, kinds, side=_FIELD_SIDE))
    for layer, reads in enumerate(offsets, 1):
        links = [(cell + offset, cell) for cell in sorted(lit[layer]) for offset in reads]
        parts += [wire(place(layer - 1, a), place(layer, b), _FIELD_SIDE) for a, b in links]
    right, bottom = place(len(offsets), cells)
    return parts, (right, bottom + _FIELD_SIDE)


def _field_in_bands(
    names: Sequence[str], lit: Sequence[set[int]], cells: int
) -> tuple[list[Html], tuple[float, float]]:
    """Where tiles would be too small, each layer is a band with a stroke for each run of cells."""
    parts = []
    for layer, (name, places) in enumerate(zip(names, lit)):
        top = _BAND_DROP * layer
        placed = f"translate({_BAND_LEFT} {top + 2}) scale({_BAND_WIDTH / cells:g} 1)"
        band = h("rect.cl-band-of-cells", width=cells, height=_BAND_DROP - 4)
        runs = h("path.cl-runs", d=stretches(places, _BAND_DROP - 4))
        parts += [text(0, top + 13, name, "cl-strong"), h("g", band, runs, transform=placed)]
    return parts, (_BAND_LEFT + _BAND_WIDTH, _BAND_DROP * len(names))
