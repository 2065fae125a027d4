"""Cutting out what a step changed, as two small graphs over the same inputs."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from convlab.check.sizing import Binding, Instance, Part, Sizing, choose_sizes
from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node
from convlab.core.samples import sample
from convlab.core.sizes import evaluate, unknown, unknowns
from convlab.core.tensors import NUMERIC_DTYPES, Array, TensorType
from convlab.support.errors import GraphError

RANKS = (4, 3, 5, 2, 1, 0, 6, 7, 8)  # the usual ones first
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

    def can_open(self, name: str) -> bool:
        node = self.graph.node(name)
        return name in self.inputs and node.op != "Placeholder" and not node.opaque

    def open(self, name: str) -> None:
        """Take the node that computes an input into the region."""
        node = self.graph.node(name)
        self.inputs -= set(node.outputs)
        self.nodes[node.name] = node
        self._visit(node.inputs)

    def sizes_at(self, binding: Binding) -> dict[str, Array]:
        known = {name: np.asarray(self.graph.known(name)) for name in sorted(self.sizes)}
        return {
            name: np.array(
                [evaluate(size, binding) for size in np.ravel(sizes).tolist()],
                self.graph.type(name).dtype,
            ).reshape(sizes.shape)
            for name, sizes in known.items()
        }

    def build(self, types: Mapping[str, TensorType], binding: Binding) -> Graph:
        nodes = [placeholder(name, types[name]) for name in sorted(self.inputs)]
        nodes += [
            Node(name, "Const", attrs={"value": v}) for name, v in self.sizes_at(binding).items()
        ]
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

    @property
    def types(self) -> dict[str, TensorType]:
        return {name: side.graph.type(name) for side in self.sides for name in sorted(side.inputs)}

    @property
    def nodes(self) -> list[Node]:
        return [node for side in self.sides for node in side.nodes.values()]

    def by_rank(self) -> dict[int, "Region"]:
        """For inputs that declare no rank, the region at each that the old side accepts.

        There is none if the new side accepts fewer.
        """
        found = {}
        for rank in RANKS if not any(side.sizes for side in self.sides) else ():
            free = tuple(unknown("") for _ in range(rank))
            types = {
                n: replace(t, shape=free) if t.shape is None else t for n, t in self.types.items()
            }
            graphs = []
            with suppress(GraphError):
                for side in self.sides:
                    graphs.append(side.build(types, {}))
            if len(graphs) == 1:
                return {}
            if graphs:
                found[rank] = Region(
                    *(Side(g, s.nodes, s.outputs) for g, s in zip(graphs, self.sides))
                )
        return found

    @property
    def is_ranked(self) -> bool:
        return all(held.shape is not None for held in self.types.values())

    def sizing(self) -> Sizing:
        """Both sides at fixed sizes that the old one accepts: several, if the sizes are free."""
        if not self.is_ranked:
            return next((region.sizing() for region in self.by_rank().values()), Sizing())
        before, after = self.sides

        def build(types: Mapping[str, TensorType], binding: Binding) -> Instance:
            old = before.build(types, binding)
            try:
                return Instance(old, after.build(types, binding), binding)
            except GraphError as error:
                return Instance(old, error, binding)

        parts = [Part(side.graph, list(side.nodes.values())) for side in self.sides]
        return choose_sizes(self.types, parts, build, both_run=False)

    def feeds(self, sample_of_region: Mapping[str, Array], binding: Binding) -> dict[str, Array]:
        """A sample of the region, completed so that either whole graph can be run on it."""
        graph, rng, feeds = self.sides[0].graph, np.random.default_rng(0), {}
        for name in graph.inputs:
            held = graph.type(name)
            if (
                held.shape is not None
                and held.dtype in NUMERIC_DTYPES
                and unknowns(*held.shape) <= binding.keys()
            ):
                shape = tuple(evaluate(size, binding) for size in held.shape)
                feeds[name] = sample(replace(held, shape=shape), "random", rng)
        for side in self.sides:
            feeds |= side.sizes_at(binding)
        return feeds | dict(sample_of_region)
