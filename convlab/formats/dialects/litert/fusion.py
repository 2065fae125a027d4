"""Grouping a graph as LiteRT's converter would, for a text that shows its operators."""

from dataclasses import replace

from convlab.core.builder import Builder
from convlab.core.graph import Graph, has_one_reader
from convlab.core.node import Node
from convlab.formats.composites import find_composites
from convlab.formats.dialects.legalize import (
    decomposing,
    legalize,
    round_ties_first,
    separate_padding,
    used_nodes,
)
from convlab.formats.dialects.litert.gelu import gather_gelu
from convlab.formats.dialects.litert.table import (
    BUILTINS,
    FUSED_ACTIVATIONS,
    TAKE_ACTIVATION,
    is_native,
)

_BOUNDS = {"Maximum": -1, "Minimum": 1}
_HOSTS = {"BiasAdd", *(BUILTINS[name].op for name in TAKE_ACTIVATION)}


def _bounded(graph: Graph, node: Node) -> str | None:
    """What a Maximum with -1 or a Minimum with 1 is applied to."""
    if node.op not in _BOUNDS or not graph.type(node.output).is_float:
        return None
    for x, bound in (node.inputs, node.inputs[::-1]):
        value, kept = graph.known(bound), graph.type(x) == graph.type(node.output)
        if kept and value is not None and (value == _BOUNDS[node.op]).all():
            return x
    return None


def _pair_bounds(b: Builder, graph: Graph, node: Node) -> str | None:
    between = _bounded(graph, node)
    inner = graph.node(between) if between else node
    x = _bounded(graph, inner) if inner.op != node.op else None
    return (
        b.op("ReluN1To1", x, name=node.name) if x and has_one_reader(graph, inner.output) else None
    )


def fused(graph: Graph) -> Graph:
    """The graph as LiteRT's converter groups it. Its other nodes may be left unused."""
    paired = legalize(graph, _pair_bounds, gather_gelu)
    graph = Graph(used_nodes(paired), graph.outputs, graph.inputs)
    spots = {spot.nodes[-1]: spot.nodes for spot in find_composites(graph) if spot.nodes[1:]}

    def fuse(b: Builder, graph: Graph, node: Node) -> str | None:
        if node not in spots or any(graph.type(part.output).quant for part in spots[node]):
            return None
        conv = graph.conv(spots[node][0])
        for part in spots[node][1:]:
            is_bias = part.op == "BiasAdd"
            conv = (
                replace(conv, bias=part.inputs[1]) if is_bias else replace(conv, activation=part.op)
            )
        return b.add_conv(conv, node.name)

    return legalize(graph, fuse, separate_padding)


def activation_host(graph: Graph, node: Node) -> Node | None:
    """If the node is an activation that a file holds inside another operator, that one's node."""
    if node.op not in FUSED_ACTIVATIONS or node.opaque:
        return None
    (between,) = node.inputs
    host, origin = graph.node(between), graph.metadata.get("tflite")
    inner = len(graph.consumers(between)) == 1 and between not in graph.outputs
    if host.op not in _HOSTS or not inner or (origin and between in origin.indices):
        return None
    return host if graph.type(between) == graph.type(node.output) else None


def prepare(graph: Graph) -> Graph:
    return legalize(fused(graph), round_ties_first, decomposing(is_native))
