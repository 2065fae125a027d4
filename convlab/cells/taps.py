"""Following one cell back: the cells that it reads at every stage, and its sum written out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from convlab.cells.equations import Cell, Equation, equations
from convlab.cells.indices import fixed_shape
from convlab.cells.reads import flat_reads, reads_per_cell
from convlab.core.execute import checked_feeds, run
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.reads import Untraceable, ravel
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array, Index, format_shape
from convlab.support.display import Displayed
from convlab.support.errors import ConvlabError

_MOST_READS = 1 << 21  # of one node; deep in a real model a cell reads the whole image


@dataclass(frozen=True, eq=False)
class Stage:
    """The cells of one tensor that take part, as sorted flat positions.

    `padding` lists those among them that are zeros made by this tensor's own node. A `constant`
    stage holds weights, a bias or the like.
    """

    tensor: str
    op: str
    shape: tuple[int, ...]
    flat: Array
    padding: Array
    constant: bool

    @property
    def cells(self) -> list[Index]:
        indices = np.unravel_index(self.flat, self.shape) if self.shape else ()
        return list(zip(*(axis.tolist() for axis in indices))) if self.shape else [()]


@dataclass(frozen=True, eq=False, repr=False)
class Taps(Displayed):
    """What makes one cell. `stages` are in execution order and end with the cell itself.

    `equations` go from the cell back to the nearest convolution on each path. `stops` says for
    each tensor at which the trail ends early, why it does. The last three fields are what it
    was traced in, from which it is drawn.
    """

    cell: Cell
    value: float
    stages: Mapping[str, Stage]
    equations: tuple[Equation, ...]
    stops: Mapping[str, str]
    graph: Graph
    values: Mapping[str, Array]
    stop: Collection[str]

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.equations), *self.stops.values()])


def taps(
    graph: Graph,
    tensor: str,
    index: Sequence[int],
    inputs: Mapping[str, npt.ArrayLike] | None = None,
    *,
    values: Mapping[str, Array] | None = None,
    stop: Collection[str] = (),
) -> Taps:
    """Follow one cell back to the inputs, or to the tensors in `stop`.

    The numbers come from `inputs`, or seeded random ones. To follow many cells with one run, pass
    the result of `run(graph, keep_all=True)` as `values`.
    """
    tensor = graph.resolve(tensor)
    if values is None:
        feeds = sample_inputs(graph) if inputs is None else checked_feeds(graph, inputs)
        values = run(graph, feeds, outputs=[tensor], keep_all=True)
    graph = at_sizes_of(graph, values)
    shape = fixed_shape(graph, tensor)
    if len(index) != len(shape) or not all(-n <= at < n for at, n in zip(index, shape)):
        raise ConvlabError(f"{tensor!r} is {format_shape(shape)}, and has no cell {list(index)}")
    cell = Cell(tensor, tuple(int(at) % n for at, n in zip(index, shape)))
    stop = {graph.resolve(name) for name in stop}
    stages, stops = _stages(graph, cell, stop)
    written = equations(graph, cell, values)
    return Taps(cell, values[tensor][cell.at].item(), stages, written, stops, graph, values, stop)


def at_sizes_of(graph: Graph, values: Mapping[str, Array]) -> Graph:
    """The graph with its free input sizes fixed to those of the data."""
    free = [name for name in graph.inputs if graph.type(name).static_shape is None]
    shapes = {name: values[name].shape for name in free if name in values}
    return graph.with_shapes(shapes) if shapes else graph


def _stages(
    graph: Graph, cell: Cell, stop: Collection[str]
) -> tuple[dict[str, Stage], dict[str, str]]:
    start = ravel(cell.at, fixed_shape(graph, cell.tensor))
    wanted = {cell.tensor: [np.array([start])]}
    stages, stops = [], {}
    nodes = [*map(graph.node, stop), *graph.ancestors([cell.tensor], stop)]
    for node in sorted(nodes, key=lambda node: -graph.position(node.output)):
        for name in (name for name in node.outputs if name in wanted):
            flat, reads = np.unique(np.concatenate(wanted.pop(name))), []
            if name not in stop and node.op not in ("Placeholder", "Const"):
                try:
                    reads = _affordable_reads(graph, node, name, flat)
                except Untraceable as error:
                    stops[name] = f"The trail ends at {name!r}: {error}."
            for source, positions in reads:
                if (positions >= 0).any():
                    wanted.setdefault(source, []).append(positions[positions >= 0])
            unread = np.all([(found < 0).all(1) for _, found in reads], 0)
            padding = flat[unread] if reads and role(node) == "move" else flat[:0]
            constant = graph.tensor(name).constant
            stages.append(Stage(name, node.op, fixed_shape(graph, name), flat, padding, constant))
    return {stage.tensor: stage for stage in reversed(stages)}, stops


def _affordable_reads(graph: Graph, node: Node, name: str, flat: Array) -> list[tuple[str, Array]]:
    if (reads := len(flat) * reads_per_cell(graph, node)) > _MOST_READS:
        raise Untraceable(f"its {len(flat):,} cells make {reads:,} reads, too many to list")
    return flat_reads(graph, node, name, flat)
