"""Other spellings of one convolution. Rules apply them, and so do writers that need one."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from convlab.core.builder import Builder, Operand
from convlab.core.conv import Conv
from convlab.core.geometry import Pairs, span
from convlab.core.graph import Graph
from convlab.core.node import Node


def group_count(graph: Graph, node: Node) -> int | None:
    """Into how many groups a convolution's channels fall; None if only a run can tell."""
    conv = graph.conv(node)
    shape = graph.type(node.output if conv.transposed else conv.x).shape
    each = graph.call(node).shape(1, len(conv.geometry.kernel) + 2)[-2]
    channels = shape[conv.geometry.channel_axis] if shape else None
    count = each if conv.depthwise else channels and channels // each
    return count if isinstance(count, int) else None


def transposed_crops(graph: Graph, node: Node) -> Pairs | None:
    """What a transposed convolution crops from all the cells that its input reaches.

    A negative amount adds cells that only the bias fills. None if only a run can tell.
    """
    conv, result = graph.conv(node), graph.type(node.output).shape
    geometry, shape = conv.geometry, graph.type(conv.x).shape
    if shape is None or result is None or 0 in result:
        return None
    crops = []
    steps = zip(geometry.axes, geometry.strides, geometry.spans, geometry.pads(result))
    for axis, stride, reach, (front, back) in steps:
        whole = (shape[axis] - 1) * stride + reach
        crops.append((front, back if stride == 1 else whole - front - result[axis]))
    return tuple(crops) if all(isinstance(n, int) for pair in crops for n in pair) else None


def can_spread(b: Builder, x: str) -> bool:
    shape = b.type(x).shape
    return shape is not None and all(isinstance(size, int) for size in shape[1:])


def spread(b: Builder, x: str, steps: Sequence[int], name: str, flat: bool = False) -> str:
    """Put step − 1 zeros behind each cell, axis by axis. Only the first size may be free.

    This takes one more axis, unless the axes in front are made `flat` for it.
    """
    for axis, step in enumerate(steps):
        if step > 1:
            shape = [size if isinstance(size, int) else -1 for size in b.shape(x)]
            lead = [-1] if flat else shape[: axis + 1]
            rest = shape[axis + 1 :]
            x = b.op("Reshape", x, [*lead, 1, *rest], name=f"{name}/cells")
            zeros = [*[(0, 0)] * len(lead), (0, step - 1), *[(0, 0)] * len(rest)]
            x = b.pad(x, zeros, f"{name}/zeros")
            shape[axis] *= step
            x = b.op("Reshape", x, shape, name=f"{name}/spread")
    return x


def with_filled_kernel(b: Builder, conv: Conv, dilations: Sequence[int], name: str) -> Conv:
    """The convolution with smaller dilations, which divide its own, and zeros in its filter."""
    geometry = conv.geometry
    steps = [
        old // new if n > 1 else 1
        for n, old, new in zip(geometry.kernel, geometry.dilations, dilations)
    ]
    weights = conv.filter
    if max(steps) > 1:
        weights = spread(b, weights, steps, f"{name}/filter")
        crops = [*((0, step - 1) for step in steps), (0, 0), (0, 0)]
        weights = b.crop(weights, crops, f"{name}/filter")
    kernel = tuple(map(span, geometry.kernel, steps))
    geometry = replace(geometry, kernel=kernel, dilations=tuple(dilations))
    return replace(conv, filter=weights, geometry=geometry)


def as_chain(b: Builder, conv: Conv, name: str) -> str:
    """Add a dilated convolution of stride 1 as a plain one between SpaceToBatchND and its inverse.

    The back is filled up to a multiple of the block. For free sizes the graph computes by how much.
    """
    geometry, shape = conv.geometry, b.shape(conv.x)
    count = geometry.axes.stop - 1
    block = np.array(geometry.all_axes(geometry.dilations, 1)[1 : count + 1], "int32")
    margins = np.array(geometry.all_axes(geometry.pads(shape), (0, 0))[1 : count + 1], "int32")
    # Cutting off input cells is the same as cropping the outputs that would have read them.
    amounts: list[Operand] = [np.maximum(margins, 0), np.maximum(-margins, 0)]
    padded, at_back = np.maximum(margins, 0).sum(1, dtype="int32"), np.array([0, 1], "int32")
    sizes = [size if n > 1 else 0 for size, n in zip(shape[1:], block)]
    if all(isinstance(size, int) for size in sizes):
        fill = np.outer(-(np.array(sizes) + padded) % block, at_back).astype("int32")
        amounts = [fill + each for each in amounts]
    else:
        free = b.op(
            "Slice", b.op("Shape", conv.x, name=f"{name}/shape"), [1], [count], name=f"{name}/sizes"
        )
        short = b.op(
            "FloorMod", b.op("Sub", -padded, free, name=f"{name}/sub"), block, name=f"{name}/mod"
        )
        filling = b.mul(b.expand_dims(short, 1, f"{name}/column"), at_back, f"{name}/fill")
        amounts = [b.add(filling, each, f"{name}/amounts") for each in amounts]
    plain = replace(geometry, dilations=(1,) * len(geometry.kernel), padding="VALID")
    y = b.add_conv(
        replace(conv, x=b.op("SpaceToBatchND", conv.x, block, amounts[0]), geometry=plain), name
    )
    return b.op("BatchToSpaceND", y, block, amounts[1])


def as_convolution(
    b: Builder, conv: Conv, crops: Pairs, groups: int, name: str, flat: bool = False
) -> Conv:
    """A transposed convolution as that of its input, spread out, with the mirrored filter."""
    geometry, rank = conv.geometry, len(conv.geometry.kernel)
    x = spread(b, conv.x, geometry.all_axes(geometry.strides, 1), name, flat)
    weights = b.op("ReverseV2", conv.filter, np.arange(rank, dtype="int32"), name=f"{name}/mirror")
    weights = _swapped_channels(b, weights, 1 if conv.depthwise else groups, f"{name}/filter")
    pads = [
        (reach - 1 - front, reach - 1 - back - (stride - 1))  # the last cell's zeros are padding
        for reach, stride, (front, back) in zip(geometry.spans, geometry.strides, crops)
    ]
    geometry = replace(geometry, strides=(1,) * rank)
    geometry = replace(geometry, padding=geometry.name_padding(pads, b.shape(x)))
    return replace(conv, x=x, filter=weights, geometry=geometry, depthwise=False, sizes=None)


def _swapped_channels(b: Builder, weights: str, groups: int, name: str) -> str:
    """A filter in which inputs and outputs have changed places, within each group."""
    *kernel, rows, columns = b.type(weights).static_shape or ()
    axes = range(len(kernel))
    if groups == 1:
        return b.transpose(weights, [*axes, len(axes) + 1, len(axes)], name)
    weights = b.op("Reshape", weights, [-1, rows, groups, columns // groups], name=name)
    weights = b.transpose(weights, [0, 3, 2, 1], name)
    return b.op("Reshape", weights, [*kernel, columns // groups, groups * rows], name=name)
