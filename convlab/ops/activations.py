"""Activation functions."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from convlab.core.builder import Builder
from convlab.core.op import Call
from convlab.core.tensors import Array, Quantization
from convlab.ops.base import define
from convlab.ops.elementwise import (
    define_binary,
    define_unary,
    same_type,
)
from convlab.ops.error_function import erfc
from convlab.ops.gradient import Edge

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


# Those that a convolution can end with. Their gradients read the result y, since x is not kept.
ACTIVATIONS: dict[str, Callable[[Array], Array]] = {
    **{name: partial(clamp, name) for name in CLAMPS},
    "Elu": lambda x: np.where(x > 0, x, np.expm1(np.minimum(x, 0))),
}


UNIT_INTERVAL = Quantization("int8", (1 / 256,), (-128,))
TRANSCENDENTAL_COST = 64  # LiteRT's nominal count


def _define_clamp(name: str, low: int, high: int | None) -> None:
    def gradient(e: Edge, dy: str) -> str:
        above = e.where("Greater", e.y, low, dy)
        return above if high is None else e.where("Less", e.y, high, above)

    define_unary(
        name,
        ACTIVATIONS[name],
        gradient,
        thresholds=lambda call: [low] if high is None else [low, high],
        bounds=(low, math.inf if high is None else high),
        saturates=True,
        int8_result="any",
    )


for _name, _range in CLAMPS.items():
    _define_clamp(_name, *_range)
define_unary(
    "Elu",
    ACTIVATIONS["Elu"],
    gradient=lambda e, dy: e.where("Greater", e.y, 0, dy, e.times(dy, e.apply("AddV2", e.y, 1))),
    thresholds=lambda call: [0],
    bounds=(-1, math.inf),
    saturates=True,
)
define_unary(
    "Selu",
    lambda x: np.where(x > 0, 1.0507009873554805 * x, 1.7580993408473768 * np.expm1(x)),
    thresholds=lambda call: [0],
    bounds=(-1.7581, math.inf),
)
define(
    "LeakyRelu",
    same_type,
    lambda call: np.where(call.array() > 0, call.array(), call.array() * call["alpha"]),
    gradient=lambda e, dy: e.where("Greater", e.x, 0, dy, e.times(dy, e.node.attrs["alpha"])),
    attrs={"alpha": 0.2},
    role="elementwise",
    thresholds=lambda call: [0],
    int8_result="any",
)
define_binary("PRelu", lambda x, slope: np.where(x >= 0, x, x * slope), thresholds=lambda call: [0])
define_unary(
    "HardSwish",
    lambda x: x * np.clip(x + 3, 0, 6) / 6,
    thresholds=lambda call: [-3, 3],
    bounds=(-0.375, math.inf),
    saturates=True,
    int8_result="any",
)
define_unary(
    "Sigmoid",
    lambda x: 1 / (1 + np.exp(-x)),
    gradient=lambda e, dy: e.times(dy, e.y, e.apply("Sub", 1, e.y)),
    thresholds=lambda call: [-17, 17],  # within a float32 rounding of its bounds
    bounds=(0, 1),
    saturates=True,
    arithmetic=lambda call: TRANSCENDENTAL_COST,
    int8_result=UNIT_INTERVAL,
)
define_unary(
    "Tanh",
    np.tanh,
    gradient=lambda e, dy: e.times(dy, e.apply("Sub", 1, e.apply("Square", e.y))),
    thresholds=lambda call: [-9, 9],
    bounds=(-1, 1),
    saturates=True,
    arithmetic=lambda call: TRANSCENDENTAL_COST,
    int8_result=Quantization("int8", (1 / 128,), (0,)),
)
define_unary("Softplus", lambda x: np.logaddexp(x, 0), bounds=(0, math.inf))
define_unary("Softsign", lambda x: x / (1 + np.abs(x)), bounds=(-1, 1))

_GELU_SLOPE, _GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def gelu(x: Array, approximate: bool) -> Array:
    """x times the chance that a normal variable is below x, or times a tanh that is close to it."""
    if approximate:
        return np.asarray(x * (1 + np.tanh(_GELU_SLOPE * (x + _GELU_CUBIC * x * x * x))) / 2)
    return np.asarray(x * erfc(np.asarray(x * -math.sqrt(0.5))) / 2)


def _decompose_gelu(b: Builder, call: Call) -> str:
    (x,), name = call.node.inputs, call.node.name
    if call["approximate"]:
        cubic = b.mul(b.op("Square", x, name=f"{name}/square"), _GELU_CUBIC, f"{name}/cubic")
        inner = b.mul(b.add(cubic, 1, f"{name}/factor"), x, f"{name}/polynomial")
        curve = b.op("Tanh", b.mul(inner, _GELU_SLOPE, f"{name}/scaled"), name=f"{name}/tanh")
    else:
        curve = b.op("Erf", b.mul(x, math.sqrt(0.5), f"{name}/scaled"), name=f"{name}/erf")
    gate = b.mul(b.add(curve, 1, f"{name}/lifted"), 0.5, f"{name}/gate")
    return b.mul(x, gate, f"{name}/gated")


define(
    "Gelu",
    same_type,
    lambda call: gelu(call.array(), call["approximate"]),
    attrs={"approximate": False},
    role="elementwise",
    thresholds=lambda call: [0],
    bounds=(-0.1701, math.inf),
    saturates=True,
    decompose=_decompose_gelu,
    int8_result="any",
)


def _decompose_hard_sigmoid(b: Builder, call: Call) -> str:
    (x,), name = call.node.inputs, call.node.name
    line = b.add(b.mul(x, 6 * call["alpha"], f"{name}/scaled"), 6 * call["beta"], f"{name}/line")
    return b.mul(b.op("Relu6", line, name=f"{name}/relu6"), 1 / 6, f"{name}/sixth")


def _decompose_swish(b: Builder, call: Call) -> str:
    (x,), name = call.node.inputs, call.node.name
    scaled = x if call["alpha"] == 1 else b.mul(x, call["alpha"], f"{name}/scaled")
    return b.mul(x, b.op("Sigmoid", scaled, name=f"{name}/gate"), f"{name}/gated")


def _decompose_mish(b: Builder, call: Call) -> str:
    (x,), name = call.node.inputs, call.node.name
    gate = b.op("Tanh", b.op("Softplus", x, name=f"{name}/softplus"), name=f"{name}/gate")
    return b.mul(x, gate, f"{name}/gated")


define(
    "HardSigmoid",
    same_type,
    lambda call: np.clip(call.array() * call["alpha"] + call["beta"], 0, 1),
    attrs={"alpha": 0.2, "beta": 0.5},
    role="elementwise",
    thresholds=lambda call: [(y - call["beta"]) / call["alpha"] for y in (0, 1) if call["alpha"]],
    bounds=(0, 1),
    saturates=True,
    decompose=_decompose_hard_sigmoid,
)
define(
    "Swish",
    same_type,
    lambda call: call.array() / (1 + np.exp(-call["alpha"] * call.array())),
    attrs={"alpha": 1.0},
    role="elementwise",
    thresholds=lambda call: [0],
    saturates=True,
    decompose=_decompose_swish,
)
define_unary(
    "Mish",
    lambda x: x * np.tanh(np.logaddexp(x, 0)),
    thresholds=lambda call: [0],
    bounds=(-0.309, math.inf),
    saturates=True,
    decompose=_decompose_mish,
)
