"""Moves that keep every element: they reshape, reorder, join or split."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.op import REQUIRED, Call, Kernel, ShapeRule, UnknownRank
from convlab.core.sizes import Size, divide_exactly, product
from convlab.core.tensors import Array, Shape, TensorType, differ, format_shape
from convlab.ops.base import define


def define_move(name: str, infer: ShapeRule, run: Kernel, **details: Any) -> None:
    define(name, infer, run, role="move", on_sizes=run, **details)


def _reshaped(call: Call, shape: list[Size]) -> TensorType:
    """The input's type in a new shape; per-channel scales follow their axis."""
    result, quant = call.like(shape), call.type().quant
    if quant is None or quant.axis is None:
        return result
    old = call.shape()
    for axis, size in enumerate(shape):
        if size == old[quant.axis] and product(shape[:axis]) == product(old[: quant.axis]):
            return replace(result, quant=replace(quant, axis=axis))
    raise call.error(f"the quantized axis {quant.axis} does not survive in {format_shape(shape)}")


def _inferred_size(call: Call, old: Shape, others: list[Size], axis: int) -> Size:
    """What a -1 in a Reshape stands for."""
    above, below = Counter(old) - Counter(others), Counter(others) - Counter(old)
    total, divisor = product(above.elements()), product(below.elements())
    return (
        divide_exactly(total, divisor) if isinstance(divisor, int) and divisor else call.fresh(axis)
    )


def _reshape_type(call: Call) -> TensorType:
    shape, old = call.sizes(1), call.type().shape
    wanted = format_shape(shape)
    if shape.count(-1) > 1:
        raise call.error(f"expected at most one size of -1, found {wanted}")
    if -1 in shape:
        axis = shape.index(-1)
        others = shape[:axis] + shape[axis + 1 :]
        shape[axis] = call.fresh(axis) if old is None else _inferred_size(call, old, others, axis)
    if old is not None and differ(product(old), product(shape)):
        raise call.error(f"cannot reshape {format_shape(old)} to {wanted}")
    return _reshaped(call, shape)


def _expand_type(call: Call) -> TensorType:
    shape = list(call.shape())
    (axis,) = call.ints(1)
    shape.insert(call.axis(axis, len(shape) + 1), 1)
    return _reshaped(call, shape)


def _squeezed_axes(call: Call) -> set[int]:
    shape = call.shape()
    axes = {call.axis(axis, len(shape)) for axis in call["squeeze_dims"]}
    if not axes and call.type().static_shape is None:
        raise UnknownRank
    for axis in axes:
        if differ(shape[axis], 1):
            raise call.error(f"expected size 1 on axis {axis}, found {format_shape(shape)}")
    return axes or {axis for axis, size in enumerate(shape) if size == 1}


def _squeeze_type(call: Call) -> TensorType:
    axes = _squeezed_axes(call)
    return _reshaped(call, [size for axis, size in enumerate(call.shape()) if axis not in axes])


def _transpose_type(call: Call) -> TensorType:
    order = call.ints(1)
    shape = call.shape(rank=len(order))
    order = [call.axis(axis, len(order)) for axis in order]
    if len(set(order)) != len(order):
        raise call.error(f"expected a permutation, found {order}")
    quant = call.type().quant
    if quant and quant.axis is not None:
        quant = replace(quant, axis=order.index(quant.axis))
    return TensorType(call.type().dtype, tuple(shape[axis] for axis in order), quant)


def _common_shape(call: Call, count: int, skipped: int | None = None) -> list[Size]:
    """The shape that the first `count` inputs share, apart from one axis."""
    shape = list(call.shape())
    for index in range(1, count):
        other = call.shape(index, rank=len(shape))
        clash = any(differ(*pair) for axis, pair in enumerate(zip(shape, other)) if axis != skipped)
        if clash or call.type(index).dtype != call.type().dtype:
            raise call.error(f"cannot join {call.type()} and {call.type(index)}")
        shape = [new if isinstance(new, int) else old for old, new in zip(shape, other)]
    return shape


def _concat_type(call: Call) -> TensorType:
    count = len(call.inputs) - 1
    (axis,) = call.ints(count)
    axis = call.axis(axis, len(call.shape()))
    shape = _common_shape(call, count, axis)
    shape[axis] = sum(call.shape(index, len(shape))[axis] for index in range(count))
    return call.like(shape)


def _concat(call: Call) -> Array:
    count = len(call.inputs) - 1
    return np.concatenate([call.array(index) for index in range(count)], call.ints(count)[0])


def _pack_type(call: Call) -> TensorType:
    shape = _common_shape(call, len(call.inputs))
    shape.insert(call.axis(call["axis"], len(shape) + 1), len(call.inputs))
    return call.like(shape)


def _unpack_types(call: Call) -> list[TensorType]:
    shape = list(call.shape())
    size = shape.pop(call.axis(call["axis"], len(shape)))
    if differ(size, call["num"]):
        raise call.error(f"expected {call['num']} entries on axis {call['axis']}, found {size}")
    return [call.like(shape)] * min(call["num"], len(call.node.outputs))


def _unpack(call: Call) -> list[Array]:
    stacked = np.moveaxis(call.array(), call["axis"], 0)
    return [stacked[index, ...] for index in range(len(stacked))]


define_move("Identity", Call.type, Call.array)
define_move("Reshape", _reshape_type, lambda call: call.array().reshape(call.ints(1)), arity=(2, 2))
define_move(
    "ExpandDims",
    _expand_type,
    lambda call: np.expand_dims(call.array(), call.ints(1)[0]),
    arity=(2, 2),
)
define_move(
    "Squeeze",
    _squeeze_type,
    lambda call: call.array().squeeze(tuple(_squeezed_axes(call))),
    attrs={"squeeze_dims": ()},
)
define_move(
    "Transpose", _transpose_type, lambda call: call.array().transpose(call.ints(1)), arity=(2, 2)
)
define_move("ConcatV2", _concat_type, _concat, arity=(2, None), data=slice(0, -1))
define_move(
    "Pack",
    _pack_type,
    lambda call: np.stack([call.array(i) for i in range(len(call.inputs))], call["axis"]),
    arity=(1, None),
    attrs={"axis": 0},
    data=slice(None),
)
define_move("Unpack", _unpack_types, _unpack, attrs={"axis": 0, "num": REQUIRED})
