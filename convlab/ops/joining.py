"""Moves that join tensors along an axis, or split one."""

from itertools import accumulate
from typing import Any

import numpy as np

from convlab.core.op import REQUIRED, Call
from convlab.core.reads import Cells, Place, Read
from convlab.core.sizes import Size, divide_exactly
from convlab.core.tensors import Array, TensorType
from convlab.ops.along import axes_in
from convlab.ops.base import define, define_move


def _common_shape(call: Call, count: int, skipped: int | None = None) -> list[Size]:
    """The shape that the first `count` inputs share, apart from one axis."""
    shape = list(call.shape())
    for index in range(1, count):
        other = call.shape(index, rank=len(shape))
        clash = any(
            call.differ(*pair) for axis, pair in enumerate(zip(shape, other)) if axis != skipped
        )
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


def _shifted(cells: Cells, axis: int, by: Size) -> Cells:
    return (*cells[:axis], cells[axis] + by, *cells[axis + 1 :])


def _concat_reads(call: Call, at: Place) -> list[Read]:
    """A cell lies inside exactly one of the parts."""
    count = len(call.inputs) - 1
    axis = call.axis(call.ints(count)[0], len(at.cells))
    starts = accumulate((call.shape(part)[axis] for part in range(count - 1)), initial=0)
    return [
        Read(part, _shifted(at.cells, axis, -start), may_leave=(axis,))
        for part, start in enumerate(starts)
    ]


define_move(
    "ConcatV2",
    _concat_type,
    _concat,
    arity=(2, None),
    data=slice(0, -1),
    reads=_concat_reads,
    relabel=axes_in(-1),
    int8_result="any",
)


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
    if len(lengths) != count or call.differ(sum(lengths), shape[axis]):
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


def _split_reads(call: Call, at: Place) -> list[Read]:
    operand, axis, lengths = _pieces(call)
    return [Read(operand, _shifted(at.cells, axis, sum(lengths[: at.result])))]


_SPLITTING: dict[str, Any] = {"attrs": {"num_split": REQUIRED}, "reads": _split_reads}
define_move(
    "Split", _split_types, _split, arity=(2, 2), data=slice(1, 2), relabel=axes_in(0), **_SPLITTING
)
define("SplitV", _split_types, _split, arity=(3, 3), role="move", relabel=axes_in(2), **_SPLITTING)


def _pack_type(call: Call) -> TensorType:
    shape = _common_shape(call, len(call.inputs))
    shape.insert(call.axis(call["axis"], len(shape) + 1), len(call.inputs))
    return call.like(shape)


define_move(
    "Pack",
    _pack_type,
    lambda call: np.stack([call.array(i) for i in range(len(call.inputs))], call["axis"]),
    arity=(1, None),
    attrs={"axis": 0},
    data=slice(None),
)


def _unpack_types(call: Call) -> list[TensorType]:
    shape = list(call.shape())
    size = shape.pop(call.axis(call["axis"], len(shape)))
    if call.differ(size, call["num"]):
        raise call.error(f"expected {call['num']} entries on axis {call['axis']}, found {size}")
    return [call.like(shape)] * min(call["num"], len(call.node.outputs))


def _unpack(call: Call) -> list[Array]:
    stacked = np.moveaxis(call.array(), call["axis"], 0)
    return [stacked[index, ...] for index in range(len(stacked))]


def _unpack_reads(call: Call, at: Place) -> list[Read]:
    axis = call.axis(call["axis"], len(at.cells) + 1)
    return [Read(0, (*at.cells[:axis], at.result, *at.cells[axis:]))]


define_move(
    "Unpack", _unpack_types, _unpack, attrs={"axis": 0, "num": REQUIRED}, reads=_unpack_reads
)
