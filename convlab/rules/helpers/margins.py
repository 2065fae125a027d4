"""Margins: for each axis, the cells added in front and at the back. Negative ones are cut off."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from convlab.core.conv import Conv
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.sizes import unknown
from convlab.core.tensors import Shape
from convlab.ops.padding import amounts
from convlab.rewrite import Site

# The amounts are ints, or free sizes where a graph computes them at run time.
Margins: TypeAlias = list[tuple[Any, Any]]
NONE = (0, 0)


def shape_of(site: Site, tensor: str, rank: int) -> Shape:
    """The tensor's shape, with free sizes if not even its rank is declared."""
    shape = site.type(tensor).shape
    return tuple(unknown(f"{tensor}[{axis}]") for axis in range(rank)) if shape is None else shape


def block_margins(graph: Graph, node: Node, rank: int) -> Margins:
    """The paddings of a SpaceToBatchND or the crops of a BatchToSpaceND, for every axis."""
    pairs = amounts(graph.call(node), 2)
    return [NONE, *pairs, *[NONE] * (rank - 1 - len(pairs))]


def conv_margins(site: Site, conv: Conv) -> Margins:
    shape = shape_of(site, conv.x, len(conv.geometry.kernel) + 2)
    return list(conv.geometry.all_axes(conv.geometry.pads(shape), NONE))


def plus(a: Margins, b: Margins) -> Margins:
    return [(p + r, q + s) for (p, q), (r, s) in zip(a, b)]


def times(margins: Margins, factors: Sequence[int]) -> Margins:
    return [(front * factor, back * factor) for (front, back), factor in zip(margins, factors)]


def minus(a: Margins, b: Margins) -> Margins:
    return plus(a, times(b, [-1] * len(b)))


def is_fixed(margins: Margins) -> bool:
    return all(isinstance(amount, int) for pair in margins for amount in pair)


def is_empty(margins: Margins) -> bool:
    return all(pair == NONE for pair in margins)


def added(margins: Margins) -> Margins:
    return [(max(front, 0), max(back, 0)) for front, back in margins]


def cut(margins: Margins) -> Margins:
    return [(max(-front, 0), max(-back, 0)) for front, back in margins]


def spelled(margins: Sequence[tuple[Any, Any]]) -> str:
    return str([list(pair) for pair in margins])


def with_margins(site: Site, x: str, margins: Margins, name: str = "pad") -> str:
    """Pad, then crop. In this order a crop may reach into the zeros of the other side."""
    if not is_empty(added(margins)):
        x = site.pad(x, added(margins), name)
    return x if is_empty(cut(margins)) else site.crop(x, cut(margins))


def padded_conv(site: Site, conv: Conv, margins: Margins, name: str) -> str:
    """Add `conv` with these margins for its input: as its own padding, as far as that can be."""
    geometry, shape = conv.geometry, shape_of(site, conv.x, len(margins))
    own, before = [], list(margins)
    for axis in geometry.axes:
        left = shape[axis] - sum(cut(margins)[axis])
        crop_first = min(margins[axis]) >= 0 or (isinstance(left, int) and left > 0)
        own.append(added(margins)[axis] if crop_first else NONE)
        (before[axis],) = minus([margins[axis]], own[-1:])
    x = with_margins(site, conv.x, before)
    padding = geometry.name_padding(own, shape_of(site, x, len(margins)))
    return site.add_conv(replace(conv, x=x, geometry=replace(geometry, padding=padding)), name)
