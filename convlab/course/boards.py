"""Signals and images as large numbered cells, in the look of the follow-a-cell picture."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from convlab.core.tensors import Array, format_shape
from convlab.draw import tiles
from convlab.draw.markup import Html, h, svg, text
from convlab.support.errors import ConvlabError

Point: TypeAlias = tuple[float, float]

SIDE = 36
MARGIN = 96  # on the left of a signal, for its name
_LONGEST = 24


def small(values: npt.ArrayLike, what: str) -> Array:
    """A signal or an image that is small enough to draw cell by cell."""
    array = np.asarray(values, "float32")
    if array.ndim not in (1, 2) or not array.size or max(array.shape) > _LONGEST:
        raise ConvlabError(
            f"expected {what} with 1 or 2 axes of 1 to {_LONGEST} cells,"
            f" found {format_shape(array.shape)}"
        )
    return array


def amounts(pair: tuple[int, int], rank: int, what: str) -> list[tuple[int, int]]:
    """One (front, back) pair for each axis."""
    if np.shape(pair) != (2,) or min(pair) < 0:
        raise ConvlabError(f"expected {what} as (front, back), both 0 or more, found {pair}")
    return [pair] * rank


def is_margin(shape: tuple[int, ...], pairs: list[tuple[int, int]]) -> Array:
    """For cells of this shape with these amounts around them, which ones are the amounts."""
    return np.pad(np.zeros(shape, bool), pairs, constant_values=True)


def tile(at: Point, value: float | None, kinds: str = "", phase: int = 0, side: int = SIDE) -> Html:
    """One cell. Its kinds are "lit", "pad", "weight" and "cropped"."""
    box = tiles.Box(*at, side, side)
    colour = tiles.WEIGHT if "weight" in kinds else tiles.phase_colour(phase)
    words = "" if value is None else tiles.cell_text(float(value))
    blank = tiles.tile(box, "none", "cl-blank")  # hides a cell that this one is drawn over
    return h("g", blank, tiles.tile(box, colour, f"cl-cell {kinds}", words))


@dataclass(frozen=True)
class Board:
    """Where the cells of a signal or an image lie."""

    left: float
    top: float
    shape: tuple[int, ...]

    @property
    def right(self) -> float:
        return self.left + SIDE * self.shape[-1]

    @property
    def bottom(self) -> float:
        return self.top + SIDE * (1, *self.shape)[-2]

    def at(self, cell: Iterable[int]) -> Point:
        row, column = (0, *cell)[-2:]
        return self.left + SIDE * column, self.top + SIDE * row

    def title(self, words: str) -> Html:
        """Beside a signal, and above an image."""
        x, y = (0, self.top + SIDE / 2 + 4) if len(self.shape) == 1 else (self.left, self.top - 7)
        return text(x, y, words, "cl-strong")


def wire(above: Point, below: Point, side: int = SIDE) -> Html:
    """A line from the foot of one cell to the head of another."""
    (x, y), (u, v) = above, below
    return h("path.cl-wire", d=f"M{x + side / 2:g} {y + side - 1:g}L{u + side / 2:g} {v + 1:g}")


def canvas(width: float, height: float, label: str, *parts: Any) -> Html:
    return svg("cl-trails.cl-board", width + 2, height + 2, label, *parts)
