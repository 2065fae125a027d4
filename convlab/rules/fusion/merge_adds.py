"""An integer convolution's zero-point offset and its bias become one addend.

Two nested sums or differences are three signed terms, which can be added in any order.
"""

from collections.abc import Iterator

import numpy as np

from convlab.core.conv import CONV_OPS
from convlab.core.node import Node
from convlab.rewrite import Replacement, Site, rule

_CONTRACTIONS = (*CONV_OPS, "MatMul", "BatchMatMulV2")

_Term = tuple[int, str]  # a sign and a tensor


@rule(at=("AddV2", "Sub"))
def merge_adds(site: Site) -> Replacement | None:
    """(conv(x, w) ± a) ± b = conv(x, w) ± (a ± b), on integers

    Integer addition is associative even where it wraps around; float addition is not. If a and b
    are constants, one pass over the result is left instead of two.
    """
    matches = (
        (site.producer(inner), (sign * conv_sign, conv), (sign * a_sign, a), b)
        for (sign, inner), b in _terms(site.node)
        for (conv_sign, conv), (a_sign, a) in _terms(site.producer(inner))
        if site.producer(conv).op in _CONTRACTIONS
    )
    if (match := next(matches, None)) is None:
        return None
    inner, (conv_sign, conv), a, b = match  # the result is conv_sign·conv + a + b
    held = site.type(site.node.output)
    site.require(not held.is_float and not held.quant, "the sums are of plain integers", str(held))
    convs = [node for node in site.graph.ancestors([a[1], b[1]]) if node.op in _CONTRACTIONS]
    found = f"one comes from {convs[0].name}" if convs else ""
    site.require(not convs, "the addends are offsets, not results of convolutions", found, *convs)
    site.require_private(inner)

    # The positive term leads. If both are negative, their sum is subtracted.
    (sign, first), (other_sign, second) = sorted([a, b], key=lambda term: -term[0])
    same = sign == other_sign
    u, v = site.value(first), site.value(second)
    if u is None or v is None:
        merged = site.op("AddV2" if same else "Sub", first, second, name="offset")
    else:
        merged = site.constant(np.add(u, v) if same else np.subtract(u, v), "offset")
    operands = (conv, merged) if conv_sign > 0 else (merged, conv)
    y = site.op("AddV2" if sign == conv_sign else "Sub", *operands, name=site.node.name)
    why = (
        f"{first} {'+' if same else '−'} {second} is worked out first, and applied to {conv} once."
    )
    return site.replace(y, why)


def _terms(node: Node) -> Iterator[tuple[_Term, _Term]]:
    """The two terms of a sum or a difference, in both orders."""
    if node.op in ("AddV2", "Sub"):
        left, right = (1, node.inputs[0]), (1 if node.op == "AddV2" else -1, node.inputs[1])
        yield from ((left, right), (right, left))
