"""Comparing elements, and choosing among them."""

import numpy as np

from convlab.core.op import Call, UnknownRank
from convlab.core.sizes import larger
from convlab.core.tensors import TensorType
from convlab.ops.base import define
from convlab.ops.elementwise import (
    broadcast_type,
    define_binary,
    define_unary,
    joint_type,
    kernel_of,
    other_operands,
)


def _predicate_type(call: Call) -> TensorType:
    try:
        return TensorType("bool", broadcast_type(call).shape)
    except UnknownRank:
        return TensorType("bool", None)


def _define_comparison(name: str, function: np.ufunc, commutative: bool = False) -> None:
    define_binary(
        name, function, infer=_predicate_type, thresholds=other_operands, commutative=commutative
    )


_define_comparison("Equal", np.equal, commutative=True)
_define_comparison("NotEqual", np.not_equal, commutative=True)
_define_comparison("Greater", np.greater)
_define_comparison("GreaterEqual", np.greater_equal)
_define_comparison("Less", np.less)
_define_comparison("LessEqual", np.less_equal)
define_binary("LogicalAnd", np.logical_and, infer=_predicate_type, commutative=True)
define_binary("LogicalOr", np.logical_or, infer=_predicate_type, commutative=True)
define_unary("LogicalNot", np.logical_not)

# At a tie, the gradient goes to the first operand.
define_binary(
    "Maximum",
    np.maximum,
    gradient=lambda e, dy: e.where("Greater" if e.operand else "GreaterEqual", e.x, e.other, dy),
    on_sizes=kernel_of(np.frompyfunc(larger, 2, 1)),
    thresholds=other_operands,
    commutative=True,
)
define_binary(
    "Minimum",
    np.minimum,
    gradient=lambda e, dy: e.where("Less" if e.operand else "LessEqual", e.x, e.other, dy),
    on_sizes=kernel_of(np.frompyfunc(lambda a, b: a + b - larger(a, b), 2, 1)),
    thresholds=other_operands,
    commutative=True,
)
define(
    "ClipByValue",
    joint_type,
    lambda call: np.maximum(np.minimum(call.array(), call.array(2)), call.array(1)),
    arity=(3, 3),
    role="elementwise",
    data=slice(None),
    thresholds=other_operands,
)
define(
    "SelectV2",
    lambda call: joint_type(call, first=1),
    lambda call: np.where(call.array(0), call.array(1), call.array(2)),
    arity=(3, 3),
    role="elementwise",
    data=slice(None),
)
