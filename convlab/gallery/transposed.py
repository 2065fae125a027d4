"""Transposed convolutions."""

import numpy as np

from convlab.core.builder import Builder
from convlab.gallery.table import register


@register()
def decoder(b: Builder) -> str:
    """A transposed convolution with stride 2, batch norm and Relu, which all become one op."""
    y = b.conv(b.input((1, 3, 3, 1)), filters=2, stride=2, padding="SAME", transposed=True)
    statistics = np.array([[2, 1], [1, -1], [0, 3], [3, 3]], "float32")
    return b.relu(b.op("FusedBatchNormV3", y, *statistics, epsilon=1.0))


@register()
def dilated_transposed(b: Builder) -> str:
    """A transposed convolution in a pair, as tf.nn.atrous_conv2d_transpose spells it."""
    y = b.conv(b.space_to_batch(b.input((1, 4, 4, 1)), 2), transposed=True)
    return b.batch_to_space(y, 2, [(2, 2), (2, 2)])


@register("transposed-as-convolution")
def spread_input(b: Builder) -> str:
    """A transposed convolution, which is a plain one of its input with zeros between the cells."""
    return b.conv(b.input((1, 2, 2, 1)), stride=2, transposed=True)


@register("transposed-as-depth-to-space")
def sub_pixel(b: Builder) -> str:
    """A transposed convolution with stride 2, which is four small ones, interleaved."""
    return b.conv(b.input((1, 3, 3, 1)), stride=2, padding="SAME", transposed=True)
