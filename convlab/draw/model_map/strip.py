"""The whole model in one strip, from its inputs on the left to its outputs on the right."""

import re
from collections.abc import Collection, Iterable, Mapping

from convlab.draw.diagram import Mark
from convlab.draw.markup import Html, h
from convlab.draw.model_map.groups import ModelMap
from convlab.draw.model_map.marks import Marks
from convlab.draw.model_map.parts import Part

_LETTERS = 100  # that fit across a strip
_FINEST = 400  # a group narrower than this share of the strip would only be its own border


def strip(model: ModelMap, marks: Marks, further: Mapping[str, Mark], here: int | None) -> Html:
    """Two rows of groups over a track of marks, in which a place is one unit wide.

    `further` are marks to draw over `marks`. The workbench frames what a diagram has in view.
    """
    length, rows = len(model.flow.nodes), model.rows()
    large = [row.part for row in rows if row.unfolded]
    innermost = [part for part in large if not any(inner in large for inner in part.parts)]
    small = [row.part for row in rows if row.part.parts and not row.unfolded]
    places = model.flow.places
    layers = [_bars(marks, places)]
    for marked in (marks.marked, further):
        for kind in dict.fromkeys(marked.values()):
            at = [places[name] for name in marked if marked[name] == kind and name in places]
            layers.append(
                h(f"path.cl-marked.{kind}", d=stretches(at, 0, 3 if marks.amounts else 10))
            )
    box = {"viewBox": f"0 0 {length} 10", "preserveAspectRatio": "none"}
    return h(
        "div.cl-strip",
        (_band(parts, length) for parts in (innermost, small) if parts),
        h("svg.cl-track", layers, **box),
        h("svg.cl-window", h("path"), **box),
        here is not None and h("i.cl-pin", style=f"left: {(here + 0.5) / length:.2%}"),
    )


def stretches(places: Collection[int], top: float, height: float) -> str:
    """A path with a rectangle over each run of places."""
    members = set(places)
    starts = sorted(place for place in members if place - 1 not in members)
    stops = sorted(place + 1 for place in members if place + 1 not in members)
    return "".join(f"M{a} {top}H{b}v{height}H{a}z" for a, b in zip(starts, stops))


def _bars(marks: Marks, places: Mapping[str, int]) -> Html:
    amounts = {places[name]: amount for name, amount in marks.amounts.items() if name in places}
    most = max(amounts.values(), default=0) or 1
    bars = (f"M{at} 10h1v{-10 * amount / most:.1f}h-1z" for at, amount in amounts.items())
    return h("path.cl-amounts", d="".join(bars))


def _band(parts: Iterable[Part], length: int) -> Html:
    segments = (
        h(
            "span",
            _fitted(part.label, _LETTERS * part.size // length),
            title=part.label,
            style=f"left: {part.start / length:.2%}; width: {part.size / length:.2%}",
        )
        for part in parts
        if part.size * _FINEST >= length
    )
    return h("div.cl-band", segments)


def _fitted(label: str, letters: int) -> str:
    """Where a label has no room, the number that it ends in tells it from its neighbours."""
    if len(label) <= letters:
        return label
    number = re.search(r"\d*$", label)
    return (number[0] if number and len(number[0]) <= letters else "") or label * (letters > 4)
