"""One of LiteRT's operators as convlab's ops."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.formats.dialects.foreign import (
    ForeignOp,
    add_native,
    read_dequantize,
    read_quantize,
)
from convlab.formats.dialects.litert.table import BIAS_OPERAND, BUILTINS, FUSED_ACTIVATIONS
from convlab.formats.draft import Draft, Unsupported
from convlab.support.errors import FormatError, GraphError

_ACTIVATIONS = {"NONE": None} | {word: op for op, word in FUSED_ACTIVATIONS.items()}


def read(draft: Draft, op: ForeignOp, *, drop_zero_bias: bool = False) -> Sequence[str]:
    """Add the operator's nodes and return its results."""
    if op.name not in BUILTINS:
        raise Unsupported
    for key, value in BUILTINS[op.name].fixed.items():
        if op.get(key, default=value) != value:
            raise Unsupported(f"expected {key} {value}, found {op.attrs[key]}")
    if drop_zero_bias and len(op.inputs) - 1 == BIAS_OPERAND.get(op.name):
        bias = draft.known(op.inputs[-1])
        op = op if bias is None or bias.any() else replace(op, inputs=op.inputs[:-1])
    activation = _activation(op)
    if op.name in ("CONV_2D", "DEPTHWISE_CONV_2D", "CONV_3D"):
        return _convolution(draft, op, activation)
    if op.name == "TRANSPOSE_CONV":
        return _transposed_convolution(draft, op, activation)
    results = _READERS.get(op.name, _plain)(draft, op)
    return add_native(draft, _unquantized(op), activation, results) if activation else results


def _activation(op: ForeignOp) -> str | None:
    """The schema also has TANH and SIGN_BIT, which these operators' kernels do not apply."""
    word = op.get("fused_activation_function", default="NONE")
    if word not in _ACTIVATIONS:
        raise Unsupported(f"its activation is not one of {list(_ACTIVATIONS)}")
    return _ACTIVATIONS[word]


def _unquantized(op: ForeignOp) -> ForeignOp:
    """For a node that follows the one which gives the result its quantization."""
    return replace(op, types=[replace(op.type, quant=None)])


def _plain(draft: Draft, op: ForeignOp) -> Sequence[str]:
    return add_native(draft, op, BUILTINS[op.name].op, op.inputs)


def _with_operand(draft: Draft, op: ForeignOp, value: Any, name: str) -> Sequence[str]:
    """For an attribute that is the last operand of convlab's op."""
    operand = draft.constant(np.array(value, "int32"), f"{op.outputs[0]}/{name}")
    return _plain(draft, replace(op, inputs=[*op.inputs, operand]))


def _with_axis(draft: Draft, op: ForeignOp) -> Sequence[str]:
    if op.get("batch_dims", default=0):
        raise Unsupported("it has batch dimensions")
    return _with_operand(draft, op, op.number("axis"), "axis")


def _reshape(draft: Draft, op: ForeignOp) -> Sequence[str]:
    x, sizes = op.operands(1, 1)
    given = draft.type(sizes) if sizes else None
    usable = given and given.dtype == "int32" and len(given.shape or ()) == 1
    if usable or "new_shape" not in op.attrs:
        return _plain(draft, op)
    shape = op.ints("new_shape")  # the earliest files write a scalar's as [0]
    return _with_operand(draft, replace(op, inputs=[x]), [] if shape == [0] else shape, "shape")


def _strided_slice(draft: Draft, op: ForeignOp) -> Sequence[str]:
    """On an axis that is dropped, begin_mask makes LiteRT take cell 0; TensorFlow ignores it."""
    both = op.number("begin_mask", default=0) & op.number("shrink_axis_mask", default=0)
    begin = draft.known(op.operands(4)[1])
    if both and (begin is None or any(at and both >> i & 1 for i, at in enumerate(begin.flat))):
        raise Unsupported("it has begin_mask and shrink_axis_mask on one axis")
    return _plain(draft, op)


def _relu_0_to_1(draft: Draft, op: ForeignOp) -> Sequence[str]:
    return add_native(draft, _unquantized(op), "ReluN1To1", _plain(draft, op))


def _geometry(op: ForeignOp, kernel: Sequence[int]) -> Geometry:
    letters, padding = "dhw"[-len(kernel) :], op.get("padding")
    if padding not in ("SAME", "VALID"):
        raise FormatError("expected SAME or VALID padding")
    strides = tuple(op.number(f"stride_{axis}") for axis in letters)
    dilations = tuple(op.number(f"dilation_{axis}_factor", default=1) for axis in letters)
    return Geometry(tuple(kernel), strides, dilations, padding)


def _weights_shape(draft: Draft, weights: str, rank: int) -> tuple[int, ...]:
    shape = draft.static_shape(weights, rank)
    if 0 in shape:
        raise GraphError(weights, "", f"expected weights with cells, found {draft.type(weights)}")
    return shape


def _convolution(draft: Draft, op: ForeignOp, activation: str | None) -> Sequence[str]:
    x, weights, bias = op.operands(2, 1)
    shape = _weights_shape(draft, weights, 5 if op.name == "CONV_3D" else 4)
    geometry = _geometry(op, shape[:3] if op.name == "CONV_3D" else shape[1:3])
    conv = Conv(x, weights, geometry, False, bias or None, activation)
    if op.name == "CONV_2D":  # from OHWI
        conv = replace(conv, filter=draft.transposed(weights, (1, 2, 3, 0)))
    elif op.name == "DEPTHWISE_CONV_2D":
        channels = (draft.type(x).shape or [0])[-1]
        if not isinstance(channels, int) or not channels:
            channels = shape[-1] // max(op.number("depth_multiplier", default=1), 1)
        conv = draft.depthwise(conv, channels)
    return add_native(draft, op, conv.op, conv.inputs, **conv.attrs)


def _product(
    draft: Draft, op: ForeignOp, name: str, inputs: list[str], bias: str, **attrs: Any
) -> Sequence[str]:
    """An integer bias joins the sums before they are rounded, so it cannot be a node of its own."""
    if bias and op.quant:
        return add_native(draft, op, f"_Fused{name}", [*inputs, bias], **attrs)
    result = add_native(draft, op, name, inputs, **attrs)
    return add_native(draft, op, "BiasAdd", [*result, bias]) if bias else result


def _transposed_convolution(draft: Draft, op: ForeignOp, activation: str | None) -> Sequence[str]:
    sizes, weights, x, bias = op.operands(3, 1)
    geometry = _geometry(op, _weights_shape(draft, weights, 4)[1:3])
    weights = draft.transposed(weights, (1, 2, 0, 3))  # from IHWO
    conv = Conv(x, weights, geometry, False, bias or None, activation, sizes=sizes)
    return add_native(draft, op, conv.op, conv.inputs, **conv.attrs)


def _fully_connected(draft: Draft, op: ForeignOp) -> Sequence[str]:
    x, weights, bias = op.operands(2, 1)
    (units, reads), shape = _weights_shape(draft, weights, 2), draft.type(x).shape
    flat = shape is not None and len(shape) == 2 and shape[1] == reads
    stacked = not flat and op.get("keep_num_dims", default=False)
    int16 = draft.type(x).dtype == "int16"
    wide = int16 and op.get("quantized_bias_type", default="") != "int32"
    # Zeros say how the sums are rounded: unlike BATCH_MATMUL's, and with how many bits.
    if op.quant and not bias and (stacked or (int16 and not wide)):
        bias = draft.constant(
            np.zeros(units, "int64" if wide else "int32"), f"{op.outputs[0]}/bias"
        )
    if stacked:
        return _product(draft, op, "BatchMatMulV2", [x, weights], bias, adj_y=True)
    if not flat:
        x = draft.op("Reshape", x, np.array([-1, reads], "int32"), name=f"{op.outputs[0]}/rows")
    return _product(draft, op, "MatMul", [x, weights], bias, transpose_b=True)


def _pool(draft: Draft, op: ForeignOp) -> Sequence[str]:
    geometry = _geometry(op, (op.number("filter_height"), op.number("filter_width")))
    attrs = geometry.to_attrs() | {"ksize": geometry.all_axes(geometry.kernel, 1)}
    return add_native(draft, op, BUILTINS[op.name].op, op.inputs, **attrs)


_READERS: dict[str, Callable[[Draft, ForeignOp], Sequence[str]]] = {
    "AVERAGE_POOL_2D": _pool,
    "CONCATENATION": _with_axis,
    "DEQUANTIZE": read_dequantize,
    "FULLY_CONNECTED": _fully_connected,
    "GATHER": _with_axis,
    "MAX_POOL_2D": _pool,
    "QUANTIZE": read_quantize,
    "RELU_0_TO_1": _relu_0_to_1,
    "RESHAPE": _reshape,
    "STRIDED_SLICE": _strided_slice,
}
