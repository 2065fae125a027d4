"""The whole model as an outline of groups that fold, beside a diagram of where the user is."""

from convlab.device.cost import assumed_sizes
from convlab.draw.diagram import Diagram
from convlab.draw.markup import Html, h, join, note
from convlab.draw.model_map.marks import Marks
from convlab.draw.model_map.outline import outline
from convlab_widgets.controls import button, call
from convlab_widgets.panes import diagrams
from convlab_widgets.places import Side, fold_all, has_map, sides
from convlab_widgets.registry import view
from convlab_widgets.session import Session
from convlab_widgets.views.whole_model.marking import marks_of


def _outline(session: Session, title: str, side: Side, marks: Marks) -> Html:
    tools = (button("Unfold all", call(fold_all, True)), button("Fold", call(fold_all, False)))
    tree = outline(side.map(session).flow, side.rows(session), marks, side.here(session))
    return h(
        "figure.cl-figure",
        h("figcaption", h("span", title or "The whole model"), h("span.cl-tools", tools)),
        h("div.cl-tree", tree, data_map=side.name),
    )


def _diagram(session: Session, side: Side, marks: Marks) -> Diagram:
    here, flow = side.here(session), side.map(session).flow
    focus = side.focus(session) or (() if here is None else (flow.nodes[here].name,))
    first = [node.name for node in flow.nodes if node.name in marks.notes] or [flow.nodes[0].name]
    notes = {name: marks.spelled(amount) for name, amount in marks.amounts.items()}
    return Diagram(flow.graph, marks.marked, focus or first[:1], notes=notes)


@view("Map", 25, has_map)
def whole_model(session: Session) -> Html:
    marked = [(t, side, marks_of(session, side)) for t, side in sides(session.work).items()]
    outlines = [_outline(session, *entry) for entry in marked]
    pictures = diagrams(*((t or "Here", _diagram(session, side, m)) for t, side, m in marked))
    sizes = assumed_sizes(session.work.graph)
    hint = note(
        "Groups in italics come from the wiring, the others from names."
        " Choose a node a second time for its values. ",
        sizes and f"{sizes} Any size in italics follows from that.",
    )
    if len(outlines) > 1:
        return join(h("div.cl-columns", outlines), hint, pictures)
    return h("div.cl-split.cl-wide", h("div", outlines, hint), pictures)
