"""Finding the runs of moves that are the two ends of a chain, with their Pad and their crop."""

from typing import NamedTuple

from convlab.core.node import Node
from convlab.core.op import role
from convlab.ops.padding import amounts
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.spelling import Dealing, Move, dealings, moves_of, undone
from convlab.rules.helpers.margins import NONE, Margins, slice_crops


class End(NamedTuple):
    """`outer` is the tensor outside the pair, and `margins` are for the axes of the one inside."""

    outer: str
    inner: str
    dealing: Dealing
    margins: Margins


def spelled_entries(site: Site, last: Node) -> list[End]:
    """The readings of the longest run up to this node that deals phases."""
    node, moves, found = last, list[Move](), list[End]()
    while own := moves_of(site.graph, node):
        moves, outer = own + moves, node.inputs[0]
        node = site.producer(outer)
        is_pad = node.op == "Pad" and not node.opaque and not node.quant
        pad = (node.inputs[0], Margins(amounts(site.graph.call(node), 1))) if is_pad else None
        found = [_end(outer, last.output, way, pad) for way in dealings(moves)] or found
    return found


def spelled_exits(site: Site) -> list[End]:
    """The readings of the longest run from the site's node that interleaves phases."""
    node: Node | None = site.node
    moves, found, inner = list[Move](), list[End](), site.node.inputs[0]
    while node and (own := moves_of(site.graph, node)):
        moves, outer = moves + own, node.output
        node = _next(site, outer)
        crops = slice_crops(site, node) if node else None
        crop = (node.output, crops) if node and crops else None
        found = [_end(outer, inner, way, crop) for way in dealings(undone(moves))] or found
    return found


def _next(site: Site, tensor: str) -> Node | None:
    """The one op that reads the tensor's cells. Others may ask for its shape."""
    readers = [node for node in site.graph.consumers(tensor) if role(node) != "source"]
    alone = len(readers) == 1 and readers[0].inputs[0] == tensor
    return readers[0] if alone and tensor not in site.graph.outputs else None


def _end(outer: str, inner: str, dealing: Dealing, beyond: tuple[str, Margins] | None) -> End:
    """With the Pad or the crop `beyond` the moves, if that leaves the batch alone."""
    if beyond and beyond[1].is_fixed and all(beyond[1][a] == NONE for a in dealing.axes.dropped):
        margins = Margins(dealing.axes.forward(beyond[1], NONE))
        if margins[0] == NONE:
            return End(beyond[0], inner, dealing, margins)
    return End(outer, inner, dealing, Margins([NONE] * len(dealing.block)))
