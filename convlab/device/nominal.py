"""What free sizes count as: stated values for those of the inputs, and what follows from these."""

from collections.abc import Mapping
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from convlab.core.graph import Graph
from convlab.core.inference import infer
from convlab.core.node import Node
from convlab.core.sizes import Size, SymbolicSize, evaluate, unknowns
from convlab.core.tensors import Tensor, TensorType
from convlab.support.errors import GraphError

FREE_BATCH, FREE_SIZE = 1, 256

_BINDINGS: WeakKeyDictionary[Graph, dict[str, int]] = WeakKeyDictionary()


def nominal(graph: Graph, size: Size) -> int:
    if isinstance(size, int):
        return size
    if graph not in _BINDINGS:
        _BINDINGS[graph] = _bind(graph)
    return max(_value(size, _BINDINGS[graph]), 0)


def nominal_type(graph: Graph, held: TensorType) -> TensorType:
    return replace(held, shape=tuple(nominal(graph, size) for size in held.shape or ()))


def nominal_shapes(graph: Graph) -> dict[str, tuple[int, ...]]:
    """Of the inputs."""
    return {x: nominal_type(graph, graph.type(x)).static_shape or () for x in graph.inputs}


def _value(size: Size, binding: Mapping[str, int]) -> int:
    if isinstance(size, int):
        return size
    guesses = {key: FREE_BATCH if key.endswith("[0]") else FREE_SIZE for key in unknowns(size)}
    try:
        return evaluate(size // 1, {key: binding.get(key, guess) for key, guess in guesses.items()})
    except ArithmeticError:  # a size that is divided by one that only a run can tell
        return FREE_SIZE


def _bind(graph: Graph) -> dict[str, int]:
    """Values for the unknowns that arise inside, such as where two free sizes broadcast."""
    binding: dict[str, int] = {}
    for node in graph.nodes:
        call = graph.call(node)
        for axis, size in enumerate(graph.type(node.output).shape or ()):
            if node.inputs and isinstance(size, SymbolicSize) and size == call.fresh(axis):
                found = _size_from_operands(graph, node, axis, binding)
                binding |= dict.fromkeys(unknowns(size), found) if isinstance(found, int) else {}
    return binding


def _size_from_operands(
    graph: Graph, node: Node, axis: int, binding: Mapping[str, int]
) -> Size | None:
    """Infer the node again, with every free size of its operands at its value."""
    operands = []
    for tensor in map(graph.tensor, node.inputs):
        shape, value = tensor.type.shape, tensor.value
        if value is not None and value.dtype == object:
            value = np.reshape([_value(size, binding) for size in value.flat], value.shape)
        fixed = shape and tuple(_value(size, binding) for size in shape)
        operands.append(Tensor(replace(tensor.type, shape=fixed), value))
    try:
        shape = infer(node, operands)[0].type.shape
    except GraphError:  # the stated values need not suit the node
        return None
    return shape[axis] if shape else None
