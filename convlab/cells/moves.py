"""Which cell a data-movement op copies into each cell of its result."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from convlab.cells.cells import (
    Cells,
    Read,
    Untraceable,
    compact,
    fixed_shape,
    gather,
    ravel,
    unravel,
    within,
)
from convlab.core.execute import constant_value, run_node
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import OPS
from convlab.core.tensors import Array, Tensor
from convlab.ops.borders import strided_index


def mixed_axes(graph: Graph, node: Node) -> range:
    """The axes of a move's result whose index arrays `direct_reads` may multiply out."""
    shape = fixed_shape(graph, node.output)
    if node.op.endswith("ND"):
        return range(len(_operand(graph, node, node.inputs[1])) + 1)
    if _FORMULAS.get(node.op) is _reshape:
        sizes = [[n for n in s if n != 1] for s in (shape, fixed_shape(graph, node.inputs[0]))]
        return range(len(shape) * (sizes[0] != sizes[1]))
    return range(len(shape) * (node.op not in _FORMULAS))


def moved_from(graph: Graph, node: Node, tensor: str, cells: Cells) -> list[Read]:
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
        reads.append(Read(node.inputs[at], tuple(map(compact, unravel(flat, shape))), inside))
    return reads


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
        flat = ravel([cells[axis] for axis in merged], [move.result[axis] for axis in merged])
        for axis, cell in zip(split, unravel(flat, [move.source[axis] for axis in split])):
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
    *phases, batch = map(compact, unravel(cells[0], [*block, move.source[0]]))
    spatial = zip(cells[1:], block, phases, paddings)
    fine = [cell * size + phase - front for cell, size, phase, (front, _) in spatial]
    return [batch, *fine, *cells[len(block) + 1 :]]


def _batch_to_space(move: _Move, cells: Cells) -> list[Any]:
    block, crops = move.operand(1), move.operand(2)
    split = [divmod(cell + front, size) for cell, size, (front, _) in zip(cells[1:], block, crops)]
    batch = ravel([*(phase for _, phase in split), cells[0]], [*block, move.result[0]])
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
