"""A target: the ops that it has, and the limits on them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from convlab.core.conv import TRANSPOSED_OPS
from convlab.core.graph import Graph, does_work
from convlab.core.node import Node
from convlab.core.op import op_of
from convlab.formats.dialects.litert.fusion import activation_host
from convlab.formats.files import as_written
from convlab.support.display import Displayed
from convlab.support.errors import ConvlabError
from convlab.support.text import table
from convlab.targets.limits import LIMITS, WITHOUT_TRANSPOSE, Limit

ANY = "*"

# The rules that can do away with an op that a target lacks.
_WITHOUT = {
    **dict.fromkeys(TRANSPOSED_OPS, WITHOUT_TRANSPOSE),
    **dict.fromkeys(("ExpandDims", "Squeeze"), ("view-as-reshape",)),
    "BatchToSpaceND": ("recover-dilation",),
}


class Obstacle(NamedTuple):
    """A node that a target cannot run. `lacking` is an op, an op on a type, or a form of one."""

    node: str
    lacking: str
    remedies: tuple[str, ...] = ()
    why_left: str = ""  # why none of those rules was applied

    def __str__(self) -> str:
        where = f"{self.node}: " if self.node else ""
        return f"{where}{self.lacking}{f'. {self.why_left}' if self.why_left else ''}"


@dataclass(frozen=True, eq=False, repr=False)
class Target(Displayed):
    """A runtime or a device: a table from op names to the element types that it runs them on.

    "*" stands for every other op, or for every type. A fused convolution counts as its plain op.
    `limits` lists names such as "no dilation" for all ops, or is a table from op names to such
    lists. With a `suffix`, what is left to do is judged on the graph as it is saved in that format.
    """

    name: str
    ops: Mapping[str, Sequence[str]] = field(default_factory=lambda: {ANY: [ANY]})
    note: str = ""
    limits: Any = ()
    suffix: str = ""

    def __post_init__(self) -> None:
        if not isinstance(self.ops, Mapping):
            raise ConvlabError(f"target {self.name!r}: expected ops as {{op: [element types]}}")
        by_op = self.limits if isinstance(self.limits, Mapping) else {ANY: self.limits}
        limits = {op: tuple(map(self._limit, _listed(of))) for op, of in by_op.items() if of}
        object.__setattr__(self, "ops", {op: _listed(of) for op, of in self.ops.items()})
        object.__setattr__(self, "limits", limits)

    def _limit(self, given: str | Limit) -> Limit:
        if isinstance(given, Limit):
            return given
        if given not in LIMITS:
            expected = f"expected limits from {list(LIMITS)}, found {given!r}"
            raise ConvlabError(f"target {self.name!r}: {expected}")
        return LIMITS[given]

    def with_ops(self, **ops: Sequence[str]) -> "Target":
        """The target with some rows added or changed; no types at all takes an op away."""
        return replace(self, ops={**self.ops, **ops})

    def lacks(self, op: str, dtype: str) -> str:
        """What the target would need to run this op on this type, or "" if it does run it."""
        dtypes = self.ops.get(op, self.ops.get(ANY, ()))
        if dtype in dtypes or ANY in dtypes:
            return ""
        return f"{op} on {dtype}" if dtypes else op

    def obstacles(self, graph: Graph) -> list[Obstacle]:
        """All that keeps the graph from running wholly on the target."""
        if self.suffix:
            try:
                graph = as_written(graph, f"model{self.suffix}")
            except ConvlabError as error:
                return [Obstacle("", str(error))]
        return [found for node in graph.nodes for found in obstacles_at(self, graph, node)]

    def rows(self) -> list[tuple[str, str]]:
        return [("op", "types"), *((op, ", ".join(of)) for op, of in self.ops.items() if of)]

    def __repr__(self) -> str:
        head = f"{self.name}{f': {self.note}' if self.note else ''}"
        return "\n".join([head, table(self.rows(), names=2), *limit_sentences(self)])


def _listed(given: Any) -> tuple[Any, ...]:
    return (given,) if isinstance(given, str | Limit) else tuple(given)


def limit_sentences(target: Target) -> list[str]:
    ops: dict[str, list[str]] = {}
    for op, limits in target.limits.items():
        for limit in limits:
            ops.setdefault(limit.name, []).append("all ops" if op == ANY else op)
    return [f"Limit: {name}, for {', '.join(names)}." for name, names in ops.items()]


def obstacle_lines(target: Target, obstacles: Sequence[Obstacle]) -> list[str]:
    """A heading, and a line for each kind of obstacle."""
    if not obstacles:
        return [f"The target {target.name} has all that this graph needs."]
    kinds: dict[str, list[Obstacle]] = {}
    for obstacle in obstacles:
        kinds.setdefault(obstacle.lacking, []).append(obstacle)
    firsts = (
        first._replace(node=f"{first.node} and {len(others)} more") if others else first
        for first, *others in kinds.values()
    )
    return [f"What the target {target.name} cannot run:", *(f"  {first}" for first in firsts)]


def op_table(rows: Mapping[str, str]) -> dict[str, tuple[str, ...]]:
    """From some element types to the ops that run on just those, all separated by spaces."""
    return {op: tuple(dtypes.split()) for dtypes, ops in rows.items() for op in ops.split()}


def demand(graph: Graph, node: Node) -> tuple[str, str]:
    """The row and the column of a target's table that decide about a node."""
    by_result = node.op in ("Quantize", "SelectV2", "Fill") or not node.inputs
    held = graph.type(node.output if by_result else node.inputs[op_of(node).first_data])
    return op_of(node).unfused or node.op, held.dtype


def host_of(target: Target, graph: Graph, node: Node) -> Node:
    """The node whose operator does this one's work: itself, unless it is a fused activation."""
    return (target.suffix == ".tflite" and activation_host(graph, node)) or node


def obstacles_at(target: Target, graph: Graph, node: Node) -> Iterator[Obstacle]:
    if host_of(target, graph, node) is not node:
        return
    op, dtype = demand(graph, node)
    limits = target.limits.get(op, ())
    if does_work(graph, node):
        if lacking := target.lacks(op, dtype):
            yield Obstacle(node.name, lacking, _WITHOUT.get(op, ()))
            return
        limits = (*target.limits.get(ANY, ()), *limits)
    elif node.op != "Placeholder":
        return
    for limit in () if node.opaque else limits:
        if found := limit.test(graph, node):
            yield Obstacle(node.name, f"{op} with {found}", limit.remedies)
