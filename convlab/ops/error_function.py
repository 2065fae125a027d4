"""The error function and its complement, which NumPy lacks."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from convlab.core.tensors import Array
from convlab.ops.elementwise import define_unary

_UNDERFLOW = 10.5  # from here on erfc is 0 in float32
_DEGREE = 14
_BLOCK = 8192  # elements that stay in the cache through all passes


@cache
def _coefficients() -> Array:
    """erfc(x) · exp(x²) is smooth in t = 1 / (x + 2), so a polynomial in t gives ten digits."""
    scaled = np.vectorize(lambda t: math.erfc(1 / t - 2) * math.exp((1 / t - 2) ** 2))
    fit = np.polynomial.Chebyshev.interpolate(scaled, _DEGREE, [1 / (_UNDERFLOW + 2), 1 / 2])
    return np.asarray(fit.convert(kind=np.polynomial.Polynomial).coef[::-1])


def _erfc(x: Array) -> Array:
    size = np.minimum(np.abs(x), _UNDERFLOW)
    t, y = 1 / (size + 2), np.zeros_like(x)
    for coefficient in _coefficients():
        y *= t
        y += coefficient
    y *= np.exp(-size * size)
    return np.where(x < 0, 2 - y, y)


def _erf(x: Array) -> Array:
    """Near 0 the subtraction would lose the digits that the series keeps."""
    series = x * (2 / math.sqrt(math.pi)) * (1 - x * x * (1 / 3 - x * x / 10))
    return np.where(np.abs(x) < 0.02, series, 1 - _erfc(x))


def _elementwise(
    quick: Callable[[Array], Array], exact: Callable[[float], float]
) -> Callable[[Array], Array]:
    def function(x: Array) -> Array:
        if x.dtype == "float64":
            return np.asarray(np.frompyfunc(exact, 1, 1)(x), x.dtype)
        flat, y = x.ravel(), np.empty(x.size, x.dtype)
        for start in range(0, x.size, _BLOCK):
            y[start : start + _BLOCK] = quick(flat[start : start + _BLOCK].astype("float64"))
        return y.reshape(x.shape)

    return function


erf, erfc = _elementwise(_erf, math.erf), _elementwise(_erfc, math.erfc)

define_unary("Erf", erf, thresholds=lambda call: [-4, 4], bounds=(-1, 1), saturates=True)
define_unary("Erfc", erfc, thresholds=lambda call: [-4, 4], bounds=(0, 2), saturates=True)
