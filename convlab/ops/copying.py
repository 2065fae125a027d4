"""Moves that pick, split, reverse or repeat elements."""

from itertools import accumulate

import numpy as np

from convlab.core.op import REQUIRED, Call
from convlab.core.sizes import Size, divide_exactly
from convlab.core.tensors import Array, TensorType, differ, format_shape
from convlab.ops.base import define
from convlab.ops.reshaping import define_move


def _gather_type(call: Call) -> TensorType:
    if call["batch_dims"]:
        raise call.error(f"expected batch_dims of 0, found {call['batch_dims']}")
    shape = call.shape()
    axis = call.axis(call.ints(2)[0], len(shape))
    return call.like([*shape[:axis], *call.shape(1), *shape[axis + 1 :]])


def _gather(call: Call, indices: Array) -> Array:
    x, axis = call.array(), call.ints(2)[0]
    outside = indices[(indices < 0) | (indices >= x.shape[axis])]
    if outside.size:
        raise call.error(f"index {outside[0]} is outside an axis of size {x.shape[axis]}")
    return np.asarray(x.take(indices, axis), x.dtype)


def _pieces(call: Call) -> tuple[int, int, list[Size]]:
    """Which operand a Split or SplitV cuts, along which axis, and into what lengths."""
    even, count = call.node.op == "Split", call["num_split"]
    shape = call.shape(int(even))
    axis = call.axis(call.ints(0 if even else 2)[0], len(shape))
    if count != len(call.node.outputs):
        raise call.error(f"expected {count} outputs, found {len(call.node.outputs)}")
    lengths = [divide_exactly(shape[axis], count)] * count if even else call.sizes(1)
    if -1 in lengths:
        lengths[lengths.index(-1)] = shape[axis] - sum(lengths) - 1
    if len(lengths) != count or differ(sum(lengths), shape[axis]):
        wanted = f"{count} equal pieces" if even else f"{count} pieces of {call.sizes(1)}"
        raise call.error(f"cannot split {shape[axis]} cells into {wanted}")
    return int(even), axis, lengths


def _split_types(call: Call) -> list[TensorType]:
    operand, axis, lengths = _pieces(call)
    shape = call.shape(operand)
    return [call.like([*shape[:axis], length, *shape[axis + 1 :]], operand) for length in lengths]


def _split(call: Call) -> list[Array]:
    operand, axis, lengths = _pieces(call)
    return np.split(call.array(operand), np.array([*accumulate(lengths)][:-1], int), axis)


def _reverse_type(call: Call) -> TensorType:
    axes = [call.axis(axis, len(call.shape())) for axis in call.ints(1)]
    if len(set(axes)) != len(axes):
        raise call.error(f"expected each axis once, found {axes}")
    return call.type()


def _tile_type(call: Call) -> TensorType:
    multiples = call.sizes(1)
    return call.like([size * n for size, n in zip(call.shape(rank=len(multiples)), multiples)])


def _broadcast_to_type(call: Call) -> TensorType:
    old, new = call.type().shape or (), call.sizes(1)
    if len(old) > len(new) or any(m != 1 and differ(m, n) for m, n in zip(old[::-1], new[::-1])):
        raise call.error(f"cannot broadcast {format_shape(old)} to {format_shape(new)}")
    return call.like(new)


def _fill_type(call: Call) -> TensorType:
    call.shape(1, rank=0)
    return call.like(call.sizes(0), 1)


def _repeated(value: Array, shape: list[int]) -> Array:
    return np.broadcast_to(value, shape).copy()


define(
    "GatherV2",
    _gather_type,
    lambda call: _gather(call, call.array(1)),
    arity=(3, 3),
    attrs={"batch_dims": 0},
    role="move",
    on_sizes=lambda call: _gather(call, np.array(call.ints(1), int).reshape(call.array(1).shape)),
)
_COUNT = {"num_split": REQUIRED}
define_move("Split", _split_types, _split, arity=(2, 2), attrs=_COUNT, data=slice(1, 2))
define("SplitV", _split_types, _split, arity=(3, 3), attrs=_COUNT, role="move")
define_move(
    "ReverseV2",
    _reverse_type,
    lambda call: np.flip(call.array(), tuple(call.ints(1))),
    arity=(2, 2),
)
define_move("Tile", _tile_type, lambda call: np.tile(call.array(), call.ints(1)), arity=(2, 2))
define_move(
    "BroadcastTo",
    _broadcast_to_type,
    lambda call: _repeated(call.array(), call.ints(1)),
    arity=(2, 2),
)
define_move(
    "Fill",
    _fill_type,
    lambda call: _repeated(call.array(1), call.ints(0)),
    arity=(2, 2),
    data=slice(1, 2),
)
