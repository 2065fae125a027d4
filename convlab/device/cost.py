"""What one run of a graph costs: ops, multiply-adds, bytes moved and LiteRT's arithmetic count."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from convlab.core.graph import Graph, does_work
from convlab.core.node import Node
from convlab.core.op import op_of
from convlab.core.sizes import SymbolicSize
from convlab.device.nominal import nominal, nominal_type
from convlab.rewrite import Step
from convlab.support.display import Displayed
from convlab.support.options import option
from convlab.support.text import count, table


class Counts(NamedTuple):
    """`bytes_moved` is what ops read, weights included, and write. `arithmetic` is LiteRT's."""

    ops: int = 0
    multiply_adds: int = 0
    bytes_moved: int = 0
    arithmetic: int = 0

    @staticmethod
    def total(parts: Iterable["Counts"]) -> "Counts":
        return Counts(*map(sum, zip(*parts)))

    def __str__(self) -> str:
        return (
            f"{count(self.ops, 'op')}, {count(self.multiply_adds, 'multiply-add')},"
            f" {count(self.bytes_moved, 'byte')} moved"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Cost(Displayed):
    """The counts of each node that does work, and in `note` what had to be assumed for them."""

    graph: Graph
    nodes: Mapping[str, Counts]
    note: str

    @property
    def total(self) -> Counts:
        return Counts.total(self.nodes.values())

    @property
    def summary(self) -> str:
        return f"{self.total}. {self.note}".strip()

    def rows(self) -> list[tuple[str, ...]]:
        """The headings, a row for each node, and the total."""
        listed = [(name, self.graph.node(name).op, of) for name, of in self.nodes.items()]
        return [
            ("node", "op", "multiply-adds", "bytes moved", "arithmetic count"),
            *(
                (name, op, *(f"{n:,}" for n in counts[1:]))
                for name, op, counts in [*listed, ("total", "", self.total)]
            ),
        ]

    def __repr__(self) -> str:
        return f"{table(self.rows(), names=2)}\n{self.summary}"


def cost(graph: Graph) -> Cost:
    """Count the work of one run. Whatever can be computed beforehand is free."""
    working = [node for node in graph.nodes if does_work(graph, node)]
    notes = [assumed_sizes(graph)]
    if opaque := sorted({node.op for node in working if node.opaque}):
        notes.append(f"The arithmetic of {', '.join(opaque)} is unknown and left out.")
    counts = {node.name: _node_counts(graph, node) for node in working}
    return Cost(graph, counts, " ".join(filter(None, notes)))


def cost_change(step: Step) -> Counts:
    """What a step adds to the total, from its removed and added nodes alone."""
    before, after = (
        Counts.total(_node_counts(graph, n) for n in map(graph.node, names) if does_work(graph, n))
        for graph, names in ((step.before, step.removed), (step.after, step.added))
    )
    return Counts(*(new - old for old, new in zip(before, after)))


def assumed_sizes(graph: Graph) -> str:
    """A sentence on how the free sizes of the inputs are counted, if there are any."""
    shapes = [graph.type(name).shape for name in graph.inputs]
    if None in shapes:
        advice = f"give one with {option('shapes')}"
        return f"An input has no declared shape, so the counts are too low; {advice}."
    free = (size for shape in shapes for size in shape or () if isinstance(size, SymbolicSize))
    settings = dict.fromkeys(f"{size} = {nominal(graph, size)}" for size in free)
    return f"Free sizes are counted as {', '.join(settings)}." if settings else ""


def byte_count(graph: Graph, tensor: str) -> int:
    return nominal_type(graph, graph.type(tensor)).least_bytes


def _node_counts(graph: Graph, node: Node) -> Counts:
    op, result = op_of(node), graph.type(node.output)
    read = node.inputs[op.data] if op.role == "move" else node.inputs
    moved = (*(() if node.op == "Shape" else read), *node.outputs)
    bytes_moved = sum(byte_count(graph, name) for name in moved)
    if result.shape is None:
        return Counts(1, 0, bytes_moved, 0)
    call, elements = graph.call(node), math.prod(nominal(graph, size) for size in result.shape)
    multiply_adds = nominal(graph, op.multiply_adds(call, result)) if op.multiply_adds else 0
    return Counts(1, multiply_adds, bytes_moved, 2 * multiply_adds + op.arithmetic(call) * elements)
