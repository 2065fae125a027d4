"""Diagrams, figures and pages as files."""

import io
from dataclasses import replace
from pathlib import Path

from convlab.check import Comparison
from convlab.core.graph import Graph
from convlab.device import Cost, Numerics, Placement
from convlab.draw.diagram import Diagram, side_by_side, step_diagrams
from convlab.draw.layout import render
from convlab.draw.static import to_page
from convlab.formats.files import write_atomically
from convlab.rewrite import Step, Trace
from convlab.support.errors import FormatError
from convlab.support.paths import StrPath

# The most nodes that are drawn whole. Graphviz takes too long over more, and a bitmap ends at
# 32,767 pixels, to which it would shrink the text.
_MOST_NODES = {"svg": 2000, "dot": 2000, "png": 400}
_PLOTTED = Comparison | Cost | Numerics | Placement


def export(subject: object, path: StrPath) -> None:
    """Write a picture or a page, by the suffix.

    A graph, step or trace gives its diagram (.svg, .png, .dot): whole up to 2,000 nodes, or 400 in
    a .png, and beyond that a fragment that says so. A comparison or a report gives its `figure`
    (.svg, .png). Anything that shows itself in a notebook gives a self-contained .html page.
    """
    write_atomically(path, encode_picture(subject, Path(path).suffix))


def encode_picture(subject: object, suffix: str) -> bytes:
    form = suffix.lower().removeprefix(".")
    if form == "html":
        return to_page(subject).encode()
    if isinstance(subject, _PLOTTED) and form in ("svg", "png"):
        return _plot(subject, form)
    diagrams = _diagrams(subject)
    if diagrams and form in _MOST_NODES:
        return _drawn(diagrams, form)
    known = ".svg, .png, .dot or " if diagrams else ".svg, .png or " * isinstance(subject, _PLOTTED)
    raise FormatError(
        f"expected {known}.html for a {type(subject).__name__}, found {suffix or 'no suffix'}"
    )


def _diagrams(subject: object) -> dict[str, Diagram]:
    match subject:
        case Diagram():
            return {"": subject}
        case Graph():
            return {"": Diagram(subject)}
        case Step():
            return dict(zip(("Before", "After"), step_diagrams(subject)))
        case Trace():
            return {"Start": Diagram(subject.start), "End": Diagram(subject.graph)}
    return {}


def _drawn(diagrams: dict[str, Diagram], form: str) -> bytes:
    titled = [(title, replace(d, most_nodes=_MOST_NODES[form])) for title, d in diagrams.items()]
    dot = side_by_side(*titled) if len(titled) > 1 else titled[0][1].dot
    if form == "dot":
        return dot.encode()
    return render(dot.replace("{", "{ dpi=144;", 1) if form == "png" else dot, form)


def _plot(subject: object, form: str) -> bytes:
    from convlab.draw.figures import figure  # matplotlib takes a while to load

    file = io.BytesIO()
    figure(subject).savefig(file, format=form, dpi=150)
    return file.getvalue()
