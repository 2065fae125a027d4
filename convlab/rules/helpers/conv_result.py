"""A convolution's result as a later op sees it, perhaps through a Squeeze."""

from dataclasses import dataclass

import numpy as np

from convlab.core.conv import Conv
from convlab.core.node import Node
from convlab.core.op import channel_axis, role
from convlab.core.tensors import Array, format_shape
from convlab.rewrite import Site
from convlab.rules.helpers.views import View, behind_views, repeat_views


@dataclass(frozen=True)
class ConvResult:
    site: Site
    tensor: str
    node: Node
    conv: Conv
    views: list[View]

    @property
    def channel_axis(self) -> int | None:
        """Where the channels are in `tensor`; None if that axis was squeezed away."""
        axes: list[int | None] = list(range(len(self.conv.geometry.kernel) + 2))
        for view in self.views:
            axes = view.forward(axes, None)
        channels = self.conv.geometry.channel_axis
        return axes.index(channels) if channels in axes else None

    @property
    def rank(self) -> int:
        return len(self.site.shape(self.tensor))

    @property
    def is_bare(self) -> bool:
        """Whether the convolution only sums, with no bias, activation or rounding of its own."""
        return not (self.conv.bias or self.conv.activation or self.conv.quant)

    def require_private(self) -> None:
        self.site.require_private(self.node, *(view.node for view in self.views))

    def require_fusable(self) -> None:
        """Demand that the site's op sees the sums themselves, and that no other op does."""
        found = f"{self.node.name} ends in {self.conv.activation}" if self.conv.activation else ""
        self.site.require(not found, "no activation stands in between", found, self.node)
        self.require_private()

    def require_same_channels(self) -> None:
        """Demand that the site's op, by its data format, means the convolution's channels."""
        node, axis = self.site.node, channel_axis(self.site.node, self.rank)
        own = "squeezed away" if self.channel_axis is None else f"on axis {self.channel_axis}"
        found = (
            f"{node.name} ({node.attrs['data_format']}) has its channels on axis {axis};"
            f" those of {self.node.name} ({self.node.attrs['data_format']}) are {own}"
        )
        agree = axis == self.channel_axis
        self.site.require(agree, "the data formats agree", found, node, self.node)

    def per_channel(self, constant: Array) -> Array:
        """Demand that a constant broadcasts along the channels only; return a value for each."""
        shape = self.site.shape(self.tensor)
        channels = self.site.shape(self.node.output)[self.conv.geometry.channel_axis]
        if not isinstance(channels, int):
            raise self.site.refuse("the channel count is fixed", f"it is {channels}", self.node)
        found = f"{format_shape(constant.shape)} against {format_shape(shape)}"
        varying = [a for a, n in enumerate(constant.shape, self.rank - constant.ndim) if n != 1]
        widens = constant.ndim > self.rank or any(shape[axis] == 1 for axis in varying)
        self.site.require(not widens, "the constant does not widen the result", found)
        self.site.require(
            widens or set(varying) <= {self.channel_axis},
            "the constant is a scalar, or varies along the channels only",
            f"{found} varies along {f'axes {varying}' if varying else 'no axis'}",
        )
        return np.resize(constant, channels)

    def along_filter(self, values: Array) -> Array:
        """A value for each channel of the result, placed so as to meet that channel's weights."""
        rows, columns = (self.site.type(self.conv.filter).static_shape or ())[-2:]
        if not self.conv.transposed:
            return np.resize(values, (rows, columns) if self.conv.depthwise else columns)
        by_group = values.reshape(-1, rows).T
        return by_group.repeat(columns // by_group.shape[1], axis=1)

    def rebuilt(self, conv: Conv) -> str:
        """`tensor` as it is with another convolution in this one's place."""
        return repeat_views(self.site, self.views, self.site.add_conv(conv, self.node.name))


def conv_result(site: Site, tensor: str) -> ConvResult | None:
    node, views = behind_views(site.graph, tensor)
    if role(node) != "conv" or site.graph.tensor(tensor).constant:
        return None
    return ConvResult(site, tensor, node, site.conv_parts(node), views)


def conv_and_constant(site: Site) -> tuple[ConvResult, Array, bool] | None:
    """The operands of a binary op, if they are those two, and whether the constant comes first."""
    for side, tensor in enumerate(site.node.inputs):
        result = conv_result(site, tensor)
        if result and (constant := site.value(site.node.inputs[1 - side])) is not None:
            return result, constant, side == 1
    return None
