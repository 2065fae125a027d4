"""Chains, the five classic ones first."""

from convlab.core.builder import Builder, chain_paddings
from convlab.gallery.table import register


@register()
def classic_1(b: Builder) -> str:
    """1-D: SpaceToBatchND, ExpandDims, Conv2D, Squeeze, BatchToSpaceND, BiasAdd."""
    paddings, crops = chain_paddings([9], kernel=3, rate=2)
    y = b.conv(b.space_to_batch(b.input((1, 9, 1)), 2, paddings))
    return b.bias_add(b.batch_to_space(y, 2, crops))


@register()
def classic_2(b: Builder) -> str:
    """1-D, with a Pad before BatchToSpaceND whose zeros the crops remove again."""
    y = b.conv(b.space_to_batch(b.input((1, 8, 1)), 2, [(2, 2)]))
    return b.bias_add(b.batch_to_space(b.pad(y, [(0, 1)]), 2, [(0, 2)]))


@register()
def classic_3(b: Builder) -> str:
    """1-D, with the BiasAdd inside the pair."""
    y = b.conv(b.space_to_batch(b.input((1, 9, 1)), 3, [(3, 3)]))
    return b.batch_to_space(b.bias_add(y), 3)


@register()
def classic_4(b: Builder) -> str:
    """2-D: SpaceToBatchND, Conv2D, Pad, BatchToSpaceND, BiasAdd."""
    y = b.conv(b.space_to_batch(b.input((1, 6, 6, 1)), 2, [(2, 2), (2, 2)]))
    return b.bias_add(b.batch_to_space(b.pad(y, [(0, 1), (0, 1)]), 2, [(0, 2), (0, 2)]))


@register()
def classic_5(b: Builder) -> str:
    """2-D: SpaceToBatchND, Conv2D, BatchToSpaceND, BiasAdd."""
    paddings, crops = chain_paddings([5, 5], kernel=3, rate=2)
    y = b.conv(b.space_to_batch(b.input((1, 5, 5, 1)), 2, paddings))
    return b.bias_add(b.batch_to_space(y, 2, crops))


@register()
def causal(b: Builder) -> str:
    """All padding in front, as in WaveNet. The TFLite converter takes it for SAME."""
    paddings, crops = chain_paddings([8], kernel=3, rate=2, padding="causal")
    y = b.conv(b.space_to_batch(b.input((1, 8, 1)), 2, paddings))
    return b.relu(b.bias_add(b.batch_to_space(y, 2, crops)))


@register()
def visible_pad(b: Builder) -> str:
    """A Pad inside the pair whose zeros reach the output."""
    y = b.conv(b.space_to_batch(b.input((1, 8, 1)), 2))
    return b.bias_add(b.batch_to_space(b.pad(y, [(0, 2)]), 2))


@register()
def depthwise(b: Builder) -> str:
    """A depthwise chain with unequal rates, then a scale and a shift as batch norm leaves them."""
    paddings, crops = chain_paddings([6, 6], kernel=2, rate=(2, 3))
    y = b.conv(b.space_to_batch(b.input((1, 6, 6, 2)), (2, 3), paddings), kernel=2, depthwise=True)
    return b.op("Relu6", b.add(b.mul(b.batch_to_space(y, (2, 3), crops), [2, -1]), [1, 3]))


@register()
def conv3d(b: Builder) -> str:
    """A chain around a Conv3D."""
    y = b.conv(b.space_to_batch(b.input((1, 4, 4, 6, 1)), 2), kernel=2)
    return b.bias_add(b.batch_to_space(y, 2))


@register()
def free_batch(b: Builder) -> str:
    """Keras' default batch None, which is enough for the converter to leave the chain in."""
    y = b.conv(b.space_to_batch(b.input((None, 6, 6, 1)), 2, [(2, 2), (2, 2)]), filters=2)
    return b.relu(b.bias_add(b.batch_to_space(y, 2)))


@register()
def gated(b: Builder) -> str:
    """Two convolutions share one pair, and their product is taken inside it."""
    x = b.space_to_batch(b.input((1, 8, 1)), 2, [(2, 0)])
    gate = b.op("Sigmoid", b.conv(x, kernel=2, name="gate"))
    return b.batch_to_space(b.mul(b.op("Tanh", b.conv(x, kernel=2)), gate), 2)


@register()
def strided(b: Builder) -> str:
    """An inner stride of 2: it looks like a chain, but is no dilated convolution."""
    y = b.conv(b.space_to_batch(b.input((1, 14, 1)), 2), stride=2)
    return b.bias_add(b.batch_to_space(y, 2))


@register()
def unequal_blocks(b: Builder) -> str:
    """Blocks 2×3 going in and 3×2 coming out, which shuffles the cells."""
    y = b.conv(b.space_to_batch(b.input((1, 6, 9, 1)), (2, 3)), kernel=2)
    return b.batch_to_space(y, (3, 2))


@register("expand-dilation")
def dilated(b: Builder) -> str:
    """A dilated convolution, to expand into its chain."""
    return b.conv(b.input((1, 7, 7, 1)), dilation=2, padding="SAME")


@register()
def tcn(b: Builder) -> str:
    """Three residual causal blocks at rates 2, 4 and 8."""
    x = b.input((1, 16, 2))
    for rate in (2, 4, 8):
        y = b.space_to_batch(x, rate, [(rate, 0)])
        y = b.batch_to_space(b.conv(y, kernel=2, filters=2), rate)
        x = b.add(x, b.relu(b.bias_add(y)))
    return x
