"""Which ops can leave the inside of a SpaceToBatchND / BatchToSpaceND pair.

Inside the pair, each batch entry holds one phase: every b-th cell, from some offset. An op can
leave if it treats all phases alike. Outside, its dilation and its padding are b times as large.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from convlab.core.conv import Conv
from convlab.core.node import Node
from convlab.core.op import OPS, channel_axis, role
from convlab.core.tensors import Shape, format_shape
from convlab.ops.padding import amounts
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.axis_ops import axes_along
from convlab.rules.helpers.margins import NONE, Margins, conv_margins, is_fixed, spelled, times
from convlab.rules.helpers.views import View, view_of

KNOWN_OPS = "every op inside is known to work outside the pair too"
UNIT_STRIDE = "the inner stride is 1 on every blocked axis"
PHASES_ALIKE = "every op inside treats all phases alike"


def block_of(site: Site, node: Node, rank: int) -> list[int]:
    """The block of a SpaceToBatchND or BatchToSpaceND, with 1 for the axes that it leaves alone."""
    block = site.value(node.inputs[1])
    if block is None:
        raise site.refuse(
            "the block shape is a constant", f"{node.name} reads it from an input", node
        )
    return [1, *block.ravel().tolist(), *[1] * (rank - 1 - block.size)]


def spelled_block(block: Sequence[int]) -> str:
    return format_shape(list(block[1:-1] if block[-1] == 1 and len(block) > 2 else block[1:]))


def phased_inputs(site: Site, node: Node) -> list[str]:
    """The inputs of a node inside a pair that hold phases, as opposed to weights and constants."""
    if node.opaque:
        return [name for name in node.inputs if not site.graph.tensor(name).constant][:1]
    if role(node) != "elementwise":
        return list(node.inputs[OPS[node.op].data][: None if node.op == "ConcatV2" else 1])
    result = site.type(node.output).shape

    def has_batch(name: str) -> bool:
        shape = site.type(name).shape
        return not (
            shape is not None and result and (len(shape) < len(result) or shape[0] != result[0])
        )

    varying = [name for name in node.inputs if not site.graph.tensor(name).constant]
    return [name for name in varying if has_batch(name)] or varying[:1]


@dataclass(frozen=True)
class InnerOp:
    """An op inside a pair. `block` has an entry for each axis of its `sources`."""

    site: Site
    node: Node
    sources: Sequence[str]
    block: Sequence[int]

    @cached_property
    def blocked(self) -> list[int]:
        return [0, *(axis for axis, size in enumerate(self.block) if size > 1)]

    @cached_property
    def view(self) -> View | None:
        return view_of(self.site.graph, self.node, len(self.block), keep=self.blocked)

    @cached_property
    def conv(self) -> Conv | None:
        return self.site.conv_parts(self.node) if role(self.node) == "conv" else None

    @cached_property
    def along(self) -> set[int] | None:
        return axes_along(self.site, self.node, len(self.block))

    @property
    def block_after(self) -> Sequence[int]:
        return self.view.forward(self.block, 1) if self.view else self.block

    @cached_property
    def margins(self) -> Margins:
        """What the op pads, counted in cells outside the pair."""
        if self.conv:
            return times(conv_margins(self.site, self.conv), self.block)
        if self.node.op == "Pad":
            return times(amounts(self.site.graph.call(self.node), 1), self.block)
        return [NONE] * len(self.block)

    def dilated(self, x: str) -> Conv:
        """The convolution as it is outside the pair, apart from its padding."""
        conv = self.site.conv_parts(self.node)
        geometry = conv.geometry
        dilations = tuple(d * self.block[a] for a, d in zip(geometry.axes, geometry.dilations))
        return replace(conv, x=x, geometry=replace(geometry, dilations=dilations))

    @cached_property
    def special_axes(self) -> set[int]:
        """The axes along which the op does not do the same everywhere, such as the channels."""
        node, rank = self.node, len(self.block)
        if self.conv:
            return {self.conv.geometry.channel_axis}
        if self.along is not None:
            return self.along
        if self.view:
            dropped = {axis for axis in range(rank) if axis not in self.view.origins}
            return dropped if self.view.origins[:1] == (0,) else dropped | {0}
        if node.op == "Pad":
            return set() if self.margins[0] == NONE else {0}
        if node.op == "ConcatV2":
            axis = self.site.value(node.inputs[-1])
            # An operand that is not among the sources would stay behind as phases.
            left_behind = {0} if set(node.inputs[:-1]) - set(self.sources) else set()
            return {0 if axis is None else axis.item() % rank} | left_behind
        axes = {node.quant.axis} if node.quant and node.quant.axis is not None else set()
        for name in set(node.inputs) - set(self.sources):
            shape = self.site.type(name).shape
            if role(node) == "channelwise":
                axes |= {channel_axis(node, rank)} if shape != () else set()
            elif shape is None or len(shape) > rank:
                axes.add(0)
            else:
                axes |= {axis for axis, n in enumerate(shape, rank - len(shape)) if n != 1}
        return axes

    def obstacle(self) -> tuple[str, str] | None:
        """The demand that this op fails, if any, and what was found."""
        node = self.node
        if node.opaque:
            return KNOWN_OPS, f"{node.name} ({node.op}) is an op that convlab does not know"
        moves = (self.view or node.op == "Pad") and not node.quant
        copied = node.op == "ConcatV2" or self.along is not None
        if not (moves or copied or role(node) in ("conv", "elementwise", "channelwise")):
            requantizes = " that requantizes" if node.quant and role(node) == "move" else ""
            return KNOWN_OPS, f"{node.name} is a {node.op}{requantizes}"
        if self.conv:
            for axis, stride in zip(self.conv.geometry.axes, self.conv.geometry.strides):
                if stride > 1 and self.block[axis] > 1:
                    block = self.block[axis]
                    return (
                        UNIT_STRIDE,
                        f"{node.name} has stride {stride} on axis {axis}, with block {block}",
                    )
        if not is_fixed(self.margins):
            return (
                KNOWN_OPS,
                f"{node.name} pads by {spelled(self.margins)}, which only a run can tell",
            )
        for axis in sorted(self.special_axes.intersection(self.blocked)):
            held = "holds the phases" if axis == 0 else f"has block {self.block[axis]}"
            return PHASES_ALIKE, f"{node.name} ({node.op}) {self._acts} axis {axis}, which {held}"
        shapes = {self.site.type(name).shape for name in self.sources}
        if node.op != "ConcatV2" and len({self._phased_sizes(shape) for shape in shapes}) > 1:
            return (
                PHASES_ALIKE,
                f"{node.name} broadcasts {' with '.join(map(format_shape, shapes))}",
            )
        return None

    def _phased_sizes(self, shape: Shape | None) -> object:
        return (
            shape and len(shape) == len(self.block) and tuple(shape[axis] for axis in self.blocked)
        )

    @property
    def _acts(self) -> str:
        if self.conv:
            return "has its channels on"
        if self.along is not None:
            return "works along"
        return "moves" if self.view else "pads" if self.node.op == "Pad" else "varies along"


def copy_outside(site: Site, node: Node, operands: Sequence[str]) -> dict[str, str]:
    """Copy a node to the outside of its pair; return the new tensor for each of its outputs."""
    site.copy(node, *operands)
    return dict(zip(node.outputs, site.added[-1].outputs))


def require_movable(site: Site, inners: Sequence[InnerOp]) -> None:
    """Record the three conditions under which all of these ops can leave their pair."""
    obstacles = [(inner.node, found) for inner in inners if (found := inner.obstacle())]
    for demand in (KNOWN_OPS, UNIT_STRIDE, PHASES_ALIKE):
        failing = {node: found for node, (failed, found) in obstacles if failed == demand}
        site.require(not failing, demand, "; ".join(failing.values()), *failing)


def require_same_block(site: Site, block: Sequence[int], entry: Node, exit_: Node) -> bool:
    """`block` is that of `entry`, carried to the axes of the tensor that reaches `exit_`."""
    leaving = block_of(site, exit_, len(block))
    found = f"{spelled_block(block)} going in, {spelled_block(leaving)} coming out"
    requantizing = [node.name for node in (entry, exit_) if node.quant]
    if requantizing:
        site.require(False, "the pair keeps the quantization", f"{requantizing[0]} changes it")
    return site.require(
        list(block) == leaving, "the two block shapes are equal", found, entry, exit_
    )
