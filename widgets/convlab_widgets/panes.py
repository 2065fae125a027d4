"""Diagrams and figures with their tools: zoom, search and download."""

import json
import zlib
from collections.abc import Sequence
from typing import Any

from convlab.draw.cards import LEGEND
from convlab.draw.diagram import Diagram, step_diagrams
from convlab.draw.markup import Html, h, join
from convlab.rewrite import Step
from convlab_widgets.controls import row
from convlab_widgets.places import CURRENT, is_large, model_map
from convlab_widgets.search import search_form
from convlab_widgets.session import Session

_LEAST_HEIGHT, _MOST_HEIGHT = 300, 540
_WHOLE_STEP_NODES = 60  # each Step or Back lays out a graph that was not drawn before


def downloads() -> Html:
    """Buttons that save the picture of the figure in which they stand."""
    return join(
        h("button", name, type="button", data_download=name.lower(), title=f"Save as {name}")
        for name in ("SVG", "PNG")
    )


def _places(diagram: Diagram) -> str | None:
    """Where each box stands on the map, for the frame around what is in view."""
    if not is_large(diagram.graph):
        return None
    places, found = model_map(diagram.graph).flow.places, dict[str, list[int]]()
    for node, box in diagram.covered.items():
        found.setdefault(box.name, []).append(places[node.name])
    return json.dumps(found)


def _pane(title: str, diagram: Diagram, side: str) -> Html:
    keys = (("-", "−", "Zoom out"), ("+", "+", "Zoom in"), ("0", "Fit", "Show all"))
    zooms = (h("button", sign, type="button", data_zoom=key, title=tip) for key, sign, tip in keys)
    shown, total = len(diagram.shown), len(diagram.boxes)
    tip = f"{shown} of {total:,} nodes. The map leads to the others."
    extent = shown < total and h("span.cl-note", f" {shown}/{total}", title=tip)
    return h(
        "figure.cl-figure",
        h("figcaption", h("span", title, extent), h("span.cl-tools", zooms, downloads())),
        h(
            "div.cl-pane",
            diagram.svg,
            data_key=f"{side}{zlib.crc32(diagram.svg.encode())}",
            data_side=side,
            data_places=_places(diagram),
            tabindex=0,
            aria_label=f"{title}: drag or use the arrow keys to pan, + and − to zoom",
        ),
    )


def diagrams(*titled: tuple[str, Diagram], legend: Any = None, sides: Sequence[str] = ()) -> Html:
    """`sides` says which graph of the work each one draws: by default before, and after."""
    sides = sides or ("before", "after")[-len(titled) :]
    height = min(max(_LEAST_HEIGHT, *(diagram.height + 8 for _, diagram in titled)), _MOST_HEIGHT)
    searched_on_map = any(is_large(diagram.graph) for _, diagram in titled)
    return h(
        "div.cl-diagrams",
        h(
            "div.cl-columns",
            (_pane(*pair, side) for pair, side in zip(titled, sides)),
            style=f"--height: {height}px",
        ),
        row(not searched_on_map and search_form(), legend),
    )


def before_and_after(session: Session, step: Step) -> Html:
    before, after = session.cached(step_diagrams, step, search_focus(session), _WHOLE_STEP_NODES)
    return diagrams(("Before", before), ("After", after), legend=LEGEND)


def search_focus(session: Session) -> tuple[str, ...]:
    """The node that the user went to, as a diagram's focus."""
    return CURRENT.focus(session)
