"""SpaceToBatchND as the dealing of cells into phases, and BatchToSpaceND as the way back."""

import numpy as np
import numpy.typing as npt

from convlab.core.builder import Builder
from convlab.core.execute import run
from convlab.course.boards import MARGIN, SIDE, Board, amounts, canvas, is_margin, small, tile, wire
from convlab.course.pictures import Picture
from convlab.draw.markup import Html, text
from convlab.draw.planes import Index

_DROP = 88  # from a signal to its phases
_GAP = 18


def _layout(shape: Index, block: int) -> tuple[Board, list[Board], Board]:
    """The padded input, its phases, and the place for the way back."""
    part = tuple(size // block for size in shape)
    pitch = [SIDE * size + _GAP for size in part]
    if len(shape) == 1:
        row = [Board(MARGIN + pitch[0] * phase, _DROP, part) for phase in range(block)]
        left = MARGIN + _GAP * (block - 1) / 2
        return Board(left, 0, shape), row, Board(left, 2 * _DROP + 16, shape)
    source = Board(0, 22, shape)
    square = [
        Board(source.right + 2 * SIDE + pitch[1] * right, 22 + (pitch[0] + 10) * down, part)
        for down, right in np.ndindex(block, block)
    ]
    return source, square, Board(square[-1].right + 2 * SIDE, 22, shape)


def phases(
    x: npt.ArrayLike,
    block: int,
    paddings: tuple[int, int] = (0, 0),
    crops: tuple[int, int] | None = None,
) -> Picture:
    """The signal or image `x` dealt into phases and, if there are `crops`, interleaved again."""
    signal = small(x, "an input")
    pairs, cuts = (amounts(p, signal.ndim, "amounts") for p in (paddings, crops or (0, 0)))
    padded = small(np.pad(signal, pairs), "a padded input")
    b = Builder()
    dealt = b.space_to_batch(b.input((1, *signal.shape, 1)), block, pairs)
    graph = b.build(dealt, b.batch_to_space(dealt, block, cuts))
    stacks, back = (y[..., 0] for y in run(graph, {"x": signal[None, ..., None]}).values())
    is_padding = is_margin(signal.shape, pairs)
    is_cropped = is_margin(back.shape[1:], cuts)
    source, boards, result = _layout(padded.shape, block)
    flat, returns = signal.ndim == 1, crops is not None

    wires: list[Html] = []
    parts = [source.title("input")] + [result.title("interleaved")] * returns
    for cell, value in np.ndenumerate(padded):
        within, offsets = zip(*(divmod(at, block) for at in cell))
        phase = int(np.ravel_multi_index(offsets, (block,) * signal.ndim))
        kinds, middle = "lit pad" if is_padding[cell] else "lit", boards[phase].at(within)
        parts.append(tile(source.at(cell), value, kinds, phase))
        parts.append(tile(middle, stacks[phase][within], kinds, phase))
        wires.append(wire(source.at(cell), middle))
        if returns:
            kinds = kinds.replace("lit", "cropped") if is_cropped[cell] else kinds
            parts.append(tile(result.at(cell), value, kinds, phase))
            wires.append(wire(middle, result.at(cell)))
    if flat:
        parts += [boards[0].title("phases"), *wires]
    if not (flat and returns):  # the wires of the way back would cross the names
        for phase, board in enumerate(boards):
            y = board.bottom + 14 if flat else board.top - 7
            parts.append(text(board.left, y, f"phase {phase}", "cl-strong"))
    shown = [source, *boards] + [result] * returns
    right, bottom = max(part.right for part in shown), max(part.bottom for part in shown)
    summary = f"phases = {stacks.tolist()}" + f"; back = {back[0].tolist()}" * returns
    return Picture(canvas(right + _GAP, bottom + _GAP, "cells dealt into phases", parts), summary)
