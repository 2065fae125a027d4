"""Moves that add or remove elements: pads and slices."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convlab.core.op import Call
from convlab.core.sizes import Size
from convlab.core.tensors import Array, TensorType, format_shape
from convlab.ops.base import define
from convlab.ops.reshaping import define_move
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
    if any(isinstance(amount, int) and amount < 0 for amount in flat):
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


def _slice_type(call: Call) -> TensorType:
    begin, lengths = call.sizes(1), call.sizes(2)
    shape = call.shape(rank=len(begin))
    kept = [
        n - at if size == -1 else size for n, at, size in zip(shape, begin, lengths, strict=True)
    ]
    for size, start, length in zip(shape, begin, kept):
        if any(isinstance(room, int) and room < 0 for room in (start, size - start - length)):
            raise call.error(f"cannot take {lengths} from {begin} of {format_shape(shape)}")
    return call.like(kept)


def _slice(call: Call) -> Array:
    bounds = zip(call.ints(1), call.ints(2))
    return call.array()[tuple(slice(at, None if n == -1 else at + n) for at, n in bounds)]


def strided_index(call: Call) -> list[Any]:
    """A StridedSlice as a NumPy index with an entry for every axis; bounds may be free sizes."""
    index: list[Any] = []
    bounds = zip(call.sizes(1), call.sizes(2), call.ints(3), strict=True)
    for position, (begin, end, stride) in enumerate(bounds):
        flags = {mask for mask in _MASKS if call[f"{mask}_mask"] >> position & 1}
        if "ellipsis" in flags:
            index.append(...)
        elif "new_axis" in flags:
            index.append(None)
        elif "shrink_axis" in flags:
            index.append(begin)
        else:
            index.append(
                slice(None if "begin" in flags else begin, None if "end" in flags else end, stride)
            )
    unnamed = len(call.shape()) - sum(entry is not None and entry is not ... for entry in index)
    if unnamed < 0 or index.count(...) > 1:
        raise call.error(f"{len(index)} bounds do not fit {format_shape(call.shape())}")
    at = index.index(...) if ... in index else len(index)
    return [*index[:at], *[slice(None)] * unnamed, *index[at + 1 :]]


def _sliced_size(call: Call, size: Size, bounds: slice, axis: int) -> Size:
    start, stop, step = bounds.start, bounds.stop, bounds.step
    if not all(bound is None or isinstance(bound, int) for bound in (start, stop)):
        return call.fresh(axis)
    if isinstance(size, int):
        return len(range(size)[bounds])
    if step in (None, 1) and (start or 0) >= 0 and (stop is None or stop < 0):
        return size - int(start or 0) + int(stop or 0)
    return call.fresh(axis)


def _strided_slice_type(call: Call) -> TensorType:
    sizes, shape = iter(call.shape()), list[Size]()
    for entry in strided_index(call):
        size = 1 if entry is None else next(sizes)
        if entry is None:
            shape.append(1)
        elif isinstance(entry, slice):
            shape.append(_sliced_size(call, size, entry, len(shape)))
        elif isinstance(entry, int) and isinstance(size, int) and not -size <= entry < size:
            raise call.error(f"index {entry} is outside an axis of size {size}")
    return call.like(shape)


def _strided_slice(call: Call) -> Array:
    call.ints(1), call.ints(2)  # free bounds select nothing that is known in advance
    result: Array = call.array()[(*strided_index(call), ...)]
    return result


_MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")

define(
    "Pad",
    _pad_type,
    lambda call: padded(call.array(), amounts(call, 1), real_zero(call)),
    arity=(2, 2),
    role="move",
)
define(
    "PadV2",
    _pad_type,
    lambda call: padded(call.array(), amounts(call, 1), call.array(2).item()),
    arity=(3, 3),
    role="move",
    data=slice(0, 3, 2),
)
define(
    "MirrorPad",
    _pad_type,
    lambda call: np.pad(call.array(), np.array(amounts(call, 1)), call["mode"].lower()),
    arity=(2, 2),
    attrs={"mode": "REFLECT"},
    role="move",
)
define_move("Slice", _slice_type, _slice, arity=(3, 3))
define_move(
    "StridedSlice",
    _strided_slice_type,
    _strided_slice,
    arity=(4, 4),
    attrs={f"{mask}_mask": 0 for mask in _MASKS},
)
