"""Clearing relabelling ops out of a whole graph at once, for a writer that has just added many."""

from collections.abc import Callable
from dataclasses import replace

from convlab.core.builder import Builder
from convlab.core.graph import Graph, has_one_reader
from convlab.core.node import Node
from convlab.relabel.nodes import behind, path_of
from convlab.relabel.plan import Plan
from convlab.relabel.regions import options_at
from convlab.relabel.weights import flattening, without_transpose


def settled(graph: Graph, summed_axis: Callable[[Node], int | None] = lambda node: None) -> Graph:
    """The graph with as few relabelling ops as are found. A name that lasts keeps its value.

    `summed_axis` says of a dense layer which axis of its weights it sums over.
    """
    while True:
        b = Builder(base=graph)
        if not (new := _sweep(b, graph) or _into_weights(b, graph, summed_axis)):
            return graph
        graph = _replaced(b, graph, new)


def _sweep(b: Builder, graph: Graph) -> dict[str, str]:
    """Carry out plans that have no tensor in common, so that each gains what it would alone."""
    new: dict[str, str] = {}
    taken: set[str] = set()
    for node in graph.nodes:
        if node.output not in taken and path_of(graph, node) is not None:
            plan = Plan(graph, roots=[behind(graph, node.output)[0]])
            plans = [plan] if plan.gains else options_at(graph, node).plans
            if plans and plans[0].gains and taken.isdisjoint(plans[0].tensors):
                taken |= plans[0].tensors
                new |= plans[0].build(b)
    return new


def _into_weights(
    b: Builder, graph: Graph, summed_axis: Callable[[Node], int | None]
) -> dict[str, str]:
    new = {}
    for node in graph.nodes:
        if (axis := summed_axis(node)) is not None and graph.tensor(node.inputs[1]).constant:
            found = flattening(graph, node.inputs[0])
            if found and all(has_one_reader(graph, n.output) for n in found.nodes):
                new[node.output] = without_transpose(b, graph, node, found, axis)
    return new


def _replaced(b: Builder, graph: Graph, new: dict[str, str]) -> Graph:
    """A new tensor takes the name of the first that it replaces; a further output needs a copy."""
    names: dict[str, str] = {}
    for old in sorted(new, key=lambda name: name not in graph.outputs):
        if new[old] not in graph and new[old] not in names:
            names[new[old]] = old
        elif old in graph.outputs:
            names[b.op("Identity", new[old])] = old
        else:
            names[old] = names.get(new[old], new[old])
    unused = {old: f"{old}/replaced" for old in new}
    nodes = [
        replace(node.renamed(unused), inputs=node.renamed(names).inputs)
        if set(node.outputs) & new.keys()
        else node.renamed(names)
        for node in graph.nodes
    ]
    whole = Graph([*nodes, *(node.renamed(names) for node in b.added)], graph.outputs, graph.inputs)
    carried = (node.output for node in graph.nodes if node.opaque)
    needed = whole.ancestors([*graph.inputs, *graph.outputs, *carried])
    return Graph(needed, graph.outputs, graph.inputs, graph.metadata)
