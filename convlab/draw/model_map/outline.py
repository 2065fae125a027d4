"""The model from top to bottom, a row for each group or node that is in view."""

from collections import Counter
from collections.abc import Sequence

from convlab.core.op import role
from convlab.core.tensors import format_shape
from convlab.device.cost import assumed_sizes
from convlab.device.nominal import nominal_type
from convlab.draw.labels import op_label
from convlab.draw.markup import Html, h, join, shorten
from convlab.draw.model_map.flow import Flow
from convlab.draw.model_map.groups import Row
from convlab.draw.model_map.lanes import wiring
from convlab.draw.model_map.marks import Marks
from convlab.draw.model_map.parts import Part
from convlab.support.text import count

_LABEL_LETTERS = 48


def outline(flow: Flow, rows: Sequence[Row], marks: Marks, here: int | None) -> Html:
    """A tree in which each row has its first place as data-place, and a group its key."""
    amounts = [_amount(flow, row.part, marks) for row in rows]
    most = max((a or 0 for a, row in zip(amounts, rows) if not row.unfolded), default=0) or 1
    current = next(
        (row for row in rows if not row.unfolded and here in row.part.places and here is not None),
        None,
    )

    def item(row: Row, amount: float | None) -> Html:
        part = row.part
        return h(
            "div.cl-part",
            _heading(flow, part),
            _badge(flow, part, marks),
            _shape(flow, row) if amount is None else _bar(marks, row, amount, most),
            role="treeitem",
            aria_level=len(row.path),
            aria_expanded=bool(part.parts) and str(row.unfolded).lower(),
            aria_selected=row is current and "true",
            tabindex=0 if row is (current or rows[0]) else -1,
            style=f"--depth: {len(row.path) - 1}",
            data_place=part.start,
            data_group=bool(part.parts) and row.key,
        )

    picture, width = wiring(flow, rows)
    items = map(item, rows, amounts)
    look = f"--lanes: {width}px"
    return h("div.cl-outline", picture, items, role="tree", aria_label="The model", style=look)


def _heading(flow: Flow, part: Part) -> Html:
    label, node = shorten(part.label, _LABEL_LETTERS), flow.nodes[part.start]
    if not part.parts:
        op = h(f"span.cl-op.{role(node)}", op_label(flow.graph, node))
        return h("span.cl-what", op, h("span.cl-note", label != node.op and label), title=node.name)
    ops = Counter(op_label(flow.graph, flow.nodes[place]) for place in part.places)
    convs = sum(role(flow.nodes[place]) == "conv" for place in part.places)
    return h(
        "span.cl-what",
        h("i" if part.inferred else "b", label),
        h("span.cl-note", count(part.size, "node"), bool(convs) and f", {count(convs, 'conv')}"),
        title=", ".join(f"{times} {op}" for op, times in ops.most_common()),
    )


def _badge(flow: Flow, part: Part, marks: Marks) -> Html | None:
    names = [flow.nodes[place].name for place in part.places]
    notes = [marks.notes[name] for name in names if name in marks.notes]
    if not notes:
        return None if marks.extent.isdisjoint(names) else h(f"span.cl-flag.{marks.kind}")
    words = count(len(notes), marks.noun) if part.parts else marks.noun
    return h(f"span.cl-flag.{marks.kind}", words, title=len(notes) == 1 and notes[0])


def _shape(flow: Flow, row: Row) -> Html:
    """Of the last result; an unfolded group leaves that to its last row."""
    held = flow.graph.type(flow.nodes[row.part.stop - 1].output)
    if row.unfolded or "?" not in format_shape(held.shape):
        return h("span.cl-size", not row.unfolded and format_shape(held.shape))
    counted = format_shape(nominal_type(flow.graph, held).shape)
    return h("span.cl-size", h("i", counted), title=assumed_sizes(flow.graph))


def _amount(flow: Flow, part: Part, marks: Marks) -> float | None:
    names = (flow.nodes[place].name for place in part.places if marks.amounts)
    amounts = [marks.amounts[name] for name in names if name in marks.amounts]
    return marks.total(amounts) if amounts else None


def _bar(marks: Marks, row: Row, amount: float, most: float) -> Html:
    share = 0 if row.unfolded else amount / most
    return join(h("span.cl-size.cl-share", marks.spelled(amount), style=f"--share: {share:.0%}"))
