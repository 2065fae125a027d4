"""Running a graph in NumPy or in a real runtime."""

from collections.abc import Mapping, Sequence

import numpy.typing as npt

from convlab.core import execute
from convlab.core.execute import Values, checked_feeds, is_embedded, stream
from convlab.core.graph import Graph
from convlab.core.samples import sample_inputs
from convlab.core.tensors import NUMERIC_DTYPES
from convlab.runtimes.models import model_for
from convlab.runtimes.runtime import RUNTIMES
from convlab.runtimes.transposed import transposed_ends
from convlab.support.errors import ConvlabError, GraphError

NAMES = ("numpy", *RUNTIMES)


def run(
    graph: Graph,
    inputs: Mapping[str, npt.ArrayLike] | None = None,
    *,
    outputs: Sequence[str] | None = None,
    keep_all: bool = False,
    seed: int = 0,
    runtime: str = "numpy",
) -> Values:
    """Compute the graph's outputs, other `outputs`, or with `keep_all` every tensor on the way.

    Without `inputs` the graph runs on random data from `seed`. `runtime` is "numpy", "litert",
    "xnnpack", "micro", "onnxruntime" or "tensorflow".
    """
    if runtime == "numpy":
        return execute.run(graph, inputs, outputs=outputs, keep_all=keep_all, seed=seed)
    if runtime not in RUNTIMES:
        raise ConvlabError(f"expected one of the runtimes {', '.join(NAMES)}; found {runtime!r}")
    RUNTIMES[runtime].require_installed()
    known = sample_inputs(graph, seed) if inputs is None else checked_feeds(graph, inputs)
    wanted = [graph.resolve(name) for name in outputs or graph.outputs]
    nodes = graph.ancestors(wanted, stop=known)
    for node in nodes:
        if node.op == "Placeholder":
            raise GraphError(node.name, node.op, "no value was given for this input")
    if keep_all:
        every = (name for node in nodes if not is_embedded(graph, node) for name in node.outputs)
        numeric = [name for name in every if graph.type(name).dtype in NUMERIC_DTYPES]
        wanted = [*known, *numeric, *wanted]
    asked = [n for n in dict.fromkeys(wanted) if n not in known and not graph.tensor(n).constant]
    if asked and (ends := transposed_ends(graph)):
        inner = ends.inner
        fed = {name: x for name, x in stream(graph, known, inner.inputs) if name in inner}
        own = [name if name in inner else graph.node(name).inputs[0] for name in asked]
        known |= run(inner, fed, outputs=own, runtime=runtime)
    elif asked:
        shapes = {name: array.shape for name, array in known.items()}
        known |= model_for(graph, RUNTIMES[runtime], shapes, asked).run(known)
    # What is left are constants, and tensors inside what the file has as one operator.
    known |= dict(stream(graph, known, wanted))
    return Values({name: known[name] for name in wanted})
