"""How many operators a graph has as a file, which need not be as many as it has nodes.

One of LiteRT's operators can be several nodes, and saving takes apart what a format cannot spell.
"""

from convlab.core.graph import Graph
from convlab.formats.files import as_written
from convlab.formats.source_file import source_file
from convlab.runtimes.loading import is_tflite_file
from convlab.runtimes.models import unchanged_source
from convlab.support.errors import FormatError


def count_operators(graph: Graph) -> int:
    """For a graph that was just read. A NoOp or an Assert, which loading drops, does not count."""
    if is_tflite_file(graph):
        return len(graph.metadata["tflite"].subgraph.operators or ())
    if (source := unchanged_source(graph)) and source.suffix == ".onnx":
        return int(graph.metadata["onnx"].operators)
    return sum(node.op not in ("Const", "Placeholder") for node in graph.nodes)


def operators_in_file(graph: Graph) -> int | None:
    """In the file that the graph came from, or once it is changed, in one of that format.

    None if it came from no file, or cannot be saved as such a one.
    """
    if (source := source_file(graph)) is None:
        return None
    if unchanged_source(graph):
        return count_operators(graph)
    try:
        return count_operators(as_written(graph, f"model{source.suffix}"))
    except FormatError:
        return None
