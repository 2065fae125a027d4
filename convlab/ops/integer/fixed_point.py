"""Scaling integers by a real number with integer arithmetic alone, as LiteRT does.

A real multiplier M is held as M ≈ multiplier · 2^(shift − 31), with 2^30 ≤ |multiplier| < 2^31.
Everything here works on arrays, in int64, so there can be a multiplier for each channel.
"""

from functools import lru_cache

import numpy as np
import numpy.typing as npt

from convlab.core.tensors import Array, Quantization, round_away
from convlab.ops.activations import CLAMPS, clamp


def quantize_multiplier(real: npt.ArrayLike) -> tuple[Array, Array]:
    """The multiplier and the shift for a real factor. One below 2^−32 becomes 0."""
    fraction, exponent = np.frexp(np.asarray(real, "float64"))
    multiplier = round_away(fraction * 2**31).astype("int64")
    carried = multiplier == 2**31
    shift = exponent.astype("int64") + carried
    return np.where(shift < -31, 0, multiplier >> carried), np.where(shift < -31, 0, shift)


def doubling_high_product(a: npt.ArrayLike, b: npt.ArrayLike, bits: int = 32) -> Array:
    """a · b / 2^(bits − 1), with ties rounded up: the product of two fixed-point fractions."""
    product = np.multiply(a, b, dtype="int64")
    product += 1 << (bits - 2)
    product >>= bits - 1
    return np.asarray(product)


def rounding_shift(x: Array, places: npt.ArrayLike) -> Array:
    """x / 2^places, with ties away from zero."""
    half = np.left_shift(1, places, dtype="int64") >> 1
    result = x + half
    result -= (x < 0) & (half > 0)
    result >>= places
    return np.asarray(result)


def multiply_by_quantized_multiplier(x: npt.ArrayLike, multiplier: Array, shift: Array) -> Array:
    """x · multiplier · 2^(shift − 31). It rounds twice: after the product and after the shift."""
    # This is rounding_shift(doubling_high_product(x, multiplier), -shift), in fewer passes.
    places = np.maximum(-shift, 0)
    half = (1 << places >> 1) << 31
    product = np.multiply(x, multiplier << (shift + places), dtype="int64")
    downward = product >> 63
    downward &= -np.minimum(half, 1 << 31)  # takes a negative tie away from zero
    product += downward
    product += half + (1 << 30)
    product >>= 31 + places
    return np.asarray(product)


def rescale(x: npt.ArrayLike, real: npt.ArrayLike) -> Array:
    """x · real, for a 32-bit x."""
    return multiply_by_quantized_multiplier(x, *quantize_multiplier(real))


def rescale_wide(x: Array, real: npt.ArrayLike) -> Array:
    """x · real, for a 64-bit accumulator, which leaves room for a 16-bit multiplier only."""
    multiplier, shift = quantize_multiplier(real)
    return np.asarray((x * short_multiplier(multiplier) + (1 << (14 - shift))) >> (15 - shift))


def short_multiplier(multiplier: Array) -> Array:
    return np.asarray(np.minimum((multiplier + (1 << 15)) >> 16, 2**15 - 1))


@lru_cache(maxsize=1024)
def activation_range(quant: Quantization, activation: str | None = None) -> tuple[int, int]:
    """The stored values that a result is clamped to. A ValueError if the activation is no clamp."""
    if activation and activation not in CLAMPS:
        raise ValueError(f"{activation} cannot be fused into an integer op")
    ends = np.array([-np.inf, np.inf], "float32")
    low, high = quant.quantize(clamp(activation, ends) if activation else ends).tolist()
    return low, high


def store(steps: Array, quant: Quantization, activation: str | None = None) -> Array:
    """Steps of the result's scale as stored values: add the zero point and clamp."""
    shifted = np.asarray(steps + quant.zero_points[0])
    return shifted.clip(*activation_range(quant, activation), out=shifted).astype(quant.dtype)
