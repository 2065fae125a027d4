"""A graph in the ops that TensorFlow has, and each of its nodes as one of those."""

import warnings
from collections.abc import Iterator, Sequence

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import CONV_OPS, TRANSPOSED_OPS, Conv, conv_of
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import Call, UnknownRank, has_channels_first
from convlab.core.respelling import (
    as_chain,
    as_convolution,
    group_count,
    transposed_crops,
    with_filled_kernel,
)
from convlab.core.tensors import TensorType, differ
from convlab.formats.dialects.foreign import ForeignOp, typed_attrs
from convlab.formats.dialects.legalize import (
    decomposing,
    legalize,
    round_ties_first,
    separate_padding,
    unfuse,
)
from convlab.ops.backprop import forward
from convlab.ops.conv import BACKPROP_OPS
from convlab.support.errors import ConvlabWarning

_GRADIENTS = [op for pair in BACKPROP_OPS.values() for op in pair]


def prepare(graph: Graph, runnable: bool) -> Graph:
    """A `runnable` graph keeps to what stock kernels take; another stays close to this one."""
    graph = legalize(graph, decomposing(_is_native))
    if runnable:
        return legalize(graph, unfuse, *_FOR_THE_CPU, _padding, expand_activations, _matrix_bias)
    return legalize(graph, _unfuse_unless_conv_2d, _padding, expand_activations, round_ties_first)


def lower(node: Node, types: Sequence[TensorType] = ()) -> ForeignOp:
    attrs = typed_attrs(node)
    if _is_3d(node) and not attrs.get("explicit_paddings"):
        attrs.pop("explicit_paddings", None)
    return ForeignOp("tf", node.op, node.inputs, attrs, types, node.outputs)


def takes_padding(node: Node) -> bool:
    """TensorFlow takes explicit padding in 2-D only, and none that is negative."""
    amounts = node.attrs.get("explicit_paddings")
    return not amounts or not (_is_3d(node) or min(amounts) < 0)


def _is_native(call: Call) -> bool:
    """TensorFlow's Einsum has one or two operands, and an equation that states its result."""
    equation = call.node.attrs.get("equation", "")
    return len(call.inputs) <= 2 and "->" in equation and " " not in equation


def _is_3d(node: Node) -> bool:
    return len(node.attrs.get("strides", ())) == 5


def _padding(b: Builder, graph: Graph, node: Node) -> str | None:
    return None if takes_padding(node) else separate_padding(b, graph, node)


def _unfuse_unless_conv_2d(b: Builder, graph: Graph, node: Node) -> str | None:
    fused = node.attrs.get("fused_ops", ())
    exists = node.op == "_FusedConv2D" and "BiasAdd" in fused and "ReluN1To1" not in fused
    return None if exists and b.type(node.inputs[0]).is_float else unfuse(b, graph, node)


def expand_activations(b: Builder, graph: Graph, node: Node) -> str | None:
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


def _matrix_bias(b: Builder, graph: Graph, node: Node) -> str | None:
    """In a matrix the second axis is the last, and TensorFlow accepts only that way to say it."""
    if node.op != "BiasAdd" or node.attrs["data_format"] == "NHWC":
        return None
    x, bias = node.inputs
    return b.bias_add(x, bias, name=node.name) if len(b.type(x).shape or ()) == 2 else None


def _undilated_transpose(b: Builder, graph: Graph, node: Node) -> str | None:
    if node.op not in TRANSPOSED_OPS or max(node.attrs["dilations"]) == 1:
        return None
    conv, crops, groups = graph.conv(node), transposed_crops(graph, node), group_count(graph, node)
    if crops and groups and max(conv.geometry.strides) == 1 and b.type(conv.filter).static_shape:
        return b.add_conv(as_convolution(b, conv, crops, groups, node.name), node.name)
    return _filled(b, conv, node.name)


def _undilated(b: Builder, graph: Graph, node: Node) -> str | None:
    """Only Conv2D has a dilation on the CPU. The others get a chain, as in TensorFlow's Python."""
    if node.op not in CONV_OPS or node.op == "Conv2D" or max(node.attrs["dilations"]) == 1:
        return None
    conv = graph.conv(node)
    if max(conv.geometry.strides) == 1 and b.type(conv.x).shape is not None:
        return as_chain(b, conv, f"{node.name}/phases")
    return _filled(b, conv, node.name)


def _filled(b: Builder, conv: Conv, name: str) -> str | None:
    if b.type(conv.filter).static_shape is None:
        return None
    return b.add_conv(with_filled_kernel(b, conv, [1] * len(conv.geometry.kernel), name), name)


def _bias_after_groups(b: Builder, graph: Graph, node: Node) -> str | None:
    """TensorFlow runs a grouped Conv2D, but fuses it with a BiasAdd into a kernel that does not."""
    if node.op != "BiasAdd" or node.attrs["data_format"] != "NHWC":
        return None
    source = graph.node(node.inputs[0])
    grouped = source.op == "Conv2D" and not source.opaque and (group_count(graph, source) or 1) > 1
    return b.op("AddV2", *node.inputs, name=node.name) if grouped else None


_FOR_THE_CPU = (_undilated_transpose, _undilated, _bias_after_groups)


def _cpu_gaps(graph: Graph, node: Node) -> Iterator[str]:
    """What TensorFlow's stock CPU kernels reject or ignore in a node."""
    if "strides" in node.attrs and has_channels_first(node):
        yield f"{node.op} with channels first"
    if node.op != "Conv2D" and max(node.attrs.get("dilations", [1])) > 1:
        yield f"dilated {node.op}"
    if node.op not in (*CONV_OPS, *_GRADIENTS) or node.op == "Conv2D":
        return
    try:
        call = forward(graph.call(node)) if node.op in _GRADIENTS else graph.call(node)
    except UnknownRank:
        return
    conv = conv_of(call)
    rank = len(conv.geometry.kernel) + 2
    if conv.depthwise and len(set(conv.geometry.strides)) > 1:
        yield f"{node.op} with unequal strides"
    if differ(call.shape(0, rank)[conv.geometry.channel_axis], call.shape(1, rank)[-2]):
        yield f"grouped {node.op}"


def warn_of_cpu_gaps(graph: Graph) -> None:
    found: dict[str, list[str]] = {}
    for node in graph.nodes:
        for gap in () if node.opaque else _cpu_gaps(graph, node):
            found.setdefault(gap, []).append(node.name)
    for gap, (first, *others) in found.items():
        nodes = f"{first!r} and {len(others)} more" if others else repr(first)
        warnings.warn(
            f"TensorFlow's stock CPU kernels do not run {gap} ({nodes}). Optimizing for the target"
            " tensorflow respells what it can.",
            ConvlabWarning,
            stacklevel=2,
        )
