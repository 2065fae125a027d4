"""Negative padding, which HLO allows and TensorFlow does not.

Padding by −n drops n input cells before the windows are placed, and so does a slice.
"""

from dataclasses import replace

from convlab.core.conv import CONV_OPS
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.margins import (
    NONE,
    Margins,
    shape_of,
)


@rule(at=CONV_OPS)
def negative_padding_as_slice(site: Site) -> Replacement | None:
    """conv(x, padding p) = conv(crop(x, max(−p, 0)), padding max(p, 0))"""
    conv = site.conv_parts(site.node)
    geometry = conv.geometry
    margins = Margins(() if isinstance(geometry.padding, str) else geometry.padding)
    crops, paddings = margins.cut, margins.added
    if crops.is_zero:
        return None
    shape = shape_of(site, conv.x, len(crops) + 2)
    for axis, crop, zeros in zip(geometry.axes, crops, paddings):
        # A cut may reach through the input into the zeros of the other side; a slice cannot.
        if any(crop) and any(zeros):
            left = shape[axis] - sum(crop)
            found = f"on axis {axis}, {shape[axis]} − {sum(crop)} leaves {left}"
            site.require(isinstance(left, int) and left > 0, "the slice keeps some cells", found)
    x = site.crop(conv.x, geometry.all_axes(crops, NONE))
    padding = geometry.name_padding(paddings, shape_of(site, x, len(shape)))
    conv = replace(conv, x=x, geometry=replace(geometry, padding=padding))
    why = f"Padding {margins} is a slice that drops {crops}, then padding {paddings}."
    return site.replace(site.add_conv(conv, site.node.name), why)
