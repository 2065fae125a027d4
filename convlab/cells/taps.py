"""Following one cell back: the cells that it reads at every stage, and its sum written out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from convlab.cells.equations import Cell, Equation, equations
from convlab.cells.indices import fixed_shape
from convlab.cells.trace import Visit, trace
from convlab.core.execute import checked_feeds, run
from convlab.core.graph import Graph
from convlab.core.op import role
from convlab.core.reads import ravel
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array, Index, format_shape
from convlab.support.display import Displayed
from convlab.support.errors import ConvlabError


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

    @staticmethod
    def of(graph: Graph, visit: Visit) -> "Stage":
        name, node = visit.tensor, graph.node(visit.tensor)
        unread = [(positions < 0).all(1) for _, positions in visit.sources]
        pads = unread and role(node) == "move"
        padding = visit.flat[np.all(unread, 0)] if pads else visit.flat[:0]
        shape, constant = fixed_shape(graph, name), graph.tensor(name).constant
        return Stage(name, node.op, shape, visit.flat, padding, constant)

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
    stages, stops = {}, {}
    for visit in trace(graph, {tensor: np.array([ravel(cell.at, shape)])}, stop.__contains__):
        if visit.flat.size:
            stages[visit.tensor] = Stage.of(graph, visit)
            if visit.obstacle:
                stops[visit.tensor] = f"The trail ends at {visit.tensor!r}: {visit.obstacle}."
    stages = dict(reversed(stages.items()))
    written = equations(graph, cell, values)
    return Taps(cell, values[tensor][cell.at].item(), stages, written, stops, graph, values, stop)


def at_sizes_of(graph: Graph, values: Mapping[str, Array]) -> Graph:
    """The graph with its free input sizes fixed to those of the data."""
    free = [name for name in graph.inputs if graph.type(name).static_shape is None]
    shapes = {name: values[name].shape for name in free if name in values}
    return graph.with_shapes(shapes) if shapes else graph
