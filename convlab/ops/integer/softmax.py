"""Softmax of 8-bit tensors in 32-bit fixed point. Qn has n bits before the binary point."""

import math

import numpy as np

import convlab.ops.softmax  # noqa: F401
from convlab.core.op import Call
from convlab.core.tensors import Array
from convlab.ops.base import quantized_kernel
from convlab.ops.integer.fixed_point import doubling_high_product as times
from convlab.ops.integer.fixed_point import quantize_multiplier, rounding_shift
from convlab.ops.integer.operands import operand_quant, require_8_bits, result_quant, scale

_LARGEST = 2**31 - 1  # also stands for 1 in Q0
_DIFFERENCE_BITS, _SUM_BITS = 5, 12


def _fixed(real: float, bits: int = 0) -> int:
    return round(real * (1 << (31 - bits)))


def _exponential(x: Array) -> Array:
    """exp of a Q5 number up to 0, in Q0.

    A Taylor series around −1/8 covers the last quarter; each higher bit of −x brings a factor.
    """
    quarter = _fixed(1 / 4, _DIFFERENCE_BITS)
    rest = x % quarter - quarter
    t = (rest << _DIFFERENCE_BITS) + _fixed(1 / 8)
    square = times(t, t)
    higher = times(rounding_shift(times(square, square), 2) + times(square, t), _fixed(1 / 3))
    centre = _fixed(math.exp(-1 / 8))
    result = centre + times(centre, t + rounding_shift(higher + square, 1))
    for bit in range(_DIFFERENCE_BITS + 2):
        scaled = times(result, _fixed(math.exp(-(2**bit) / 4)))
        result = np.where((rest - x) & (quarter << bit), scaled, result)
    return np.where(x == 0, _LARGEST, result)


def _reciprocal(half: Array) -> Array:
    """1 / (2 · half) for a Q0 number from 1/2 to 1, by three steps of Newton's method in Q2."""
    x = _fixed(48 / 17, 2) + times(half, _fixed(-32 / 17, 2))
    for _ in range(3):
        x = x + (times(x, _fixed(1, 2) - times(half, x)) << 2)
    return np.asarray(np.minimum(x << 1, _LARGEST))


@quantized_kernel("Softmax")
def _softmax(call: Call) -> Array:
    require_8_bits(call)
    x, dtype = call.array(), np.dtype(result_quant(call).dtype)
    one = _fixed(1, _DIFFERENCE_BITS)
    multiplier, shift = quantize_multiplier(min(scale(operand_quant(call)) * one, _LARGEST))
    gaps = np.arange(256)
    counted = gaps <= ((2**_DIFFERENCE_BITS - 1) * one) >> shift
    table = np.where(counted, _exponential(times(-gaps * counted << shift, multiplier)), 0)
    below_peak = (x.max(-1, keepdims=True) - x).view("uint8")
    sums = rounding_shift(table, _SUM_BITS).take(below_peak).sum(-1, keepdims=True)
    length = np.frexp(sums)[1].astype("int64")
    inverse = _reciprocal((sums << 31) >> length)
    places = length + _SUM_BITS - 1 - 8 * dtype.itemsize
    shares = rounding_shift(times(inverse, table.take(below_peak)), places)
    return np.asarray(np.minimum(shares + np.iinfo(dtype).min, np.iinfo(dtype).max), dtype)
