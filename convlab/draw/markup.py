"""Building HTML and SVG in which every plain string stays text."""

from collections.abc import Collection, Iterable, Sequence
from html import escape
from typing import Any


class Html(str):
    """Markup that is safe to insert as it is. Any other string is escaped."""

    __slots__ = ()


def join(*children: Any) -> Html:
    """Children in a row. Iterables are flattened; None and False are left out."""
    parts: list[str] = []
    for child in children:
        if isinstance(child, Html):
            parts.append(child)
        elif isinstance(child, Iterable) and not isinstance(child, str):
            parts.append(join(*child))
        elif child is not None and child is not False:
            parts.append(escape(str(child)))
    return Html("".join(parts))


def h(selector: str, /, *children: Any, **attrs: Any) -> Html:
    """An element from "tag.class". `data_x=1` is data-x="1"; None or False is no attribute."""
    tag, *classes = selector.split(".")
    attrs["class"] = " ".join(filter(None, classes)) or None
    spelled = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else escape(str(value))}"'
        for key, value in attrs.items()
        if value is not None and value is not False
    )
    return Html(f"<{tag}{spelled}>" + ("" if tag == "input" else f"{join(*children)}</{tag}>"))


def svg(kind: str, width: float, height: float, label: str, *children: Any, **attrs: Any) -> Html:
    """A picture that shrinks to fit its column."""
    return h(
        f"svg.{kind}",
        *children,
        xmlns="http://www.w3.org/2000/svg",
        viewBox=f"0 0 {width:g} {height:g}",
        width=f"{width:g}",
        height=f"{height:g}",
        role="img",
        aria_label=label,
        **attrs,
    )


def text(x: float, y: float, words: str, kind: str = "", anchor: str = "start") -> Html:
    return h(f"text.{kind}", words, x=f"{x:g}", y=f"{y:g}", text_anchor=anchor)


def stretches(places: Collection[int], height: float) -> str:
    """A path with a rectangle over each run of places."""
    members = set(places)
    starts = sorted(place for place in members if place - 1 not in members)
    stops = sorted(place + 1 for place in members if place + 1 not in members)
    return "".join(f"M{a} 0H{b}v{height}H{a}z" for a, b in zip(starts, stops))


def table(head: Sequence[Any], rows: Iterable[Sequence[Any]], kind: str = "") -> Html:
    return h(
        f"table.cl-table.{kind}",
        h("thead", h("tr", (h("th", cell) for cell in head))),
        h("tbody", (h("tr", (h("td", cell) for cell in row)) for row in rows)),
    )


def note(*children: Any) -> Html:
    return h("p.cl-note", *children)


def captioned(caption: Any, *children: Any) -> Html:
    return h("figure", h("figcaption", caption), *children)


def columns(*titled: tuple[Any, Any]) -> Html:
    """Figures side by side, each under its caption."""
    return h("div.cl-columns", (captioned(title, body) for title, body in titled))


def shorten(words: str, most: int) -> str:
    """Printable text of at most this length. The end is kept, since that tells names apart."""
    if not words.isprintable():
        words = "".join(letter if letter.isprintable() else "?" for letter in words)
    return words if len(words) <= most else f"…{words[1 - most :]}"


def breakable(name: str) -> Html:
    """A node's name, which wraps after its slashes."""
    return Html(escape(name).replace("/", "/<wbr>"))


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:].removesuffix('.')}."
