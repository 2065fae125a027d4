"""Comparing around ops that convlab cannot run."""

from collections.abc import Collection
from dataclasses import dataclass, replace

from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node
from convlab.core.sizes import SymbolicSize, evaluate, unknowns
from convlab.core.tensors import NUMERIC_DTYPES, TensorType
from convlab.support.text import count


@dataclass(frozen=True)
class Around:
    """Two graphs without their opaque ops, what that leaves out, and whether it matters."""

    a: Graph
    b: Graph
    note: str = ""
    complete: bool = True


def around_opaque(a: Graph, b: Graph) -> Around:
    """What can be compared of two graphs. Their files may hold more, such as other signatures."""
    around = _around_ops(a, b)
    ours, theirs = (graph.metadata.get("unread") for graph in (a, b))
    if ours is None or theirs is None or ours == theirs:
        return around
    _, note = ours
    return replace(around, note=f"{around.note} {note}".strip(), complete=False)


def _around_ops(a: Graph, b: Graph) -> Around:
    """Make what opaque ops read outputs, and what they write inputs, if both have the same ones.

    Otherwise keep only the outputs that need none of them.
    """
    ours, theirs = ([n for n in g.ancestors(g.outputs) if n.opaque] for g in (a, b))
    if not ours and not theirs:
        return Around(a, b)
    ops = ", ".join(sorted({node.op for node in (*ours, *theirs)}))
    if sorted(node.name for node in ours) == sorted(node.name for node in theirs):
        theirs = [b.node(node.output) if node.output in b else node for node in ours]
    if list(map(_outline, ours)) != list(map(_outline, theirs)):
        note = f"convlab cannot run {ops}, so only outputs that do not need it were compared."
        unknown = [[name for node in nodes for name in node.outputs] for nodes in (ours, theirs)]
        return Around(_without(a, unknown[0]), _without(b, unknown[1]), note, False)
    same = all(map(_same_options, ours, theirs))
    note = (
        f"convlab cannot run {ops}, so it compared around {count(len(ours), 'such op')}:"
        " what goes into them, and all that follows from the same made-up results."
    )
    opened = _opened(a, ours), _opened(b, theirs)
    vague = [name for g in opened for name in g.inputs if not _can_make_up(g.type(name))]
    if vague:
        note = (
            f"convlab can neither run {ops} nor tell the type of what it gives,"
            " so only what comes before it was compared."
        )
        return Around(_without(opened[0], vague), _without(opened[1], vague), note, False)
    doubt = "" if same else " Their options and bodies could not be shown to be the same."
    return Around(*opened, note + doubt, same)


def _can_make_up(held: TensorType) -> bool:
    return held.shape is not None and held.dtype in NUMERIC_DTYPES


def _outline(node: Node) -> tuple[str, int, int]:
    return node.op, len(node.inputs), len(node.outputs)


def _same_options(ours: Node, theirs: Node) -> bool:
    first, second = (n.opaque and (n.opaque.settings or n.opaque.payload) for n in (ours, theirs))
    return bool(first == second)


def _without(graph: Graph, unknown: Collection[str]) -> Graph:
    """The graph with only the outputs that need none of these tensors."""
    tainted = set(unknown)
    for node in graph.nodes:
        if tainted.intersection(node.inputs):
            tainted.update(node.outputs)
    kept = [name for name in graph.outputs if name not in tainted]
    inputs = [name for name in graph.inputs if name not in tainted]
    return Graph([*map(graph.node, inputs), *_computing(graph, kept)], kept, inputs, graph.metadata)


def _computing(graph: Graph, tensors: list[str]) -> list[Node]:
    return [node for node in graph.ancestors(tensors) if node.op != "Placeholder"]


def _made_up_type(graph: Graph, node: Node, result: str) -> TensorType:
    """Inside a pair a free batch is a multiple of the block, which no declared type can say."""
    held = graph.type(result)
    read = graph.type(node.inputs[0]).shape if node.inputs else None
    if not (
        held.shape
        and read
        and isinstance(held.shape[0], SymbolicSize)
        and isinstance(read[0], SymbolicSize)
    ):
        return held
    phases = evaluate(read[0], dict.fromkeys(unknowns(read[0]), 1))
    return replace(held, shape=(phases, *held.shape[1:])) if phases > 1 else held


def _opened(graph: Graph, opaque: list[Node]) -> Graph:
    """The new inputs and outputs are named by the op's place in the list, so that they pair up."""
    nodes = [*map(graph.node, graph.inputs)]
    nodes += [node for node in _computing(graph, list(graph.outputs)) if not node.opaque]
    outputs = list(graph.outputs)
    for number, node in enumerate(opaque, 1):
        for index, name in enumerate(node.inputs):
            outputs.append(f"{node.op} #{number} input {index}")
            nodes.append(Node(outputs[-1], "Identity", (name,)))
        for index, name in enumerate(node.outputs):
            fed = f"{node.op} #{number} output {index}"
            nodes += [
                placeholder(fed, _made_up_type(graph, node, name)),
                Node(name, "Identity", (fed,)),
            ]
    return Graph(nodes, outputs, graph.inputs, graph.metadata)
