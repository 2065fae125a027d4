"""Where the cells of a node's result come from.

Cells are given as one index array for each axis, and the arrays broadcast against each other. One
cell is a tuple of scalars. All cells are an open mesh, so the work grows with the axes' lengths and
not with their product.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from convlab.errors import ConvlabError
from convlab.execute import constant_value, run_node
from convlab.graph import Graph
from convlab.node import Node
from convlab.ops import OPS, channel_axis, role
from convlab.ops.borders import strided_index
from convlab.tensors import Array, Tensor

Cells: TypeAlias = tuple[Any, ...]


class Untraceable(ConvlabError):
    """Which cells an op reads depends on the data, or on sizes that are free."""


@dataclass(frozen=True)
class Read:
    """Cells of a tensor. Where `inside` is false they are not read, and may lie outside it."""

    tensor: str
    cells: Cells
    inside: Any = True


def fixed_shape(graph: Graph, tensor: str) -> tuple[int, ...]:
    shape = graph.type(tensor).static_shape
    if shape is None:
        raise Untraceable(f"the shape of {tensor!r} depends on the data: {graph.type(tensor)}")
    return shape


def all_cells(shape: Sequence[int]) -> Cells:
    return tuple(np.indices(shape, "int32", sparse=True))


def compact(values: Any) -> Any:
    """The same array under broadcasting, without the axes along which it does not vary."""
    for axis, size in enumerate(np.shape(values)):
        if size > 1:
            before = (slice(None),) * axis
            first = values[(*before, slice(1))]
            if (values[(*before, slice(-1, None))] == first).all() and (values == first).all():
                values = first
    return values


def within(cells: Cells, shape: Sequence[int], axes: Sequence[int]) -> Any:
    inside: Any = True
    for axis in axes:
        inside = inside & compact((cells[axis] >= 0) & (cells[axis] < shape[axis]))
    return inside


def gather(values: Array, cells: Cells) -> Array:
    """The values at these cells; those outside get the nearest one's."""
    return np.asarray(values[tuple(np.clip(c, 0, n - 1) for c, n in zip(cells, values.shape))])


def direct_reads(graph: Graph, node: Node, tensor: str, cells: Cells) -> list[Read]:
    """What these cells of `tensor` read, for any move, elementwise or channelwise node."""
    shape = fixed_shape(graph, tensor)
    if role(node) == "move":
        return _moved(graph, node, tensor, cells)
    if role(node) == "elementwise":
        return [Read(name, _broadcast(cells, fixed_shape(graph, name))) for name in node.inputs]
    channel = cells[channel_axis(node, len(shape)) :][:1]
    others = [Read(n, _broadcast(channel, fixed_shape(graph, n))) for n in node.inputs[1:]]
    return [Read(node.inputs[0], cells), *others]


def _broadcast(cells: Cells, shape: Sequence[int]) -> Cells:
    return tuple(c if n > 1 else 0 for c, n in zip(cells[len(cells) - len(shape) :], shape))


def window_reads(graph: Graph, node: Node, cells: Cells, rank: int) -> tuple[Read, Read]:
    """The input and filter cells whose products a convolution sums.

    The cells must broadcast to `rank` axes. The result has further axes in front of those, one for
    each kernel axis and one for the channels read.
    """
    conv = graph.conv(node)
    geometry, shape = conv.geometry, fixed_shape(graph, conv.x)
    *kernel, reads, writes = fixed_shape(graph, conv.filter)
    lengths = (*kernel, 1 if conv.depthwise else reads)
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


def mixed_axes(graph: Graph, node: Node) -> range:
    """The axes of a move's result whose index arrays `direct_reads` may multiply out."""
    shape = fixed_shape(graph, node.output)
    if node.op.endswith("ND"):
        return range(len(_operand(graph, node, node.inputs[1])) + 1)
    if _FORMULAS.get(node.op) is _reshape:
        sizes = [[n for n in s if n != 1] for s in (shape, fixed_shape(graph, node.inputs[0]))]
        return range(len(shape) * (sizes[0] != sizes[1]))
    return range(len(shape) * (node.op not in _FORMULAS))


def _moved(graph: Graph, node: Node, tensor: str, cells: Cells) -> list[Read]:
    formula = _FORMULAS.get(node.op)
    if formula is None:
        return _by_kernel(graph, node, tensor, cells)
    move = _Move(graph, node, fixed_shape(graph, node.inputs[0]), fixed_shape(graph, tensor))
    source = tuple(map(compact, formula(move, cells)))
    pads = node.op in ("Pad", "SpaceToBatchND")
    return [Read(node.inputs[0], source, within(source, move.source, range(len(source) * pads)))]


def _operand(graph: Graph, node: Node, name: str) -> Array:
    value = constant_value(graph, name)
    if value is None:
        raise Untraceable(f"which cells {node.name!r} reads depends on the value of {name!r}")
    return value


def _by_kernel(graph: Graph, node: Node, tensor: str, cells: Cells) -> list[Read]:
    """Number the cells of the data inputs from 1, and let the op's kernel move the numbers."""
    data = range(len(node.inputs))[OPS[node.op].data]
    operands, starts, start = [], {}, 1
    for at, name in enumerate(node.inputs):
        if at in data:
            shape, starts[at] = fixed_shape(graph, name), start
            start += math.prod(shape)
            operands.append(Tensor.of(np.arange(starts[at], start).reshape(shape)))
        else:
            operands.append(Tensor.of(_operand(graph, node, name)))
    plain = Node(node.name, node.op, node.inputs, node.attrs, node.outputs)
    numbers = gather(run_node(plain, operands)[node.outputs.index(tensor)], cells)
    reads = []
    for at, start in starts.items():
        shape, flat = fixed_shape(graph, node.inputs[at]), numbers - start
        inside = compact((flat >= 0) & (flat < math.prod(shape)))
        reads.append(Read(node.inputs[at], tuple(map(compact, _unravel(flat, shape))), inside))
    return reads


def _unravel(flat: Any, shape: Sequence[int]) -> list[Any]:
    """Like np.unravel_index, but a position out of range shows on the first axis."""
    cells = []
    for size in shape[:0:-1]:
        flat, cell = divmod(flat, max(size, 1))
        cells.append(cell)
    return [flat, *cells[::-1]][: len(shape)]


def _ravel(cells: Sequence[Any], shape: Sequence[int]) -> Any:
    flat: Any = 0
    for cell, size in zip(cells, shape):
        flat = flat * size + cell
    return flat


@dataclass(frozen=True)
class _Move:
    graph: Graph
    node: Node
    source: tuple[int, ...]
    result: tuple[int, ...]

    def operand(self, index: int) -> Any:
        return _operand(self.graph, self.node, self.node.inputs[index]).tolist()


def _reshape(move: _Move, cells: Cells) -> list[Any]:
    """Regroup only the runs of axes that the reshape merges or splits."""
    source: list[Any] = [0] * len(move.source)
    ours = [axis for axis, size in enumerate(move.result) if size != 1]
    theirs = [axis for axis, size in enumerate(move.source) if size != 1]
    while ours and 0 not in move.source:
        merged, split = [ours.pop(0)], [theirs.pop(0)]
        while gap := _count(move.result, merged) - _count(move.source, split):
            (split if gap > 0 else merged).append((theirs if gap > 0 else ours).pop(0))
        flat = _ravel([cells[axis] for axis in merged], [move.result[axis] for axis in merged])
        for axis, cell in zip(split, _unravel(flat, [move.source[axis] for axis in split])):
            source[axis] = cell
    return source


def _count(shape: Sequence[int], axes: Sequence[int]) -> int:
    return math.prod(shape[axis] for axis in axes)


def _transpose(move: _Move, cells: Cells) -> list[Any]:
    order = [axis % len(cells) for axis in move.operand(1)]
    return [cells[order.index(axis)] for axis in range(len(cells))]


def _strided_slice(move: _Move, cells: Cells) -> list[Any]:
    operands = [Tensor.of(np.array(move.operand(index))) for index in (1, 2, 3)]
    call = move.graph.call(move.node)
    call.inputs = [call.inputs[0], *operands]
    source: list[Any] = []
    remaining = iter(cells)
    for entry in strided_index(call):
        if entry is None:
            next(remaining)
            continue
        kept = range(move.source[len(source)])[entry]
        source.append(kept.start + kept.step * next(remaining) if isinstance(kept, range) else kept)
    return source


def _space_to_batch(move: _Move, cells: Cells) -> list[Any]:
    block, paddings = move.operand(1), move.operand(2)
    *phases, batch = map(compact, _unravel(cells[0], [*block, move.source[0]]))
    spatial = zip(cells[1:], block, phases, paddings)
    fine = [cell * size + phase - front for cell, size, phase, (front, _) in spatial]
    return [batch, *fine, *cells[len(block) + 1 :]]


def _batch_to_space(move: _Move, cells: Cells) -> list[Any]:
    block, crops = move.operand(1), move.operand(2)
    split = [divmod(cell + front, size) for cell, size, (front, _) in zip(cells[1:], block, crops)]
    batch = _ravel([*(phase for _, phase in split), cells[0]], [*block, move.result[0]])
    return [batch, *(coarse for coarse, _ in split), *cells[len(block) + 1 :]]


# The moves of chains have formulas, which work per axis. The others run their kernels.
_FORMULAS: Mapping[str, Callable[[_Move, Cells], list[Any]]] = {
    **dict.fromkeys(["Identity", "Reshape", "ExpandDims", "Squeeze"], _reshape),
    "Transpose": _transpose,
    "Pad": lambda move, cells: [c - front for c, (front, _) in zip(cells, move.operand(1))],
    "Slice": lambda move, cells: [c + start for c, start in zip(cells, move.operand(1))],
    "StridedSlice": _strided_slice,
    "SpaceToBatchND": _space_to_batch,
    "BatchToSpaceND": _batch_to_space,
}
