"""ONNX has no SpaceToBatchND, so exporters spell a chain's two ends with the ops that it has.

    Pad, Reshape, Transpose, Reshape                         for any block
    Pad, Transpose, SpaceToDepth, Transpose                  for a square one, on swapped axes

Either run only moves cells, so following the digits of a cell's position through it shows whether
it is a SpaceToBatchND. Other networks use the same ops to shuffle channels or to cut windows, so
only a run that deals and a run that undoes it, with a convolution between them, are replaced.
"""

import math

from convlab.core.op import role
from convlab.relabel.paths import literal
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.dilation.helpers.inner_op import phased_inputs
from convlab.rules.dilation.helpers.spelled_ends import End, spelled_entries, spelled_exits
from convlab.rules.dilation.helpers.spelling import SPELLING_OPS
from convlab.rules.helpers.margins import NONE, Margins


@rule(at=SPELLING_OPS)
def recognize_chain(site: Site) -> Replacement | None:
    """moves(conv(moves(pad(x)))) = BatchToSpace(conv(SpaceToBatch(x))), if the moves deal phases

    The moves are Reshapes, Transposes, SpaceToDepth and DepthToSpace, as tf2onnx and convlab itself
    write them. A Pad in front and a Slice behind become the paddings and the crops.
    """
    last = site.producer(site.node.inputs[0])
    if last.op in SPELLING_OPS or not (exits := spelled_exits(site)):
        return None
    start, has_conv, batch = last, False, site.shape(exits[0].inner)[:1]
    while not (start.op in SPELLING_OPS and has_conv and (entries := spelled_entries(site, start))):
        sources = phased_inputs(site, start)
        if not sources or (site.type(sources[0]).shape or ())[:1] != batch:
            return None
        has_conv |= role(start) == "conv"
        start = site.producer(max(sources, key=site.graph.position))
    # Of several readings, that in which both ends have the same block is the chain.
    pairs = [(a, b) for a in entries for b in exits]
    entry, exit = min(pairs, key=lambda pair: _unlikeliness(site, *pair))
    found = f"block {list(entry.dealing.block[1:])} from {entry.outer} to {entry.inner}"
    site.require(True, "the moves in front deal the cells into phases", found, start)
    site.require(True, "the moves behind interleave them", f"block {list(exit.dealing.block[1:])}")

    x = entry.outer
    for move in literal(site.shape(x), entry.dealing.axes):
        x = move.add(site, x)
    phases = site.space_to_batch(x, *_operands(entry))
    y = site.batch_to_space(exit.inner, *_operands(exit))
    for move in literal(site.shape(y), exit.dealing.axes.inverse):
        y = move.add(site, y)
    why = f"These moves are a SpaceToBatchND and a BatchToSpaceND, with {found}."
    return site.replace({entry.inner: phases, exit.outer: y}, why)


def _operands(end: End) -> tuple[tuple[int, ...], Margins]:
    """The block and the margins, without the axes at the end that they leave alone."""
    used = [a for a, pair in enumerate(zip(end.dealing.block, end.margins)) if pair != (1, NONE)]
    count = max(used[-1], len(end.margins) - 2)
    return end.dealing.block[1 : count + 1], Margins(end.margins[1 : count + 1])


def _unlikeliness(site: Site, entry: End, exit: End) -> tuple[bool, bool, int]:
    blocks = [end.dealing.block for end in (entry, exit)]
    if len(blocks[0]) != len(blocks[1]):  # a view in between adds or drops an axis
        blocks = [tuple(b for b in block if b > 1) for block in blocks]
    convs = [n for n in site.graph.consumers(entry.inner) if role(n) == "conv"]
    channels = site.conv_parts(convs[0]).geometry.channel_axis if convs else 0
    return blocks[0] != blocks[1], entry.dealing.block[channels] > 1, math.prod(blocks[0])
