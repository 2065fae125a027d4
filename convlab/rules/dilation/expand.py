"""The inverse of dilation recovery; recover.py derives the identity.

SpaceToBatchND needs a padded size that is a multiple of the block. So the back gets some more
zeros, the fill. They give as many more outputs, which BatchToSpaceND crops again.
"""

from convlab.core.conv import CONV_OPS
from convlab.core.respelling import as_chain
from convlab.core.tensors import format_shape
from convlab.ops.space_to_batch import PAIR_OPS
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.margins import (
    Margins,
    shape_of,
)


@rule(at=CONV_OPS)
def expand_dilation(site: Site) -> Replacement | None:
    """conv(x, dilation b, padding p) = BatchToSpace(conv(SpaceToBatch(x, b, p + f)), b, f)

    f is the fill at the back that makes the padded size a multiple of b. This is how TensorFlow
    spells a dilated convolution for kernels that have no dilation.
    """
    conv = site.conv_parts(site.node)
    geometry = conv.geometry
    if max(geometry.dilations) == 1:
        return None
    found = f"it is {format_shape(geometry.strides)}"
    site.require(max(geometry.strides) == 1, "the stride is 1", found)
    rank, count = len(geometry.kernel) + 2, geometry.axes.stop - 1
    block = geometry.all_axes(geometry.dilations, 1)[1 : count + 1]
    sizes = [size if b > 1 else 0 for size, b in zip(shape_of(site, conv.x, rank)[1:], block)]
    if site.type(conv.x).shape is None or not all(isinstance(size, int) for size in sizes):
        found = f"the input is {format_shape(site.type(conv.x).shape)}"
        raise site.refuse("the sizes are fixed, so that the fill is known", found)
    site.stop_if_refused()

    y = as_chain(site, conv, site.node.name)
    pair = (node for node in site.added if node.op in PAIR_OPS)
    values = {node.output: node.attrs["value"] for node in site.added if node.op == "Const"}
    paddings, crops = (Margins(values[node.inputs[2]].tolist()) for node in pair)
    return site.replace(
        y,
        f"Dilation {format_shape(geometry.dilations)} becomes the block. Paddings"
        f" {paddings} fill the input up to a multiple of it, and crops {crops}"
        " remove the fill again.",
    )
