"""Moves that add cells around a tensor."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convlab.core.builder import Builder
from convlab.core.op import Call
from convlab.core.reads import Place, Read
from convlab.core.sizes import Size
from convlab.core.tensors import Array, TensorType, format_shape
from convlab.ops.along import for_each_axis
from convlab.ops.base import define
from convlab.support.limits import limits


def amounts(call: Call, index: int, rows: int | None = None) -> list[tuple[Size, Size]]:
    """A paddings or crops operand as (front, back) pairs."""
    flat, found = call.sizes(index), call.shape(index)
    if len(found) != 2 or found[1] != 2 or rows not in (None, found[0]):
        raise call.error(
            f"expected {rows or 'some'} (front, back) pairs in {call.node.inputs[index]!r},"
            f" found {format_shape(found)}"
        )
    pairs = list(zip(flat[::2], flat[1::2]))
    if any(map(call.negative, flat)):
        raise call.error(f"expected amounts of 0 or more, found {[list(pair) for pair in pairs]}")
    return pairs


def padded(x: Array, pairs: Sequence[Sequence[Any]], fill: Any = 0) -> Array:
    """np.pad with a constant, without its overhead, and without a copy if nothing is added."""
    if not any(front or back for front, back in pairs):
        return x
    shape = [front + size + back for size, (front, back) in zip(x.shape, pairs)]
    limits.enforce(
        "tensor_bytes", math.prod(shape) * x.itemsize, f"padding to {format_shape(shape)}"
    )
    result = np.empty(shape, x.dtype)
    result[tuple(slice(front, front + size) for size, (front, _) in zip(x.shape, pairs))] = x
    for axis, (front, back) in enumerate(pairs):  # so that no cell inside is written twice
        if front or back:
            lines = result.swapaxes(0, axis)
            lines[:front] = lines[len(lines) - back :] = fill
    return result


def real_zero(call: Call) -> int:
    """The stored value that stands for 0 in the result."""
    quant = call.node.quant or call.type().quant
    return quant.zero_points[0] if quant else 0


def _pad_type(call: Call) -> TensorType:
    pairs = amounts(call, 1)
    shape = call.shape(rank=len(pairs))
    return call.like([front + size + back for size, (front, back) in zip(shape, pairs)])


def _mirror_pad_type(call: Call) -> TensorType:
    padded_type, edge = _pad_type(call), int(call["mode"] == "REFLECT")
    for size, pair in zip(call.shape(rank=len(padded_type.shape or ())), amounts(call, 1)):
        if any(call.negative(size - edge - amount) for amount in pair if amount):
            raise call.error(f"cannot mirror {list(pair)} cells of an axis of {size}")
    return padded_type


def _pad_reads(call: Call, at: Place) -> list[Read]:
    pairs = amounts(call, 1)
    cells = tuple(cell - front for cell, (front, _) in zip(at.cells, pairs))
    return [Read(0, cells, may_leave=tuple(range(len(cells))))]


def _mirror_reads(call: Call, at: Place) -> list[Read]:
    """An axis and its mirror image repeat without end. REFLECT does not repeat the outer cells."""
    cells, edge = [], int(call["mode"] == "REFLECT")
    for cell, size, (front, back) in zip(at.cells, call.shape(), amounts(call, 1)):
        if front or back:
            cell = (cell - front) % (2 * (size - edge))
            cell = cell + cell // size * (2 * size - 1 - edge - 2 * cell)
        cells.append(cell)
    return [Read(0, tuple(cells))]


_PADDINGS = for_each_axis({1: [0, 0]})
define(
    "Pad",
    _pad_type,
    lambda call: padded(call.array(), amounts(call, 1), real_zero(call)),
    gradient=lambda e, dy: e.b.crop(dy, e.setting(1).tolist()),
    arity=(2, 2),
    role="move",
    relabel=_PADDINGS,
    operands=("input", "paddings"),
    reads=_pad_reads,
)
define(
    "PadV2",
    _pad_type,
    lambda call: padded(call.array(), amounts(call, 1), call.array(2).item()),
    arity=(3, 3),
    role="move",
    relabel=_PADDINGS,
    data=slice(0, 3, 2),
)
define(
    "MirrorPad",
    _mirror_pad_type,
    lambda call: np.pad(call.array(), np.array(amounts(call, 1)), call["mode"].lower()),
    arity=(2, 2),
    attrs={"mode": "REFLECT"},
    role="move",
    reads=_mirror_reads,
    relabel=_PADDINGS,
)


def _edge_pad_type(call: Call) -> TensorType:
    if call["mode"] not in ("EDGE", "WRAP"):
        raise call.error(f"expected the mode EDGE or WRAP, found {call['mode']!r}")
    return _pad_type(call)


def _decompose_edge_pad(b: Builder, call: Call) -> str:
    """Along each axis, cell i is cell i − front, moved or wrapped into the input."""
    (x, _), name = call.node.inputs, call.node.name
    flat = call.ints(1)
    for axis, (front, back) in enumerate(zip(flat[::2], flat[1::2])):
        if not front and not back:
            continue
        if isinstance(size := b.shape(x)[axis], int):
            order = np.pad(np.arange(size, dtype="int32"), (front, back), call["mode"].lower())
            cells = b.constant(order, f"{name}/cells")
        else:
            length = b.op("GatherV2", b.op("Shape", x, name=f"{name}/shape"), axis, 0)
            cells = b.op("Range", -front, b.add(length, back), 1, name=f"{name}/cells")
            if call["mode"] == "WRAP":
                cells = b.op("FloorMod", cells, length)
            else:
                cells = b.op("Maximum", b.op("Minimum", cells, b.add(length, -1)), 0)
        x = b.op("GatherV2", x, cells, axis, name=f"{name}/padded")
    return x if any(flat) else b.op("Identity", x, name=name)


define(
    "EdgePad",  # repeats the outermost cells, or with WRAP continues from the other end
    _edge_pad_type,
    lambda call: np.pad(call.array(), np.array(amounts(call, 1)), call["mode"].lower()),
    arity=(2, 2),
    attrs={"mode": "EDGE"},
    role="move",
    operands=("input", "paddings"),
    relabel=_PADDINGS,
    decompose=_decompose_edge_pad,
)
