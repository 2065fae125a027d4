"""The immutable, typed graph."""

from __future__ import annotations

import copy
import difflib
import heapq
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from types import MappingProxyType
from typing import Any, NamedTuple

from rpds import HashTrieMap

from convlab.core.axis_labels import input_labels, labelled
from convlab.core.conv import Conv, conv_of
from convlab.core.inference import complete, infer
from convlab.core.listing import listing
from convlab.core.node import Node
from convlab.core.op import Call
from convlab.core.ordering import execution_order
from convlab.core.tensors import Array, Tensor, TensorType, format_shape
from convlab.support.display import Displayed
from convlab.support.errors import ConvlabError
from convlab.support.limits import limits


class _Entry(NamedTuple):
    tensor: Tensor
    producer: Node
    position: float  # a producer's is below those of its consumers


_ORDER = attrgetter("position", "producer.name")


class _AtHand(dict[str, _Entry]):
    """The entries that have been looked up. A dict is several times as fast as a persistent map."""

    def __init__(self, entries: HashTrieMap[str, _Entry]) -> None:
        self._entries = entries

    def __missing__(self, name: str) -> _Entry:
        self[name] = entry = (
            self._entries.get(name) or self._entries[_resolved(name, self._entries)]
        )
        return entry


class Graph(Displayed):
    """Nodes with inferred types. Tensors are addressed by name; inputs are Placeholder nodes.

    The tables are persistent maps, so an edit costs time and memory for the nodes it touches only.
    `metadata` holds, under a format's name, what that format's writer carries over from the file.
    """

    def __init__(
        self,
        nodes: Iterable[Node],
        outputs: Sequence[str],
        inputs: Sequence[str] | None = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        given = list(nodes)
        limits.enforce("nodes", len(given), "the graph")
        ordered = tuple(map(complete, execution_order(given)))
        entries: dict[str, _Entry] = {}
        readers: dict[str, dict[str, None]] = {}
        labels = input_labels(ordered)
        for position, node in enumerate(ordered):
            results = infer(node, [entries[name].tensor for name in node.inputs])
            if node.output in labels:
                results = [labelled(node.output, results[0], labels[node.output])]
            for name, tensor in zip(node.outputs, results):
                entries[name] = _Entry(tensor, node, position)
            for name in node.inputs:
                readers.setdefault(name, {})[node.output] = None
        self._entries = HashTrieMap(entries)
        self._at_hand = _AtHand(self._entries)
        self._at_hand.update(entries)
        self._readers = HashTrieMap({name: tuple(found) for name, found in readers.items()})
        self._nodes: tuple[Node, ...] | None = ordered
        placeholders = [node.output for node in ordered if node.op == "Placeholder"]
        self._inputs = tuple(dict.fromkeys([*map(self.resolve, inputs or ()), *placeholders]))
        self._outputs = tuple(map(self.resolve, outputs))
        self._metadata = MappingProxyType(dict(metadata or {}))

    @property
    def inputs(self) -> tuple[str, ...]:
        return self._inputs

    @property
    def outputs(self) -> tuple[str, ...]:
        return self._outputs

    @property
    def metadata(self) -> Mapping[str, Any]:
        return self._metadata

    @property
    def nodes(self) -> tuple[Node, ...]:
        """In execution order."""
        if self._nodes is None:
            entries = (e for name, e in self._entries.items() if name == e.producer.outputs[0])
            self._nodes = tuple(e.producer for e in sorted(entries, key=_ORDER))
        return self._nodes

    def __contains__(self, tensor: str) -> bool:
        return tensor in self._entries

    def __repr__(self) -> str:
        return listing(self.nodes, self.outputs, self.tensor)

    def resolve(self, name: str) -> str:
        """The tensor's name in this graph: "y" and "y:0" address the same one."""
        return _resolved(name, self._entries)

    def node(self, tensor: str) -> Node:
        """The node that produces a tensor. A node has the name of its first output."""
        return self._at_hand[tensor].producer

    def tensor(self, name: str) -> Tensor:
        return self._at_hand[name].tensor

    def type(self, tensor: str) -> TensorType:
        return self._at_hand[tensor].tensor.type

    def known(self, tensor: str) -> Array | None:
        """The value as far as inference knows it: a constant's, or sizes, which may be free."""
        return self._at_hand[tensor].tensor.value

    def position(self, tensor: str) -> float:
        """A key that sorts tensors into execution order."""
        return self._at_hand[tensor].position

    def consumers(self, tensor: str) -> list[Node]:
        if (readers := self._readers.get(tensor)) is None:
            readers = self._readers.get(self.resolve(tensor)) or ()
        return list(map(self.node, readers))

    def call(self, node: Node) -> Call:
        return Call(node, [self._at_hand[name].tensor for name in node.inputs])

    def conv(self, node: Node) -> Conv:
        """A convolution node's operands and geometry."""
        return conv_of(self.call(node))

    def ancestors(self, tensors: Iterable[str], stop: Collection[str] = ()) -> list[Node]:
        """The nodes that compute `tensors` from those in `stop`, in execution order."""
        found: dict[str, _Entry] = {}
        pending = list(tensors)
        while pending:
            name = pending.pop()
            if name not in stop and (entry := self._at_hand[name]).producer.name not in found:
                found[entry.producer.name] = entry
                pending += entry.producer.inputs
        return [entry.producer for entry in sorted(found.values(), key=_ORDER)]

    def cut(
        self, inputs: Sequence[str] | None = None, outputs: Sequence[str] | None = None
    ) -> Graph:
        """The part of the graph that computes `outputs`, with `inputs` made into inputs."""
        fed = [self.resolve(name) for name in inputs or ()]
        wanted = [self.resolve(name) for name in outputs or self.outputs]
        shadowed = {name: f"{name}/unused" for name in fed}  # siblings of a node's other outputs
        nodes = [
            replace(node, outputs=tuple(shadowed.get(name, name) for name in node.outputs))
            for node in self.ancestors(wanted, set(fed))
        ]
        kept = {node.name for node in nodes}
        order = [*fed, *(name for name in self.inputs if name in kept)]
        starts = [placeholder(name, self.type(name)) for name in fed]
        return Graph([*starts, *nodes], wanted, order, self.metadata)

    def with_shapes(self, shapes: Mapping[str, Sequence[int | None]]) -> Graph:
        """The graph with other input shapes, in which None is a free size."""
        changed = {}
        for name, shape in shapes.items():
            node = self.node(name)
            if node.op != "Placeholder":
                raise ConvlabError(f"{name!r} is not an input; the inputs are {list(self.inputs)}")
            old = self.type(name).shape
            if old is not None and len(old) != len(shape):
                raise ConvlabError(
                    f"input {name!r} is {format_shape(old)}; {format_shape(shape)} has another rank"
                )
            changed[node.name] = replace(node, attrs={**node.attrs, "shape": tuple(shape)})
        nodes = [changed.get(node.name, node) for node in self.nodes]
        return Graph(nodes, self.outputs, self.inputs, self.metadata)

    def edit(self, remove: Sequence[Node], add: Sequence[tuple[float, Node]]) -> Graph:
        """The graph without some nodes and with others, each added at a position.

        Types are inferred again from the added nodes onward, as far as they change.
        """
        entries, readers = self._entries, self._readers
        for node in remove:
            for name in node.outputs:
                entries = entries.remove(name)
            for name in set(node.inputs):
                readers = readers.insert(name, tuple(r for r in readers[name] if r != node.output))
        for _, node in add:
            for name in set(node.inputs):
                readers = readers.insert(name, (*(readers.get(name) or ()), node.output))
        pending = {node.output: node for _, node in add}
        queue = sorted((position, node.output) for position, node in add)
        while queue:
            position, first = heapq.heappop(queue)
            node = pending.pop(first)
            operands = [entries.get(name) for name in node.inputs]
            earlier = [e.tensor for e in operands if e and e.position < position]
            if len(earlier) < len(operands):
                return self._rebuilt(remove, add)
            for name, tensor in zip(node.outputs, infer(node, earlier)):
                old = self._entries.get(name)
                entries = entries.insert(name, _Entry(tensor, node, position))
                if old and old.position >= position and _same(old.tensor, tensor):
                    continue
                for reader in readers.get(name) or ():
                    if reader not in pending:
                        pending[reader] = entries[reader].producer
                        heapq.heappush(queue, (entries[reader].position, reader))
        edited = copy.copy(self)
        edited._entries, edited._readers = entries, readers
        edited._at_hand, edited._nodes = _AtHand(entries), None
        return edited

    def _rebuilt(self, remove: Sequence[Node], add: Sequence[tuple[float, Node]]) -> Graph:
        """The slow way to edit, for positions that are no execution order. It finds cycles."""
        gone = {node.name for node in remove}
        kept: Iterator[tuple[float, Node]] = (
            (self.position(node.output), node) for node in self.nodes if node.name not in gone
        )
        nodes = [node for _, node in sorted([*kept, *add], key=lambda placed: placed[0])]
        return Graph(nodes, self.outputs, self.inputs, self.metadata)


def placeholder(name: str, held: TensorType) -> Node:
    """An input node of this type."""
    sizes = tuple(size if isinstance(size, int) else None for size in held.shape or ())
    shape = None if held.shape is None else sizes
    return Node(name, "Placeholder", (), {"dtype": held.dtype, "shape": shape}, quant=held.quant)


def annotated(graph: Graph, metadata: Mapping[str, Any]) -> Graph:
    """The graph with more entries in its metadata."""
    result = copy.copy(graph)
    result._metadata = MappingProxyType({**graph.metadata, **metadata})
    return result


def _resolved(name: str, entries: HashTrieMap[str, _Entry]) -> str:
    for spelling in (name, name.removesuffix(":0"), f"{name}:0"):
        if spelling in entries:
            return spelling
    near = difflib.get_close_matches(name, list(entries), n=3)
    hint = f"; did you mean {' or '.join(map(repr, near))}?" if near else ""
    raise ConvlabError(f"the graph has no tensor named {name!r}{hint}")


def _same(old: Tensor, new: Tensor) -> bool:
    return old.type == new.type and old.value is new.value and old.constant == new.constant


def fixed_value(graph: Graph, tensor: str) -> Array | None:
    """What inference knows of a tensor's value, unless a free size is in it."""
    known = graph.known(tensor)
    return None if known is None or known.dtype == object else known


def has_one_reader(graph: Graph, tensor: str) -> bool:
    """Whether one node reads the tensor, and it is no output."""
    return len(graph.consumers(tensor)) == 1 and tensor not in graph.outputs


def sole_reader(graph: Graph, tensor: str) -> Node | None:
    """The known op, if any, whose first operand is the only use of the tensor."""
    readers = graph.consumers(tensor)
    if len(readers) != 1 or tensor in graph.outputs or readers[0].opaque:
        return None
    return None if tensor in readers[0].inputs[1:] else readers[0]


def does_work(graph: Graph, node: Node) -> bool:
    """Whether a device has to compute the node on every run."""
    if node.op in ("Placeholder", "Identity") or graph.tensor(node.output).constant:
        return False
    return fixed_value(graph, node.output) is None
