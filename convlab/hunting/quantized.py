"""Families with quantized weights or tensors."""

from dataclasses import replace

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import Conv
from convlab.core.tensors import Quantization
from convlab.hunting.choices import Draw, family
from convlab.hunting.layers import image, layer, sizes, window, with_leak

_MOVES = ("Transpose", "Reshape", "ExpandDims", "Pad", "StridedSlice")


def _grid(draw: Draw, scale: float) -> Quantization:
    return Quantization("int8", (scale,), (draw.choice([0, 3, -20]),))


def _per_index(count: int, axis: int) -> Quantization:
    return Quantization("int8", tuple(0.25 * (1 + i % 3) for i in range(count)), (0,) * count, axis)


def _pair(b: Builder, draw: Draw, x: str, axis: int) -> str:
    quant = _per_index(sizes(b, x)[axis], axis) if draw.flag() else _grid(draw, 0.5)
    return b.op("Dequantize", b.op("Quantize", x, quant=quant))


@family("Mul", *_MOVES)
def quantize_pairs(b: Builder, draw: Draw) -> list[str]:
    """Quantize and Dequantize, before a move or on the filter of a convolution that is scaled."""
    x, op = image(b, draw, 2), draw.op(["Mul", "Mul", *_MOVES])
    if op != "Mul":
        x = b.mul(b.weights(sizes(b, x)), 0.7) if draw.flag() else x
        y = _pair(b, draw, x, draw.integer(1, 3))
        return with_leak(draw, [y, layer(b, draw, y, [op])])
    weights = _pair(b, draw, b.weights((2, 1, sizes(b, x)[-1], draw.integer(1, 2))), 3)
    y = b.conv(x, weights, padding="SAME", depthwise=draw.flag(3))
    return with_leak(draw, [y, layer(b, draw, y, ["Mul"])])


@family("_FusedConv2D", "_FusedDepthwiseConv2dNative", "BatchToSpaceND", "Pad", "Relu", "Relu6")
def int8_layers(b: Builder, draw: Draw) -> list[str]:
    """An int8 convolution with zero points: alone, after a Pad, or inside a pair."""
    height, width, channels = 2 * draw.integer(1, 3), 2 * draw.integer(1, 3), draw.integer(1, 2)
    x = b.input((1, height, width, channels), quant=_grid(draw, 0.125))
    before = draw.choice(["", "Pad", "pair"])
    if before == "Pad":
        x = layer(b, draw, x, ["Pad"])
    elif before:
        x = b.space_to_batch(x, 2, [draw.choice([(0, 0), (1, 1), (2, 0)])] * 2)
    geometry, reads = window(draw, sizes(b, x), first=False), sizes(b, x)[-1]
    depthwise = draw.flag(3)
    shape = (*geometry.kernel, reads, 1 if depthwise else draw.integer(1, 2))
    axis = 2 if depthwise else 3
    levels = np.random.default_rng(draw.integer(0, 9)).integers(-9, 10, shape, "int8")
    weights = b.constant(levels, "filter", _per_index(shape[axis], axis))
    conv = Conv(x, weights, geometry, depthwise, b.weights((shape[axis],), "int32", "bias"))
    tensors = [b.add_conv(replace(conv, quant=_grid(draw, 2.0)))]
    if draw.flag():
        quant = _grid(draw, 1.0) if draw.flag(3) else None
        tensors.append(b.op(draw.op(["Relu", "Relu6"]), tensors[-1], quant=quant))
    if before == "pair":
        tensors.append(b.batch_to_space(tensors[-1], 2))
    return with_leak(draw, tensors)
