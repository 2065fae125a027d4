"""Transposed convolutions, plain or fused with a bias and an activation.

A convolution gathers: y[j] = Σ w[k]·x[j·s + k·d − p]. Its transpose scatters: each cell x[j] adds
w[k]·x[j] to y[j·s + k·d − p]. So the stride spreads the cells out, and the padding is a crop.
"""

import math
from dataclasses import replace

import numpy as np

from convlab.core.conv import FORWARD, TRANSPOSED_OPS, UNFUSED, conv_of
from convlab.core.geometry import span
from convlab.core.op import OPS, Call
from convlab.core.reads import Place, Read, Untraceable
from convlab.core.sizes import Size
from convlab.core.tensors import Array, Shape, TensorType
from convlab.ops.backprop import forward, gradient_type, multiply_adds
from convlab.ops.base import define
from convlab.ops.conv import (
    BACKPROP_OPS,
    check_fused,
    grouped_filter,
    through_activation,
    with_fused_ops,
)
from convlab.ops.correlate import correlate
from convlab.ops.gradient import Edge, int32


def _transposed_type(call: Call) -> TensorType:
    conv, result = conv_of(call), gradient_type(call)
    check_fused(call, conv, (result.shape or ())[conv.geometry.channel_axis])
    return result


def _scatter(call: Call) -> Array:
    """The flipped filter slides over the input, spread out."""
    conv, shape, x = conv_of(call), forward(call).type().static_shape or (), call.array(2)
    geometry, weights = conv.geometry, grouped_filter(conv, call.array(1))
    *kernel, reads, _ = weights.shape
    channels = shape[geometry.channel_axis]
    groups = weights.reshape(math.prod(kernel), reads, channels // reads, -1)
    flipped = groups[::-1].swapaxes(1, 3).reshape(*kernel, -1, channels)
    steps = geometry.all_axes(geometry.strides, 1)
    spread = np.zeros([span(size, step) for size, step in zip(x.shape, steps)], x.dtype)
    spread[tuple(slice(None, None, step) for step in steps)] = x
    pads = tuple(
        (span(size, dilation) - 1 - front, shape[axis] + front - spread.shape[axis])
        for axis, size, dilation, (front, _) in zip(
            geometry.axes, kernel, geometry.dilations, geometry.pads(shape)
        )
    )
    sums = correlate(spread, flipped, replace(geometry, strides=(1,) * len(kernel), padding=pads))
    return with_fused_ops(call, conv, sums)


def _groups(call: Call) -> Size:
    channels = forward(call).shape()[conv_of(call).geometry.channel_axis]
    if not isinstance(channels, int):
        raise Untraceable(f"the channel count of {call.node.name!r} depends on the data")
    return channels // call.shape(1)[-2]


def _window(call: Call) -> Shape:
    """The kernel's axes, and the channels that one cell reads."""
    conv = conv_of(call)
    return (*conv.geometry.kernel, call.shape(1)[-1] // (1 if conv.depthwise else _groups(call)))


def _transposed_reads(call: Call, at: Place) -> list[Read]:
    """Cell i gets w[k]·x[j] from j = (i + p − k·d) / s, for those k that make it a cell of x."""
    conv, (*taps, depth), reads = conv_of(call), at.taps, _window(call)[-1]
    geometry, cells, shape = conv.geometry, list(at.cells), call.shape(2, rank=len(at.cells))
    out, writes = at.cells[geometry.channel_axis], call.shape(1)[-2]
    if conv.depthwise:
        channel, weight = out * reads + depth, (*taps, out, depth)
    elif _groups(call) == 1:
        channel, weight = depth, (*taps, out, depth)
    else:
        channel = out // writes * reads + depth
        weight = (*taps, out % writes, channel)
    cells[geometry.channel_axis], guards = channel, []
    steps = zip(geometry.axes, taps, geometry.strides, geometry.dilations, geometry.pads(at.shape))
    for axis, tap, stride, dilation, (front, _) in steps:
        spread = cells[axis] + front - tap * dilation
        cells[axis] = spread // stride if stride > 1 else spread
        guards += [cells[axis], shape[axis] - 1 - cells[axis]]
        guards += [cells[axis] * stride - spread] if stride > 1 else []
    x = Read(2, tuple(cells), per_tap=True, guards=tuple(guards))
    bias = [Read(3, (out,))] if conv.bias else []
    return [x, x._replace(operand=1, cells=weight), *bias]


def _transposed_reach(call: Call, mask: Array) -> dict[int, Array]:
    """It reads just the cells whose window in the forward convolution covers a masked one."""
    conv, ones = conv_of(call), np.ones(call.type(1).static_shape or (), "float32")
    return {2: correlate(mask.astype("float32"), grouped_filter(conv, ones), conv.geometry) > 0}


def _transposed_gradient(e: Edge, dy: str) -> str:
    """The convolution itself for the data, or its filter gradient."""
    conv, op = conv_of(e.call), FORWARD[e.node.op]
    dy, attrs = through_activation(e, conv, dy), conv.geometry.to_attrs()
    if e.operand == 3:
        return e.sum_by_channel(dy)
    if e.operand == 2:
        return e.b.op(op, dy, conv.filter, **attrs)
    return e.b.op(BACKPROP_OPS[op][1], dy, int32(e.sizes(conv.filter)), conv.x, **attrs)


for _name in TRANSPOSED_OPS:
    _fused = _name in UNFUSED
    define(
        _name,
        _transposed_type,
        _scatter,
        gradient=_transposed_gradient,
        arity=(3, 3 + _fused),
        attrs={**OPS[FORWARD[_name]].attrs, **({"fused_ops": ("BiasAdd",)} if _fused else {})},
        role="conv",
        data=slice(2, 3),
        operands=("sizes", "filter", "input", "bias"),
        weights=1,
        unfused=UNFUSED.get(_name),
        reads=_transposed_reads,
        window=_window,
        reach=_transposed_reach,
        multiply_adds=multiply_adds,
        arithmetic=lambda call: len(call.inputs) - 3,  # adding the bias
    )
