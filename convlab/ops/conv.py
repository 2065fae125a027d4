"""Conv2D, depthwise and Conv3D, plain or fused with a bias and an activation."""

import math
from typing import Any

import numpy as np

from convlab.core.builder import Operand
from convlab.core.conv import CONV_OPS, FORWARD, SPATIAL_RANKS, TRANSPOSES, UNFUSED, Conv, conv_of
from convlab.core.geometry import Geometry, span
from convlab.core.op import OPS, REQUIRED, Call
from convlab.core.reads import Place, Read, unravel
from convlab.core.sizes import Size, product
from convlab.core.tensors import Array, Shape, TensorType
from convlab.ops.activations import ACTIVATIONS, CLAMPS, clamp
from convlab.ops.base import define
from convlab.ops.correlate import correlate
from convlab.ops.gradient import Edge, int32

# For each convolution, the ops for the gradient of its input and of its filter.
BACKPROP_OPS = {op: (name, name.replace("Input", "Filter")) for op, name in TRANSPOSES.items()}


def grouped_filter(conv: Conv, weights: Array) -> Array:
    """The filter as `correlate` takes it."""
    return weights.reshape(*conv.geometry.kernel, 1, -1) if conv.depthwise else weights


def _output_channels(call: Call, conv: Conv, channels: Size) -> Size:
    *_, reads, writes = call.shape(1)
    if conv.depthwise:
        if call.differ(channels, reads):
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


def check_fused(call: Call, conv: Conv, channels: Size) -> None:
    if conv.activation and conv.activation not in ACTIVATIONS:
        fused = list(call["fused_ops"])
        raise call.error(f"expected one of {list(ACTIVATIONS)} to be fused, found {fused}")
    if conv.bias and call.differ(length := call.shape(-1, rank=1)[0], channels):
        raise call.error(f"expected a bias for {channels} channels, found one for {length}")


def _conv_type(call: Call) -> TensorType:
    conv = conv_of(call)
    shape, axis = window_shape(call, conv.geometry), conv.geometry.channel_axis
    shape[axis] = _output_channels(call, conv, shape[axis])
    check_fused(call, conv, shape[axis])
    for operand in call.inputs[1:]:
        if operand.type.dtype != call.type().dtype and not (
            operand.type.quant or call.type().quant
        ):
            raise call.error(f"expected one element type, found {call.type()} and {operand.type}")
    return TensorType(call.type().dtype, tuple(shape))


def _convolve(call: Call) -> Array:
    conv = conv_of(call)
    sums = correlate(call.array(), grouped_filter(conv, call.array(1)), conv.geometry)
    return with_fused_ops(call, conv, sums)


def with_fused_ops(call: Call, conv: Conv, result: Array) -> Array:
    """Add the bias to the sums, in place, and apply the activation."""
    if conv.bias and conv.geometry.channels_first:
        result += call.array(-1).reshape(-1, *[1] * len(conv.geometry.kernel))
    elif conv.bias and result.size:
        rows = result.reshape(-1, math.prod(result.shape[-2:]))  # long runs are faster to add to
        rows += np.tile(call.array(-1), result.shape[-2])
    if conv.activation in CLAMPS:
        return clamp(conv.activation, result, out=result)
    return ACTIVATIONS[conv.activation](result) if conv.activation else result


def window_read(call: Call, geometry: Geometry, at: Place, channel: Any) -> Read:
    """Output cell i reads cell i · stride + tap · dilation − padding."""
    cells = list(at.cells)
    cells[geometry.channel_axis] = channel
    pads = geometry.pads(call.shape(rank=len(cells)))
    steps = zip(geometry.axes, at.taps, geometry.strides, geometry.dilations, pads)
    for axis, tap, stride, dilation, (front, _) in steps:
        cells[axis] = cells[axis] * stride + tap * dilation - front
    return Read(0, tuple(cells), may_leave=tuple(geometry.axes), per_tap=True)


def _window(call: Call) -> Shape:
    """The kernel's axes, and the channels that one cell reads."""
    conv = conv_of(call)
    return (*conv.geometry.kernel, 1 if conv.depthwise else call.shape(1)[-2])


def _conv_reads(call: Call, at: Place) -> list[Read]:
    """The input and the filter, term by term, and the bias."""
    conv, (*_, reads, writes), (*taps, depth) = conv_of(call), call.shape(1), at.taps
    axis = conv.geometry.channel_axis
    out, channels = at.cells[axis], call.shape(rank=len(at.cells))[axis]
    if conv.depthwise:
        channel, copy = unravel(out, [reads, writes])
        weight = (*taps, channel, copy)
    else:
        group = 0 if channels == reads else out // (writes // (channels // reads))
        channel, weight = depth + group * reads, (*taps, depth, out)
    bias = [Read(2, (out,))] if conv.bias else []
    return [window_read(call, conv.geometry, at, channel), Read(1, weight, per_tap=True), *bias]


def through_activation(e: Edge, conv: Conv, dy: str) -> str:
    slope = OPS[conv.activation].gradient if conv.activation else None
    return slope(e, dy) if slope else dy


def _conv_gradient(e: Edge, dy: str) -> str:
    conv = conv_of(e.call)
    dy = through_activation(e, conv, dy)
    if e.operand == 2:
        return e.sum_by_channel(dy)
    operands: list[Operand] = [conv.x, conv.filter]
    operands[e.operand] = int32(e.sizes(e.x))
    op = BACKPROP_OPS[conv.unfused_op][e.operand]
    return e.b.op(op, *operands, dy, **conv.geometry.to_attrs())


for _name in CONV_OPS:
    _ones, _fused = (1,) * SPATIAL_RANKS[FORWARD[_name]], _name in UNFUSED
    define(
        _name,
        _conv_type,
        _convolve,
        gradient=_conv_gradient,
        arity=(2, 2 + _fused),
        attrs=Geometry(_ones, _ones, _ones).to_attrs()
        | ({"fused_ops": REQUIRED} if _fused else {}),
        role="conv",
        operands=("input", "filter", "bias"),
        weights=1,
        unfused=UNFUSED.get(_name),
        reads=_conv_reads,
        window=_window,
        multiply_adds=lambda call, result: product(result.shape or ()) * product(_window(call)),
        arithmetic=lambda call: len(call.inputs) - 2,  # adding the bias
    )
