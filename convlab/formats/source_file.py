"""The file that a graph was read from. Every graph that is made from it remembers that file too."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from convlab.core.graph import Graph, annotated
from convlab.core.node import Node
from convlab.support.errors import FormatError
from convlab.support.paths import StrPath, same_file

_KEY = "source file"


@dataclass(frozen=True, eq=False)
class SourceFile:
    path: Path
    data: bytes = field(repr=False)
    outputs: tuple[str, ...]
    nodes: Mapping[str, Node] = field(repr=False)  # as they were read, by tensor

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()


def read_from(graph: Graph, path: Path, data: bytes) -> Graph:
    nodes = {name: node for node in graph.nodes for name in node.outputs}
    return annotated(graph, {_KEY: SourceFile(path, data, graph.outputs, nodes)})


def source_file(graph: Graph) -> SourceFile | None:
    source: SourceFile | None = graph.metadata.get(_KEY)
    return source


def require_other_file(path: StrPath, *graphs: Graph) -> None:
    """Refuse a path to write to if one of the graphs was read from there."""
    for source in filter(None, map(source_file, graphs)):
        if same_file(path, source.path):
            raise FormatError(f"{path} is the input; write the result to another file")
