"""A Pad before a convolution, or a crop after it, becomes part of its padding.

A window cannot tell the zeros of a Pad from the convolution's own, so the two amounts add up.
Windows start s cells apart, so dropping c outputs at one end is padding c·s cells less there.
"""

from dataclasses import replace

import numpy as np

from convlab.core.conv import CONV_OPS
from convlab.core.respelling import group_count, transposed_crops
from convlab.ops.padding import amounts, real_zero
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.conv_result import ConvResult, conv_result
from convlab.rules.helpers.margins import (
    NONE,
    Margins,
    conv_margins,
    padded_conv,
    slice_crops,
)
from convlab.rules.helpers.views import behind_views, repeat_views


@rule(at=CONV_OPS)
def fold_pad(site: Site) -> Replacement | None:
    """conv(pad(x, p), padding u) = conv(x, padding p + u), if the Pad fills with zeros

    Where the convolution pads SAME, u is what SAME amounts to on the padded input.
    """
    conv = site.conv_parts(site.node)
    pad, views = behind_views(site.graph, conv.x)
    if pad.op not in ("Pad", "PadV2", "MirrorPad", "EdgePad") or pad.opaque:
        return None
    call = site.graph.call(pad)
    zero = real_zero(call)
    fill: object = "mirrored cells" if pad.op == "MirrorPad" else "copies of cells"
    if pad.op in ("Pad", "PadV2"):
        value = site.value(pad.inputs[2]) if pad.op == "PadV2" else np.array(zero)
        fill = "an input" if value is None else value.item()
    found = f"{pad.name} fills with {fill}" + (f", and the zero point is {zero}" if zero else "")
    site.require(fill == zero and not pad.quant, "the Pad fills with zeros", found, pad)
    paddings, axes = Margins(amounts(call, 1)), conv.geometry.axes
    for view in views:
        paddings = Margins(view.forward(paddings, NONE))
    site.require(_is_spatial(paddings, axes), "it pads the spatial axes only", str(paddings), pad)
    site.require_private(pad, *(view.node for view in views))
    own = _fixed(site, conv_margins(site, conv))
    total = _fixed(site, paddings) + own
    x = repeat_views(site, views, pad.inputs[0])
    why = f"Pad {paddings.on(axes)} plus padding {own.on(axes)} gives {total.on(axes)}."
    return site.replace(padded_conv(site, replace(conv, x=x), total, site.node.name), why)


@rule(at=("StridedSlice", "Slice"))
def fold_crop(site: Site) -> Replacement | None:
    """crop(conv(x, padding u, stride s), c) = conv(x, padding u − c·s, stride s)

    The padding of a transposed convolution is itself a crop, to which c is added.
    """
    result = conv_result(site, site.node.inputs[0])
    if result is None or (crops := slice_crops(site, site.node)) is None:
        return None
    for view in reversed(result.views):
        crops = Margins(view.backward(crops, NONE))
    geometry, axes = result.conv.geometry, result.conv.geometry.axes
    if not _is_spatial(crops, axes):
        return None  # it picks channels or batch entries, which is no crop
    if result.conv.transposed:
        return _crop_transposed(result, crops.on(axes))
    own = _fixed(site, conv_margins(site, result.conv))
    left = own - crops * geometry.all_axes(geometry.strides, 1)
    arithmetic = f"{own.on(axes)} minus crop {crops.on(axes)} leaves {left.on(axes)}"
    enough = left.cut.is_zero
    site.require(enough, "the convolution pads at least what is cropped", arithmetic, result.node)
    result.require_private()
    y = padded_conv(site, result.conv, left, result.node.name)
    return site.replace(repeat_views(site, result.views, y), f"Padding {arithmetic}.")


def _crop_transposed(result: ConvResult, crops: Margins) -> Replacement | None:
    site, conv, graph = result.site, result.conv, result.site.graph
    own, groups = transposed_crops(graph, result.node), group_count(graph, result.node)
    if own is None or groups is None or crops.is_zero:
        return None
    result.require_private()
    geometry = replace(conv.geometry, padding=tuple(total := Margins(own) + crops))
    y = site.add_transposed(replace(conv, geometry=geometry), groups, result.node.name)
    why = f"Cropping {Margins(own)} and then {crops} is cropping {total}"
    named = site.added[-1].attrs["padding"] != "EXPLICIT"  # or a file would get the slice back
    site.require(named, "a transposed convolution ends up SAME or VALID", why, result.node)
    return site.replace(repeat_views(site, result.views, y), f"{why}.")


def _is_spatial(margins: Margins, axes: range) -> bool:
    return all(pair == NONE for axis, pair in enumerate(margins) if axis not in axes)


def _fixed(site: Site, margins: Margins) -> Margins:
    if not margins.is_fixed:
        raise site.refuse("the amounts are the same for every input size", str(margins))
    return margins
