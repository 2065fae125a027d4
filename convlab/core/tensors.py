"""Tensor types: element type, a shape that may have free sizes, and optional quantization."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, cast

import numpy as np
import numpy.typing as npt

from convlab.core.sizes import Size
from convlab.support.errors import ConvlabError

Array: TypeAlias = npt.NDArray[Any]
Index: TypeAlias = tuple[int, ...]
Shape: TypeAlias = tuple[Size, ...]
Shapes: TypeAlias = Mapping[str, Sequence[int | None]]  # by input; None is a free size


@dataclass(frozen=True)
class Quantization:
    """real = scale · (stored − zero point), for a whole tensor or for each index along `axis`."""

    dtype: str
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    axis: int | None = None
    narrowed: tuple[int, int] | None = None  # the stored range, if less than the dtype's

    @property
    def range(self) -> tuple[int, int]:
        return self.narrowed or (int(np.iinfo(self.dtype).min), int(np.iinfo(self.dtype).max))

    def parameters(self, rank: int) -> tuple[Array, Array]:
        """Scales and zero points, shaped to broadcast against a tensor of this rank."""
        shape = [-1 if axis == self.axis else 1 for axis in range(rank)]
        return (
            np.array(self.scales, "float32").reshape(shape),
            np.array(self.zero_points, "int64").reshape(shape),
        )

    def dequantize(self, stored: Array) -> Array:
        scales, zero_points = self.parameters(stored.ndim)
        return np.asarray((stored - zero_points) * scales.astype("float64"), "float32")

    def quantize(self, real: Array) -> Array:
        """Round as LiteRT's reference kernel does: in float32, ties away from zero."""
        scales, zero_points = self.parameters(real.ndim)
        rounded = round_away(real.astype("float32") / scales)
        return np.asarray(np.clip(rounded + zero_points, *self.range)).astype(self.dtype)

    def __str__(self) -> str:
        if self.axis is None:
            return f"scale {self.scales[0]:.4g}, zero point {self.zero_points[0]}"
        return f"{len(self.scales)} scales on axis {self.axis}"


@dataclass(frozen=True)
class TensorType:
    """`dtype` is a NumPy name such as "float32". `shape` is None if even the rank is unknown."""

    dtype: str
    shape: Shape | None
    quant: Quantization | None = None

    @property
    def static_shape(self) -> tuple[int, ...] | None:
        """The shape, if none of its sizes is free."""
        if self.shape is None or not {*map(type, self.shape)} <= {int}:
            return None
        return cast("tuple[int, ...]", self.shape)

    @property
    def is_float(self) -> bool:
        return self.dtype.startswith("float")

    @property
    def least_bytes(self) -> int:
        """The storage needed when every free size is 1."""
        sizes = self.static_shape or [size for size in self.shape or () if isinstance(size, int)]
        return math.prod(sizes) * _ITEM_BYTES.get(self.dtype, 1)

    def admits(self, shape: Shape | None) -> bool:
        """Whether `shape` can be this type's: the ranks and the sizes that both fix agree."""
        if self.shape is None or shape is None:
            return True
        return len(shape) == len(self.shape) and not any(map(differ, self.shape, shape))

    def __str__(self) -> str:
        text = f"{self.dtype} {format_shape(self.shape)}"
        return f"{text} ({self.quant})" if self.quant else text


@dataclass(frozen=True, eq=False)
class Tensor:
    """A type, with the value if that is known. Sizes read from a free shape are object arrays."""

    type: TensorType
    value: Array | None = None
    constant: bool = False  # computed from Const nodes alone, even if the value is not at hand

    @staticmethod
    def of(value: Array, quant: Quantization | None = None) -> Tensor:
        return Tensor(TensorType(_dtype_name(value.dtype), value.shape, quant), value)


NUMERIC_DTYPES = frozenset(
    ["bool", "float16", "float32", "float64"]
    + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
)
_ITEM_BYTES = {name: np.dtype(name).itemsize for name in NUMERIC_DTYPES}
_DTYPE_NAMES = {np.dtype(name): name for name in NUMERIC_DTYPES}


def _dtype_name(dtype: np.dtype[Any]) -> str:
    return _DTYPE_NAMES.get(dtype) or dtype.name  # dtype.name is computed anew on every read


def round_away(x: npt.ArrayLike) -> Array:
    """To the nearest whole number, with ties away from zero like C's round. Gives float64."""
    wide = np.asarray(x, "float64")
    return np.asarray(np.trunc(wide + np.copysign(0.5, wide)))


def differ(a: Size, b: Size) -> bool:
    """Whether two sizes are certainly unequal."""
    return isinstance(a, int) and isinstance(b, int) and a != b


def format_shape(shape: Iterable[Size | None] | None) -> str:
    if shape is None:
        return "unranked"
    return "×".join("?" if size is None else str(size) for size in shape) or "scalar"


def frozen_array(value: npt.ArrayLike) -> Array:
    """A read-only array, copied unless it is read-only already. Python numbers become 32-bit."""
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        raise ConvlabError(f"expected an array of numbers, found {array.dtype} data")
    if not isinstance(value, np.ndarray | np.generic):
        array = array.astype({"f": "float32", "i": "int32"}.get(array.dtype.kind, array.dtype))
    if array.flags.writeable:
        array = array.copy()
        array.flags.writeable = False
    return array
