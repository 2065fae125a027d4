"""The terms in which an op says which cells of its operands a cell of its result reads.

An op's formula uses only + − · // and % on indices. It therefore works on the ints of one cell, on
arrays that hold many, and on symbols that stand for all.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeAlias

from convlab.core.sizes import Size
from convlab.core.tensors import Shape
from convlab.support.errors import ConvlabError

Cells: TypeAlias = tuple[Any, ...]  # an index for each axis


class Untraceable(ConvlabError):
    """Which cells an op reads depends on the data, or on sizes that are free."""


class Place(NamedTuple):
    """Cells of a node's result number `result`, which has `shape`.

    For an op with a window, `taps` is a position in that: an index for each of its axes.
    """

    cells: Cells
    shape: Shape
    taps: Cells = ()
    result: int = 0


class Read(NamedTuple):
    """Cells of an operand. On the axes `may_leave` they can lie outside it, and are then not read.

    A read that is `per_tap` is made once for each position in the op's window. No read
    is made where one of the `guards` is below 0.
    """

    operand: int
    cells: Cells
    may_leave: tuple[int, ...] = ()
    per_tap: bool = False
    guards: tuple[Any, ...] = ()


def ravel(cells: Sequence[Any], shape: Sequence[Size]) -> Any:
    """The position in row-major order."""
    flat: Any = 0
    for cell, size in zip(cells, shape):
        flat = flat * size + cell
    return flat


def unravel(flat: Any, shape: Sequence[Size]) -> Cells:
    """The inverse of `ravel`. A position out of range shows on the first axis."""
    cells = []
    for size in shape[:0:-1]:
        flat, cell = (flat, 0) if size in (0, 1) else (flat // size, flat % size)
        cells.append(cell)
    return (flat, *cells[::-1])[: len(shape)]


def broadcast_from(cells: Cells, result: Shape, shape: Shape) -> Cells:
    """The cells of an operand of this shape that broadcasting repeats into `cells` of `result`."""
    skipped = len(cells) - len(shape)
    if any(size not in (1, full) for size, full in zip(shape, result[skipped:])):
        raise Untraceable("which axes are broadcast depends on the free sizes")
    return tuple(0 if size == 1 else cell for cell, size in zip(cells[skipped:], shape))
