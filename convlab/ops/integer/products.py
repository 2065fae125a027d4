"""Integer convolutions and matrix products.

    accumulator = Σ (x − zero point of x) · (w − zero point of w) + bias
    result = clamp(accumulator · scale of x · scale of w / scale of result + zero point of result)

A float input with quantized weights (dynamic-range quantization) meets the dequantized weights.
LiteRT rounds such an input to 8 bits on the way, by the range of each batch entry.
"""

import numpy as np

import convlab.ops.transposed_conv  # noqa: F401
from convlab.core.conv import CONV_OPS, FORWARD, TRANSPOSED_OPS, conv_of
from convlab.core.op import OPS, Call, channel_axis
from convlab.core.tensors import Array, Quantization, Tensor, round_away
from convlab.ops.base import quantized_kernel
from convlab.ops.fused_bias import per_channel, unfused
from convlab.ops.integer.fixed_point import rescale, rescale_wide, store
from convlab.ops.integer.operands import operand_quant, scale, steps

_EXACT_IN_FLOAT32 = 2**24
_TRANSPOSED = [op for op in TRANSPOSED_OPS if FORWARD[op] == "Conv2D"]  # LiteRT has no other
_WITH_BIAS = {name: op.unfused for name, op in OPS.items() if op.unfused and op.role != "conv"}
_WEIGHTS = 1  # the position of the weights among the operands, in all of these ops


def _data(call: Call) -> int:
    return OPS[call.node.op].first_data


def _in_floats(call: Call, arrays: dict[int, Array]) -> Array:
    inputs = [Tensor.of(arrays[i]) if i in arrays else t for i, t in enumerate(call.inputs)]
    return np.asarray(OPS[call.node.op].run(Call(call.node, inputs)))


def _is_depthwise(call: Call) -> bool:
    return call.node.op in CONV_OPS and conv_of(call).depthwise


def _output_axes(call: Call) -> tuple[int, ...]:
    """The axes of the weights that tell the result's channels apart."""
    rank, attrs = len(call.shape(_WEIGHTS)), call.node.attrs
    if _is_depthwise(call):
        return (2, 3)
    flipped = call.node.op in _TRANSPOSED or attrs.get("transpose_b") or attrs.get("adj_y")
    return (rank - 2,) if flipped else (rank - 1,)


def _exact_sums(call: Call, x: Array, weights: Array) -> Array:
    """BLAS adds the products up in float32 if no sum can outgrow its 24 bits."""
    summed = tuple(axis for axis in range(weights.ndim) if axis not in _output_axes(call))
    stored_bytes = call.array(_data(call)).itemsize
    reach = 256**stored_bytes * np.abs(weights).sum(summed).max(initial=0)
    if reach >= _EXACT_IN_FLOAT32:
        axis = channel_axis(call.node, x.ndim)
        dense = call.node.op in ("Conv2D", "Conv3D") and 1 < x.shape[axis] == weights.shape[-2]
        if dense and stored_bytes == 1:  # two halves in float32 are faster than float64
            first, second = zip(np.array_split(x, 2, axis), np.array_split(weights, 2, -2))
            return np.asarray(_exact_sums(call, *first) + _exact_sums(call, *second))
        x, weights = x.astype("float64"), weights.astype("float64")
    return _in_floats(call, {_data(call): x, _WEIGHTS: weights}).astype("int64")


def accumulate(call: Call) -> Array:
    """The sums of products and the bias, in int64."""
    plain = unfused(call)
    sums = _exact_sums(plain, steps(call, _data(call), "float32"), steps(call, _WEIGHTS, "float32"))
    for bias in call.inputs[len(plain.inputs) :]:
        if bias.value is None or bias.type.is_float:
            raise call.error(f"expected an integer bias for a quantized input, found {bias.type}")
        sums += per_channel(call, bias.value)
    return sums


def weight_scales(call: Call) -> Array:
    """The scale of the weights for each channel of the result, or one for all."""
    quant, axes = call.type(_WEIGHTS).quant, _output_axes(call)
    if quant is None or quant.axis not in (None, *axes):
        raise call.error(
            f"expected weights with one scale, or one for each output, found {call.type(_WEIGHTS)}"
        )
    shape = call.array(_WEIGHTS).shape
    outputs = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    scales = quant.parameters(len(shape))[0]
    return (scales if quant.axis is None else np.broadcast_to(scales, outputs)).ravel()


def _result_quant(call: Call) -> Quantization:
    if call.node.quant is None or len(call.node.quant.scales) > 1:
        raise call.error("expected one scale and zero point for the result of quantized operands")
    return call.node.quant


def real_multipliers(call: Call) -> Array:
    """What turns the accumulator into steps of the result, for each channel."""
    product = weight_scales(call).astype("float64") * scale(operand_quant(call, _data(call)))
    return per_channel(call, product / scale(_result_quant(call)))


def _result_steps(call: Call) -> Array:
    sums, real, op = accumulate(call), real_multipliers(call), call.node.op
    if op in ("MatMul", "_FusedMatMul", "_FusedBatchMatMulV2"):
        return round_away(sums * real)  # FULLY_CONNECTED alone multiplies in floating point
    narrow_bias = call.inputs[-1].type.dtype == "int32" and not _is_depthwise(call)
    wide = call.type(_data(call)).dtype == "int16" and not narrow_bias
    return (rescale_wide if wide else rescale)(sums, real)


@quantized_kernel(*CONV_OPS, *_TRANSPOSED, *_WITH_BIAS, *_WITH_BIAS.values())
def _product(call: Call) -> Array:
    if not call.type(_data(call)).quant:
        quantized = [(i, t.type.quant) for i, t in enumerate(call.inputs) if t.type.quant]
        return _in_floats(call, {i: quant.dequantize(call.array(i)) for i, quant in quantized})
    activation = conv_of(call).activation if call.node.op in FORWARD else None
    return store(_result_steps(call), _result_quant(call), activation)
