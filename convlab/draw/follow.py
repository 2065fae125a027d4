"""The follow-a-cell picture: every stage of one or two graphs, with the cells that make one.

Images flow from left to right, one graph above the other. Signals flow downwards, side by side
if they are short, with a line from each cell to those that it reads.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from convlab.cells import Cell
from convlab.core.node import Node
from convlab.core.op import role
from convlab.core.tensors import format_shape
from convlab.draw.blocks import GAP, Block, extent, planes_per_row
from convlab.draw.labels import operand_name
from convlab.draw.markup import Html, h, shorten, svg, text
from convlab.draw.tiles import cell_text, ems, phase_colour
from convlab.draw.trail import Sheet, Trail
from convlab.support.text import count

_PAGE, _LEAST_FITTED = 1020, 15
_CELL, _IMAGE = 21, 190  # the usual cell, and the largest stage of an image
_SIGNAL, _LONE_SIGNAL = 310, 740  # the largest stage of a signal beside another, and alone
_FILTER, _FONT = 170, 10  # the widest filter, and the type for which cells widen
_HEAD, _TITLE, _ARROW, _DROP = 20, 32, 24, 16
_TITLES = {
    "Placeholder": "Input",
    "DepthwiseConv2dNative": "DepthwiseConv2d",
    "_FusedDepthwiseConv2dNative": "_FusedDepthwiseConv2d",
}

KEY = h(
    "span.cl-key",
    h("span", h("i.lit"), "takes part"),
    h("span", h("i.phases"), "batch phases"),
    h("span", h("i.pad"), "padding"),
    h("span", h("i.cut"), "cropped or unused"),
)


@dataclass
class _Stage:
    main: Block
    constants: list[Block]

    @property
    def title(self) -> str:
        op = self.main.sheet.stage.op
        return shorten(_TITLES.get(op, op), 25)

    def label(self, x: float, y: float) -> Html:
        stage = self.main.sheet.stage
        shape = format_shape(stage.shape) + ", in part" * self.main.sheet.is_cut
        title = text(x, y, self.title, "cl-strong")
        return h("g", h("title", stage.tensor), title, text(x, y + 13, shape, "cl-tiny"))


def _legible(*sheets: Sheet) -> float:
    """The width of a cell in which every number of these sheets is easy to read."""
    values = (tile.value for sheet in sheets for tile in sheet.tiles.values())
    widest = max((ems(cell_text(value, tight=True)) for value in values), default=0)
    return max(_CELL, _FONT * widest + 3)


def _stages(trail: Trail, wide: float, tall: float, flat: bool) -> list[_Stage]:
    def constant(node: Node, tensor: str) -> Block:
        sheet, operand = trail.sheets[tensor], operand_name(node, node.inputs.index(tensor))
        side = min(_CELL - 2, 100 / max(sheet.plane.size))
        width = max(side, min(_legible(sheet), _FILTER / sheet.plane.size[1]))
        return Block(sheet, width, side, False, operand.partition(" ")[0])

    stages, drawn = [], set()
    for name, sheet in trail.sheets.items():
        if not sheet.stage.constant or name == trail.taps.cell.tensor:
            inputs = [n for n in dict.fromkeys(trail.graph.node(name).inputs) if n in trail.sheets]
            own = [n for n in inputs if trail.sheets[n].stage.constant and n not in drawn]
            drawn.update(own)
            constants = [constant(trail.graph.node(name), n) for n in own]
            stages.append(_Stage(Block(sheet, wide, tall, flat), constants))
    return stages


def _constant_caption(block: Block) -> Html:
    return text(block.x, block.y - 3, block.name, "cl-tiny")


def _rightwards(stages: Sequence[_Stage], top: float) -> tuple[list[Html], float, float]:
    """Place the stages in rows; return their labels, and the right and lower edge."""
    parts, x, right, bottom = [], 0.0, 0.0, top
    for index, stage in enumerate(stages):
        below = sum(max(block.width, 40) + 2 * GAP for block in stage.constants) - 2 * GAP
        width = max(stage.main.width, below, 7.5 * len(stage.title), 50)
        if x + width > _PAGE:
            x, top = _ARROW, bottom + 8
        if index:
            arrow = f"M{x - _ARROW + 6:g} {top + _TITLE + 10:g}h12m-4 -4l4 4l-4 4"
            parts.append(h("path.cl-frame", d=arrow, fill="none"))
        stage.main.x, stage.main.y = x, top + _TITLE
        left, under = x, top + _TITLE + stage.main.height
        for block in stage.constants:
            block.x, block.y = left, under + 14
            left += max(block.width, 30) + 2 * GAP
        parts.append(stage.label(x, top + 12))
        bottom = max(bottom, *(block.y + block.height for block in (stage.main, *stage.constants)))
        right, x = max(right, x + width), x + width + _ARROW
    return parts, right, bottom


def _downwards(
    stages: Sequence[_Stage], left: float, top: float
) -> tuple[list[Html], float, float]:
    labels = max(105, *(7.5 * len(stage.title) for stage in stages)) + 10
    middle = left + labels + max(stage.main.middle for stage in stages)
    parts, y, right = [], top + 10, left
    for stage in stages:
        stage.main.x, stage.main.y = middle - stage.main.middle, y
        parts.append(stage.label(left, y + 9))
        x = stage.main.x + stage.main.width
        for block in stage.constants:
            block.x, block.y = x + 2 * GAP, y
            x = block.x + max(block.width, 6 * len(block.name))
        right = max(right, x)
        y += max(_CELL + 15, *(b.height for b in (stage.main, *stage.constants))) + _DROP
    return parts, right, y - _DROP


def _tiles(
    trail: Trail, stages: Sequence[_Stage], side: int, other: Trail | None, title: str
) -> Iterator[Html]:
    """A group for each tensor. One that an op computes says what happens in it, for Play."""
    blocks = {b.sheet.stage.tensor: b for s in stages for b in (s.main, *s.constants)}
    cells = [Cell(name, at) for name, block in blocks.items() for at in block.sheet.tiles]
    ids = {cell: f"{side}.{index}" for index, cell in enumerate(cells)}
    output, hovers = trail.taps.cell, trail.whole and (other is None or other.whole)

    def drawn(cell: Cell) -> Html:
        block, tile = blocks[cell.tensor], trail.sheets[cell.tensor].tiles[cell.at]
        pick = str(list(cell.at)) * (cell.tensor == output.tensor)
        sources = " ".join(ids[source] for source in tile.sources)
        attrs = {"pick": pick, "cell": pick * hovers, "id": ids[cell], "from": sources}
        linked = block.flat and (tile.lit or trail.whole)
        above = [(blocks[source.tensor], source.at) for source in tile.sources if linked]
        odd = tile.lit and _only_here(cell, trail, other)
        kinds = "pinned" if cell == output else "odd" * odd
        return block.draw(cell.at, kinds, attrs, block.links(cell.at, above))

    yield from (block.backdrop() for block in blocks.values())
    for name, block in blocks.items():
        node = trail.graph.node(name)
        computed = any(tile.sources for tile in block.sheet.tiles.values())
        told = f"{title}: " * bool(title) + _happening(node, block.sheet)
        yield h(
            "g",
            (drawn(Cell(name, at)) for at in block.sheet.tiles),
            data_stage=computed and told,
            data_window=computed and role(node) == "conv",
        )


def _happening(node: Node, sheet: Sheet) -> str:
    place = "each phase" if sheet.phases > 1 else "its input"
    doings = {
        "SpaceToBatchND": "pads its input, and deals the cells into their phases",
        "BatchToSpaceND": "weaves the phases back together, and crops",
        "conv": f"slides its filter over {place}; the cells under it make one sum",
        "move": "moves the cells, and changes none",
    }
    doing = doings.get(node.op) or doings.get(role(node), "works on each cell in its place")
    return f"{_TITLES.get(node.op, node.op)} {doing}."


def _only_here(cell: Cell, trail: Trail, other: Trail | None) -> bool:
    """Whether this is a cell of an input that the other graph does not read."""
    if other is None or cell.tensor not in trail.graph.inputs or cell.tensor not in other.sheets:
        return False
    twin = other.sheets[cell.tensor].tiles.get(cell.at)
    return not (trail.sheets[cell.tensor].tiles[cell.at].padding or (twin and twin.lit))


def _cell_width(trails: Sequence[Trail], flat: bool) -> tuple[float, bool]:
    """As large as the largest stage allows, and whether two graphs then fit side by side."""
    spans = [[planes_per_row(s, flat) * max(extent(s)[2:]) for s in t.data] or [1] for t in trails]
    longest = max(map(max, spans))
    if flat:
        wanted = _legible(*(sheet for trail in trails for sheet in trail.data))
        beside = len(trails) > 1 and _SIGNAL / longest >= 0.85 * wanted
        return min(wanted, (_SIGNAL if beside else _LONE_SIGNAL) / longest), beside
    wide = min(_CELL, _IMAGE / longest)  # but smaller if a row of images then just fits
    fitting = min((_PAGE - 2 * _ARROW * len(row)) / sum(row) for row in spans)
    return min(wide, fitting) if fitting >= _LEAST_FITTED else wide, False


def picture(*titled: tuple[str, Trail]) -> Html:
    """The stages of each graph. A cell has the ids of those that it reads."""
    trails = [trail for _, trail in titled]
    flat = all(extent(sheet)[2] == 1 for trail in trails for sheet in trail.data)
    wide, beside = _cell_width(trails, flat)
    parts: list[Html] = []
    width = height = 0.0
    for side, (title, trail) in enumerate(titled):
        stages = _stages(trail, wide, _CELL if flat else wide, flat)
        x, y = (width + 24 * bool(side), 0.0) if beside else (0.0, height + 10 * bool(side))
        top = y + _HEAD * bool(title)
        labels, right, bottom = _downwards(stages, x, top) if flat else _rightwards(stages, top)
        other = trails[1 - side] if len(trails) == 2 else None
        parts += [text(x, y + 14, title, "cl-heading"), *labels]
        parts += [_constant_caption(block) for stage in stages for block in stage.constants]
        parts.append(h("g", _tiles(trail, stages, side, other, title)))
        width, height = max(width, right, x + 7 * len(title)), max(height, bottom)
    # Cells without a phase light up in that of the output cell, so that both graphs match.
    output = trails[0].taps.cell
    accent = phase_colour(trails[0].sheets[output.tensor].tiles[output.at].phase)
    shifted = h("g", parts, transform="translate(2 0)", style=f"--accent: var(--hot, {accent})")
    label = "the cells that make the output cell"
    return svg("cl-trails", width + 6, height + 2, label, shifted, style=f"--height: {height:g}px")


def lesson(trail: Trail) -> str:
    """Why the chain is a dilated convolution, in the numbers of the first SpaceToBatchND."""
    for name, sheet in trail.sheets.items():
        if sheet.stage.op == "SpaceToBatchND":
            block = trail.graph.known(trail.graph.node(name).inputs[1])
            if block is not None:
                apart = " and ".join(dict.fromkeys(map(str, block.tolist())))
                return (
                    f"SpaceToBatchND deals the padded input into {count(block.prod(), 'phase')}."
                    f" Neighbours in a phase lie {apart} cells apart in the input, so a solid"
                    " window on one phase is a dilated window on the input."
                )
    return ""
