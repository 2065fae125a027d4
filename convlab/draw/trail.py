"""Which planes and cells of each stage the follow-a-cell picture shows."""

import itertools
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from convlab.cells import Cell, Stage, TensorMap, cell_map, taps
from convlab.cells.reads import direct_reads
from convlab.cells.trace import NO_CELLS, trace
from convlab.core.conv import TRANSPOSED_OPS
from convlab.core.graph import Graph
from convlab.core.op import op_of, role
from convlab.core.tensors import Array
from convlab.draw.planes import Index, Plane, is_channels_first
from convlab.support.errors import LimitError

_MOST_PLANES = 4
_MOST_PHASES = 9
_SMALL_PLANE = 36  # cells; two channels of this size are both shown
_LONGEST_SIDE, _LONGEST_SIGNAL = 16, 48  # beyond these, only a window is shown
_MARGIN = 2
_MOST_CELLS = 600  # of one stage; beyond these, only those that take part are drawn
_MOST_READS = 200_000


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
    undrawn: dict[Index, Tile] = field(default_factory=dict)  # of phases for which there is no room

    def __post_init__(self) -> None:
        cells = _columns(self.stage.flat, self.stage.shape)
        self.lit = set(map(tuple, cells[:, self.holds(cells)].T.tolist()))
        self.window = [range(size) for size in self.plane.size]

    @property
    def is_large(self) -> bool:
        rows, columns = self.plane.size
        if rows == 1:
            return columns * len(self.corners) > _LONGEST_SIGNAL
        return max(rows, columns) > _LONGEST_SIDE

    @property
    def crowded(self) -> bool:
        return len(self.corners) * math.prod(map(len, self.window)) > _MOST_CELLS

    def cut(self) -> None:
        """Show only the surroundings of the cells that take part."""
        places = zip(*map(self.plane.place, self.lit or self.corners))
        self.window = [
            side[max(min(at) - _MARGIN, 0) : max(at) + _MARGIN + 1]
            for side, at in zip(self.window, places)
        ]

    @property
    def is_cut(self) -> bool:
        return tuple(map(len, self.window)) != self.plane.size

    def corner_of(self, cell: Index) -> Index:
        return self.plane.cell(cell, 0, 0)

    def phase_of(self, cell: Index) -> int:
        return cell[0] * self.phases // self.stage.shape[0] if self.phases > 1 else -1

    def holds(self, cells: Array, in_any_phase: bool = False) -> Array:
        """Which of these cells, given as one column each, lie in a plane that is shown."""
        fixed = [axis for axis in range(len(cells)) if axis not in self.plane.drawn]
        apart = cells[fixed] - np.array(self.corners)[:, fixed, None]
        if in_any_phase and self.phases > 1 and 0 in fixed:
            apart[:, 0] %= self.stage.shape[0] // self.phases
        return np.asarray((apart == 0).all(1).any(0))

    def fill(self, values: Array, marks: TensorMap | None) -> None:
        rows, columns = self.window
        places = itertools.product(self.corners, rows, columns)
        cells = sorted(self.lit) if self.crowded else [self.plane.cell(*at) for at in places]
        steps = [math.prod(values.shape[axis + 1 :]) for axis in range(values.ndim)]
        flat = np.array(cells, int).reshape(len(cells), values.ndim) @ np.array(steps, int)
        if marks:
            fates = zip(*(of[flat].tolist() for of in (marks.phase, marks.padding, marks.cropped)))
        else:
            padding = np.isin(flat, self.stage.padding).tolist()
            fates = zip(map(self.phase_of, cells), padding, [False] * len(cells))
        for cell, value, fate in zip(cells, values.flat[flat].tolist(), fates):
            self.tiles[cell] = Tile(value, cell in self.lit, *fate)


class Trail:
    """One cell of one graph, followed back. If `whole`, its neighbours' trails are there too."""

    def __init__(
        self, graph: Graph, cell: Cell, values: Mapping[str, Array], stop: Collection[str] = ()
    ) -> None:
        self.taps = taps(graph, cell.tensor, cell.at, values=values, stop=stop)
        self.graph = self.taps.graph
        # Also the stages in which the cell reads nothing, since its neighbours may.
        visits = list(trace(self.graph, {cell.tensor: NO_CELLS}, self._ends_at))[::-1]
        stages = [self.taps.stages.get(v.tensor) or Stage.of(self.graph, v) for v in visits]
        self.sheets = {s.tensor: self._sheet(s) for s in stages if math.prod(s.shape)}
        self.data = [sheet for sheet in self.sheets.values() if not sheet.stage.constant]
        for sheet in self.data if any(sheet.is_large for sheet in self.data) else ():
            sheet.cut()
        try:
            maps = cell_map(self.graph, outputs=[cell.tensor], most_reads=_MOST_READS)
        except LimitError:
            maps = {}
        self.whole = not any(sheet.is_cut or sheet.crowded for sheet in self.sheets.values())
        for name, sheet in self.sheets.items():
            sheet.fill(values[name], maps.get(name))
        own_cells = {name: list(sheet.tiles) for name, sheet in self.sheets.items()}
        for name in [v.tensor for v in reversed(visits) if v.sources and v.tensor in self.sheets]:
            if cells := [*own_cells[name], *self.sheets[name].undrawn]:
                self._link(self.sheets[name], cells)
        for sheet in self.sheets.values():
            for tile in (*sheet.undrawn.values(), *sheet.tiles.values()):
                tile.sources = [drawn for cell in tile.sources for drawn in self._drawn(cell)]

    def _drawn(self, cell: Cell) -> list[Cell]:
        """The cell, or those that it reads if it is in a phase that is not drawn."""
        undrawn = self.sheets[cell.tensor].undrawn.get(cell.at)
        return undrawn.sources if undrawn else [cell]

    def _ends_at(self, tensor: str) -> bool:
        return self.graph.tensor(tensor).constant or tensor in (*self.taps.stops, *self.taps.stop)

    def _sheet(self, stage: Stage) -> Sheet:
        shape, rank = stage.shape, len(stage.shape)
        plane = Plane.of(shape, is_channels_first(self.graph, stage.tensor))
        if stage.constant:  # a filter shows its kernel axes, anything else single cells
            is_filter = any(role(node) == "conv" for node in self.graph.consumers(stage.tensor))
            drawn = tuple(range(rank - 2))[-2:] if is_filter else ()
            plane = Plane(shape, drawn, {"channel": rank - 2} if is_filter else {})
        cells = _columns(stage.flat, shape)
        cells[list(plane.drawn)] = 0
        corners = sorted(set(map(tuple, cells.T.tolist()))) or [(0,) * rank]
        count, channel = len(corners), plane.selectors.get("channel")
        if channel is not None and (shape[channel] > 2 or math.prod(plane.size) > _SMALL_PLANE):
            corners = [corner for corner in corners if corner[channel] == corners[0][channel]]
        corners = corners[:_MOST_PLANES]
        hidden, phases = count - len(corners), 1 if stage.constant else self._phases(stage)
        if 1 < phases <= _MOST_PHASES and phases * len(corners) <= 2 * _MOST_PHASES:
            batch = shape[0] // phases
            spread = {(p * batch + c[0] % batch, *c[1:]) for c in corners for p in range(phases)}
            corners = sorted(spread)
        return Sheet(stage, plane, corners, hidden, phases)

    def _phases(self, stage: Stage) -> int:
        """How many times larger the batch is here than at the graph's input."""
        first = self.graph.type(self.graph.inputs[0]).static_shape if self.graph.inputs else None
        paired = any(node.op == "SpaceToBatchND" for node in self.graph.nodes)
        if not (paired and first and first[0] and stage.shape) or stage.shape[0] % first[0]:
            return 1
        return stage.shape[0] // first[0]

    def _link(self, sheet: Sheet, cells: list[Index]) -> None:
        """Note what each tile reads, and draw the zeros that it reads around their tensor."""
        tiles = sheet.tiles | sheet.undrawn
        op, node = sheet.stage.op, self.graph.node(sheet.stage.tensor)
        # Outside one part of a join lies another, and a pool leaves out what lies outside.
        pads = role(node) in ("conv", "move") and len(node.inputs[op_of(node).data]) == 1
        pads = pads and node.op not in TRANSPOSED_OPS  # its padding is a crop of the result
        for read in direct_reads(self.graph, sheet.stage.tensor, tuple(np.array(cells).T)):
            if (source := self.sheets.get(read.tensor)) is None:
                continue
            spread = np.broadcast_arrays(np.arange(len(cells)), read.inside, *read.cells)
            table = np.array([column.ravel() for column in spread])
            table = table[:, source.holds(table[2:], in_any_phase=self.whole)]
            for drawn, (reader, inside, *at) in zip(source.holds(table[2:]), table.T.tolist()):
                tile, cell = tiles[cells[reader]], tuple(at)
                if not drawn:
                    if not inside:
                        continue
                    source.undrawn.setdefault(cell, Tile(0, False, source.phase_of(cell)))
                elif not inside:
                    beyond = not all(0 <= i < size for i, size in zip(cell, source.stage.shape))
                    if not (pads and beyond and (self.whole or tile.lit)):
                        continue
                    quant = self.graph.type(read.tensor).quant
                    zero = Tile(quant.zero_points[0] if quant else 0, False, padding=True)
                    source.tiles.setdefault(cell, zero).lit |= tile.lit
                if origin := source.tiles.get(cell) or source.undrawn.get(cell):
                    tile.sources.append(Cell(read.tensor, cell))
                    # The colours reach just past the pair, also where there is no map of them.
                    if op == "SpaceToBatchND" and origin.phase < 0:
                        origin.phase = tile.phase
                    elif op == "BatchToSpaceND" and tile.phase < 0:
                        tile.phase = origin.phase


def _columns(flat: Array, shape: Index) -> Array:
    """Flat positions as one column of indices each."""
    return np.array(np.unravel_index(flat, shape)) if shape else np.zeros((0, len(flat)), int)
