"""Integer convolutions and matrix products.

    accumulator = Σ (x − zero point of x) · (w − zero point of w) + bias
    result = clamp(accumulator · scale of x · scale of w / scale of result + zero point of result)

A float input with quantized weights (dynamic-range quantization) meets the dequantized weights.
LiteRT rounds such an input to 8 bits on the way, by the range of each batch entry.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

import convlab.ops.backprop
import convlab.ops.matmul  # noqa: F401
from convlab.core.conv import CONV_OPS, conv_of
from convlab.core.op import OPS, Call, channel_axis
from convlab.core.tensors import Array, Quantization, Tensor, TensorType, round_away
from convlab.ops.base import quantized_kernel
from convlab.ops.elementwise import along_channels
from convlab.ops.gradient import Edge
from convlab.ops.integer.fixed_point import rescale, rescale_wide, store
from convlab.ops.integer.operands import operand_quant, scale, steps

_EXACT_IN_FLOAT32 = 2**24
_TAKE_BIAS = ("Conv2DBackpropInput", "MatMul", "BatchMatMulV2")  # in a _Fused form defined here
_WEIGHTS = 1  # the position of the weights among the operands, in all of these ops


def _plain(call: Call) -> Call:
    """The call without its fused bias and activation."""
    op = OPS[call.node.op].unfused or call.node.op
    count = OPS[op].arity[0]
    attrs = {key: value for key, value in call.node.attrs.items() if key != "fused_ops"}
    node = replace(call.node, op=op, inputs=call.node.inputs[:count], attrs=attrs)
    return Call(node, call.inputs[:count])


def _data(call: Call) -> int:
    return OPS[call.node.op].first_data


def _in_floats(call: Call, arrays: dict[int, Array]) -> Array:
    inputs = [Tensor.of(arrays[i]) if i in arrays else t for i, t in enumerate(call.inputs)]
    return np.asarray(OPS[call.node.op].run(Call(call.node, inputs)))


def _output_axes(call: Call) -> tuple[int, ...]:
    """The axes of the weights that tell the result's channels apart."""
    rank, attrs = len(call.shape(_WEIGHTS)), call.node.attrs
    if "Depthwise" in call.node.op:
        return (2, 3)
    flipped = "Backprop" in call.node.op or attrs.get("transpose_b") or attrs.get("adj_y")
    return (rank - 2,) if flipped else (rank - 1,)


def _per_channel(call: Call, values: Array) -> Array:
    """A vector, shaped to broadcast along the result's channels."""
    vector = Call(call.node, [call.inputs[_data(call)], Tensor.of(values)])
    return along_channels(vector, 1)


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
    plain = _plain(call)
    sums = _exact_sums(plain, steps(call, _data(call), "float32"), steps(call, _WEIGHTS, "float32"))
    for bias in call.inputs[len(plain.inputs) :]:
        if bias.value is None or bias.type.is_float:
            raise call.error(f"expected an integer bias for a quantized input, found {bias.type}")
        sums += _per_channel(call, bias.value)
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
    return _per_channel(call, product / scale(_result_quant(call)))


def _result_steps(call: Call) -> Array:
    sums, real, op = accumulate(call), real_multipliers(call), call.node.op
    if op in ("MatMul", "_FusedMatMul", "_FusedBatchMatMulV2"):
        return round_away(sums * real)  # FULLY_CONNECTED alone multiplies in floating point
    narrow_bias = call.inputs[-1].type.dtype == "int32" and "Depthwise" not in op
    wide = call.type(_data(call)).dtype == "int16" and not narrow_bias
    return (rescale_wide if wide else rescale)(sums, real)


@quantized_kernel(*CONV_OPS, *_TAKE_BIAS)
def _product(call: Call) -> Array:
    if not call.type(_data(call)).quant:
        quantized = [(i, t.type.quant) for i, t in enumerate(call.inputs) if t.type.quant]
        return _in_floats(call, {i: quant.dequantize(call.array(i)) for i, quant in quantized})
    activation = conv_of(call).activation if call.node.op in CONV_OPS else None
    return store(_result_steps(call), _result_quant(call), activation)


def _define_with_bias(name: str) -> None:
    """The op with a bias as a further operand. An integer one is added before any rounding."""
    op = OPS[name]
    count = op.arity[0]

    def infer(call: Call) -> TensorType | Sequence[TensorType]:
        call.shape(count, rank=1)
        return op.infer(_plain(call))

    def run(call: Call) -> Array:
        return np.asarray(op.run(_plain(call)) + _per_channel(call, call.array(count)))

    def gradient(e: Edge, dy: str) -> str:
        if op.gradient is None or name == "MatMul":
            raise e.lacking()
        return e.sum_by_channel(dy) if e.operand == count else op.gradient(e, dy)

    counted = op.multiply_adds
    OPS[f"_Fused{name}"] = replace(
        op,
        name=f"_Fused{name}",
        infer=infer,
        run=run,
        arity=(count + 1, count + 1),
        unfused=name,
        gradient=gradient,
        arithmetic=lambda call: 1,
        multiply_adds=counted and (lambda call, result: counted(_plain(call), result)),
    )


for _name in _TAKE_BIAS:
    _define_with_bias(_name)
