"""Spelling out the bias and the activation of fused convolutions, so that each can be looked at."""

from collections.abc import Iterable
from dataclasses import replace

from convlab.core.builder import Builder
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import op_of, role


def unfused(graph: Graph, nodes: Iterable[Node]) -> tuple[Graph, list[Node]]:
    """The graph with these nodes taken apart, and the nodes that they have become.

    A quantized convolution stays whole, since it rounds only once, after its activation.
    """
    b, kept, fused, placed = Builder(base=graph), [], [], []
    for node in nodes:
        if role(node) != "conv" or not op_of(node).unfused or _is_quantized(graph, node):
            kept.append(node)
            continue
        conv, first = graph.conv(node), len(b.added)
        y = b.add_conv(replace(conv, bias=None, activation=None), f"{node.name}/sum")
        if conv.bias:
            y = b.bias_add(y, conv.bias, conv.geometry.channels_first, f"{node.name}/bias")
        if conv.activation:
            y = b.op(conv.activation, y, name=f"{node.name}/activation")
        parts = [part.renamed({y: node.output}) for part in b.added[first:]]
        start, end = max(map(graph.position, node.inputs)), graph.position(node.output)
        placed += [(end - (end - start) * at / 3, part) for at, part in enumerate(parts[::-1])]
        fused.append(node)
    return graph.edit(fused, placed) if fused else graph, [*kept, *(node for _, node in placed)]


def _is_quantized(graph: Graph, node: Node) -> bool:
    return bool(node.quant or graph.type(graph.conv(node).x).quant)
