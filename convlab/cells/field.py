"""The receptive field of a cell: which cells of the inputs it depends on, through a whole model.

Deep in a model there are too many reads to list, so this walk carries a mask for each tensor. A
mask broadcasts to its tensor, and has length 1 on every axis along which it does not vary.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from convlab.cells.indices import Source, all_cells, compact, fixed_shape
from convlab.cells.reads import direct_reads
from convlab.core.graph import Graph
from convlab.core.op import UnknownRank, op_of
from convlab.core.reads import Untraceable, ravel
from convlab.core.tensors import Array, format_shape
from convlab.support.errors import ConvlabError

_ALL = np.array(True)


@dataclass(frozen=True, eq=False)
class Field:
    """A mask for each input. It follows from the wiring alone: a weight of 0 still reads its cell.

    The nodes in `assumed` were taken to read all of an operand, so with them it is an upper bound.
    """

    masks: dict[str, Array]
    assumed: tuple[str, ...]


def receptive_field(graph: Graph, tensor: str, cell: Sequence[int]) -> Field:
    """The inputs must have fixed sizes."""
    shape = fixed_shape(graph, tensor)
    if len(cell) != len(shape) or not all(0 <= at < size for at, size in zip(cell, shape)):
        raise ConvlabError(f"{tensor!r} is {format_shape(shape)}, and has no cell {list(cell)}")
    masks = {tensor: np.zeros(shape, bool)}
    masks[tensor][tuple(cell)] = True
    assumed = []
    for node in reversed(graph.ancestors([tensor])):
        operands = {name for name in node.inputs if _varies(graph, name)}
        for result in node.outputs if operands else ():
            if result not in masks or not _varies(graph, result):
                continue
            reached = _reached(graph, result, masks.pop(result), operands)
            if unknown := operands - {name for name, _ in reached}:
                assumed.append(node.name)
            for name, mask in [*reached, *((name, _ALL) for name in unknown)]:
                if mask.any():
                    masks[name] = compact(masks[name] | mask if name in masks else mask)
    found = {n: np.broadcast_to(masks.get(n, False), fixed_shape(graph, n)) for n in graph.inputs}
    return Field(found, tuple(dict.fromkeys(assumed)))


def _varies(graph: Graph, tensor: str) -> bool:
    """Whether the values of the inputs affect it, and not just their sizes."""
    return not graph.tensor(tensor).constant and graph.known(tensor) is None


def _reached(graph: Graph, result: str, mask: Array, operands: set[str]) -> list[tuple[str, Array]]:
    """What the masked cells read in those of the operands for which that can be told."""
    node = graph.node(result)
    try:
        shapes = {name: fixed_shape(graph, name) for name in operands}
        shape = fixed_shape(graph, result)
        if reach := op_of(node).reach:
            found = reach(graph.call(node), np.broadcast_to(mask, shape)).items()
            named = [(node.inputs[index], read) for index, read in found]
            return [(n, _folded(read, shapes[n])) for n, read in named if n in operands]
        sources = direct_reads(graph, result, all_cells(shape), len(shape))
    except (Untraceable, UnknownRank):  # a size or an axis depends on the data
        return []
    mask = _with_rank(mask, len(shape))
    return [(s.tensor, _through(mask, s, shapes[s.tensor])) for s in sources if s.tensor in shapes]


def _with_rank(array: Array | np.bool, rank: int) -> Array:
    return np.reshape(array, (1,) * (rank - np.ndim(array)) + np.shape(array))


def _folded(mask: Array, shape: Sequence[int]) -> Array:
    """The mask of an operand that was broadcast to give this one."""
    mask = _with_rank(mask.any(tuple(range(mask.ndim - len(shape)))), len(shape))
    return np.asarray(mask.any(tuple(a for a, n in enumerate(shape) if n == 1), keepdims=True))


def _through(mask: Array, source: Source, shape: Sequence[int]) -> Array:
    """The cells of the source that the masked cells read.

    Most ops treat their axes apart: a row of the result reads certain rows, whatever the column.
    So the mask is carried over one group of linked axes at a time, which keeps the work small.
    """
    if not shape:
        return np.asarray((mask & source.inside).any())
    rank = max(mask.ndim, *map(np.ndim, source.cells))  # a window's axes come first
    mask, cells = _with_rank(mask, rank), [_with_rank(index, rank) for index in source.cells]
    groups = _linked_axes(cells)
    used = [axis for own, _ in groups for axis in own]
    unused = [axis for axis in range(rank) if axis not in used]
    mask = np.asarray(mask.any(tuple(unused), keepdims=True))
    lengths = [math.prod(mask.shape[axis] for axis in own) for own, _ in groups]
    carried, sizes = mask.transpose(used + unused).reshape(lengths), []
    for index, (own, theirs) in enumerate(groups):
        numbered = [size if axis in own else 1 for axis, size in enumerate(mask.shape)]
        readers = np.arange(lengths[index]).reshape(numbered)
        rows, read = np.moveaxis(carried, index, 0), [shape[axis] for axis in theirs]
        rows = _scattered(rows, readers, [cells[axis] for axis in theirs], read)
        carried = np.moveaxis(rows, 0, index)
        sizes += read if len(rows) > 1 else [1] * len(read)
    return carried.reshape(sizes).transpose(np.argsort([a for _, axes in groups for a in axes]))


def _linked_axes(cells: Sequence[Array]) -> list[tuple[list[int], list[int]]]:
    """Groups of the reader's axes, each with the source's axes whose indices vary along them."""
    groups: list[tuple[list[int], list[int]]] = []
    for axis, index in enumerate(cells):
        own, theirs = {a for a, length in enumerate(index.shape) if length > 1}, [axis]
        for group in [group for group in groups if own.intersection(group[0])]:
            groups.remove(group)
            own, theirs = own.union(group[0]), group[1] + theirs
        groups.append((sorted(own), sorted(theirs)))
    return groups


def _scattered(rows: Array, readers: Array, cells: Sequence[Array], shape: Sequence[int]) -> Array:
    """A row for each cell of `shape`: the union of its readers' rows. One, if all are the same."""
    inside = np.asarray(rows.reshape(len(rows), -1).any(1))[readers]
    for index, size in zip(cells, shape):
        inside = inside & (index >= 0) & (index < size)
    read, readers = (
        np.broadcast_to(a, inside.shape)[inside] for a in (ravel(cells, shape), readers)
    )
    counts = np.bincount(read, minlength=math.prod(shape))
    if len(rows) == 1 and counts.all():
        return rows
    found = np.zeros((len(counts), *rows.shape[1:]), bool)
    if counts.max(initial=0) > 1:
        starts = (np.cumsum(counts) - counts)[counts > 0]
        found[counts > 0] = np.logical_or.reduceat(rows[readers[np.argsort(read)]], starts)
    else:
        found[read] = rows[readers]
    return found
