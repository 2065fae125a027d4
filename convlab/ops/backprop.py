"""The gradients of a convolution. That of its input is the op of transposed_conv.py.

    dx = BackpropInput(shape of x, filter, dy)        dw = BackpropFilter(x, shape of filter, dy)

Both carry the attributes of the convolution y = conv(x, filter) that they belong to.
"""

import math

import numpy as np

from convlab.core.conv import UNFUSED, conv_of
from convlab.core.node import Node
from convlab.core.op import OPS, Call
from convlab.core.sizes import Size
from convlab.core.tensors import Array, Tensor, TensorType, format_shape
from convlab.ops.base import define
from convlab.ops.conv import BACKPROP_OPS
from convlab.ops.correlate import windows

_FORWARD = {name: (op, at) for op, names in BACKPROP_OPS.items() for at, name in enumerate(names)}


def forward(call: Call) -> Call:
    """The convolution that a gradient belongs to. The operand given as sizes has no value."""
    op, sized = _FORWARD[UNFUSED.get(call.node.op, call.node.op)]
    operands, sizes = list(call.inputs[:2]), call.sizes(sized)
    if op == "Conv2D" and not sized and len(sizes) == 2:  # height and width alone
        batch, channels = call.shape(2, rank=4)[0], call.shape(1, rank=4)[2]
        first = call["data_format"] == "NCHW"
        sizes = [batch, channels, *sizes] if first else [batch, *sizes, channels]
    operands[sized] = Tensor(TensorType(call.type(2).dtype, tuple(sizes)))
    attrs = {key: call[key] for key in OPS[op].attrs}
    return Call(Node(call.node.name, op, call.node.inputs[:2], attrs), operands, call.demands)


def _forward_type(conv: Call) -> TensorType:
    result = OPS[conv.node.op].infer(conv)
    assert isinstance(result, TensorType)
    return result


def gradient_type(call: Call) -> TensorType:
    conv = forward(call)
    result = _forward_type(conv)
    given = zip(result.shape or (), call.type(2).shape or ())
    if any(call.differ(*pair) for pair in given) or not result.admits(call.type(2).shape):
        raise call.error(
            f"the convolution of {format_shape(conv.shape())} gives {format_shape(result.shape)},"
            f" but found {format_shape(call.shape(2))} for its result"
        )
    return conv.type(_FORWARD[UNFUSED.get(call.node.op, call.node.op)][1])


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


def multiply_adds(call: Call, _: TensorType) -> Size:
    conv = forward(call)
    count = OPS[conv.node.op].multiply_adds
    assert count
    return count(conv, call.type(2))  # the gradient's shape is known even if the sizes are not


for _op, (_, _name) in BACKPROP_OPS.items():
    define(
        _name,
        gradient_type,
        _filter_gradient,
        arity=(3, 3),
        attrs=OPS[_op].attrs,
        data=slice(2, 3),
        multiply_adds=multiply_adds,
    )
