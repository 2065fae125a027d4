"""The work as Python."""

from collections.abc import Callable

from convlab.core.graph import Graph
from convlab.formats.python import with_imports
from convlab.formats.source_file import load_call
from convlab.rewrite.script import loading_lines, replay_lines, start_lines
from convlab.support.errors import ConvlabError
from convlab_widgets.session import Session
from convlab_widgets.work import Work

_BRIEF_BYTES = 1 << 16

Building = Callable[[Graph], list[str]]


def _code(work: Work, building: Building, steps: list[str]) -> str:
    def opening(graph: Graph, variable: str) -> list[str]:
        call = load_call(graph)
        return loading_lines(call, variable) if call else building(graph)

    lines = [*opening(work.start, "model"), *steps]
    if work.other:
        second = opening(work.other, "other_model")
        lines = [*second, "second = graph\n", *lines, "\ncomparison = cl.compare(graph, second)"]
    return with_imports("\n".join(lines))


def python_code(work: Work) -> str:
    return _code(work, start_lines, replay_lines(work.trace.steps))


def _brief_building(graph: Graph) -> list[str]:
    weights = (node.attrs["value"] for node in graph.nodes if node.op == "Const")
    if sum(value.nbytes for value in weights) > _BRIEF_BYTES:
        return ["# The graph is too large to write out here: assign it to `graph` first."]
    try:
        return start_lines(graph)
    except ConvlabError:
        return ["# The graph cannot be written as Python: assign it to `graph` first."]


def brief_code(session: Session) -> str:
    """Without large arrays, so that it can be made and sent with each click."""
    steps = replay_lines(session.work.trace.steps, _BRIEF_BYTES // 16)
    return _code(session.work, lambda graph: session.cached(_brief_building, graph), steps)
