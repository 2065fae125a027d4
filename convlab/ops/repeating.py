"""Moves that repeat cells."""

import numpy as np

from convlab.core.op import Call
from convlab.core.reads import Place, Read, broadcast_from
from convlab.core.tensors import Array, TensorType, differ, format_shape
from convlab.ops.along import for_each_axis
from convlab.ops.base import define_move


def _tile_type(call: Call) -> TensorType:
    multiples = call.sizes(1)
    return call.like([size * n for size, n in zip(call.shape(rank=len(multiples)), multiples)])


def _broadcast_to_type(call: Call) -> TensorType:
    old, new = call.type().shape or (), call.sizes(1)
    if len(old) > len(new) or any(m != 1 and differ(m, n) for m, n in zip(old[::-1], new[::-1])):
        raise call.error(f"cannot broadcast {format_shape(old)} to {format_shape(new)}")
    for m, n in zip(old[::-1], new[::-1]):
        call.differ((m - 1) * (m - n), 0)
    return call.like(new)


def _fill_type(call: Call) -> TensorType:
    call.shape(1, rank=0)
    return call.like(call.sizes(0), 1)


def _repeated(value: Array, shape: list[int]) -> Array:
    return np.broadcast_to(value, shape).copy()


def _tile_reads(call: Call, at: Place) -> list[Read]:
    return [Read(0, tuple(cell % (size or 1) for cell, size in zip(at.cells, call.shape())))]


define_move(
    "Tile",
    _tile_type,
    lambda call: np.tile(call.array(), call.ints(1)),
    arity=(2, 2),
    reads=_tile_reads,
    relabel=for_each_axis({1: 1}),
)
define_move(
    "BroadcastTo",
    _broadcast_to_type,
    lambda call: _repeated(call.array(), call.ints(1)),
    arity=(2, 2),
    reads=lambda call, at: [Read(0, broadcast_from(at.cells, at.shape, call.shape()))],
)
define_move(
    "Fill",
    _fill_type,
    lambda call: _repeated(call.array(1), call.ints(0)),
    arity=(2, 2),
    data=slice(1, 2),
    reads=lambda call, at: [Read(1, ())],
)
