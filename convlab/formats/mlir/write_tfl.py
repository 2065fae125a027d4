"""Writing the tfl dialect: OHWI filters, a bias on every convolution, and fused activations."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.conv import CONV_OPS
from convlab.core.geometry import Geometry
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import channel_axis
from convlab.core.tensors import Array, Quantization, Tensor
from convlab.formats.composites import find_composites
from convlab.formats.legalize import Expansion, legalize, separate_padding
from convlab.formats.mlir.exporter import Dialect, Exporter, used_nodes
from convlab.formats.mlir.outline import through_floats
from convlab.formats.mlir.syntax import Verbatim
from convlab.formats.mlir.tfl_ops import FUSED_ACTIVATIONS, POOLS, TFL_NAMES, TO_IHWO, TO_OHWI
from convlab.formats.mlir.translation import Unsupported
from convlab.formats.mlir.type_text import NONE, write_type
from convlab.formats.mlir.write_tf import signless, stated, tf_op
from convlab.ops.pooling import pool_geometry

_UNFUSED = {"fused_activation_function": "NONE"}
_BOUNDS = {"Maximum": -1, "Minimum": 1}


def _bounded(graph: Graph, node: Node) -> str | None:
    """What a Maximum with -1 or a Minimum with 1 is applied to."""
    if node.op not in _BOUNDS or not graph.type(node.output).is_float:
        return None
    for x, bound in (node.inputs, node.inputs[::-1]):
        value, kept = graph.known(bound), graph.type(x) == graph.type(node.output)
        if kept and value is not None and (value == _BOUNDS[node.op]).all():
            return x
    return None


def _pair_bounds(b: Expansion, node: Node) -> str | None:
    between = _bounded(b.graph, node)
    inner = b.graph.node(between) if between else node
    x = _bounded(b.graph, inner) if inner.op != node.op else None
    paired = x and len(b.graph.consumers(inner.output)) == 1 and between not in b.graph.outputs
    return b.op("ReluN1To1", x, name=node.name) if x and paired else None


def fused(graph: Graph) -> Graph:
    """The graph as LiteRT's converter groups it. Its other nodes may be left unused."""
    paired = legalize(graph, _pair_bounds)
    graph = Graph(used_nodes(paired), graph.outputs, graph.inputs)
    spots = {spot.nodes[-1]: spot.nodes for spot in find_composites(graph) if spot.nodes[1:]}

    def fuse(b: Expansion, node: Node) -> str | None:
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


def _window(geometry: Geometry, dilated: bool = False) -> dict[str, Any]:
    if not isinstance(geometry.padding, str) or (max(geometry.dilations) > 1 and not dilated):
        raise Unsupported
    letters = "dhw"[-len(geometry.kernel) :]
    attrs = {f"stride_{axis}": step for axis, step in zip(letters, geometry.strides)}
    if dilated:
        attrs |= {f"dilation_{axis}_factor": d for axis, d in zip(letters, geometry.dilations)}
    return attrs | {"padding": geometry.padding} | _UNFUSED


def _channels_last(
    out: Exporter, node: Node, name: str, inputs: Sequence[str], attrs: dict[str, Any]
) -> str:
    """An op on images, between transposes if the node has its channels first."""
    (result,) = out.types_of(node)
    if channel_axis(node, 0) != 1 or result.shape is None:
        return out.generic(name, inputs, attrs, [result])[0]
    order = [0, *range(2, len(result.shape)), 1]
    result = replace(result, shape=tuple(result.shape[axis] for axis in order))
    (y,) = out.generic(name, [out.transposed(inputs[0], order), *inputs[1:]], attrs, [result])
    return out.transposed(y, np.argsort(order).tolist())


def _zero_bias(out: Exporter, x: str, weights: str, length: int) -> str:
    given, scaled = out.type(x).quant, out.type(weights).quant
    if not (given and scaled):
        return out.constant(np.zeros(length, out.type(x).dtype), "zero_bias")
    scales = tuple(given.scales[0] * scale for scale in scaled.scales)
    quant = Quantization("int32", scales, (0,) * len(scales), 0 if scales[1:] else None)
    return out.constant(np.zeros(length, "int32"), "zero_bias", quant)


def _conv(out: Exporter, node: Node) -> str:
    conv = out.conv_of(node)
    *kernel, reads, filters = out.static_shape(conv.filter)
    attrs = _window(conv.geometry, dilated=True)
    attrs["fused_activation_function"] = FUSED_ACTIVATIONS.get(conv.activation or "", "NONE")
    channels = out.call(node).shape(rank=len(kernel) + 2)[conv.geometry.channel_axis]
    if len(kernel) == 3:
        name, weights = "tfl.conv_3d", conv.filter
    elif conv.depthwise or (reads == 1 and isinstance(channels, int) and channels > 1):
        filters *= reads
        attrs["depth_multiplier"] = filters // (reads if conv.depthwise else channels)
        name, weights = "tfl.depthwise_conv_2d", out.reshaped(conv.filter, (1, *kernel, filters))
    else:
        name, weights = "tfl.conv_2d", out.transposed(conv.filter, TO_OHWI)
    bias = conv.bias or _zero_bias(out, conv.x, weights, filters)
    y = _channels_last(out, node, name, [conv.x, weights, bias], attrs)
    unfusable = conv.activation and conv.activation not in FUSED_ACTIVATIONS
    return out.op(conv.activation, y) if conv.activation and unfusable else y


def _absent(out: Exporter) -> str:
    return out.custom('"tfl.no_value"() {value}', [], [NONE])[0]


def _transpose_conv(out: Exporter, node: Node) -> Sequence[str]:
    sizes, weights, x, *bias = node.inputs
    *kernel, reads, _ = out.static_shape(weights)
    geometry, types = Geometry.from_attrs(node.attrs, kernel), out.types_of(node)
    shape = types[0].shape or [None]
    if geometry.channels_first or out.type(sizes).shape != (4,) or shape[-1] != reads:
        raise Unsupported
    attrs = _window(geometry)
    inputs = [sizes, out.transposed(weights, TO_IHWO), x, *(bias or [_absent(out)])]
    return out.generic("tfl.transpose_conv", inputs, attrs, types)


def _fully_connected(out: Exporter, node: Node) -> Sequence[str]:
    x, weights, *bias = node.inputs
    flip_x, flip_weights = (
        node.attrs.get(single, node.attrs.get(stacked))
        for single, stacked in (("transpose_a", "adj_x"), ("transpose_b", "adj_y"))
    )
    if flip_x or len(out.static_shape(weights)) != 2:
        raise Unsupported
    weights = weights if flip_weights else out.transposed(weights, (1, 0))
    attrs = {"keep_num_dims": "Batch" in node.op, "weights_format": "DEFAULT"} | _UNFUSED
    inputs = [x, weights, *(bias or [_absent(out)])]
    return out.generic("tfl.fully_connected", inputs, attrs, out.types_of(node))


def _pool(out: Exporter, node: Node) -> str:
    geometry = pool_geometry(out.call(node))
    attrs = dict(zip(("filter_height", "filter_width"), geometry.kernel)) | _window(geometry)
    return _channels_last(out, node, POOLS[node.op], node.inputs, attrs)


def _bias_add(out: Exporter, node: Node) -> str:
    x, bias = node.inputs
    if channel_axis(node, 0) == 1:
        bias = out.reshaped(bias, (*out.static_shape(bias), *[1] * (out.rank(x) - 2)))
    return out.op("AddV2", x, bias, quant=node.quant)


def _concatenation(out: Exporter, node: Node) -> Sequence[str]:
    *parts, axis = node.inputs
    if (value := out.known(axis)) is None:
        raise Unsupported
    attrs = {"axis": value.item()} | _UNFUSED
    return out.generic("tfl.concatenation", parts, attrs, out.types_of(node))


def _identity(_: Exporter, node: Node) -> str:
    if node.quant:
        raise Unsupported
    return node.inputs[0]


_WRITERS: dict[str, Callable[[Exporter, Node], str | Sequence[str]]] = {
    **dict.fromkeys(CONV_OPS, _conv),
    **dict.fromkeys(POOLS, _pool),
    **dict.fromkeys(("Conv2DBackpropInput", "_FusedConv2DBackpropInput"), _transpose_conv),
    **dict.fromkeys(("MatMul", "_FusedMatMul", "_FusedBatchMatMulV2"), _fully_connected),
    "BiasAdd": _bias_add,
    "ConcatV2": _concatenation,
    "Identity": _identity,
}


def _tfl_op(out: Exporter, node: Node) -> str | Sequence[str]:
    if node.op in _WRITERS:
        return _WRITERS[node.op](out, node)
    if node.op not in TFL_NAMES:
        raise Unsupported
    types = out.types_of(node)
    more: dict[str, dict[str, Any]] = {
        **dict.fromkeys(("AddV2", "Sub", "Mul", "RealDiv"), _UNFUSED),
        **{op: {"num_splits": len(types)} for op in ("Split", "SplitV")},
        "Pack": {"values_count": len(node.inputs)},
        "Quantize": {"qtype": Verbatim(write_type(types[0]))},
        "Softmax": {"beta": 1.0},
        "StridedSlice": {"offset": False},
        "Unpack": {"num": len(types)},
    }
    return out.generic(TFL_NAMES[node.op], node.inputs, stated(node) | more.get(node.op, {}), types)


def _constant(name: str, literal: Callable[[Array], str], tensor: Tensor) -> list[str]:
    assert tensor.value is not None
    held = write_type(tensor.type)
    if not tensor.type.quant:
        return [f'{name} = "tfl.pseudo_const"() {{value = {literal(tensor.value)}}} : () -> {held}']
    attrs = f"{{qtype = {held}, value = {literal(signless(tensor.value))}}}"
    return [f'{name} = "tfl.pseudo_qconst"() {attrs} : () -> {held}']


TFL = Dialect("tfl", fused, (_tfl_op, through_floats, tf_op), _constant)
