"""Running an op that convlab does not know in the runtime of the format that it came from."""

from collections.abc import Sequence
from weakref import WeakKeyDictionary

import numpy as np

from convlab.core import execute
from convlab.core.execute import is_embedded
from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node
from convlab.core.tensors import NUMERIC_DTYPES, Array, Tensor, TensorType
from convlab.runtimes.models import written
from convlab.runtimes.runtime import RUNTIMES, Runtime, RuntimeFailure, RuntimeUnavailable
from convlab.support.errors import NoKernel

_BY_FORMAT = {"tflite": "litert", "graphdef": "tensorflow", "onnx": "onnxruntime"}
# Two runs of these differ, so no comparison could rest on them.
_RANDOM = {
    *("MULTINOMIAL", "RANDOM_STANDARD_NORMAL", "RANDOM_UNIFORM"),
    *("Bernoulli", "Multinomial", "RandomNormal", "RandomNormalLike"),
    *("RandomUniform", "RandomUniformLike"),
}
_RUNNABLE: WeakKeyDictionary[Node, bool] = WeakKeyDictionary()


def run_foreign(graph: Graph, node: Node, operands: Sequence[Array | None]) -> list[Array]:
    """The results of an unknown op. An operand that `is_embedded` is None."""
    try:
        runtime = _runtime(graph, node)
        given = {name: x for name, x in zip(node.inputs, operands) if x is not None}
        tensors = {name: Tensor.of(x, graph.type(name).quant) for name, x in given.items()}
        results = written(_alone(graph, node, tensors), runtime).run(given)
    except (RuntimeFailure, RuntimeUnavailable) as error:
        problem = f"convlab carries this op along but cannot run it ({error})"
        raise NoKernel(node.name, node.op, problem) from error
    return [np.asarray(results[name]) for name in node.outputs]


def can_run(graph: Graph, node: Node) -> bool:
    """Whether convlab knows the op, or else its format's runtime is installed and loads it."""
    if not node.opaque or is_embedded(graph, node):
        return True
    if node not in _RUNNABLE:
        _RUNNABLE[node] = _loads(graph, node)
    return _RUNNABLE[node]


def _loads(graph: Graph, node: Node) -> bool:
    operands = [name for name in node.inputs if not is_embedded(graph, graph.node(name))]
    try:
        runtime = _runtime(graph, node)
        alone = _alone(graph, node, {name: graph.tensor(name) for name in operands})
        written(alone, runtime).load({name: _some_shape(alone.type(name)) for name in alone.inputs})
    except (RuntimeFailure, RuntimeUnavailable):
        return False
    return True


def _some_shape(held: TensorType) -> tuple[int, ...]:
    return tuple(size if isinstance(size, int) else 1 for size in held.shape or ())


def _runtime(graph: Graph, node: Node) -> Runtime:
    if not node.opaque:  # such as an int16 Softmax, for which only LiteRT has a kernel
        return RUNTIMES["litert"]
    if node.opaque.format not in _BY_FORMAT or node.opaque.payload is None:
        raise RuntimeUnavailable("no runtime knows it in this form")
    if node.op in _RANDOM:
        raise RuntimeUnavailable("its results are random")
    for name in (*node.inputs, *node.outputs):
        dtype = graph.type(name).dtype
        packed = dtype != "resource" and is_embedded(graph, graph.node(name))
        if dtype not in NUMERIC_DTYPES and not packed:
            raise RuntimeUnavailable(f"{name!r} is {dtype}, and no array of numbers")
    runtime = RUNTIMES[_BY_FORMAT[node.opaque.format]]
    runtime.require_installed()
    return runtime


def _alone(graph: Graph, node: Node, operands: dict[str, Tensor]) -> Graph:
    """The node as a graph of its own. Constants stay constants, as some kernels demand."""
    sources = []
    for name in dict.fromkeys(node.inputs):
        tensor = operands.get(name)
        if tensor is None:
            sources.append(graph.node(name))
        elif graph.tensor(name).constant and tensor.value is not None:
            sources.append(
                Node(name, "Const", (), {"value": tensor.value}, quant=tensor.type.quant)
            )
        else:
            sources.append(placeholder(name, tensor.type))
    return Graph([*sources, node], node.outputs, metadata=graph.metadata)


execute.run_unknown = run_foreign
