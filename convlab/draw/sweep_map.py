"""A sweep as a table over two parameters, with a strip for each of the others.

Each place has a sign and its colour inline, so it still reads where a viewer drops the styles.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from convlab.draw.cards import badge, card
from convlab.draw.markup import Html, captioned, h, join, note, shorten
from convlab.hunting.cases import Case, grouped, tally, where
from convlab.hunting.sweeping import Sweep
from convlab.support.text import count

_LOOKS = {
    "wrong values": ("≠", "rgba(227, 74, 0, 0.85)"),
    "wrong shape": ("✗", "rgba(230, 159, 0, 0.28)"),
    "broken": ("!", "rgba(204, 121, 167, 0.7)"),
    "inconclusive": ("?", "rgba(86, 180, 233, 0.45)"),
    "right": ("✓", "rgba(0, 158, 115, 0.7)"),
    "refused": ("–", "rgba(128, 128, 128, 0.22)"),
}
_LEAST_SHARE = 0.08  # of a place, so that one wrong case among hundreds shows
_LONGEST_LABEL = 14


def _background(counts: Mapping[str, int]) -> str:
    if len(counts) == 1:
        return f"background-color: {_LOOKS[next(iter(counts))][1]}"
    shares = [max(number / sum(counts.values()), _LEAST_SHARE) for number in counts.values()]
    stops, reached = [], 0.0
    for outcome, share in zip(counts, shares):
        reached += share / sum(shares)
        stops.append(f"{_LOOKS[outcome][1]} 0 {reached:.0%}")
    return f"background-image: linear-gradient(to top, {', '.join(stops)})"


def _place(cases: Sequence[Case], at: Mapping[str, str], words: str = "", **button: Any) -> Html:
    """With the attributes of a `button` it can be clicked."""
    counts = tally(cases)
    figures = ", ".join(f"{number:,} {outcome}" for outcome, number in counts.items())
    title = f"{_spelled(at)}: {figures or 'no graph'}"
    if not counts:
        return h("td.cl-none", words, title=title)
    shown = words or "".join(_LOOKS[outcome][0] for outcome in counts)
    inner = h("button", shown, type="button", aria_label=title, **button) if button else shown
    return h("td.cl-place", inner, title=title, style=_background(counts))


def _spelled(at: Mapping[str, str]) -> str:
    return ", ".join(f"{name} {value or 'absent'}" for name, value in at.items() if name)


def _short(value: str) -> str:
    return shorten(value, _LONGEST_LABEL) or "none"


def _axis(found: Sweep, which: str, name: str, live: bool) -> Html:
    if not (live and name):
        return h("b", name)
    varied = [other for other, values in found.labels.items() if values[1:]]
    options = (h("option", other, value=other, selected=other == name) for other in varied)
    return h("select", options, aria_label=which.capitalize(), data_axis=which)


def _map(found: Sweep, cases: Sequence[Case], live: bool, opened: Sequence[str]) -> Html:
    rows, columns, _ = found.view
    places = grouped(cases, rows, columns)
    across, down = (found.labels.get(name, [""]) for name in (columns, rows))

    def place(*at: str) -> Html:
        button = {"data_act": json.dumps(["open", *at]), "aria_pressed": _truth(at == opened)}
        return _place(places.get(at, ()), dict(zip((rows, columns), at)), **button if live else {})

    return h(
        "table.cl-places",
        h("tr", h("td"), h("th", _axis(found, "columns", columns, live), colspan=len(across))),
        h(
            "tr",
            h("th", _axis(found, "rows", rows, live)),
            (h("th", bool(columns) and _short(value)) for value in across),
        ),
        (
            h("tr", h("th", bool(rows) and _short(row)), (place(row, value) for value in across))
            for row in down
        ),
    )


def _strip(found: Sweep, name: str, live: bool) -> Html:
    """A parameter's outcomes by value, with all the others held as they are for the map."""
    fixed = found.view.fixed
    others = {other: value for other, value in fixed.items() if other != name}
    groups = grouped(where(found.cases, others), name)

    def place(value: str) -> Html:
        held = fixed.get(name) == value
        button = {"data_act": json.dumps(["hold", name, value]), "aria_pressed": _truth(held)}
        words = f"[{_short(value)}]" if held and not live else _short(value)
        return _place(groups.get((value,), ()), {name: value}, words, **button if live else {})

    return h("tr", h("th", name), map(place, found.labels[name]))


def _truth(value: bool) -> str:
    return str(value).lower()


def sweep_map(found: Sweep, live: bool = False, opened: Sequence[str] = ()) -> Html:
    """If it is `live`, its places are buttons, and the one that is `opened` is marked."""
    rows, columns, fixed = found.view
    cases = where(found.cases, fixed)
    verdict = ("bad", "wrong") if found.wrong else ("good", "right where it applies")
    if not found.wrong and (found.inconclusive or not found.right):
        verdict = "unsure", "inconclusive" if found.inconclusive else "never applied"
    key = (
        h("span", h("i", _LOOKS[outcome][0], style=_background({outcome: 1})), f"{outcome} {n:,}")
        for outcome, n in tally(found.cases).items()
    )
    rest = [k for k, values in found.labels.items() if values[1:] and k not in (rows, columns)]
    shown = f"The {count(len(cases), 'graph')} with {_spelled(fixed)}" if fixed else "All graphs"
    hint = "In Jupyter, after import convlab_widgets, a click opens a place."
    hint = "Click a place to open its worst graph." if live else hint
    strips = h(
        "figure",
        h("figcaption", "The other parameters"),
        h("table.cl-places", (_strip(found, name, live) for name in rest)),
        live and note("Click a value to hold it, and again to let go."),
    )
    the_map = captioned(shown, _map(found, cases, live, opened), note(hint))
    return join(
        card(badge(*verdict), " ", found.summary),
        h("div.cl-outcomes", key),
        h("div.cl-sweep", the_map, bool(rest) and strips),
    )
