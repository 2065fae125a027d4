"""Inputs and constants."""

from convlab.core.op import REQUIRED, Call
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
