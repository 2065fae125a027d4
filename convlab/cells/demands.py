"""What a graph's nodes demand of its free sizes in order to run."""

import math
from collections.abc import Iterable

import numpy as np

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import Call, UnknownRank, op_of
from convlab.core.sizes import Size, SymbolicSize, terms


def demands(graph: Graph, nodes: Iterable[Node]) -> set[Size]:
    """Sizes that are 0 or more wherever these nodes run and no free size of theirs is 0."""
    found: list[Size] = []
    sizes: set[Size] = set()
    for node in nodes:
        if not node.opaque and free_sizes(graph, node.inputs):
            try:
                op_of(node).infer(Call(node, graph.call(node).inputs, found))
            except UnknownRank:
                continue
        for name in (*node.inputs, *node.outputs):
            sizes.update(graph.type(name).shape or ())
    for size in sizes - {0}:  # some tensors are always empty, such as a scalar's shape
        # The second says that a size such as H/2 is whole, in whole numbers as the solver needs it.
        scale = math.lcm(*(factor.denominator for _, factor in terms(size)))
        found += [size - 1, size // 1 * scale - size * scale]
    return {size for size in found if isinstance(size, SymbolicSize) or size < 0}


def free_sizes(graph: Graph, tensors: Iterable[str]) -> list[SymbolicSize]:
    """Those in the tensors' shapes, and in their values where those are sizes."""
    sizes: list[Size] = []
    for tensor in map(graph.tensor, tensors):
        sizes += tensor.type.shape or ()
        if tensor.value is not None and tensor.value.dtype == object:
            sizes += np.ravel(tensor.value).tolist()
    return [size for size in sizes if isinstance(size, SymbolicSize)]
