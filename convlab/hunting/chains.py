"""Families of graphs between SpaceToBatchND and BatchToSpaceND."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from convlab.core.builder import Builder, mode_padding
from convlab.core.geometry import span
from convlab.hunting.choices import Draw, family
from convlab.hunting.layers import layer, pairs, sizes, with_leak
from convlab.ops.space_to_batch import PAIR_OPS

_POINTWISE = ("BiasAdd", "Relu", "Mul", "AddV2", "Sub", "Sigmoid")


class _Axis(NamedTuple):
    size: int
    block: int
    kernel: int
    stride: int
    dilation: int
    paddings: tuple[int, int]
    crops: tuple[int, int]


def _axis(draw: Draw, mode: str, most_stride: int, most_dilation: int) -> _Axis:
    block, kernel = draw.choice([2, 3, 1]), draw.integer(1, 3)
    stride, dilation = draw.integer(1, most_stride), draw.integer(1, most_dilation)
    reach = span(kernel, block * dilation)
    (front, back), crops = pairs(draw, 2, 0, 3)
    if mode == "shifted":  # as much in all as SAME pads
        front, back = min(front, reach - 1), max(reach - 1 - front, 0)
    elif mode != "any":
        front, back = mode_padding(mode, kernel, block * dilation)
    crops = crops if mode == "any" else (0, 0)
    size = max(reach - front - back, 1) + draw.integer(0, 4)
    fill = -(front + size + back) % block
    paddings = front, back + fill
    return _Axis(size, block, kernel, stride, dilation, paddings, (crops[0], crops[1] + fill))


def _axes(draw: Draw, most_stride: int = 1, most_dilation: int = 1) -> list[_Axis]:
    rank = draw.choice([1, 2, 2, 3])
    mode = draw.choice(["VALID", "SAME", "causal", "shifted", "any"])
    # Unused axes are drawn too, so that shrinking the rank leaves the other choices in place.
    return [_axis(draw, mode, most_stride, most_dilation) for _ in range(3)][:rank]


def _enter(b: Builder, draw: Draw, axes: Sequence[_Axis], first: bool = False) -> str:
    batch, channels = draw.choice([1, 1, 1, 2, None]), draw.integer(1, 2)
    lengths = [axis.size for axis in axes]
    x = b.input((batch, channels, *lengths) if first else (batch, *lengths, channels))
    block = [1] * first + [axis.block for axis in axes]
    return b.space_to_batch(x, block, [(0, 0)] * first + [axis.paddings for axis in axes])


def _leave(b: Builder, y: str, block: Sequence[int], crops: Sequence[Sequence[int]]) -> str:
    """BatchToSpaceND, without the crops that would leave nothing."""
    room = [size * factor for size, factor in zip(sizes(b, y)[1:], block)]
    kept = [pair if sum(pair) < cells else (0, 0) for pair, cells in zip(crops, room)]
    return b.batch_to_space(y, block, kept)


@family(*PAIR_OPS, "Conv2D", "DepthwiseConv2dNative", "Conv3D", "Pad", "ExpandDims", "Squeeze")
def chains(b: Builder, draw: Draw) -> list[str]:
    """One convolution in a pair: 1-D to 3-D, any kind and padding, with Pads and biases inside."""
    axes = _axes(draw, 1 + draw.flag(4), 1 + draw.flag(6))
    first = len(axes) == 2 and draw.flag(8)
    tensors = [_enter(b, draw, axes, first)]
    explicit = pairs(draw, 3, 0, 1)[: len(axes)]
    padding: Any = draw.choice(["VALID"] * 4 + ["SAME", explicit])
    y = b.conv(
        tensors[0],
        kernel=[axis.kernel for axis in axes],
        stride=[axis.stride for axis in axes],
        dilation=[axis.dilation for axis in axes],
        padding=padding,
        filters=draw.integer(1, 2),
        depthwise=draw.flag(4) and len(axes) < 3,
        channels_first=first,
    )
    tensors.append(y)
    block = [1] * first + [axis.block for axis in axes]
    crops = [(0, 0)] * first + [axis.crops for axis in axes]
    for _ in range(draw.choice([0, 0, 1, 1, 2])):
        if draw.flag():
            tensors.append(layer(b, draw, tensors[-1], ["BiasAdd", *_POINTWISE]))
            continue
        added = pairs(draw, len(block), 0, 1)
        if not draw.flag():  # the crops remove the zeros again
            crops = [(f + n * p, e + n * q) for (f, e), n, (p, q) in zip(crops, block, added)]
        outer = [(0, math.prod(block) * draw.flag(10)), (0, int(draw.flag(10)))]
        tensors.append(b.pad(tensors[-1], [outer[0], *added, outer[1]][: len(b.shape(y))]))
    tensors.append(_leave(b, tensors[-1], block[::-1] if draw.flag(8) else block, crops))
    if draw.flag():
        tensors.append(b.bias_add(tensors[-1], channels_first=first))
    return with_leak(draw, tensors)


@family(*PAIR_OPS, "Conv2D", "Conv3D", *_POINTWISE, "ConcatV2")
def branches(b: Builder, draw: Draw) -> list[str]:
    """No or several convolutions in one pair: in a row, side by side, or beside a residual."""
    axes = _axes(draw, 1 + draw.flag(8))
    tensors = [_enter(b, draw, axes)]

    def conv(x: str, padding: Any) -> str:
        kernel, stride = [axis.kernel for axis in axes], [axis.stride for axis in axes]
        return b.conv(x, kernel=kernel, stride=stride, padding=padding, filters=sizes(b, x)[-1])

    for _ in range(draw.choice([0, 1, 1, 2, 2])):
        x, part = tensors[-1], draw.choice(["pointwise", "conv", "residual", "fork"])
        if part == "pointwise":
            tensors.append(layer(b, draw, x, _POINTWISE))
        elif part == "conv":
            tensors.append(conv(x, draw.choice(["VALID", "SAME"])))
        elif part == "residual":
            tensors.append(b.add(x, conv(x, "SAME")))
        else:
            both = conv(x, "VALID"), conv(x, "VALID")
            tensors.append(b.op("ConcatV2", *both, -1) if draw.flag(3) else b.mul(*both))
    block = [axis.block for axis in axes]
    y = _leave(b, tensors[-1], block[::-1] if draw.flag(6) else block, [a.crops for a in axes])
    return with_leak(draw, [*tensors, y])
