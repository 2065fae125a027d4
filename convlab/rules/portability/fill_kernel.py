"""A dilated filter is a larger one with zeros in it.

With dilation 3, the filter [a, b] reads x[i] and x[i + 3]. So does [a, 0, 0, b] without dilation,
and so would it with any dilation in between that divides the old one. Both span the same cells, so
the stride and the padding stay. The zeros cost arithmetic, which expand-dilation avoids, and they
turn an infinite input that the old filter skipped into NaN.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

from convlab.core.conv import CONV_OPS, TRANSPOSED_OPS
from convlab.core.respelling import with_filled_kernel
from convlab.core.tensors import format_shape
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.portability.helpers.weights import require_fixed_filter, stored_form


@rule(at=(*CONV_OPS, *TRANSPOSED_OPS))
def fill_dilation(site: Site) -> Replacement | None:
    """conv(x, w, dilation d) = conv(x, w with d − 1 zeros between its cells)"""
    dilations = site.conv_parts(site.node).geometry.dilations
    return _filled(site, [1] * len(dilations)) if max(dilations) > 1 else None


@rule(at=(*CONV_OPS, *TRANSPOSED_OPS))
def equalize_dilations(site: Site) -> Replacement | None:
    """conv(x, w, dilations a·g × b·g) = conv(x, w with zeros between its cells, dilations g × g)

    g is the greatest common divisor. An axis on which the kernel has one cell takes any dilation,
    so a 1-D convolution needs no zeros.
    """
    geometry = site.conv_parts(site.node).geometry
    if len(set(geometry.dilations)) == 1:
        return None
    common = math.gcd(*(d for d, size in zip(geometry.dilations, geometry.kernel) if size > 1))
    return _filled(site, [max(common, 1)] * len(geometry.kernel))


def _filled(site: Site, dilations: Sequence[int]) -> Replacement:
    old = site.conv_parts(site.node)
    require_fixed_filter(site, old)
    stored, unpack = stored_form(site, old.filter)
    quant = site.type(stored).quant
    by_channel = not quant or quant.axis is None or quant.axis >= len(dilations)
    alike = by_channel and (not quant or len(set(quant.zero_points)) == 1)
    demand = "a quantized filter has one zero point, and the same scales all over its kernel"
    site.require(alike, demand, f"it is {site.type(stored)}")
    new = with_filled_kernel(site, replace(old, filter=stored), dilations, site.node.name)
    y = site.add_conv(replace(new, filter=unpack(new.filter)), site.node.name)
    before, after = old.geometry, new.geometry
    return site.replace(
        y,
        f"A {format_shape(before.kernel)} kernel at dilation {format_shape(before.dilations)} is a"
        f" {format_shape(after.kernel)} kernel at dilation {format_shape(dilations)}, with"
        f" {math.prod(after.kernel) / math.prod(before.kernel):.3g} times the multiply-adds.",
    )
