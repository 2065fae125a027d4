"""Cutting out what a step changed, as two small graphs over the same inputs."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from convlab.check.sizing import SizeChoices
from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node
from convlab.core.sizes import Size, evaluate
from convlab.core.tensors import TensorType
from convlab.support.errors import GraphError

_MOST_SHARED_NODES = 32  # taken into a region to find where its two sides start from


@dataclass
class Side:
    """The nodes of one graph that compute `outputs` from `inputs` and from computed `sizes`."""

    graph: Graph
    changed: Collection[str]
    outputs: Sequence[str]

    def __post_init__(self) -> None:
        self.nodes: dict[str, Node] = {}
        self.inputs: set[str] = set()
        self.sizes: set[str] = set()
        self._visit(self.outputs)

    def _visit(self, tensors: Sequence[str]) -> None:
        pending = list(tensors)
        while pending:
            node = self.graph.node(name := pending.pop())
            tensor = self.graph.tensor(name)
            if node.name in self.nodes:
                continue
            if tensor.value is not None and not tensor.constant:
                self.sizes.add(name)
            elif node.op != "Placeholder" and (node.name in self.changed or tensor.constant):
                self.nodes[node.name] = node
                pending += node.inputs
            else:
                self.inputs.add(name)

    @property
    def computed_sizes(self) -> list[Size]:
        return [size for name in self.sizes for size in np.asarray(self.graph.known(name)).flat]

    def can_open(self, name: str) -> bool:
        node = self.graph.node(name)
        return name in self.inputs and node.op != "Placeholder" and not node.opaque

    def open(self, name: str) -> None:
        """Take the node that computes an input into the region."""
        node = self.graph.node(name)
        self.inputs -= set(node.outputs)
        self.nodes[node.name] = node
        self._visit(node.inputs)

    def build(self, types: Mapping[str, TensorType], binding: Mapping[str, int]) -> Graph:
        nodes = [placeholder(name, types[name]) for name in sorted(self.inputs)]
        for name in sorted(self.sizes):
            sizes = np.asarray(self.graph.known(name))
            fixed = [evaluate(size, binding) for size in sizes.flat]
            value = np.array(fixed, self.graph.type(name).dtype).reshape(sizes.shape)
            nodes.append(Node(name, "Const", attrs={"value": value}))
        return Graph([*nodes, *self.nodes.values()], self.outputs)


class Region:
    """The two sides of a step, grown until they start from the same tensors."""

    def __init__(self, before: Side, after: Side) -> None:
        self.sides = before, after
        for _ in range(_MOST_SHARED_NODES):
            lone = [
                (side.graph.position(name), at, name)
                for at, side in enumerate(self.sides)
                for name in side.inputs - self.sides[1 - at].inputs
                if side.can_open(name)
            ]
            if not lone:
                break
            _, at, name = max(lone)
            self.sides[at].open(name)

    def widen(self) -> bool:
        """Take in the nodes before the inputs, which a rule may have relied on; False if none."""
        opened = [
            (side, name) for side in self.sides for name in side.inputs if side.can_open(name)
        ]
        for side, name in opened:
            side.open(name)
        return bool(opened)

    @property
    def types(self) -> dict[str, TensorType]:
        return {name: side.graph.type(name) for side in self.sides for name in sorted(side.inputs)}

    @property
    def nodes(self) -> list[Node]:
        return [node for side in self.sides for node in side.nodes.values()]

    @property
    def shared(self) -> dict[str, str]:
        """The inputs and constants that are the same ones on both sides."""
        before, after = self.sides
        kept = [name for name, node in after.nodes.items() if before.nodes.get(name) is node]
        return {name: name for name in (*self.types, *kept)}

    def instances(self) -> Iterator[tuple[Graph, Graph | GraphError]]:
        """Both sides at fixed sizes that the old one accepts: several, if the sizes are free."""
        types, (before, after) = self.types, self.sides
        computed = [size for side in self.sides for size in side.computed_sizes]
        constants = [node.attrs["value"] for node in self.nodes if node.op == "Const"]
        choices = SizeChoices(types, computed, constants)
        wanted = choices.wanted
        for fixed, binding in choices:
            try:
                old = before.build(fixed, binding)
            except GraphError:
                continue
            try:
                yield old, after.build(fixed, binding)
            except GraphError as error:
                yield old, error
            if not (wanted := wanted - 1):
                return
