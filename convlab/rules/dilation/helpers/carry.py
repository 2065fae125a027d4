"""Moving a chain's paddings and crops past the other ops in it, until they meet."""

from convlab.core.op import op_of
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.chain import Chain
from convlab.rules.dilation.helpers.inner_op import InnerOp
from convlab.rules.dilation.helpers.pair import block_margins
from convlab.rules.helpers.margins import NONE, Margins, shape_of

SAME_FOR_ALL_SIZES = "paddings minus crops is the same for every input size"


def carry_paddings(site: Site, chain: Chain) -> tuple[InnerOp, Margins]:
    """The first op that would change the padded zeros, and the paddings as they arrive there."""
    paddings = block_margins(site.graph, chain.entry, len(chain.block))
    for inner in chain.inners:
        if inner.view:
            paddings = Margins(inner.view.forward(paddings, NONE))
        elif inner.node.op == "Pad":
            paddings += inner.margins
        elif not op_of(inner.node).keeps_zeros(site.graph.call(inner.node)) or inner.special_axes:
            break
    return inner, paddings


def carry_crops(
    site: Site, chain: Chain, meeting: InnerOp
) -> tuple[Margins, dict[InnerOp, Margins]]:
    """The crops as they arrive at the input of `meeting`, and what each later op still pads.

    On their way back, the crops use up the zeros that Pads and padded convolutions add.
    """
    crops = block_margins(site.graph, chain.exit, len(chain.block_after))
    still_padded = {}
    for inner in reversed(chain.inners[chain.inners.index(meeting) + 1 :]):
        crops = _crops_of_input(site, inner, crops)
        still_padded[inner] = inner.margins
        if not inner.margins.is_zero:
            net = inner.margins - crops
            if not net.is_fixed:
                found = f"how many zeros of {inner.node.name} are cropped depends on the size"
                raise site.refuse(SAME_FOR_ALL_SIZES, found, inner.node, site.node)
            still_padded[inner], crops = net.added, net.cut
    return _crops_of_input(site, meeting, crops), still_padded


def _crops_of_input(site: Site, inner: InnerOp, crops: Margins) -> Margins:
    """Turn crops of an op's result into crops of its padded input."""
    node = inner.node
    shape = shape_of(site, node.output, len(crops))
    for axis, (size, block, pair) in enumerate(zip(shape, inner.block_after, crops)):
        left = size * block - sum(pair)
        if isinstance(left, int) and left < 1:
            found = f"on axis {axis}, all {size * block} cells of {node.name} are cropped"
            raise site.refuse("some of the convolution's result survives the crops", found, node)
    if inner.view:
        return Margins(inner.view.backward(crops, NONE))
    for axis in inner.special_axes:
        if axis < len(crops) and crops[axis] != NONE:
            found = f"{list(crops[axis])} on axis {axis}, along which {node.name} varies"
            raise site.refuse("the crops leave the channels whole", found, node, site.node)
    if inner.conv:
        return crops * inner.conv.geometry.all_axes(inner.conv.geometry.strides, 1)
    return crops
