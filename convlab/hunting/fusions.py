"""Families of one convolution with the ops that may be folded into it."""

from dataclasses import replace

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import CONV_OPS
from convlab.core.node import Node
from convlab.hunting.choices import Draw, family
from convlab.hunting.layers import (
    ARITHMETIC,
    conv,
    image,
    layer,
    operand,
    sizes,
    transpose,
    with_leak,
)
from convlab.ops.activations import ACTIVATIONS

_AFFINE = ("BiasAdd", "AddV2", "Mul", "Sub", "RealDiv", "FusedBatchNormV3")
_PADS = ("Pad", "PadV2", "MirrorPad")
_CROPS = ("StridedSlice", "Slice")


@family(*CONV_OPS, *_AFFINE, *ARITHMETIC, *ACTIVATIONS)
def fusions(b: Builder, draw: Draw) -> list[str]:
    """A convolution, then biases, constants of every shape, batch norm and activations."""
    rank = draw.choice([2, 2, 2, 2, 3, 1])
    x = image(b, draw, rank)
    if rank == 1:
        y = b.conv(x, kernel=1, filters=draw.integer(1, 3), channels_first=draw.flag(4))
    else:
        y = conv(b, draw, x)
    twins = []
    if draw.flag(6):  # a second convolution with the same weights
        node = next(node for node in b.build(y).nodes if node.op in CONV_OPS)
        twins.append(b.op(node.op, b.op("Neg", node.inputs[0]), *node.inputs[1:], **node.attrs))
    tensors = [y]
    for _ in range(draw.choice([1, 1, 2, 3])):
        ops = (*_AFFINE, *_AFFINE, *ACTIVATIONS, "Maximum", "Minimum")
        tensors.append(layer(b, draw, tensors[-1], ops))
    return [*with_leak(draw, tensors), *twins]


@family("BiasAdd", "AddV2", "Sub")
def biases(b: Builder, draw: Draw) -> list[str]:
    """A BiasAdd in either layout, then a constant; the width often equals the channel count."""
    size = draw.integer(1, 3)
    x = image(b, draw, 2) if draw.flag(3) else b.input((1, size, draw.integer(1, 3), size))
    if draw.flag():
        x = conv(b, draw, x) if draw.flag(3) else b.conv(x, kernel=1, filters=size)
    y = b.bias_add(x, channels_first=draw.flag())
    if draw.flag():
        return with_leak(draw, [y, layer(b, draw, y, ["AddV2", "AddV2", "Sub", "BiasAdd"])])
    return with_leak(draw, [y, b.add(y, b.weights(sizes(b, y)[-1:], name="constant"))])


@family("AddV2", "Sub", "Mul", "RealDiv")
def channel_constants(b: Builder, draw: Draw) -> str:
    """A convolution with or without its own bias, then a constant per channel on either side."""
    filters, channels = draw.integer(1, 3), draw.integer(1, 2)
    operands = b.input((1, 2, 2, channels)), b.weights((1, 1, channels, filters))
    if draw.flag():
        y = b.op(
            "_FusedConv2D", *operands, b.weights((filters,), name="bias"), fused_ops=["BiasAdd"]
        )
    else:
        y = b.op("Conv2D", *operands)
    constant = b.weights((filters,), name="constant")
    op = draw.op(["AddV2", "Sub", "Mul", "RealDiv"])
    return b.op(op, constant, y) if draw.flag() else b.op(op, y, constant)


@family(*CONV_OPS, *_PADS, *_CROPS)
def borders(b: Builder, draw: Draw) -> list[str]:
    """Pads of every kind and crops, before and after a convolution."""
    rank = draw.choice([2, 2, 2, 1, 3])
    tensors = [image(b, draw, rank, least=draw.choice([1, 3]))]
    for _ in range(draw.choice([0, 1, 1, 1, 2])):
        tensors.append(layer(b, draw, tensors[-1], ["Pad", "Pad", *_PADS, *_CROPS]))
    if rank == 1:
        tensors.append(b.conv(tensors[-1], kernel=2, padding="SAME" if draw.flag() else "VALID"))
    else:
        tensors.append(conv(b, draw, tensors[-1]))
    if draw.flag():
        tensors.append(layer(b, draw, tensors[-1], [*_CROPS, *_CROPS, "Pad"]))
    return with_leak(draw, tensors[1:])


@family(*CONV_OPS)
def normalized_inputs(b: Builder, draw: Draw) -> list[str]:
    """Batch norm or arithmetic with a constant, and then a convolution."""
    x = (
        b.input((1, *draw.integers(2, 4, 3)))
        if draw.flag()
        else image(b, draw, draw.choice([2, 1, 3]))
    )
    tensors = [layer(b, draw, x, _AFFINE)]
    if draw.flag(5):
        tensors.append(transpose(b, draw, tensors[-1]))
    if len(b.shape(tensors[-1])) == 3:
        return with_leak(
            draw, [*tensors, b.conv(tensors[-1], kernel=1, channels_first=draw.flag())]
        )
    return with_leak(draw, [*tensors, conv(b, draw, tensors[-1])])


@family("ConcatV2")
def split_convolutions(b: Builder, draw: Draw) -> list[str]:
    """Convolutions of runs of channels, joined again. Now and then one is unlike the rest."""
    count, width, first = draw.integer(2, 3), draw.integer(1, 2), draw.flag(4)
    channels, axis = count * width + draw.flag(8), 1 if first else 3
    x = b.input((draw.choice([1, None]), *([channels, 3, 4] if first else [3, 4, channels])))
    if channels % count == 0 and draw.flag():
        names = tuple(f"part_{at}" for at in range(count))
        parts = b.add_node(
            Node(names[0], "Split", (b.constant(axis), x), {"num_split": count}, names)
        )
    else:
        cuts = [(at * width, channels - (at + 1) * width) for at in range(count)]
        parts = tuple(b.crop(x, [cut if at == axis else (0, 0) for at in range(4)]) for cut in cuts)
    parts = parts[::-1] if draw.flag(6) else parts
    model = b.build(conv(b, draw, parts[0], first=first))
    like, results = model.conv(model.node(model.outputs[0])), [model.outputs[0]]
    for part in parts[1:]:
        weights, bias = (name and b.weights(sizes(b, name)) for name in (like.filter, like.bias))
        other = replace(like, x=part, filter=weights or "", bias=None if draw.flag(5) else bias)
        if draw.flag(8):
            other = replace(other, activation=None if like.activation else "Relu")
        results.append(conv(b, draw, part, first=first) if draw.flag(8) else b.add_conv(other))
    return with_leak(draw, [*results, b.op("ConcatV2", *results, 0 if draw.flag(8) else axis)])


@family("AddV2", "Sub")
def integer_adds(b: Builder, draw: Draw) -> list[str]:
    """An integer convolution, then two or three sums or differences, which may wrap around."""
    dtype = draw.choice(["int32", "int32", "int8", "uint8", "float32"])
    tensors = [conv(b, draw, image(b, draw, 2, dtype=dtype), "Conv2D")]
    for _ in range(draw.choice([2, 2, 3])):
        term = operand(b, draw, tensors[-1])
        operands = [tensors[-1], b.mul(term, 50) if draw.flag(4) else term]
        op = draw.choice(["AddV2", "Sub"])
        tensors.append(b.op(op, *(operands[::-1] if draw.flag(4) else operands)))
    return with_leak(draw, tensors)


@family("AddV2", "Sub", "Mul", "RealDiv")
def ones_and_zeros(b: Builder, draw: Draw) -> str:
    """Arithmetic with a constant of ones or of zeros, on either side and of any shape."""
    x = b.input(draw.integers(1, 2, draw.integer(1, 2)))
    constant = np.full(draw.integers(1, 2, draw.integer(0, 2)), draw.integer(0, 1), "float32")
    op = draw.op(["AddV2", "Sub", "Mul", "RealDiv"])
    return b.op(op, constant, x) if draw.flag(3) else b.op(op, x, constant)
