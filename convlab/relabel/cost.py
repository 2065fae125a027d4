"""What relabelling ops cost. Every change to them must lower it, so the changes come to an end."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from convlab.core.graph import Graph, has_one_reader
from convlab.core.op import op_of
from convlab.core.tensors import TensorType
from convlab.relabel.nodes import shape_of
from convlab.relabel.paths import Move

_FREE_SIZE = 32  # what a free size counts as, where the sizes of tensors are weighed


class Cost(NamedTuple):
    """Two costs compare by the first field in which they differ."""

    ops: int = 0
    reordered: int = 0  # bytes
    transposes: int = 0
    inside: int = 0  # ops that stand neither at an input nor at an output

    @staticmethod
    def total(costs: Iterable["Cost"]) -> "Cost":
        return Cost(*map(sum, zip(*costs)))


def cost_of(graph: Graph, move: Move, start: str, ends: Sequence[str]) -> Cost:
    """Of a move on the way from `start` to the tensors in `ends`."""
    shape = tuple(size if isinstance(size, int) else _FREE_SIZE for size in move.shape)
    reorders = move.reorders and not any(_meets_weights(graph, end) for end in ends)
    reordered = TensorType(graph.type(start).dtype, shape).least_bytes * reorders
    at_end = _enters(graph, start) or any(_leaves(graph, end) for end in ends)
    return Cost(1, reordered, move.op == "Transpose", not at_end)


def _enters(graph: Graph, tensor: str) -> bool:
    """Whether this is an input. An op that only converts one, or an output, is part of that end."""
    node = graph.node(tensor)
    return (node.inputs[0] if op_of(node).converts else tensor) in graph.inputs


def _leaves(graph: Graph, tensor: str) -> bool:
    converted = (node.output for node in graph.consumers(tensor) if op_of(node).converts)
    return any(name in graph.outputs for name in (tensor, *converted))


def _meets_weights(graph: Graph, tensor: str) -> bool:
    """Whether these look like the rows of a dense layer, whose weights can take any order over."""
    readers = graph.consumers(tensor)
    if not has_one_reader(graph, tensor) or len(readers[0].inputs) < 2:
        return False
    dense, weights = readers[0], readers[0].inputs[1]
    matrices = len(shape_of(graph, tensor)) == len(shape_of(graph, weights)) == 2
    return (
        matrices and graph.tensor(weights).constant and bool(dense.opaque or op_of(dense).weights)
    )
