"""Spelling out the bias and the activation of fused convolutions, so that each can be looked at."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, count

from convlab.core.graph import Graph
from convlab.core.inference import complete
from convlab.core.node import Node
from convlab.core.op import op_of, role


def unfused(graph: Graph, nodes: Iterable[Node]) -> tuple[Graph, list[Node]]:
    """The graph with these nodes taken apart, and the nodes that they have become.

    A quantized convolution stays whole, since it rounds only once, after its activation.
    """
    kept, fused, placed = [], [], []
    for node in nodes:
        if role(node) != "conv" or not op_of(node).unfused or _is_quantized(graph, node):
            kept.append(node)
            continue
        parts = _parts(graph, node)
        start, end = max(map(graph.position, node.inputs)), graph.position(node.output)
        placed += [(end - (end - start) * at / 3, part) for at, part in enumerate(parts[::-1])]
        fused.append(node)
    return graph.edit(fused, placed) if fused else graph, [*kept, *(node for _, node in placed)]


def _parts(graph: Graph, node: Node) -> list[Node]:
    """Plain nodes, and no builder's, since `edit` infers their types."""
    conv = graph.conv(node)
    plain = replace(conv, bias=None, activation=None)
    stages = [("sum", plain.op, plain.inputs, plain.attrs)]
    if conv.bias:
        layout = "NCHW" if conv.geometry.channels_first else "NHWC"
        stages.append(("bias", "BiasAdd", (conv.bias,), {"data_format": layout}))
    if conv.activation:
        stages.append(("activation", conv.activation, (), {}))
    parts: list[Node] = []
    for number, (label, op, operands, attrs) in enumerate(stages, 1):
        name = node.output if number == len(stages) else _free_name(graph, f"{node.output}/{label}")
        earlier = parts[-1].outputs if parts else ()
        parts.append(complete(Node(name, op, (*earlier, *operands), attrs)))
    return parts


def _free_name(graph: Graph, wanted: str) -> str:
    return next(
        name for name in chain([wanted], (f"{wanted}_{n}" for n in count(1))) if name not in graph
    )


def _is_quantized(graph: Graph, node: Node) -> bool:
    return bool(node.quant or graph.type(graph.conv(node).x).quant)
