"""Dilation recovery: a chain becomes the dilated convolution that it computes."""

from convlab.rewrite import Replacement, Site, rule
from convlab.rules.dilation.helpers.chain import find_chain
from convlab.rules.dilation.helpers.inner_op import (
    copy_outside,
    require_movable,
    require_same_block,
)
from convlab.rules.dilation.helpers.net_padding import settle_margins
from convlab.rules.dilation.helpers.sentence import spell_out
from convlab.rules.helpers.margins import padded_conv, with_margins


@rule(at="BatchToSpaceND")
def recover_dilation(site: Site) -> Replacement | None:
    """BatchToSpace(conv(SpaceToBatch(x, b, p)), b, c) = conv(x, dilation b, padding p − c)

    SpaceToBatchND deals the padded input into b phases for each axis, so neighbours in a phase are
    b cells apart in x. BatchToSpaceND interleaves the results again, and each cell that it crops is
    one that the convolution need not pad. An inner dilation d becomes b·d and an inner padding u
    adds b·u. Negative padding is a slice. Zeros of an inner Pad that survive the crops stay a Pad.
    """
    chain = find_chain(site)
    if chain is None:
        raise site.refuse("a SpaceToBatchND opens the pair", f"none leads to {site.node.name}")
    if not chain.convs:
        if any(inner.obstacle() for inner in chain.inners):  # such as a transposed convolution
            require_movable(site, chain.inners)
            raise site.refuse("a plain convolution is inside the pair", "there is none")
        return None
    require_same_block(site, chain.block_after, chain.entry, chain.exit)
    require_movable(site, chain.inners)
    # What stands before the convolution is cheap to repeat, so other chains may share it.
    first = chain.inners.index(chain.convs[0])
    site.require_private(*(inner.node for inner in chain.inners[first:]))
    settled = settle_margins(site, chain)

    x = chain.entry.inputs[0]
    for inner, margins, result in zip(chain.inners, settled.margins, chain.results):
        if inner.conv:
            x = padded_conv(site, inner.dilated(x), margins, inner.node.name)
        elif inner.view:
            x = inner.view.repeat(site, x)
        elif inner.node.op == "Pad":
            x = with_margins(site, x, margins, inner.node.name)
        else:
            x = with_margins(site, x, margins)
            operands = [x if name in inner.sources else name for name in inner.node.inputs]
            x = copy_outside(site, inner.node, operands)[result]
    return site.replace(x, spell_out(site, chain, settled))
