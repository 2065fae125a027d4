"""Ops whose result does not depend on the values of any input."""

import numpy as np

from convlab.core.op import REQUIRED, Call, UnknownRank
from convlab.core.sizes import unknown
from convlab.core.tensors import Array, Tensor, TensorType
from convlab.ops.base import define

_AXIS_LABELS = {1: "N", 2: "NC", 3: "NTC", 4: "NHWC", 5: "NDHWC"}


def _placeholder_type(call: Call) -> TensorType:
    if call["shape"] is None:
        return TensorType(call["dtype"], None)
    labels = _AXIS_LABELS.get(len(call["shape"]), "?" * len(call["shape"]))
    shape = tuple(
        unknown(f"{call.node.output}[{axis}]", labels[axis]) if size is None else size
        for axis, size in enumerate(call["shape"])
    )
    return TensorType(call["dtype"], shape)


def _unfed(call: Call) -> Array:
    raise call.error("no value was given for this input")


def _shape_type(call: Call) -> TensorType:
    try:
        return TensorType(call["out_type"], (len(call.shape()),))
    except UnknownRank:
        return TensorType(call["out_type"], (call.fresh(0),))


define(
    "Placeholder",
    _placeholder_type,
    _unfed,
    arity=(0, 0),
    attrs={"dtype": "float32", "shape": None},
    role="source",
)
define(
    "Const",
    lambda call: Tensor.of(call["value"]).type,
    lambda call: call["value"],
    arity=(0, 0),
    attrs={"value": REQUIRED},
    role="source",
)
define(
    "Shape",
    _shape_type,
    lambda call: np.array(call.array().shape, call["out_type"]),
    attrs={"out_type": "int32"},
    role="source",
    on_sizes=lambda call: np.array(call.shape(), object),
)
