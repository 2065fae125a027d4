"""Examples for the opt-in rules on layouts, strides, padding and integer sums."""

from convlab.core.builder import Builder
from convlab.gallery.table import register

_MOVES = ("cancel-transposes", "sink-transpose", "raise-transpose")


def _two_layers(b: Builder, x: str, first: bool) -> str:
    y = b.conv(b.relu(x), kernel=2, filters=2, stride=(1, 2), channels_first=first)
    y = b.relu(b.bias_add(y, channels_first=first))
    return b.conv(y, kernel=(2, 1), channels_first=first)


@register("to-nhwc", *_MOVES)
def channels_first(b: Builder) -> str:
    """Two NCHW layers. In NHWC, the transposes between them cancel."""
    return _two_layers(b, b.input((1, 2, 4, 6)), first=True)


@register("to-nchw", *_MOVES)
def channels_last(b: Builder) -> str:
    """Two NHWC layers, to turn into NCHW as for a GPU."""
    return _two_layers(b, b.input((1, 4, 6, 2)), first=False)


@register("space-to-depth")
def strided_stem(b: Builder) -> str:
    """A first convolution with stride 2, which can run on blocks of 2×2 cells at stride 1."""
    return b.conv(b.input((1, 6, 6, 1)), stride=2, padding=[(1, 1), (1, 1)])


@register("negative-padding-as-slice")
def negative_padding(b: Builder) -> str:
    """Padding as HLO allows it: the negative amounts drop input cells."""
    return b.conv(b.input((1, 5, 6, 1)), kernel=2, padding=[(1, -2), (-3, 1)])


@register("merge-adds")
def zero_point_offset(b: Builder) -> str:
    """An integer convolution, less its input's zero point times the filter sums, plus a bias."""
    y = b.conv(b.input((1, 4, 4, 1), "int32"), [[[[1, 2]], [[3, -1]]]])
    return b.add(b.op("Sub", y, b.constant([3 * 4, 3 * 1], "offset")), [5, -2])
