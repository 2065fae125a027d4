"""Every cell's direct sources, phase and fate, so that a picture can follow cells by itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import numpy.typing as npt

from convlab.cells.indices import fixed_shape
from convlab.cells.reads import flat_reads, reads_per_cell
from convlab.cells.taps import at_sizes_of
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.reads import Untraceable
from convlab.core.samples import fix_sizes
from convlab.core.tensors import Array
from convlab.support.errors import LimitError


@dataclass(eq=False)
class TensorMap:
    """Each array has an entry for each cell of one tensor, in flat order.

    `sources` pairs each data input of the node with the flat positions that a cell reads there,
    of shape (cells, reads), with -1 for padding. A convolution has its input, its filter (term by
    term alike) and its bias. `phase` is the batch phase of SpaceToBatchND, or -1; the input of a
    pair has the phase that it goes to, and its output the one that it came from. `padding` marks
    the zeros of a pad and their copies; `cropped` the cells that reach no output.
    """

    tensor: str
    op: str
    shape: tuple[int, ...]
    constant: bool
    phase: Array
    padding: Array
    cropped: Array
    sources: list[tuple[str, Array]] = field(default_factory=list)
    traced: bool = True  # False for an op whose reads are not known, such as a pooling


def cell_map(
    graph: Graph,
    inputs: Mapping[str, npt.ArrayLike] | None = None,
    *,
    outputs: Sequence[str] | None = None,
    most_reads: int = 2_000_000,
) -> dict[str, TensorMap]:
    """The maps of all tensors that carry data to the outputs, in execution order.

    Free sizes are those of `inputs`, or else those that `run` would choose.
    """
    given = {graph.resolve(name): np.asarray(x) for name, x in (inputs or {}).items()}
    graph = fix_sizes(at_sizes_of(graph, given))
    ends = [graph.resolve(name) for name in outputs or graph.outputs]
    needed, maps, reads = set(ends), [], 0
    for node in reversed(graph.ancestors(ends)):
        for name in (name for name in node.outputs if name in needed):
            reads += math.prod(fixed_shape(graph, name)) * reads_per_cell(graph, node)
            if reads > most_reads:
                raise LimitError(f"the cells make over {most_reads:,} reads; follow one at a time")
            maps.append(found := _unmarked(graph, node, name))
            data = [n for n in node.inputs if not graph.tensor(n).constant]
            needed.update([source for source, _ in found.sources] if found.traced else data)
    by_name = {found.tensor: found for found in reversed(maps)}
    for found in by_name.values():
        _mark_forward(graph, found, by_name)
    for name in ends:
        by_name[name].cropped[:] = False
    for found in maps:
        _mark_backward(graph, found, by_name)
    return by_name


def _unmarked(graph: Graph, node: Node, name: str) -> TensorMap:
    shape = fixed_shape(graph, name)
    size = math.prod(shape)
    marks = np.full(size, -1), np.zeros(size, bool), np.ones(size, bool)
    found = TensorMap(name, node.op, shape, graph.tensor(name).constant, *marks)
    if node.op not in ("Placeholder", "Const"):
        try:
            found.sources = flat_reads(graph, node, name, np.arange(size))
        except Untraceable:
            found.traced = False
    return found


def _mark_forward(graph: Graph, found: TensorMap, maps: Mapping[str, TensorMap]) -> None:
    node = graph.node(found.tensor)
    if not found.sources or not found.phase.size:
        return
    if role(node) == "move":
        copies = [(read < 0) | maps[name].padding[read] for name, read in found.sources]
        found.padding = np.asarray(np.hstack(copies).all(1))
    source = maps[found.sources[0][0]]
    if node.op == "SpaceToBatchND":
        batch = np.arange(found.phase.size) // math.prod(found.shape[1:])
        found.phase = batch // source.shape[0]
        return
    read = np.hstack([np.where(at < 0, -1, maps[name].phase[at]) for name, at in found.sources])
    highest = read.max(1)
    found.phase = np.where(((read == highest[:, None]) | (read < 0)).all(1), highest, -1)
    if found.shape[:1] == source.shape[:1] != () and source.shape[0] > 1:
        # Inside a pair, zeros that a Pad adds belong to their batch entry's phase as well.
        entries = source.phase.reshape(source.shape[0], -1)
        if (entries == entries[:, :1]).all():
            whole = np.repeat(entries[:, 0], found.phase.size // len(entries))
            found.phase = np.where(highest < 0, whole, found.phase)


def _mark_backward(graph: Graph, found: TensorMap, maps: Mapping[str, TensorMap]) -> None:
    for name, read in found.sources:
        used = read[~found.cropped]
        maps[name].cropped[used[used >= 0]] = False
    if not found.traced:
        for name in set(graph.node(found.tensor).inputs) & set(maps):
            maps[name].cropped[:] = False
    if found.op == "SpaceToBatchND":
        name, read = found.sources[0]
        if (maps[name].phase < 0).all():
            maps[name].phase[read[read >= 0]] = found.phase[read[:, 0] >= 0]
