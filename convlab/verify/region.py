"""Cutting out what a step changed, as two small graphs over the same inputs."""

import itertools
import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from convlab.errors import GraphError
from convlab.graph import Graph, placeholder
from convlab.node import Node
from convlab.ops import channel_axis, role
from convlab.ops.geometry import span
from convlab.samples import candidate_sizes
from convlab.sizes import Free, Size, evaluate, unknowns
from convlab.tensors import TensorType

Shapes = Mapping[str, tuple[int, ...]]

_MOST_SHARED_NODES = 32  # taken into a region to find where its two sides start from
_MOST_ATTEMPTS = 200
_SIZE_AGNOSTIC_MOVES = (
    *("Identity", "ExpandDims", "Squeeze", "Pad", "SpaceToBatchND", "BatchToSpaceND"),
)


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
        types = self.types
        keys = sorted(set().union(*map(unknowns, self._free_sizes())))
        leading = set().union(*(unknowns(held.shape[0]) for held in types.values() if held.shape))
        unranked = any(held.shape is None for held in types.values())
        wanted = 3 if unranked or set(keys) - leading else 2 if keys else 1
        seen = []
        for binding, guess in itertools.islice(self._guesses(keys, leading), _MOST_ATTEMPTS):
            try:
                fixed = {name: _bound(held, binding, guess) for name, held in types.items()}
                if (state := (fixed, binding)) in seen:
                    continue
                seen.append(state)
                before = self.sides[0].build(fixed, binding)
            except (GraphError, ArithmeticError):
                continue
            try:
                yield before, self.sides[1].build(fixed, binding)
            except GraphError as error:
                yield before, error
            if not (wanted := wanted - 1):
                return

    def _free_sizes(self) -> list[Size]:
        computed = [np.asarray(side.graph.known(n)).flat for side in self.sides for n in side.sizes]
        shapes = [held.shape or () for held in self.types.values()]
        return [size for size in itertools.chain(*shapes, *computed) if isinstance(size, Free)]

    def _guesses(
        self, keys: Sequence[str], leading: Collection[str]
    ) -> Iterator[tuple[dict[str, int], tuple[int, ...]]]:
        """Values for the unknowns, and a shape for inputs that have no rank."""
        if all(held.static_shape is not None for held in self.types.values()) and not keys:
            yield {}, ()
            return
        last = set().union(*(unknowns(t.shape[-1]) for t in self.types.values() if t.shape))
        constants = [n.attrs["value"] for n in self.nodes if n.op == "Const"]
        channels = sorted({n for value in constants for n in value.shape[-2:]} | {3})
        for attempt, sizes in enumerate(candidate_sizes(len(keys) + 3)):
            small = 2 + attempt % 2 if attempt % 8 < 4 else sizes[0]
            binding = {key: small if key in leading else size for key, size in zip(keys, sizes)}
            for depth in (
                channels if last or any(t.shape is None for t in self.types.values()) else [0]
            ):
                for rank in (4, 3, 5, 2):
                    guess = (small, *sizes[-3:][: rank - 2], depth)
                    yield binding | dict.fromkeys(last - set(leading), depth), guess
                    if all(held.shape is not None for held in self.types.values()):
                        break


def _bound(held: TensorType, binding: Mapping[str, int], guess: tuple[int, ...]) -> TensorType:
    if held.shape is None:
        return replace(held, shape=guess)
    return replace(held, shape=tuple(evaluate(size, binding) for size in held.shape))


def shrunk(before: Graph, after: Graph) -> tuple[Graph, Graph] | None:
    """Both graphs on fewer spatial cells, if their ops treat every size alike.

    Sizes drop by whole periods of the strides and blocks, so the borders stay as they were.
    """
    period, reach, channels = 1, 1, set()
    for graph in (before, after):
        extent = 1
        for node in graph.nodes:
            if graph.tensor(node.output).constant or node.op == "Placeholder":
                continue
            if role(node) == "conv":
                geometry = graph.conv(node).geometry
                period = math.lcm(period, *geometry.strides)
                extent += max(map(span, geometry.kernel, geometry.dilations)) - 1
            elif node.op.endswith("ND") and (block := graph.known(node.inputs[1])) is not None:
                period = math.lcm(period, *block.tolist())
            elif role(node) in ("move", "other") and node.op not in _SIZE_AGNOSTIC_MOVES:
                return None
            if "data_format" in node.attrs:
                channels.add(channel_axis(node, 0))
        reach = max(reach, extent)
    least, smaller = reach * period + 1, {}
    for name in {*before.inputs, *after.inputs}:
        shape = list((before if name in before else after).type(name).static_shape or ())
        for axis in range(2, len(shape)) if channels == {1} else range(1, len(shape) - 1):
            shape[axis] -= max(shape[axis] - least, 0) // period * period
        smaller[name] = shape
    if len(channels) > 1 or not any(
        tuple(smaller[name]) != before.type(name).shape for name in before.inputs
    ):
        return None
    try:
        small_a, small_b = (
            g.with_shapes({n: smaller[n] for n in g.inputs}) for g in (before, after)
        )
    except GraphError:
        return None
    return small_a, small_b
