"""Every cell's phase and fate, so that a picture can colour them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from convlab.cells.indices import fixed_shape
from convlab.cells.reads import window_lengths
from convlab.cells.trace import NO_CELLS, Visit, trace
from convlab.core.graph import Graph
from convlab.core.op import role
from convlab.core.tensors import Array
from convlab.support.errors import LimitError


@dataclass(eq=False)
class TensorMap:
    """Each array has an entry for each cell of one tensor, in flat order.

    `phase` is the batch phase of SpaceToBatchND, or -1; the input of a pair has the phase that it
    goes to, and its output the one that it came from. `padding` marks the zeros of a pad and their
    copies; `cropped` the cells that reach no output.
    """

    phase: Array
    padding: Array
    cropped: Array


def cell_map(
    graph: Graph, outputs: Sequence[str] = (), most_reads: int = 2_000_000
) -> dict[str, TensorMap]:
    """The maps of all tensors that carry data to the outputs, in a graph of fixed sizes."""
    ends = outputs or graph.outputs
    sizes = _sizes(graph, ends, most_reads)
    visits = list(trace(graph, {name: np.arange(size) for name, size in sizes.items()}))
    maps = {
        name: TensorMap(np.full(size, -1), np.zeros(size, bool), np.full(size, name not in ends))
        for name, size in sizes.items()
    }
    for visit in reversed(visits):
        if visit.sources and visit.flat.size:
            _mark_forward(graph, visit, maps)
    for visit in visits:
        _mark_backward(graph, visit, maps)
    return maps


def _sizes(graph: Graph, ends: Sequence[str], most_reads: int) -> dict[str, int]:
    """How many cells each tensor to map has. The maps go on behind ops that end a trail."""
    sizes: dict[str, int] = {}
    reads, starts = 0, list(ends)
    while starts:
        for visit in trace(graph, {starts.pop(): NO_CELLS}, ends_at=sizes.__contains__):
            if visit.tensor in sizes:
                continue
            node = graph.node(visit.tensor)
            sizes[visit.tensor] = math.prod(fixed_shape(graph, visit.tensor))
            reads += sizes[visit.tensor] * math.prod(window_lengths(graph, node))
            if reads > most_reads:
                raise LimitError(f"the cells make over {most_reads:,} reads; follow one at a time")
            if visit.obstacle:
                starts += [name for name in node.inputs if not graph.tensor(name).constant]
    return sizes


def _mark_forward(graph: Graph, visit: Visit, maps: Mapping[str, TensorMap]) -> None:
    node, marks, (first, _) = graph.node(visit.tensor), maps[visit.tensor], visit.sources[0]
    batch, batch_before = (fixed_shape(graph, name)[:1] for name in (visit.tensor, first))
    if role(node) == "move":
        copies = [(read < 0) | maps[name].padding[read] for name, read in visit.sources]
        marks.padding = np.asarray(np.hstack(copies).all(1))
    if node.op == "SpaceToBatchND":
        marks.phase = visit.flat // (visit.flat.size // batch[0]) // batch_before[0]
        return
    read = np.hstack([np.where(at < 0, -1, maps[name].phase[at]) for name, at in visit.sources])
    highest = read.max(1)
    marks.phase = np.where(((read == highest[:, None]) | (read < 0)).all(1), highest, -1)
    if batch == batch_before and batch > (1,):
        # Inside a pair, zeros that a Pad adds belong to their batch entry's phase as well.
        entries = maps[first].phase.reshape(batch[0], -1)
        if (entries == entries[:, :1]).all():
            whole = np.repeat(entries[:, 0], marks.phase.size // len(entries))
            marks.phase = np.where(highest < 0, whole, marks.phase)


def _mark_backward(graph: Graph, visit: Visit, maps: Mapping[str, TensorMap]) -> None:
    node, marks = graph.node(visit.tensor), maps[visit.tensor]
    for name, read in visit.sources:
        used = read[~marks.cropped]
        maps[name].cropped[used[used >= 0]] = False
    if visit.obstacle:  # it may read any of them
        for name in maps.keys() & node.inputs:
            maps[name].cropped[:] = False
    elif node.op == "SpaceToBatchND":
        name, read = visit.sources[0]
        if (maps[name].phase < 0).all():
            maps[name].phase[read[read >= 0]] = marks.phase[read[:, 0] >= 0]
