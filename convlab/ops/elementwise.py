"""What the ops on single elements share: broadcasting, and short ways to define one."""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from convlab.core.op import Call, Kernel, ShapeRule, UnknownRank, channel_axis
from convlab.core.sizes import Size
from convlab.core.tensors import Array, Shape, TensorType, differ, format_shape
from convlab.ops.base import define
from convlab.ops.gradient import Gradient


def same_type(call: Call) -> TensorType:
    return call.type()


def broadcast_shape(call: Call, a: Shape, b: Shape) -> Shape:
    rank = max(len(a), len(b))
    shape: list[Size] = []
    for axis, (m, n) in enumerate(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b)):
        if m == n or 1 in (m, n):
            shape.append(n if m == 1 else m)
        elif differ(m, n):
            raise call.error(f"{format_shape(a)} and {format_shape(b)} do not broadcast")
        else:
            call.demand_broadcast(m, n)
            shape.append(next((size for size in (m, n) if isinstance(size, int)), call.fresh(axis)))
    return tuple(shape)


def broadcast_type(call: Call) -> TensorType:
    if call.type(0).dtype != call.type(1).dtype:
        raise call.error(f"expected one element type, found {call.type(0)} and {call.type(1)}")
    return call.like(broadcast_shape(call, call.shape(0), call.shape(1)))


def joint_type(call: Call, first: int = 0) -> TensorType:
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


def along_channels(call: Call, index: int) -> Array:
    """A per-channel operand, shaped to broadcast against the first input."""
    rank = call.array().ndim
    return call.array(index).reshape(-1, *[1] * (rank - 1 - channel_axis(call.node, rank)))


def other_operands(call: Call) -> list[Array]:
    """The thresholds of an op that compares its first operand with the others."""
    return [tensor.value for tensor in call.inputs[1:] if tensor.value is not None]


def kernel_of(function: Callable[..., Any]) -> Kernel:
    return lambda call: np.asarray(function(*(tensor.value for tensor in call.inputs)))


def define_unary(
    name: str, function: Callable[[Array], Any], gradient: Gradient | None = None, **facts: Any
) -> None:
    define(name, same_type, kernel_of(function), gradient, role="elementwise", **facts)


def define_binary(
    name: str,
    function: Callable[[Array, Array], Any],
    gradient: Gradient | None = None,
    infer: ShapeRule = broadcast_type,
    **facts: Any,
) -> None:
    facts |= {"arity": (2, 2), "role": "elementwise", "data": slice(None)}
    define(name, infer, kernel_of(function), gradient, **facts)
