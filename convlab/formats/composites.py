"""Fusable spots: a convolution with the bias and the activation that only it feeds."""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass

from convlab.core.conv import CONV_OPS, Conv
from convlab.core.graph import Graph, sole_reader
from convlab.core.node import Node
from convlab.core.op import channel_axis
from convlab.ops.activations import ACTIVATIONS


@dataclass(frozen=True)
class Composite:
    """`nodes` are in execution order; only the last one's result is used outside."""

    name: str
    nodes: tuple[Node, ...]


def _followed_by(graph: Graph, node: Node, ops: Collection[str]) -> Node | None:
    reader = sole_reader(graph, node.output)
    return reader if reader and reader.op in ops else None


def _spot(graph: Graph, node: Node, conv: Conv) -> tuple[str, tuple[Node, ...]]:
    """What the spot that starts at a convolution is called, and its nodes."""
    nodes, biased, activation = [node], bool(conv.bias), conv.activation
    rank = len(conv.geometry.kernel)
    add = None if biased or activation else _followed_by(graph, node, ["BiasAdd"])
    if add and channel_axis(add, rank + 2) == conv.geometry.channel_axis:
        nodes, biased = [node, add], True
    if not activation and (last := _followed_by(graph, nodes[-1], ACTIVATIONS)):
        nodes, activation = [*nodes, last], last.op
    kind = f"{'depthwise_' * conv.depthwise}conv{rank}d"
    extras = "_and_".join(["bias"] * biased + ([activation.lower()] if activation else []))
    return f"{kind}_with_{extras}" if extras else kind, tuple(nodes)


def find_composites(graph: Graph) -> list[Composite]:
    """One for each convolution, named as TensorFlow's quantizer names its lifted functions."""
    found, counts = [], Counter[str]()
    for node in graph.nodes:
        if node.op in CONV_OPS and not node.opaque:
            kind, nodes = _spot(graph, node, graph.conv(node))
            counts[kind] += 1
            found.append(Composite(f"composite_{kind}_fn_{counts[kind]}", nodes))
    return found
