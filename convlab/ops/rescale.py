"""The two ends of an opened integer convolution: into plain int32, and back to 8 bits."""

from convlab.core.op import Call
from convlab.core.tensors import Array, TensorType
from convlab.ops.base import define
from convlab.ops.elementwise import along_channels
from convlab.ops.integer.fixed_point import multiply_by_quantized_multiplier, store
from convlab.ops.integer.operands import result_quant


def _widen(call: Call) -> Array:
    """The stored integers as they are, zero point included."""
    return call.array().astype("int32")


def _rescale_type(call: Call) -> TensorType:
    if any(tensor.type.dtype != "int32" for tensor in call.inputs):
        raise call.error(f"expected int32 operands, found {[str(t.type) for t in call.inputs]}")
    return TensorType(result_quant(call).dtype, call.type().shape)


def _rescale(call: Call) -> Array:
    """clamp(sum · multiplier · 2^(shift − 31) + zero point)"""
    multiplier, shift = (along_channels(call, index).astype("int64") for index in (1, 2))
    steps = multiply_by_quantized_multiplier(call.array(), multiplier, shift)
    return store(steps, result_quant(call), call["activation"] or None)


define(
    "Widen",
    lambda call: TensorType("int32", call.type().shape),
    _widen,
    role="elementwise",
    quantized=_widen,
)
define(
    "Rescale",
    _rescale_type,
    _rescale,
    arity=(3, 3),
    attrs={"activation": "", "data_format": "NHWC"},
    role="channelwise",
)
