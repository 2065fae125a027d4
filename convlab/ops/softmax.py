"""Softmax and its logarithm: along the last axis as in TensorFlow, or along any as in ONNX."""

import math

import numpy as np

from convlab.core.builder import Builder
from convlab.core.op import Call
from convlab.core.tensors import Array, TensorType
from convlab.ops.activations import TRANSCENDENTAL_COST, UNIT_INTERVAL
from convlab.ops.along import by_axis_attribute, normalizing, on_last_axis
from convlab.ops.base import define, elementwise_reads
from convlab.ops.gradient import Edge


def _axis(call: Call) -> int:
    return int(call.node.attrs.get("axis", -1))


def _softmax_type(call: Call) -> TensorType:
    call.axis(_axis(call), len(call.shape()))
    return call.type()


def _below_peak(call: Call) -> Array:
    """Softmax is the same on shifted values, and these cannot overflow."""
    return np.asarray(call.array() - call.array().max(_axis(call), keepdims=True))


def _softmax(call: Call) -> Array:
    weights = np.exp(_below_peak(call))
    return np.asarray(weights / weights.sum(_axis(call), keepdims=True))


def _log_softmax(call: Call) -> Array:
    shifted = _below_peak(call)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(_axis(call), keepdims=True)))


def _softmax_gradient(e: Edge, dy: str) -> str:
    mean = e.b.op("Sum", e.times(dy, e.y), _axis(e.call), keep_dims=True)
    return e.times(e.apply("Sub", dy, mean), e.y)


_ALONG_AXIS = normalizing(lambda call: [_axis(call) % len(call.shape())], elementwise_reads, "axis")
define(
    "Softmax",
    _softmax_type,
    _softmax,
    gradient=_softmax_gradient,
    **_ALONG_AXIS,
    relabel=on_last_axis,
    bounds=(0, 1),
    saturates=True,
    arithmetic=lambda call: TRANSCENDENTAL_COST,
    int8_result=UNIT_INTERVAL,
)
define(
    "LogSoftmax",
    _softmax_type,
    _log_softmax,
    **_ALONG_AXIS,
    relabel=on_last_axis,
    bounds=(-math.inf, 0),
    arithmetic=lambda call: TRANSCENDENTAL_COST,
)


def _on_last_axis(b: Builder, call: Call, op: str) -> str:
    rank, name = len(call.shape()), call.node.name
    axis = call.axis(_axis(call), rank)
    order = [*range(axis), *range(axis + 1, rank), axis]
    x = b.transpose(call.node.inputs[0], order, f"{name}/axis_last")
    y = b.op(op, x, name=f"{name}/{op.lower()}")
    return b.transpose(y, np.argsort(order).tolist(), f"{name}/axis_back")


define(
    "SoftmaxAlong",
    _softmax_type,
    _softmax,
    gradient=_softmax_gradient,
    attrs={"axis": -1},
    **_ALONG_AXIS,
    relabel=by_axis_attribute,
    bounds=(0, 1),
    saturates=True,
    decompose=lambda b, call: _on_last_axis(b, call, "Softmax"),
)
define(
    "LogSoftmaxAlong",
    _softmax_type,
    _log_softmax,
    attrs={"axis": -1},
    **_ALONG_AXIS,
    relabel=by_axis_attribute,
    bounds=(-math.inf, 0),
    decompose=lambda b, call: _on_last_axis(b, call, "LogSoftmax"),
)
