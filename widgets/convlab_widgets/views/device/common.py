"""What the parts of the Device tab share."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from convlab.core.graph import Graph
from convlab.draw.diagram import Diagram
from convlab.draw.markup import Html, h
from convlab_widgets.controls import button, row
from convlab_widgets.data import array_form
from convlab_widgets.panes import search_focus
from convlab_widgets.session import DATA, OWN_DATA, Session
from convlab_widgets.settings import Setting
from convlab_widgets.work import Work

_ASKING = Setting("asking for data", False)


def float_graph(work: Work) -> Graph:
    """The last graph of the timeline before any step changed values on purpose."""
    lossy = (step.before for step in work.trace.steps if step.definition.kind == "lossy")
    return next(lossy, work.step.after if work.step else work.start)


def has_own_data(session: Session) -> bool:
    return session.data_set is not None


def data_source(session: Session, purpose: str) -> Html:
    """Says whether the user's inputs are used, and offers the other choice."""
    if has_own_data(session):
        other = button("Use random inputs", DATA.set_to("random"), "cl-link")
        return h("div.cl-row.cl-note", f"{purpose} on your array.", other, array_form(session))
    asking = session[_ASKING]
    own = (
        button("Use your array", DATA.set_to(OWN_DATA), "cl-link")
        if session.inputs is not None
        else button("Use your own…", _ASKING.set_to(not asking), "cl-link")
    )
    return row(
        h("span.cl-note", f"{purpose} on seeded random inputs."),
        own,
        asking and array_form(session),
    )


def switch(label: Any, on: bool, act: str, **attrs: Any) -> Html:
    return button(label, act, "cl-switch", role="checkbox", aria_checked=str(on).lower(), **attrs)


def _focused(draw: Callable[[Any], Diagram], subject: Any, focus: tuple[str, ...]) -> Diagram:
    return replace(draw(subject), focus=focus)


def cached_diagram(session: Session, draw: Callable[[Any], Diagram], subject: Any) -> Diagram:
    """`draw(subject)`, laid out once, around the node that the user searched for."""
    return session.cached(_focused, draw, subject, search_focus(session))
