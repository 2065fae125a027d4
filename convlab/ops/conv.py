"""Conv2D, depthwise and Conv3D, plain or fused with a bias and an activation."""

import math

import numpy as np

from convlab.core.conv import CONV_OPS, SPATIAL_RANKS, Conv, conv_of
from convlab.core.geometry import Geometry, span
from convlab.core.op import REQUIRED, Call
from convlab.core.sizes import Size, product
from convlab.core.tensors import Array, TensorType, differ
from convlab.ops.base import define
from convlab.ops.correlate import correlate
from convlab.ops.elementwise import ACTIVATIONS, CLAMPS, along_channels, clamp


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
    if conv.activation and conv.activation not in ACTIVATIONS:
        fused = list(call["fused_ops"])
        raise call.error(f"expected one of {list(ACTIVATIONS)} to be fused, found {fused}")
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
    _ones = (1,) * SPATIAL_RANKS[_name.removeprefix("_Fused")]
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
