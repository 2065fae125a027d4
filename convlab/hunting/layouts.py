"""Families for changes of layout."""

import contextlib
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import CONV_OPS
from convlab.hunting.choices import Draw, family
from convlab.hunting.layers import conv, image, layer, pairs, sizes, transpose, with_leak
from convlab.relabel.nodes import RELABELLING_OPS
from convlab.support.errors import ConvlabError

_ORIENTED = ("BiasAdd", "FusedBatchNormV3", "MaxPool", "AvgPool")
_OTHERS = ("Relu", "AddV2", "Sub", "Pad", "Mean", "StridedSlice", "Softmax")


@family(*CONV_OPS, *_ORIENTED, *_OTHERS, "Transpose", "ConcatV2")
def layouts(b: Builder, draw: Draw) -> list[str]:
    """Ops in NCHW and NHWC among transposes, with elementwise ops, pads and joins between."""
    tensors = [image(b, draw, draw.choice([2, 2, 2, 3]), least=draw.choice([1, 2]))]
    for _ in range(draw.integer(1, 3)):
        x = tensors[-1] if draw.flag(3) else transpose(b, draw, tensors[-1])
        part = draw.choice(["conv", "oriented", "other", "other", "transpose", "join"])
        if part == "conv":
            y = conv(b, draw, x, first=draw.flag())
        elif part == "join":
            other = transpose(b, draw, b.op("Neg", tensors[-1]))
            y = b.op("ConcatV2", x, other, draw.integer(-1, 2)) if draw.flag() else b.add(x, other)
        else:
            ops = {"oriented": _ORIENTED, "other": _OTHERS, "transpose": ["Transpose"]}[part]
            y = layer(b, draw, x, ops)
        tensors += [x, y]
        if len(b.shape(y)) < 4:
            break
    return with_leak(draw, tensors[2:])


_BETWEEN = (
    *("Relu", "Sub", "Mul", "BiasAdd", "Pad", "MirrorPad", "StridedSlice", "Slice", "ConcatV2"),
    *("Mean", "Max", "Softmax", "MaxPool", "AvgPool", "FusedBatchNormV3"),
)


def _relabelled(b: Builder, draw: Draw, x: str) -> tuple[str, Callable[[str], str]]:
    """A relabelling of `x`, and the way back for a tensor of that rank."""
    shape, kind = sizes(b, x), draw.choice(["Transpose", "Transpose", "view", "Reshape"])
    if kind == "Transpose":
        y = transpose(b, draw, x)
        back = np.argsort(b.added[-2].attrs["value"]).tolist()
        return y, lambda z: b.transpose(z, back)
    if kind == "Reshape" and len(shape) > 2:
        at = draw.integer(1, len(shape) - 2)
        joined = [-1, *shape[1:at], shape[at] * shape[at + 1], *shape[at + 2 :]]
        return b.op("Reshape", x, joined), lambda z: b.op("Reshape", z, [-1, *shape[1:]])
    units = [axis for axis, size in enumerate(b.shape(x)) if size == 1]
    if units and not draw.flag(4):
        at = draw.choice(units[::-1])
        return b.squeeze(x, at), lambda z: b.expand_dims(z, at)
    at = draw.integer(0, len(shape))
    return b.expand_dims(x, at), lambda z: b.squeeze(z, at)


@family(*RELABELLING_OPS)
def relabellings(b: Builder, draw: Draw) -> list[str]:
    """One or two relabellings, a few ops with a residual among them, and often the way back."""
    x = image(b, draw, 2)
    first = draw.choice([[], ["Conv2D"], ["Relu", "Pad", "Mul"]])
    tensors, ways_back = [layer(b, draw, x, first) if first else x], []
    for _ in range(draw.choice([1, 1, 2, 3])):
        y, back = _relabelled(b, draw, tensors[-1])
        tensors.append(y)
        ways_back.append(back)
    start = tensors[-1]
    for _ in range(draw.choice([1, 0, 1, 2])):
        if len(b.shape(y := tensors[-1])) < 2:
            break
        tensors.append(
            b.add(y, b.weights(sizes(b, y))) if draw.flag(5) else layer(b, draw, y, _BETWEEN)
        )
    if b.shape(tensors[-1]) == b.shape(start) and draw.flag(3):
        tensors.append(b.add(start, tensors[-1]))
    if len(b.shape(tensors[-1])) == len(b.shape(start)):
        for back in ways_back[::-1][: draw.choice([3, 3, 1, 0])]:
            with contextlib.suppress(ConvlabError):  # the sizes may have changed
                tensors.append(back(tensors[-1]))
    if len(b.shape(tensors[-1])) == 4 and draw.flag(3):
        with contextlib.suppress(ConvlabError):  # a free size may have moved to the channels
            tensors.append(conv(b, draw, tensors[-1]))
    return with_leak(draw, tensors[1:])


@family("Transpose")
def transposed_inputs(b: Builder, draw: Draw) -> list[str]:
    """An op on the input, then a Transpose for a convolution."""
    y = layer(b, draw, image(b, draw, 2, least=2), _BETWEEN)
    return with_leak(draw, [y, conv(b, draw, transpose(b, draw, y))])


@family("MatMul")
def flattenings(b: Builder, draw: Draw) -> list[str]:
    """A Transpose, a Reshape into rows, and a dense layer."""
    y = transpose(b, draw, image(b, draw, 2))
    length, flipped = math.prod(sizes(b, y)[draw.choice([1, 1, 1, 2]) :]), draw.flag()
    rows, shape = b.op("Reshape", y, [-1, length]), (length, draw.choice([2, 1, length]))
    weights = b.weights(shape[::-1] if flipped else shape)
    return with_leak(draw, [y, rows, b.op("MatMul", rows, weights, transpose_b=flipped)])


@family("Shape")
def computed_shapes(b: Builder, draw: Draw) -> str:
    """A Reshape to sizes that are taken from a shape, of which some may be free."""
    x = image(b, draw, 2)
    shape, at = b.op("Shape", b.relu(x)), draw.integer(0, 3)
    size = b.op("StridedSlice", shape, [at], [at + 1], [1], shrink_axis_mask=1)
    rest, one = b.constant(-1), b.constant(1)
    entries = draw.choice([[size, rest], [rest, size], [size, one, rest]])
    return b.op("Reshape", x, b.op("Pack", *entries))


@family("Conv2D", "Pad")
def strided_stems(b: Builder, draw: Draw) -> str:
    """A network's first convolution, with a stride, after a Pad or with padding of its own."""
    stride, kernel = draw.choice([2, 2, 3, 1]), draw.integers(1, 5, 2)
    kernel = kernel if draw.flag(3) else kernel[:1] * 2
    amounts = pairs(draw, 2, 0, 3)
    if not draw.flag():  # as much in all as a centred kernel needs
        amounts = [(min(f, k - 1), max(k - 1 - f, 0)) for (f, _), k in zip(amounts, kernel)]
    lengths = [stride * draw.integer(1, 3) + draw.flag(8) for _ in range(2)]
    channels, first = draw.integer(1, 2), draw.flag(10)
    batch = draw.choice([1, 1, 2, None])
    x = b.input((batch, channels, *lengths) if first else (batch, *lengths, channels))
    padding: Any = draw.choice(["Pad", "Pad", "SAME", "VALID", amounts])
    if padding == "Pad":
        x, padding = b.pad(x, amounts), "SAME" if draw.flag(8) else "VALID"
    return b.conv(
        x,
        kernel=kernel,
        filters=draw.integer(1, 2) * channels,
        groups=channels if draw.flag(8) else 1,
        stride=(stride, stride + draw.flag(8)),
        dilation=1 + draw.flag(8),
        padding=padding,
        channels_first=first,
    )
