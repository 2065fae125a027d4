"""A graph seen as layers, in a way that does not depend on what has been fused or folded.

A layer starts at a head: an op that mixes cells, or joins two layers. The elementwise ops after it
are its tail, and what a later head reads of that tail is a result. Ops that only copy give a
tensor further forms.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.op import channel_axis, op_of, role


def varies(graph: Graph, name: str) -> bool:
    """Whether a tensor depends on the values of the inputs."""
    return not graph.tensor(name).constant and graph.known(name) is None


def data_inputs(graph: Graph, node: Node) -> list[str]:
    return [name for name in node.inputs if varies(graph, name)]


def data_readers(graph: Graph, name: str) -> list[Node]:
    return [node for node in graph.consumers(name) if varies(graph, node.output)]


def sole_reader(graph: Graph, name: str) -> Node | None:
    readers = data_readers(graph, name)
    alone = len(readers) == 1 and len(readers[0].outputs) == 1 and name not in graph.outputs
    return readers[0] if alone else None


def is_pointwise(node: Node) -> bool:
    return role(node) in ("elementwise", "channelwise")


def has_weights(node: Node) -> bool:
    return op_of(node).multiply_adds is not None


def copies(graph: Graph, node: Node) -> bool:
    """Whether a node hands on the real values of one tensor, in any arrangement or type."""
    if role(node) != "move":
        return op_of(node).converts and bool(graph.type(node.inputs[0]).quant)
    data = data_inputs(graph, node)
    return len(data) == 1 and data[0] in node.inputs[op_of(node).data]


def _transposition(graph: Graph, node: Node) -> list[int] | None:
    order = graph.known(node.inputs[1]) if node.op == "Transpose" and not node.opaque else None
    return None if order is None else [int(axis) for axis in order]


def input_channel_axis(graph: Graph, name: str) -> int | None:
    """1 or −1, if the first op that knows its channels finds them at that end of an input."""
    shape = graph.type(name).shape or ()
    origins: list[int | None] = list(range(len(shape)))  # the input's axis for each present one
    ends = {1: 1, len(shape) - 1: -1} if len(shape) > 2 else {}
    while ends and (readers := data_readers(graph, name)):
        node = max(readers, key=has_weights)
        before, after = (graph.type(n).shape or () for n in (name, node.output))
        if has_weights(node) or "strides" in node.attrs:
            origin = origins[channel_axis(node, len(before))]
            return None if origin is None else ends.get(origin)
        if order := _transposition(graph, node):
            origins = [origins[axis] for axis in order]
        elif len(before) != len(after) or (before != after and Counter(before) == Counter(after)):
            long = [origin for origin, size in zip(origins, before) if size != 1]
            if not after or len(long) != sum(size != 1 for size in after):
                return None
            origins = [None if size == 1 else long.pop(0) for size in after]
        name = node.output
    return None


@dataclass(frozen=True, eq=False)
class Layer:
    head: Node
    sources: tuple[str, ...]  # the results that it reads
    depth: int  # the most layers with weights on a path that ends here


class Outline:
    """The layers that lead to `outputs`. All tables are in execution order."""

    def __init__(self, graph: Graph, outputs: Sequence[str]) -> None:
        self.graph = graph
        self.layer: dict[str, Layer] = {}
        self.original: dict[str, str] = {}  # the tensor that each one is a form of
        self.channel_axis: dict[str, int] = {}  # 1 or −1
        for node in graph.ancestors(outputs):
            if varies(graph, node.output):
                self._add(node)
        self._final = {self.original[name] for name in outputs if name in self.original}
        read = self._final.union(*(layer.sources for layer in set(self.layer.values())))
        self.results = [name for name in self.layer if name in read]

    def _add(self, node: Node) -> None:
        data, is_copy = data_inputs(self.graph, node), copies(self.graph, node)
        earlier = {self.layer[name] for name in data}
        if len(earlier) == 1 and (is_copy or is_pointwise(node)):
            (layer,) = earlier
        else:
            depth = max((layer.depth for layer in earlier), default=0) + has_weights(node)
            layer = Layer(node, tuple(self.original[name] for name in data), depth)
        for name in node.outputs:
            self.layer[name] = layer
            self.original[name] = self.original[data[0]] if is_copy else name
            self.channel_axis[name] = self._channel_axis(node, name, data)

    def _channel_axis(self, node: Node, name: str, data: Sequence[str]) -> int:
        """Where the op says that the channels are, or else the end that their number went to."""
        shape = self.graph.type(name).shape or ()
        if len(shape) < 3:
            return -1
        if "data_format" in node.attrs or not data:
            telling = [node] if data else self.graph.consumers(name)
            told = any(channel_axis(other, len(shape)) == 1 for other in telling)
            return 1 if told or (not data and input_channel_axis(self.graph, name) == 1) else -1
        axis, before = self.channel_axis[data[0]], self.graph.type(data[0]).shape
        if order := _transposition(self.graph, node):
            return 1 if order[1] % len(order) == axis % len(order) else -1
        moved = copies(self.graph, node) and before and shape[axis] != before[axis] == shape[-axis]
        return -axis if moved else axis

    def is_output(self, name: str) -> bool:
        """In any of its forms."""
        return self.original[name] in self._final

    def forms(self, result: str) -> Iterator[str]:
        """A result and its copies, as far as nothing else reads them."""
        yield result
        while (reader := sole_reader(self.graph, result)) and copies(self.graph, reader):
            if (result := reader.output) not in self.layer:
                return
            yield result
