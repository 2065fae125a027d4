"""Running a graph with NumPy."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import cast

import numpy as np
import numpy.typing as npt

from convlab.core.graph import Graph
from convlab.core.inference import infer
from convlab.core.node import Node
from convlab.core.op import OPS, Call
from convlab.core.samples import sample_inputs
from convlab.core.tensors import Array, Tensor, format_shape
from convlab.support.errors import ConvlabError, NoKernel
from convlab.support.limits import limits

# The package `runtimes` puts here its way to run an op that convlab does not know.
run_unknown: Callable[[Graph, Node, Sequence[Array | None]], Sequence[Array]] | None = None


class Values(dict[str, Array]):
    """Arrays by tensor name, in which "y" and "y:0" address the same one."""

    def __missing__(self, name: str) -> Array:
        for spelling in (name.removesuffix(":0"), f"{name}:0"):
            if spelling in self:
                return self[spelling]
        raise KeyError(name)


def run(
    graph: Graph,
    inputs: Mapping[str, npt.ArrayLike] | None = None,
    *,
    outputs: Sequence[str] | None = None,
    keep_all: bool = False,
    seed: int = 0,
) -> Values:
    """Compute the graph's outputs, other `outputs`, or with `keep_all` every tensor on the way.

    Without `inputs` the graph runs on random data from `seed`.
    """
    feeds = sample_inputs(graph, seed) if inputs is None else checked_feeds(graph, inputs)
    wanted = [graph.resolve(name) for name in outputs or graph.outputs]
    kept = set(wanted)
    values = {name: y for name, y in stream(graph, feeds, wanted) if keep_all or name in kept}
    return Values(values if keep_all else {name: values[name] for name in wanted})


def checked_feeds(graph: Graph, inputs: Mapping[str, npt.ArrayLike]) -> dict[str, Array]:
    """A user's inputs under the graph's names and in its element types."""
    if not isinstance(inputs, Mapping):
        raise ConvlabError(f"expected inputs as {{name: array}} for {list(graph.inputs)}")
    feeds = {}
    for name, given in inputs.items():
        expected, array = graph.type(name), np.asarray(given)
        if not expected.admits(array.shape):
            raise ConvlabError(
                f"input {name!r}: expected {expected}, found {format_shape(array.shape)}"
            )
        if array.dtype.kind not in ("biuf" if expected.is_float else "biu"):
            raise ConvlabError(f"input {name!r}: expected {expected}, found {array.dtype} data")
        converted = array.astype(expected.dtype, copy=False)
        if not expected.is_float and not np.array_equal(converted, array):
            raise ConvlabError(
                f"input {name!r}: found values outside the range of {expected.dtype}"
            )
        feeds[graph.resolve(name)] = converted
    return feeds


def stream(
    graph: Graph, feeds: Mapping[str, Array], wanted: Sequence[str]
) -> Iterator[tuple[str, Array]]:
    """Yield each tensor on the way to `wanted`, holding on to none after its last use."""
    nodes = graph.ancestors(wanted, stop=feeds)
    uses = Counter(name for node in nodes for name in node.inputs)
    live = {name: Tensor.of(value, graph.type(name).quant) for name, value in feeds.items()}
    yield from feeds.items()
    for node in nodes:
        if is_embedded(graph, node) and node.output not in wanted:
            live[node.output] = graph.tensor(node.output)
            continue
        for name, result in zip(node.outputs, _results(graph, node, live)):
            if name not in feeds:
                if uses[name]:
                    live[name] = result
                yield name, cast("Array", result.value)
        for name in node.inputs:
            uses[name] -= 1
            if not uses[name]:
                del live[name]


def is_embedded(graph: Graph, node: Node) -> bool:
    """Whether this is a packed constant or a state that only unknown ops read. It has no array."""
    if not node.opaque or node.inputs or len(node.outputs) > 1 or node.output in graph.outputs:
        return False
    readers = graph.consumers(node.output)
    return bool(readers) and all(reader.opaque for reader in readers)


def _results(graph: Graph, node: Node, live: Mapping[str, Tensor]) -> list[Tensor]:
    operands, results = [live[name] for name in node.inputs], list(map(graph.tensor, node.outputs))
    if any(result.type.static_shape is None for result in results) and not node.opaque:
        results = infer(node, operands)  # checks the actual sizes
    for result in results:
        limits.enforce("tensor_bytes", result.type.least_bytes, f"node {node.name!r} ({node.op})")
    if node.op == "Const" and not node.opaque:  # half of a model's nodes, and inference has them
        return results
    try:
        values = run_node(node, operands)
    except NoKernel:
        if not (run_unknown and (node.opaque or "tflite" in graph.metadata)):
            raise
        values = run_unknown(graph, node, [operand.value for operand in operands])
    return [Tensor.of(value, result.type.quant) for value, result in zip(values, results)]


# Infinities and NaNs are results, as in TensorFlow. An interrupt could skip the end of a `with`.
@np.errstate(all="ignore")
def run_node(node: Node, operands: Sequence[Tensor]) -> Sequence[Array]:
    if node.opaque:
        raise NoKernel(node.name, node.op, "convlab carries this op along but cannot run it")
    op, call = OPS[node.op], Call(node, operands)
    kernel = op.run
    if any(operand.type.quant for operand in operands):
        if op.quantized is None and op.role not in ("move", "source"):
            raise NoKernel(
                node.name, node.op, "convlab has no kernel for this op on quantized tensors"
            )
        kernel = op.quantized or op.run
    try:
        results = kernel(call)
    except (ValueError, TypeError, IndexError, ArithmeticError) as error:
        raise call.error(f"cannot run on {[str(t.type) for t in operands]}: {error}") from error
    return results if isinstance(results, list) else [np.asarray(results)]


def constant_value(graph: Graph, tensor: str) -> Array | None:
    """The tensor's value if no input affects it, and None otherwise."""
    known = graph.known(tensor)
    if known is not None:
        return None if known.dtype == object else known
    if not graph.tensor(tensor).constant:
        return None
    return run(graph, {}, outputs=[tensor])[tensor]
