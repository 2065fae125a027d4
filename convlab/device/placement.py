"""Which device runs each op, in which subgraphs, and what has to be copied between them."""

import heapq
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from convlab.core.graph import Graph, does_work
from convlab.core.node import Node
from convlab.device.cost import assumed_sizes, byte_count
from convlab.support.display import Displayed
from convlab.support.errors import ConvlabError
from convlab.support.text import count, table
from convlab.targets import Target, find_target
from convlab.targets.target import ANY, host_of, obstacles_at

_ACCELERATED = """
    Conv2D DepthwiseConv2dNative MatMul MaxPool AvgPool Mean Softmax ResizeBilinear
    AddV2 BiasAdd Sub Mul Relu Relu6 ReluN1To1 Sigmoid Tanh Quantize Dequantize
    Reshape ExpandDims Squeeze Transpose ConcatV2 Pad Slice StridedSlice
"""
CPU = Target("CPU", {ANY: [ANY]}, "It takes whatever is left.")
ACCELERATOR = Target(
    "accelerator",
    dict.fromkeys(_ACCELERATED.split(), ("float32", "int8", "uint8")),
    "An illustration, not a real device: it has no SpaceToBatchND or BatchToSpaceND.",
)


class Subgraph(NamedTuple):
    target: str
    nodes: tuple[str, ...]


class Transfer(NamedTuple):
    """A tensor copied to another target; `source` and `destination` index the subgraphs."""

    tensor: str
    source: int
    destination: int
    bytes: int


@dataclass(frozen=True, eq=False, repr=False)
class Placement(Displayed):
    """Subgraphs in an order in which they can run. Constants and inputs belong to none.

    `unsupported` says, for each node that the first target does not run, what that target lacks.
    """

    graph: Graph
    targets: tuple[Target, ...]
    subgraphs: tuple[Subgraph, ...]
    transfers: tuple[Transfer, ...]
    unsupported: Mapping[str, str]

    @property
    def transferred_bytes(self) -> int:
        return sum(transfer.bytes for transfer in self.transfers)

    @property
    def summary(self) -> str:
        if not self.subgraphs:
            return "There is nothing to compute."
        shares = Counter(subgraph.target for subgraph in self.subgraphs)
        where = ", ".join(f"{n} on {target}" for target, n in shares.items())
        sentences = [
            f"{count(len(self.subgraphs), 'subgraph')} ({where}) and"
            f" {count(len(self.transfers), 'transfer')} of"
            f" {count(self.transferred_bytes, 'byte')} in all."
            if self.transfers or len(self.subgraphs) > 1
            else f"1 subgraph, on {self.subgraphs[0].target}, and no transfers."
        ]
        if self.unsupported:
            lacking = ", ".join(dict.fromkeys(self.unsupported.values()))
            sentences.append(f"The target {self.targets[0].name} lacks {lacking}.")
        if self.transfers:
            sentences.append(assumed_sizes(self.graph))
        return " ".join(sentences).strip()

    def rows(self) -> list[tuple[str, ...]]:
        """The headings and a row for each subgraph."""
        rows: list[tuple[str, ...]] = [("subgraph", "target", "ops", "bytes received")]
        for index, (target, nodes) in enumerate(self.subgraphs):
            ops = Counter(self.graph.node(name).op for name in nodes)
            listed = ", ".join(f"{n} × {op}" if n > 1 else op for op, n in ops.items())
            received = sum(t.bytes for t in self.transfers if t.destination == index)
            rows.append((str(index + 1), target, listed, f"{received:,}"))
        return rows

    def __repr__(self) -> str:
        return f"{table(self.rows(), names=3)}\n{self.summary}"


def place(graph: Graph, targets: Sequence[Target | str] | str = ("xnnpack", CPU)) -> Placement:
    """Put each op on the first target that supports it, or else on the CPU, and group the runs."""
    return _placed(
        graph, (*map(find_target, [targets] if isinstance(targets, str) else targets),) or (CPU,)
    )


def _placed(graph: Graph, targets: tuple[Target, ...]) -> Placement:
    if len({target.name for target in targets}) < len(targets):
        raise ConvlabError(f"expected distinct names, found {[target.name for target in targets]}")
    homes, unsupported = {}, {}
    for node in graph.nodes:
        if does_work(graph, node):
            lacking = [_lacking(target, graph, node) for target in targets]
            homes[node.name] = targets[lacking.index("")].name if "" in lacking else CPU.name
            if lacking[0]:
                unsupported[node.name] = lacking[0]
    subgraphs = tuple(_runs(graph, homes))
    if CPU.name in set(homes.values()) - {target.name for target in targets}:
        targets = (*targets, CPU)
    return Placement(graph, targets, subgraphs, _transfers(graph, subgraphs), unsupported)


def _lacking(target: Target, graph: Graph, node: Node) -> str:
    obstacles = obstacles_at(target, graph, host_of(target, graph, node))
    return next((obstacle.lacking for obstacle in obstacles), "")


def _origins(graph: Graph, name: str) -> Iterator[tuple[str, str]]:
    """The tensors that a node reads, seen through Identity, each with its producer's name."""
    for tensor in graph.node(name).inputs:
        while (producer := graph.node(tensor)).op == "Identity":
            tensor = producer.inputs[0]
        yield tensor, producer.name


def _runs(graph: Graph, homes: Mapping[str, str]) -> Iterator[Subgraph]:
    """Stay on a target while it has a node ready to run, so that no subgraph needs a later one."""
    names = list(homes)
    waiting = [{p for _, p in _origins(graph, name) if p in homes} for name in names]
    readers: dict[str, list[int]] = {name: [] for name in names}
    ready: dict[str, list[int]] = {target: [] for target in homes.values()}
    for index, name in enumerate(names):
        for producer in waiting[index]:
            readers[producer].append(index)
        if not waiting[index]:
            ready[homes[name]].append(index)
    while any(ready.values()):
        _, target = min((queue[0], target) for target, queue in ready.items() if queue)
        run = []
        while ready[target]:
            run.append(name := names[heapq.heappop(ready[target])])
            for index in readers[name]:
                waiting[index].remove(name)
                if not waiting[index]:
                    heapq.heappush(ready[homes[names[index]]], index)
        yield Subgraph(target, tuple(run))


def _transfers(graph: Graph, subgraphs: Sequence[Subgraph]) -> tuple[Transfer, ...]:
    """A tensor is copied to a target once, for the first subgraph there that reads it."""
    index_of = {name: index for index, (_, nodes) in enumerate(subgraphs) for name in nodes}
    found: dict[tuple[str, str], Transfer] = {}
    for name, index in index_of.items():
        target = subgraphs[index].target
        for tensor, producer in _origins(graph, name):
            source = index_of.get(producer, index)
            if subgraphs[source].target != target:
                transfer = Transfer(tensor, source, index, byte_count(graph, tensor))
                found.setdefault((tensor, target), transfer)
    return tuple(found.values())
