"""Families around a transposed convolution."""

from typing import Any

from convlab.core.builder import Builder
from convlab.core.conv import TRANSPOSED_OPS
from convlab.hunting.choices import Draw, family
from convlab.hunting.layers import image, layer, pairs, transposed_conv, with_leak
from convlab.ops.activations import ACTIVATIONS

_FOLLOWERS = ("BiasAdd", "AddV2", "Mul", "FusedBatchNormV3", "StridedSlice", *ACTIVATIONS)


@family(*TRANSPOSED_OPS, *_FOLLOWERS)
def decoders(b: Builder, draw: Draw) -> list[str]:
    """A transposed convolution of any kind, then biases, factors, crops and activations."""
    tensors = [transposed_conv(b, draw, image(b, draw, draw.choice([2, 2, 2, 3])))]
    for _ in range(draw.choice([0, 1, 1, 2])):
        tensors.append(layer(b, draw, tensors[-1], _FOLLOWERS))
    return with_leak(draw, tensors)


@family("BatchToSpaceND")
def transposed_chains(b: Builder, draw: Draw) -> str:
    """A transposed convolution in a pair, as TensorFlow spells one with a dilation."""
    rank, channels = draw.integer(1, 2), draw.integer(1, 2)
    block, paddings = draw.integers(1, 3, 2)[:rank], pairs(draw, 2)[:rank]
    lengths = [n * draw.integer(2, 4) - sum(pair) for n, pair in zip(block, paddings)]
    x = b.input((draw.choice([1, 2, None]), *(max(n, 1) for n in lengths), channels))
    padding: Any = draw.choice(["VALID", "VALID", "SAME", pairs(draw, 2, -1, 1)[:rank]])
    y = b.conv(
        b.space_to_batch(x, block, paddings),
        kernel=draw.integers(1, 3, 2)[:rank],
        filters=2,
        groups=channels if draw.flag(6) else 1,
        stride=1 + draw.flag(8),
        dilation=1 + draw.flag(6),
        padding=padding,
        transposed=True,
    )
    y = b.bias_add(y) if draw.flag(3) else y
    return b.batch_to_space(y, block, pairs(draw, 2, 0, 3)[:rank])
