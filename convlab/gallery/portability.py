"""Examples for the rules that a target's limits call for."""

import numpy as np

from convlab.core.builder import Builder
from convlab.gallery.table import register


@register("fill-dilation")
def filled_kernel(b: Builder) -> str:
    """A 2×2 kernel at dilation 2, which is a 3×3 kernel with five zeros."""
    return b.conv(b.input((1, 5, 5, 1)), kernel=2, dilation=2)


@register("equalize-dilations")
def unequal_dilations(b: Builder) -> str:
    """Dilations 4×2. With a row of zeros in the filter they are 2×2."""
    return b.conv(b.input((1, 7, 5, 1)), kernel=2, dilation=(4, 2))


@register("split-groups")
def two_groups(b: Builder) -> str:
    """A convolution with two groups, which is two convolutions side by side."""
    return b.conv(b.input((1, 3, 3, 4)), kernel=2, filters=2, groups=2)


@register("widen-weights")
def float16_weights(b: Builder) -> str:
    """A filter that is stored as float16, which a microcontroller cannot unpack."""
    stored = b.constant(np.array([[1, 2], [-1, 3]], "float16").reshape(2, 2, 1, 1), "filter")
    return b.conv(b.input((1, 4, 4, 1)), b.op("Cast", stored, DstT="float32"))


@register("view-as-reshape")
def one_axis_more(b: Builder) -> str:
    """A 1-D convolution between ExpandDims and Squeeze, which some devices have as Reshape."""
    return b.conv(b.input((None, 5, 1)))
