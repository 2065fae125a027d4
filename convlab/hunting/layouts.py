"""Families for changes of layout."""

from typing import Any

from convlab.core.builder import Builder
from convlab.core.conv import CONV_OPS
from convlab.hunting.choices import Draw, family
from convlab.hunting.layers import conv, image, layer, pairs, transpose, with_leak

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
