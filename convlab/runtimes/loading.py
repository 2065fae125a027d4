"""Whether LiteRT loads a .tflite file. convlab reads and runs some that it refuses."""

from weakref import WeakKeyDictionary

from convlab.core.graph import Graph
from convlab.core.samples import fix_sizes
from convlab.formats.source_file import SourceFile, source_file
from convlab.runtimes.models import model_for, unchanged_source
from convlab.runtimes.runtime import RUNTIMES, RuntimeFailure
from convlab.support.errors import ConvlabError

# Some files load with only one of LiteRT's sets of kernels.
LITERT_KERNELS = ("litert", "xnnpack")
_FAILURES: WeakKeyDictionary[SourceFile, str | None] = WeakKeyDictionary()


def load_failure(graph: Graph) -> str | None:
    """Why LiteRT refuses the .tflite file that the graph was read from, unchanged.

    None also if that cannot be told, as for custom ops, which an application adds to LiteRT.
    """
    source = source_file(graph)
    if source is None or not is_tflite_file(graph) or custom_ops(graph):
        return None
    if source not in _FAILURES:
        try:
            _FAILURES[source] = _refusal(graph)
        except ConvlabError:  # no sizes fit, or there is no process to ask
            return None
    return _FAILURES[source]


def is_tflite_file(graph: Graph) -> bool:
    """Whether the graph is all that was read from a .tflite file, unchanged."""
    source = unchanged_source(graph)
    return source is not None and source.suffix == ".tflite"


def custom_ops(graph: Graph) -> list[str]:
    """The custom and Flex operators of the .tflite file that the graph comes from."""
    codes = graph.metadata["tflite"].model.operatorCodes if "tflite" in graph.metadata else None
    return sorted({c.customCode.decode(errors="replace") for c in codes or () if c.customCode})


def _refusal(graph: Graph) -> str | None:
    fixed, refusals = fix_sizes(graph), []
    shapes = {name: fixed.type(name).static_shape or () for name in graph.inputs}
    for name in LITERT_KERNELS:
        try:
            model_for(graph, RUNTIMES[name], shapes, graph.outputs).load(shapes)
        except RuntimeFailure as error:
            refusals.append(str(error))
        else:
            return None
    return refusals[0]
