"""The whole model in one strip, from its inputs on the left to its outputs on the right."""

from collections import Counter
from collections.abc import Mapping, Sequence
from string import digits

from convlab.draw.markup import Html, h, stretches
from convlab.draw.model_map.groups import ModelMap
from convlab.draw.model_map.marks import Marks
from convlab.draw.model_map.parts import Part

_LETTERS = 100  # that fit across a strip
_FEWEST_LETTERS = 5
_FINEST = 400  # a group narrower than this share of the strip would only be its own border


def strip(model: ModelMap, marks: Marks, here: int | None) -> Html:
    """Two rows of groups over a track of marks, in which a place is one unit wide.

    The workbench fills the window with what a diagram has in view.
    """
    length, rows = len(model.flow.nodes), model.rows()
    large = [row.part for row in rows if row.unfolded]
    innermost = [part for part in large if not any(inner in large for inner in part.parts)]
    small = [row.part for row in rows if row.part.parts and not row.unfolded]
    places = model.flow.places
    marked = [places[name] for name in marks.marked if name in places]
    flags = h(f"path.cl-marked.{marks.kind}", d=stretches(marked, 3 if marks.amounts else 10))
    box = {"viewBox": f"0 0 {length} 10", "preserveAspectRatio": "none"}
    return h(
        "div.cl-strip",
        (_band(parts, length) for parts in (innermost, small) if parts),
        h("svg.cl-track", _bars(marks, places), flags, **box),
        h("svg.cl-window", h("path"), **box),
        here is not None and h("i.cl-pin", style=f"left: {(here + 0.5) / length:.2%}"),
    )


def _bars(marks: Marks, places: Mapping[str, int]) -> Html:
    amounts = {places[name]: amount for name, amount in marks.amounts.items() if name in places}
    most = max(amounts.values(), default=0) or 1
    bars = (f"M{at} 10h1v{-10 * amount / most:.1f}h-1z" for at, amount in amounts.items())
    return h("path.cl-amounts", d="".join(bars))


def _band(parts: Sequence[Part], length: int) -> Html:
    stems = Counter(part.label.rstrip(digits) for part in parts)

    def fitted(part: Part) -> str:
        """Where a label has no room, its number tells it from others of its series."""
        letters, stem = _LETTERS * part.size // length, part.label.rstrip(digits)
        number = part.label.removeprefix(stem) if stems[stem] > 2 else ""
        if len(part.label) > letters >= len(number) > 0:
            return number
        return part.label if letters >= min(len(part.label), _FEWEST_LETTERS) else ""

    segments = (
        h(
            "span",
            fitted(part),
            title=part.label,
            style=f"left: {part.start / length:.2%}; width: {part.size / length:.2%}",
        )
        for part in parts
        if part.size * _FINEST >= length
    )
    return h("div.cl-band", segments)
