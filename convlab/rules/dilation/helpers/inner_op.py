"""One op inside a pair: whether it can leave, and what it is outside.

Inside the pair, each batch entry holds one phase: every b-th cell, from some offset. An op can
leave if it treats all phases alike. Outside, its dilation and its padding are b times as large.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

from convlab.core.conv import Conv
from convlab.core.node import Node
from convlab.core.op import OPS, channel_axis, role
from convlab.core.respelling import group_count
from convlab.core.tensors import format_shape
from convlab.ops.padding import amounts
from convlab.rewrite import Site
from convlab.rules.dilation.helpers.axis_ops import AXIS_OPS, axes_along
from convlab.rules.helpers.margins import NONE, Margins, conv_margins, padded_conv, with_margins
from convlab.rules.helpers.nodes import rewired
from convlab.rules.helpers.views import VIEW_OPS, view_of

_COMPUTING = [op.name for op in OPS.values() if op.role in ("conv", "elementwise", "channelwise")]
LIFTABLE_OPS = (*_COMPUTING, *VIEW_OPS, *AXIS_OPS, "Pad", "ConcatV2")


def phased_inputs(site: Site, node: Node) -> list[str]:
    """The inputs of a node inside a pair that hold phases, as opposed to weights and constants."""
    varying = [name for name in node.inputs if not site.graph.tensor(name).constant]
    if node.opaque:
        return varying[:1]
    if role(node) != "elementwise":
        return list(node.inputs[OPS[node.op].data][: None if node.op == "ConcatV2" else 1])
    result = site.type(node.output).shape

    def has_batch(name: str) -> bool:
        shape = site.type(name).shape
        return shape is None or not result or (len(shape) == len(result) and shape[0] == result[0])

    return [name for name in varying if has_batch(name)] or varying[:1]


class InnerOp:
    """`sources` are the node's inputs that hold phases. `block` has an entry for each axis."""

    def __init__(self, site: Site, node: Node, sources: list[str], block: Sequence[int]) -> None:
        self.site, self.node, self.sources = site, node, sources
        # An earlier op that cannot leave the pair may have changed the rank.
        shape = site.type(sources[0]).shape
        rank = len(block if shape is None else shape)
        self.block = [*block, *[1] * rank][:rank]
        self.phased_axes = [0, *(axis for axis, size in enumerate(self.block) if size > 1)]
        self.view = (
            view_of(site.graph, node, rank, self.phased_axes) if node.op in VIEW_OPS else None
        )
        self.block_after = self.view.forward(self.block, 1) if self.view else self.block

    @cached_property
    def conv(self) -> Conv | None:
        return self.site.conv_parts(self.node) if role(self.node) == "conv" else None

    @cached_property
    def along(self) -> set[int] | None:
        return axes_along(self.site, self.node, len(self.block))

    @cached_property
    def margins(self) -> Margins:
        """What the op pads, counted in cells outside the pair."""
        if self.conv:
            return conv_margins(self.site, self.conv) * self.block
        if self.node.op == "Pad":
            return Margins(amounts(self.site.graph.call(self.node), 1)) * self.block
        return Margins([NONE] * len(self.block))

    def dilated(self, x: str) -> Conv:
        """The convolution as it is outside the pair, apart from its padding."""
        conv = self.site.conv_parts(self.node)
        geometry = conv.geometry
        dilations = tuple(d * self.block[a] for a, d in zip(geometry.axes, geometry.dilations))
        return replace(conv, x=x, geometry=replace(geometry, dilations=dilations))

    def lift(self, outside: Mapping[str, str], margins: Margins) -> dict[str, str]:
        """Add the op outside the pair, with `margins` in place of what it pads inside.

        `outside` maps each source to its counterpart there. The result does so for the outputs.
        """
        site, node, x = self.site, self.node, outside[self.sources[0]]
        if self.conv:
            groups = group_count(site.graph, node) or 1
            return {node.output: padded_conv(site, self.dilated(x), margins, node.name, groups)}
        if self.view:
            return {node.output: self.view.repeat(site, x)}
        if node.op == "Pad":
            return {node.output: with_margins(site, x, margins, node.name)}
        operands = {name: with_margins(site, outside[name], margins) for name in self.sources}
        return rewired(site, node, operands)

    @property
    def can_leave(self) -> bool:
        return not (self.why_unknown or self.why_strided or self.why_uneven)

    # Of the three reasons for which an op stays inside, at most one is not "".

    @cached_property
    def why_unknown(self) -> str:
        node = self.node
        if node.opaque:
            return f"{node.name} ({node.op}) is an op that convlab does not know"
        moves = (self.view or node.op == "Pad") and not node.quant
        copied = node.op == "ConcatV2" or self.along is not None
        if not (moves or copied or role(node) in ("conv", "elementwise", "channelwise")):
            requantizes = " that requantizes" if node.quant and role(node) == "move" else ""
            return f"{node.name} is a {node.op}{requantizes}"
        if self.conv and self.conv.transposed and not self.why_strided:
            if max(self.conv.geometry.strides) > 1:
                return f"{node.name} is a transposed convolution with a stride"
            ranked = self.site.type(self.conv.x).shape is not None
            if not (ranked and group_count(self.site.graph, node)):
                return f"only a run can tell the channels of {node.name}"
        if not (self.why_strided or self.margins.is_fixed):
            return f"{node.name} pads by {self.margins}, which only a run can tell"
        return ""

    @cached_property
    def why_strided(self) -> str:
        if self.conv:
            for axis, stride in zip(self.conv.geometry.axes, self.conv.geometry.strides):
                if stride > 1 and (block := self.block[axis]) > 1:
                    return (
                        f"{self.node.name} has stride {stride} on axis {axis}, with block {block}"
                    )
        return ""

    @cached_property
    def why_uneven(self) -> str:
        node = self.node
        if self.why_unknown or self.why_strided:
            return ""
        for axis in sorted(self.special_axes.intersection(self.phased_axes)):
            held = "holds the phases" if axis == 0 else f"has block {self.block[axis]}"
            return f"{node.name} ({node.op}) {self._verb} axis {axis}, which {held}"
        shapes = {self.site.type(name).shape for name in self.sources}
        sizes = {
            shape and len(shape) == len(self.block) and tuple(shape[a] for a in self.phased_axes)
            for shape in shapes
        }
        if node.op != "ConcatV2" and len(sizes) > 1:
            return f"{node.name} broadcasts {' with '.join(map(format_shape, shapes))}"
        return ""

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
        # An elementwise or channelwise op varies where its scales or its other operands do.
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

    @property
    def _verb(self) -> str:
        if self.conv:
            return "has its channels on"
        if self.along is not None:
            return "works along"
        return "moves" if self.view else "pads" if self.node.op == "Pad" else "varies along"
