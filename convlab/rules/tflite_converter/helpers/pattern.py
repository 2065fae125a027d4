"""Which chains the TFLite converter matches, and the padding that it then guesses.

Its pattern is SpaceToBatchND [ExpandDims] Conv2D [Squeeze] [Pad] [BiasAdd] BatchToSpaceND. In a
model that has been converted already, the views are Reshapes and the convolution has a bias.
"""

import re
from dataclasses import dataclass

import numpy as np

from convlab.core.builder import mode_padding
from convlab.core.conv import Conv
from convlab.core.geometry import Padding
from convlab.core.node import Node
from convlab.core.tensors import format_shape
from convlab.ops.padding import amounts
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.chain import Chain, find_chain
from convlab.rules.dilation.helpers.inner_op import InnerOp, block_of, spelled_block
from convlab.rules.helpers.margins import (
    NONE,
    Margins,
    added,
    block_margins,
    cut,
    is_empty,
    is_fixed,
    minus,
    plus,
    shape_of,
    spelled,
)

_PATTERN = re.compile(r"(ExpandDims conv Squeeze|conv)( Pad)?( BiasAdd)?")


@dataclass(frozen=True)
class Match:
    """The margins are for the convolution's spatial axes."""

    chain: Chain
    node: Node
    conv: Conv
    guess: Padding
    guessed: Margins  # what the guess amounts to at stride 1
    needed: Margins  # paddings minus crops
    visible_zeros: bool  # whether zeros of an inner Pad reach the output

    @property
    def guess_is_right(self) -> bool:
        return self.guessed == self.needed and not self.visible_zeros

    @property
    def arithmetic(self) -> str:
        zeros = " and leaves zeros of its Pad in the result" if self.visible_zeros else ""
        amounts = f", which is {spelled(self.guessed)}" if self.guess == "SAME" else ""
        return f"The chain pads {spelled(self.needed)}{zeros}; the guess is {self.guess}{amounts}."


def match_chain(site: Site) -> Match:
    """Record the converter's conditions on the chain that ends at the site."""
    chain = find_chain(site)
    if chain is None:
        raise site.refuse("a SpaceToBatchND opens the pair", f"none leads to {site.node.name}")
    if not chain.convs:
        raise site.refuse("a convolution is inside the pair", "there is none")
    inner = chain.convs[0]
    conv = site.conv_parts(inner.node)
    _require_pattern(site, chain, conv)
    _require_plain_conv(site, inner.node, conv)
    site.require_private(chain.entry, *(each.node for each in chain.inners))
    twins = _twins(site, chain.entry)
    found = f"the converter first merges {chain.entry.name} with {twins[0].name}" if twins else ""
    site.require(not twins, "no equal SpaceToBatchND reads the same input", found, *twins)
    entering, leaving = chain.block, block_of(site, chain.exit, len(chain.block_after))
    found = f"{spelled_block(entering)} going in, {spelled_block(leaving)} coming out"
    site.require(entering == leaving, "the two block shapes are equal", found, chain.entry)
    paddings = block_margins(site.graph, chain.entry, len(entering))
    crops = block_margins(site.graph, chain.exit, len(leaving))
    pads = [each for each in chain.inners if each.node.op == "Pad"]
    fixed = all(is_fixed(margins) for margins in (paddings, crops, *(p.margins for p in pads)))
    found = f"{spelled(paddings[1:-1])} and {spelled(crops[1:-1])}"
    site.require(
        fixed,
        "paddings and crops are constants",
        found if fixed else "they are computed at run time",
        chain.entry,
        chain.exit,
    )
    types = [site.type(node.inputs[2]) for node in (chain.entry, chain.exit)]
    found = f"{types[0]} and {types[1]}"
    site.require(types[0] == types[1], "paddings and crops have one type", found, chain.entry)
    if not fixed:
        site.stop_if_refused()
        raise site.refuse("the padding can be guessed", "there are no amounts to guess it from")
    return _guess(site, chain, inner, paddings, crops, pads)


def _twins(site: Site, entry: Node) -> list[Node]:
    """Other nodes that compute what `entry` does, as the two branches of a gated unit have."""
    others = [node for node in site.graph.nodes if node.op == entry.op and node is not entry]
    return [node for node in others if _same(site, node.output, entry.output)]


def _same(site: Site, first: str, second: str) -> bool:
    pending, seen = [(first, second)], set()
    while pending:
        pair = pending.pop()
        if pair[0] == pair[1] or pair in seen:
            continue
        seen.add(pair)
        a, b = map(site.producer, pair)
        if (a.op, a.quant, len(a.inputs)) != (b.op, b.quant, len(b.inputs)) or a.opaque:
            return False
        if a.op == "Placeholder" or a.outputs.index(pair[0]) != b.outputs.index(pair[1]):
            return False
        if not all(np.array_equal(value, b.attrs[key]) for key, value in a.attrs.items()):
            return False
        pending += zip(a.inputs, b.inputs)
    return True


def _require_pattern(site: Site, chain: Chain, conv: Conv) -> None:
    """The ops inside the pair, spelled as they were before any conversion, must fit the pattern."""
    words: list[str] = []
    fused: list[str] = []
    for inner in chain.inners:
        op = inner.node.op
        if op == "Reshape" and inner.view and conv.bias:
            op = "ExpandDims" if len(inner.view.origins) > inner.view.rank else "Squeeze"
        if op == "BiasAdd" and inner.node.attrs["data_format"] == "NCHW":
            op = "BiasAdd(NCHW)"  # an earlier pass turns it into other ops
        if op == "Identity" or (op in ("Quantize", "Dequantize") and conv.bias):
            continue  # an earlier pass drops the one, and a later pass placed the others
        if op != "Squeeze":
            words, fused = words + fused, []
        words.append("conv" if inner.conv else op)
        if inner.conv:
            bias = site.value(inner.conv.bias) if inner.conv.bias else np.zeros(1)
            fused = ["BiasAdd"] if bias is None or bias.any() else []
            fused += [inner.conv.activation] if inner.conv.activation else []
    views = [inner.view for inner in chain.inners if inner.view and inner.node.op != "Identity"]
    spelling = " ".join(words + fused)
    site.require(
        _PATTERN.fullmatch(spelling) and (not views or chain.block_after == chain.block),
        "inside the pair is [ExpandDims] conv [Squeeze] [Pad] [BiasAdd] and nothing else",
        spelling,
        *(inner.node for inner in chain.inners),
    )


def _require_plain_conv(site: Site, node: Node, conv: Conv) -> None:
    geometry, held = conv.geometry, site.type(node.output)
    padding = geometry.padding if isinstance(geometry.padding, str) else spelled(geometry.padding)
    shape = shape_of(site, node.output, len(geometry.kernel) + 2)
    batch, channels = shape[0], shape[geometry.channel_axis]
    # Quantization comes after this pass, which therefore saw floats.
    floats = held.dtype in ("float32", "float16") or held.quant
    for holds, demand, found in (
        (len(geometry.kernel) == 2, "the convolution is 1-D or 2-D", node.op),
        (padding == "VALID", "the inner padding is VALID", padding),
        (max(geometry.dilations) == 1, "the inner dilation is 1", format_shape(geometry.dilations)),
        (floats, "the tensors are float32 or float16, until quantized", held.dtype),
        (not geometry.channels_first, "the channels are last", node.attrs["data_format"]),
        (isinstance(batch, int), "the batch size is fixed", f"inside the pair it is {batch}"),
        (isinstance(channels, int), "the channel count is fixed", str(channels)),
    ):
        site.require(holds, demand, found, node)


def _guess(
    site: Site, chain: Chain, inner: InnerOp, paddings: Margins, crops: Margins, pads: list[InnerOp]
) -> Match:
    """VALID if paddings plus the inner Pad equal the crops, and otherwise SAME."""
    conv, rank = inner.dilated(chain.entry.inputs[0]), len(crops)
    plain = amounts(site.graph.call(pads[0].node), 1) if pads else [NONE] * rank
    rows = slice(1, 1 + len(site.graph.call(chain.entry).ints(1)))
    guess: Padding = "VALID" if plus(paddings, plain)[rows] == crops[rows] else "SAME"
    left = minus(crops, pads[0].margins) if pads else crops
    needed = minus(paddings, added(left))
    for view in (each.view for each in chain.inners[: chain.inners.index(inner)] if each.view):
        needed = view.forward(needed, NONE)
    geometry = conv.geometry
    guessed = [mode_padding(str(guess), k, d) for k, d in zip(geometry.kernel, geometry.dilations)]
    spatial = [needed[axis] for axis in geometry.axes if axis < len(needed)]
    return Match(chain, inner.node, conv, guess, guessed, spatial, not is_empty(cut(left)))
