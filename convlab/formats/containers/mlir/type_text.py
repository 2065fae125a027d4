"""MLIR's types, read and written.

An element type that NumPy lacks keeps its MLIR spelling as the dtype, and a type that is no tensor
keeps it in parentheses. Such values can be carried along and written back, but not computed with.
"""

import math
import re
from functools import lru_cache

import numpy as np

from convlab.core.sizes import unknown
from convlab.core.tensors import Quantization, TensorType
from convlab.support.errors import FormatError

_SPELLINGS = {
    "bool": "i1",
    "bfloat16": "bf16",
    "complex64": "complex<f32>",
    "complex128": "complex<f64>",
    **{f"float{bits}": f"f{bits}" for bits in (16, 32, 64)},
    **{f"int{bits}": f"i{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"ui{bits}" for bits in (8, 16, 32, 64)},
    **{name: f"!tf_type.{name}" for name in ("string", "resource", "variant")},
    **{name: f"!tf_type.{name}" for name in ("qint8", "qint16", "qint32", "quint8", "quint16")},
}
_DTYPES = {spelling: dtype for dtype, spelling in _SPELLINGS.items()}
_DTYPES |= {f"si{bits}": f"int{bits}" for bits in (8, 16, 32, 64)}

_TENSOR = re.compile(r"tensor<\s*(\*\s*x|(?:(?:\d{1,18}|\?)\s*x\s*)*+)\s*([a-z!].*?)\s*>", re.S)
_ENCODING = re.compile(r",\s*#.*", re.S)
_UNIFORM = re.compile(
    r"!quant\.uniform<(i|si|u|ui)(\d\d?)(?:<(-?\d+):(-?\d+)>)?:f32(?::(\d+),\{(.*)\}|,([^{}]*))>"
)
_MOST_AXES = 64  # NumPy's limit

NOTHING = TensorType("()", None)  # of the one output that stands for an op without results


@lru_cache(maxsize=1024)
def read_type(text: str) -> TensorType:
    """Each `?` comes out as one and the same free size; see `with_own_sizes`."""
    if not text.startswith("tensor"):
        return TensorType(f"({text})", None)
    match = _TENSOR.fullmatch(text)
    if not match:
        raise FormatError(f"expected a type such as tensor<1x?x8xf32>, found {text[:80]}")
    sizes = re.findall(r"\d+|\?", match[1])
    if len(sizes) > _MOST_AXES:
        raise FormatError(f"expected at most {_MOST_AXES} axes, found {len(sizes)}")
    shape = tuple(unknown("?") if size == "?" else int(size) for size in sizes)
    element = _ENCODING.sub("", match[2])
    quant = _read_quantization(element)
    dtype = quant.dtype if quant else _DTYPES.get(element, element)
    return TensorType(dtype, None if "*" in match[1] else shape, quant)


def with_own_sizes(held: TensorType, tensor: str) -> TensorType:
    """A declared type whose free sizes are known to equal no other tensor's."""
    if held.shape is None:
        return held
    shape = tuple(
        size if isinstance(size, int) else unknown(f"{tensor}[{axis}]")
        for axis, size in enumerate(held.shape)
    )
    return TensorType(held.dtype, shape, held.quant)


def _read_quantization(element: str) -> Quantization | None:
    match = _UNIFORM.fullmatch("".join(element.split()))
    if not match or not 2 <= int(match[2]) <= 64:
        return None
    sign, bits, low, high, axis, many, one = match.groups()
    storage = next(width for width in (8, 16, 32, 64) if int(bits) <= width)
    dtype, levels = f"{'u' * sign.startswith('u')}int{storage}", 2 ** int(bits)
    first = 0 if sign.startswith("u") else -levels // 2
    try:
        bounds = (int(low), int(high)) if low else (first, first + levels - 1)
        pairs = [entry.partition(":") for entry in (one or many or "").split(",")]
        scales = tuple(float(scale) for scale, _, _ in pairs)
        zero_points = tuple(int(zero or 0) for _, _, zero in pairs)
        along = int(axis) if axis else None
    except ValueError:
        raise FormatError(f"expected scale:zero_point pairs, found {element[:80]}") from None
    whole = Quantization(dtype, scales, zero_points, along)
    least, most = whole.range
    if not all(0 < scale < math.inf for scale in scales) or (along is None and len(scales) > 1):
        raise FormatError(f"expected one positive scale for each channel, found {element[:80]}")
    if bounds[0] >= bounds[1] or not all(least <= n <= most for n in (*bounds, *zero_points)):
        raise FormatError(f"expected a range and zero points within {dtype}, found {element[:80]}")
    return (
        whole if bounds == whole.range else Quantization(dtype, scales, zero_points, along, bounds)
    )


def write_float(value: float | np.floating) -> str:
    """The shortest digits that give the value back, with the point that MLIR insists on."""
    digits, e, exponent = str(value).partition("e")
    return f"{digits}{'.0' * ('.' not in digits)}{e}{exponent}"


def write_dtype(dtype: str) -> str:
    return _SPELLINGS.get(dtype, dtype)


def _write_quantization(quant: Quantization) -> str:
    storage = quant.dtype.replace("uint", "u").replace("int", "i")
    bounds = "<{}:{}>".format(*quant.narrowed) if quant.narrowed else ""
    pairs = ",".join(
        write_float(float(scale)) + (f":{zero}" if zero else "")
        for scale, zero in zip(quant.scales, quant.zero_points)
    )
    parameters = f", {pairs}" if quant.axis is None else f":{quant.axis}, {{{pairs}}}"
    return f"!quant.uniform<{storage}{bounds}:f32{parameters}>"


def write_type(held: TensorType) -> str:
    if held.dtype.startswith("("):
        return held.dtype[1:-1]
    sizes = [size if isinstance(size, int) else "?" for size in held.shape or ()]
    element = _write_quantization(held.quant) if held.quant else write_dtype(held.dtype)
    return f"tensor<{'*x' if held.shape is None else ''}{''.join(f'{n}x' for n in sizes)}{element}>"
