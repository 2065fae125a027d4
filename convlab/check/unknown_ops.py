"""Comparing around ops that convlab cannot run."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace

from convlab.cells.proof import same_settings
from convlab.check.comparison import Comparison
from convlab.check.judge import Question
from convlab.check.trial import Runtimes
from convlab.core.graph import Graph, placeholder
from convlab.core.node import Node
from convlab.core.sizes import SymbolicSize, evaluate, unknowns
from convlab.core.tensors import NUMERIC_DTYPES, TensorType
from convlab.runtimes import can_run
from convlab.support.text import count


@dataclass(frozen=True)
class Around:
    """Two graphs without the ops that cannot be run. With `doubt`, agreement says too little.

    If both have the same such ops, their operands are further outputs and their results are made
    up; `names` has the tensors that those stand for. Otherwise the graphs are `blind`: they end
    in front of these ops, at tensors that need not correspond.
    """

    a: Graph
    b: Graph
    notes: tuple[str, ...] = ()
    doubt: bool = False
    blind: bool = False
    names: Mapping[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def made_up(self) -> list[str]:
        return [name for name in self.a.inputs if name in self.names]

    def asking(self, question: Question) -> Question:
        """What can be asked of these graphs, for a question about the whole ones."""
        more = [(name, name) for name in self.names]
        ends = [(set(graph.inputs), set(graph.outputs)) for graph in (self.a, self.b)]
        inputs, outputs = (
            [(x, y) for x, y in (*pairs, *more) if x in ours and y in theirs]
            for pairs, ours, theirs in zip((question.inputs, question.outputs), *ends)
        )
        return replace(question, inputs=inputs, outputs=outputs)

    def renamed(self, result: Comparison) -> Comparison:
        """The result in the names of the whole graphs, on which its sample can then be run."""
        ours, theirs = ({key: pair[side] for key, pair in self.names.items()} for side in (0, 1))
        tensors = (
            replace(t, name_a=ours[t.name_a], name_b=theirs[t.name_b])
            if t.name_a in ours and t.name_b in theirs
            else t
            for t in result.tensors
        )
        return replace(
            result,
            tensors=tuple(tensors),
            inputs={ours.get(name, name): x for name, x in result.inputs.items()},
            inputs_b={theirs.get(name, name): x for name, x in result.inputs_b.items()},
        )


def side_effects(graph: Graph) -> list[Node]:
    """All unknown ops, if one that an output needs may read what the others leave behind."""
    needed = (node for node in graph.ancestors(graph.outputs) if node.opaque)
    types = (graph.type(name) for node in needed for name in (*node.inputs, *node.outputs))
    stateful = any(held.dtype not in (*NUMERIC_DTYPES, "string") for held in types)
    return [node for node in graph.nodes if node.opaque and stateful]


def around_unknown_ops(a: Graph, b: Graph, runtimes: Runtimes) -> Around:
    """The graphs as they are if all their ops can be run, in NumPy or in a real runtime."""
    ours, theirs = (
        [node for node in graph.ancestors(graph.outputs) if node.opaque and runtime == "numpy"]
        for graph, runtime in zip((a, b), runtimes)
    )
    if all(can_run(a, node) for node in ours) and all(can_run(b, node) for node in theirs):
        return Around(a, b)
    ops = ", ".join(sorted({node.op for node in (*ours, *theirs)}))
    if sorted(node.name for node in ours) == sorted(node.name for node in theirs):
        theirs = [b.node(node.output) if node.output in b else node for node in ours]
    if list(map(_outline, ours)) != list(map(_outline, theirs)):
        note = f"convlab cannot run {ops}, so only what comes before it was compared."
        unknown = [[name for node in nodes for name in node.outputs] for nodes in (ours, theirs)]
        cut = _without(a, unknown[0], ends=True), _without(b, unknown[1], ends=True)
        return Around(*cut, (note,), doubt=True, blind=True)
    (first, names_a), (second, names_b) = _opened(a, ours), _opened(b, theirs)
    names = {key: (name, names_b[key]) for key, name in names_a.items()}
    vague = [name for g in (first, second) for name in g.inputs if not _can_make_up(g.type(name))]
    if vague:
        note = (
            f"convlab can neither run {ops} nor tell the type of what it gives,"
            " so only what comes before it was compared."
        )
        return Around(_without(first, vague), _without(second, vague), (note,), True, names=names)
    note = (
        f"convlab cannot run {ops}, so it compared around {count(len(ours), 'such op')}:"
        " what goes into them, and all that follows from the same made-up results."
    )
    if all(map(same_settings, ours, theirs)) and not (side_effects(a) or side_effects(b)):
        return Around(first, second, (note,), names=names)
    doubt = "Their options, bodies and state could not be shown to be the same."
    return Around(first, second, (note, doubt), True, names=names)


def _can_make_up(held: TensorType) -> bool:
    return held.shape is not None and held.dtype in NUMERIC_DTYPES


def _outline(node: Node) -> tuple[str, int, int]:
    return node.op, len(node.inputs), len(node.outputs)


def _without(graph: Graph, unknown: Collection[str], ends: bool = False) -> Graph:
    """The graph with only the outputs that need none of these tensors.

    With `ends`, the last tensors in front of those are outputs too.
    """
    tainted, last = set(unknown), []
    for node in graph.ancestors(graph.outputs):
        if tainted.intersection((*node.inputs, *node.outputs)):
            tainted.update(node.outputs)
            last += [name for name in node.inputs if ends and not graph.tensor(name).constant]
    kept = [name for name in dict.fromkeys([*graph.outputs, *last]) if name not in tainted]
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


def _opened(graph: Graph, opaque: list[Node]) -> tuple[Graph, dict[str, str]]:
    """The new inputs and outputs are named by the op's place in the list, so that they pair up."""
    nodes = [*map(graph.node, graph.inputs)]
    nodes += [node for node in _computing(graph, list(graph.outputs)) if node not in opaque]
    outputs, names = list(graph.outputs), {}
    for number, node in enumerate(opaque, 1):
        for index, name in enumerate(node.inputs):
            outputs.append(f"{node.op} #{number} input {index}")
            nodes.append(Node(outputs[-1], "Identity", (name,)))
            names[outputs[-1]] = name
        for index, name in enumerate(node.outputs):
            fed = f"{node.op} #{number} output {index}"
            names[fed] = name
            nodes += [
                placeholder(fed, _made_up_type(graph, node, name)),
                Node(name, "Identity", (fed,)),
            ]
    return Graph(nodes, outputs, graph.inputs, graph.metadata), names
