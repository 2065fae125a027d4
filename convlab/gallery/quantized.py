"""Graphs for the way from floats to int8."""

import numpy as np

from convlab.core.builder import Builder
from convlab.core.conv import Conv
from convlab.core.geometry import Geometry
from convlab.core.tensors import Quantization
from convlab.gallery.table import register

_TO_INT8 = ("fake-quant-to-pair", "sink-dequantize", "int8-conv")


def _fake_quant(b: Builder, x: str, low: float, high: float, name: str) -> str:
    return b.op("FakeQuantWithMinMaxArgs", x, name=name, min=low, max=high)


def _fake_weights(b: Builder, shape: tuple[int, ...]) -> str:
    """Weights with a symmetric range for each index of their last axis."""
    bounds = 3 + 2 * np.arange(shape[-1], dtype="float32")
    operands = b.weights(shape), -bounds, bounds
    return b.op("FakeQuantWithMinMaxVarsPerChannel", *operands, name="filter", narrow_range=True)


@register(*_TO_INT8)
def fake_quant(b: Builder) -> str:
    """A chain as quantization-aware training leaves it, with ranges on input, filter and result."""
    x = b.space_to_batch(_fake_quant(b, b.input((1, 6, 6, 1)), -4, 4, "input"), 2)
    y = b.batch_to_space(b.conv(x, _fake_weights(b, (2, 2, 1, 2))), 2)
    return _fake_quant(b, b.op("Relu6", b.bias_add(y)), 0, 6, "result")


@register("fake-quant-to-pair", "move-across-pair")
def transposed_weights(b: Builder) -> str:
    """A filter that is stored transposed: its scales follow their axis through the Transpose."""
    weights = b.transpose(_fake_weights(b, (2, 2, 3, 2)), (0, 1, 3, 2))
    return b.conv(b.input((1, 4, 4, 2)), weights)


@register("fake-quant-to-pair", "fold-into-scales")
def scaled_weights(b: Builder) -> str:
    """A positive, a negative and a zero factor after a convolution with quantized weights."""
    return b.mul(b.conv(b.input((1, 4, 4, 1)), _fake_weights(b, (2, 2, 1, 3))), [0.5, -2, 0])


@register("calibrate", "sink-dequantize", "int8-conv")
def post_training(b: Builder) -> str:
    """A float layer without ranges, which calibration measures."""
    return b.relu(b.bias_add(b.conv(b.input((1, 5, 5, 1)), filters=2, padding="SAME")))


def _int8_conv(b: Builder) -> str:
    x = b.input((1, 4, 4, 1), quant=Quantization("int8", (0.05,), (-10,)))
    levels = np.array([[[[12, -70]], [[-127, 31]]], [[[56, 127]], [[90, -8]]]], "int8")
    weights = b.constant(levels, "conv/filter", Quantization("int8", (0.01, 0.02), (0, 0), 3))
    bias = b.constant(np.array([400, -250], "int32"), "conv/bias")
    quant = Quantization("int8", (0.25,), (3,))
    return b.add_conv(
        Conv(x, weights, Geometry((2, 2), (1, 1), (1, 1), "SAME"), bias=bias, quant=quant)
    )


@register("open-int8-conv")
def int8_conv(b: Builder) -> str:
    """An int8 convolution, to open up into int32 sums, offset, bias and requantization."""
    return _int8_conv(b)


@register("fold-int8-arithmetic")
def int8_batch_norm(b: Builder) -> str:
    """A Mul and an Add that a converter left after an int8 convolution. Folding them moves bits."""
    y = _int8_conv(b)
    for op, levels, scale in (("Mul", [100, -60], 0.2), ("AddV2", [25, 127], 0.22)):
        constant = b.constant(np.array(levels, "int8"), quant=Quantization("int8", (0.01,), (0,)))
        y = b.op(op, y, constant, quant=Quantization("int8", (scale,), (0,)))
    return y
