"""A family whose height, width or length is free, so that paddings are only known at run time."""

from collections.abc import Sequence

import numpy as np

from convlab.core.builder import Builder, mode_padding
from convlab.hunting.choices import Draw, family
from convlab.hunting.layers import layer, pairs

_LENGTHS: list[list[int | None]] = [[None], [None], [None, 7], [7, None], [None, None]]


def runtime_pair(
    b: Builder, x: str, block: Sequence[int], base: Sequence[Sequence[int]]
) -> tuple[str, str]:
    """Paddings and crops computed from the shape of `x`, the way tf.nn.convolution does."""
    sizes = b.op("StridedSlice", b.op("Shape", x), [1], [1 + len(block)], [1])
    fronts, backs = np.array(base, "int32").T
    over = b.op("FloorMod", b.op("AddV2", sizes, fronts + backs), block)
    fill = b.op("FloorMod", b.op("Sub", block, over), block)
    paddings = b.op("Pack", fronts, b.op("AddV2", fill, backs), axis=1)
    return paddings, b.op("Pack", 0 * fronts, fill, axis=1)


def _chain(b: Builder, draw: Draw, x: str, kernel: Sequence[int]) -> str:
    block = [draw.choice([2, 3, 1]) for _ in kernel]
    mode = draw.choice(["VALID", "SAME", "causal", "any"])
    base = pairs(draw, len(kernel), 0, 3)
    if mode != "any":
        base = [mode_padding(mode, size, rate) for size, rate in zip(kernel, block)]
    paddings, crops = runtime_pair(b, x, block, base)
    y = b.op("SpaceToBatchND", x, block, paddings)
    inside = draw.choice(["conv", "conv", "residual", "nothing"])
    if inside == "conv":
        y = b.conv(y, kernel=kernel, padding=draw.choice(["VALID", "VALID", "SAME"]))
    elif inside == "residual":
        y = b.add(y, b.conv(y, kernel=kernel, padding="SAME"))
    if draw.flag(3):
        y = layer(b, draw, y, ["BiasAdd", "Relu", "Pad"])
    if draw.flag(3) or (inside == "nothing" and draw.flag()):
        # Fixed crops leave the filling in, whose amount depends on the size.
        return b.batch_to_space(y, block, pairs(draw, len(block)))
    return b.op("BatchToSpaceND", y, block, crops)


def _bordered(b: Builder, draw: Draw, x: str, kernel: Sequence[int]) -> str:
    """With a stride, what SAME pads depends on the size."""
    y = b.conv(
        b.pad(x, pairs(draw, len(kernel))),
        kernel=kernel,
        stride=draw.integer(1, 3),
        padding=draw.choice(["VALID", "SAME"]),
    )
    return b.crop(y, [(0, 0), *pairs(draw, len(kernel), 0, 1), (0, 0)]) if draw.flag() else y


@family("SpaceToBatchND", "BatchToSpaceND", "Conv2D", "Pad", "StridedSlice")
def free_sizes(b: Builder, draw: Draw) -> str:
    """A free length, height or width: chains with run-time paddings, and Pads and crops."""
    lengths = draw.choice(_LENGTHS)
    kernel = draw.integers(1, 3, 2)[: len(lengths)]
    x = b.input((draw.choice([1, None]), *lengths, 1))
    return (_bordered if draw.flag(3) else _chain)(b, draw, x, kernel)
