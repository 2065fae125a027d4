"""The ops' formulas for what a cell reads, worked out on index arrays."""

import math

import numpy as np

from convlab.cells.indices import Source, all_cells, compact, fixed_shape, gather, within
from convlab.core.execute import constant_value, run_node
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import Call, op_of, role
from convlab.core.reads import Cells, Place, Untraceable, unravel
from convlab.core.tensors import Array, Tensor


def direct_reads(graph: Graph, tensor: str, cells: Cells, rank: int = 1) -> list[Source]:
    """What these cells read in the operands of their node. They must broadcast to `rank` axes."""
    node, shape = graph.node(tensor), fixed_shape(graph, tensor)
    formula = op_of(node).reads
    if formula is None and role(node) == "move":
        return _by_kernel(graph, tensor, cells)
    if formula is None:
        raise Untraceable(f"{node.op} is neither data movement, convolution nor elementwise")
    for name in node.inputs:
        fixed_shape(graph, name)
    call, window = with_settings(graph, node), window_lengths(graph, node)
    taps = all_cells((*window, *[1] * rank))[: len(window)] if window else ()
    sources = []
    for read in formula(call, Place(cells, shape, taps, node.outputs.index(tensor))):
        name, found = node.inputs[read.operand], tuple(map(compact, read.cells))
        inside = within(found, fixed_shape(graph, name), read.may_leave)
        for guard in read.guards:
            inside = inside & compact(guard >= 0)
        sources.append(Source(name, found, inside, read.per_tap))
    return sources


def window_lengths(graph: Graph, node: Node) -> tuple[int, ...]:
    """The axes that one cell of the node sums or pools over."""
    window = op_of(node).window(graph.call(node))
    lengths = tuple(length for length in window if isinstance(length, int))
    if len(lengths) < len(window):
        raise Untraceable(f"how many cells {node.name!r} reads depends on the data")
    return lengths


def with_settings(graph: Graph, node: Node) -> Call:
    """The node's call. A move gets the values of all operands but its data, such as paddings."""
    operands = list(graph.call(node).inputs)
    data = range(len(operands))[op_of(node).data] if role(node) == "move" else range(len(operands))
    for at, name in enumerate(node.inputs):
        if at not in data and graph.known(name) is None:
            if (value := constant_value(graph, name)) is None:
                raise Untraceable(
                    f"which cells {node.name!r} reads depends on the value of {name!r}"
                )
            operands[at] = Tensor.of(value)
    return Call(node, operands)


def numbered_by_kernel(graph: Graph, tensor: str) -> tuple[Array, list[tuple[str, int]]]:
    """What a move makes of cells that are numbered from 1, and each data input's first number."""
    node = graph.node(tensor)
    operands, starts, start = list(with_settings(graph, node).inputs), [], 1
    for at in range(len(operands))[op_of(node).data]:
        shape = fixed_shape(graph, node.inputs[at])
        starts.append((node.inputs[at], start))
        operands[at] = Tensor.of(np.arange(start, start := start + math.prod(shape)).reshape(shape))
    plain = Node(node.name, node.op, node.inputs, node.attrs, node.outputs)
    return run_node(plain, operands)[node.outputs.index(tensor)], starts


def _by_kernel(graph: Graph, tensor: str, cells: Cells) -> list[Source]:
    numbers, starts = numbered_by_kernel(graph, tensor)
    reads = []
    for name, start in starts:
        shape, flat = fixed_shape(graph, name), gather(numbers, cells) - start
        inside = compact((flat >= 0) & (flat < math.prod(shape)))
        reads.append(Source(name, tuple(map(compact, unravel(flat, shape))), inside))
    return reads
