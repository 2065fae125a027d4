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
from convlab.rules.dilation.helpers.chain import Chain, require_chain
from convlab.rules.dilation.helpers.inner_op import InnerOp
from convlab.rules.dilation.helpers.pair import block_margins, block_of, format_block
from convlab.rules.helpers.margins import (
    NONE,
    Margins,
    shape_of,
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
        amounts = f", which is {self.guessed}" if self.guess == "SAME" else ""
        return f"The chain pads {self.needed}{zeros}; the guess is {self.guess}{amounts}."


def match_chain(site: Site) -> Match:
    """Record the converter's conditions on the chain that ends at the site."""
    chain = require_chain(site)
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
    found = f"{format_block(entering)} going in, {format_block(leaving)} coming out"
    site.require(entering == leaving, "the two block shapes are equal", found, chain.entry)
    paddings = block_margins(site.graph, chain.entry, len(entering))
    crops = block_margins(site.graph, chain.exit, len(leaving))
    pads = [each for each in chain.inners if each.node.op == "Pad"]
    fixed = all(margins.is_fixed for margins in (paddings, crops, *(p.margins for p in pads)))
    found = f"{Margins(paddings[1:-1])} and {Margins(crops[1:-1])}"
    found = found if fixed else "they are computed at run time"
    site.require(fixed, "paddings and crops are constants", found, chain.entry, chain.exit)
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
        words.append("conv" if inner.conv and not inner.conv.transposed else op)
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
    padding = geometry.padding if isinstance(geometry.padding, str) else Margins(geometry.padding)
    shape = shape_of(site, node.output, len(geometry.kernel) + 2)
    batch, channels = shape[0], shape[geometry.channel_axis]
    # Quantization comes after this pass, which therefore saw floats.
    floats = held.dtype in ("float32", "float16") or held.quant
    dilations, layout = format_shape(geometry.dilations), node.attrs["data_format"]
    site.require(len(geometry.kernel) == 2, "the convolution is 1-D or 2-D", node.op, node)
    site.require(padding == "VALID", "the inner padding is VALID", str(padding), node)
    site.require(max(geometry.dilations) == 1, "the inner dilation is 1", dilations, node)
    site.require(floats, "the tensors are float32 or float16, until quantized", held.dtype, node)
    site.require(not geometry.channels_first, "the channels are last", layout, node)
    found = f"inside the pair it is {batch}"
    site.require(isinstance(batch, int), "the batch size is fixed", found, node)
    site.require(isinstance(channels, int), "the channel count is fixed", str(channels), node)


def _guess(
    site: Site, chain: Chain, inner: InnerOp, paddings: Margins, crops: Margins, pads: list[InnerOp]
) -> Match:
    """VALID if paddings plus the inner Pad equal the crops, and otherwise SAME."""
    conv = inner.dilated(chain.entry.inputs[0])
    # The converter adds the Pad's amounts as they stand, where the block should scale them.
    padded = paddings + Margins(amounts(site.graph.call(pads[0].node), 1)) if pads else paddings
    rows = slice(1, 1 + len(site.graph.call(chain.entry).ints(1)))
    guess: Padding = "VALID" if padded[rows] == crops[rows] else "SAME"
    left = crops - pads[0].margins if pads else crops
    needed = paddings - left.added
    for view in (each.view for each in chain.inners[: chain.inners.index(inner)] if each.view):
        needed = Margins(view.forward(needed, NONE))
    geometry = conv.geometry
    guessed = [mode_padding(str(guess), k, d) for k, d in zip(geometry.kernel, geometry.dilations)]
    spatial = needed.on(axis for axis in geometry.axes if axis < len(needed))
    return Match(chain, inner.node, conv, guess, Margins(guessed), spatial, not left.cut.is_zero)
