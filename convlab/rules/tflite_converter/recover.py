"""The TFLite converter's dilation recovery as it is, and each of its two faults alone.

The right padding is paddings − crops (see dilation/recover.py). The converter only asks whether
the two are equal: if so it writes VALID, and if not, SAME. It also keeps any inner stride.
"""

from dataclasses import replace

from convlab.core.tensors import format_shape
from convlab.rewrite import Replacement, Site, rule
from convlab.rules.helpers.margins import (
    Margins,
    shape_of,
)
from convlab.rules.tflite_converter.helpers.pattern import Match, match_chain


@rule(at="BatchToSpaceND", kind="unsound")
def tflite_recover_dilation(site: Site) -> Replacement | None:
    """BatchToSpace(conv(SpaceToBatch(x, b, p)), b, c) = conv(x, dilation b, VALID or SAME)

    What the TFLite converter does, with its conditions and both of its faults. guess-same-padding
    and ignore-inner-stride show them one at a time.
    """
    return _convert(site, match_chain(site))


@rule(at="BatchToSpaceND", kind="unsound")
def guess_same_padding(site: Site) -> Replacement | None:
    """A chain whose paddings differ from its crops is taken for a SAME convolution

    The fault, from the TFLite converter: the amounts are never compared with those of SAME. Causal
    padding has the same total, so the shape stays and every value moves.
    """
    match = match_chain(site)
    strides = match.conv.geometry.strides
    site.require(max(strides) == 1, "the inner stride is 1", format_shape(strides), match.node)
    return _convert(site, match)


@rule(at="BatchToSpaceND", kind="unsound")
def ignore_inner_stride(site: Site) -> Replacement | None:
    """A chain becomes a dilated convolution with whatever stride it had inside

    The fault, from the TFLite converter: the stride is never read. Inside the pair it skips cells
    of each phase; outside it skips whole phases.
    """
    match = match_chain(site)
    site.require(match.guess_is_right, "the guess of the padding is right", match.arithmetic)
    return _convert(site, match)


def _convert(site: Site, match: Match) -> Replacement:
    """Bypass the pair and any Pad in it."""
    chain = match.chain
    outside = {chain.entry.output: chain.entry.inputs[0]}
    for inner in chain.inners:
        if not inner.conv:
            outside |= inner.lift(outside, Margins())
            continue
        conv = inner.dilated(outside[inner.sources[0]])
        conv = replace(conv, geometry=replace(conv.geometry, padding=match.guess))
        shape = shape_of(site, conv.x, len(inner.block))
        if any(isinstance(size, int) and size < 1 for size in conv.geometry.output_sizes(shape)):
            site.stop_if_refused()
            found = f"the input is {format_shape(shape)}"
            raise site.refuse("the dilated kernel fits the input", found, inner.node)
        outside[inner.node.output] = site.add_conv(conv, inner.node.name)
    strides = match.conv.geometry.strides
    stride = f" The stride {format_shape(strides)} stays." if max(strides) > 1 else ""
    return site.replace(outside[chain.exit.inputs[0]], match.arithmetic + stride)
