"""Convolutions, pools and matrix products in the layouts and with the biases that LiteRT wants."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import CONV_OPS, FORWARD, TRANSPOSED_OPS, conv_of
from convlab.core.geometry import Geometry
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import channel_axis
from convlab.core.respelling import (
    as_convolution,
    can_spread,
    group_count,
    transposed_crops,
    with_filled_kernel,
)
from convlab.core.tensors import Quantization
from convlab.formats.dialects.foreign import ForeignOp, emit
from convlab.formats.dialects.litert.table import BUILTIN_NAMES, FUSED_ACTIVATIONS
from convlab.formats.draft import Draft, Unsupported
from convlab.ops.pooling import pool_geometry


@dataclass(frozen=True)
class Options:
    """What a container asks of the lowering."""

    # Whether the result must run in LiteRT. Then types are fitted to its kernels and an op may
    # become several; otherwise it is there to be looked at, and stays close to the graph.
    runnable: bool
    # Whether, in the graph's source file, this tensor was computed by this operator.
    had: Callable[[str, str], bool] = lambda tensor, operator: False
    # Adds what a product without a bias takes in its place, if anything.
    no_bias: Callable[[Draft], Sequence[str]] = lambda draft: ()


def _operator(
    draft: Draft,
    node: Node,
    name: str,
    inputs: Sequence[str],
    attrs: dict[str, Any],
    options: Options,
) -> str:
    """Add the operator for a node; its result has the channels last."""
    (result,) = draft.result_types(node)
    if options.runnable and result.dtype != "float32" and (not result.quant or name == "CONV_3D"):
        raise Unsupported(f"LiteRT's {name} cannot compute {result}")
    if result.shape and channel_axis(node, 0) == 1:
        result = replace(result, shape=(result.shape[0], *result.shape[2:], result.shape[1]))
    attrs = {"fused_activation_function": "NONE"} | attrs
    return emit(draft, ForeignOp("tfl", name, inputs, attrs, [result], [node.name]))[0]


def _channels_last(draft: Draft, x: str, geometry: Geometry, options: Options) -> str:
    return _moved(draft, x, (0, *geometry.axes, 1), options) if geometry.channels_first else x


def _channels_back(draft: Draft, y: str, geometry: Geometry, options: Options) -> str:
    last = len(geometry.kernel) + 1
    return _moved(draft, y, (0, last, *range(1, last)), options) if geometry.channels_first else y


def _moved(draft: Draft, x: str, order: Sequence[int], options: Options) -> str:
    """A text is easier to read without the transposes that cancel between two layers."""
    return draft.transpose(x, order) if options.runnable else draft.transposed(x, order)


def _window(geometry: Geometry, dilated: bool = False) -> dict[str, Any]:
    if not isinstance(geometry.padding, str):
        raise Unsupported("LiteRT has no explicit padding for it")
    if max(geometry.dilations) > 1 and not dilated:
        raise Unsupported("LiteRT has no dilation for it")
    letters = "dhw"[-len(geometry.kernel) :]
    attrs = {f"stride_{axis}": step for axis, step in zip(letters, geometry.strides)}
    if dilated:
        attrs |= {f"dilation_{axis}_factor": d for axis, d in zip(letters, geometry.dilations)}
    return attrs | {"padding": geometry.padding}


def _fitted_weights(
    draft: Draft, x: str, weights: str, axis: int, hybrid: bool, options: Options
) -> str:
    """The weights, dequantized unless a `hybrid` kernel can take them for a float input."""
    held, quant = draft.type(x), draft.type(weights).quant
    if not options.runnable or not (quant or held.quant):
        return weights
    if quant is None:
        raise Unsupported(f"expected quantized weights for an input of {held}")
    one_scale = len(quant.scales) == 1  # whichever axis it is said to be along
    by_output = one_scale or quant.axis == axis
    symmetric = quant.dtype == "int8" and not any(quant.zero_points) and by_output
    if not held.quant:
        return weights if symmetric and hybrid else draft.op("Dequantize", weights)
    if not (quant.dtype == "uint8" and one_scale if held.dtype == "uint8" else symmetric):
        raise Unsupported(
            "LiteRT takes uint8 weights with one scale for uint8 inputs, and otherwise int8 weights"
            f" with zero point 0 and scales by output channel; found {draft.type(weights)}"
        )
    return weights


def _bias(
    draft: Draft, node: Node, x: str, weights: str, bias: str | None, length: int, options: Options
) -> str:
    """The bias, or zeros. An integer one states its scale: the input's times the weights'."""
    held, scaled = draft.type(x), draft.type(weights).quant
    dtype = held.dtype if not held.quant else "int64" if held.dtype == "int16" else "int32"
    value = draft.known(bias) if bias else np.zeros(length, dtype)
    if bias and (value is None or not held.quant or draft.type(bias).quant or not options.runnable):
        return bias
    assert value is not None
    quant = None
    if held.quant and scaled:
        steps = np.float32(held.quant.scales[0]) * np.array(scaled.scales, "float32")
        axis = 0 if len(steps) > 1 else None
        quant = Quantization(value.dtype.name, tuple(steps.tolist()), (0,) * len(steps), axis)
    return draft.constant(value, f"{node.name}/bias" if options.runnable else "zero_bias", quant)


def _convolution(draft: Draft, node: Node, options: Options) -> str:
    conv = conv_of(draft.call(node))
    geometry, weights = conv.geometry, conv.filter
    *kernel, reads, filters = draft.static_shape(weights, len(geometry.kernel) + 2)
    x, shape = conv.x, draft.type(conv.x).shape
    channels = reads if conv.depthwise or not shape else shape[geometry.channel_axis]
    groups = channels // reads if isinstance(channels, int) else 1
    attrs = _window(geometry, dilated=True)
    attrs["fused_activation_function"] = FUSED_ACTIVATIONS.get(conv.activation or "", "NONE")
    per_channel = (quant := draft.type(weights).quant) is not None and len(quant.scales) > 1
    if len(kernel) == 3:
        if groups > 1 and options.runnable:
            raise Unsupported(f"LiteRT's CONV_3D has no groups, found {groups}")
        name, output_axis, hybrid = "CONV_3D", 4, False
    elif conv.depthwise or (reads == 1 and groups > 1):
        name, output_axis, hybrid = "DEPTHWISE_CONV_2D", 3, per_channel
        attrs["depth_multiplier"] = filters // groups
        filters *= reads
        weights = draft.reshaped(weights, (1, *kernel, filters))
    else:
        name, output_axis, hybrid = "CONV_2D", 0, per_channel or groups == 1
        weights = draft.transposed(weights, (3, 0, 1, 2))  # to OHWI
    weights = _fitted_weights(draft, x, weights, output_axis, hybrid, options)
    bias = _bias(draft, node, x, weights, conv.bias, filters, options)
    x = _channels_last(draft, x, geometry, options)
    y = _operator(draft, node, name, [x, weights, bias], attrs, options)
    if conv.activation and conv.activation not in FUSED_ACTIVATIONS:
        y = draft.op(conv.activation, y)
    return _channels_back(draft, y, geometry, options)


def plain_transposed(b: Builder, graph: Graph, node: Node) -> str | None:
    """TRANSPOSE_CONV is 2-D, with no dilation and no groups. Others are spelled without those."""
    if node.op not in TRANSPOSED_OPS:
        return None
    conv, crops, groups = graph.conv(node), transposed_crops(graph, node), group_count(graph, node)
    geometry, dense = conv.geometry, FORWARD[node.op] == "Conv2D" and groups in (1, None)
    if (dense and max(geometry.dilations) == 1) or b.type(conv.filter).static_shape is None:
        return None
    strided = max(geometry.strides) > 1
    if crops and groups and (not strided or (not dense and can_spread(b, conv.x))):
        flat = len(geometry.kernel) == 3  # PAD takes up to five axes
        return b.add_conv(as_convolution(b, conv, crops, groups, node.name, flat), node.name)
    return b.add_conv(with_filled_kernel(b, conv, (1, 1), node.name), node.name) if dense else None


def _transposed_convolution(draft: Draft, node: Node, options: Options) -> str:
    conv, (sizes, weights, x, *bias) = conv_of(draft.call(node)), node.inputs
    geometry, shape = conv.geometry, draft.result_types(node)[0].shape
    filters = draft.static_shape(weights, 4)[2]
    if shape and isinstance(channels := shape[geometry.channel_axis], int) and channels != filters:
        raise Unsupported(
            "LiteRT's TRANSPOSE_CONV has no groups, and spelling them out needs fixed sizes"
        )
    if not isinstance(geometry.padding, str) or max(geometry.dilations) > 1:
        raise Unsupported("LiteRT's TRANSPOSE_CONV has neither dilation nor explicit padding")
    sizes, x = draft.as_int32(sizes), _channels_last(draft, x, geometry, options)
    if draft.type(sizes).shape == (2,):  # height and width alone
        batch = draft.op("Slice", draft.op("Shape", x), [0], [1])
        sizes = draft.op("ConcatV2", batch, sizes, [filters], 0)
    elif geometry.channels_first and (fixed := draft.known(sizes)) is not None:
        sizes = draft.constant(fixed[[0, 2, 3, 1]], f"{node.name}/sizes")
    elif geometry.channels_first:
        sizes = draft.op("GatherV2", sizes, [0, 2, 3, 1], 0)
    weights = draft.transposed(weights, (2, 0, 1, 3))  # to IHWO
    weights = _fitted_weights(draft, x, weights, 0, True, options)
    bias = [_bias(draft, node, x, weights, given, filters, options) for given in bias]
    inputs = [sizes, weights, x, *(bias or options.no_bias(draft))]
    attrs = _window(geometry)
    attrs["fused_activation_function"] = FUSED_ACTIVATIONS.get(conv.activation or "", "NONE")
    y = _operator(draft, node, "TRANSPOSE_CONV", inputs, attrs, options)
    if conv.activation and conv.activation not in FUSED_ACTIVATIONS:
        y = draft.op(conv.activation, y)
    return _channels_back(draft, y, geometry, options)


def _matrix_product(draft: Draft, node: Node, options: Options) -> str | None:
    x, weights, *bias = node.inputs
    stacked, held = "adj_x" in node.attrs, draft.type(weights)
    flags = ("adj_x", "adj_y") if stacked else ("transpose_a", "transpose_b")
    flip_x, flip_weights = (node.attrs[flag] for flag in flags)
    if stacked and not bias:
        # FULLY_CONNECTED is the faster kernel, but rounds integers in another way.
        dense = draft.tensor(weights).constant and len(held.shape or ()) == 2 and not flip_x
        was_stacked = options.had(node.output, "BATCH_MATMUL")
        if not (options.runnable and dense) or draft.type(x).quant or was_stacked:
            return None
    if held.static_shape is None and not bias:
        return draft.op("BatchMatMulV2", x, weights, adj_x=flip_x, adj_y=flip_weights)
    if len(draft.static_shape(weights)) != 2 or (flip_x and stacked):
        raise Unsupported("LiteRT adds an integer bias only to the product with one matrix")
    x = draft.transpose(x, (1, 0)) if flip_x else x
    weights = weights if flip_weights else draft.transposed(weights, (1, 0))
    weights = _fitted_weights(draft, x, weights, 0, True, options)
    units = draft.static_shape(weights)[0]
    bias = [_bias(draft, node, x, weights, given, units, options) for given in bias]
    attrs = {"keep_num_dims": stacked, "weights_format": "DEFAULT"}
    inputs = [x, weights, *(bias or options.no_bias(draft))]
    return _operator(draft, node, "FULLY_CONNECTED", inputs, attrs, options)


def _pool(draft: Draft, node: Node, options: Options) -> str:
    geometry = pool_geometry(draft.call(node))
    x = _channels_last(draft, node.inputs[0], geometry, options)
    if options.runnable and not isinstance(geometry.padding, str):  # only MaxPool can have this
        held, amounts = draft.type(x), np.array([(0, 0), *geometry.padding, (0, 0)], "int32")
        lowest = np.finfo(held.dtype).min if held.is_float else np.iinfo(held.dtype).min
        fill = draft.constant(np.array(lowest, held.dtype), f"{node.name}/lowest", held.quant)
        x = draft.op("PadV2", x, amounts, fill, name=f"{node.name}/pad")
        geometry = replace(geometry, padding="VALID")
    attrs = dict(zip(("filter_height", "filter_width"), geometry.kernel)) | _window(geometry)
    y = _operator(draft, node, BUILTIN_NAMES[node.op], [x], attrs, options)
    return _channels_back(draft, y, geometry, options)


# Each returns the result, or None if the node is an operator of the table as it is.
LAYERS: dict[str, Callable[[Draft, Node, Options], str | None]] = {
    **dict.fromkeys(CONV_OPS, _convolution),
    **dict.fromkeys(("AvgPool", "MaxPool"), _pool),
    **dict.fromkeys(("Conv2DBackpropInput", "_FusedConv2DBackpropInput"), _transposed_convolution),
    **dict.fromkeys(("MatMul", "_FusedMatMul"), _matrix_product),
    **dict.fromkeys(("BatchMatMulV2", "_FusedBatchMatMulV2"), _matrix_product),
}
