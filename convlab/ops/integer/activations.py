"""Activations of quantized tensors. Each is worked out for every stored value, then looked up."""

from collections.abc import Callable

import numpy as np

import convlab.ops.functions  # noqa: F401
from convlab.core.op import Call
from convlab.core.tensors import Array, round_away
from convlab.ops.activations import CLAMPS, gelu
from convlab.ops.base import quantized_kernel
from convlab.ops.integer.fixed_point import (
    doubling_high_product,
    quantize_multiplier,
    rescale,
    rounding_shift,
    short_multiplier,
    store,
)
from convlab.ops.integer.operands import (
    operand_quant,
    require_8_bits,
    result_quant,
    scale,
    tabulated,
)


def _in_float32(function: np.ufunc) -> Callable[[Array], Array]:
    """Rounded correctly, like the C library's; NumPy's own float32 versions are less exact."""
    return lambda x: function(x, dtype="float64").astype("float32")


_CURVES: dict[str, Callable[[Array], Array]] = {
    "Elu": lambda x: np.where(x < 0, _in_float32(np.expm1)(x), x),
    "Exp": _in_float32(np.exp),
    "Sigmoid": lambda x: 1 / (1 + _in_float32(np.exp)(-x)),
    "Tanh": _in_float32(np.tanh),
}


def _scales(call: Call) -> tuple[float, float]:
    return scale(operand_quant(call)), scale(result_quant(call))


def _looked_up(call: Call, function: Callable[[Array], Array], clamp: str | None = None) -> Array:
    """`function` takes steps of the operand to steps of the result."""
    return tabulated(call, lambda x: store(function(x), result_quant(call), clamp))


@quantized_kernel(*CLAMPS)
def _clamp(call: Call) -> Array:
    given, wanted = _scales(call)
    return _looked_up(call, lambda x: rescale(x, given / wanted), call.node.op)


@quantized_kernel("Abs")
def _absolute(call: Call) -> Array:
    given, wanted = _scales(call)
    return _looked_up(call, lambda x: rescale(np.abs(x), given / wanted))


@quantized_kernel("LeakyRelu")
def _leaky_relu(call: Call) -> Array:
    given, wanted = _scales(call)
    slopes = given / wanted, given * float(np.float32(call["alpha"])) / wanted
    return _looked_up(call, lambda x: rescale(x, np.where(x >= 0, *slopes)))


@quantized_kernel(*_CURVES, "Gelu")
def _curve(call: Call) -> Array:
    require_8_bits(call)
    given, wanted = _scales(call)
    curve = _CURVES.get(call.node.op) or (lambda x: gelu(x, call["approximate"]))
    inverse = 1 / np.float32(wanted)
    return _looked_up(call, lambda x: round_away(curve(given * x.astype("float32")) * inverse))


def _saturated(x: Array) -> Array:
    return np.asarray(np.clip(x, -(2**15), 2**15 - 1))


@quantized_kernel("HardSwish")
def _hard_swish(call: Call) -> Array:
    """x · gate in 16-bit fixed point, where the gate rises from 0 at x = −3 to 1 at x = 3."""
    require_8_bits(call)
    given, wanted = _scales(call)
    fine = np.float32(given / 128)
    multiplier, shift = quantize_multiplier(fine / wanted)
    gate_multiplier, gate_shift = quantize_multiplier(fine / np.float32(3 / 2**15))

    def swish(x: Array) -> Array:
        x = x * 128
        thirds = _saturated(x << max(int(gate_shift) - 1, 0))
        thirds = doubling_high_product(thirds, short_multiplier(gate_multiplier), bits=16)
        thirds = _saturated(thirds * 2) if gate_shift > 0 else rounding_shift(thirds, -gate_shift)
        gate = (thirds + 2**15) >> 1
        product = gate * doubling_high_product(x, short_multiplier(multiplier), bits=16)
        return rounding_shift(np.sign(product) * (np.abs(product) >> 15), -shift)

    if shift > 0:
        raise call.error(f"expected a result scale above {fine:.4g}, found {wanted:.4g}")
    return _looked_up(call, swish)
