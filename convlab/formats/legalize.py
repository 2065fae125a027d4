"""Spelling out what a format cannot say in one node. Every tensor keeps its name and its value."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import CONV_OPS
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.core.tensors import Tensor
from convlab.ops.fake_quant import FAKE_QUANT_OPS


class Expansion(Builder):
    """A builder whose nodes can read the tensors of a graph."""

    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph

    def _tensor(self, name: str) -> Tensor:
        return self._tensors.get(name) or self.graph.tensor(name)

    def _taken(self, name: str) -> bool:
        return name in self._tensors or name in self.graph

    def take(self, result: str, name: str) -> list[Node]:
        """The nodes added since the last call, with `result` renamed."""
        nodes, self._nodes = self._nodes, []
        return [node.renamed({result: name}) for node in nodes]


# Adds the nodes that replace a node and returns their result, or returns None to keep the node.
Lowering: TypeAlias = Callable[[Expansion, Node], str | None]


def legalize(graph: Graph, *lowerings: Lowering) -> Graph:
    """Apply each lowering in turn to every node that is not opaque."""
    for lower in lowerings:
        expansion, nodes, changed = Expansion(graph), list[Node](), False
        for node in graph.nodes:
            result = None if node.opaque else lower(expansion, node)
            nodes += [node] if result is None else expansion.take(result, node.output)
            changed |= result is not None
        if changed:
            graph = Graph(nodes, graph.outputs, graph.inputs, graph.metadata)
    return graph


def unfuse(b: Expansion, node: Node) -> str | None:
    """A fused float op as the plain op, a BiasAdd and an activation."""
    if not node.op.startswith("_Fused") or node.quant:
        return None
    if node.op not in CONV_OPS:
        op = node.op.removeprefix("_Fused")
        y = b.op(op, *node.inputs[:-1], name=f"{node.name}/product", **node.attrs)
        return b.bias_add(y, node.inputs[-1], node.attrs.get("data_format") == "NCHW", node.name)
    conv = b.graph.conv(node)
    y = b.add_conv(replace(conv, bias=None, activation=None), f"{node.name}/conv")
    if conv.bias:
        y = b.bias_add(y, conv.bias, conv.geometry.channels_first, f"{node.name}/bias_add")
    return b.op(conv.activation, y, name=node.name) if conv.activation else y


def separate_padding(b: Expansion, node: Node) -> str | None:
    """Explicit padding as SAME or VALID if it is that, or else as a Pad and a slice in front."""
    if node.op not in CONV_OPS or node.attrs["padding"] != "EXPLICIT":
        return None
    conv = b.graph.conv(node)
    geometry, x = conv.geometry, conv.x
    shape = b.graph.call(node).shape(rank=len(geometry.kernel) + 2)
    padding = geometry.name_padding(geometry.pads(shape), shape)
    if not isinstance(padding, str):
        amounts, padding = np.array(geometry.all_axes(padding, (0, 0))), "VALID"
        if amounts.max() > 0:  # first, since a crop may reach into the other side's padding
            x = b.pad(x, np.maximum(amounts, 0).tolist(), f"{node.name}/pad")
        if amounts.min() < 0:
            x = b.crop(x, np.maximum(-amounts, 0).tolist(), f"{node.name}/crop")
    return b.add_conv(replace(conv, x=x, geometry=replace(geometry, padding=padding)), node.name)


def tensorflow_padding(b: Expansion, node: Node) -> str | None:
    """TensorFlow takes explicit padding in 2-D only, and none that is negative."""
    amounts = node.attrs.get("explicit_paddings")
    illegal = amounts and ("3D" in node.op or min(amounts) < 0)
    return separate_padding(b, node) if illegal else None


def tensorflow_activations(b: Expansion, node: Node) -> str | None:
    """LiteRT's activations in the ops that TensorFlow has."""
    if node.op not in ("ReluN1To1", "HardSwish", "PRelu") or b.type(node.inputs[0]).quant:
        return None
    x = node.inputs[0]

    def apply(op: str, *operands: str | int) -> str:
        typed = (o if isinstance(o, str) else np.array(o, b.type(x).dtype) for o in operands)
        return b.op(op, *typed, name=f"{node.name}/{op}")

    if node.op == "ReluN1To1":
        return apply("Maximum", apply("Minimum", x, 1), -1)
    if node.op == "HardSwish":
        return apply("RealDiv", apply("Mul", x, apply("Relu6", apply("AddV2", x, 3))), 6)
    return apply("AddV2", apply("Relu", x), apply("Mul", apply("Minimum", x, 0), node.inputs[1]))


def matrix_bias(b: Expansion, node: Node) -> str | None:
    """In a matrix the second axis is the last, and TensorFlow accepts only that way to say it."""
    if node.op != "BiasAdd" or node.attrs["data_format"] == "NHWC":
        return None
    x, bias = node.inputs
    return b.bias_add(x, bias, name=node.name) if len(b.type(x).shape or ()) == 2 else None


TO_TENSORFLOW = (unfuse, tensorflow_padding, tensorflow_activations, matrix_bias)

_UNTYPED = (
    *("Const", "Placeholder", "LogicalAnd", "LogicalNot", "LogicalOr"),
    *FAKE_QUANT_OPS,
)
_OWN_TYPE_NAMES = {
    **{op: dict[str, int]() for op in _UNTYPED},
    **{op: {"Tidx": 1} for op in ("All", "Any")},
    "Cast": {"SrcT": 0},
    "GatherV2": {"Tparams": 0, "Tindices": 1, "Taxis": 2},
    "Range": {"Tidx": 0},
    "SelectV2": {"T": 1},
}
_BESIDE_T = {
    **{op: {"Tidx": 1} for op in ("ArgMax", "ArgMin", "Max", "Mean", "Min", "Prod", "Sum")},
    **{op: {"Tidx": 1} for op in ("BroadcastTo", "ReverseV2")},
    **{op: {"Tpaddings": 1} for op in ("Pad", "PadV2", "MirrorPad")},
    **{op: {"Index": 1} for op in ("Slice", "StridedSlice")},
    "BatchToSpaceND": {"Tblock_shape": 1, "Tcrops": 2},
    "ConcatV2": {"Tidx": -1},
    "Conv3DBackpropInputV2": {"Tshape": 0},
    "ExpandDims": {"Tdim": 1},
    "Fill": {"index_type": 0},
    "FusedBatchNormV3": {"U": 1},
    "Reshape": {"Tshape": 1},
    "SpaceToBatchND": {"Tblock_shape": 1, "Tpaddings": 2},
    "SplitV": {"Tlen": 1},
    "Tile": {"Tmultiples": 1},
    "Transpose": {"Tperm": 1},
    "UnsortedSegmentSum": {"Tindices": 1, "Tnumsegments": 2},
}


def typed_operands(op: str) -> dict[str, int]:
    """The attributes in which TensorFlow repeats an operand's element type, with that operand."""
    return _OWN_TYPE_NAMES.get(op, {"T": OPS[op].data.start or 0} | _BESIDE_T.get(op, {}))


def dtype_attrs(graph: Graph, node: Node) -> dict[str, str]:
    """The values of a node's `typed_operands`, as NumPy names."""
    return {key: graph.type(node.inputs[at]).dtype for key, at in typed_operands(node.op).items()}
