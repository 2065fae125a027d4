"""A transposed convolution is a convolution followed by DepthToSpace.

At stride s, x[j] adds w[k]·x[j] to y[s·j + k]. Write k = s·m + r. Cell r of block q of the result
is Σ w[s·m + r]·x[q − m]: a convolution at stride 1, with every s-th weight from r on, mirrored.

    stride 2, filter [a, b, c]      r = 0: [c, a]      r = 1: [0, b]

One convolution computes all r as channels, and DepthToSpace interleaves them. Cropping s cells of
the result is padding one cell less; what is left of a crop stays a slice.
"""

from dataclasses import replace
from functools import partial

from convlab.core.builder import Builder
from convlab.core.conv import Conv
from convlab.core.respelling import group_count, transposed_crops
from convlab.core.tensors import format_shape
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.margins import NONE, Margins, padded_conv, with_margins
from convlab.rules.portability.helpers.weights import require_fixed_filter, with_outputs_moved


@rule(at=("Conv2DBackpropInput", "_FusedConv2DBackpropInput"))
def transposed_as_depth_to_space(site: Site) -> Replacement | None:
    """transposed(x, w, stride s) = DepthToSpace(conv(x, the s×s phases of w), s)

    This form is also called sub-pixel convolution. The bias is repeated for each phase.
    """
    node, conv = site.node, site.conv_parts(site.node)
    geometry, s = conv.geometry, conv.geometry.strides[0]
    if max(geometry.strides) == 1:
        return None  # transposed-as-convolution has nothing to spread there
    require_fixed_filter(site, conv)
    _require_plain(site, conv)
    if (crops := transposed_crops(site.graph, node)) is None:
        found = f"{site.type(conv.x)} becomes {site.type(node.output)}"
        raise site.refuse("what it crops is the same for every input size", found)

    taps = tuple(-(-size // s) for size in geometry.kernel)
    paddings, slices = [], []
    for size, count, (front, back) in zip(geometry.kernel, taps, crops):
        back += s * count - size  # the zeros that fill the filter up reach that much further
        paddings.append((count - 1 - front // s, count - 1 - back // s))
        slices.append((-(front % s), -(back % s)))
    weights = with_outputs_moved(
        site, conv.filter, partial(_phases, s=s, name=f"{node.name}/filter")
    )
    bias = conv.bias and with_outputs_moved(
        site, conv.bias, lambda b, bias: b.op("Tile", bias, [s * s], name=f"{node.name}/bias")
    )
    plain = replace(geometry, kernel=taps, strides=(1, 1))
    conv = replace(conv, filter=weights, bias=bias, geometry=plain, sizes=None)
    y = padded_conv(site, conv, Margins([NONE, *paddings, NONE]), f"{node.name}/phases")
    y = site.op("DepthToSpace", y, name=node.name, block_size=s)
    return site.replace(
        with_margins(site, y, Margins([NONE, *slices, NONE])),
        f"The {format_shape(geometry.kernel)} kernel falls into {s * s} phases of"
        f" {format_shape(taps)} weights, which pad the input by {Margins(paddings)}.",
    )


def _require_plain(site: Site, conv: Conv) -> None:
    geometry, groups = conv.geometry, group_count(site.graph, site.node)
    strides, dilations = format_shape(geometry.strides), format_shape(geometry.dilations)
    site.require(not geometry.channels_first, "the layout is NHWC", site.node.attrs["data_format"])
    site.require(len(set(geometry.strides)) == 1, "the two strides are equal", strides)
    site.require(max(geometry.dilations) == 1, "the dilation is 1", dilations)
    site.require(groups == 1, "it has one group", f"it has {groups or 'a free number'}")


def _phases(b: Builder, w: str, s: int, name: str) -> str:
    """From (height, width, outputs, inputs) to (rows, columns, inputs, s·s·outputs)."""
    height, width, writes, reads = b.type(w).static_shape or ()
    rows, columns = -(-height // s), -(-width // s)
    if height % s or width % s:
        w = b.pad(w, [(0, -height % s), (0, -width % s), NONE, NONE], name)
    w = b.op("Reshape", w, [rows, s, columns, s, writes, reads], name=name)
    w = b.transpose(w, [0, 2, 5, 1, 3, 4], name)
    w = b.op("Reshape", w, [rows, columns, reads, s * s * writes], name=name)
    return b.op("ReverseV2", w, [0, 1], name=name)
