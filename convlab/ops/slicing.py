"""Moves that pick cells: slices, gathering and reversing."""

from typing import Any

import numpy as np

from convlab.core.axes import Axes, Immovable, Settings
from convlab.core.op import Call, UnknownRank
from convlab.core.reads import Place, Read, Untraceable
from convlab.core.sizes import Size, SymbolicSize, atoms_in, larger, terms
from convlab.core.tensors import Array, TensorType, format_shape
from convlab.ops.along import axes_in, for_each_axis, setting
from convlab.ops.base import define, define_move, undone_by

_MASKS = ("begin", "end", "ellipsis", "new_axis", "shrink_axis")


def _slice_type(call: Call) -> TensorType:
    begin, lengths = call.sizes(1), call.sizes(2)
    shape = call.shape(rank=len(begin))
    kept = [
        n - at if size == -1 else size for n, at, size in zip(shape, begin, lengths, strict=True)
    ]
    for size, start, length in zip(shape, begin, kept):
        if call.negative(start) or call.negative(size - start - length):
            raise call.error(f"cannot take {lengths} from {begin} of {format_shape(shape)}")
    return call.like(kept)


def _slice(call: Call) -> Array:
    bounds = zip(call.ints(1), call.ints(2))
    return call.array()[tuple(slice(at, None if n == -1 else at + n) for at, n in bounds)]


def _slice_reads(call: Call, at: Place) -> list[Read]:
    return [Read(0, tuple(cell + start for cell, start in zip(at.cells, call.sizes(1))))]


define_move(
    "Slice",
    _slice_type,
    _slice,
    arity=(3, 3),
    operands=("input", "begin", "size"),
    reads=_slice_reads,
    relabel=for_each_axis({1: 0, 2: -1}),
)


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


def _cannot_be_negative(size: Size) -> bool:
    """The values that inference knows come from the sizes of axes, so no unknown is below 0."""
    parts = [size, *(part for atom in atoms_in(size) for part in atom.operands)]
    return all(factor >= 0 for part in parts for _, factor in terms(part))


def _sliced_size(call: Call, size: Size, bounds: slice, axis: int) -> Size:
    start, stop, step = bounds.start, bounds.stop, bounds.step
    if isinstance(stop, SymbolicSize) and step in (None, 1) and (start is None or start == 0):
        # As in x[..., :T] of T + 3 cells. A stop that could be negative would count from the end.
        left = size - stop
        if isinstance(left, int) and left >= 0 and _cannot_be_negative(stop):
            return stop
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
        elif call.negative(size + entry) or call.negative(size - 1 - entry):
            raise call.error(f"index {entry} is outside an axis of size {size}")
    return call.like(shape)


def _strided_slice(call: Call) -> Array:
    call.ints(1), call.ints(2)  # free bounds select nothing that is known in advance
    result: Array = call.array()[(*strided_index(call), ...)]
    return result


def _first_cell(call: Call, start: Size | None, step: int, size: Size) -> Size:
    """Where a slice starts. As in Python, a bound may count from the end, or lie past one."""
    if start is None:
        return 0 if step > 0 else size - 1
    if not isinstance(start, int):
        raise Untraceable(f"where {call.node.name!r} starts depends on a free size")
    if step > 0:
        return start if start >= 0 else larger(size + start, 0)
    return size - 1 - larger(size - 1 - start, 0) if start >= 0 else size + start


def _strided_slice_reads(call: Call, at: Place) -> list[Read]:
    cells, sizes, source = iter(at.cells), iter(call.shape()), []
    for entry in strided_index(call):
        if entry is None:
            next(cells)
        elif isinstance(entry, slice):
            step = entry.step or 1
            source.append(next(cells) * step + _first_cell(call, entry.start, step, next(sizes)))
        else:
            source.append(_first_cell(call, entry, 1, next(sizes)))
    return [Read(0, tuple(source))]


def _relabel_strided_slice(call: Call, axes: Axes) -> Settings:
    """A slice that drops axes drops the new ones too."""
    setting(call, 1), setting(call, 2), setting(call, 3)
    old = strided_index(call)
    if None in old:
        raise Immovable("it adds an axis")
    gone = [axis for axis, entry in enumerate(old) if not isinstance(entry, slice)]
    index = axes.forward(old, 0 if gone else slice(None))
    ranges = [entry if isinstance(entry, slice) else slice(entry, entry + 1) for entry in index]
    flags = {
        "begin": [entry.start is None for entry in ranges],
        "end": [entry.stop is None for entry in ranges],
        "shrink_axis": [not isinstance(entry, slice) for entry in index],
    }
    masks = {f"{m}_mask": sum(on << at for at, on in enumerate(flags.get(m, ()))) for m in _MASKS}
    bounds = zip(*((entry.start or 0, entry.stop or 0, entry.step or 1) for entry in ranges))
    return Settings(dict(enumerate(bounds, 1)), masks, axes.without(gone) if gone else None)


define_move(
    "StridedSlice",
    _strided_slice_type,
    _strided_slice,
    arity=(4, 4),
    attrs={f"{mask}_mask": 0 for mask in _MASKS},
    operands=("input", "begin", "end", "strides"),
    reads=_strided_slice_reads,
    relabel=_relabel_strided_slice,
)


def _gather_type(call: Call) -> TensorType:
    if call["batch_dims"]:
        raise call.error(f"expected batch_dims of 0, found {call['batch_dims']}")
    shape = call.shape()
    axis = call.axis(call.ints(2)[0], len(shape))
    if call.demands is not None and (indices := call.inputs[1].value) is not None:
        call.demands += [shape[axis] - 1 - index for index in set(indices.ravel().tolist())]
    return call.like([*shape[:axis], *call.shape(1), *shape[axis + 1 :]])


def _gather(call: Call, indices: Array) -> Array:
    x, axis = call.array(), call.ints(2)[0]
    outside = indices[(indices < 0) | (indices >= x.shape[axis])]
    if outside.size:
        raise call.error(f"index {outside[0]} is outside an axis of size {x.shape[axis]}")
    return np.asarray(x.take(indices, axis), x.dtype)


define(
    "GatherV2",
    _gather_type,
    lambda call: _gather(call, call.array(1)),
    arity=(3, 3),
    attrs={"batch_dims": 0},
    role="move",
    on_sizes=lambda call: _gather(call, np.array(call.ints(1), int).reshape(call.array(1).shape)),
)


def _gather_nd_type(call: Call) -> TensorType:
    shape, indices = call.shape(), call.shape(1)
    if not indices or "int" not in call.type(1).dtype:
        raise call.error(f"expected rows of indices, found {call.type(1)}")
    if not isinstance(depth := indices[-1], int):
        raise UnknownRank
    if not 1 <= depth <= len(shape):
        raise call.error(f"expected 1 to {len(shape)} indices in a row, found {depth}")
    return call.like([*indices[:-1], *shape[depth:]])


def _gather_nd(call: Call) -> Array:
    """Each row of indices picks a cell, or a block of the axes that the row does not reach."""
    x, indices = call.array(), call.array(1)
    outside = ((indices < 0) | (indices >= x.shape[: indices.shape[-1]])).any(-1)
    if outside.any():
        raise call.error(f"index {indices[outside][0].tolist()} is outside {format_shape(x.shape)}")
    return np.asarray(x[tuple(np.moveaxis(indices, -1, 0))])


define(
    "GatherNd",
    _gather_nd_type,
    _gather_nd,
    arity=(2, 2),
    role="move",
    operands=("input", "indices"),
)


def _reverse_type(call: Call) -> TensorType:
    axes = [call.axis(axis, len(call.shape())) for axis in call.ints(1)]
    if len(set(axes)) != len(axes):
        raise call.error(f"expected each axis once, found {axes}")
    return call.type()


def _reverse_reads(call: Call, at: Place) -> list[Read]:
    cells = list(at.cells)
    for axis in call.ints(1):
        cells[axis] = cells[axis] * -1 + (at.shape[axis] - 1)
    return [Read(0, tuple(cells))]


define_move(
    "ReverseV2",
    _reverse_type,
    lambda call: np.flip(call.array(), tuple(call.ints(1))),
    gradient=undone_by("ReverseV2"),
    arity=(2, 2),
    reads=_reverse_reads,
    relabel=axes_in(1),
)
