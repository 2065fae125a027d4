"""A graph's nodes in a line, so that every group of the map is one stretch of it."""

import operator
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.draw.labels import is_folded

_MOST_CANDIDATES = 32  # keeps the ordering linear in a very wide graph


@dataclass(frozen=True, eq=False)
class Flow:
    """A node's index in `nodes` is its place. Constants have none; each node follows its sources.

    `sizes` are the places that compute with the shapes of tensors, and not with their values.
    """

    graph: Graph
    nodes: Sequence[Node]
    places: dict[str, int]
    sources: Sequence[Sequence[int]]
    sizes: set[int]

    @staticmethod
    def of(graph: Graph) -> "Flow":
        boxes = [node for node in graph.nodes if not is_folded(graph, node.output)]
        nodes = _ordered(boxes)
        sources = _sources(nodes)
        sizes: set[int] = set()
        for place, node in enumerate(nodes):
            if sources[place] and (
                graph.known(node.output) is not None or sizes.issuperset(sources[place])
            ):
                sizes.add(place)
        places = {node.name: place for place, node in enumerate(nodes)}
        return Flow(graph, nodes, places, sources, sizes)

    def data_sources(self, place: int) -> list[int]:
        return [source for source in self.sources[place] if source not in self.sizes]


def own_name(node: Node) -> str:
    """The converter joins the names of all that it fused or shared. The first is the node's."""
    return node.name.partition(";")[0]


def name_path(node: Node) -> list[str]:
    return own_name(node).strip("/").split("/")


def _sources(nodes: Sequence[Node]) -> list[list[int]]:
    producers = {name: index for index, node in enumerate(nodes) for name in node.outputs}
    return [sorted({producers[n] for n in node.inputs if n in producers}) for node in nodes]


def _ordered(nodes: Sequence[Node]) -> list[Node]:
    """An execution order that finishes a name scope, or else a branch, before it begins another."""
    sources, paths = _sources(nodes), [name_path(node) for node in nodes]
    readers: list[list[int]] = [[] for _ in nodes]
    for index, read in enumerate(sources):
        for source in read:
            readers[source].append(index)
    waiting = [len(read) for read in sources]
    ready = [index for index in reversed(range(len(nodes))) if not waiting[index]]
    order: list[int] = []
    while ready:
        last = paths[order[-1]] if order else []
        latest_first = range(len(ready))[: -_MOST_CANDIDATES - 1 : -1]
        nearest = max(latest_first, key=lambda at: _nearness(last, paths[ready[at]]))
        order.append(ready.pop(nearest))
        for reader in reversed(readers[order[-1]]):
            waiting[reader] -= 1
            if not waiting[reader]:
                ready.append(reader)
    return [nodes[index] for index in order]


def _nearness(last: Sequence[str], path: Sequence[str]) -> tuple[int, bool]:
    """How many scopes a name shares with the last one, and whether it begins no further scope."""
    shared = sum(1 for _ in takewhile(bool, map(operator.eq, last, path)))
    return shared, len(path) <= shared + 1
