"""The panel that shows the whole model over every tab, and where in it the user is."""

from typing import Any

from convlab.draw.labels import op_label
from convlab.draw.markup import Html, h, join, shorten
from convlab.draw.model_map.flow import own_name
from convlab.draw.model_map.groups import ModelMap
from convlab.draw.model_map.marks import Marks
from convlab.draw.model_map.strip import strip
from convlab.support.text import count
from convlab_widgets.controls import call, labelled, select
from convlab_widgets.places import MARKED, Side, go_to, has_map, sides
from convlab_widgets.search import SOUGHT, search_form
from convlab_widgets.session import Session
from convlab_widgets.views.whole_model.marking import choices, chosen, marks_of, next_mark

_CRUMB_LETTERS = 32


def map_bar(session: Session) -> Html:
    if not has_map(session.work):
        return Html()
    marked = [(title, side, marks_of(session, side)) for title, side in sides(session.work).items()]
    said = {marks.summary: title for title, _, marks in marked if marks.summary}
    summary = " ".join(
        f"{title}: {words}" if len(said) > 1 else words for words, title in said.items()
    )
    nothing = not any(marks.notes or marks.amounts for _, _, marks in marked)
    arrows = (
        _going(sign, call(next_mark, step), disabled=nothing, aria_label=label, title=label)
        for sign, step, label in (("←", -1, "Previous mark"), ("→", 1, "Next mark"))
    )
    tools = h(
        "div.cl-row",
        labelled("mark", select("Mark", choices(session), chosen(session), MARKED.set_by_field)),
        h("span.cl-arrows", arrows),
        h("span.cl-title.cl-summary", summary, title=summary),
        search_form(session[SOUGHT]),
    )
    return join(tools, (_map(session, *entry) for entry in marked))


def _going(label: str, act: str, **attrs: Any) -> Html:
    """A button whose action is also told whether a diagram is in view."""
    return h("button", label, type="button", data_go=act, **attrs)


def _map(session: Session, title: str, side: Side, marks: Marks) -> Html:
    model, here = side.map(session), side.here(session)
    nodes = model.flow.nodes
    slider = h(
        "div.cl-slider",
        strip(model, marks, here),
        role="slider",
        tabindex=0,
        aria_label=f"Place in the {title.lower()} model" if title else "Place in the model",
        aria_valuemin=0,
        aria_valuemax=len(nodes) - 1,
        aria_valuenow=here or 0,
        aria_valuetext=own_name(nodes[here or 0]),
    )
    hint = h("span.cl-note", f"{count(len(nodes), 'node')}. Click the strip to go there.")
    where = hint if here is None else _crumbs(model, side, marks, here)
    crumbs = h("nav.cl-crumbs", bool(title) and h("b", f"{title}:"), where, aria_label="You are at")
    return h("div.cl-map", slider, crumbs, data_map=side.name)


def _crumbs(model: ModelMap, side: Side, marks: Marks, here: int) -> Html:
    """The groups around a node, the node, and what its mark says."""
    node = model.flow.nodes[here]
    groups = (
        _going(shorten(group.part.label, _CRUMB_LETTERS), call(go_to, side.name, group.part.start))
        for group in model.groups(holding=here)
    )
    said = marks.about(node.name)
    return join(
        groups,
        h("b", op_label(model.flow.graph, node), title=node.name),
        h("span.cl-note", f"node {here + 1:,} of {len(model.flow.nodes):,}"),
        h("span.cl-title", said, title=said),
    )
