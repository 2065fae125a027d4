"""Which axes of a tensor are drawn, and which are chosen with a selector."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from convlab.core.graph import Graph
from convlab.core.op import has_channels_first
from convlab.core.tensors import Array

Index = tuple[int, ...]

_REORDERING = ("Einsum", "Reshape", "Transpose")
_FARTHEST = 48  # tensors, among which a layout is looked for


@dataclass(frozen=True)
class Plane:
    """At most two `drawn` axes, rows first; each other axis is named in `selectors`."""

    shape: Index
    drawn: Index
    selectors: Mapping[str, int]

    @staticmethod
    def of(shape: Sequence[int], channels_first: bool = False) -> "Plane":
        rank = len(shape)
        channel = 1 if channels_first and rank > 2 else rank - 1
        spatial = [axis for axis in range(1, rank) if axis != channel and shape[axis] > 1]
        drawn = spatial[-2:] or ([channel] if rank < 3 or shape[channel] > 1 else [rank - 2])
        names = {axis: "depth" if rank == 5 else f"axis {axis}" for axis in spatial}
        names |= {0: "batch", channel: "channel"}
        selectors = {names[axis]: axis for axis in sorted(names) if rank and axis not in drawn}
        return Plane(tuple(shape), tuple(drawn) if rank else (), selectors)

    @property
    def size(self) -> tuple[int, int]:
        """Rows and columns."""
        rows, columns = (1, 1, *(self.shape[axis] for axis in self.drawn))[-2:]
        return rows, columns

    def corner(self, chosen: Mapping[str, int]) -> Index:
        """The first cell of the plane that the selectors choose; a choice too large is the last."""
        at = {axis: chosen.get(name, 0) for name, axis in self.selectors.items()}
        return tuple(min(at.get(axis, 0), size - 1) for axis, size in enumerate(self.shape))

    def choice(self, cell: Index) -> dict[str, int]:
        return {name: cell[axis] for name, axis in self.selectors.items()}

    def place(self, cell: Index) -> tuple[int, int]:
        """The row and column of a cell."""
        row, column = (0, 0, *(cell[axis] for axis in self.drawn))[-2:]
        return row, column

    def cell(self, through: Index, row: int, column: int) -> Index:
        """The cell at this row and column, in the same plane as `through`."""
        moved = dict(zip(reversed(self.drawn), (column, row)))
        return tuple(moved.get(axis, at) for axis, at in enumerate(through))

    def take(self, array: Array, through: Index) -> Array:
        """The rows and columns of the plane in which a cell lies."""
        index = tuple(slice(None) if axis in self.drawn else at for axis, at in enumerate(through))
        return array[(*index, ...)].reshape(self.size)


def filter_as_image(weights: Array) -> Array:
    """A filter has no batch axis, and its two channel axes are shown as one."""
    return weights.reshape(1, *weights.shape[:-2], -1)


def is_channels_first(graph: Graph, tensor: str) -> bool:
    """Whether the nearest op that states a layout says NC..., with none between that reorders."""
    tensors = [tensor]
    for name in islice(tensors, _FARTHEST):
        for node in (graph.node(name), *graph.consumers(name)):
            if "data_format" in node.attrs:
                return has_channels_first(node)
            if not node.opaque and node.op not in _REORDERING:
                tensors += [
                    other
                    for other in (*node.inputs, *node.outputs)
                    if other not in tensors and not graph.tensor(other).constant
                    if len(graph.type(other).shape or ()) > 2
                ]
    return False
