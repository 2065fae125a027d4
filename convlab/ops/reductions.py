"""Ops that combine the elements along axes: sums, extremes and softmax."""

from collections.abc import Callable
from typing import Any

import numpy as np

from convlab.core.op import Call, Kernel, UnknownRank
from convlab.core.tensors import Array, TensorType
from convlab.ops.base import define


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


def _position_type(call: Call) -> TensorType:
    try:
        shape, (axis,) = list(call.shape()), reduced_axes(call)
    except UnknownRank:
        return TensorType(call["output_type"], None)
    return TensorType(call["output_type"], (*shape[:axis], *shape[axis + 1 :]))


def _locating(function: Callable[..., Any]) -> Kernel:
    return lambda call: np.asarray(function(call.array(), call.ints(1)[0]), call["output_type"])


def _segments_type(call: Call) -> TensorType:
    return call.like([*call.sizes(2), *call.shape()[len(call.shape(1)) :]])


def _segment_sums(call: Call) -> Array:
    """Each element is added to the segment that its id names; a negative id drops it."""
    x, ids = call.array(), call.array(1)
    sums = np.zeros((*call.ints(2), *x.shape[ids.ndim :]), x.dtype)
    np.add.at(sums, ids[ids >= 0], x[ids >= 0])
    return sums


def _softmax_type(call: Call) -> TensorType:
    call.axis(-1, len(call.shape()))
    return call.type()


def _below_peak(call: Call) -> Array:
    """Softmax is the same on shifted values, and these cannot overflow."""
    return np.asarray(call.array() - call.array().max(-1, keepdims=True))


def _softmax(call: Call) -> Array:
    weights = np.exp(_below_peak(call))
    return np.asarray(weights / weights.sum(-1, keepdims=True))


def _log_softmax(call: Call) -> Array:
    shifted = _below_peak(call)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(-1, keepdims=True)))


for _name, _kernel in {
    "Sum": _reducing(np.sum, widen=True),
    "Mean": _reducing(np.mean, widen=True),
    "Prod": _reducing(np.prod),
    "Max": _reducing(np.max),
    "Min": _reducing(np.min),
    "All": _reducing(np.all),
    "Any": _reducing(np.any),
}.items():
    define(
        _name,
        _reduced_type,
        _kernel,
        arity=(2, 2),
        attrs={"keep_dims": False},
        on_sizes=_kernel if _name in ("Sum", "Prod") else None,
    )
for _name, _kernel in {"ArgMax": _locating(np.argmax), "ArgMin": _locating(np.argmin)}.items():
    define(
        _name,
        _position_type,
        _kernel,
        arity=(2, 2),
        attrs={"output_type": "int64"},
        quantized=_kernel,  # quantizing keeps the order
    )
define("UnsortedSegmentSum", _segments_type, _segment_sums, arity=(3, 3))
define("Softmax", _softmax_type, _softmax)
define("LogSoftmax", _softmax_type, _log_softmax)
