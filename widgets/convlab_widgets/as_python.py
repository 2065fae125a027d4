"""The work as Python."""

from collections.abc import Callable
from pathlib import Path

from convlab.core.graph import Graph
from convlab.formats.python import with_imports
from convlab.rewrite.script import replay_lines, start_lines
from convlab.support.errors import ConvlabError
from convlab_widgets.session import Session
from convlab_widgets.work import Work

_BRIEF_BYTES = 1 << 16

Opening = Callable[[Graph, Path | None], list[str]]


def _code(work: Work, opening: Opening, steps: list[str]) -> str:
    lines = [*opening(work.start, work.source), *steps]
    if work.other:
        second = opening(work.other, work.other_source)
        lines = [*second, "second = graph\n", *lines, "\ncomparison = cl.compare(graph, second)"]
    return with_imports("\n".join(lines))


def python_code(work: Work) -> str:
    return _code(work, start_lines, replay_lines(work.trace.steps))


def _brief_opening(graph: Graph, source: Path | None) -> list[str]:
    weights = (node.attrs["value"] for node in graph.nodes if node.op == "Const")
    if source is None and sum(value.nbytes for value in weights) > _BRIEF_BYTES:
        return ["# The graph is too large to write out here: assign it to `graph` first."]
    try:
        return start_lines(graph, source)
    except ConvlabError:
        return ["# The graph cannot be written as Python: assign it to `graph` first."]


def brief_code(session: Session) -> str:
    """Without large arrays, so that it can be made and sent with each click."""
    steps = replay_lines(session.work.trace.steps, _BRIEF_BYTES // 16)
    return _code(session.work, lambda *graph: session.cached(_brief_opening, *graph), steps)
