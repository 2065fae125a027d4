"""The arithmetic of dilation recovery: where a chain's paddings and crops end up.

The paddings travel forward past ops that keep a zero a zero. The crops travel backward, and use up
the zeros that Pads and padded convolutions add on the way. They meet at the first convolution, or
at an earlier op that would change the zeros.
"""

from dataclasses import dataclass

from convlab.rewrite import Site
from convlab.rules.dilation.helpers.chain import Chain
from convlab.rules.dilation.helpers.inner_op import InnerOp
from convlab.rules.helpers.margins import (
    NONE,
    Margins,
    added,
    block_margins,
    cut,
    is_fixed,
    minus,
    plus,
    shape_of,
    spelled,
    times,
)

_KEEP_ZERO = ("Relu", "Relu6", "ReluN1To1", "Elu", "Tanh", "Cast", "Quantize", "Dequantize")
_CONSTANT = "paddings minus crops is the same for every input size"


@dataclass(frozen=True)
class NetPadding:
    margins: list[Margins]  # for each inner op, what it pads or cuts off outside the pair
    meeting: InnerOp
    paddings: Margins  # as they arrive at the meeting
    crops: Margins


def settle_margins(site: Site, chain: Chain) -> NetPadding:
    margins: list[Margins] = []
    paddings = block_margins(site.graph, chain.entry, len(chain.block))
    for meeting in chain.inners:
        if meeting.view:
            paddings = meeting.view.forward(paddings, NONE)
        elif meeting.node.op == "Pad":
            paddings = plus(paddings, meeting.margins)
        elif meeting.node.op not in _KEEP_ZERO or meeting.special_axes:
            break
        margins.append([NONE] * len(meeting.block))

    later: list[Margins] = []
    crops = block_margins(site.graph, chain.exit, len(chain.block_after))
    for inner in reversed(chain.inners[len(margins) :]):
        crops = _before(site, inner, crops)
        if inner is not meeting:
            left, crops = _use_up(site, inner, crops)
            later.insert(0, left)

    net = minus(plus(paddings, meeting.margins), crops)
    found = f"{spelled(paddings[1:])} minus {spelled(crops[1:])}"
    if not is_fixed(net):
        raise site.refuse(
            _CONSTANT, f"{found}, where only a run can tell ?", chain.entry, chain.exit
        )
    site.require(
        True,
        _CONSTANT,
        found if is_fixed(crops) else "derived for free sizes",
        chain.entry,
        chain.exit,
    )
    return NetPadding([*margins, net, *later], meeting, paddings, crops)


def _before(site: Site, inner: InnerOp, crops: Margins) -> Margins:
    """Crops of an op's result, as crops of its padded input."""
    node = inner.node
    shape = shape_of(site, node.output, len(crops))
    for axis, (size, block, pair) in enumerate(zip(shape, inner.block_after, crops)):
        left = size * block - pair[0] - pair[1]
        if isinstance(left, int) and left < 1:
            found = f"on axis {axis}, all {size * block} cells of {node.name} are cropped"
            raise site.refuse("some of the convolution's result survives the crops", found, node)
    if inner.view:
        return inner.view.backward(crops, NONE)
    for axis in inner.special_axes:
        if axis < len(crops) and crops[axis] != NONE:
            found = f"{list(crops[axis])} on axis {axis}, along which {node.name} varies"
            raise site.refuse("the crops leave the channels whole", found, node, site.node)
    if inner.conv:
        return times(crops, inner.conv.geometry.all_axes(inner.conv.geometry.strides, 1))
    return crops


def _use_up(site: Site, inner: InnerOp, crops: Margins) -> tuple[Margins, Margins]:
    """Set an op's zeros against the crops. Return the zeros that remain, and the crops."""
    if all(pair == NONE for pair in inner.margins):
        return inner.margins, crops
    net = minus(inner.margins, crops)
    if not is_fixed(net):
        found = f"how many zeros of {inner.node.name} are cropped depends on the size"
        raise site.refuse(_CONSTANT, found, inner.node, site.node)
    return added(net), cut(net)
