"""What a rule sees and does: read the graph, state conditions, build the replacement."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from convlab.core.builder import Builder, Operand
from convlab.core.conv import Conv
from convlab.core.execute import constant_value
from convlab.core.graph import Graph
from convlab.core.node import Node
from convlab.core.tensors import Array, Quantization


@dataclass(frozen=True)
class Condition:
    """What a rule demands, whether it holds, the numbers found, and the nodes they came from."""

    demand: str
    holds: bool
    found: str = ""
    nodes: tuple[str, ...] = ()

    def __str__(self) -> str:
        return (
            f"{'✓' if self.holds else '✗'} {self.demand}{f': {self.found}' if self.found else ''}"
        )


@dataclass(frozen=True)
class Replacement:
    """Old tensors with the new ones that stand for them, and the sentence that says why."""

    tensors: Mapping[str, str]
    why: str
    discarded: tuple[str, ...] = ()


class Refused(Exception):
    """Ends a rule whose conditions have failed."""


class _Watched(Graph):
    """A graph that notes which nodes a rule asks for, since the rule may rely on what they do."""

    def __init__(self, graph: Graph) -> None:
        vars(self).update(vars(graph))
        self.looked_at: set[str] = set()

    def node(self, tensor: str) -> Node:
        found = super().node(tensor)
        self.looked_at.add(found.output)
        return found

    @property
    def nodes(self) -> tuple[Node, ...]:
        self.looked_at.update(node.output for node in super().nodes)
        return super().nodes

    def ancestors(self, tensors: Iterable[str], stop: Collection[str] = ()) -> list[Node]:
        found = super().ancestors(tensors, stop)
        self.looked_at.update(node.output for node in found)
        return found


class Site(Builder):
    """A node of a graph, offered to a rule. It is also the builder of the replacement.

    `require` only records, so that a refusal lists every failed condition. The rule ends at the
    first node that it tries to add after a failure, unless the user applies it anyway.
    """

    def __init__(self, graph: Graph, node: Node, forced: bool = False) -> None:
        super().__init__(base=graph)
        self.graph, self.node, self._forced = _Watched(graph), node, forced
        self.conditions: list[Condition] = []
        self.wanted_names: dict[str, str] = {}

    def _unique(self, name: str) -> str:
        unique = super()._unique(name)
        self.wanted_names[unique] = name  # it may be free once the old nodes are gone
        return unique

    def producer(self, tensor: str) -> Node:
        return self.graph.node(tensor)

    def value(self, tensor: str) -> Array | None:
        """The tensor's value if it is a constant, however it is computed; otherwise None."""
        return constant_value(self.graph, tensor)

    def conv_parts(self, node: Node) -> Conv:
        return self.graph.conv(node)

    def require(self, holds: object, demand: str, found: str = "", *nodes: Node) -> bool:
        """Record a condition, with the numbers that decide it and the nodes that have them."""
        names = tuple(node.name for node in nodes or (self.node,))
        self.conditions.append(Condition(demand, bool(holds), found, names))
        return bool(holds)

    def require_private(self, *nodes: Node) -> bool:
        """Demand that each of these nodes feeds one consumer only, and no output."""
        leaks = {node: leak for node in nodes if (leak := self.leak(node))}
        found = "; ".join(leaks.values())
        demand = "nothing else uses the intermediate results"
        return self.require(not leaks, demand, found, *(leaks or nodes))

    def leak(self, node: Node) -> str:
        """Why a node's result is needed beyond one consumer, or "" if it is not."""
        if set(node.outputs) & set(self.graph.outputs):
            return f"{node.name} is an output of the graph"
        readers = [reader.name for name in node.outputs for reader in self.graph.consumers(name)]
        return f"{node.name} feeds {' and '.join(readers)}" if len(readers) > 1 else ""

    def refuse(self, demand: str, found: str = "", *nodes: Node) -> Refused:
        """For `raise site.refuse(...)`, where the rule cannot go on even if forced."""
        self.require(False, demand, found, *nodes)
        return Refused()

    def stop_if_refused(self) -> None:
        if not self._forced and not all(condition.holds for condition in self.conditions):
            raise Refused

    def op(
        self,
        op: str,
        *inputs: Operand,
        name: str | None = None,
        quant: Quantization | None = None,
        **attrs: Any,
    ) -> str:
        self.stop_if_refused()
        return super().op(op, *inputs, name=name, quant=quant, **attrs)

    def copy(self, node: Node, *inputs: str) -> str:
        """Add a node like `node`, with its first inputs replaced; return its first output."""
        self.stop_if_refused()
        return super().copy(node, *inputs)

    def replace(
        self, new: str | Mapping[str, str], why: str, discard: Sequence[Node] = ()
    ) -> Replacement:
        """Let `new` stand for this node's result, or each new tensor of a mapping for its old one.

        Nodes that nothing needs any longer are removed, and so are unused ones in `discard`.
        """
        self.stop_if_refused()
        tensors = {self.node.output: new} if isinstance(new, str) else dict(new)
        for name in (*tensors, *tensors.values()):
            self._tensor(name)
        return Replacement(tensors, why, tuple(node.name for node in discard))
