"""A family of chains as exporters spell them, and of moves that only look like one."""

import math

import numpy as np

from convlab.core.builder import Builder
from convlab.hunting.choices import Draw, family
from convlab.hunting.layers import pairs


def _perhaps_swapped(draw: Draw, order: list[int]) -> list[int]:
    if draw.flag(5):
        at = draw.integer(1, len(order) - 1)
        order[at - 1], order[at] = order[at], order[at - 1]
    return order


@family("Reshape", "Transpose", "Pad", "StridedSlice", "Conv2D")
def spelled_chains(b: Builder, draw: Draw) -> str:
    """A channels-first convolution between Reshapes and Transposes that often deal it phases."""
    block, coarse = draw.integers(1, 3, 2), draw.integers(2, 3, 2)
    batch, channels, phases = draw.integer(1, 2), draw.integer(1, 2), math.prod(block)
    paddings = [(0, 0), (0, 0), *pairs(draw, 2, 0, 1)]
    sizes = [n * size - sum(pair) for n, size, pair in zip(block, coarse, paddings[2:])]
    x = b.pad(b.input((batch, channels, *sizes)), paddings)
    x = b.op("Reshape", x, [batch, channels, coarse[0], block[0], coarse[1], block[1]])
    x = b.transpose(x, _perhaps_swapped(draw, [3, 5, 0, 1, 2, 4]))
    x = b.op("Reshape", x, [batch * phases, channels, *coarse])
    y = b.conv(x, kernel=draw.integers(1, 2, 2), padding="SAME", channels_first=True)
    y = b.op("Reshape", b.relu(y) if draw.flag() else y, [*block, batch, 1, *coarse])
    y = b.transpose(y, _perhaps_swapped(draw, [2, 3, 4, 0, 5, 1]))
    y = b.op("Reshape", y, [batch, 1, *np.multiply(block, coarse).tolist()])
    return b.crop(y, [(0, 0), (0, 0), *pairs(draw, 2, 0, 1)])
