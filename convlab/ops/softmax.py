"""Softmax along the last axis, and its logarithm."""

import math

import numpy as np

from convlab.core.op import Call
from convlab.core.tensors import Array, TensorType
from convlab.ops.activations import TRANSCENDENTAL_COST, UNIT_INTERVAL
from convlab.ops.base import across, define
from convlab.ops.gradient import Edge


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


def _softmax_gradient(e: Edge, dy: str) -> str:
    mean = e.b.op("Sum", e.times(dy, e.y), -1, keep_dims=True)
    return e.times(e.apply("Sub", dy, mean), e.y)


define(
    "Softmax",
    _softmax_type,
    _softmax,
    gradient=_softmax_gradient,
    reach=across(lambda call: (-1,)),
    bounds=(0, 1),
    saturates=True,
    arithmetic=lambda call: TRANSCENDENTAL_COST,
    int8_result=UNIT_INTERVAL,
)
define(
    "LogSoftmax",
    _softmax_type,
    _log_softmax,
    reach=across(lambda call: (-1,)),
    bounds=(-math.inf, 0),
    arithmetic=lambda call: TRANSCENDENTAL_COST,
)
