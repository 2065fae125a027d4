"""Convolutions, pools and matrix products in the layouts and with the biases that LiteRT wants."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.conv import CONV_OPS, Conv
from convlab.core.geometry import Geometry
from convlab.core.inference import infer
from convlab.core.node import Node, Opaque
from convlab.core.op import Call
from convlab.core.tensors import Quantization, TensorType
from convlab.formats.draft import Draft
from convlab.formats.tflite.builtins import ACTIVATION_CODES, BUILTIN_NAMES, PADDING_CODES
from convlab.formats.tflite.carried import FORMAT, Operator, Origin
from convlab.ops.pooling import pool_geometry


def _result(draft: Draft, node: Node) -> TensorType:
    return infer(node, [draft.tensor(name) for name in node.inputs])[0].type


def _operator(
    draft: Draft, name: str, node: Node, inputs: Sequence[str], fields: dict[str, Any]
) -> str:
    """Add the operator for a node; its result has the channels last."""
    result = _result(draft, node)
    if result.dtype != "float32" and (not result.quant or name == "CONV_3D"):
        raise ValueError(f"LiteRT's {name} cannot compute {result}")
    if result.shape and node.attrs.get("data_format", "").startswith("NC"):
        result = replace(result, shape=(result.shape[0], *result.shape[2:], result.shape[1]))
    opaque = Opaque(FORMAT, (result,), Operator(name))
    return draft.append(Node(node.name, name, tuple(inputs), fields, opaque=opaque))[0]


def _channels_last(draft: Draft, x: str, geometry: Geometry) -> str:
    return draft.transpose(x, (0, *geometry.axes, 1)) if geometry.channels_first else x


def _channels_back(draft: Draft, y: str, geometry: Geometry) -> str:
    last = len(geometry.kernel) + 1
    return draft.transpose(y, (0, last, *range(1, last))) if geometry.channels_first else y


def _window_fields(geometry: Geometry, dilated: bool = False) -> dict[str, Any]:
    letters = "DHW"[-len(geometry.kernel) :]
    fields = {f"stride{axis}": step for axis, step in zip(letters, geometry.strides)}
    if dilated:
        fields |= {f"dilation{axis}Factor": d for axis, d in zip(letters, geometry.dilations)}
    return fields | {"padding": PADDING_CODES[str(geometry.padding)]}


def _runnable(draft: Draft, x: str, weights: str, axis: int, hybrid: bool) -> str:
    """The weights, dequantized if the operator cannot take them for a float input."""
    held, quant = draft.type(x), draft.type(weights).quant
    if quant is None:
        if held.quant:
            raise ValueError(f"expected quantized weights for an input of {held}")
        return weights
    symmetric = quant.dtype == "int8" and not any(quant.zero_points) and quant.axis in (None, axis)
    if not held.quant:
        return weights if symmetric and hybrid else draft.op("Dequantize", weights)
    if not ((quant.dtype, quant.axis) == ("uint8", None) if held.dtype == "uint8" else symmetric):
        raise ValueError(
            "LiteRT takes uint8 weights with one scale for uint8 inputs, and otherwise int8 weights"
            f" with zero point 0 and scales by output channel; found {draft.type(weights)}"
        )
    return weights


def _bias(draft: Draft, node: Node, x: str, weights: str, bias: str | None, length: int) -> str:
    """The bias, or zeros. An integer one states its scale: the input's times the weights'."""
    given, scaled = draft.type(x).quant, draft.type(weights).quant
    dtype = "float32" if not given else "int64" if given.dtype == "int16" else "int32"
    value = draft.tensor(bias).value if bias else np.zeros(length, dtype)
    if bias and (value is None or not given or draft.type(bias).quant):
        return bias
    assert value is not None
    quant = None
    if given and scaled:
        scales = tuple((np.float32(given.scales[0]) * np.array(scaled.scales, "float32")).tolist())
        quant = Quantization(
            value.dtype.name, scales, (0,) * len(scales), 0 if scales[1:] else None
        )
    return draft.constant(value, f"{node.name}/bias", quant)


def _convolution(draft: Draft, node: Node, _: Origin) -> str:
    conv = Conv.of(node, draft.type(node.inputs[1]).shape)
    geometry, weights = conv.geometry, conv.filter
    *kernel, reads, filters = draft.fixed_shape(weights, len(geometry.kernel) + 2)
    x = _channels_last(draft, conv.x, geometry)
    channels = reads if conv.depthwise else (draft.type(x).shape or [reads])[-1]
    groups = channels // reads if isinstance(channels, int) else 1
    fields = _window_fields(geometry, dilated=True)
    fields["fusedActivationFunction"] = ACTIVATION_CODES.get(conv.activation or "", 0)
    per_channel = (quant := draft.type(weights).quant) is not None and quant.axis is not None
    if len(kernel) == 3:
        if groups > 1:
            raise ValueError(f"LiteRT's CONV_3D has no groups, found {groups}")
        name, weights = "CONV_3D", _runnable(draft, x, weights, 4, hybrid=False)
    elif conv.depthwise or (reads == 1 and groups > 1):
        name, fields["depthMultiplier"] = "DEPTHWISE_CONV_2D", filters // groups
        filters *= reads
        weights = draft.rearranged(weights, "Reshape", (1, *kernel, filters))
        weights = _runnable(draft, x, weights, 3, hybrid=per_channel)
    else:
        name, weights = "CONV_2D", draft.rearranged(weights, "Transpose", (3, 0, 1, 2))
        weights = _runnable(draft, x, weights, 0, hybrid=per_channel or groups == 1)
    bias = _bias(draft, node, x, weights, conv.bias, filters)
    y = _operator(draft, name, node, [x, weights, bias], fields)
    if conv.activation and conv.activation not in ACTIVATION_CODES:
        y = draft.op(conv.activation, y)
    return _channels_back(draft, y, geometry)


def _transposed_convolution(draft: Draft, node: Node, _origin: Origin) -> str:
    sizes, weights, x, *bias = node.inputs
    *kernel, filters, _ = draft.fixed_shape(weights, 4)
    geometry = Geometry.from_attrs(node.attrs, kernel)
    shape = _result(draft, node).shape or ()
    padding = geometry.padding
    if not isinstance(padding, str):
        padding = geometry.name_padding(padding, shape)
    if not isinstance(padding, str) or max(geometry.dilations) > 1:
        raise ValueError("LiteRT's TRANSPOSE_CONV has neither dilation nor explicit padding")
    if shape[geometry.channel_axis] != filters and isinstance(shape[geometry.channel_axis], int):
        raise ValueError("LiteRT's TRANSPOSE_CONV has no groups")
    sizes, x = draft.as_int32(sizes), _channels_last(draft, x, geometry)
    if draft.shape(sizes) == (2,):  # height and width alone
        batch = draft.op("Slice", draft.op("Shape", x), [0], [1])
        sizes = draft.op("ConcatV2", batch, sizes, [filters], 0)
    elif geometry.channels_first:
        sizes = draft.op("GatherV2", sizes, [0, 2, 3, 1], 0)
    weights = draft.rearranged(weights, "Transpose", (2, 0, 1, 3))
    weights = _runnable(draft, x, weights, 0, hybrid=True)
    bias = [_bias(draft, node, x, weights, given, filters) for given in bias]
    fields = _window_fields(replace(geometry, padding=padding))
    y = _operator(draft, "TRANSPOSE_CONV", node, [sizes, weights, x, *bias], fields)
    return _channels_back(draft, y, geometry)


def _matrix_product(draft: Draft, node: Node, origin: Origin) -> str:
    x, weights, *bias = node.inputs
    flip_x, flip_weights = (
        node.attrs.get(single, node.attrs.get(stacked))
        for single, stacked in (("transpose_a", "adj_x"), ("transpose_b", "adj_y"))
    )
    stacked, held = "Batch" in node.op, draft.type(weights)
    dense = draft.tensor(weights).constant and len(held.shape or ()) == 2 and not flip_x
    if (
        stacked
        and not bias
        and (not dense or draft.type(x).quant or origin.had(node.output, "BATCH_MATMUL"))
    ):
        return draft.append(node)[0]
    if held.static_shape is None:
        return draft.op("BatchMatMulV2", x, weights, adj_x=flip_x, adj_y=flip_weights)
    x = draft.transpose(x, (1, 0)) if flip_x else x
    weights = weights if flip_weights else draft.rearranged(weights, "Transpose", (1, 0))
    weights = _runnable(draft, x, weights, 0, hybrid=True)
    units = draft.fixed_shape(weights, 2)[0]
    bias = [_bias(draft, node, x, weights, given, units) for given in bias]
    return _operator(draft, "FULLY_CONNECTED", node, [x, weights, *bias], {"keepNumDims": stacked})


def _pool(draft: Draft, node: Node, _: Origin) -> str:
    geometry = pool_geometry(Call(node, [draft.tensor(node.inputs[0])]))
    x = _channels_last(draft, node.inputs[0], geometry)
    if not isinstance(geometry.padding, str):  # only MaxPool has explicit padding
        held, amounts = draft.type(x), np.array([(0, 0), *geometry.padding, (0, 0)], "int32")
        lowest = np.finfo(held.dtype).min if held.is_float else np.iinfo(held.dtype).min
        fill = draft.constant(np.array(lowest, held.dtype), f"{node.name}/lowest", held.quant)
        x = draft.op("PadV2", x, amounts, fill, name=f"{node.name}/pad")
        geometry = replace(geometry, padding="VALID")
    fields = dict(zip(("filterHeight", "filterWidth"), geometry.kernel)) | _window_fields(geometry)
    y = _operator(draft, BUILTIN_NAMES[node.op], node, [x], fields)
    return _channels_back(draft, y, geometry)


LAYERS: dict[str, Callable[[Draft, Node, Origin], str]] = {
    **dict.fromkeys(CONV_OPS, _convolution),
    **dict.fromkeys(("AvgPool", "MaxPool"), _pool),
    **{
        prefix + op: lowering
        for prefix in ("", "_Fused")
        for op, lowering in (
            ("Conv2DBackpropInput", _transposed_convolution),
            ("MatMul", _matrix_product),
            ("BatchMatMulV2", _matrix_product),
        )
    },
}
