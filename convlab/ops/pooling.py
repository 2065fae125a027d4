"""The largest or the mean value under a sliding window."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from convlab.core.axes import Axes, Settings
from convlab.core.builder import Builder
from convlab.core.geometry import Geometry, as_image, span
from convlab.core.op import OPS, REQUIRED, Call, Kernel, Summary, has_channels_first
from convlab.core.reads import Place, Read
from convlab.core.tensors import Array, TensorType
from convlab.ops.along import on_images
from convlab.ops.base import define
from convlab.ops.conv import window_read, window_shape
from convlab.ops.correlate import windows


def pool_geometry(call: Call) -> Geometry:
    ksize = call["ksize"]
    kernel = ksize[2:] if has_channels_first(call.node) else ksize[1:-1]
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


def _pool_window(call: Call) -> tuple[int, ...]:
    return pool_geometry(call).kernel


def _relabel_pool(call: Call, axes: Axes) -> Settings:
    attrs = dict(on_images(call, axes).attrs)
    attrs |= {name: axes.forward(call[name], 1) for name in _PER_AXIS if name in call.node.attrs}
    if flat := call.node.attrs.get("explicit_paddings"):
        pairs = axes.forward(list(zip(flat[::2], flat[1::2])), (0, 0))
        attrs["explicit_paddings"] = sum(pairs, ())
    return Settings(attrs=attrs)


_PER_AXIS = ("ksize", "strides", "dilations")
_PLACING = (*_PER_AXIS, "padding", "explicit_paddings", "data_format")


def _define_pool(name: str, run: Kernel, attrs: dict[str, Any], **facts: Any) -> None:
    define(
        name,
        _pool_type,
        run,
        attrs={"ksize": REQUIRED, "strides": REQUIRED, "padding": "VALID"} | attrs,
        reads=_pool_reads,
        window=_pool_window,
        summary=Summary(_pool_window, _pool_reads, _PLACING),
        relabel=_relabel_pool,
        **facts,
    )


_IN_LITERT = {"arithmetic": lambda call: math.prod(map(int, call["ksize"])), "int8_result": "kept"}
_define_pool("MaxPool", _max_pool, {"data_format": "NHWC", "explicit_paddings": ()}, **_IN_LITERT)
_define_pool("AvgPool", _average_pool, {"data_format": "NHWC"}, **_IN_LITERT)
_define_pool("MaxPool3D", _max_pool, {"data_format": "NDHWC"})
_define_pool("AvgPool3D", _average_pool, {"data_format": "NDHWC"})


def add_pool(b: Builder, kind: str, x: str, geometry: Geometry, name: str | None = None) -> str:
    """Add a "MaxPool" or an "AvgPool": as TensorFlow's op if that can say it, or else as ours."""
    op = {2: kind, 3: f"{kind}3D"}.get(len(geometry.kernel), f"{kind}ND")
    padded = not isinstance(geometry.padding, str) and "explicit_paddings" not in OPS[op].attrs
    op = f"{kind}ND" if padded or max(geometry.dilations) > 1 else op
    attrs = {key: value for key, value in geometry.to_attrs().items() if key in OPS[op].attrs}
    return b.op(op, x, name=name, ksize=geometry.all_axes(geometry.kernel, 1), **attrs)


def _combined(b: Builder, kind: str, x: str, geometry: Geometry, name: str) -> str:
    """A pool without explicit padding or, if dilated, without any. A dilated one takes slices."""
    if max(geometry.dilations) == 1:
        return add_pool(b, kind, x, geometry, name)
    for axis, k, stride, dilation in zip(
        geometry.axes, geometry.kernel, geometry.strides, geometry.dilations
    ):
        taps, before = [], [0] * axis
        for start in range(0, k * dilation, dilation):
            stop = start + 1 - span(k, dilation)
            bounds = [*before, start], [*before, stop], [*[1] * axis, stride]
            ends = 2 ** (axis + (stop == 0)) - 1
            taps.append(b.op("StridedSlice", x, *bounds, name=f"{name}/tap", end_mask=ends))
        if kind == "MaxPool":
            x = reduce(lambda p, q: b.op("Maximum", p, q, name=f"{name}/larger"), taps)
        else:
            x = b.mul(b.op("AddN", *taps, name=f"{name}/sum"), 1 / k, f"{name}/mean")
    return x


def _padded_pool(b: Builder, kind: str, x: str, geometry: Geometry, name: str) -> str:
    """The padding as an op in front. A mean is then divided by the share of cells that count."""
    shape, dtype = b.shape(x), b.type(x).dtype
    pads, valid = geometry.pads(shape), replace(geometry, padding="VALID")
    amounts = np.array(geometry.all_axes(pads, (0, 0)), "int32")
    if not amounts.any():
        return _combined(b, kind, x, valid, name)
    if kind == "MaxPool":
        lowest = np.array(-np.inf if b.type(x).is_float else np.iinfo(dtype).min, dtype)
        return _combined(
            b, kind, b.op("PadV2", x, amounts, lowest, name=f"{name}/pad"), valid, name
        )
    means = _combined(b, kind, b.op("Pad", x, amounts, name=f"{name}/pad"), valid, name)
    sizes = [size for axis in geometry.axes if isinstance(size := shape[axis], int)]
    if len(sizes) == len(pads):
        counts = cells_in_windows(geometry.all_axes(sizes, 1), geometry)
        return b.mul(means, math.prod(geometry.kernel) / counts, f"{name}/counted")
    cells = b.op("Pad", b.op("OnesLike", x, name=f"{name}/cells"), amounts, name=f"{name}/pad")
    shares = _combined(b, kind, cells, valid, f"{name}/shares")
    return b.op("RealDiv", means, shares, name=f"{name}/counted")


def _decompose(b: Builder, call: Call, kind: str) -> str:
    (x,), geometry, name = call.node.inputs, pool_geometry(call), call.node.name
    shape = call.shape(rank=len(geometry.kernel) + 2)
    pads, plain = geometry.pads(shape), max(geometry.dilations) == 1
    named = geometry.name_padding(pads, shape) if plain else tuple(pads)
    if not isinstance(named, str) and not all(isinstance(n, int) for pair in pads for n in pair):
        raise call.error("this format needs it spelled out, for which its padding must be fixed")
    geometry, axis = replace(geometry, padding=named), geometry.axes[0]
    if series := len(geometry.kernel) == 1:
        x, geometry = b.expand_dims(x, axis, f"{name}/image"), as_image(geometry)
    y = (_combined if isinstance(named, str) else _padded_pool)(b, kind, x, geometry, name)
    y = b.squeeze(y, axis, f"{name}/series") if series else y
    return b.op("Identity", y, name=name) if y == call.node.inputs[0] else y


# For any rank, padding and dilation, as in ONNX.
_ANY_WINDOW = {"dilations": REQUIRED, "data_format": "NCHW", "explicit_paddings": ()}
_define_pool(
    "MaxPoolND", _max_pool, _ANY_WINDOW, decompose=lambda b, call: _decompose(b, call, "MaxPool")
)
_define_pool(
    "AvgPoolND", _average_pool, _ANY_WINDOW, decompose=lambda b, c: _decompose(b, c, "AvgPool")
)
