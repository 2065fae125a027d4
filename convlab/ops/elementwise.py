"""Arithmetic, comparisons and activations on single elements, and BiasAdd."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from convlab.core.op import REQUIRED, Call, UnknownRank, channel_axis
from convlab.core.sizes import Size, larger
from convlab.core.tensors import Array, Shape, TensorType, differ, format_shape
from convlab.ops.base import define

# ReluN1To1 is LiteRT's; TensorFlow spells it Maximum, Minimum.
CLAMPS: dict[str, tuple[int, int | None]] = {
    "Relu": (0, None),
    "Relu6": (0, 6),
    "ReluN1To1": (-1, 1),
}


def clamp(activation: str, x: Array, out: Array | None = None) -> Array:
    low, high = CLAMPS[activation]
    # With two bounds NumPy takes a loop that is several times as fast.
    result: Array = x.clip(low, np.inf if high is None and x.dtype.kind == "f" else high, out=out)
    return result


ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    **{name: partial(clamp, name) for name in CLAMPS},
    "Elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
}

_UNARY: dict[str, Callable[[Array], Array]] = {
    **ACTIVATIONS,
    "Abs": np.abs,
    "Ceil": np.ceil,
    "Cos": np.cos,
    "Erf": lambda x: np.asarray(np.frompyfunc(math.erf, 1, 1)(x), x.dtype),
    "Erfc": lambda x: np.asarray(np.frompyfunc(math.erfc, 1, 1)(x), x.dtype),
    "Exp": np.exp,
    "Floor": np.floor,
    "HardSwish": lambda x: x * np.clip(x + 3, 0, 6) / 6,
    "Log": np.log,
    "Log1p": np.log1p,
    "LogicalNot": np.logical_not,
    "Neg": np.negative,
    "OnesLike": np.ones_like,
    "Reciprocal": lambda x: 1 / x,
    "Round": np.round,
    "Rsqrt": lambda x: 1 / np.sqrt(x),
    "Selu": lambda x: np.where(x > 0, 1.0507009873554805 * x, 1.7580993408473768 * np.expm1(x)),
    "Sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "Sign": np.sign,
    "Sin": np.sin,
    "Softplus": lambda x: np.logaddexp(x, 0),
    "Softsign": lambda x: x / (1 + np.abs(x)),
    "Sqrt": np.sqrt,
    "Square": np.square,
    "Tanh": np.tanh,
    "ZerosLike": np.zeros_like,
}

_Binary = Callable[[Any, Any], Any]

# Each with its form on free sizes, if shape arithmetic uses it.
_BINARY: dict[str, tuple[_Binary, _Binary | None]] = {
    "AddV2": (np.add, np.add),
    "Sub": (np.subtract, np.subtract),
    "Mul": (np.multiply, np.multiply),
    "FloorDiv": (np.floor_divide, np.floor_divide),
    "FloorMod": (np.remainder, np.remainder),
    "Maximum": (np.maximum, np.frompyfunc(larger, 2, 1)),
    "Minimum": (np.minimum, np.frompyfunc(lambda a, b: a + b - larger(a, b), 2, 1)),
    "RealDiv": (lambda a, b: np.true_divide(a, b).astype(a.dtype, copy=False), None),
    "DivNoNan": (lambda a, b: np.where(b == 0, 0, a / b), None),
    "Pow": (np.power, None),
    "PRelu": (lambda x, slope: np.where(x >= 0, x, x * slope), None),
    "SquaredDifference": (lambda a, b: np.square(a - b), None),
}

_PREDICATES: dict[str, _Binary] = {
    "Equal": np.equal,
    "NotEqual": np.not_equal,
    "Greater": np.greater,
    "GreaterEqual": np.greater_equal,
    "Less": np.less,
    "LessEqual": np.less_equal,
    "LogicalAnd": np.logical_and,
    "LogicalOr": np.logical_or,
}


def same_type(call: Call) -> TensorType:
    return call.type()


def broadcast_shape(call: Call, a: Shape, b: Shape) -> Shape:
    rank = max(len(a), len(b))
    shape: list[Size] = []
    for axis, (m, n) in enumerate(zip((1,) * (rank - len(a)) + a, (1,) * (rank - len(b)) + b)):
        if m == n or 1 in (m, n):
            shape.append(n if m == 1 else m)
        elif differ(m, n):
            raise call.error(f"{format_shape(a)} and {format_shape(b)} do not broadcast")
        else:
            shape.append(next((size for size in (m, n) if isinstance(size, int)), call.fresh(axis)))
    return tuple(shape)


def _broadcast_type(call: Call) -> TensorType:
    if call.type(0).dtype != call.type(1).dtype:
        raise call.error(f"expected one element type, found {call.type(0)} and {call.type(1)}")
    return call.like(broadcast_shape(call, call.shape(0), call.shape(1)))


def _predicate_type(call: Call) -> TensorType:
    try:
        return TensorType("bool", _broadcast_type(call).shape)
    except UnknownRank:
        return TensorType("bool", None)


def _kernel(function: Callable[..., Any]) -> Callable[[Call], Array]:
    return lambda call: np.asarray(function(*(tensor.value for tensor in call.inputs)))


def _bias_add_type(call: Call) -> TensorType:
    (length,), shape = call.shape(1, rank=1), call.shape()
    if len(shape) < 2:
        raise call.error(f"expected a value of rank 2 or more, found {format_shape(shape)}")
    channels = shape[channel_axis(call.node, len(shape))]
    if differ(length, channels):
        raise call.error(f"expected a bias for {channels} channels, found one for {length}")
    if call.type(0).dtype != call.type(1).dtype and not call.type(0).quant:
        raise call.error(f"expected one element type, found {call.type(0)} and {call.type(1)}")
    return call.type()


def along_channels(call: Call, index: int) -> Array:
    """A per-channel operand, shaped to broadcast against the first input."""
    rank = call.array().ndim
    return call.array(index).reshape(-1, *[1] * (rank - 1 - channel_axis(call.node, rank)))


for _name, _unary in _UNARY.items():
    define(_name, same_type, _kernel(_unary), role="elementwise")
for _name, (_binary, _on_sizes) in _BINARY.items():
    define(
        _name,
        _broadcast_type,
        _kernel(_binary),
        arity=(2, 2),
        role="elementwise",
        data=slice(None),
        on_sizes=_kernel(_on_sizes) if _on_sizes else None,
    )
for _name, _binary in _PREDICATES.items():
    define(
        _name, _predicate_type, _kernel(_binary), arity=(2, 2), role="elementwise", data=slice(None)
    )
define(
    "LeakyRelu",
    same_type,
    lambda call: np.where(call.array() > 0, call.array(), call.array() * call["alpha"]),
    attrs={"alpha": 0.2},
    role="elementwise",
)
define(
    "Cast",
    lambda call: TensorType(call["DstT"], call.type().shape),
    lambda call: call.array().astype(call["DstT"]),
    attrs={"DstT": REQUIRED},
    role="elementwise",
    on_sizes=Call.array,
)
define(
    "BiasAdd",
    _bias_add_type,
    lambda call: call.array() + along_channels(call, 1),
    arity=(2, 2),
    attrs={"data_format": "NHWC"},
    role="channelwise",
)
