"""Diagrams and figures with their tools: zoom, search and download."""

import zlib
from collections.abc import Sequence
from typing import Any

from convlab.draw.cards import LEGEND
from convlab.draw.diagram import Diagram, step_diagrams
from convlab.draw.markup import Html, h, join
from convlab.rewrite import Step
from convlab.support.errors import ConvlabError
from convlab_widgets.controls import call, row
from convlab_widgets.registry import action
from convlab_widgets.session import NODE, NodeChoice, Session
from convlab_widgets.settings import Lasts, Setting

FOUND = Setting("find", "", Lasts.STEP)  # the node that the search has reached
_LEAST_HEIGHT, _MOST_HEIGHT = 300, 540


def downloads() -> Html:
    """Buttons that save the picture of the figure in which they stand."""
    return join(
        h("button", name, type="button", data_download=name.lower(), title=f"Save as {name}")
        for name in ("SVG", "PNG")
    )


def _pane(title: str, diagram: Diagram, side: str) -> Html:
    keys = (("-", "−", "Zoom out"), ("+", "+", "Zoom in"), ("0", "Fit", "Show all"))
    zooms = (h("button", sign, type="button", data_zoom=key, title=tip) for key, sign, tip in keys)
    shown, total = len(diagram.shown), len(diagram.boxes)
    tip = f"{shown} of {total:,} nodes. Find a node to see another part."
    extent = shown < total and h("span.cl-note", f" {shown}/{total}", title=tip)
    return h(
        "figure.cl-figure",
        h("figcaption", h("span", title, extent), h("span.cl-tools", zooms, downloads())),
        h(
            "div.cl-pane",
            diagram.svg,
            data_key=f"{side}{zlib.crc32(diagram.svg.encode())}",
            data_side=side,
            tabindex=0,
            aria_label=f"{title}: drag or use the arrow keys to pan, + and − to zoom",
        ),
    )


def diagrams(*titled: tuple[str, Diagram], legend: Any = None, sides: Sequence[str] = ()) -> Html:
    """`sides` says which graph of the work each one draws: by default before, and after."""
    sides = sides or ("before", "after")[-len(titled) :]
    height = min(max(_LEAST_HEIGHT, *(diagram.height + 8 for _, diagram in titled)), _MOST_HEIGHT)
    field = h("input.cl-search", type="search", placeholder="Find a node", aria_label="Find a node")
    return h(
        "div.cl-diagrams",
        h(
            "div.cl-columns",
            (_pane(*pair, side) for pair, side in zip(titled, sides)),
            style=f"--height: {height}px",
        ),
        row(h("form", field, data_submit=call(find)), legend),
    )


def before_and_after(session: Session, step: Step) -> Html:
    before, after = session.cached(step_diagrams, step, search_focus(session))
    return diagrams(("Before", before), ("After", after), legend=LEGEND)


def search_focus(session: Session) -> tuple[str, ...]:
    """The node that the user searched for, as a diagram's focus."""
    return (session[FOUND],) if session[FOUND] else ()


@action
def find(session: Session, words: str) -> None:
    """Go to the next node with these words in its op or name, even outside the diagram."""
    wanted = words.strip().lower()
    if not wanted:
        session[FOUND] = ""
        return
    boxes = Diagram(session.work.graph).boxes
    names = [node.name for node in boxes if wanted in f"{node.op} {node.name}".lower()]
    if not names:
        raise ConvlabError(f"no node of the current graph has {words!r} in its op or name")
    last = session[FOUND]
    name = names[(names.index(last) + 1) % len(names) if last in names else 0]
    session[FOUND], session[NODE] = name, NodeChoice("after", name)
