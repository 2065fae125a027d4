"""A strided first convolution, on blocks of cells instead of single ones.

At stride s, output i reads x[s·i + k]. Write k = s·m + r: that is cell r of block i + m. With the
cells of a block as channels, output i reads blocks i + m, which is a convolution at stride 1.
"""

from collections.abc import Sequence
from dataclasses import replace

from convlab.core.conv import Conv
from convlab.core.tensors import format_shape
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.margins import (
    NONE,
    Margins,
    conv_margins,
    padded_conv,
    with_margins,
)

STEM_OPS = ("Conv2D", "_FusedConv2D")


@rule(at=STEM_OPS)
def space_to_depth(site: Site) -> Replacement | None:
    """conv(x, w, stride s) = conv(SpaceToDepth(x, s), w in blocks of s×s, stride 1)

    An image has too few channels to fill an accelerator's lanes; in blocks it has s·s times as
    many. With padding p in front, the filter gets f = −p mod s zeros in front, so that its window
    starts at the edge of a block. The new padding is (p + f)/s blocks.
    """
    conv = strided_stem(site)
    if conv is None:
        return None
    stride = conv.geometry.strides[0]
    (_, *sizes, _), (_, *outputs, _) = site.shape(conv.x), site.shape(site.node.output)
    paddings = conv_margins(site, conv).on(conv.geometry.axes)
    zeros = [-front % stride for front, _ in paddings]
    fills = [-size % stride for size in sizes]
    margins = []
    for axis, kernel in enumerate(conv.geometry.kernel):
        blocks = -(-(zeros[axis] + kernel) // stride)
        front = (paddings[axis][0] + zeros[axis]) // stride
        needed = outputs[axis] + blocks - 1
        margins.append((front, needed - front - (sizes[axis] + fills[axis]) // stride))
    x = with_margins(site, conv.x, Margins([NONE, (0, fills[0]), (0, fills[1]), NONE]))
    y = on_blocks(site, replace(conv, x=x), zeros, Margins(margins))
    return site.replace(
        y,
        f"Padding {paddings} at stride {stride} puts {zeros} zeros in front of the"
        f" filter, and leaves padding {Margins(margins)} in blocks of {stride}×{stride}.",
    )


def strided_stem(site: Site) -> Conv | None:
    """The site's convolution, if it has a stride and reads an input through Pads and Casts only."""
    conv = site.conv_parts(site.node)
    geometry, source = conv.geometry, site.producer(conv.x)
    while source.op in ("Pad", "Cast", "Identity"):
        source = site.producer(source.inputs[0])
    if max(geometry.strides) == 1 or source.op != "Placeholder":
        return None
    shape, filter_shape = site.type(conv.x).shape, site.type(conv.filter).static_shape
    if not (shape and filter_shape and all(isinstance(size, int) for size in shape[1:])):
        raise site.refuse("all sizes but the batch are fixed", f"{conv.x} is {format_shape(shape)}")
    if geometry.channels_first:
        raise site.refuse("the layout is NHWC", "it is NCHW, which to-nhwc changes")
    if filter_shape[2] != shape[3]:
        found = f"it reads {filter_shape[2]} of {shape[3]}"
        raise site.refuse("each filter reads all channels", found)
    strides, dilations = format_shape(geometry.strides), format_shape(geometry.dilations)
    site.require(len(set(geometry.strides)) == 1, "the two strides are equal", strides)
    site.require(max(geometry.dilations) == 1, "the dilation is 1", dilations)
    return conv


def on_blocks(site: Site, conv: Conv, zeros: Sequence[int], margins: Margins) -> str:
    """Add the stride-1 convolution, with `zeros` in front of the filter and `margins` in blocks."""
    s, kernel = conv.geometry.strides[0], conv.geometry.kernel
    reads, writes = (site.type(conv.filter).static_shape or ())[2:]
    filling = [(front, -(front + size) % s) for front, size in zip(zeros, kernel)]
    rows, columns = ((size + sum(pair)) // s for size, pair in zip(kernel, filling))
    name = f"{site.node.name}/filter"
    w = with_margins(site, conv.filter, Margins([*filling, NONE, NONE]), name)
    w = site.op("Reshape", w, [rows, s, columns, s, reads, writes], name=name)
    w = site.transpose(w, [0, 2, 1, 3, 4, 5], name)
    w = site.op("Reshape", w, [rows, columns, s * s * reads, writes], name=name)
    geometry = replace(conv.geometry, kernel=(rows, columns), strides=(1, 1), dilations=(1, 1))
    x = site.op("SpaceToDepth", conv.x, block_size=s)
    blocked = replace(conv, x=x, filter=w, geometry=geometry)
    return padded_conv(site, blocked, Margins([NONE, *margins, NONE]), site.node.name)
