"""Layers as ONNX files have them."""

from convlab.core.builder import Builder
from convlab.gallery.table import register


@register()
def onnx_reshapes(b: Builder) -> str:
    """A chain with block 2×3, whose two ends are spelled with Reshape and Transpose."""
    x = b.pad(b.input((1, 1, 4, 6)), [(0, 0), (0, 0), (1, 1), (0, 3)])
    x = b.transpose(b.op("Reshape", x, [1, 1, 3, 2, 3, 3]), [3, 5, 0, 1, 2, 4])
    y = b.conv(b.op("Reshape", x, [6, 1, 3, 3]), kernel=2, channels_first=True)
    y = b.transpose(b.op("Reshape", y, [2, 3, 1, 1, 2, 2]), [2, 3, 4, 0, 5, 1])
    return b.op("Reshape", y, [1, 1, 4, 6])


@register()
def onnx_space_to_depth(b: Builder) -> str:
    """A chain as tf2onnx spells it: batch and channels change places around a SpaceToDepth."""
    swap = [3, 1, 2, 0]
    x = b.transpose(b.pad(b.input((1, 5, 5, 2)), [(1, 2), (1, 2)]), swap)
    phases = b.transpose(b.op("SpaceToDepth", x, block_size=2), swap)
    y = b.op("DepthToSpace", b.transpose(b.conv(phases, kernel=2, filters=2), swap), block_size=2)
    return b.transpose(b.crop(y, [(0, 0), (0, 1), (0, 1), (0, 0)]), swap)


@register()
def pad_and_chomp(b: Builder) -> str:
    """PyTorch's causal convolution: it pads both sides, and a slice cuts the future off again."""
    y = b.conv(b.input((1, 1, 6)), kernel=2, dilation=2, padding=[(2, 2)], channels_first=True)
    return b.crop(y, [(0, 0), (0, 0), (0, 2)], "chomp")
