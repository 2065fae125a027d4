"""Which planes and cells of each stage the follow-a-cell picture shows."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from convlab.draw.planes import Index, Plane, is_channels_first
from convlab.errors import LimitError
from convlab.graph import Graph
from convlab.ops import role
from convlab.tensors import Array
from convlab.verify import Cell, Stage, TensorMap, cell_map, taps
from convlab.verify.cells import Read
from convlab.verify.reads import direct_reads, window_reads
from convlab.verify.taps import at_sizes_of

_MOST_PLANES = 4
_MOST_PHASES = 9
_MOST_CELLS = 3000  # beyond these, only the cells that take part are drawn
_MOST_READS = 400_000


@dataclass
class Tile:
    """One drawn cell. `lit` ones take part; `sources` are the drawn cells that it reads."""

    value: float
    lit: bool
    phase: int = -1
    padding: bool = False
    cropped: bool = False
    sources: list[Cell] = field(default_factory=list)


@dataclass
class Sheet:
    """The planes of one tensor, each named by its first cell. Tiles outside it are padding."""

    stage: Stage
    plane: Plane
    corners: list[Index]
    hidden: int  # further planes that take part
    phases: int = 1
    tiles: dict[Index, Tile] = field(default_factory=dict)

    def corner_of(self, cell: Index) -> Index:
        return self.plane.cell(cell, 0, 0)

    def phase_of(self, cell: Index) -> int:
        return cell[0] * self.phases // self.stage.shape[0] if self.phases > 1 else -1

    def all_cells(self) -> Iterator[Index]:
        for corner in self.corners:
            yield from (self.plane.cell(corner, *place) for place in np.ndindex(self.plane.size))

    def lit_cells(self) -> set[Index]:
        if not self.stage.shape:
            return {()}
        cells = np.array(np.unravel_index(self.stage.flat, self.stage.shape))
        return set(map(tuple, cells[:, self.holds(cells)].T.tolist()))

    def holds(self, cells: Array) -> Array:
        """Which of these cells, given as one column each, lie in a plane that is shown."""
        fixed = [axis for axis in range(len(cells)) if axis not in self.plane.drawn]
        corners = np.array(self.corners)[:, fixed, None]
        return np.asarray((cells[fixed] == corners).all(1).any(0))


class Trail:
    """One cell of one graph, followed back. If `dense`, cells that take no part are there too."""

    def __init__(self, graph: Graph, cell: Cell, values: Mapping[str, Array]) -> None:
        self.graph = at_sizes_of(graph, values)
        self.taps = taps(self.graph, cell.tensor, cell.at, values=values)
        stages = self.taps.stages
        data = [name for name, stage in stages.items() if not stage.constant] or [cell.tensor]
        read = {*data, *(source for name in data for source in self.graph.node(name).inputs)}
        self.sheets = {name: self._sheet(stage) for name, stage in stages.items() if name in read}
        maps = self._maps()
        self.dense = maps is not None
        for name, sheet in self.sheets.items():
            _fill(sheet, values[name], maps and maps.get(name))
        for name in data:
            self._link(self.sheets[name])

    def _sheet(self, stage: Stage) -> Sheet:
        shape, rank = stage.shape, len(stage.shape)
        plane = Plane.of(shape, is_channels_first(self.graph, stage.tensor))
        if stage.constant:  # a filter shows its kernel axes, anything else single cells
            is_filter = any(role(node) == "conv" for node in self.graph.consumers(stage.tensor))
            plane = Plane(shape, tuple(range(rank - 2))[-2:] if is_filter else (), {})
        cells = np.array(np.unravel_index(stage.flat, shape) if rank else np.zeros((0, 1), int))
        cells[list(plane.drawn)] = 0
        firsts = np.unique(np.ravel_multi_index(tuple(cells), shape)) if rank else np.zeros(1, int)
        corners = [tuple(map(int, np.unravel_index(at, shape))) for at in firsts[:_MOST_PLANES]]
        phases = 1 if stage.constant else self._phases(stage)
        if phases > 1 and phases * len(firsts) <= 2 * _MOST_PHASES and phases <= _MOST_PHASES:
            batch = shape[0] // phases
            spread = {(p * batch + c[0] % batch, *c[1:]) for c in corners for p in range(phases)}
            corners = sorted(spread)
        return Sheet(stage, plane, corners, max(len(firsts) - _MOST_PLANES, 0), phases)

    def _phases(self, stage: Stage) -> int:
        """How many times larger the batch is here than at the graph's input."""
        first = self.graph.type(self.graph.inputs[0]).static_shape if self.graph.inputs else None
        paired = any(other.op == "SpaceToBatchND" for other in self.taps.stages.values())
        if not (paired and first and stage.shape) or stage.shape[0] % first[0]:
            return 1
        return stage.shape[0] // first[0]

    def _maps(self) -> dict[str, TensorMap] | None:
        count = sum(len(s.corners) * math.prod(s.plane.size) for s in self.sheets.values())
        if count > _MOST_CELLS:
            return None
        try:
            return cell_map(self.graph, outputs=[self.taps.cell.tensor], most_reads=_MOST_READS)
        except LimitError:
            return None

    def _reads(self, sheet: Sheet, cells: list[Index]) -> list[Read]:
        tensor = sheet.stage.tensor
        node, axes = self.graph.node(tensor), tuple(np.array(cells).T)
        if role(node) != "conv":
            return direct_reads(self.graph, node, tensor, axes)
        conv = self.graph.conv(node)
        bias = [Read(conv.bias, (axes[conv.geometry.channel_axis],))] if conv.bias else []
        return [*window_reads(self.graph, node, axes, 1), *bias]

    def _link(self, sheet: Sheet) -> None:
        """Note what each tile reads, and draw the zeros that it reads around their tensor."""
        if sheet.stage.op == "Placeholder" or sheet.stage.tensor in self.taps.stops:
            return
        cells = [at for at, tile in sheet.tiles.items() if _inside(at, sheet.stage.shape)]
        for read in self._reads(sheet, cells):
            if (source := self.sheets.get(read.tensor)) is None:
                continue
            spread = np.broadcast_arrays(np.arange(len(cells)), read.inside, *read.cells)
            table = np.array([column.ravel() for column in spread])
            for reader, inside, *at in table[:, source.holds(table[2:])].T.tolist():
                tile, cell = sheet.tiles[cells[reader]], tuple(at)
                if not inside:
                    if _inside(cell, source.stage.shape) or sheet.stage.op in ("ConcatV2", "Pack"):
                        continue
                    phase = tile.phase if sheet.stage.op == "SpaceToBatchND" else -1
                    zero = source.tiles.setdefault(cell, Tile(0, False, phase, padding=True))
                    zero.lit |= tile.lit
                if cell in source.tiles:
                    tile.sources.append(Cell(read.tensor, cell))


def _inside(cell: Index, shape: Index) -> bool:
    return all(0 <= at < size for at, size in zip(cell, shape))


def _fill(sheet: Sheet, values: Array, marks: TensorMap | None) -> None:
    lit, shape = sheet.lit_cells(), sheet.stage.shape
    cells = list(sheet.all_cells()) if marks else sorted(lit)
    flat = np.ravel_multi_index(tuple(np.array(cells).T), shape) if shape else np.zeros(1, int)
    if marks:
        fates = zip(*(mark[flat].tolist() for mark in (marks.phase, marks.padding, marks.cropped)))
    else:
        padding = np.isin(flat, sheet.stage.padding).tolist()
        fates = zip(map(sheet.phase_of, cells), padding, [False] * len(cells))
    for cell, value, (phase, padded, cropped) in zip(cells, values.flat[flat].tolist(), fates):
        sheet.tiles[cell] = Tile(value, cell in lit, phase, padded, cropped)
