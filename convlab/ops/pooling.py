"""The largest or the mean value under a sliding window."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from convlab.core.geometry import Geometry
from convlab.core.op import REQUIRED, Call, Kernel
from convlab.core.reads import Place, Read
from convlab.core.tensors import Array, TensorType
from convlab.ops.base import define
from convlab.ops.conv import window_read, window_shape
from convlab.ops.correlate import windows


def pool_geometry(call: Call) -> Geometry:
    ksize = call["ksize"]
    kernel = ksize[2:] if call["data_format"].startswith("NC") else ksize[1:-1]
    geometry = Geometry.from_attrs(call.node.attrs, kernel)
    if geometry.all_axes(kernel, 1) != ksize:
        raise call.error(f"expected a ksize with 1 for batch and channels, found {list(ksize)}")
    return geometry


def _pool_type(call: Call) -> TensorType:
    return call.like(window_shape(call, pool_geometry(call)))


def _pooled(x: Array, geometry: Geometry, combine: np.ufunc, fill: float) -> Array:
    taps = tuple(range(x.ndim - 1, 2 * x.ndim - 3))
    result: Array = combine.reduce(windows(x, geometry, fill), taps, x.dtype)
    return np.moveaxis(result, -1, 1) if geometry.channels_first else result


def cells_in_windows(shape: Sequence[int], geometry: Geometry, dtype: Any = "int32") -> Array:
    """How many cells of each window are not padding, for one batch entry and channel."""
    cells = np.ones(geometry.all_axes([shape[axis] for axis in geometry.axes], 1), dtype)
    return _pooled(cells, geometry, np.add, 0)


def window_sums(x: Array, geometry: Geometry) -> tuple[Array, Array]:
    """The sum under each window, and how many of its cells are not padding."""
    return _pooled(x, geometry, np.add, 0), cells_in_windows(x.shape, geometry, x.dtype)


def _max_pool(call: Call) -> Array:
    x = call.array()
    lowest = -np.inf if x.dtype.kind == "f" else np.iinfo(x.dtype).min
    return _pooled(x, pool_geometry(call), np.maximum, lowest)


def _average_pool(call: Call) -> Array:
    sums, counts = window_sums(call.array().astype("float64"), pool_geometry(call))
    return np.asarray(sums / counts, call.array().dtype)


def _pool_reads(call: Call, at: Place) -> list[Read]:
    """What falls outside the input is left out, and does not count as a zero."""
    geometry = pool_geometry(call)
    return [window_read(call, geometry, at, at.cells[geometry.channel_axis])]


def _define_pool(name: str, run: Kernel, attrs: dict[str, Any], **facts: Any) -> None:
    define(
        name,
        _pool_type,
        run,
        attrs={"ksize": REQUIRED, "strides": REQUIRED, "padding": "VALID"} | attrs,
        reads=_pool_reads,
        window=lambda call: pool_geometry(call).kernel,
        **facts,
    )


_IN_LITERT = {"arithmetic": lambda call: math.prod(map(int, call["ksize"])), "int8_result": "kept"}
_define_pool("MaxPool", _max_pool, {"data_format": "NHWC", "explicit_paddings": ()}, **_IN_LITERT)
_define_pool("AvgPool", _average_pool, {"data_format": "NHWC"}, **_IN_LITERT)
_define_pool("MaxPool3D", _max_pool, {"data_format": "NDHWC"})
_define_pool("AvgPool3D", _average_pool, {"data_format": "NDHWC"})
