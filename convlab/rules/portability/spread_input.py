"""A transposed convolution is a convolution of its input with zeros put between the cells.

Take one axis, stride 2 and the filter [a, b, c]. Cell x[j] adds a, b and c times itself to the
cells 2j, 2j + 1 and 2j + 2 of the result.

    x, spread out and padded    0   0   x0   0    x1   0   0
    the result                  a·x0,  b·x0,  c·x0 + a·x1,  b·x1,  c·x1

That is what the mirrored filter [c, b, a] gives as it slides over the first row. The padding is
the filter's span less 1, less what the transposed convolution crops.
"""

import math
from dataclasses import replace

from convlab.core.conv import TRANSPOSED_OPS
from convlab.core.respelling import as_convolution, can_spread, group_count, transposed_crops
from convlab.core.tensors import format_shape
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.portability.helpers.weights import require_fixed_filter, stored_form


@rule(at=TRANSPOSED_OPS)
def transposed_as_convolution(site: Site) -> Replacement | None:
    """transposed(x, w, stride s) = conv(x with s − 1 zeros between its cells, w mirrored)

    Most of its products are with zeros. transposed-as-depth-to-space leaves those out.
    """
    node, conv = site.node, site.conv_parts(site.node)
    strides, held = conv.geometry.strides, site.type(conv.x)
    require_fixed_filter(site, conv)
    crops, groups = transposed_crops(site.graph, node), group_count(site.graph, node)
    if crops is None or groups is None:
        found = f"{held} becomes {site.type(node.output)}"
        raise site.refuse("its channels and what it crops are the same for every input size", found)
    spreads = max(strides) > 1
    site.require(
        not spreads or can_spread(site, conv.x), "all sizes but the batch are fixed", f"{held}"
    )

    stored, unpack = stored_form(site, conv.filter)
    if groups > 1 and (quant := site.type(stored).quant) and quant.axis is not None:
        stored, unpack = conv.filter, lambda moved: moved  # no axis could hold the scales
    plain = as_convolution(site, replace(conv, filter=stored), crops, groups, node.name)
    y = site.add_conv(replace(plain, filter=unpack(plain.filter)), node.name)
    why = "The filter is mirrored, and its inputs and outputs change places."
    if spreads:
        why += (
            f" Stride {format_shape(strides)} spreads the input out to"
            f" {format_shape(site.shape(plain.x))}, where 1 cell in {math.prod(strides)} is data."
        )
    return site.replace(y, why)
