"""A pair with nothing inside.

With equal blocks, BatchToSpaceND puts each cell back where SpaceToBatchND took it from. What is
left of the two is the padding of the one and the crops of the other.
"""

from convlab.rewrite import Replacement, Site, rule
from convlab.rules.dilation.helpers.pair import (
    block_margins,
    block_of,
    padded_input,
    require_same_block,
    run_time_margins,
)
from convlab.rules.helpers.margins import Margins, with_margins


@rule(at="BatchToSpaceND")
def cancel_batch_pair(site: Site) -> Replacement | None:
    """BatchToSpace(SpaceToBatch(x, b, p), b, c) = crop(pad(x, p), c)"""
    entry, shape = site.producer(site.node.inputs[0]), site.type(site.node.output).shape
    if entry.op != "SpaceToBatchND" or shape is None:
        return None
    require_same_block(site, block_of(site, entry, len(shape)), entry, site.node)
    paddings, crops = (block_margins(site.graph, end, len(shape)) for end in (entry, site.node))
    net = paddings - crops
    if net.is_fixed:
        why = f"The pair undoes itself; paddings minus crops leaves {Margins(net[1:])}."
        return site.replace(with_margins(site, entry.inputs[0], net), why)
    y = _crop_at_run_time(site, padded_input(site, entry), run_time_margins(site, site.node))
    return site.replace(y, "The pair undoes itself, apart from padding and cropping at run time.")


def _crop_at_run_time(site: Site, x: str, crops: str) -> str:
    def column(n: int) -> str:
        bounds = [0, n], [0, n + 1], [1, 1]
        return site.op("StridedSlice", crops, *bounds, end_mask=1, shrink_axis_mask=2)

    fronts, backs = column(0), column(1)
    sizes = site.op("Shape", x, out_type=site.type(crops).dtype)
    kept = site.op("Sub", site.op("Sub", sizes, fronts), backs)
    return site.op("Slice", x, fronts, kept, name="crop")
