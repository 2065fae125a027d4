"""Moves that keep every cell, in another shape or order."""

from collections import Counter
from dataclasses import replace
from typing import Any

import numpy as np

from convlab.core.op import Call, Kernel, ShapeRule, UnknownRank
from convlab.core.reads import Place, Read, ravel, unravel
from convlab.core.sizes import Size, divide_exactly, product
from convlab.core.tensors import Shape, TensorType, format_shape
from convlab.ops.along import anywhere
from convlab.ops.base import define_move
from convlab.ops.gradient import Edge, int32


def regrouped_axes(old: Shape, new: Shape) -> list[tuple[list[int], list[int]]]:
    """The shortest runs of old and of new axes that hold the same cells, without unit axes."""
    olds, news = ([axis for axis, n in enumerate(shape) if n != 1] for shape in (old, new))
    ends = {product(old[: axis + 1]): axis for axis in olds[:-1]}
    runs, run = [], []
    for axis in news:
        run.append(axis)
        if (end := ends.get(product(new[: axis + 1]))) is not None or axis == news[-1]:
            taken = [other for other in olds if end is None or other <= end]
            runs.append((taken, run))
            olds, run = olds[len(taken) :], []
    return runs


def same_order_reads(call: Call, at: Place) -> list[Read]:
    """Each cell keeps its position in row-major order."""
    old = call.shape()
    cells: list[Any] = [0] * len(old)
    for olds, news in [] if 0 in old else regrouped_axes(old, at.shape):
        flat = ravel([at.cells[axis] for axis in news], [at.shape[axis] for axis in news])
        for axis, cell in zip(olds, unravel(flat, [old[axis] for axis in olds])):
            cells[axis] = cell
    return [Read(0, tuple(cells))]


def _define_reshape(name: str, infer: ShapeRule, run: Kernel, **facts: Any) -> None:
    define_move(
        name,
        infer,
        run,
        gradient=lambda e, dy: e.reshape(dy, e.sizes(e.x)),
        reads=same_order_reads,
        **facts,
    )


_define_reshape("Identity", Call.type, Call.array, relabel=anywhere)


def _reshaped(call: Call, shape: list[Size]) -> TensorType:
    """The input's type in a new shape; per-channel scales follow their axis."""
    result, quant = call.like(shape), call.type().quant
    if quant is None or quant.axis is None:
        return result
    old = call.shape()
    usual = quant.axis + len(shape) - len(old)  # an axis of size 1 may fit in several places
    for axis, size in sorted(enumerate(shape), key=lambda entry: entry[0] != usual):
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
    if old is not None and call.differ(product(old), product(shape)):
        raise call.error(f"cannot reshape {format_shape(old)} to {wanted}")
    return _reshaped(call, shape)


_define_reshape(
    "Reshape",
    _reshape_type,
    lambda call: call.array().reshape(call.ints(1)),
    arity=(2, 2),
    operands=("input", "shape"),
)


def _expand_type(call: Call) -> TensorType:
    shape = list(call.shape())
    (axis,) = call.ints(1)
    shape.insert(call.axis(axis, len(shape) + 1), 1)
    return _reshaped(call, shape)


_define_reshape(
    "ExpandDims",
    _expand_type,
    lambda call: np.expand_dims(call.array(), call.ints(1)[0]),
    arity=(2, 2),
    operands=("input", "axis"),
)


def squeezed_axes(call: Call) -> set[int]:
    shape = call.shape()
    axes = {call.axis(axis, len(shape)) for axis in call["squeeze_dims"]}
    if not axes and call.type().static_shape is None:
        raise UnknownRank
    for axis in axes:
        if call.differ(shape[axis], 1):
            raise call.error(f"expected size 1 on axis {axis}, found {format_shape(shape)}")
    return axes or {axis for axis, size in enumerate(shape) if size == 1}


def _squeeze_type(call: Call) -> TensorType:
    axes = squeezed_axes(call)
    return _reshaped(call, [size for axis, size in enumerate(call.shape()) if axis not in axes])


_define_reshape(
    "Squeeze",
    _squeeze_type,
    lambda call: call.array().squeeze(tuple(squeezed_axes(call))),
    attrs={"squeeze_dims": ()},
)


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


def _transpose_reads(call: Call, at: Place) -> list[Read]:
    order = [axis % len(at.cells) for axis in call.ints(1)]
    return [Read(0, tuple(at.cells[order.index(axis)] for axis in range(len(order))))]


def _transpose_gradient(e: Edge, dy: str) -> str:
    return e.b.op("Transpose", dy, int32(np.argsort(e.setting(1) % len(e.sizes(e.x)))))


define_move(
    "Transpose",
    _transpose_type,
    lambda call: call.array().transpose(call.ints(1)),
    gradient=_transpose_gradient,
    arity=(2, 2),
    operands=("input", "order"),
    reads=_transpose_reads,
)
