"""Spelling out what a format cannot say in one node. Every tensor keeps its name and its value."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import CONV_OPS, TRANSPOSED_OPS, UNFUSED
from convlab.core.graph import Graph, fixed_value
from convlab.core.node import Node
from convlab.core.op import OPS, Call, UnknownRank
from convlab.core.respelling import group_count, transposed_crops
from convlab.ops.space_to_batch import PAIR_OPS
from convlab.support.errors import GraphError

FUSED_CONVS = tuple(UNFUSED)
# The other ops that take a bias as their last operand, and what they are without it.
FUSED_PRODUCTS = {f"_Fused{op}": op for op in ("MatMul", "BatchMatMulV2")}

# Adds the nodes that replace a node and returns their result, or returns None to keep the node.
Expansion: TypeAlias = Callable[[Builder, Graph, Node], str | None]


def legalize(graph: Graph, *expansions: Expansion) -> Graph:
    """Apply each expansion in turn to every node that is not opaque."""
    for expand in expansions:
        b, nodes = Builder(base=graph), list[Node]()
        for node in graph.nodes:
            start = len(b.added)
            result = None if node.opaque else expand(b, graph, node)
            if result is None:
                nodes.append(node)
            else:
                nodes += [new.renamed({result: node.output}) for new in b.added[start:]]
        if b.added:
            graph = Graph(nodes, graph.outputs, graph.inputs, graph.metadata)
    return graph


def used_nodes(graph: Graph) -> list[Node]:
    """The inputs, the unknown ops, which may have effects, and what they and the outputs need."""
    carried = (node.output for node in graph.nodes if node.opaque)
    return graph.ancestors([*graph.inputs, *graph.outputs, *carried])


def unfuse(b: Builder, graph: Graph, node: Node) -> str | None:
    """A fused float op as the plain op, a BiasAdd and an activation."""
    if node.op not in (*FUSED_CONVS, *FUSED_PRODUCTS) or node.quant:
        return None
    if node.op in FUSED_PRODUCTS:
        y = b.op(
            FUSED_PRODUCTS[node.op], *node.inputs[:-1], name=f"{node.name}/product", **node.attrs
        )
        return b.bias_add(y, node.inputs[-1], name=node.name)
    conv = graph.conv(node)
    y = b.add_conv(replace(conv, bias=None, activation=None), f"{node.name}/conv")
    if conv.bias:
        y = b.bias_add(y, conv.bias, conv.geometry.channels_first, f"{node.name}/bias_add")
    return b.op(conv.activation, y, name=node.name) if conv.activation else y


def decomposing(native: Callable[[Call], bool] = lambda call: False) -> Expansion:
    """Float ops that can be made of simpler ones as those, unless the format has them `native`."""

    def expand(b: Builder, graph: Graph, node: Node) -> str | None:
        decompose = OPS[node.op].decompose
        if not decompose or any(graph.type(name).quant for name in node.inputs):
            return None
        try:
            return None if native(call := graph.call(node)) else decompose(b, call)
        except UnknownRank:
            problem = "this format needs it spelled out, for which its operands need known ranks"
            raise GraphError(node.name, node.op, problem) from None

    return expand


def separate_padding(b: Builder, graph: Graph, node: Node) -> str | None:
    """Explicit padding as SAME or VALID if it is that, or else as a Pad and a slice in front."""
    if node.op not in (*CONV_OPS, *TRANSPOSED_OPS) or node.attrs["padding"] != "EXPLICIT":
        return None
    if node.op in TRANSPOSED_OPS:
        return _separate_crops(b, graph, node)
    conv = graph.conv(node)
    geometry, x = conv.geometry, conv.x
    shape = graph.call(node).shape(rank=len(geometry.kernel) + 2)
    padding = geometry.name_padding(geometry.pads(shape), shape)
    if not isinstance(padding, str):
        amounts, padding = np.array(geometry.all_axes(padding, (0, 0))), "VALID"
        if amounts.max() > 0:  # first, since a crop may reach into the other side's padding
            x = b.pad(x, np.maximum(amounts, 0).tolist(), f"{node.name}/pad")
        if amounts.min() < 0:
            x = b.crop(x, np.maximum(-amounts, 0).tolist(), f"{node.name}/crop")
    return b.add_conv(replace(conv, x=x, geometry=replace(geometry, padding=padding)), node.name)


def _separate_crops(b: Builder, graph: Graph, node: Node) -> str | None:
    """The padding of a transposed convolution is a slice behind it."""
    conv, shape = graph.conv(node), graph.type(node.output).shape
    geometry, x = conv.geometry, conv.x
    padding = geometry.name_padding(geometry.pads(shape), shape) if shape else None
    if isinstance(padding, str):
        return b.add_conv(replace(conv, geometry=replace(geometry, padding=padding)), node.name)
    crops, groups = transposed_crops(graph, node), group_count(graph, node)
    if crops is None or groups is None:
        return None
    amounts = np.array(geometry.all_axes(crops, (0, 0)))
    strides = np.array(geometry.all_axes(geometry.strides, 1))[:, None]
    more = np.maximum(-(amounts // strides), 0)  # zeros in the input give the cells that are added
    x = b.pad(x, more.tolist(), f"{node.name}/pad") if more.any() else x
    whole = replace(conv, x=x, geometry=replace(geometry, padding="VALID"))
    y, left = b.add_transposed(whole, groups, f"{node.name}/whole"), amounts + more * strides
    return b.crop(y, left.tolist(), node.name) if left.any() else y


def round_ties_first(b: Builder, graph: Graph, node: Node) -> str | None:
    """Only StableHLO and ONNX quantize ties to even. Elsewhere a Round in front leaves no ties."""
    if node.op != "Quantize" or not node.attrs["ties_to_even"] or not node.quant:
        return None
    y = node.inputs[0]
    scales, zero_points = node.quant.parameters(0 if node.quant.axis is None else len(b.shape(y)))
    offsets = zero_points.astype("float32")
    y = b.op("RealDiv", y, scales, name=f"{node.name}/steps")
    if node.attrs["round_first"]:
        y = b.op("Round", y, name=f"{node.name}/round")
    else:
        y = b.op("Round", b.add(y, offsets, f"{node.name}/add"), name=f"{node.name}/round")
        y = b.op("Sub", y, offsets, name=f"{node.name}/sub")
    y = b.mul(y, scales, f"{node.name}/mul")
    return b.op("Quantize", y, name=node.name, quant=node.quant)


def blocks_channels_last(b: Builder, graph: Graph, node: Node) -> str | None:
    """A SpaceToBatchND or BatchToSpaceND of channels-first cells, between two Transposes."""
    if node.op not in PAIR_OPS:
        return None
    (x, *settings), rank = node.inputs, len(graph.type(node.output).shape or ())
    block, margins = (fixed_value(graph, name) for name in settings)
    if block is None or margins is None or not 1 < len(block) == rank - 1:
        return None
    if block[0] != 1 or margins[0].any():
        return None
    x = b.transpose(x, [0, *range(2, rank), 1], f"{node.name}/channels_last")
    y = b.op(node.op, x, block[1:], margins[1:], name=f"{node.name}/blocks", quant=node.quant)
    return b.transpose(y, [0, rank - 1, *range(1, rank - 1)], node.name)
