"""Index arrays, which stand for many cells of a tensor.

Cells are given as one index array for each axis, and the arrays broadcast against each other. One
cell is a tuple of scalars. All cells are an open mesh, so the work grows with the axes' lengths and
not with their product.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlab.core.graph import Graph
from convlab.core.reads import Cells, Untraceable
from convlab.core.tensors import Array


@dataclass(frozen=True)
class Source:
    """Cells of a tensor. Where `inside` is false they are not read, and may lie outside it.

    If `per_tap`, the arrays have the axes of the reader's window in front of the others.
    """

    tensor: str
    cells: Cells
    inside: Any = True
    per_tap: bool = False


def fixed_shape(graph: Graph, tensor: str) -> tuple[int, ...]:
    shape = graph.type(tensor).static_shape
    if shape is None:
        raise Untraceable(f"the shape of {tensor!r} depends on the data: {graph.type(tensor)}")
    return shape


def all_cells(shape: Sequence[int]) -> Cells:
    return tuple(np.indices(shape, "int32", sparse=True))


def compact(values: Any) -> Any:
    """The same array under broadcasting, without the axes along which it does not vary."""
    for axis, size in enumerate(shape := np.shape(values)):
        if size < 2 or not values.size:
            continue
        # Two elements are enough to show of most axes that they vary.
        if values.item(0) == values.item(math.prod(shape[axis + 1 :]) * (size - 1)):
            first = values[(*[slice(None)] * axis, slice(1))]
            if (values == first).all():
                values = first
    return values


def within(cells: Cells, shape: Sequence[int], axes: Sequence[int]) -> Any:
    inside: Any = True
    for axis in axes:
        inside = inside & compact((cells[axis] >= 0) & (cells[axis] < shape[axis]))
    return inside


def gather(values: Array, cells: Cells) -> Array:
    """The values at these cells; those outside get the nearest one's."""
    return np.asarray(values[tuple(np.clip(c, 0, n - 1) for c, n in zip(cells, values.shape))])
