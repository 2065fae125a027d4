"""A Transpose in front of a dense layer, which its weights can take over."""

from typing import NamedTuple

from convlab.core.axes import Axes
from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.sizes import product
from convlab.relabel.nodes import behind, joined, relabelled_constant, shape_of
from convlab.relabel.paths import Move, Path, literal, reshaping


class Flattening(NamedTuple):
    """A Transpose that leaves the batch in front, and Reshapes that make a row of each entry."""

    nodes: list[Node]
    transpose: Move


def flattening(graph: Graph, x: str) -> Flattening | None:
    nodes, rows = behind(graph, x)[1], shape_of(graph, x)
    for at, node in reversed(list(enumerate(nodes))):
        for move in joined(graph, [node]):
            if move.reorders:
                fits = (
                    len(rows) == 2 and move.setting[0] == 0 and product(move.shape[1:]) == rows[1]
                )
                fixed = all(isinstance(size, int) for size in move.shape[1:])
                return Flattening(nodes[at:], move) if fits and fixed else None
    return None


def without_transpose(b: Builder, graph: Graph, dense: Node, found: Flattening, axis: int) -> str:
    """Add the layer on rows in the old order. It sums over `axis` of its constant weights."""
    x, weights = found.nodes[0].inputs[0], dense.inputs[1]
    for move in reshaping(shape_of(graph, x), shape_of(graph, dense.inputs[0])) or ():
        x = move.add(b, x, dense.inputs[0])
    # The units stand in for the batch, so that the inverse order fits the weights.
    held, (_, order, shape) = shape_of(graph, weights), found.transpose
    by_unit = Axes.ordered([1 - axis, axis])
    rows, images = tuple(by_unit.forward(held, 1)), (held[1 - axis], *shape[1:])
    back = literal(images, Axes.ordered(order).inverse)
    path: Path = (*literal(held, by_unit), *(reshaping(rows, images) or ()), *back)
    path += (*(reshaping(back[-1].shape, rows) or ()), *literal(rows, by_unit))
    return b.copy(dense, x, relabelled_constant(b, graph, weights, path))
