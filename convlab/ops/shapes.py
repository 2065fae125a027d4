"""What shape arithmetic starts from: a tensor's shape, rank and size, and ranges."""

import math

import numpy as np

from convlab.core.op import Call, UnknownRank
from convlab.core.sizes import Size, SymbolicSize, larger, product
from convlab.core.tensors import Array, TensorType
from convlab.ops.base import define


def _shape_type(call: Call) -> TensorType:
    try:
        return TensorType(call["out_type"], (len(call.shape()),))
    except UnknownRank:
        return TensorType(call["out_type"], (call.fresh(0),))


define(
    "Shape",
    _shape_type,
    lambda call: np.array(call.array().shape, call["out_type"]),
    attrs={"out_type": "int32"},
    role="source",
    on_sizes=lambda call: np.array(call.shape(), object),
)
define(
    "Rank",
    lambda call: TensorType("int32", ()),
    lambda call: np.array(call.array().ndim, "int32"),
    role="source",
    on_sizes=lambda call: np.array(len(call.shape()), object),
)
define(
    "Size",
    lambda call: TensorType(call["out_type"], ()),
    lambda call: np.array(call.array().size, call["out_type"]),
    attrs={"out_type": "int32"},
    role="source",
    on_sizes=lambda call: np.array(product(call.shape()), object),
)


def _range_length(call: Call) -> Size:
    for index in range(3):
        call.shape(index, rank=0)
    if any(operand.value is None for operand in call.inputs):
        return call.fresh(0)
    start, limit, delta = (call.array(index)[()] for index in range(3))
    if delta == 0:
        raise call.error("expected a step other than 0")
    if call.type().is_float:
        return max(math.ceil((limit - start) / delta), 0)
    (first,), (end,), (step,) = map(call.sizes, range(3))
    if isinstance(step, SymbolicSize):
        return call.fresh(0)
    return larger(((end - first) * (1 if step > 0 else -1) + abs(step) - 1) // abs(step), 0)


def _range(call: Call) -> Array:
    length = _range_length(call)
    assert isinstance(length, int)  # inference asks for the values only where the length is fixed
    steps = np.arange(length).astype(call.array().dtype)
    return np.asarray(call.array(0) + steps * call.array(2))


define(
    "Range", lambda call: call.like([_range_length(call)]), _range, arity=(3, 3), on_sizes=_range
)
