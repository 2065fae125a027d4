"""Diagrams, figures and pages as files."""

import io
from pathlib import Path

from convlab.check import Comparison
from convlab.core.graph import Graph
from convlab.draw.diagram import Diagram, side_by_side, step_diagrams
from convlab.draw.layout import render
from convlab.draw.static import to_page
from convlab.draw.values import ValueDiff
from convlab.formats.files import write_atomically
from convlab.rewrite import Step, Trace
from convlab.support.errors import FormatError
from convlab.support.paths import StrPath

_PICTURES = ("svg", "png")


def export(subject: object, path: StrPath) -> None:
    """Write a picture or a page, by the suffix.

    A graph, step or trace gives its diagram (.svg, .png, .dot), and a comparison its heatmaps
    (.svg, .png). Anything that shows itself in a notebook gives a self-contained .html page.
    """
    write_atomically(path, encode_picture(subject, Path(path).suffix))


def _dot(subject: object) -> str | None:
    match subject:
        case Diagram():
            return subject.dot
        case Graph():
            return Diagram(subject).dot
        case Step():
            return side_by_side(*zip(("Before", "After"), step_diagrams(subject)))
        case Trace():
            return side_by_side(("Start", Diagram(subject.start)), ("End", Diagram(subject.graph)))
    return None


def _figure(comparison: Comparison, form: str) -> bytes:
    from convlab.draw.figures import value_figure

    if comparison.worst is None:
        raise FormatError(f"this comparison holds no values to draw. {comparison.summary}")
    file = io.BytesIO()
    value_figure(ValueDiff(comparison.worst)).savefig(file, format=form, dpi=150)
    return file.getvalue()


def encode_picture(subject: object, suffix: str) -> bytes:
    form = suffix.lower().removeprefix(".")
    if form == "html":
        return to_page(subject).encode()
    if isinstance(subject, Comparison) and form in _PICTURES:
        return _figure(subject, form)
    dot = _dot(subject)
    if dot and form in (*_PICTURES, "dot"):
        sharp = dot.replace("{", "{ dpi=144;", 1) if form == "png" else dot
        return dot.encode() if form == "dot" else render(sharp, form)
    known = ".svg, .png, .dot or " if dot else ".svg, .png or " * isinstance(subject, Comparison)
    raise FormatError(
        f"expected {known}.html for a {type(subject).__name__}, found {suffix or 'no suffix'}"
    )
