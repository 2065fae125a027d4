"""Which cells of its inputs each cell of a node's result reads."""

import math
from collections.abc import Sequence

import numpy as np

from convlab.cells.cells import (
    Cells,
    Read,
    Untraceable,
    all_cells,
    compact,
    fixed_shape,
    ravel,
    unravel,
    within,
)
from convlab.cells.moves import moved_from
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import channel_axis, role
from convlab.core.tensors import Array


def direct_reads(graph: Graph, node: Node, tensor: str, cells: Cells) -> list[Read]:
    """What these cells of `tensor` read, for any move, elementwise or channelwise node."""
    shape = fixed_shape(graph, tensor)
    if role(node) == "move":
        return moved_from(graph, node, tensor, cells)
    if role(node) == "elementwise":
        return [Read(name, _broadcast(cells, fixed_shape(graph, name))) for name in node.inputs]
    if role(node) != "channelwise":
        raise Untraceable(f"{node.op} is neither data movement, convolution nor elementwise")
    channel = cells[channel_axis(node, len(shape)) :][:1]
    others = [Read(n, _broadcast(channel, fixed_shape(graph, n))) for n in node.inputs[1:]]
    return [Read(node.inputs[0], cells), *others]


def _broadcast(cells: Cells, shape: Sequence[int]) -> Cells:
    return tuple(c if n > 1 else 0 for c, n in zip(cells[len(cells) - len(shape) :], shape))


def window_lengths(graph: Graph, node: Node) -> tuple[int, ...]:
    """What a convolution sums over: its kernel axes, and the channels that one cell reads."""
    *kernel, reads, _ = fixed_shape(graph, node.inputs[1])
    return (*kernel, 1 if "Depthwise" in node.op else reads)


def window_reads(graph: Graph, node: Node, cells: Cells, rank: int) -> tuple[Read, Read]:
    """The input and filter cells whose products a convolution sums.

    The cells must broadcast to `rank` axes. The result has further axes in front of those, one for
    each kernel axis and one for the channels read.
    """
    conv = graph.conv(node)
    geometry, shape = conv.geometry, fixed_shape(graph, conv.x)
    *_, reads, writes = fixed_shape(graph, conv.filter)
    lengths = window_lengths(graph, node)
    *taps, depth = all_cells((*lengths, *[1] * rank))[: len(lengths)]
    source, out = list(cells), cells[geometry.channel_axis]
    steps = zip(geometry.axes, taps, geometry.strides, geometry.dilations, geometry.pads(shape))
    for axis, tap, stride, dilation, (front, _) in steps:
        source[axis] = cells[axis] * stride + tap * dilation - front
    if conv.depthwise:
        source[geometry.channel_axis] = out // writes
        weight = (*taps, out // writes, compact(out % writes))
    else:
        per_group = writes // (shape[geometry.channel_axis] // reads)
        source[geometry.channel_axis] = compact(out // per_group) * reads + depth
        weight = (*taps, depth, out)
    inside = within(tuple(source), shape, geometry.axes)
    return Read(conv.x, tuple(source), inside), Read(conv.filter, weight)


def reads_per_cell(graph: Graph, node: Node) -> int:
    return math.prod(window_lengths(graph, node)) if role(node) == "conv" else 1


def flat_reads(graph: Graph, node: Node, tensor: str, flat: Array) -> list[tuple[str, Array]]:
    """For each data input, the flat positions that each cell reads there; -1 is padding."""
    cells = tuple(unravel(flat, fixed_shape(graph, tensor)))
    if role(node) == "conv":
        conv, lengths = graph.conv(node), (*window_lengths(graph, node), len(flat))
        reads = [(read, lengths) for read in window_reads(graph, node, cells, 1)]
        if conv.bias:
            reads.append((Read(conv.bias, (cells[conv.geometry.channel_axis],)), (len(flat),)))
    else:
        reads = [(read, (len(flat),)) for read in direct_reads(graph, node, tensor, cells)]
    listed = []
    for read, shape in reads:
        positions = np.where(read.inside, ravel(read.cells, fixed_shape(graph, read.tensor)), -1)
        terms = math.prod(shape[:-1])
        listed.append((read.tensor, np.broadcast_to(positions, shape).reshape(terms, -1).T))
    return listed
