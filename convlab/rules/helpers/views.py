"""Ops that only add or drop axes of size 1. Rules look through them to a 1-D convolution."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import Shape
from convlab.rewrite import Site

T = TypeVar("T")

VIEW_OPS = ("Identity", "ExpandDims", "Squeeze", "Reshape")


@dataclass(frozen=True)
class View:
    node: Node
    rank: int  # of the input
    origins: tuple[int | None, ...]  # for each output axis its input axis, or None if it is new

    def forward(self, values: Sequence[T], neutral: T) -> list[T]:
        """Turn a value for each input axis into one for each output axis."""
        return [neutral if origin is None else values[origin] for origin in self.origins]

    def backward(self, values: Sequence[T], neutral: T) -> list[T]:
        by_origin = dict(zip(self.origins, values))
        return [by_origin.get(axis, neutral) for axis in range(self.rank)]

    def repeat(self, site: Site, x: str) -> str:
        """The same view of a tensor of other sizes, which a Reshape's fixed shape would not fit."""
        dropped = [axis for axis in range(self.rank) if axis not in self.origins]
        if dropped:
            x = site.op("Squeeze", x, name=self.node.name, squeeze_dims=dropped)
        for axis, origin in enumerate(self.origins):
            if origin is None:
                x = site.expand_dims(x, axis, self.node.name)
        return x


def view_of(
    graph: Graph, node: Node, rank: int | None = None, keep: Sequence[int] = ()
) -> View | None:
    """The node as a view, if it is one. `rank` stands in for an input whose rank is undeclared.

    A Reshape of sizes 1 can be read in several ways; the one chosen spares the axes in `keep`.
    """
    if node.op not in VIEW_OPS or node.opaque or node.quant:
        return None
    old, new = graph.type(node.inputs[0]).shape, graph.type(node.output).shape
    rank = rank if old is None else len(old)
    if rank is None:
        return None
    origins: list[int | None] = list(range(rank))
    if node.op == "ExpandDims":
        axis = graph.known(node.inputs[1])
        if axis is None or axis.dtype == object:
            return None
        origins.insert(axis.item() % (rank + 1), None)
    elif node.op == "Squeeze" and node.attrs["squeeze_dims"]:
        dropped = {axis % rank for axis in node.attrs["squeeze_dims"]}
        origins = [axis for axis in range(rank) if axis not in dropped]
    elif node.op != "Identity":
        aligned = None if old is None or new is None else _align(old, new, keep)
        if aligned is None:
            return None
        origins = aligned
    return View(node, rank, tuple(origins))


def _align(old: Shape, new: Shape, keep: Sequence[int]) -> list[int | None] | None:
    longer, shorter = (old, new) if len(old) >= len(new) else (new, old)
    units = [axis for axis, size in enumerate(longer) if size == 1]
    # Inner axes go first: the outer ones are the batch and the channels.
    units.sort(
        key=lambda axis: (longer is old and axis in keep, axis == 0, axis == len(longer) - 1)
    )
    for extra in itertools.combinations(units, len(longer) - len(shorter)):
        common = [axis for axis in range(len(longer)) if axis not in extra]
        if tuple(longer[axis] for axis in common) == shorter:
            if longer is old:
                return list(common)
            return [None if axis in extra else common.index(axis) for axis in range(len(new))]
    return None


def behind_views(graph: Graph, tensor: str) -> tuple[Node, list[View]]:
    """The nearest producer that is no view, and the views that lead from it to `tensor`."""
    views: list[View] = []
    while view := view_of(graph, graph.node(tensor)):
        views.insert(0, view)
        tensor = view.node.inputs[0]
    return graph.node(tensor), views


def repeat_views(site: Site, views: Sequence[View], x: str) -> str:
    for view in views:
        x = view.repeat(site, x)
    return x
