"""Dilation recovery: a chain becomes the dilated convolution that it computes.

Take one axis, a block b = 2 and a filter w of two cells. Let z be the input with its paddings.

    z                  z0 z1 z2 z3 z4 z5
    SpaceToBatchND     phase 0: z0 z2 z4      phase 1: z1 z3 z5
    convolution        phase 0: y0 y2         phase 1: y1 y3
    BatchToSpaceND     y0 y1 y2 y3            with y[i] = w0·z[i] + w1·z[i + 2]

Cell j of phase r is z[b·j + r], so the convolution gives it the sum Σ w[k]·z[b·(j + k) + r].
BatchToSpaceND puts that sum at i = b·j + r, where it reads Σ w[k]·z[i + b·k]. This is the
convolution of z with dilation b.

Cropping c cells from one end of y leaves the windows that z has with c cells fewer at that end.
So the new convolution pads its input by paddings − crops.
"""

from collections.abc import Collection

from convlab.rewrite import Replacement, Site, rule
from convlab.rules.dilation.helpers.carry import SAME_FOR_ALL_SIZES, carry_crops, carry_paddings
from convlab.rules.dilation.helpers.chain import require_chain
from convlab.rules.dilation.helpers.inner_op import InnerOp
from convlab.rules.dilation.helpers.pair import require_same_block
from convlab.rules.dilation.helpers.sentence import spell_out, spell_sums
from convlab.rules.helpers.margins import Margins
from convlab.rules.helpers.nodes import require_none


@rule(at="BatchToSpaceND")
def recover_dilation(site: Site) -> Replacement | None:
    """BatchToSpace(conv(SpaceToBatch(x, b, p)), b, c) = conv(x, dilation b, padding p − c)

    SpaceToBatchND deals the padded input into b phases for each axis, so neighbours in a phase are
    b cells apart in x. BatchToSpaceND interleaves the results again, and each cell that it crops is
    one that the convolution need not pad. An inner dilation d becomes b·d and an inner padding u
    adds b·u. Negative padding is a slice. Zeros of an inner Pad that survive the crops stay a Pad.
    """
    chain = require_chain(site)
    if not chain.convs:
        if all(inner.can_leave for inner in chain.inners):
            return None  # sink-space-to-batch and cancel-batch-pair take such a pair apart
        require_liftable(site, chain.inners)
        raise site.refuse("a plain convolution is inside the pair", "there is none")

    # With another block, BatchToSpaceND would not put cell j of phase r back at b·j + r.
    require_same_block(site, chain.block_after, chain.entry, chain.exit)
    require_liftable(site, chain.inners)
    # Another reader would keep the old convolution alive. What stands before it is cheap to repeat.
    first_conv = chain.inners.index(chain.convs[0])
    site.require_private(*(inner.node for inner in chain.inners[first_conv:]))

    # The paddings move forward and the crops backward until they meet, as a rule at the
    # convolution. What that op pads itself is in `meeting.margins`, already times b.
    meeting, paddings = carry_paddings(site, chain)
    crops, margins = carry_crops(site, chain, meeting)
    margins[meeting] = paddings + meeting.margins - crops

    # Both may depend on the input's size, but a convolution's padding must not.
    found, pair = f"{Margins(paddings[1:])} minus {Margins(crops[1:])}", (chain.entry, chain.exit)
    if not margins[meeting].is_fixed:
        raise site.refuse(SAME_FOR_ALL_SIZES, f"{found}, where only a run can tell ?", *pair)
    found = found if crops.is_fixed else "derived for free sizes"
    site.require(margins[meeting].is_fixed, SAME_FOR_ALL_SIZES, found, *pair)

    # Build the same ops again on the input itself, with every dilation b times as large.
    outside = {chain.entry.output: chain.entry.inputs[0]}
    for inner in chain.inners:
        outside |= inner.lift(outside, margins.get(inner, Margins()))
    why = spell_out(site, chain, spell_sums(paddings, meeting, crops), margins)
    return site.replace(outside[chain.exit.inputs[0]], why)


def require_liftable(site: Site, inners: Collection[InnerOp]) -> None:
    """The conditions under which these ops compute the same outside their pair as inside."""
    # Inside, the phases are batch entries. An op that we know nothing of might mix them.
    unknown = {inner.node: inner.why_unknown for inner in inners}
    require_none(site, "every op inside is known to work outside the pair too", unknown)

    # Stride s keeps every s-th cell of each phase. Interleaved, those are runs of b neighbours
    # with gaps between them, which no stride outside the pair picks.
    strided = {inner.node: inner.why_strided for inner in inners}
    require_none(site, "the inner stride is 1 on every blocked axis", strided)

    # Outside, the batch and the blocked axes are numbered differently. So an op may depend on the
    # channel, as a bias does, but not on a cell's place along those axes.
    uneven = {inner.node: inner.why_uneven for inner in inners}
    require_none(site, "every op inside treats all phases alike", uneven)
