"""convlab's nodes in StableHLO, which has padding as numbers and explicit broadcasts."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import conv_of
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import channel_axis
from convlab.core.tensors import NUMERIC_DTYPES, TensorType
from convlab.formats.dialects.foreign import ForeignOp, Lowering, emit
from convlab.formats.dialects.legalize import decomposing, legalize, unfuse
from convlab.formats.dialects.stablehlo.table import (
    BINARY,
    CLAMPS,
    COMPARISONS,
    LOGIC,
    REDUCTIONS,
    UNARY,
    neutral_element,
)
from convlab.formats.dialects.tensorflow.lowering import expand_activations
from convlab.formats.draft import Draft, Unsupported
from convlab.ops.pooling import cells_in_windows, pool_geometry
from convlab.ops.reductions import reduced_axes
from convlab.ops.slicing import strided_index

_CONVERSIONS = {
    "Cast": "convert",
    "Quantize": "uniform_quantize",
    "Dequantize": "uniform_dequantize",
}
_ELEMENTWISE = BINARY | LOGIC | {"SelectV2": "select"}


def _hlo(draft: Draft, node: Node, name: str, inputs: Sequence[str], **attrs: Any) -> str:
    """One op with the node's result type."""
    return emit(draft, ForeignOp("stablehlo", name, inputs, attrs, draft.result_types(node)))[0]


def _ints(draft: Draft, tensor: str) -> list[int]:
    if (value := draft.known(tensor)) is None:
        raise Unsupported
    return list(value.ravel().tolist())


def _broadcast(draft: Draft, x: str, like: str, axes: Sequence[int] | None = None) -> str:
    """`x` in the shape of `like`; by default, their last axes are aligned."""
    target, rank = draft.type(like), draft.rank(like)
    if draft.type(x).shape == target.shape:
        return x
    target = replace(draft.type(x), shape=target.shape)
    attrs = {"dims": list(range(rank - draft.rank(x), rank) if axes is None else axes)}
    if target.static_shape is not None:
        return emit(draft, ForeignOp("stablehlo", "broadcast_in_dim", [x], attrs, [target]))[0]
    extents = TensorType("index", (rank,))
    sizes = emit(
        draft,
        ForeignOp("shape", "shape_of", [like], {}, [extents], operand_types=[draft.type(like)]),
    )
    op = ForeignOp("stablehlo", "dynamic_broadcast_in_dim", [x, *sizes], attrs, [target])
    return emit(draft, op)[0]


def _elementwise(draft: Draft, node: Node) -> str:
    (result,) = draft.result_types(node)
    whole = next((x for x in node.inputs if draft.type(x).shape == result.shape), None)
    if whole is None or (node.op == "RealDiv" and not result.is_float):
        raise Unsupported
    operands = [_broadcast(draft, x, whole) for x in node.inputs]
    if node.op in COMPARISONS:
        return _hlo(draft, node, "compare", operands, comparison_direction=COMPARISONS[node.op])
    return _hlo(draft, node, _ELEMENTWISE[node.op], operands)


def _broadcast_to(draft: Draft, node: Node) -> str:
    (result,), x = draft.result_types(node), node.inputs[0]
    if result.static_shape is None:
        raise Unsupported
    rank = len(result.static_shape)
    return _hlo(draft, node, "broadcast_in_dim", [x], dims=[*range(rank - draft.rank(x), rank)])


def _bias_add(draft: Draft, node: Node) -> str:
    x, bias = node.inputs
    return _hlo(
        draft, node, "add", [x, _broadcast(draft, bias, x, [channel_axis(node, draft.rank(x))])]
    )


def _scalar(draft: Draft, like: str, value: float, name: str) -> str:
    if draft.type(like).dtype not in NUMERIC_DTYPES:
        raise Unsupported
    return draft.constant(np.array(value).astype(draft.type(like).dtype), name)


def _relu(draft: Draft, node: Node) -> str:
    return draft.op("Maximum", node.inputs[0], _scalar(draft, node.inputs[0], 0, "zero"))


def _clamp(draft: Draft, node: Node) -> str:
    (x,), (low, high) = node.inputs, CLAMPS[node.op]
    return _hlo(
        draft, node, "clamp", [_scalar(draft, x, low, "low"), x, _scalar(draft, x, high, "high")]
    )


def _convolution(draft: Draft, node: Node) -> str:
    conv = conv_of(draft.call(node))
    geometry, weights = conv.geometry, conv.filter
    *kernel, reads, writes = draft.static_shape(weights)
    shape = draft.call(node).shape(rank=draft.rank(conv.x))
    pads, channels = geometry.pads(shape), shape[geometry.channel_axis]
    if not all(isinstance(size, int) for size in (channels, *sum(pads, ()))):
        raise Unsupported
    groups = channels if conv.depthwise else channels // reads
    if conv.depthwise:
        weights = draft.reshaped(weights, (*kernel, 1, reads * writes))
    return _hlo(
        draft,
        node,
        "convolution",
        [conv.x, weights],
        channels_first=geometry.channels_first,
        window_strides=geometry.strides,
        padding=pads,
        rhs_dilation=geometry.dilations,
        feature_group_count=groups,
    )


def _padded(draft: Draft, node: Node, fill: str, pairs: Sequence[int]) -> str:
    low, high, inputs = pairs[::2], pairs[1::2], [node.inputs[0], fill]
    return _hlo(draft, node, "pad", inputs, low=low, high=high, interior=[0] * len(low))


def _pad(draft: Draft, node: Node) -> str:
    x, amounts, *given = node.inputs
    return _padded(
        draft, node, given[0] if given else _scalar(draft, x, 0, "zero"), _ints(draft, amounts)
    )


def _strided_slice(draft: Draft, node: Node) -> str:
    """A slice if the sizes are fixed, and otherwise a negative padding."""
    x = node.inputs[0]
    for bounds in node.inputs[1:]:
        _ints(draft, bounds)
    index = strided_index(draft.call(node))
    if not all(isinstance(entry, slice) and (entry.step or 1) > 0 for entry in index):
        raise Unsupported
    if shape := draft.type(x).static_shape:
        ranges = [entry.indices(size) for entry, size in zip(index, shape)]
        return _hlo(
            draft, node, "slice", [x], ranges=[(a, max(a, b), step) for a, b, step in ranges]
        )
    if any(
        (s.step or 1) > 1 or (s.start or 0) < 0 or (s.stop is not None and s.stop >= 0)
        for s in index
    ):
        raise Unsupported
    pairs = [amount for entry in index for amount in (-(entry.start or 0), entry.stop or 0)]
    return _padded(draft, node, _scalar(draft, x, 0, "zero"), pairs)


def _reshape(draft: Draft, node: Node) -> str:
    draft.static_shape(node.inputs[0])
    if draft.result_types(node)[0].static_shape is None:
        raise Unsupported
    return _hlo(draft, node, "reshape", node.inputs[:1])


def _with_axes(name: str, key: str) -> Lowering:
    def lower_with_axes(draft: Draft, node: Node) -> str:
        *data, axes = node.inputs
        listed = [axis % draft.rank(data[0]) for axis in _ints(draft, axes)]
        return _hlo(draft, node, name, data, **{key: listed if key == "dims" else listed[0]})

    return lower_with_axes


def _matmul(draft: Draft, node: Node) -> str:
    left, right = int(not node.attrs["transpose_a"]), int(node.attrs["transpose_b"])
    return _hlo(draft, node, "dot_general", node.inputs, contracting_dims=([left], [right]))


def _batch_norm(draft: Draft, node: Node) -> str:
    axis, epsilon = channel_axis(node, draft.rank(node.inputs[0])), float(node.attrs["epsilon"])
    return _hlo(
        draft, node, "batch_norm_inference", node.inputs, epsilon=epsilon, feature_index=axis
    )


def _initial_value(draft: Draft, x: str, name: str) -> str:
    return _scalar(draft, x, neutral_element(name, draft.type(x).dtype), "initial")


def _reduction(draft: Draft, node: Node) -> str:
    x, name = node.inputs[0], REDUCTIONS.get(node.op, "add")
    _ints(draft, node.inputs[1])
    axes, shape = reduced_axes(draft.call(node)), draft.shape(x)
    count = math.prod(shape[axis] for axis in axes)
    if node.op == "Mean" and not (isinstance(count, int) and draft.type(x).is_float):
        raise Unsupported
    dropped = replace(node, attrs={"keep_dims": False})
    y = _hlo(draft, dropped, "reduce", [x, _initial_value(draft, x, name)], by=name, axes=[*axes])
    if node.op == "Mean" and isinstance(count, int):
        y = draft.op("RealDiv", y, _scalar(draft, x, count, "count"))
    for axis in axes if node.attrs["keep_dims"] else ():
        y = draft.expand_dims(y, axis)
    return y


def _pool(draft: Draft, node: Node) -> str:
    """A mean is a sum, divided by how many of the window's cells are not padding."""
    (x,), window = node.inputs, pool_geometry(draft.call(node))
    name, shape = "maximum" if node.op in ("MaxPool", "MaxPool3D") else "add", draft.shape(x)
    pads = window.pads(shape)
    amounts = sum(pads, ())
    if not all(isinstance(amount, int) and amount >= 0 for amount in amounts):
        raise Unsupported
    counts = np.array(math.prod(window.kernel))
    if name == "add" and any(amounts):
        counts = cells_in_windows(draft.static_shape(x), window)
    attrs = {
        "padding": np.array(window.all_axes(pads, (0, 0)), "int64"),
        "window_dimensions": window.all_axes(window.kernel, 1),
        "window_strides": window.all_axes(window.strides, 1),
    }
    y = _hlo(draft, node, "reduce_window", [x, _initial_value(draft, x, name)], by=name, **attrs)
    return draft.op("RealDiv", y, counts.astype(draft.type(x).dtype)) if name == "add" else y


_LOWERINGS: dict[str, Lowering] = {
    **dict.fromkeys(("Conv2D", "DepthwiseConv2dNative", "Conv3D"), _convolution),
    **dict.fromkeys(("Reshape", "ExpandDims", "Squeeze"), _reshape),
    **dict.fromkeys(("Pad", "PadV2"), _pad),
    **dict.fromkeys((*_ELEMENTWISE, *COMPARISONS), _elementwise),
    **dict.fromkeys((*REDUCTIONS, "Mean"), _reduction),
    **dict.fromkeys(("AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D"), _pool),
    **dict.fromkeys(CLAMPS, _clamp),
    "BiasAdd": _bias_add,
    "BroadcastTo": _broadcast_to,
    "ConcatV2": _with_axes("concatenate", "dim"),
    "FusedBatchNormV3": _batch_norm,
    "Identity": lambda draft, node: node.inputs,
    "MatMul": _matmul,
    "Relu": _relu,
    "ReverseV2": _with_axes("reverse", "dims"),
    "Square": lambda draft, node: draft.op("Mul", *node.inputs * 2),
    "StridedSlice": _strided_slice,
    "Transpose": _with_axes("transpose", "dims"),
}


def lower(draft: Draft, node: Node) -> str | Sequence[str]:
    """Add the ops for a node and return its results."""
    if any(
        held.shape is None for held in (*map(draft.type, node.inputs), *draft.result_types(node))
    ):
        raise Unsupported
    if name := UNARY.get(node.op) or _CONVERSIONS.get(node.op):
        return _hlo(draft, node, name, node.inputs)
    if node.op not in _LOWERINGS:
        raise Unsupported
    return _LOWERINGS[node.op](draft, node)


def _activations(b: Builder, graph: Graph, node: Node) -> str | None:
    ranked = node.op in CLAMPS and b.type(node.inputs[0]).shape is not None
    return None if ranked else expand_activations(b, graph, node)


def prepare(graph: Graph) -> Graph:
    return legalize(graph, decomposing(), unfuse, _activations)
