"""Ops that combine the elements along axes: sums and extremes."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from convlab.core.axes import Axes, Settings
from convlab.core.op import Call, Kernel, UnknownRank
from convlab.core.tensors import Array, TensorType
from convlab.ops.along import axes_in, reducing, setting
from convlab.ops.base import define
from convlab.ops.gradient import Edge, int32


def reduced_axes(call: Call) -> tuple[int, ...]:
    return tuple(sorted({call.axis(axis, len(call.shape())) for axis in call.ints(1)}))


def _reduced_type(call: Call) -> TensorType:
    axes = reduced_axes(call)
    sizes = [(axis, 1 if axis in axes else size) for axis, size in enumerate(call.shape())]
    return call.like([size for axis, size in sizes if call["keep_dims"] or axis not in axes])


def _reducing(function: Callable[..., Any], widen: bool = False) -> Kernel:
    def kernel(call: Call) -> Array:
        x = call.array()
        # NumPy adds along outer axes one by one, which loses digits on a whole image.
        precision = {"dtype": "float64"} if widen and x.dtype.kind == "f" else {}
        result = function(x, axis=reduced_axes(call), keepdims=call["keep_dims"], **precision)
        return np.asarray(result).astype(x.dtype, copy=False)

    return kernel


def _spread(e: Edge, dy: str, averaged: bool) -> str:
    """Every term of a sum gets the sum's gradient."""
    shape, axes = e.sizes(e.x), reduced_axes(e.call)
    kept = e.reshape(dy, [1 if axis in axes else size for axis, size in enumerate(shape)])
    if averaged:
        kept = e.apply("RealDiv", kept, math.prod(shape[axis] for axis in axes))
    return e.b.op("BroadcastTo", kept, int32(shape))


def _relabel_reduction(call: Call, axes: Axes) -> Settings:
    """A reduction that drops its axes drops the new ones too."""
    setting(call, 1)
    gone = reduced_axes(call)
    places = [axes.place(axis) for axis in [axis for axis in gone if axis in axes.kept] or gone]
    if call["keep_dims"]:
        return Settings({1: sorted(places)})
    return Settings({1: sorted(places + axes.added)}, result=axes.without(gone))


def _define_reduction(name: str, run: Kernel, **facts: Any) -> None:
    facts |= reducing(reduced_axes) | {"relabel": _relabel_reduction}
    define(name, _reduced_type, run, arity=(2, 2), attrs={"keep_dims": False}, **facts)


_sum, _mean = _reducing(np.sum, widen=True), _reducing(np.mean, widen=True)
_define_reduction("Sum", _sum, gradient=partial(_spread, averaged=False), on_sizes=_sum)
_define_reduction("Mean", _mean, gradient=partial(_spread, averaged=True), int8_result="any")
_define_reduction("Prod", _reducing(np.prod), on_sizes=_reducing(np.prod))
_define_reduction("Max", _reducing(np.max))
_define_reduction("Min", _reducing(np.min))
_define_reduction("All", _reducing(np.all))
_define_reduction("Any", _reducing(np.any))


def _position_type(call: Call) -> TensorType:
    try:
        shape, (axis,) = list(call.shape()), reduced_axes(call)
    except UnknownRank:
        return TensorType(call["output_type"], None)
    return TensorType(call["output_type"], (*shape[:axis], *shape[axis + 1 :]))


def _locating(function: Callable[..., Any]) -> Kernel:
    return lambda call: np.asarray(function(call.array(), call.ints(1)[0]), call["output_type"])


def _relabel_position(call: Call, axes: Axes) -> Settings:
    operands, (gone,) = axes_in(1)(call, axes).operands, reduced_axes(call)
    left = (axis for axis in axes.origins if axis != gone)
    return Settings(operands, result=Axes(axes.rank - 1, tuple(a and a - (a > gone) for a in left)))


for _name, _kernel in {"ArgMax": _locating(np.argmax), "ArgMin": _locating(np.argmin)}.items():
    define(
        _name,
        _position_type,
        _kernel,
        arity=(2, 2),
        attrs={"output_type": "int64"},
        **reducing(reduced_axes),
        relabel=_relabel_position,
        quantized=_kernel,  # quantizing keeps the order
    )


def _segments_type(call: Call) -> TensorType:
    return call.like([*call.sizes(2), *call.shape()[len(call.shape(1)) :]])


def _segment_sums(call: Call) -> Array:
    """Each element is added to the segment that its id names; a negative id drops it."""
    x, ids = call.array(), call.array(1)
    sums = np.zeros((*call.ints(2), *x.shape[ids.ndim :]), x.dtype)
    np.add.at(sums, ids[ids >= 0], x[ids >= 0])
    return sums


define("UnsortedSegmentSum", _segments_type, _segment_sums, arity=(3, 3))
