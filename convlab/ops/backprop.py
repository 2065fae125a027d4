"""The gradients of a convolution. That of its input is also called a transposed convolution.

    dx = BackpropInput(shape of x, filter, dy)        dw = BackpropFilter(x, shape of filter, dy)

Both carry the attributes of the convolution y = conv(x, filter) that they belong to.
"""

import math
from dataclasses import replace

import numpy as np

from convlab.core.conv import Conv, conv_of
from convlab.core.geometry import span
from convlab.core.node import Node
from convlab.core.op import OPS, Call
from convlab.core.sizes import Size
from convlab.core.tensors import Array, Tensor, TensorType, format_shape
from convlab.ops.base import define
from convlab.ops.conv import BACKPROP_OPS, grouped_filter
from convlab.ops.correlate import correlate, windows
from convlab.ops.gradient import Edge, int32

_FORWARD = {name: (op, at) for op, names in BACKPROP_OPS.items() for at, name in enumerate(names)}


def forward(call: Call) -> Call:
    """The convolution that a gradient belongs to. The operand given as sizes has no value."""
    op, sized = _FORWARD[call.node.op]
    operands, sizes = list(call.inputs[:2]), call.sizes(sized)
    if op == "Conv2D" and not sized and len(sizes) == 2:  # height and width alone
        batch, channels = call.shape(2, rank=4)[0], call.shape(1, rank=4)[2]
        first = call["data_format"] == "NCHW"
        sizes = [batch, channels, *sizes] if first else [batch, *sizes, channels]
    operands[sized] = Tensor(TensorType(call.type(2).dtype, tuple(sizes)))
    return Call(Node(call.node.name, op, call.node.inputs[:2], call.node.attrs), operands)


def _forward_type(conv: Call) -> TensorType:
    result = OPS[conv.node.op].infer(conv)
    assert isinstance(result, TensorType)
    return result


def _gradient_type(call: Call) -> TensorType:
    conv = forward(call)
    result = _forward_type(conv)
    if not result.admits(call.type(2).shape):
        raise call.error(
            f"the convolution of {format_shape(conv.shape())} gives {format_shape(result.shape)},"
            f" but found {format_shape(call.shape(2))} for its result"
        )
    return conv.type(_FORWARD[call.node.op][1])


def _transposed(conv: Conv, shape: tuple[int, ...], weights: Array, dy: Array) -> Array:
    """The gradient of an input of this shape: the flipped filter slides over dy, spread out."""
    geometry, weights = conv.geometry, grouped_filter(conv, weights)
    *kernel, reads, _ = weights.shape
    channels = shape[geometry.channel_axis]
    groups = weights.reshape(math.prod(kernel), reads, channels // reads, -1)
    flipped = groups[::-1].swapaxes(1, 3).reshape(*kernel, -1, channels)
    steps = geometry.all_axes(geometry.strides, 1)
    spread = np.zeros([span(size, step) for size, step in zip(dy.shape, steps)], dy.dtype)
    spread[tuple(slice(None, None, step) for step in steps)] = dy
    pads = tuple(
        (span(size, dilation) - 1 - front, shape[axis] + front - spread.shape[axis])
        for axis, size, dilation, (front, _) in zip(
            geometry.axes, kernel, geometry.dilations, geometry.pads(shape)
        )
    )
    return correlate(spread, flipped, replace(geometry, strides=(1,) * len(kernel), padding=pads))


def _input_gradient(call: Call) -> Array:
    conv = forward(call)
    return _transposed(conv_of(conv), conv.type().static_shape or (), call.array(1), call.array(2))


def _transposed_reach(call: Call, mask: Array) -> dict[int, Array]:
    """It reads just the cells whose window in the forward convolution covers a masked one."""
    conv = conv_of(forward(call))
    ones = np.ones(call.type(1).static_shape or (), "float32")
    return {2: correlate(mask.astype("float32"), grouped_filter(conv, ones), conv.geometry) > 0}


def _filter_gradient(call: Call) -> Array:
    conv, shape = conv_of(forward(call)), call.ints(1)
    geometry = conv.geometry
    patches, reads = windows(call.array(), geometry), 1 if conv.depthwise else shape[-2]
    groups, cells = patches.shape[-1] // reads, math.prod(patches.shape[: len(shape) - 1])
    dy = np.moveaxis(call.array(2), geometry.channel_axis, -1).reshape(cells, groups, -1)
    taps = [
        patches[..., *tap, :].reshape(cells, groups, reads).transpose(1, 2, 0) @ dy.swapaxes(0, 1)
        for tap in np.ndindex(*geometry.kernel)
    ]
    return np.stack(taps).swapaxes(1, 2).reshape(shape)


def _multiply_adds(call: Call, _: TensorType) -> Size:
    conv = forward(call)
    count = OPS[conv.node.op].multiply_adds
    assert count
    return count(conv, call.type(2))  # the gradient's shape is known even if the sizes are not


def transposed_gradient(e: Edge, dy: str) -> str:
    """Of a transposed convolution: the convolution itself for the data, or its filter gradient."""
    op, _ = _FORWARD[OPS[e.node.op].unfused or e.node.op]
    _, weights, x = e.node.inputs[:3]
    if e.operand == 2:
        return e.b.op(op, dy, weights, **e.node.attrs)
    return e.b.op(BACKPROP_OPS[op][1], dy, int32(e.sizes(weights)), x, **e.node.attrs)


for _name, (_op, _sized) in _FORWARD.items():
    define(
        _name,
        _gradient_type,
        _filter_gradient if _sized else _input_gradient,
        gradient=None if _sized else transposed_gradient,
        arity=(3, 3),
        attrs=OPS[_op].attrs,
        data=slice(2, 3),
        weights=None if _sized else 1,
        reach=None if _sized else _transposed_reach,
        multiply_adds=_multiply_adds,
    )
