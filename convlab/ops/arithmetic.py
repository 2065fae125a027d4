"""Sums, differences, products and quotients, element by element."""

import math
from functools import reduce

import numpy as np

from convlab.core.builder import Builder
from convlab.core.op import Call, channel_axis
from convlab.core.tensors import TensorType, format_shape
from convlab.ops.along import by_data_format
from convlab.ops.base import define
from convlab.ops.elementwise import (
    along_channels,
    define_binary,
    joint_type,
    kernel_of,
)
from convlab.ops.gradient import Edge


def _bias_add_type(call: Call) -> TensorType:
    (length,), shape = call.shape(1, rank=1), call.shape()
    if len(shape) < 2:
        raise call.error(f"expected a value of rank 2 or more, found {format_shape(shape)}")
    channels = shape[channel_axis(call.node, len(shape))]
    if call.differ(length, channels):
        raise call.error(f"expected a bias for {channels} channels, found one for {length}")
    if call.type(0).dtype != call.type(1).dtype and not call.type(0).quant:
        raise call.error(f"expected one element type, found {call.type(0)} and {call.type(1)}")
    return call.type()


def _quotient_gradient(e: Edge, dy: str) -> str:
    return e.apply("RealDiv", e.times(dy, e.y, -1) if e.operand else dy, e.node.inputs[1])


def _decompose_truncated(b: Builder, call: Call) -> str:
    name, zero = call.node.name, np.zeros((), call.type().dtype)
    sizes = [b.op("Abs", x, name=f"{name}/abs") for x in call.node.inputs]
    below = [b.op("Less", x, zero, name=f"{name}/below") for x in call.node.inputs]
    quotient = b.op("FloorDiv", *sizes, name=f"{name}/quotient")
    opposite = b.op("NotEqual", *below, name=f"{name}/opposite")
    return b.op(
        "SelectV2", opposite, b.op("Neg", quotient, name=f"{name}/neg"), quotient, name=name
    )


define_binary(
    "AddV2",
    np.add,
    gradient=lambda e, dy: dy,
    on_sizes=kernel_of(np.add),
    commutative=True,
    sign="+",
    arithmetic=lambda call: 1,
    int8_result="any",
)
define(
    "BiasAdd",
    _bias_add_type,
    lambda call: call.array() + along_channels(call, 1),
    gradient=lambda e, dy: e.sum_by_channel(dy) if e.operand else dy,
    arity=(2, 2),
    attrs={"data_format": "NHWC"},
    role="channelwise",
    relabel=by_data_format,
    operands=("input", "bias"),
    sign="+",
    arithmetic=lambda call: 1,
    int8_result="any",
)
define(
    "AddN",
    joint_type,
    lambda call: reduce(np.add, map(call.array, range(len(call.inputs)))),
    gradient=lambda e, dy: dy,
    arity=(1, None),
    role="elementwise",
    data=slice(None),
    arithmetic=lambda call: len(call.inputs) - 1,
)
define_binary(
    "Sub",
    np.subtract,
    gradient=lambda e, dy: e.apply("Neg", dy) if e.operand else dy,
    on_sizes=kernel_of(np.subtract),
    sign="−",
    arithmetic=lambda call: 1,
    int8_result="any",
)
define_binary(
    "Mul",
    np.multiply,
    gradient=lambda e, dy: e.times(dy, e.other),
    on_sizes=kernel_of(np.multiply),
    commutative=True,
    sign="·",
    arithmetic=lambda call: 1,
    int8_result="any",
)
define_binary(
    "RealDiv",
    lambda a, b: np.true_divide(a, b).astype(a.dtype, copy=False),
    gradient=_quotient_gradient,
    sign="/",
    arithmetic=lambda call: 1,
)
define_binary("DivNoNan", lambda a, b: np.where(b == 0, 0, a / b))
define_binary("FloorDiv", np.floor_divide, on_sizes=kernel_of(np.floor_divide))
define_binary("TruncateDiv", lambda a, b: (a - np.fmod(a, b)) // b, decompose=_decompose_truncated)
define_binary("FloorMod", np.remainder, on_sizes=kernel_of(np.remainder))
define_binary("Pow", np.power, thresholds=lambda call: [0])
define_binary(
    "SquaredDifference", lambda a, b: np.square(a - b), commutative=True, bounds=(0, math.inf)
)
