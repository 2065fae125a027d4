"""What the course's pictures and cards are made of, and the two simplest pictures."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.resources import files

import numpy as np
import numpy.typing as npt

from convlab.cells import Cell
from convlab.core.execute import run
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array, format_shape
from convlab.draw.follow import KEY, picture
from convlab.draw.grids import heatmap, largest
from convlab.draw.markup import Html, captioned, columns, h, join, note
from convlab.draw.static import body
from convlab.draw.sums import sums
from convlab.draw.trail import Trail
from convlab.rewrite import Step
from convlab.support.display import Displayed
from convlab.support.errors import ConvlabError

STYLE = (files("convlab.course") / "style.css").read_text("utf-8")
_COLUMN = 38  # pixels
_PIECE = 12  # columns
_MOST_PLANES = 9


@dataclass(frozen=True, repr=False)
class Picture(Displayed):
    """Markup for a notebook, and a sentence for anywhere else."""

    html: Html
    summary: str

    def __repr__(self) -> str:
        return self.summary


@body.register
def _picture(shown: Picture) -> Html:
    return join(h("style", Html(STYLE)), h("div.cl-course", shown.html))


def prose(words: str) -> Html:
    """Text in which `backticks` mark code."""
    return join(h("code", part) if at % 2 else part for at, part in enumerate(words.split("`")))


def shelf(*titled: tuple[str, Html]) -> Html:
    """Figures at their own size, in as many rows as they need."""
    return h("div.cl-shelf", (captioned(title, shown) for title, shown in titled))


def array_html(values: Array, limit: float | None = None) -> Html:
    """An array's last two axes as rows and columns, without its axes of size 1."""
    if not values.size:
        return note("no cells")
    planes = np.atleast_2d(values.squeeze()).astype("float64")
    scale = largest(planes) if limit is None else limit
    parts = list(planes.reshape(-1, *planes.shape[-2:]))
    if len(planes) == 1:  # a long signal goes in pieces, each short enough to show its numbers
        parts = np.split(planes, range(_PIECE, planes.size, _PIECE), axis=1)

    def drawn(part: Array) -> Html:
        width = _COLUMN * min(part.shape[1], _PIECE) + 4
        return h("div", heatmap(part, scale, "values"), style=f"width: {width}px")

    shown, hidden = map(drawn, parts[:_MOST_PLANES]), len(parts) - _MOST_PLANES
    return h("div.cl-planes", shown, hidden > 0 and note(f"and {hidden} more"))


def grids(**arrays: npt.ArrayLike) -> Picture:
    """Small arrays side by side, each under its name. Blue is positive and orange negative."""
    named = {name.replace("_", " "): np.asarray(array) for name, array in arrays.items()}
    html = shelf(*((name, array_html(array)) for name, array in named.items()))
    return Picture(html, "; ".join(f"{name}: {a.squeeze().tolist()}" for name, a in named.items()))


def follow(subject: Graph | Step, cell: Sequence[int], x: npt.ArrayLike | None = None) -> Picture:
    """One output cell followed back to the input `x`, in a graph or on both sides of a step.

    `x` may lack the input's axes of size 1. Without it, the input is small integers.
    """
    if isinstance(subject, Graph):
        sides = {"": subject}
    else:
        sides = {"Before": subject.before, "After": subject.after}
    trails = []
    for title, graph in sides.items():
        values = run(graph, _feeds(graph, x), keep_all=True)
        trails.append((title, Trail(graph, Cell(graph.outputs[0], tuple(cell)), values)))
    written = columns(*((title, sums(trail.taps)) for title, trail in trails))
    summary = "\n".join(repr(trail.taps) for _, trail in trails)
    return Picture(join(h("div.cl-large", picture(*trails)), KEY, written), summary)


def _feeds(graph: Graph, x: npt.ArrayLike | None) -> Mapping[str, Array]:
    feeds = sample_inputs(graph, 0, "integers")
    if x is None:
        return feeds
    name, given = graph.inputs[0], np.asarray(x)
    if given.squeeze().shape != feeds[name].squeeze().shape:
        raise ConvlabError(
            f"input {name!r}: expected {graph.type(name)}, found {format_shape(given.shape)}"
        )
    return {**feeds, name: given.reshape(feeds[name].shape)}
