"""Signals and images as large numbered cells, in the look of the follow-a-cell picture."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from convlab.core.tensors import Array, format_shape
from convlab.draw.blocks import PHASES, WEIGHT
from convlab.draw.grids import brief, text
from convlab.draw.markup import Html, h, svg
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


def tile(at: Point, value: float | None, kinds: str = "", phase: int = 0, side: int = SIDE) -> Html:
    """One cell. Its kinds are "lit", "pad", "weight" and "cropped"."""
    x, y = at
    box = {"x": f"{x + 1:g}", "y": f"{y + 1:g}", "width": side - 2, "height": side - 2, "rx": 3}
    colour = WEIGHT if "weight" in kinds else PHASES[phase % len(PHASES)]
    cut = h("path.cut", d=f"M{x + 2:g} {y + side - 2:g}l{side - 4} {4 - side}")
    words = value is not None and text(x + side / 2, y + side / 2 + 4.5, brief(float(value)))
    cell = h("rect", fill=colour, **box), "cropped" in kinds and cut, words
    return h("g", h("rect.cl-blank", **box), h(".".join(["g.cl-cell", *kinds.split()]), cell))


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
        return text(x, y, words, "cl-strong", "start")


def wire(above: Point, below: Point, side: int = SIDE) -> Html:
    """A line from the foot of one cell to the head of another."""
    (x, y), (u, v) = above, below
    return h("path.cl-wire", d=f"M{x + side / 2:g} {y + side - 1:g}L{u + side / 2:g} {v + 1:g}")


def canvas(width: float, height: float, label: str, *parts: Any) -> Html:
    return svg("cl-trails.cl-board", width + 2, height + 2, label, *parts)
