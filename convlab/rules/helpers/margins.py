"""Padding and cropping as one signed amount, so that they can be added up."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from convlab.core.conv import Conv
from convlab.core.geometry import Geometry, Pairs
from convlab.core.node import Node
from convlab.core.sizes import unknown
from convlab.core.tensors import Shape
from convlab.ops.slicing import strided_index
from convlab.rewrite import Site

Pair: TypeAlias = tuple[Any, Any]  # ints, or free sizes where a graph computes them at run time
NONE = (0, 0)


class Margins(tuple[Pair, ...]):
    """For each axis, the zeros added in front and at the back. A negative amount is a crop.

    The operators work axis by axis.
    """

    def __add__(self, other: "Margins") -> "Margins":  # type: ignore[override]
        return Margins((p + r, q + s) for (p, q), (r, s) in zip(self, other))

    def __neg__(self) -> "Margins":
        return Margins((-front, -back) for front, back in self)

    def __sub__(self, other: "Margins") -> "Margins":
        return self + -other

    def __mul__(self, factors: Sequence[int]) -> "Margins":  # type: ignore[override]
        return Margins((front * n, back * n) for (front, back), n in zip(self, factors))

    def __str__(self) -> str:
        return str([list(pair) for pair in self])

    def on(self, axes: Iterable[int]) -> "Margins":
        return Margins(self[axis] for axis in axes)

    @property
    def is_fixed(self) -> bool:
        return all(isinstance(amount, int) for pair in self for amount in pair)

    @property
    def is_zero(self) -> bool:
        return all(pair == NONE for pair in self)

    @property
    def added(self) -> "Margins":
        return Margins((max(front, 0), max(back, 0)) for front, back in self)

    @property
    def cut(self) -> "Margins":
        return (-self).added


def shape_of(site: Site, tensor: str, rank: int) -> Shape:
    """The tensor's shape, with free sizes if not even its rank is declared."""
    shape = site.type(tensor).shape
    return tuple(unknown(f"{tensor}[{axis}]") for axis in range(rank)) if shape is None else shape


def conv_margins(site: Site, conv: Conv) -> Margins:
    """What the convolution pads. A transposed one must have stride 1."""
    geometry = conv.geometry
    pads = geometry.pads(shape_of(site, conv.x, len(geometry.kernel) + 2))
    return Margins(geometry.all_axes(_opposite(geometry, pads) if conv.transposed else pads, NONE))


def _opposite(geometry: Geometry, amounts: Sequence[Pair]) -> Pairs:
    """At stride 1, a transposed convolution that crops c reads as if padded by span − 1 − c."""
    return tuple((n - 1 - front, n - 1 - back) for n, (front, back) in zip(geometry.spans, amounts))


def with_margins(site: Site, x: str, margins: Margins, name: str = "pad") -> str:
    """Pad, then crop. In this order a crop may reach into the zeros of the other side."""
    if not margins.added.is_zero:
        x = site.pad(x, margins.added, name)
    return x if margins.cut.is_zero else site.crop(x, margins.cut)


def padded_conv(site: Site, conv: Conv, margins: Margins, name: str, groups: int = 1) -> str:
    """Add `conv` with these margins for its input: as its own padding, as far as that can be.

    Only a transposed convolution needs to be told its `groups`.
    """
    geometry, shape = conv.geometry, shape_of(site, conv.x, len(margins))
    own = []
    for axis in geometry.axes:
        # The convolution pads after the crop, which is the same only if some input is left.
        left = shape[axis] - sum(margins.cut[axis])
        crop_first = margins.cut[axis] == NONE or (isinstance(left, int) and left > 0)
        own.append(margins.added[axis] if crop_first else NONE)
    x = with_margins(site, conv.x, margins - Margins(geometry.all_axes(own, NONE)))
    if conv.transposed:
        cropping = replace(geometry, padding=_opposite(geometry, own))
        return site.add_transposed(replace(conv, x=x, geometry=cropping), groups, name)
    padding = geometry.name_padding(own, shape_of(site, x, len(margins)))
    return site.add_conv(replace(conv, x=x, geometry=replace(geometry, padding=padding)), name)


def slice_crops(site: Site, node: Node) -> Margins | None:
    """What a slice cuts off each axis, if that is fixed and all that it does."""
    if node.op not in ("Slice", "StridedSlice") or node.opaque:
        return None
    call = site.graph.call(node)
    old, new = site.shape(node.inputs[0]), site.type(node.output).shape
    if new is None or len(new) != len(old) or 0 in new or node.quant:
        return None
    fronts = call.sizes(1)
    if node.op == "StridedSlice":
        index = strided_index(call)
        if not all(isinstance(entry, slice) and entry.step in (None, 1) for entry in index):
            return None
        starts = [entry.start or 0 for entry in index]
        fronts = [
            size + at if isinstance(at, int) and at < 0 else at for size, at in zip(old, starts)
        ]
    crops = Margins((front, size - kept - front) for size, kept, front in zip(old, new, fronts))
    return crops if crops.is_fixed and crops.cut.is_zero else None
