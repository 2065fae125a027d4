"""Opening and saving model files, by suffix."""

import os
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path

from convlab.graph import Graph


def load(
    path: str | os.PathLike[str],
    *,
    inputs: Sequence[str] | None = None,
    outputs: Sequence[str] | None = None,
    shapes: Mapping[str, Sequence[int | None]] | None = None,
    function: str | None = None,
) -> Graph:
    file = Path(path)
    if file.suffix == ".mlir":
        graph: Graph = import_module("convlab.formats.mlir").read(file.read_text(), function)
    else:
        graph = import_module("convlab.formats.tflite").read(file.read_bytes())
    graph = graph.cut(inputs, outputs) if inputs or outputs else graph
    return graph.with_shapes(shapes) if shapes else graph


def save(graph: Graph, path: str | os.PathLike[str]) -> None:
    Path(path).write_bytes(import_module("convlab.formats.tflite").write(graph))
