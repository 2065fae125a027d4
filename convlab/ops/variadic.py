"""Elementwise ops of more than two operands."""

from functools import reduce

import numpy as np

from convlab.core.op import Call, UnknownRank
from convlab.core.tensors import TensorType
from convlab.ops.base import define
from convlab.ops.elementwise import broadcast_shape


def _joint_type(call: Call, first: int = 0) -> TensorType:
    """The broadcast of all operands; those from `first` on share the result's element type."""
    for operand in call.inputs[first:]:
        if operand.type.dtype != call.type(first).dtype:
            raise call.error(
                f"expected one element type, found {call.type(first)} and {operand.type}"
            )
    try:
        shapes = [call.shape(index) for index in range(len(call.inputs))]
    except UnknownRank:
        return TensorType(call.type(first).dtype, None)
    return call.like(reduce(lambda a, b: broadcast_shape(call, a, b), shapes), first)


define(
    "AddN",
    _joint_type,
    lambda call: reduce(np.add, map(call.array, range(len(call.inputs)))),
    arity=(1, None),
    role="elementwise",
    data=slice(None),
)
define(
    "ClipByValue",
    _joint_type,
    lambda call: np.maximum(np.minimum(call.array(), call.array(2)), call.array(1)),
    arity=(3, 3),
    role="elementwise",
    data=slice(None),
)
define(
    "SelectV2",
    lambda call: _joint_type(call, first=1),
    lambda call: np.where(call.array(0), call.array(1), call.array(2)),
    arity=(3, 3),
    role="elementwise",
    data=slice(None),
)
