"""Examples for the rules on layouts, groups, strides, padding and integer sums."""

from convlab.core.builder import Builder
from convlab.core.node import Node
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


@register()
def converted(b: Builder) -> str:
    """A channels-first network as converters leave it, with Transposes around each convolution."""

    def conv(x: str) -> str:
        y = b.conv(b.transpose(x, [0, 2, 3, 1]), filters=2, padding="SAME")
        return b.add(b.transpose(y, [0, 3, 1, 2]), b.weights((2, 1, 1), name="bias"))

    y = b.relu(conv(b.input((1, 2, 4, 5))))
    return conv(b.add(y, conv(y), "residual"))


@register()
def flatten(b: Builder) -> str:
    """A dense layer that reads an image channel by channel, after a Reshape to a computed shape."""
    y = b.transpose(b.conv(b.input((1, 3, 4, 1)), kernel=2, filters=2), [0, 3, 1, 2])
    batch = b.op("StridedSlice", b.op("Shape", y), [0], [1], [1], shrink_axis_mask=1)
    return b.op("MatMul", b.op("Reshape", y, b.op("Pack", batch, -1)), b.weights((12, 2)))


@register()
def split_groups(b: Builder) -> str:
    """Two groups, spelled as Split, two convolutions and Concat."""
    operands = b.constant(3, "axis"), b.input((1, 4, 4, 4))
    parts = b.add_node(Node("left", "Split", operands, {"num_split": 2}, ("left", "right")))
    return b.op("ConcatV2", *(b.conv(part, kernel=2) for part in parts), 3)


@register()
def batch_norm_first(b: Builder) -> str:
    """Batch norm in front of a VALID convolution, into which it folds. A SAME one would keep it."""
    statistics = [2.0, 6.0], [1.0, -1.0], [1.0, 2.0], [3.0, 8.0]
    y = b.op("FusedBatchNormV3", b.input((1, 4, 4, 2)), *statistics, epsilon=1.0, name="batch_norm")
    return b.conv(y, kernel=2)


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
