"""Negative padding, which HLO allows and TensorFlow does not."""

from dataclasses import replace

from convlab.core.conv import CONV_OPS
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.margins import added, cut, is_empty, shape_of, spelled


@rule(at=CONV_OPS)
def negative_padding_as_slice(site: Site) -> Replacement | None:
    """conv(x, padding p) = conv(crop(x, max(−p, 0)), padding max(p, 0))"""
    conv = site.conv_parts(site.node)
    geometry = conv.geometry
    if isinstance(geometry.padding, str) or is_empty(cut(list(geometry.padding))):
        return None
    crops, paddings = cut(list(geometry.padding)), added(list(geometry.padding))
    shape = shape_of(site, conv.x, len(crops) + 2)
    for axis, crop, zeros in zip(geometry.axes, crops, paddings):
        # A cut may reach through the input into the zeros of the other side; a slice cannot.
        if any(crop) and any(zeros):
            left = shape[axis] - sum(crop)
            found = f"on axis {axis}, {shape[axis]} − {sum(crop)} leaves {left}"
            site.require(isinstance(left, int) and left > 0, "the slice keeps some cells", found)
    x = site.crop(conv.x, geometry.all_axes(crops, (0, 0)))
    padding = geometry.name_padding(paddings, shape_of(site, x, len(shape)))
    y = site.add_conv(
        replace(conv, x=x, geometry=replace(geometry, padding=padding)), site.node.name
    )
    return site.replace(
        y,
        f"Padding {spelled(geometry.padding)} is a slice that drops {spelled(crops)},"
        f" then padding {spelled(paddings)}.",
    )
