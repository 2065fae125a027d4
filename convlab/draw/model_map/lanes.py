"""The flow of data down an outline: a dot for each row, and a lane for each result in transit."""

from collections.abc import Sequence
from itertools import count

from convlab.draw.markup import Html, h
from convlab.draw.model_map.flow import Flow
from convlab.draw.model_map.groups import Row

ROW_HEIGHT = 24
_MARGIN, _PITCH, _MOST_WIDTH = 14, 10, 48


def links(flow: Flow, rows: Sequence[Row]) -> dict[tuple[int, int], bool]:
    """Which row feeds which, by index, and whether with values rather than with sizes alone."""
    row_of = {at: i for i, row in enumerate(rows) if not row.unfolded for at in row.part.places}
    found: dict[tuple[int, int], bool] = {}
    for place, reader in row_of.items():
        for source in flow.sources[place]:
            if (link := (row_of[source], reader))[0] != reader:
                values = source not in flow.sizes and place not in flow.sizes
                found[link] = found.get(link, False) or values
    return found


def lanes(rows: Sequence[Row], linked: Sequence[tuple[int, int]]) -> dict[int, int]:
    """Each row takes the leftmost lane that is free, and keeps it until its last reader."""
    last_reader = dict(sorted(linked))
    busy_until: dict[int, int] = {}
    found = {}
    for index, row in enumerate(rows):
        if not row.unfolded:
            found[index] = next(lane for lane in count() if busy_until.get(lane, 0) <= index)
            busy_until[found[index]] = last_reader.get(index, index)
    return found


def wiring(flow: Flow, rows: Sequence[Row]) -> tuple[Html, int]:
    """The picture that stands left of the rows, and its width."""
    linked = links(flow, rows)
    lane_of = lanes(rows, list(linked))
    widest = max(lane_of.values(), default=0)
    pitch = min(_PITCH, _MOST_WIDTH / max(widest, 1))

    def x(index: int) -> float:
        return round(_MARGIN + pitch * lane_of[index], 1)

    def y(index: int) -> int:
        return ROW_HEIGHT * index + ROW_HEIGHT // 2

    def line(source: int, reader: int) -> str:
        bend, middle = y(reader) - ROW_HEIGHT, y(reader) - ROW_HEIGHT // 2
        curve = f"C{x(source)} {middle} {x(reader)} {middle} {x(reader)} {y(reader)}"
        return f"M{x(source)} {y(source)}V{bend}{curve}"

    def lines(values: bool) -> str:
        return "".join(line(*link) for link, carries in linked.items() if carries == values)

    def dots(groups: bool) -> str:
        return "".join(f"M{x(i)} {y(i)}h0" for i in lane_of if bool(rows[i].part.parts) == groups)

    width = round(2 * _MARGIN + pitch * widest)
    paths = (
        h("path.cl-sizes", d=lines(values=False)),
        h("path", d=lines(values=True)),
        h("path.cl-dots", d=dots(groups=False)),
        h("path.cl-squares", d=dots(groups=True)),
    )
    size = {"width": width, "height": ROW_HEIGHT * len(rows)}
    return h("svg.cl-wiring", paths, aria_hidden="true", **size), width
