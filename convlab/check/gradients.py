"""Gradient graphs, and whether a rewrite leaves the gradients as they were."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from convlab.check.backward import backward_graph
from convlab.check.compare import compare
from convlab.check.comparison import Comparison
from convlab.check.models import at_test_sizes
from convlab.check.pairing import Mismatch, input_pairings, match
from convlab.check.trial import Pair
from convlab.core.graph import Graph
from convlab.support.errors import ConvlabError
from convlab.support.text import count


def gradient_graph(graph: Graph, of: Sequence[str] | None = None) -> Graph:
    """The graph that backpropagates: it takes the inputs and "d/y" for each float output y.

    It gives "d/x" for each tensor x in `of`, by default for the float inputs. Sizes must be fixed.
    """
    wanted = [graph.resolve(name) for name in of] if of else _floats(graph, graph.inputs)
    for name in wanted:
        if not graph.type(name).is_float:
            raise ConvlabError(f"only floats have gradients, but {name!r} is {graph.type(name)}")
    outputs = _floats(graph, graph.outputs)
    return backward_graph(graph, graph, dict(zip(outputs, outputs)), dict(zip(wanted, wanted)))


def compare_gradients(
    before: Graph, after: Graph, *, samples: int = 3, seed: int = 0
) -> Comparison:
    """Compare the gradients of the inputs and of each weight that both graphs hold unchanged.

    The result's `tensors` have a row for each, named "d/" and its name in `before`.
    """
    try:
        inputs = input_pairings(before, after)[0]
        (a, b), *_ = at_test_sizes(before, after, inputs)[0]
        in_floats = _floats(a, a.outputs) and _floats(b, b.outputs)
        outputs = _paired_outputs(a, b) if in_floats else []
    except Mismatch as mismatch:
        return Comparison("different", str(mismatch))
    weights = unchanged_weights(a, b)
    wanted = [*(pair for pair in inputs if a.type(pair[0]).is_float), *weights]
    if not (wanted and outputs):
        return Comparison("inconclusive", "gradients need a float input or weight, and output")
    try:
        ours, theirs = [
            backward_graph(
                graph, a, *({p[0]: p[side] for p in pairs} for pairs in (outputs, wanted))
            )
            for side, graph in enumerate((a, b))
        ]
    except ConvlabError as error:
        return Comparison("inconclusive", str(error))
    result = compare(ours, theirs, samples=samples, seed=seed)
    changed = len(_weights(a)) - len(weights)
    note = (
        f"These are the gradients of {count(len(wanted) - len(weights), 'input')} and"
        f" {count(len(weights), 'unchanged weight')}"
    )
    note += f"; {count(changed, 'weight')} had no counterpart." if changed else "."
    return replace(result, notes=(note, *result.notes))


def unchanged_weights(a: Graph, b: Graph) -> list[Pair]:
    """The constants that hold the same numbers in both graphs, and are used as often.

    A weight that is folded into one of its two uses has another gradient, though nothing is wrong.
    """
    found: dict[tuple[bytes, int], tuple[list[str], list[str]]] = defaultdict(lambda: ([], []))
    for side, graph in enumerate((a, b)):
        for name in _weights(graph):
            key = graph.node(name).attrs["value"].tobytes(), _uses(graph, name)
            found[key][side].append(name)
    pairs: list[Pair] = []
    for ours, theirs in found.values():
        alone = len(ours) == len(theirs) == 1
        pairs += zip(ours, theirs) if alone else ((name, name) for name in ours if name in theirs)
    return pairs


def _weights(graph: Graph) -> list[str]:
    """Float constants, but for zeros: those look unchanged after any multiplication."""
    constants = [node for node in graph.ancestors(graph.outputs) if node.op == "Const"]
    return _floats(graph, [node.name for node in constants if node.attrs["value"].any()])


def _uses(graph: Graph, weight: str) -> int:
    """How many nodes that depend on the inputs read a constant, or what is computed from it."""
    seen, pending = set(), [weight]
    while pending:
        for node in graph.consumers(pending.pop()):
            if node not in seen and graph.tensor(node.output).constant:
                pending += node.outputs
            seen.add(node)
    return sum(not graph.tensor(node.output).constant for node in seen)


def _floats(graph: Graph, names: Sequence[str]) -> list[str]:
    return [name for name in dict.fromkeys(names) if graph.type(name).is_float]


def _paired_outputs(a: Graph, b: Graph) -> list[Pair]:
    found = match(a, _floats(a, a.outputs), b, _floats(b, b.outputs))
    if len(found.left_a) != len(found.left_b):
        raise Mismatch(f"the first has the outputs {list(a.outputs)}, the second {list(b.outputs)}")
    pairs = [*found.pairs, *zip(found.left_a, found.left_b)]
    for ours, theirs in pairs:
        if not a.type(ours).admits(b.type(theirs).shape):
            raise Mismatch(f"output {ours!r} is {a.type(ours)}, and {theirs!r} is {b.type(theirs)}")
    return pairs
