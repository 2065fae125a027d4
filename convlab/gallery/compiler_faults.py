"""Graphs on which real compilers silently change the result."""

from convlab.core.builder import Builder
from convlab.gallery.table import register


@register("guess-same-padding", "tflite-recover-dilation")
def guessed_padding(b: Builder) -> str:
    """Four zeros in front, which the TFLite converter turns into two on each side."""
    return b.batch_to_space(b.conv(b.space_to_batch(b.input((1, 6, 1)), 2, [(4, 0)])), 2)


@register("ignore-inner-stride", "tflite-recover-dilation")
def ignored_stride(b: Builder) -> str:
    """An inner stride of 2, which the TFLite converter keeps in its dilated convolution."""
    y = b.conv(b.space_to_batch(b.input((1, 8, 1)), 2, [(2, 2)]), stride=2)
    return b.batch_to_space(y, 2)


@register("merge-bias-in-any-layout")
def bias_across_layouts(b: Builder) -> str:
    """An NCHW bias, then an addend for each column. There are as many columns as channels."""
    y = b.conv(b.input((1, 1, 3, 3)), kernel=2, filters=2, channels_first=True)
    return b.add(b.bias_add(y, channels_first=True), [10, 20])


@register("assume-centred-padding", "space-to-depth")
def assumed_padding(b: Builder) -> str:
    """MobileNet's way to pad a strided convolution, at the back only."""
    return b.conv(b.pad(b.input((1, 6, 6, 1)), [(0, 2), (0, 2)]), stride=2)
