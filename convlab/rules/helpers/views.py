"""Ops that only relabel axes. Rules look through them, as to a 1-D convolution."""

from collections.abc import Sequence
from dataclasses import dataclass

from convlab.core.axes import Axes
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.relabel.nodes import axes_of
from convlab.relabel.paths import literal
from convlab.rewrite import Site

VIEW_OPS = ("Identity", "ExpandDims", "Squeeze", "Reshape")  # these keep the order of the cells


@dataclass(frozen=True)
class View(Axes):
    node: Node

    def repeat(self, site: Site, x: str) -> str:
        """The same view of a tensor of other sizes, which a Reshape's fixed shape would not fit."""
        for move in literal((1,) * self.rank, self):
            x = move.add(site, x, self.node.name)
        return x


def view_of(
    graph: Graph, node: Node, rank: int | None = None, keep: Sequence[int] = ()
) -> View | None:
    axes = axes_of(graph, node, rank, keep)
    return View(axes.rank, axes.origins, node) if axes else None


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
