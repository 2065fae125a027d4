"""Conv2D, depthwise and Conv3D, plain or fused with a bias and an activation."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from convlab.node import Node
from convlab.ops.base import REQUIRED, Call, define
from convlab.ops.correlate import correlate
from convlab.ops.elementwise import ACTIVATIONS, CLAMPS, along_channels, clamp
from convlab.ops.geometry import Geometry, span
from convlab.sizes import Size, product
from convlab.tensors import Array, Quantization, Shape, TensorType, differ, format_shape

_SPATIAL_RANKS = {"Conv2D": 2, "DepthwiseConv2dNative": 2, "Conv3D": 3}
CONV_OPS = tuple(prefix + name for prefix in ("", "_Fused") for name in _SPATIAL_RANKS)


@dataclass(frozen=True)
class Conv:
    """Any convolution node, taken apart. Change it with `dataclasses.replace` and add it again.

    The filter is (*kernel, inputs per group, outputs), or (*kernel, channels, multiplier) if
    depthwise. On quantized tensors the bias is int32 and `quant` is the result's quantization.
    """

    x: str
    filter: str
    geometry: Geometry
    depthwise: bool = False
    bias: str | None = None
    activation: str | None = None
    quant: Quantization | None = None

    @staticmethod
    @lru_cache(maxsize=1024)  # a rule, its check and each run all take the same node apart
    def of(node: Node, filter_shape: Shape | None) -> Conv:
        rank = _SPATIAL_RANKS[node.op.removeprefix("_Fused")]
        kernel = [size for size in (filter_shape or ())[:rank] if isinstance(size, int)]
        if len(kernel) != rank:
            raise ValueError(f"expected a filter of fixed size, found {format_shape(filter_shape)}")
        fused = node.attrs.get("fused_ops", ())
        activations = fused[1:] if fused[:1] == ("BiasAdd",) else fused
        if len(node.inputs) != 2 + ("BiasAdd" in fused) or activations[1:]:
            raise ValueError(f"{len(node.inputs)} inputs do not fit fused_ops {list(fused)}")
        if activations and activations[0] not in ACTIVATIONS:
            raise ValueError(
                f"expected one of {list(ACTIVATIONS)} to be fused, found {list(fused)}"
            )
        return Conv(
            node.inputs[0],
            node.inputs[1],
            Geometry.from_attrs(node.attrs, kernel),
            "Depthwise" in node.op,
            node.inputs[2] if "BiasAdd" in fused else None,
            activations[0] if activations else None,
            node.quant,
        )

    @property
    def op(self) -> str:
        plain = "DepthwiseConv2dNative" if self.depthwise else f"Conv{len(self.geometry.kernel)}D"
        return f"_Fused{plain}" if self.bias or self.activation else plain

    @property
    def inputs(self) -> tuple[str, ...]:
        return (self.x, self.filter, self.bias) if self.bias else (self.x, self.filter)

    @property
    def attrs(self) -> dict[str, Any]:
        fused = [op for op in (self.bias and "BiasAdd", self.activation) if op]
        return self.geometry.to_attrs() | ({"fused_ops": tuple(fused)} if fused else {})


def conv_of(call: Call) -> Conv:
    rank = _SPATIAL_RANKS[call.node.op.removeprefix("_Fused")] + 2
    try:
        return Conv.of(call.node, call.shape(1, rank))
    except ValueError as error:
        raise call.error(str(error)) from None


def grouped_filter(conv: Conv, weights: Array) -> Array:
    """The filter as `correlate` takes it."""
    return weights.reshape(*conv.geometry.kernel, 1, -1) if conv.depthwise else weights


def _output_channels(call: Call, conv: Conv, channels: Size) -> Size:
    *_, reads, writes = call.shape(1)
    if conv.depthwise:
        if differ(channels, reads):
            raise call.error(f"the filter is for {reads} channels, but the input has {channels}")
        return reads * writes
    if isinstance(channels, int) and isinstance(reads, int):
        if not channels or not reads or channels % reads:
            raise call.error(f"the filter reads {reads} channels, but the input has {channels}")
        if isinstance(writes, int) and writes % (channels // reads):
            raise call.error(f"{writes} filters do not split into {channels // reads} groups")
    return writes


def window_shape(call: Call, geometry: Geometry) -> list[Size]:
    """The first input's shape with the spatial sizes that sliding the window gives."""
    shape = call.shape(rank=len(geometry.kernel) + 2)
    result = list(shape)
    for index, (axis, size) in enumerate(zip(geometry.axes, geometry.output_sizes(shape))):
        if isinstance(size, int) and size < 1:
            reach = span(geometry.kernel[index], geometry.dilations[index])
            cells = shape[axis] + sum(geometry.pads(shape)[index])
            raise call.error(
                f"on axis {axis} the kernel spans {reach} cells, but there are {cells}"
            )
        result[axis] = size
    return result


def _conv_type(call: Call) -> TensorType:
    conv = conv_of(call)
    shape, axis = window_shape(call, conv.geometry), conv.geometry.channel_axis
    shape[axis] = _output_channels(call, conv, shape[axis])
    if conv.bias and differ(length := call.shape(2, rank=1)[0], shape[axis]):
        raise call.error(f"expected a bias for {shape[axis]} channels, found one for {length}")
    for operand in call.inputs[1:]:
        if operand.type.dtype != call.type().dtype and not (
            operand.type.quant or call.type().quant
        ):
            raise call.error(f"expected one element type, found {call.type()} and {operand.type}")
    return TensorType(call.type().dtype, tuple(shape))


def _convolve(call: Call) -> Array:
    conv = conv_of(call)
    result = correlate(call.array(), grouped_filter(conv, call.array(1)), conv.geometry)
    if conv.bias and conv.geometry.channels_first:
        result += along_channels(call, 2)
    elif conv.bias and result.size:
        rows = result.reshape(-1, math.prod(result.shape[-2:]))  # long runs are faster to add to
        rows += np.tile(call.array(2), result.shape[-2])
    if conv.activation in CLAMPS:
        return clamp(conv.activation, result, out=result)
    return ACTIVATIONS[conv.activation](result) if conv.activation else result


def _multiply_adds(call: Call, result: TensorType) -> Size:
    conv = conv_of(call)
    reads = 1 if conv.depthwise else call.shape(1)[-2]
    return product(result.shape or ()) * math.prod(conv.geometry.kernel) * reads


for _name in CONV_OPS:
    _ones = (1,) * _SPATIAL_RANKS[_name.removeprefix("_Fused")]
    _fused = _name.startswith("_Fused")
    define(
        _name,
        _conv_type,
        _convolve,
        arity=(2, 2 + _fused),
        attrs=Geometry(_ones, _ones, _ones).to_attrs()
        | ({"fused_ops": REQUIRED} if _fused else {}),
        role="conv",
        multiply_adds=_multiply_adds,
    )
