"""Changing the element type, and crossing between real and quantized tensors."""

import numpy as np

from convlab.core.op import REQUIRED, Call
from convlab.core.tensors import Array, Quantization, TensorType
from convlab.ops.base import define


def _needed(call: Call, quant: Quantization | None, where: str) -> Quantization:
    if quant is None:
        raise call.error(f"expected quantization parameters on its {where}, found none")
    return quant


def _quantize_type(call: Call) -> TensorType:
    quant = _needed(call, call.node.quant, "result")
    if call["ties_to_even"] and call.type().quant:
        raise call.error(f"expected floats to round ties to even, found {call.type()}")
    return TensorType(quant.dtype, call.type().shape, quant)


def _quantize(call: Call) -> Array:
    quant, real = _needed(call, call.node.quant, "result"), call.array()
    if not call["ties_to_even"]:
        return quant.quantize(real)
    # StableHLO adds the zero point before it rounds, and ONNX afterwards.
    scales, zero_points = quant.parameters(real.ndim)
    steps = real.astype("float32") / scales
    steps = (np.rint(steps) if call["round_first"] else steps) + zero_points.astype("float32")
    return np.asarray(np.clip(np.rint(steps).astype("float64"), *quant.range)).astype(quant.dtype)


def _dequantize_type(call: Call) -> TensorType:
    _needed(call, call.type().quant, "input")
    return TensorType("float32", call.type().shape)


def _dequantize(call: Call) -> Array:
    return _needed(call, call.type().quant, "input").dequantize(call.array())


def _range_ends(call: Call) -> list[Array]:
    quant = _needed(call, call.node.quant, "result")
    scales, zero_points = quant.parameters(len(call.type().shape or ()))
    return [(end - zero_points) * scales for end in quant.range]


define(
    "Cast",
    lambda call: TensorType(call["DstT"], call.type().shape),
    lambda call: call.array().astype(call["DstT"]),
    gradient=lambda e, dy: e.b.op("Cast", dy, DstT=e.b.type(e.x).dtype),
    attrs={"DstT": REQUIRED},
    role="elementwise",
    on_sizes=Call.array,
    converts=True,
)
define(
    "Quantize",
    _quantize_type,
    _quantize,
    attrs={"ties_to_even": False, "round_first": False},
    role="elementwise",
    thresholds=_range_ends,
    converts=True,
)
define(
    "Dequantize",
    _dequantize_type,
    _dequantize,
    role="elementwise",
    quantized=_dequantize,
    converts=True,
)
