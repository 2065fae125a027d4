"""Crossing between real and quantized tensors."""

from convlab.core.op import Call
from convlab.core.tensors import Array, Quantization, TensorType
from convlab.ops.base import define


def _needed(call: Call, quant: Quantization | None, where: str) -> Quantization:
    if quant is None:
        raise call.error(f"expected quantization parameters on its {where}, found none")
    return quant


def _quantize_type(call: Call) -> TensorType:
    quant = _needed(call, call.node.quant, "result")
    return TensorType(quant.dtype, call.type().shape, quant)


def _quantize(call: Call) -> Array:
    return _needed(call, call.node.quant, "result").quantize(call.array())


def _dequantize_type(call: Call) -> TensorType:
    _needed(call, call.type().quant, "input")
    return TensorType("float32", call.type().shape)


def _dequantize(call: Call) -> Array:
    return _needed(call, call.type().quant, "input").dequantize(call.array())


define("Quantize", _quantize_type, _quantize, role="elementwise")
define("Dequantize", _dequantize_type, _dequantize, role="elementwise", quantized=_dequantize)
