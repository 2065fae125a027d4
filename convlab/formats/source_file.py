"""The file that a graph was read from. Every graph that is made from it remembers that file too."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from convlab.core.graph import Graph, annotated
from convlab.core.node import Node
from convlab.support.errors import FormatError
from convlab.support.paths import StrPath, same_file

_KEY = "source file"


@dataclass(frozen=True, eq=False)
class SourceFile:
    """`data` is in the format of `suffix`: what a C array holds, or what a framework exported."""

    path: Path | None  # None for a live model
    data: bytes = field(repr=False)
    suffix: str
    function: str | None  # the one of several that was picked
    outputs: tuple[str, ...]
    nodes: Mapping[str, Node] = field(repr=False)  # as they were read, by tensor


@dataclass(frozen=True)
class LoadCall:
    """The arguments with which `load` gives a graph again."""

    path: Path | None  # None for a live model
    title: str
    options: Mapping[str, Any]


_LOAD_CALLS: WeakKeyDictionary[Graph, LoadCall] = WeakKeyDictionary()


def loaded_by(graph: Graph, call: LoadCall) -> Graph:
    _LOAD_CALLS[graph] = call
    return graph


def load_call(graph: Graph) -> LoadCall | None:
    """None unless `load` returned this very graph."""
    return _LOAD_CALLS.get(graph)


def read_from(
    graph: Graph, path: Path | None, data: bytes, suffix: str, function: str | None = None
) -> Graph:
    nodes = {name: node for node in graph.nodes for name in node.outputs}
    return annotated(graph, {_KEY: SourceFile(path, data, suffix, function, graph.outputs, nodes)})


def source_file(graph: Graph) -> SourceFile | None:
    source: SourceFile | None = graph.metadata.get(_KEY)
    return source


def require_other_file(path: StrPath, *graphs: Graph) -> None:
    """Refuse a path to write to if one of the graphs was read from there."""
    for source in filter(None, map(source_file, graphs)):
        if source.path and same_file(path, source.path):
            raise FormatError(f"{path} is the input; write the result to another file")
