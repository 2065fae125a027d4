"""A family for the rules that respell one convolution."""

from dataclasses import replace

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry, Padding
from convlab.core.tensors import Quantization
from convlab.hunting.choices import Draw, family
from convlab.hunting.layers import pairs


@family("Conv2D", "_FusedConv2D", "Conv2DBackpropInput", "_FusedConv2DBackpropInput")
def stored_filters(b: Builder, draw: Draw) -> str:
    """A dilated, grouped or transposed convolution, with its filter in any precision."""
    storage, transposed = draw.choice(["float32", "float16", "unpacked", "int8"]), draw.flag()
    groups = 1 if transposed and storage == "int8" else draw.choice([1, 1, 2, 3])
    reads, writes = draw.integer(1, 2), draw.integer(1, 2)
    grid = Quantization("int8", (0.125,), (draw.choice([0, 3]),)) if storage == "int8" else None
    x = b.input((draw.choice([1, None]), *draw.integers(2, 4, 2), reads * groups), quant=grid)
    kernel, dilations = (
        draw.integers(1, 3, 2),
        draw.choice([(1, 1), (1, 1), (2, 2), (4, 2), (2, 3)]),
    )
    padding: Padding = draw.choice(["SAME", "SAME", "VALID", tuple(pairs(draw, 2))])
    geometry = Geometry(tuple(kernel), (draw.integer(1, 2),) * 2, dilations, padding)

    shape = (*kernel, *((writes, reads * groups) if transposed else (reads, writes * groups)))
    levels = np.random.default_rng(draw.integer(0, 9)).integers(-9, 10, shape, "int8")
    axis = 2 if transposed else 3
    scales = tuple(0.25 * (1 + at % 3) for at in range(shape[axis]))
    quant = Quantization("int8", scales, (0,) * len(scales), axis)
    if storage in ("int8", "unpacked"):
        weights = b.constant(levels, "filter", quant)
        weights = b.op("Dequantize", weights) if storage == "unpacked" else weights
    else:
        weights = b.constant(levels.astype(storage), "filter")
        weights = b.op("Cast", weights, DstT="float32") if storage == "float16" else weights
    conv = Conv(x, weights, geometry, quant=grid and replace(grid, scales=(1.0,)))
    if draw.flag():
        bias = b.weights((writes * groups,), "int32" if grid else "float32", "bias")
        conv = replace(conv, bias=bias, activation=draw.choice([None, "Relu"]))
    return b.add_transposed(conv, groups) if transposed else b.add_conv(conv)
