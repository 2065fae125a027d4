"""One stage of the follow-a-cell picture: its planes side by side, cell by cell."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from convlab.draw.markup import Html, h, join, text
from convlab.draw.planes import Index
from convlab.draw.tiles import WEIGHT, Box, cell_text, phase_colour, tile
from convlab.draw.trail import Sheet

GAP = 7
_CAPTION = 12
_LEAST_NUMBERED = 15
_LEAST_LIT = 5


def extent(sheet: Sheet) -> tuple[int, int, int, int]:
    """The first row and column, and how many there are, padding included."""
    rows, columns = sheet.window
    ys, xs = zip(
        (rows[0], columns[0]), (rows[-1], columns[-1]), *map(sheet.plane.place, sheet.tiles)
    )
    return min(ys), min(xs), max(ys) - min(ys) + 1, max(xs) - min(xs) + 1


def planes_per_row(sheet: Sheet, flat: bool) -> int:
    return len(sheet.corners) if flat else math.ceil(math.sqrt(len(sheet.corners)))


@dataclass
class Block:
    """A sheet at a size of cell. The layout sets `x` and `y`."""

    sheet: Sheet
    wide: float
    tall: float
    flat: bool
    name: str = ""
    x: float = 0
    y: float = 0

    @cached_property
    def _extent(self) -> tuple[int, int, int, int]:
        return extent(self.sheet)

    @cached_property
    def _captions(self) -> list[str]:
        sheet, varying = self.sheet, [len({*axis}) > 1 for axis in zip(*self.sheet.corners)]
        named = [
            (name, axis)
            for name, axis in sheet.plane.selectors.items()
            if axis and (varying[axis] or (sheet.plane.shape[axis] > 1 and sheet.phases == 1))
            if not sheet.stage.constant
        ]
        return [
            " ".join(
                [f"phase {sheet.phase_of(corner)}"] * (sheet.phases > 1)
                + [f"{'ch' if name == 'channel' else name} {corner[axis]}" for name, axis in named]
            )
            for corner in sheet.corners
        ]

    @cached_property
    def _pitch(self) -> tuple[float, float]:
        _, _, rows, columns = self._extent
        caption = max(map(len, self._captions))
        width = max(columns * self.wide, 5.3 * caption)
        return width + GAP, rows * self.tall + (_CAPTION + 3 if caption else GAP)

    @property
    def width(self) -> float:
        return planes_per_row(self.sheet, self.flat) * self._pitch[0] - GAP

    @property
    def middle(self) -> float:
        """How far the middle of the tensor's own cells is from the left edge."""
        if len(self.sheet.corners) > 1:
            return self.width / 2
        columns = self.sheet.window[1]
        return ((columns.start + columns.stop) / 2 - self._extent[1]) * self.wide

    @property
    def height(self) -> float:
        rows = math.ceil(len(self.sheet.corners) / planes_per_row(self.sheet, self.flat))
        return rows * self._pitch[1] + _CAPTION * bool(self.sheet.hidden)

    def at(self, cell: Index) -> tuple[float, float]:
        """A cell's top left corner."""
        down, right = divmod(
            self.sheet.corners.index(self.sheet.corner_of(cell)),
            planes_per_row(self.sheet, self.flat),
        )
        (row, column), (top, left, _, _) = self.sheet.plane.place(cell), self._extent
        return (
            self.x + right * self._pitch[0] + (column - left) * self.wide,
            self.y + down * self._pitch[1] + (row - top) * self.tall,
        )

    def backdrop(self) -> Html:
        """Each plane's outline and caption."""
        sheet, (rows, columns), parts = self.sheet, self.sheet.window, []
        top, left, all_rows, _ = self._extent
        size = {"width": f"{len(columns) * self.wide:g}", "height": f"{len(rows) * self.tall:g}"}
        for corner, caption in zip(sheet.corners, self._captions):
            x, y = self.at(sheet.plane.cell(corner, rows.start, columns.start))
            parts.append(h("rect.cl-plane", x=f"{x:g}", y=f"{y:g}", **size))
            x += (left - columns.start) * self.wide
            y += (top - rows.start + all_rows) * self.tall
            parts += [text(x, y + 10, caption, "cl-tiny")] * bool(caption)
        if sheet.hidden:
            more = f"+ {sheet.hidden:,} more"
            parts.append(text(self.x, self.y + self.height - 4, more, "cl-tiny"))
        return join(parts)

    def links(self, cell: Index, sources: Iterable[tuple["Block", Index]]) -> str:
        """A path from the top of a cell to the bottom of each that it reads."""
        x, y = self.at(cell)
        ends = ((b, *b.at(at)) for b, at in sources if not b.sheet.stage.constant)
        start = f"M{x + self.wide / 2:.1f} {y:.1f}"
        return "".join(f"{start}L{u + b.wide / 2:.1f} {v + b.tall:.1f}" for b, u, v in ends)

    def draw(self, cell: Index, kind: str, data: Mapping[str, str], links: str) -> Html:
        shown, weight = self.sheet.tiles[cell], self.sheet.stage.constant
        wide, tall = (max(side, _LEAST_LIT * shown.lit) for side in (self.wide, self.tall))
        flags = {"lit": shown.lit, "pad": shown.padding, "plain": shown.phase < 0}
        flags |= {"weight": weight, "cropped": shown.cropped and not weight}
        numbered = min(self.wide, self.tall) >= _LEAST_NUMBERED
        return tile(
            Box(*self.at(cell), wide, tall),
            WEIGHT if weight else phase_colour(shown.phase),
            " ".join(["cl-cell", *(flag for flag, on in flags.items() if on), kind]),
            cell_text(shown.value, tight=True) if numbered else "",
            inner=links and f'<path class="link" d="{links}"/>',
            data=data,
        )
